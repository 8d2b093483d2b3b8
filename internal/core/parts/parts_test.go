package parts

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestNoSplitIsUndoneByAMergeNorTheReverse(t *testing.T) {
	for limit := 25; limit <= Most; limit++ {
		for a := 1; a <= limit; a++ {
			for b := 1; b <= limit; b++ {
				one, other := Census{Up: a, Known: a, Limit: limit}, Census{Up: b, Known: b, Limit: Most}
				if grown := one.Plus(other).Plus(Census{Up: limit / 4, Limit: Most}); one.Fits(other) && grown.TooLarge() {
					t.Fatalf("parts of %d and %d merge, with no room to grow within %d", a, b, limit)
				}
			}
		}
		if quarter := (Census{Up: (limit + 4) / 4, Limit: limit}); quarter.Small() {
			t.Fatalf("with a limit of %d, a split may leave a small part", limit)
		}
	}
}

func TestPlacementsConvergeInAnyOrder(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var all []Placement
		for range 6 {
			all = append(all, Placement{NewLabel(random), NextVersion(random.Uint64N(3), time.Unix(0, random.Int64N(6)-2))})
			if label := all[len(all)-1].Part; !IsLabel(label) {
				t.Fatalf("%q is no label", label)
			}
		}
		var ends [2]Placement
		for i := range ends {
			for _, j := range random.Perm(len(all)) {
				if all[j].Supersedes(ends[i]) {
					ends[i] = all[j]
				}
			}
		}
		if ends[0] != ends[1] || ends[0] == (Placement{}) {
			t.Fatalf("seed %d: two nodes end with %v", seed, ends)
		}
	}
	for _, text := range []string{"a", "ab#cd", "ABCDE", "a/bcd", "abcdef"} {
		if IsLabel(text) {
			t.Errorf("%q passes for a label", text)
		}
	}
}

// halve measures nodes at two sites, with noise, as a manager would have it done, and returns the sides.
func halve(random *rand.Rand, subnets []string, site []int, apart time.Duration, landmarks int) (one, other []int) {
	eligible := slices.Repeat([]bool{true}, len(site))
	var measured []Trips
	for range landmarks {
		from := Farthest(measured, eligible)
		eligible[from] = false
		trips := make(Trips, len(site))
		for i := range trips {
			trips[i] = 200*time.Microsecond + time.Duration(random.ExpFloat64()*float64(50*time.Microsecond))
			if site[i] != site[from] {
				trips[i] += apart
			}
		}
		measured = append(measured, trips)
	}
	return Halve(subnets, measured)
}

func TestHalvesFollowTheNetwork(t *testing.T) {
	for name, c := range map[string]struct {
		subnet    func(site, node int) string
		apart     time.Duration
		landmarks int
	}{
		"one subnet over two sites":   {func(int, int) string { return "vpn" }, 5 * time.Millisecond, Landmarks},
		"and over two buildings":      {func(int, int) string { return "flat" }, time.Millisecond, Landmarks},
		"no subnets":                  {func(int, int) string { return "" }, 2 * time.Millisecond, Landmarks},
		"three subnets at each site":  {func(site, node int) string { return fmt.Sprint(node%3, site) }, time.Millisecond, Landmarks},
		"subnets that are as near":    {func(site, _ int) string { return fmt.Sprint(site) }, 0, Landmarks},
		"subnets, and no measurement": {func(site, _ int) string { return fmt.Sprint(site) }, 0, 0},
	} {
		for seed := range uint64(50) {
			random := rand.New(rand.NewPCG(seed, 0))
			size := 26 + random.IntN(200)
			second := size/4 + 1 + random.IntN(size/2-2)
			site, subnets := make([]int, size), make([]string, size)
			for i, node := range random.Perm(size) {
				if i < second {
					site[node] = 1
				}
				subnets[node] = c.subnet(site[node], node)
			}
			one, other := halve(random, subnets, site, c.apart, c.landmarks)
			mixed := func(side []int) bool {
				return slices.ContainsFunc(side, func(i int) bool { return site[i] != site[side[0]] })
			}
			if len(one)+len(other) != size || mixed(one) || mixed(other) {
				t.Errorf("%s, seed %d: sites of %d and %d became %d and %d", name, seed, second, size-second, len(one), len(other))
			}
		}
	}
}

func TestEachHalfHasAQuarter(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		site := make([]int, Landmarks+random.IntN(250))
		site[0] = 1 // the widest gap is around one node
		one, other := halve(random, slices.Repeat([]string{"flat"}, len(site)), site, time.Second, random.IntN(Landmarks+1))
		if len(one)+len(other) != len(site) || 4*min(len(one), len(other)) < len(site) {
			t.Fatalf("seed %d: %d nodes became %d and %d", seed, len(site), len(one), len(other))
		}
	}
}

func TestChoosingAPart(t *testing.T) {
	const ms = time.Millisecond
	part := func(path string, up, mates int, trip time.Duration) Neighbour {
		return Neighbour{path, Census{up, up, Most}, mates, trip}
	}
	for name, c := range map[string]struct {
		own, other Neighbour
		moves      bool
	}{
		"noise":                       {part("own", 100, 0, ms), part("other", 100, 0, ms/5), false},
		"another site":                {part("own", 100, 100, 5*ms), part("other", 50, 50, ms), true},
		"its subnet":                  {part("own", 100, 0, ms/5), part("other", 100, 1, 3*ms), true},
		"with another stray":          {part("own", 100, 1, ms/5), part("other", 100, 30, ms/5), true},
		"a subnet that fills both":    {part("own", 60, 60, ms/5), part("other", 190, 190, ms/5), false},
		"the same addresses, far off": {part("own", 100, 0, ms), part("other", 100, 30, 30*ms), false},
		"a slow answer in its subnet": {part("own", 100, 30, 5*ms), part("other", 100, 0, ms/5), false},
		"the first to be switched on": {Neighbour{Census: Census{Known: 50}}, part("other", 100, 0, ms), false},
		"left alone":                  {Neighbour{}, part("other", 100, 0, 50*ms), true},
	} {
		if _, moves := Better(c.own, []Neighbour{c.other}); moves != c.moves {
			t.Errorf("%s: moves is %v", name, moves)
		}
	}
	small := Census{20, 20, Most}
	if p, found := Partner(small, []Neighbour{part("full", 190, 5, ms), part("far", 50, 0, 30*ms), part("near", 100, 0, 2*ms)}); p.Path != "near" || !found {
		t.Errorf("a small part merges into %q", p.Path)
	}
	if p, found := Partner(small, []Neighbour{part("full", 190, 5, ms), part("far", 50, 0, 30*ms)}); found {
		t.Errorf("a small part goes past a near one into %q", p.Path)
	}
}
