package sim

import (
	"fmt"
	"path"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
)

// addCluster adds nodes of one CPU. Those of /uni/cs are cs1, cs2 and so on.
func addCluster(w *World, cluster string, size int, lend model.Lend) (nodes []*Node) {
	w.Cluster = cluster
	for i := range size {
		nodes = append(nodes, w.AddNode(fmt.Sprint(path.Base(cluster), i+1), 1, 100, lend))
	}
	return nodes
}

func runUntil(t *testing.T, w *World, d time.Duration, what string, done func() bool) {
	t.Helper()
	if err := w.Run(d, done); err != nil {
		t.Fatal(err)
	} else if done != nil && !done() {
		t.Fatalf("after %s, it is not true that %s", d, what)
	}
}

// findHost searches for one, and sets found if there is any.
func (n *Node) findHost(found *bool) {
	job := &model.Job{ID: "job", Tasks: 1, Needs: model.Needs{CPUs: 1}}
	request := n.request(func(done manager.Done) {
		answer, _ := done.Reply.(manager.Answer)
		*found = *found || len(answer.Hosts) > 0
	})
	n.stepManager(manager.Find{Request: request, Search: manager.Search{Job: job, Claims: 1}})
}

func TestManagerIsReplaced(t *testing.T) {
	for seed := range uint64(10) {
		w := New(seed)
		cs, bio := addCluster(w, "/uni/cs", 3, model.LendNever), addCluster(w, "/uni/bio", 3, model.LendAlways)
		manages := func(from, other *Node) bool {
			summary := from.manager.Summaries.Get(other.offer.Cluster)
			return from.manager.Manages() && summary != nil && summary.Ranking[0] == other.ID
		}
		runUntil(t, w, 20*time.Second, "", nil)
		if !manages(cs[0], bio[0]) || !manages(bio[0], cs[0]) {
			t.Fatalf("seed %d: the managers don't know each other", seed)
		}
		cs[0].Crash()
		bio[0].Crash()
		var found bool
		cs[2].findHost(&found)
		runUntil(t, w, 10*time.Second, "deputies answer for both", func() bool { return found })
		runUntil(t, w, 20*time.Second, "the next in line know each other as managers", func() bool { return manages(cs[1], bio[1]) && manages(bio[1], cs[1]) })
	}
}

func TestFloodedManagerKeepsItsBounds(t *testing.T) {
	for _, bounds := range []manager.Bounds{{CPU: 0.005, Network: model.MiB}, {CPU: 0.5, Network: 8 * model.KiB}} {
		w := New(1)
		var homes []*Node
		for _, cluster := range []string{"/uni/cs", "/uni/math", "/uni/art"} {
			homes = append(homes, addCluster(w, cluster, 1, model.LendNever)...)
		}
		bio := addCluster(w, "/uni/bio", 1, model.LendAlways)[0]
		bio.Bounds = bounds
		runUntil(t, w, 20*time.Second, "", nil)

		bio.Peak()
		for range 3000 {
			for _, home := range homes {
				home.findHost(new(bool))
			}
			runUntil(t, w, 20*time.Millisecond, "", nil)
		}
		if peak := bio.Peak(); peak.CPU > bounds.CPU || peak.Network > bounds.Network {
			t.Errorf("%+v is over %+v", peak, bounds)
		}
		if bio.manager.TurnedAway == 0 || bio.manager.Served == 0 {
			t.Errorf("with %+v, %d were served and %d turned away", bounds, bio.manager.Served, bio.manager.TurnedAway)
		}

		runUntil(t, w, 20*time.Second, "", nil)
		var found bool
		homes[0].findHost(&found)
		runUntil(t, w, time.Second, "it has returned", func() bool { return found })
	}
}

// Managers that strained each other with greetings would hand over, which is more news, and so never settle.
// There are more clusters here than a manager greets, so the farthest are known only through the repairs.
func TestManyClustersSettle(t *testing.T) {
	w := New(1)
	w.Lean = true
	for i := range 300 {
		addCluster(w, fmt.Sprintf("/uni/c%d-", i), 1, model.LendAlways)
	}
	for range 60 {
		runUntil(t, w, time.Second, "", nil)
		for _, n := range w.nodes {
			if n.manager.Budget.Strained() {
				t.Fatalf("at %s, %s is strained", w.now, n.ID)
			}
		}
	}
	for _, n := range w.nodes {
		if known := len(n.manager.Summaries.Versions()); known != len(w.nodes) {
			t.Fatalf("%s has %d summaries", n.ID, known)
		}
	}
}
