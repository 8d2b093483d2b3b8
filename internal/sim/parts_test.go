package sim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
)

// limit is the size that the least bounds allow.
var limit = manager.Least.Largest()

func lan(number int) Location {
	return Location{Site: fmt.Sprint("s", number/4), Building: fmt.Sprint("b", number/2), LAN: fmt.Sprint("l", number)}
}

// frugalCluster is one of that many LANs of ten, whose bounds allow parts of 25.
func frugalCluster(seed uint64, lans int) *World {
	w := New(seed)
	w.Sizes, w.Lean, w.Cluster = true, true, "/uni"
	for i := range 10 * lans {
		w.Location = lan(i % lans)
		w.AddNode(fmt.Sprint("n", i), 1, 100, model.LendAlways).Bounds.Network = manager.Least.Network
	}
	return w
}

func (w *World) sizes() (sizes []int) {
	for _, members := range w.members {
		sizes = append(sizes, len(members))
	}
	slices.Sort(sizes)
	return sizes
}

func (w *World) changes() int { return w.Splits + w.Merges + w.Relocations }

// settle runs until the parts have been still for a while, which must be soon.
func settle(t *testing.T, w *World, seed uint64) {
	t.Helper()
	for round, before := 0, -1; w.changes() != before; round++ {
		if round == 6 {
			t.Fatalf("seed %d: the parts keep changing, and are now %v", seed, w.sizes())
		}
		before = w.changes()
		runUntil(t, w, 80*time.Second, "", nil)
	}
	if sizes := w.sizes(); slices.Max(sizes) > limit {
		t.Fatalf("seed %d: the parts are %v", seed, sizes)
	}
}

// allAreFound checks that a search from a node finds each host of the other parts once, and misses no part.
func allAreFound(t *testing.T, w *World, seed uint64, from *Node) {
	t.Helper()
	w.Sizes = false
	for _, n := range w.nodes { // or managers would give short answers
		n.Bounds = manager.Default
	}
	runUntil(t, w, time.Minute, "", nil)
	var answer *manager.Answer
	request := from.request(func(done manager.Done) {
		found, _ := done.Reply.(manager.Answer)
		answer = &found
	})
	job := &model.Job{ID: "job", Tasks: 1, Needs: model.Needs{CPUs: 1}}
	from.stepManager(manager.Find{Request: request, Search: manager.Search{Job: job, Claims: 1, Wide: true}})
	runUntil(t, w, 30*time.Second, "the search has ended", func() bool { return answer != nil })
	found := map[model.NodeID]bool{}
	for _, host := range answer.Hosts {
		found[host.Node] = true
	}
	if want := len(w.nodes) - len(w.members[from.path]); len(found) != want || len(answer.Hosts) != want || len(answer.Others) > 0 {
		t.Errorf("seed %d: of %d hosts in other parts, a search gave %d, %d of them different, and said %v", seed, want, len(answer.Hosts), len(found), answer.Others)
	}
}

func TestClusterSplitsAlongTheNetworkAndWorkGoesOn(t *testing.T) {
	for seed := range uint64(3) {
		w := frugalCluster(seed, 8)
		runUntil(t, w, 2*time.Second, "", nil)
		j := w.nodes[0].Submit(batch(160, 100*time.Second))
		settle(t, w, seed)
		for path, members := range w.members {
			if len(members) != 20 || slices.ContainsFunc(members, func(n *Node) bool { return n.location.Building != members[0].location.Building }) {
				t.Fatalf("seed %d: %s is not one building; the parts are %v", seed, path, w.sizes())
			}
		}
		for _, n := range w.nodes {
			n.Bounds = manager.Default
		}
		runUntil(t, w, 5*time.Minute, "the batch has ended", j.ended)
		if j.State != model.Succeeded || total(j.Starts()) != 160 || w.Merges == 0 {
			t.Errorf("seed %d: the batch %v after %d starts, with %d merges", seed, j.State, total(j.Starts()), w.Merges)
		}
		allAreFound(t, w, seed, w.nodes[7])
	}
}

