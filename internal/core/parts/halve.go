package parts

import (
	"cmp"
	"slices"
	"time"
)

const (
	// Landmarks is how many members measure their round trips to all the rest, before a split.
	Landmarks = 4
	// jitter is the difference between two round trips that means nothing.
	jitter = 100 * time.Microsecond
	// subnetWorth is the round trip that sharing a subnet makes up for. Nodes that differ by
	// more share only a VPN, or the same private addresses at two sites.
	subnetWorth = 2 * time.Millisecond
)

// Trips are the round trips from one landmark to each node of a list. 0 is one that got no answer.
type Trips []time.Duration

// Farthest returns the eligible node that is farthest from its nearest landmark, which makes
// the most telling next one. It is -1 if there is none.
func Farthest(measured []Trips, eligible []bool) int {
	farthest, most := -1, time.Duration(-1)
	for i, may := range eligible {
		var nearest time.Duration
		for _, trips := range measured {
			if trips[i] > 0 && (nearest == 0 || trips[i] < nearest) {
				nearest = trips[i]
			}
		}
		if may && nearest > most {
			farthest, most = i, nearest
		}
	}
	return farthest
}

// Halve divides two or more nodes, given by their subnets, so that near ones stay together and
// each side has at least a quarter. It returns the sides as indexes. An empty subnet is shared with nobody.
//
// It lines the nodes up by how far they are from each landmark, and by how much nearer they
// are to one than to another. Of all those lines, it cuts the one with the widest gap.
func Halve(subnets []string, measured []Trips) (one, other []int) {
	best, at, line := subnetsAlone(subnets)
	try := func(position func(i int) (time.Duration, bool)) {
		points := lineUp(subnets, position)
		if merit, cut := widestGap(points); merit > best {
			best, at, line = merit, cut, points
		}
	}
	for l, a := range measured {
		try(func(i int) (time.Duration, bool) { return a[i], a[i] > 0 })
		for _, b := range measured[:l] {
			try(func(i int) (time.Duration, bool) { return (a[i] - b[i]) / 2, a[i] > 0 && b[i] > 0 })
		}
	}
	for i, p := range line {
		if i < at {
			one = append(one, p.node)
		} else {
			other = append(other, p.node)
		}
	}
	return one, other
}

// subnetsAlone is the cut to make if nothing could be measured. Any measured one has more merit.
func subnetsAlone(subnets []string) (merit float64, at int, line []point) {
	line = lineUp(subnets, func(int) (time.Duration, bool) { return 0, false })
	_, at = widestGap(line)
	return 0, at, line
}

// point is a node on a line.
type point struct {
	node        int
	subnet      string
	shared, own time.Duration // its subnet's position, and its own
}

// lineUp puts the nodes of a subnet side by side, at their median, but for those that are far from that.
func lineUp(subnets []string, position func(i int) (at time.Duration, known bool)) []point {
	positions := map[string][]time.Duration{}
	for i, subnet := range subnets {
		if at, known := position(i); known {
			positions[subnet] = append(positions[subnet], at)
		}
	}
	for _, list := range positions {
		slices.Sort(list)
	}
	line := make([]point, len(subnets))
	for i, subnet := range subnets {
		p := point{node: i, subnet: subnet}
		if list := positions[subnet]; len(list) > 0 {
			p.shared = list[len(list)/2]
		}
		p.own = p.shared
		if at, known := position(i); known {
			p.own = at
		}
		if subnet == "" || (p.own-p.shared).Abs() > subnetWorth {
			p.shared = p.own
		}
		line[i] = p
	}
	slices.SortStableFunc(line, func(a, b point) int {
		return cmp.Or(cmp.Compare(a.shared, b.shared), cmp.Compare(a.subnet, b.subnet), cmp.Compare(a.own, b.own))
	})
	return line
}

// widestGap returns where to cut a line. Of gaps that are alike, it takes the one nearest the middle.
func widestGap(line []point) (best float64, at int) {
	least := (len(line) + 3) / 4
	for i := least; i <= len(line)-least; i++ {
		a, b := line[i-1], line[i]
		gap := b.shared - a.shared
		if a.subnet != b.subnet {
			gap += subnetWorth / 4
		} else if gap == 0 {
			gap = min(b.own-a.own, subnetWorth/4)
		}
		balance := float64(min(i, len(line)-i)) / float64(len(line))
		if merit := float64(max(gap, jitter)) * (0.5 + balance); merit > best {
			best, at = merit, i
		}
	}
	return best, at
}
