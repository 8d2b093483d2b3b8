package membership

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Member is a node of the pool, as this node knows it.
type Member struct {
	Peer         model.Peer
	Far          bool // of another cluster or part: it has no ad here, and Alive is only a guess from the last call
	Alive        bool
	Addr         string
	Multicast    bool // it hears this node's multicast
	Version      string
	Protocol     uint32
	Incompatible bool // it was last known to speak another protocol than this node
	Stopped      bool // it said that it was going down

	OutboundOnly bool     // it can call, but some members can't call it
	Relays       []string // the names of those through which it is reached
}

// Release returns what the member was last known to run.
func (m Member) Release() model.Release {
	return model.Release{Version: m.Version, Protocol: m.Protocol}
}

// Self describes this node. Its ID changes only when a clone leaves.
func (t *Table) Self() model.Peer {
	self := t.store.Self().Peer
	self.Part = t.placement.Load().Part
	return self
}

// Members lists this node and the near ones, dead or alive, by name.
func (t *Table) Members() []Member {
	t.mu.Lock()
	defer t.mu.Unlock()
	list := []Member{t.describeSelf()}
	for _, m := range t.members {
		if m.belongs() {
			list = append(list, t.describe(m))
		}
	}
	slices.SortFunc(list, func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Peer.Name, b.Peer.Name), cmp.Compare(a.Peer.ID, b.Peer.ID))
	})
	return list
}

// Member describes this node or any other, near or far, that is known and still in the pool.
func (t *Table) Member(id model.NodeID) (Member, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id == t.Self().ID {
		return t.describeSelf(), true
	} else if m := t.known(id); m != nil && m.belongs() {
		return t.describe(m), true
	}
	return Member{}, false
}

// HasMemberAt reports whether another member, near or far, has that address.
func (t *Table) HasMemberAt(address netip.Addr) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.everyone {
		addrs := t.candidates(m)
		if m.Body.GetOutboundOnly() { // on this network, its private address may be a stranger's
			addrs = []netip.AddrPort{m.route}
		}
		if m.belongs() && slices.ContainsFunc(addrs, func(at netip.AddrPort) bool { return at.Addr().Unmap() == address }) {
			return true
		}
	}
	return false
}

// Incompatible lists the members, near and far, that were last known to speak another protocol.
// A far one may have been upgraded since, as its record is renewed only when it is used.
func (t *Table) Incompatible() (list []Member) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, m := range t.everyone {
		if m.belongs() && !t.compatible(m) {
			list = append(list, t.describe(m))
		}
	}
	slices.SortFunc(list, func(a, b Member) int { return cmp.Compare(a.Peer.Name, b.Peer.Name) })
	return list
}

func (t *Table) describeSelf() Member {
	self := Member{Peer: t.Self(), Alive: true, Version: t.net.Release.Version, Protocol: t.net.Release.Protocol}
	if s := t.session; s != nil {
		_, err := s.group.Multicast()
		self.Addr, self.Multicast = t.own.addrs[0].String(), err == nil
		self.OutboundOnly, self.Relays = t.own.outboundOnly, relayNames(t.own.relays)
	}
	return self
}

func (t *Table) describe(m *member) Member {
	release := m.release()
	entry := Member{
		Peer: m.Peer, Far: m.far, Alive: m.alive || m.far && m.mayAnswer(), Stopped: m.Body.GetPresence() == poolpb.NodeRecord_DOWN,
		Version: release.Version, Protocol: release.Protocol, Incompatible: !t.compatible(m),
		OutboundOnly: m.Body.GetOutboundOnly(), Relays: relayNames(m.Relays),
	}
	if addrs := t.candidates(m); len(addrs) > 0 {
		entry.Addr = addrs[0].String()
	}
	if m.alive {
		_, entry.Multicast = t.session.group.Path(m.Peer.ID)
	}
	return entry
}

// IsMember reports whether the node has anyone to be cut off from: another
// node in any cluster, a peer pool, or whoever admitted it.
func (t *Table) IsMember() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.isMember()
}

func (t *Table) isMember() bool {
	return !t.store.HoldsAuthority() || t.hasOthers() || len(t.store.Peerings()) > 0
}

func (t *Table) hasOthers() bool {
	for _, m := range t.everyone {
		if m.belongs() {
			return true
		}
	}
	return false
}

// Revoked reports whether this node knows that it was.
func (t *Table) Revoked() bool {
	_, revoked := t.store.Revoked(t.store.Self())
	return revoked
}

// Trouble says why this node is cut off from its pool, or returns nil.
func (t *Table) Trouble() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.net.ShutOut() != nil {
		return t.net.ShutOut()
	}
	if t.session == nil && t.portErr != nil && t.isMember() {
		return fmt.Errorf("this node is cut off from its pool, as %w, and run `lull up`", t.portErr)
	}
	return nil
}

// CutOff says why this node's work can't reach the rest of its pool, if it can't.
func (t *Table) CutOff() error {
	if err := t.Trouble(); err != nil || t.Addr() != "" || !t.IsMember() {
		return err
	}
	return errors.New("this node is not up, so it is cut off from its pool; run `lull up`")
}