func TestASizeAtTheLimitDoesNotFlap(t *testing.T) {
	w := frugalCluster(1, 3)
	shutDown := func(nodes ...*Node) { // of which the rest hear at once
		for _, n := range nodes {
			n.Crash()
		}
		for _, n := range w.nodes[:limit] {
			n.exchange()
		}
	}
	runUntil(t, w, time.Second, "", nil)
	shutDown(w.nodes[limit:]...)
	for range 5 { // too briefly to count
		runUntil(t, w, 30*time.Second, "", nil)
		w.nodes[limit].Boot()
		runUntil(t, w, 2*time.Second, "", nil)
		shutDown(w.nodes[limit])
	}
	if w.changes() > 0 {
		t.Fatalf("a node that came for 2 s made parts of %v", w.sizes())
	}
	for range 5 {
		w.nodes[limit].Boot()
		runUntil(t, w, time.Minute, "", nil)
		w.nodes[limit].Crash()
		runUntil(t, w, time.Minute, "", nil)
	}
	if w.Splits != 1 || w.Merges != 0 {
		t.Errorf("a node that came and went caused %d splits and %d merges", w.Splits, w.Merges)
	}
}

func TestSleepersAndJoinersFindTheirPlace(t *testing.T) {
	for seed := range uint64(3) {
		w := frugalCluster(seed, 4)
		runUntil(t, w, time.Second, "", nil)
		for i, n := range w.nodes[32:] {
			if i < 4 {
				n.Sleep(2 * time.Minute)
			} else {
				n.Crash()
				w.After(2*time.Minute, n.Boot)
			}
		}
		runUntil(t, w, 2*time.Minute, "", nil)
		for i := range 4 {
			w.Location = lan(i)
			w.Join(w.nodes[0], fmt.Sprint("new", i), 1, 100, model.LendAlways)
		}
		w.nodes[4].Carry(lan(3))
		settle(t, w, seed)
		for _, n := range w.nodes {
			if mate := w.nodes[slices.IndexFunc(w.nodes, func(m *Node) bool { return m.location == n.location })]; n.path != mate.path {
				t.Errorf("seed %d: %s is in %s, and its LAN in %s", seed, n.ID, n.path, mate.path)
			}
		}
		if len(w.members) < 2 || w.Relocations == 0 {
			t.Errorf("seed %d: the parts are %v, after %d nodes moved", seed, w.sizes(), w.Relocations)
		}
	}
}

// Each side of a partition has its own manager, who splits and merges with no word of the other, and by another clock.
func TestConflictingPlansConverge(t *testing.T) {
	merges := 0
	for seed := range uint64(6) {
		w, random := frugalCluster(seed, 6), rand.New(rand.NewPCG(seed, 1))
		w.Network.Loss = 0.05
		for range 4 {
			for _, n := range w.nodes {
				n.Side, n.skew = random.IntN(2), time.Duration(random.IntN(7200))*time.Second
				if random.IntN(8) == 0 {
					w.After(w.upTo(20*time.Second), n.Crash)
					w.After(20*time.Second+w.upTo(time.Minute), n.Boot)
				}
				if seed%2 == 1 { // so that they merge too
					n.Bounds.Network = []model.Bytes{manager.Least.Network, manager.Default.Network}[int(w.now/time.Minute)%2]
				}
			}
			runUntil(t, w, time.Minute, "", nil)
		}
		w.Network.Loss = 0
		for _, n := range w.nodes {
			n.Side, n.Bounds.Network = 0, manager.Least.Network
		}
		settle(t, w, seed)
		for _, path := range slices.Sorted(maps.Keys(w.members)) {
			for _, n := range w.members[path] {
				if n.given != n.placement || n.manager.Cluster.Size() != len(w.members[path]) {
					t.Errorf("seed %d: %s has %v for %v, and sees %d of the %d in its part", seed, n.ID, n.placement, n.given, n.manager.Cluster.Size(), len(w.members[path]))
				}
			}
		}
		merges += w.Merges
		allAreFound(t, w, seed, w.nodes[seed])
	}
	if merges == 0 {
		t.Error("no part ever merged")
	}
}

func TestAClustersBoundIsForAllItsParts(t *testing.T) {
	w := frugalCluster(1, 4)
	settle(t, w, 1)
	w.LAN = 400 * model.KiB
	for _, n := range w.nodes {
		n.Bounds = manager.Default
	}
	runUntil(t, w, 20*time.Second, "", nil)
	var sum model.Bytes
	for _, n := range w.nodes {
		sum += n.manager.Budget.Network
	}
	if len(w.members) != 2 || sum > w.LAN || sum < w.LAN/2 {
		t.Errorf("the members of %d parts may use %s of %s", len(w.members), sum, w.LAN)
	}
}
