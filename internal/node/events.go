package node

import (
	"google.golang.org/protobuf/proto"

	corehome "github.com/lullpool/lull/internal/core/home"
	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// events tells each part what happens in the pool. It implements mesh.Events.
type events struct{ *node }

func (n events) Ad(from model.Peer, data []byte) {
	var ad pb.Ad
	if err := proto.Unmarshal(data, &ad); err != nil {
		n.log.Warn("dropped an unreadable ad", "from", from.Name, "error", err)
		return
	}
	n.home.Step(corehome.Advertised{Ad: wire.Ad(from, &ad)})
	n.manager.Heard(from, &ad)
	n.names.Heard(from.ID, ad.GetNames())
}

func (n events) Gone(id model.NodeID) {
	m, known := n.pool.Member(id)
	gone := corehome.Vanished{Host: id, Name: m.Peer.Name, ForGood: !known || m.Far} // one that has moved to another cluster must be found again there
	if known && m.Far && m.Peer.Cluster == n.pool.Self().Cluster {
		n.home.Step(corehome.Regrouped{Host: id})
	} else {
		n.home.Step(gone)
	}
	n.manager.Gone(id, gone.ForGood)
	n.names.Gone(id, gone.ForGood)
}

func (n events) Revoked(id model.NodeID) {
	self := n.pool.Self().ID
	parted := []model.NodeID{id}
	if id == self {
		guests, _ := n.host.Guests()
		parted = append(wire.Each(n.home.Ads(), func(ad model.Ad) model.NodeID { return ad.Node }), wire.Each(guests, func(g corehost.Guest) model.NodeID { return g.Job.Home.ID })...)
	}
	for _, node := range parted {
		if node != self {
			n.home.Step(corehome.Vanished{Host: node, ForGood: true})
			n.manager.Gone(node, true)
			n.manager.Revoked(node)
			n.names.Gone(node, true)
			n.host.Expel(node, "no longer shares a pool with the job's home", 0)
		}
	}
	if id == self {
		n.upkeep.MarkForPurge()
		go n.upkeep.PurgeIfOut() // a node that stops waits for it
	}
}

// ReachChanged renews the node's ad. An event must not wait for the owner's lock.
func (n events) ReachChanged() { go n.owner.Reconfigure() }

// Publish passes the host's new ad to this node's home, and to the pool.
func (n *node) Publish(ad model.Ad) {
	n.home.Step(corehome.Advertised{Ad: ad})
	n.manager.Advertise(&ad)
	n.pool.Relays().SetReluctant(ad.Temporary || ad.Draining || ad.Closed.Reason == model.Paused || ad.Closed.Reason == model.OnBattery)
}

// FreeDisk makes room for the host.
func (n *node) FreeDisk(bytes int64) { n.jobs.Contents.GiveWay(bytes, 0) }
