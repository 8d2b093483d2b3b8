package sim

import (
	"slices"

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
	place  int
}

// advertise sends what is due. fresh says that the host has made a new ad.
func (n *Node) advertise(fresh bool) {
	n.survey()
	if n.ad.Node == "" {
		return
	}
	if fresh || n.described == nil {
		n.described = n.manager.Describe(&n.ad)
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
	b := &bulletin{m, w.serial, slices.Index(w.members[n.offer.Cluster], n)}
	n.gossiped = b
	w.multicast(n, func(to *Node) { to.hear(b) })
}

func (n *Node) hear(b *bulletin) {
	if b.place >= len(n.heard) {
		n.heard = append(n.heard, make([]*bulletin, 1+b.place-len(n.heard))...)
	}
	if old := n.heard[b.place]; old == nil || old.serial < b.serial {
		n.heard[b.place] = b
		n.stepManager(manager.Heard{Member: b.Member})
		n.stepHome(home.Advertised{Ad: b.Ad})
	}
}

// exchange repairs the view, and notices the dead.
func (n *Node) exchange() {
	for i, peer := range n.w.members[n.offer.Cluster] {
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
}
