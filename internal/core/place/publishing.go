package place

import (
	"cmp"
	"math"
	"slices"
)

// Band is how far below the best available power a host is still as good.
// Choosing at random within it keeps homes that ask at once from clashing.
const Band = 0.2

// publishing lists a host for each claim while there is room, and then every
// host, the soonest free and then the most powerful first, to wait at.
func publishing(r *Request, w *Want, random *generator) []Choice {
	var list []Choice
	taken := make([]int32, len(w.Hosts))
	for len(list) < w.Claims {
		i := pick(r, w.Hosts, taken, random)
		if i >= 0 && r.Crowded {
			i = fullestLike(i, w.Hosts, taken)
		}
		if i < 0 {
			break
		}
		list = append(list, Choice{w.Hosts[i].Node, w.Hosts[i].availableAfter(int(taken[i]))})
		taken[i]++
	}
	if len(list) >= w.Claims && !r.Explain {
		return list
	}
	queues := make([]*Host, len(w.Hosts))
	for i := range queues {
		queues[i] = &w.Hosts[i]
	}
	slices.SortStableFunc(queues, func(a, b *Host) int {
		return cmp.Or(cmp.Compare(b.Rank, a.Rank), cmp.Compare(a.Distance, b.Distance), cmp.Compare(a.FreeIn, b.FreeIn), cmp.Compare(b.Power, a.Power))
	})
	list = slices.Grow(list, len(queues))
	for _, h := range queues {
		list = append(list, Choice{h.Node, h.Available()})
	}
	return list
}

// pick returns the index of the host for one more claim, or -1 if none has room.
func pick(r *Request, hosts []Host, taken []int32, random *generator) int {
	rank, near, best := math.Inf(-1), math.MaxInt, 0.0
	for i := range hosts {
		h, n := &hosts[i], int(taken[i])
		if h.Room <= n || h.Rank < rank || h.Rank == rank && h.Distance > near {
			continue
		}
		if available := h.availableAfter(n); h.Rank > rank || h.Distance < near || available > best {
			rank, near, best = h.Rank, h.Distance, available
		}
	}
	chosen, equals := -1, 0.0
	for i := range hosts {
		h, n := &hosts[i], int(taken[i])
		if h.Room <= n || h.Rank < rank || h.Distance > near || h.availableAfter(n) < (1-Band)*best {
			continue
		}
		order := 1
		if chosen >= 0 {
			order = preference(r, h, &hosts[chosen])
		}
		if order > 0 {
			chosen, equals = i, 1
		} else if order == 0 {
			equals++
			if random.fraction()*equals <= 1 {
				chosen = i
			}
		}
	}
	return chosen
}

// preference is positive if a is the better of two hosts in the band. Inputs
// count in whole tenths, so that a few stray bytes don't draw every home to one host.
func preference(r *Request, a, b *Host) int {
	switch inputs := int(a.Cached*10) - int(b.Cached*10); {
	case inputs > 0 && b.Node != r.Home, inputs < 0 && a.Node != r.Home: // nobody has more of them than the home
		return inputs
	case a.Priority != b.Priority:
		return cmp.Compare(a.Priority, b.Priority)
	case a.Node == r.Home:
		return 1
	case b.Node == r.Home:
		return -1
	}
	return 0
}

func querying(r *Request) (Plan, error) {
	if !r.Fresh {
		return Plan{Hosts: make([][]Choice, len(r.Wants)), Query: true}, nil
	}
	return separately(publishing)(r)
}

// fullestLike returns the host that has the least room to spare, of those that are otherwise about as good as one.
func fullestLike(chosen int, hosts []Host, taken []int32) int {
	like := hosts[chosen]
	for i := range hosts {
		if h := &hosts[i]; h.Room > int(taken[i]) && h.Rank == like.Rank && h.Distance == like.Distance && h.Cached >= like.Cached && h.Power >= (1-Band)*like.Power &&
			h.freeAfter(int(taken[i])) < hosts[chosen].freeAfter(int(taken[chosen])) {
			chosen = i
		}
	}
	return chosen
}
