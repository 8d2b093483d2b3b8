package federation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

const (
	// reviewEvery is how often contacts are revised, and failed exchanges looked at again.
	reviewEvery     = 10 * time.Second
	slowestRetry    = 10 * time.Minute
	exchangeTimeout = 6 * time.Second
	maxExchanges    = 16 // at once
)

// edition tells one state of this pool's news from another, so that a pool with no news sends nothing.
type edition struct {
	declaration uint64 // its serial
	revocations int    // how many, which only grows under one cutoff
	cutoff      int64
}

// news returns what this pool tells a peer: its side of the peering, and its revocations.
func (f *Federation) news(pool string) (*poolpb.PoolNews, edition) {
	declaration := f.store.DeclarationTo(pool)
	revocations, _ := f.store.Shared()
	return &poolpb.PoolNews{Declaration: declaration.ToWire(), Revocations: trust.RevocationsToWire(revocations)}, edition{declaration.Serial, len(revocations), trust.CutoffOf(revocations)}
}

// takeNews keeps what the other pool's authority has signed, and passes it on in this one.
func (f *Federation) takeNews(pool string, news *poolpb.PoolNews) {
	theirs := &poolpb.PoolState{PeerRevocations: []*poolpb.PeerRevocations{{Pool: pool, Revocations: news.GetRevocations()}}}
	if trust.SettingFromWire(news.GetDeclaration()).IsDeclarationOf(pool) {
		theirs.Settings = []*poolpb.SignedSetting{news.GetDeclaration()}
	}
	f.members.TakeSettings(theirs)
}

type server struct {
	poolpb.UnimplementedFederationServer
	f *Federation
}

func (s server) Exchange(ctx context.Context, theirs *poolpb.PoolNews) (*poolpb.PoolNews, error) {
	caller := rpc.Caller(ctx)
	if caller.Via() == "" {
		return nil, status.Error(codes.PermissionDenied, "only a node of a peer pool may make this call")
	}
	s.f.takeNews(caller.Pool, theirs)
	news, _ := s.f.news(caller.Pool)
	if p, _ := s.f.store.Peering(caller.Pool); p.Removed {
		news.Revocations = nil
	}
	return news, nil
}

// Run keeps peer pools informed until ctx ends. It is part of membership.Observer.
func (f *Federation) Run(ctx context.Context) {
	for {
		var again <-chan time.Time
		if len(f.store.Peerings()) > 0 {
			f.reviseDeclarations(ctx)
			f.exchangeAll(ctx)
			again = time.After(reviewEvery)
		}
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-again:
		}
	}
}

// reviseDeclarations keeps up to date the contacts that other pools have of this one.
func (f *Federation) reviseDeclarations(ctx context.Context) {
	if !f.store.HoldsAuthority() {
		return
	}
	before := f.store.SettingDigest()
	if err := f.store.ReviseDeclarations(f.members.ReviseContacts); err != nil {
		f.log.Warn("peer pools not told of new contacts", "error", err)
	} else if f.store.SettingDigest() != before {
		f.members.SpreadTrust(ctx)
	}
}

// exchangeAll tells this pool's news to the peers' nodes that may hold a claim
// with this one. A node with the authority tells the peers' contacts too.
func (f *Federation) exchangeAll(ctx context.Context) {
	var calls sync.WaitGroup
	slots := make(chan struct{}, maxExchanges)
	for _, p := range f.store.Peerings() {
		for id, e := range f.uninformed(p) {
			slots <- struct{}{}
			calls.Go(func() {
				f.exchange(ctx, id, e)
				<-slots
			})
		}
	}
	calls.Wait()
}

// uninformed returns the nodes of one pool that should be told the news now.
func (f *Federation) uninformed(p trust.Peering) map[model.NodeID]*entry {
	var contacts []*entry
	if f.store.HoldsAuthority() {
		contacts = f.addContacts(p)
	}
	_, latest := f.news(p.Root.Pool)
	due, now := map[model.NodeID]*entry{}, time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	for id, e := range f.nodes {
		stale := e.told != latest && (!p.Removed || e.told.declaration != latest.declaration)
		wanted := now.Sub(e.used) < model.Orphaned || slices.Contains(contacts, e)
		if e.pool == p.Root.Pool && stale && wanted && !now.Before(e.retryAt) && f.net.ShutOut() == nil {
			due[id] = e
		}
	}
	return due
}

func (f *Federation) call(ctx context.Context, id model.NodeID, ours *poolpb.PoolNews) (*poolpb.PoolNews, error) {
	return poolpb.NewFederationClient(f.net.Client.Conn(id, rpc.Upkeep)).Exchange(ctx, ours)
}

func (f *Federation) exchange(ctx context.Context, id model.NodeID, e *entry) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	ours, latest := f.news(e.pool)
	theirs, err := f.call(ctx, id, ours)
	if err == nil {
		f.takeNews(e.pool, theirs)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		e.told, e.pause = latest, 0
	} else {
		e.retryAt = time.Now().Add(e.pause)
		e.pause = min(max(2*e.pause, reviewEvery), slowestRetry)
	}
}

// ProbePeer exchanges news with the first of a pool's contacts to answer. If none does, it returns their errors.
func (f *Federation) ProbePeer(ctx context.Context, p trust.Peering) (answered bool, failures error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.addContacts(p)
	ours, _ := f.news(p.Root.Pool)
	type answer struct {
		news *poolpb.PoolNews
		err  error
	}
	answers := make(chan answer, len(p.Theirs.Contacts))
	for _, c := range p.Theirs.Contacts {
		go func() {
			news, err := f.call(ctx, c.Node, ours)
			answers <- answer{news, err}
		}()
	}
	for range p.Theirs.Contacts {
		a := <-answers
		if a.err == nil {
			f.takeNews(p.Root.Pool, a.news)
			return true, nil
		}
		failures = errors.Join(failures, a.err)
	}
	return false, failures
}
