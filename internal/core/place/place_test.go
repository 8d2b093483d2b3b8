package place

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
)

func host(node model.NodeID, power float64, free int) Host {
	return Host{Node: node, Power: power, Free: float64(free), CPUs: 1, Room: free}
}

func firstChoices(home model.NodeID) map[model.NodeID]int {
	hosts := []Host{host("best", 100, 1), host("near", 41, 2), host("weak", 79, 1), {Node: "full", Power: 900, Free: 1}}
	random, counts := rand.New(rand.NewPCG(1, 2)), map[model.NodeID]int{}
	for range 1000 {
		counts[Publishing(Request{Claims: 1, Home: home, Hosts: hosts}, random)[0]]++
	}
	return counts
}

func TestChoiceIsEvenWithinTheBand(t *testing.T) {
	if counts := firstChoices("weak"); len(counts) != 2 || counts["best"] < 450 || counts["near"] < 450 {
		t.Errorf("got %v", counts)
	}
}

func TestHomeWinsWithinTheBand(t *testing.T) {
	if counts := firstChoices("near"); counts["near"] != 1000 {
		t.Errorf("got %v", counts)
	}
}

func TestClaimsFillHostsAndThenQueue(t *testing.T) {
	r := Request{Claims: 5, Hosts: []Host{host("a", 10, 2), host("b", 15, 1), host("c", 50, 0)}}
	want := []model.NodeID{"a", "b", "a", "c", "b", "a"}
	if got := Publishing(r, rand.New(rand.NewPCG(1, 2))); !slices.Equal(got, want) || r.Hosts[0].Room != 2 {
		t.Errorf("got %v, want %v; the request's hosts are now %v", got, want, r.Hosts)
	}
}
