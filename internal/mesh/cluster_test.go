package mesh

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

func (n testNode) admitTo(t testing.TB, cluster string, c Config) testNode {
	t.Helper()
	joiner := start(t, c)
	check(t, joiner.Join(t.Context(), n.invite(t, InviteOptions{Cluster: cluster}), ""))
	return joiner
}

func (n testNode) knows(other testNode) bool {
	_, ok := n.Member(other.id())
	return ok
}

func (n testNode) calls(t testing.TB, other testNode) string {
	_, err := who(t.Context(), n.Conn(other.id(), rpc.Control))
	return text(err)
}

func (n testNode) introduce(t testing.TB, other testNode) {
	t.Helper()
	_, err := n.Introduce(other.Record(other.id()))
	check(t, err)
}

func (n testNode) contactClusters() string {
	var clusters []string
	for _, p := range n.Contacts() {
		clusters = append(clusters, p.Cluster)
	}
	return strings.Join(clusters, " ")
}

func TestClustersGossipApart(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada"})
	bob, cat := ada.admitTo(t, "/b", Config{Name: "bob"}), ada.admitTo(t, "/b", Config{Name: "cat"})
	equal(t, cat.view(), "bob:1")
	dan := ada.admitTo(t, "/d", Config{Name: "dan"})
	equal(t, ada.roll()+"|"+cat.roll()+"|"+dan.roll()+"|"+ada.view()+dan.view(), "ada|bob cat|dan|")
	equal(t, dan.contactClusters(), "/ /b /b")
	equal(t, dan.IsMember(), true)
	says(t, text(dan.Join(t.Context(), start(t, Config{Name: "zed"}).invite(t, InviteOptions{}), "")), "lull leave")
	says(t, text(start(t, Config{Name: "cat"}).Join(t.Context(), ada.invite(t, InviteOptions{}), "")), "already has a node named cat")

	// A caller that was never heard of can be called back, also when it has moved.
	says(t, bob.calls(t, dan), "not known here")
	equal(t, dan.calls(t, bob)+bob.calls(t, dan), "")
	check(t, dan.Close())
	dan = openWithClockSetBack(t, dan.config)
	check(t, dan.Listen("127.0.0.2:0"))
	check(t, dan.Settle(t.Context()))
	becomes(t, func() bool { return strings.Contains(bob.calls(t, dan), "can't reach dan") }, true)
	equal(t, dan.calls(t, bob)+bob.calls(t, dan), "")
	check(t, dan.Listen("127.0.0.3:0"))
	bob.introduce(t, dan)
	equal(t, bob.calls(t, dan), "")
	equal(t, fmt.Sprint(bob.Addresses([]model.NodeID{bob.id(), dan.id()})), "[127.0.0.1 127.0.0.3]")

	check(t, bob.Reconcile(t.Context(), dan.id()))
	equal(t, bob.roll()+"|"+bob.view()+"|"+dan.view(), "bob cat|cat:1|")
	equal(t, cat.knows(dan), false)
	check(t, ada.Close())
	equal(t, faults(cat.Diagnose(t.Context())), "")

	ada = start(t, ada.config)
	says(t, text(ada.Leave(t.Context())), "only copy")
	check(t, cat.Leave(t.Context()))
	equal(t, ada.knows(bob) && !ada.knows(cat), true)
}

func TestFirstOfAClusterJoinAtOnce(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada"})
	token := ada.invite(t, InviteOptions{Uses: 5, Cluster: "/b"})
	var joins sync.WaitGroup
	nodes, errs := make([]testNode, 5), make([]error, 5)
	for i := range nodes {
		nodes[i] = start(t, Config{Name: fmt.Sprint("n", i)})
		joins.Go(func() { errs[i] = nodes[i].Join(t.Context(), token, "") })
	}
	joins.Wait()
	for i, n := range nodes {
		check(t, errs[i])
		becomes(t, n.roll, "n0 n1 n2 n3 n4")
	}
	equal(t, ada.admitTo(t, "/c", Config{Name: "cat"}).contactClusters(), "/ /b /b /b")
}

func TestClustersRegroup(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada"})
	bob := ada.admit(t, "bob")
	key, err := ada.ExportAuthority()
	check(t, err)
	check(t, bob.ImportAuthority(key))
	ada.admitTo(t, "/z", Config{Name: "zed"}) // or bob would be told of cat, as the first of another cluster
	becomes(t, bob.contactClusters, "/z")
	cat, dan := ada.admitTo(t, "/c", Config{Name: "cat"}), bob.admitTo(t, "/c", Config{Name: "dan"})
	equal(t, cat.roll()+"|"+dan.roll(), "cat|dan")
	cat.introduce(t, dan)
	becomes(t, dan.view, "cat:1")

	check(t, ada.Rename("", "/c"))
	becomes(t, ada.view, "cat:1 dan:1")
	becomes(t, dan.view, "ada:1 cat:1")
	becomes(t, bob.roll, "bob")
	becomes(t, bob.view, "")
	equal(t, bob.calls(t, ada), "")
	check(t, ada.Rename("", "/"))
	becomes(t, ada.view, "bob:1")
	becomes(t, bob.view, "ada:1")
	becomes(t, dan.view, "cat:1")
}

