//go:build linux

package test

import (
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/filespb"
	"github.com/lullpool/lull/internal/wire/pb"
)

// securityClaims returns the security page's claims, and the rows of its table of limits, as plain text.
func securityClaims(t *testing.T) (claims []string) {
	page, err := os.ReadFile("../docs/reference/security.md")
	must(t, err)
	promised, rest, _ := strings.Cut(string(page), "## What is not protected")
	_, limits, found := strings.Cut(rest, "|---|---|\n")
	equal(t, "the page has a table of limits", found, true)
	markup := regexp.MustCompile(`^- |\]\([^)]*\)|[\[|]`)
	for _, line := range regexp.MustCompile(`(?m)^[-|] .*`).FindAllString(promised+limits, -1) {
		claims = append(claims, strings.Join(strings.Fields(markup.ReplaceAllString(line, "")), " "))
	}
	return claims
}

func TestEverySecurityClaimHasRealTests(t *testing.T) {
	t.Parallel()
	entries, err := os.ReadFile("testdata/security_claims.txt")
	must(t, err)
	sources, err := exec.Command("grep", "-rhoE", "--include=*_test.go", `^func (Test|Fuzz)\w+`, "..").Output()
	must(t, err)
	defined, untested := strings.Fields(string(sources)), securityClaims(t)
	for _, entry := range regexp.MustCompile(`(?m)^(.+) => (\w.*)`).FindAllStringSubmatch(string(entries), -1) {
		before := len(untested)
		untested = slices.DeleteFunc(untested, func(claim string) bool { return strings.HasPrefix(claim, entry[1]) })
		equal(t, "claims that begin with "+entry[1], before-len(untested), 1)
		for name := range strings.FieldsSeq(entry[2]) {
			equal(t, name+" exists", slices.Contains(defined, name), true)
		}
	}
	equal(t, "claims with no tests in security_claims.txt", strings.Join(untested, "\n"), "")
}

func TestOnlyTheAdminChangesTrust(t *testing.T) {
	t.Parallel()
	needRoot(t)
	root, own := newNode(t, "ada").up(), newNode(t, "bob").ordinary().up()
	user := own.in(t)
	user.env = []string{"LULL_DIR=" + root.state}
	user.write("key", root.lull("authority", "export").ok())
	token := own.lull("peer", "invite", "ada").ok()
	for _, command := range []string{"revoke ada", "authority import key", "peer invite x", "peer add x " + token, "peer rm x", "cluster set / --accept false"} {
		user.lull(strings.Fields(command)...).fails(1, "belongs to root")
	}
	socket, err := os.Stat(statedir.Dir(own.state).Socket())
	must(t, err)
	equal(t, "the mode of an ordinary user's socket", socket.Mode().Perm(), 0o600)
}

func TestOtherNodesGetNothingOfAJob(t *testing.T) {
	t.Parallel()
	ada, pia := newNode(t, "ada").up(dedicated...), newNode(t, "pia").up("--lend", "never")
	eve := newNode(t, "eve").up("--lend", "never", "--join", ada.lull("invite", "--owner", "eve").ok())
	ally(ada, pia)
	ada.write("in", "hush")
	job := ada.submit("-c", "cat in >&2; sleep 1000")
	ada.awaitLog(job, "hush")
	me, err := user.Current()
	must(t, err)
	for other, says := range map[*node]string{eve: "another user", pia: "only members"} {
		link, ctx := other.calls(ada, false).link(), t.Context()
		// It says that it is the job's user, and root besides.
		ref := &pb.JobRef{Id: job, User: me.Username, Root: true}
		for _, scope := range []string{wire.InputScope + job, wire.OutputScope(ref), wire.SubmitScope + job} {
			stream, err := filespb.NewFilesClient(link).Read(ctx, &filespb.FilesReadRequest{Scope: scope})
			equal(t, other.name+" reads "+scope, status.Code(wire.Receive(stream, err, nil)), codes.PermissionDenied)
		}
		stream, err := pb.NewJobsClient(link).Logs(ctx, &pb.LogsRequest{Job: ref})
		contains(t, status.Convert(wire.Receive(stream, err, func(*pb.Text) error { return nil })).Message(), says)
		_, err = pb.NewJobsClient(link).Cancel(ctx, ref)
		contains(t, status.Convert(err).Message(), says)
	}
	equal(t, "state", ada.status(job).State, "running")
}
