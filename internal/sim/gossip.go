package sim

import (
	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/manager"
)

// gossip stands in for membership, which carries ads within a cluster.
type gossip struct {
	described *manager.Member
	gossiped  *bulletin
	heard     []*bulletin // from each member, by its place in the cluster; nil if it is taken for down
}

// bulletin is an ad on its way. Of one node's, the one with the higher serial is the later.
type bulletin struct {
	*manager.Member
	serial uint64
	from   *Node
}

// advertise sends what is due. fresh says that the host has made a new ad.
func (n *Node) advertise(fresh bool) {
	n.survey()
	if n.ad.Node == "" {
		return
	}
	if fresh || n.described == nil {
		n.described = n.manager.Describe(&n.ad)
		n.described.Subnet = n.location.subnet()
	}
	m := n.manager.Redescribe(n.described)
	n.described = m
	if fresh {
		n.after(0, func() { n.stepHome(home.Advertised{Ad: m.Ad}) })
	}
	n.stepManager(manager.Advertise{Member: m, Fresh: fresh})
}

func (n *Node) publish(m *manager.Member) {
	w := n.w
	w.serial++
	b := &bulletin{m, w.serial, n}
	n.gossiped = b
	w.multicast(n, func(to *Node) { to.hear(b) })
}

func (n *Node) hear(b *bulletin) {
	place := b.from.place
	if b.from.path != n.path { // one of the two has moved since
		return
	}
	if place >= len(n.heard) {
		n.heard = append(n.heard, make([]*bulletin, 1+place-len(n.heard))...)
	}
	if old := n.heard[place]; old == nil || old.serial < b.serial {
		n.heard[place] = b
		n.stepManager(manager.Heard{Member: b.Member})
		n.stepHome(home.Advertised{Ad: b.Ad})
	}
}

// exchange repairs the view, and notices the dead.
func (n *Node) exchange() {
	for _, peer := range n.w.members[n.path] {
		n.exchangeWith(peer)
	}
}

func (n *Node) exchangeWith(peer *Node) {
	i := peer.place
	switch known := i < len(n.heard) && n.heard[i] != nil; {
	case peer == n:
	case reaches(n, peer) && peer.gossiped != nil:
		n.hear(peer.gossiped)
	case known:
		n.heard[i] = nil
		n.stepManager(manager.Gone{Node: peer.ID})
		n.stepHome(home.Vanished{Host: peer.ID, Name: peer.offer.Name})
	default:
		n.stepHome(home.Absent{Host: peer.ID, Name: peer.offer.Name})
	}
}