func TestTrustCrossesClusters(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada"})
	bob, cat := ada.admitTo(t, "/b", Config{Name: "bob"}), ada.admitTo(t, "/b", Config{Name: "cat"})
	dan, eve := ada.admitTo(t, "/d", Config{Name: "dan"}), ada.admitTo(t, "/e", Config{Name: "eve"})
	call := sink(t, dan.Conn(bob.id(), rpc.Bulk))
	equal(t, cat.knows(dan), false)
	check(t, ada.Revoke(t.Context(), "dan"))
	equal(t, status.Code(call.RecvMsg(new(poolpb.TunnelData))) != codes.OK, true)
	for _, n := range []testNode{ada, bob, cat, eve} {
		becomes(t, func() bool { return n.sawRevoked(dan.id()) }, true)
		equal(t, n.TrustDigest(), ada.TrustDigest())
	}
	says(t, dan.calls(t, bob), "revoked")

	// A cluster that missed it gets it from any one call.
	check(t, bob.Close())
	check(t, cat.Close())
	check(t, ada.Revoke(t.Context(), "eve"))
	bob, cat = start(t, bob.config), start(t, cat.config)
	becomes(t, cat.view, "bob:1")
	equal(t, cat.TrustDigest() != ada.TrustDigest(), true)
	check(t, bob.Reconcile(t.Context(), ada.id()))
	becomes(t, cat.TrustDigest, ada.TrustDigest())
	bob.Publish([]byte("2"))
	becomes(t, cat.view, "bob:2")
}

func TestFarRecordsAreBounded(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada", maxFar: 1})
	bob := ada.admitTo(t, "/b", Config{Name: "bob", maxFar: 3})
	cat, dan, eve := ada.admitTo(t, "/c", Config{Name: "cat"}), ada.admitTo(t, "/d", Config{Name: "dan"}), ada.admitTo(t, "/e", Config{Name: "eve"})
	bob.introduce(t, cat)
	bob.introduce(t, dan)
	equal(t, bob.calls(t, cat), "")
	bob.introduce(t, eve)
	equal(t, bob.contactClusters(), "/ /c /e")
	equal(t, ada.contactClusters(), "/b /c /d /e")
	check(t, bob.Close())
	equal(t, open(t, bob.config).contactClusters(), "/ /c /e")

	_, err := cat.Introduce([]byte("junk"))
	says(t, text(err), "malformed")
	zed := start(t, Config{Name: "zed"})
	_, err = cat.Introduce(zed.Record(zed.id()))
	equal(t, err != nil && !cat.knows(zed), true)
}

func TestEarlierMembersHearOfASecondCluster(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada"})
	bob, cat := ada.admit(t, "bob"), ada.admit(t, "cat")
	ada.admitTo(t, "/d", Config{Name: "dan"})
	becomes(t, bob.contactClusters, "/d")
	becomes(t, cat.contactClusters, "/d")
}

func TestAFarNodeThatDoesNotAnswerIsSought(t *testing.T) {
	t.Parallel()
	var sought sync.Map
	ada := start(t, Config{Name: "ada", Seek: func(id model.NodeID) { sought.Store(id, true) }})
	bob := ada.admitTo(t, "/b", Config{Name: "bob"})
	check(t, bob.Close())
	becomes(t, func() bool {
		ada.calls(t, bob)
		_, found := sought.Load(bob.id())
		return found
	}, true)
}

func TestTrafficCountsOnlyUpkeep(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada"})
	bob := ada.admitTo(t, "/b", Config{Name: "bob"})
	const size = 1 << 20
	megabytes := func(n testNode) string {
		sent, received := n.Traffic()
		return fmt.Sprint(sent/size, received/size)
	}
	for _, c := range []struct {
		lane rpc.Lane
		want string
	}{{rpc.Control, "0 0"}, {rpc.Upkeep, "0 2"}} {
		request := &poolpb.TunnelData{Data: make([]byte, 2*size)}
		check(t, bob.Conn(ada.id(), c.lane).Invoke(t.Context(), "/test.Test/Who", request, new(poolpb.TunnelData)))
		equal(t, megabytes(ada), c.want)
	}
	equal(t, megabytes(bob), "2 0")
}
