package parts

import (
	"cmp"
	"slices"
	"time"
)

// Neighbour is a part as one node has measured it.
type Neighbour struct {
	Path string
	Census
	Mates     int           // its members in the node's subnet
	RoundTrip time.Duration // to one of those, or else to any member
}

// hasSubnetOver reports whether a part has the node's subnet, and another at most a few strays
// of that. Where one subnet fills both, it gives nothing to choose by.
func (n Neighbour) hasSubnetOver(other Neighbour) bool {
	return n.Mates > other.Mates && 2*other.Mates <= other.Up
}

// muchNearer reports whether a part's round trip is shorter than another's by more than a busy
// machine explains. To outweigh a subnet, it must show that the other is at another site.
func (n Neighbour) muchNearer(other Neighbour) bool {
	margin := time.Millisecond
	if other.hasSubnetOver(n) {
		margin = 10 * time.Millisecond
	}
	return 2*n.RoundTrip+margin < other.RoundTrip
}

// nearest returns the parts than which none is much nearer, the best first.
func nearest(among []Neighbour) []Neighbour {
	if len(among) == 0 {
		return nil
	}
	least := slices.MinFunc(among, func(a, b Neighbour) int { return cmp.Compare(a.RoundTrip, b.RoundTrip) })
	near := slices.DeleteFunc(slices.Clone(among), func(n Neighbour) bool { return least.muchNearer(n) })
	slices.SortStableFunc(near, func(a, b Neighbour) int { return cmp.Or(b.Mates-a.Mates, cmp.Compare(a.RoundTrip, b.RoundTrip)) })
	return near
}

// Better returns the part that a node should leave its own for, if one is clearly nearer. own
// doesn't count the node itself, and has no RoundTrip if no other member answered.
func Better(own Neighbour, others []Neighbour) (better Neighbour, found bool) {
	near := nearest(others)
	switch {
	case len(near) == 0:
		return better, false
	case own.Known == 0:
		return near[0], true
	case own.RoundTrip == 0: // its companions may be about to start too
		return near[0], near[0].Mates > 0
	}
	best := near[0]
	return best, best.muchNearer(own) || best.hasSubnetOver(own) && !own.muchNearer(best)
}

// Partner returns the part that a small one should merge into. It stays small rather than go past a much nearer one.
func Partner(own Census, others []Neighbour) (partner Neighbour, found bool) {
	for _, n := range nearest(others) {
		if own.Fits(n.Census) {
			return n, true
		}
	}
	return partner, false
}
