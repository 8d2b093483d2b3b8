package membership

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/record"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Register adds the service with which members keep their tables in step.
func Register(r grpc.ServiceRegistrar, t *Table) { poolpb.RegisterPoolServer(r, server{t: t}) }

const (
	// cloneTimeout is how long a node's earlier instance has to show that it still runs.
	cloneTimeout = 2 * time.Second
	// cloneSilence is how long it must also have sent no datagram, if that call got no answer.
	cloneSilence = 8 * time.Second
)

type server struct {
	poolpb.UnimplementedPoolServer
	t *Table
}

func (p server) Sync(ctx context.Context, theirs *poolpb.PoolState) (*poolpb.PoolState, error) {
	t := p.t
	if _, err := t.listening(); err != nil {
		return nil, status.Error(codes.Unavailable, transport.ErrClosed.Error())
	}
	caller, err := record.Verify(t.store.Root(), theirs.GetOwn())
	if err != nil || caller.Peer.ID != rpc.Caller(ctx).ID {
		return nil, status.Error(codes.InvalidArgument, record.ErrInvalid.Error())
	}
	if r := t.net.RejectIfRevoked(caller.Identity); r != nil {
		return &poolpb.PoolState{Rejection: r}, nil
	}
	if r := t.RejectIfClone(ctx, caller.Peer.ID, caller.Body.GetInstance()); r != nil {
		return &poolpb.PoolState{Rejection: r}, nil
	}
	if caller.InClusterOf(t.Self()) {
		t.takeMove(theirs.GetMove())
	}
	t.merge(theirs)
	if err := t.store.Arrived(caller.Peer.ID); err != nil {
		t.log.Warn("could not record that an invitation was used", "error", err)
	}
	ours := t.state(caller.Peer.ID, theirs.GetKnown())
	t.offerMoves(ours, theirs)
	ours.Unreached = t.takeUnreached(caller.Peer.ID)
	t.offerSettings(ours, theirs)
	t.offerContacts(ours, theirs)
	if theirs.GetNewcomer() {
		ours.Records = append(ours.Records, t.introductions(caller.Peer)...)
		if err := t.Save(); err != nil { // its name is taken now, also after a crash
			t.log.Warn("could not store the members", "error", err)
		}
	}
	// Asked again now that the key is in hand: it may have just changed.
	if r := t.net.RejectIfRevoked(caller.Identity); r != nil {
		return &poolpb.PoolState{Rejection: r}, nil
	}
	return ours, nil
}

// RejectIfClone tells a restart from a copy, by calling the instance of the node that is known so far.
func (t *Table) RejectIfClone(ctx context.Context, id model.NodeID, instance uint64) *poolpb.Rejection {
	t.mu.Lock()
	m := t.known(id)
	if m == nil || m.Body.GetInstance() == instance || m.Body.GetPresence() != poolpb.NodeRecord_UP {
		t.mu.Unlock()
		return nil
	}
	name, ways, known := m.Peer.Name, t.ways(m, m.Addrs), m.Body.GetInstance()
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, cloneTimeout)
	defer cancel()
	link, err := t.dialBy(ctx, id, rpc.Upkeep, ways)
	if err != nil {
		// An overloaded original must not lose its identity for being slow.
		if s, _ := t.listening(); s != nil && ctx.Err() != nil && time.Since(s.group.LastHeard(id)) < cloneSilence {
			return rpc.Reject(poolpb.Rejection_UNDECIDED, "%s was running elsewhere a moment ago; try again in ten seconds", name)
		}
		return nil
	}
	defer link.Close()
	if link.Remote.Greeting.GetInstance() != known {
		return nil
	}
	return transport.RejectClone(link.Remote.Peer.Name, link.Remote.Addr.String())
}

// exchange leaves both ends of a link with all that either knew: of their cluster
// if they share one, and of trust in any case.
func (t *Table) exchange(ctx context.Context, link *rpc.Link) (seesUs bool, err error) {
	return t.exchangeAs(ctx, link, false)
}

func (t *Table) exchangeAs(ctx context.Context, link *rpc.Link, newcomer bool) (seesUs bool, err error) {
	callee, err := t.store.Root().Verify(link.Remote.Chain[0].Raw)
	if err != nil {
		return false, transport.ErrOtherPool
	}
	if t.RejectIfClone(ctx, callee.Peer.ID, link.Remote.Greeting.GetInstance()) != nil {
		return false, errors.New("a copy of that node answered")
	}
	ours := t.state(callee.Peer.ID, nil)
	ours.Newcomer, ours.Unreached = newcomer, t.takeUnreached(callee.Peer.ID)
	for range 3 {
		if t.net.RejectIfRevoked(callee) != nil {
			return false, errors.New("that node was revoked")
		}
		theirs, err := poolpb.NewPoolClient(link).Sync(ctx, ours)
		if err == nil {
			err = rpc.ErrorOf(theirs.GetRejection())
		}
		if err != nil {
			t.obeyRejection(err)
			return false, err
		}
		t.merge(theirs)
		seesUs = theirs.GetSeesYou()
		ours = t.state(callee.Peer.ID, theirs.GetKnown())
		t.offerMoves(ours, theirs)
		t.offerContacts(ours, theirs)
		if !t.offerSettings(ours, theirs) && len(ours.Records)+len(ours.Ads) == 0 {
			break
		}
	}
	if t.store.Cloned() && t.Trouble() == nil { // the other copy has gone
		err = t.store.SetCloned(false)
	}
	return seesUs, err
}

