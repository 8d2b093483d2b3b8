package mesh

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

func TestPilotsThatHaveEndedAreForgottenAndStayOut(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada"})
	sleeper := ada.admit(t, "sleeper")
	pilot := func(name, cluster string, stay time.Duration) testNode {
		n := start(t, Config{Name: name})
		check(t, n.JoinFor(t.Context(), ada.invite(t, InviteOptions{Cluster: cluster}), "", stay))
		return n
	}
	left, killed, dismissed := pilot("left", "", time.Hour), pilot("killed", "", time.Hour), pilot("dismissed", "", time.Hour)
	far, running := pilot("far", "/far", time.Hour), pilot("running", "", 2*time.Hour)
	becomes(t, sleeper.roll, "ada dismissed killed left running sleeper")
	check(t, sleeper.Close())
	ended, oldRecord := []testNode{left, killed, dismissed, far}, ada.Record(left.id())
	check(t, left.Leave(t.Context()))
	check(t, killed.Close())
	check(t, dismissed.Close())
	check(t, ada.Dismiss(t.Context(), "dismissed"))
	becomes(t, ada.roll, "ada killed(dead) running sleeper(dead)")
	call := sink(t, far.Conn(ada.id(), rpc.Bulk))

	check(t, ada.CutOffEnded(t.Context(), time.Now()))
	equal(t, ada.Record(left.id()) != nil, true)
	check(t, ada.CutOffEnded(t.Context(), time.Now().Add(72*time.Hour)))
	equal(t, call.RecvMsg(new(poolpb.TunnelData)) != nil, true)
	becomes(t, func() bool { return ada.sawRevoked(killed.id()) }, true)

	// The sleeper still has all their records, and learns better without the admin.
	check(t, ada.Close())
	sleeper = start(t, sleeper.config)
	becomes(t, sleeper.roll, "ada(dead) running sleeper")
	ada = start(t, ada.config)
	for _, n := range []testNode{ada, sleeper, running} {
		becomes(t, n.roll, "ada running sleeper")
		_, err := n.Introduce(oldRecord)
		equal(t, err != nil, true)
		check(t, n.Save())
		stored, err := os.ReadFile(filepath.Join(n.config.Dir, "members.json"))
		check(t, err)
		equal(t, strings.Count(string(stored), `"node"`), 2)
		for _, gone := range ended {
			equal(t, n.Record(gone.id()) == nil, true)
		}
		revocations, _ := n.net.Store.Shared()
		equal(t, len(revocations), 1)
	}

	dismissed = start(t, dismissed.config)
	becomes(t, dismissed.trouble, transport.ErrRevoked.Error())
	equal(t, ada.roll(), "ada running sleeper")
}
