package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
)

// Location is where a node is on the network. Nodes with the same one share a subnet.
type Location struct{ Site, Building, LAN string }

// The round trips within a LAN, a building and a site, and between sites.
const lanTrip, buildingTrip, siteTrip, farTrip = 200 * time.Microsecond, 400 * time.Microsecond, time.Millisecond, 10 * time.Millisecond

// RoundTrip returns the true one. Only what nodes measure goes by it, and no message's delay.
func (l Location) RoundTrip(to Location) time.Duration {
	switch {
	case l.Site != to.Site:
		return farTrip
	case l.Building != to.Building:
		return siteTrip
	case l.LAN != to.LAN:
		return buildingTrip
	}
	return lanTrip
}

func (l Location) subnet() string { return l.Site + l.Building + l.LAN }

// placed is a node's part of its cluster, which outlasts a crash.
type placed struct {
	placement parts.Placement
	path      string
	place     int // among the members of that

	// The latest placement that the node has been given, and who knew of that at first.
	given     parts.Placement
	witnesses []*Node
}

// Path names the node's cluster, or its part of that.
func (n *Node) Path() string { return n.path }

// Parts returns the members of each cluster or part.
func (w *World) Parts() map[string][]*Node { return w.members }

// Carry takes a node elsewhere on the network.
func (n *Node) Carry(to Location) { n.location, n.described = to, nil }

// Location returns where it is.
func (n *Node) Location() Location { return n.location }

func (n *Node) peer() model.Peer {
	return model.Peer{ID: n.ID, Cluster: n.offer.Cluster, Part: n.placement.Part}
}

// enrol makes a node a member of the part that its placement names.
func (w *World) enrol(n *Node) {
	n.path = n.peer().Path()
	n.place, n.heard = len(w.members[n.path]), nil
	w.members[n.path] = append(w.members[n.path], n)
}

// depart takes a node out of its part.
func (w *World) depart(n *Node) {
	rest := slices.Delete(slices.Clone(w.members[n.path]), n.place, n.place+1)
	for i, m := range rest {
		if n.place < len(m.heard) {
			m.heard = slices.Delete(m.heard, n.place, n.place+1)
		}
		m.place = i
	}
	w.members[n.path] = rest
	if len(rest) == 0 {
		delete(w.members, n.path)
	}
}

// relistLater stands in for membership, which gives another contact its turn when one has failed.
func (w *World) relistLater() {
	if w.Sizes && !w.relisting {
		w.relisting = true
		w.After(20*time.Second, func() {
			w.relisting = false
			w.relist()
		})
	}
}

// relist works out the contacts again: those that are up, as far as there are any.
func (w *World) relist() {
	w.contacts = nil
	w.listings++
	for _, path := range slices.Sorted(maps.Keys(w.members)) {
		count := 0
		for _, up := range []bool{true, false} {
			for _, m := range w.members[path] {
				if count == perCluster {
					break
				}
				if m.up == up && m.given.Part == m.placement.Part {
					w.contacts = append(w.contacts, m.peer())
					count++
				}
			}
		}
	}
}

// regroup gives out a plan. A node that doesn't get it hears of it later, from any that did.
func (n *Node) regroup(e manager.Regroup) {
	w, members := n.w, n.w.members[n.path]
	var (
		movers, witnesses []*Node
		last              uint64
	)
	for _, m := range members {
		if e.Whole || slices.Contains(e.Nodes, m.ID) {
			movers, last = append(movers, m), max(last, m.placement.Version)
		}
		if m == n || m.hears(n) && !w.chance(w.Network.Loss) {
			witnesses = append(witnesses, m)
			w.upkeep(n, m, 0, func() {})
		}
	}
	switch {
	case e.Whole:
		w.Merges++
	case e.Through == "":
		w.Splits++
	default:
		w.Relocations++
	}
	p := parts.Placement{Part: e.Part, Version: parts.NextVersion(last, w.Wall().Add(n.skew))}
	for _, m := range movers {
		if p.Supersedes(m.given) {
			m.given, m.witnesses = p, witnesses
		}
	}
	w.move(slices.DeleteFunc(movers, func(m *Node) bool { return !slices.Contains(witnesses, m) }), p)
	n.stepManager(manager.Answered{ID: e.ID})
}

// catchUpOnMoves has a node take a placement that it has missed.
func (n *Node) catchUpOnMoves() {
	if n.given.Supersedes(n.placement) && slices.ContainsFunc(n.witnesses, func(m *Node) bool { return m != n && reaches(n, m) }) {
		n.w.move([]*Node{n}, n.given)
	}
}

// move puts a placement into effect for some nodes of one part.
func (w *World) move(movers []*Node, p parts.Placement) {
	movers = slices.DeleteFunc(movers, func(m *Node) bool { return !p.Supersedes(m.placement) })
	if len(movers) == 0 {
		return
	}
	from := movers[0].path
	for _, m := range movers {
		w.depart(m)
	}
	stayers := w.members[from]
	for _, m := range movers {
		m.placement = p
		w.enrol(m)
	}
	w.relist()
	for _, m := range movers {
		for _, s := range stayers {
			if s.path != m.path {
				m.lose(s)
				s.lose(m)
			}
		}
	}
	for _, m := range w.members[movers[0].path] {
		if !m.up || m.asleep() {
			continue
		}
		m.survey()
		if slices.Contains(movers, m) {
			m.exchange()
			continue
		}
		for _, mover := range movers {
			m.exchangeWith(mover)
		}
	}
}

func (n *Node) lose(other *Node) {
	n.stepManager(manager.Gone{Node: other.ID, ForGood: true})
	n.stepHome(home.Regrouped{Host: other.ID})
}

// measureTrip returns the least of four round trips, each with a delay at either end, or 0 if there is no answer.
func (n *Node) measureTrip(to *Node) time.Duration {
	const busy = 300 * time.Microsecond // the mean delay
	if to == n {
		return time.Microsecond
	} else if !reaches(n, to) {
		return 0
	}
	n.charge(0)
	to.charge(0)
	return n.location.RoundTrip(to.location) + time.Duration(n.w.random.ExpFloat64()*float64(busy)/4)
}

// Join adds a node as `lull up --join` does: in the part of its inviter, from where it looks for a nearer one.
func (w *World) Join(inviter *Node, name string, cpus int, power float64, lend model.Lend) *Node {
	n := w.addNode(name, cpus, power, lend, inviter.placement)
	n.after(10*time.Millisecond, func() {
		n.advertise(false)
		n.stepManager(manager.FindPlace{Request: n.request(func(manager.Done) {})})
	})
	return n
}