// state is what to tell a member, given the serials that it knows. With no such list, it has
// only this node's own record and ad. A far node gets only trust and this node's record.
func (t *Table) state(to model.NodeID, known []*poolpb.PoolState_Known) *poolpb.PoolState {
	st := t.trustState()
	theirs := map[string]*poolpb.PoolState_Known{}
	for _, k := range known {
		theirs[k.GetNode()] = k
	}
	offer := func(signed, ad *poolpb.Signed, recordSerial, adSerial uint64, tell bool) {
		st.Known = append(st.Known, &poolpb.PoolState_Known{Node: signed.GetNode(), Record: recordSerial, Ad: adSerial, Placement: signed.GetPlacement()})
		has := theirs[signed.GetNode()]
		newRecord := has.GetRecord() < recordSerial
		if tell && newRecord {
			st.Records = append(st.Records, signed)
		}
		if tell && ad != nil && (newRecord || has.GetAd() < adSerial) {
			st.Ads = append(st.Ads, ad)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	st.Own, st.SeesYou = t.own.record, t.session != nil && t.session.group.Alive(to)
	if t.members[to] == nil {
		return st
	}
	st.KnowsFar, st.KnowsParts = t.knowsFar(), t.knowsParts()
	if st.Own != nil {
		offer(t.own.record, t.own.ad, t.own.recordSerial, t.own.adSerial, true)
	}
	for _, m := range t.members {
		offer(m.Envelope, m.signedAd, m.Body.GetSerial(), m.ad.GetSerial(), known != nil)
	}
	for _, k := range known { // it may have missed that a member moved away
		if m := t.far[model.NodeID(k.GetNode())]; m != nil && k.GetRecord() < m.Body.GetSerial() {
			st.Records = append(st.Records, m.Envelope)
		}
	}
	return st
}

func (t *Table) merge(theirs *poolpb.PoolState) {
	before := t.TrustDigest()
	t.mergeTrust(theirs)
	t.learnRecords(append([]*poolpb.Signed{theirs.GetOwn()}, theirs.GetRecords()...))
	if theirs.GetUnreached() {
		t.heardUnreached(model.NodeID(theirs.GetOwn().GetNode()))
	}
	// A near sender tells the whole cluster itself.
	if !t.IsNear(model.NodeID(theirs.GetOwn().GetNode())) && t.TrustDigest() != before {
		t.mu.Lock()
		t.contactAll()
		t.mu.Unlock()
	}
	for _, signed := range theirs.GetAds() {
		t.mu.Lock()
		t.learnAd(signed)
		t.mu.Unlock()
	}
}

func (t *Table) learnRecords(records []*poolpb.Signed) {
	root := t.store.Root()
	for _, signed := range records {
		if v, err := record.Verify(root, signed); err == nil {
			t.mu.Lock()
			t.learnRecord(v)
			t.mu.Unlock()
		}
	}
}

func digest(st *poolpb.PoolState) uint64 {
	sum := sha256.Sum256(marshal(st))
	return binary.BigEndian.Uint64(sum[:])
}

// summary has the same digest on two near members that have nothing to tell each other.
func (t *Table) summary(to model.NodeID) *poolpb.Summary {
	st := t.state(to, nil)
	seesYou := st.GetSeesYou()
	st.Own, st.Records, st.Ads, st.SeesYou = nil, nil, nil, false
	slices.SortFunc(st.Known, func(a, b *poolpb.PoolState_Known) int { return cmp.Compare(a.GetNode(), b.GetNode()) })
	return &poolpb.Summary{Digest: digest(st), SeesYou: seesYou}
}

func (p server) Compare(ctx context.Context, _ *poolpb.CompareRequest) (*poolpb.Summary, error) {
	caller := rpc.Caller(ctx).ID
	summary := p.t.summary(caller)
	summary.Unreached = p.t.takeUnreached(caller)
	return summary, nil
}

// exchangeIfDifferent costs a few bytes, whatever the cluster's size, unless there is news.
func (t *Table) exchangeIfDifferent(ctx context.Context, link *rpc.Link) (seesUs bool, err error) {
	theirs, err := poolpb.NewPoolClient(link).Compare(ctx, new(poolpb.CompareRequest))
	if theirs.GetUnreached() {
		t.heardUnreached(link.Remote.Peer.ID)
	}
	if err == nil && theirs.GetDigest() == t.summary(link.Remote.Peer.ID).GetDigest() {
		return theirs.GetSeesYou(), nil
	}
	return t.exchange(ctx, link)
}
