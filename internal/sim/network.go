package sim

import (
	"time"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
)

// Network is how badly messages travel.
type Network struct {
	Loss, Repeat float64       // chances
	Delay        time.Duration // the usual most
	Straggle     float64       // chance of a delay of up to a minute
}

// Costs is what upkeep takes of a node, at either end.
type Costs struct {
	CPU   time.Duration // of a message
	Bytes int64         // of a message, and of each host that it lists
	// Membership, which is not simulated message by message, takes this each second.
	IdleCPU                time.Duration
	IdleBytes, MemberBytes int64 // the latter for each member of the cluster
}

// UsualCosts are about those of the real daemon.
var UsualCosts = Costs{CPU: 150 * time.Microsecond, Bytes: 600, IdleCPU: time.Millisecond, IdleBytes: 400, MemberBytes: 5}

// Counts is how many messages have been sent between nodes. A multicast is one.
type Counts struct {
	Ads      int
	Probes   int // questions to hosts, and their answers
	Upkeep   int // to and from managers
	Claims   int // orders and reports
	Searches int

	Splits, Merges, Relocations int // of parts, and of single nodes between them
}

func reaches(from, to *Node) bool {
	return from == to || !from.Cut && !to.Cut && from.Side == to.Side && to.up && !to.asleep()
}

func (n *Node) hears(from *Node) bool { return n.up && !n.asleep() && reaches(from, n) }

// send carries a message, which may arrive never, once or twice.
func (w *World) send(from, to *Node, count *int, arrive func()) {
	copies := 1
	if from != to {
		*count++
		if w.chance(w.Network.Repeat) {
			copies++
		}
	}
	for range copies {
		delay := w.upTo(w.Network.Delay)
		if from != to && w.chance(w.Network.Loss) {
			continue
		}
		if from != to && w.chance(w.Network.Straggle) {
			delay = w.upTo(time.Minute)
		}
		w.After(delay, func() {
			if to.hears(from) {
				arrive()
			}
		})
	}
}

// upkeep is send for a message that the owners' bounds cover, with that many hosts in it.
func (w *World) upkeep(from, to *Node, hosts int, arrive func()) {
	if from == to {
		hosts = -1
	}
	from.charge(hosts)
	w.send(from, to, &w.Upkeep, func() { to.charge(hosts); arrive() })
}

// multicast sends one message to the rest of a node's cluster.
func (w *World) multicast(from *Node, arrive func(to *Node)) {
	members := w.members[from.path]
	w.Ads++
	from.charge(0)
	if w.Network.Repeat > 0 || w.Network.Straggle > 0 { // each copy has its own fate
		for _, to := range members {
			if to != from {
				w.send(from, to, new(int), func() { to.charge(0); arrive(to) })
			}
		}
		return
	}
	w.After(w.upTo(w.Network.Delay), func() {
		for _, to := range members {
			if to != from && to.hears(from) && !w.chance(w.Network.Loss) {
				to.charge(0)
				arrive(to)
			}
		}
	})
}

// meter counts a node's overhead apart from its budget, so that it can show that to be wrong.
type meter struct {
	unspent, current spending
	seconds          [manager.Window / time.Second]spending
	next             int
	peak             manager.Bounds
}

type spending struct {
	cpu   time.Duration
	bytes int64
}

func (n *Node) charge(hosts int) {
	if c := &n.w.Costs; hosts >= 0 {
		n.incur(c.CPU+time.Duration(hosts)*c.CPU/2, int64(1+hosts)*c.Bytes+int64(hosts)*c.Bytes) // a listed host has an ad and a card
	}
}

func (m *meter) incur(cpu time.Duration, bytes int64) {
	m.unspent, m.current = spending{m.unspent.cpu + cpu, m.unspent.bytes + bytes}, spending{m.current.cpu + cpu, m.current.bytes + bytes}
}

func (n *Node) measure() {
	n.stepManager(manager.Spent{CPU: n.unspent.cpu, Bytes: n.unspent.bytes})
	n.unspent = spending{}
}

// endSecond adds membership's cost, and moves the window on.
func (n *Node) endSecond() {
	c := &n.w.Costs
	n.incur(c.IdleCPU, c.IdleBytes+c.MemberBytes*int64(n.manager.Cluster.Size()))
	n.seconds[n.next%len(n.seconds)], n.current, n.next = n.current, spending{}, n.next+1
	var sum spending
	for _, s := range n.seconds {
		sum.cpu, sum.bytes = sum.cpu+s.cpu, sum.bytes+s.bytes
	}
	n.peak.CPU = max(n.peak.CPU, sum.cpu.Seconds()/manager.Window.Seconds())
	n.peak.Network = max(n.peak.Network, model.Bytes(sum.bytes)/model.Bytes(len(n.seconds)))
	n.measure()
}

// Peak returns the node's greatest overhead over any 10 s since the last time of asking.
func (n *Node) Peak() (peak manager.Bounds) {
	peak, n.peak = n.peak, peak
	return peak
}
