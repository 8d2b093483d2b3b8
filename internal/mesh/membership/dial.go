package membership

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/record"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// DialMember makes a new link to a member, wherever it is.
func (t *Table) DialMember(ctx context.Context, id model.NodeID, lane rpc.Lane) (*rpc.Link, error) {
	name, ways, known, err := t.locate(id)
	if err != nil {
		return nil, err
	}
	link, err := t.dialBy(ctx, id, lane, ways)
	t.dialled(id, known, link, err)
	if _, ok := errors.AsType[*rpc.DialError](err); ok {
		return nil, fmt.Errorf("can't reach %s (%w)", name, err)
	}
	t.obeyRejection(err)
	return link, err
}

// dialBy finds a member by one of the ways; an empty id accepts any.
func (t *Table) dialBy(ctx context.Context, id model.NodeID, lane rpc.Lane, ways []rpc.Way) (*rpc.Link, error) {
	var own *poolpb.Signed
	t.mu.Lock()
	if t.far[id] != nil { // it may not know this node
		own = t.own.record
	}
	t.mu.Unlock()
	return t.net.DialMember(ctx, id, lane, own, ways)
}

// dialled learns from a dial's outcome. known is the member's record from before the dial.
func (t *Table) dialled(id model.NodeID, known *poolpb.NodeRecord, link *rpc.Link, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.noteReach(id, err)
	m := t.known(id)
	if m == nil {
		return
	}
	var answer *poolpb.Greeting
	if rejection, ok := errors.AsType[*rpc.RejectedError](err); ok {
		answer = rejection.By.Greeting
	} else if err == nil {
		answer = link.Remote.Greeting
	}
	if answer != nil && m.Body == known { // a record that came meanwhile may be of a later run
		before := m.release()
		m.answeredAs = model.Release{Version: rpc.Clip(answer.GetRelease()), Protocol: answer.GetProtocol()}
		if m.release().Protocol != before.Protocol {
			t.refresh(m)
		}
	}
	if _, unreached := errors.AsType[*rpc.DialError](err); unreached && m.Body == known && !known.GetOutboundOnly() {
		t.noteUnreached(m)
	}
	if err != nil || t.session == nil {
		return
	}
	m.path, m.unreached = link.Remote.Path, false
	t.session.called(m, link.Remote)
	if answer.GetInstance() == m.Body.GetInstance() {
		route := directAddr(link.Remote)
		if m.route != route {
			t.changedMember(m)
		}
		m.route = route
		t.session.group.SetRoute(id, route)
	}
}

// directAddr returns where the other end of a link can be called again, if that is known.
func directAddr(r rpc.Remote) netip.AddrPort {
	if r.Path != rpc.Direct {
		return netip.AddrPort{}
	}
	return r.Addr
}

// CalledInOtherProtocol has a member called back, to learn its release, unless that is known to differ already.
func (t *Table) CalledInOtherProtocol(id model.NodeID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.members[id]; m != nil && t.compatible(m) {
		t.contactAt(m, m.lastContact.Add(unknownSenderPause))
	}
}

func (t *Table) locate(id model.NodeID) (name string, ways []rpc.Way, known *poolpb.NodeRecord, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch m := t.known(id); {
	case t.net.ShutOut() != nil:
		return "", nil, nil, t.net.ShutOut()
	case m == nil:
		return "", nil, nil, fmt.Errorf("node %s is not in this pool, or is in another cluster and not known here", id)
	case !m.belongs():
		return "", nil, nil, fmt.Errorf("%s is no longer in this pool", m.Peer.Name)
	case t.session == nil:
		return "", nil, nil, transport.ErrNotListening
	default:
		return m.Peer.Name, t.ways(m, t.candidates(m)), m.Body, nil
	}
}

// candidates returns where a member may be, the likeliest first.
func (t *Table) candidates(m *member) []netip.AddrPort {
	var heard netip.AddrPort
	if t.session != nil {
		heard, _ = t.session.group.Path(m.Peer.ID)
	}
	var addrs []netip.AddrPort
	for _, a := range slices.Concat([]netip.AddrPort{m.route, heard}, m.Addrs, []netip.AddrPort{m.hint}) {
		if a.IsValid() && !slices.Contains(addrs, a) {
			addrs = append(addrs, a)
		}
	}
	return addrs
}

// WelcomeMember takes a far caller's record. A near one's comes by Sync, which looks for clones first.
func (t *Table) WelcomeMember(r rpc.Remote) {
	if r.Greeting.GetRecord() == nil {
		return
	}
	v, err := record.Verify(t.store.Root(), r.Greeting.GetRecord())
	if err != nil || v.Peer.ID != r.Peer.ID || v.InGroupOf(t.Self()) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if m := t.far[v.Peer.ID]; m != nil && m.Generation == v.Generation && m.Body.GetInstance() != v.Body.GetInstance() {
		t.takeRecord(m, v) // the run that calls is the present one, even if its clock went back
	} else {
		t.learnRecord(v)
	}
	t.noteReach(v.Peer.ID, nil)
}

// noteReach notes whether a far node answered.
func (t *Table) noteReach(id model.NodeID, err error) {
	if m := t.far[id]; m != nil {
		m.failure, m.lastContact = err, time.Now()
		if err == nil {
			m.reached = time.Now()
			t.touch(m)
		}
	}
}
