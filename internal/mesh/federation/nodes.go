package federation

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/record"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/trust"
)

// maxNodes is how many nodes of one peer pool are remembered.
const maxNodes = 1024

// PeerNode is a node of a peer pool, present or former, and what it may do now.
type PeerNode struct {
	Peer  model.Peer // with qualified names
	Guest bool       // its jobs may run here
	Host  bool       // this pool's may run there
}

// entry is what is known of a peer pool's node. It is not stored or passed to members:
// a host that has a claim calls its home, and brings its record.
type entry struct {
	PeerNode
	pool     string
	identity trust.Identity // zero for a contact that has not answered yet
	addrs    []netip.AddrPort
	relays   []record.Relay
	serial   uint64    // of its record
	used     time.Time // of the latest dealings, other than exchanges of news

	answered, unanswered time.Time // the latest dials

	told    edition // of this pool's news
	retryAt time.Time
	pause   time.Duration
}

// heldByOther reports whether the node has proved to be of a different pool, which is still a peer.
// Claims and files go by a node's key alone, so one key can't be in two pools at once.
func (e *entry) heldByOther(pool string) bool {
	return e != nil && e.pool != pool && e.identity.Key != nil && (e.Guest || e.Host)
}

// PeerNodes lists the nodes of other pools that this one has had dealings with.
func (f *Federation) PeerNodes() (list []PeerNode) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.nodes {
		list = append(list, e.PeerNode)
	}
	return list
}

// PeerNode says what a node of another pool may do. An unknown one may do nothing.
func (f *Federation) PeerNode(id model.NodeID) (PeerNode, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e := f.nodes[id]; e != nil {
		e.used = time.Now()
		return e.PeerNode, true
	}
	return PeerNode{}, false
}

// PeerAddr returns where a node of another pool is likeliest to be.
func (f *Federation) PeerAddr(id model.NodeID) netip.AddrPort {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e := f.nodes[id]; e != nil && len(e.addrs) > 0 {
		return e.addrs[0]
	}
	return netip.AddrPort{}
}

// IntroducePeerNode takes the record of a host of a pool that this one borrows from, so that the host can be called.
func (f *Federation) IntroducePeerNode(pool string, data []byte) (model.Peer, error) {
	p, _ := f.store.Peering(pool)
	if !p.Borrows() {
		return model.Peer{}, record.ErrInvalid
	}
	v, err := record.Parse(p.Root, data)
	if err != nil {
		return model.Peer{}, err
	}
	if f.isMember(v.Peer.ID) {
		return model.Peer{}, record.ErrInvalid
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if e := f.learn(v); e != nil && e.Host {
		return e.Peer, nil
	}
	return model.Peer{}, record.ErrInvalid
}

// PeerContacts returns the nodes at which to ask a peer pool, the likeliest to answer first.
func (f *Federation) PeerContacts(pool string) (ids []model.NodeID) {
	p, _ := f.store.Peering(pool)
	contacts := f.addContacts(p)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range contacts {
		e.used = time.Now()
	}
	list := slices.DeleteFunc(slices.Collect(maps.Values(f.nodes)), func(e *entry) bool { return e.pool != pool || !e.Host })
	slices.SortFunc(list, func(a, b *entry) int {
		return cmp.Or(a.unanswered.Compare(b.unanswered), b.answered.Compare(a.answered))
	})
	for _, e := range list[:min(len(list), trust.MaxContacts)] {
		ids = append(ids, e.Peer.ID)
	}
	return ids
}

// isMember reports whether a key is this node's or another member's. The caller must not hold mu.
func (f *Federation) isMember(id model.NodeID) bool {
	_, is := f.members.Member(id)
	return is
}

// addContacts makes entries for the contacts that a peer pool has declared. The caller must not hold mu.
func (f *Federation) addContacts(p trust.Peering) (contacts []*entry) {
	declared := slices.DeleteFunc(slices.Clone(p.Theirs.Contacts), func(c trust.Contact) bool { return f.isMember(c.Node) })
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range declared {
		e := f.entryFor(p.Root.Pool, c.Node)
		if e == nil {
			continue
		}
		moved := !e.unanswered.IsZero() && len(c.Addrs) > 0 && !slices.Contains(e.addrs, c.Addrs[0])
		if e.serial == 0 || moved {
			e.addrs, e.serial = c.Addrs, 0
		}
		contacts = append(contacts, e)
	}
	return contacts
}

// entryFor finds or makes the entry of a node that is no member. It returns nil if another pool has the node.
func (f *Federation) entryFor(pool string, id model.NodeID) *entry {
	if e := f.nodes[id]; e.heldByOther(pool) {
		return nil
	} else if e != nil && e.pool == pool {
		return e
	}
	var oldest *entry
	count := 0
	for _, e := range f.nodes {
		if e.pool != pool {
			continue
		}
		count++
		if oldest == nil || e.used.Before(oldest.used) {
			oldest = e
		}
	}
	if count >= maxNodes {
		delete(f.nodes, oldest.Peer.ID)
		f.net.Cut(rpc.To(oldest.Peer.ID))
	}
	e := &entry{pool: pool}
	e.Peer.ID = id
	f.nodes[id] = e
	f.applyTerms(e)
	return e
}

// learn takes the record of a node that is no member.
func (f *Federation) learn(v record.Verified) *entry {
	e := f.entryFor(v.Peer.Pool, v.Peer.ID)
	if e == nil {
		return nil
	}
	if v.Generation > e.identity.Generation || v.Generation == e.identity.Generation && v.Body.GetSerial() > e.serial {
		if e.serial != 0 {
			f.net.Client.Retire(rpc.To(v.Peer.ID)) // it has restarted or moved
		}
		e.identity, e.addrs, e.relays, e.serial = v.Identity, v.Addrs, v.Relays, v.Body.GetSerial()
	}
	e.used = time.Now()
	f.applyTerms(e)
	return e
}

// applyTerms works out what a node may do now, and cuts its connections if it has lost a right or changed its name.
func (f *Federation) applyTerms(e *entry) {
	before := e.PeerNode
	p, _ := f.store.Peering(e.pool)
	if e.identity.Key != nil {
		e.Peer = p.Qualify(e.identity.Peer)
	}
	trusted := f.net.ShutOut() == nil && !f.store.RevokedByPeer(e.identity)
	e.Guest, e.Host = trusted && p.Lends(), trusted && p.Borrows()
	if before.Guest && !e.Guest || before.Host && !e.Host || before.Peer.Name != "" && before.Peer.Via() != e.Peer.Via() {
		f.net.Cut(rpc.To(e.Peer.ID))
	}
}
