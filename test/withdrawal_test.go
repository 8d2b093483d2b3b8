//go:build linux

package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/wire/pb"
)

// unread returns the most bytes that wait in any one of a process's TCP connections.
func unread(pid int) (most int64) {
	fds, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for i, fd := range fds {
		fds[i], _ = os.Readlink(fd)
	}
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, table))
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); len(f) > 9 && slices.Contains(fds, "socket:["+f[9]+"]") {
				_, queue, _ := strings.Cut(f[4], ":")
				n, _ := strconv.ParseInt(queue, 16, 64)
				most = max(most, n)
			}
		}
	}
	return most
}

func TestAStoppedHomeTakesNoJobThatWasWithdrawnMeanwhile(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	ada, _ := l.pool(0)
	bob := l.node("bob").join(ada)
	ada.batch("--home", "bob", "true") // so bob need fetch nothing for the next
	pid := bob.signal(syscall.SIGSTOP)
	t.Cleanup(func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
	const size = 30_000
	submit := ada.start("submit", "--home", "bob", "--env", "PADDING="+strings.Repeat("x", size), "true")
	eventually(t, "the job has been sent", func() bool { return unread(pid) > size })
	l.cut(ada) // or the news that the call is over would race with the call
	submit.signal(syscall.SIGINT)
	submit.wait()
	bob.signal(syscall.SIGCONT)
	ada.sees(bob, "down")

	l.mend(ada)
	ada.sees(bob, "available")
	ada.batch("--home", "bob", "true")
	equal(t, "jobs that bob has accepted", strings.Count(bob.log(), "job accepted"), 2)
}

func TestAJobThatItsOriginHasForgottenEnds(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.needNamespaces()
	job := ada.submit("--home", "bob", "--hold", "--live", "--on", "bob", "true")
	ada.kill()
	removeAll(filepath.Join(ada.state, "jobs"))
	ada.up()
	bob.lull("start", job).ok()
	eventually(t, "the job has ended", func() bool { return bob.status(job).State == "failed" })
	contains(t, bob.lull("status", job).stdout, "ada, where the job was submitted, no longer has it")
}

// deafHome is a mock home whose answers are lost until it is asked a second time to remove a job.
type deafHome struct {
	pb.UnimplementedHomeServer
	pb.UnimplementedJobsServer
	accepts, removals atomic.Int32
}

func (h *deafHome) Accept(context.Context, *pb.Batch) (*pb.Empty, error) {
	h.accepts.Add(1)
	return nil, status.Error(codes.Unavailable, "")
}

func (h *deafHome) Remove(ctx context.Context, _ *pb.JobRef) (*pb.Empty, error) {
	if h.removals.Add(1) == 1 {
		<-ctx.Done()
	}
	return &pb.Empty{}, ctx.Err()
}

func TestAWithdrawalIsRepeatedUntilTheHomeAnswers(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	home := &deafHome{}
	addLiar(t, ada, func(server grpc.ServiceRegistrar) {
		pb.RegisterHomeServer(server, home)
		pb.RegisterJobsServer(server, home)
	})
	ada.lull("submit", "--home", "liar", "true").fails(1, "not accepted")
	eventually(t, "the home is asked again", func() bool { return home.removals.Load() > 1 })
	equal(t, "handovers", home.accepts.Load(), 1)
	equal(t, "ada's jobs", ada.lull("jobs", "--json").ok(), "[]")
}
