package manager

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// request is something that the core is asked, and a goroutine waits for.
type request struct {
	s  *Service
	id coremanager.Request
}

// begin returns a new request, which must be ended.
func (s *Service) begin() request {
	if s.moved() {
		s.survey()
	}
	return request{s, coremanager.Request(s.lastRequest.Add(1))}
}

// await gives the core the event that starts the request, and returns its answer. If ctx ends first, that is ErrSilent.
func (r request) await(ctx context.Context, event coremanager.Event) coremanager.Done {
	done := make(chan coremanager.Done, 1)
	r.s.mu.Lock()
	r.s.requests[r.id] = done
	r.s.mu.Unlock()
	r.s.step(event)
	select {
	case d := <-done:
		return d
	case <-ctx.Done():
		return coremanager.Done{Err: coremanager.ErrSilent}
	}
}

// end stops what is left of the request's work, and frees its share of the budget.
func (r request) end() {
	r.s.step(coremanager.Ended{Request: r.id})
	r.s.mu.Lock()
	defer r.s.mu.Unlock()
	delete(r.s.requests, r.id)
}

// ask sends a message to a cluster or a peer pool, and returns the reply.
func (s *Service) ask(ctx context.Context, a coremanager.Ask) (any, error) {
	r := s.begin()
	defer r.end()
	a.Request = r.id
	done := r.await(ctx, a)
	return done.Reply, done.Err
}

// call sends one of the core's messages, and decodes the reply as far as the core reads it.
func (s *Service) call(ctx context.Context, c coremanager.Call) coremanager.Answered {
	self := s.pool.Self()
	cluster, _ := model.SplitPath(c.Cluster)
	var path string // that the callee must be in
	if callee, known := s.pool.Member(c.To); c.Cluster != self.Path() && (c.Summary != nil || known && callee.Peer.Cluster == cluster) {
		path = c.Cluster
	}
	if c.Summary != nil {
		for _, record := range signedForm(c.Summary).records {
			_, _ = s.pool.IntroduceFrom(cluster, record) // a call to a node that is refused here fails
		}
	}
	client := pb.NewManagerClient(s.pool.Conn(c.To, rpc.Upkeep))
	var (
		reply      any
		retryAfter int64
		err        error
	)
	switch m := c.Message.(type) {
	case coremanager.Tell:
		reply, err = client.Tell(ctx, encodedAd(m.Ad))
	case coremanager.PollLoad:
		var ad *pb.Ad
		ad, err = client.Poll(ctx, &pb.Empty{})
		reply = new(wire.Ad(model.Peer{ID: c.To}, ad))
	case coremanager.Search:
		var found *pb.SearchReply
		found, err = client.Search(ctx, encodeSearch(m, path))
		reply, retryAfter = found, found.GetRetryAfter()
		if m.Here {
			reply = s.vetted(cluster, found)
			s.measure() // the next round asks as many as the budget has left
		}
	case coremanager.Swap:
		var swapped *pb.SwapReply
		if swapped, err = client.Swap(ctx, encodeSwap(m, path)); err == nil {
			reply, retryAfter = s.decodeSwapReply(c, swapped), swapped.GetRetryAfter()
		}
	case coremanager.Ping:
		reply = ping(ctx, client)
	case coremanager.Measure:
		var trips *pb.TripsReply
		trips, err = client.Trips(ctx, &pb.TripsRequest{Nodes: wire.Each(m.Nodes, func(id model.NodeID) string { return string(id) })})
		reply = decodeTrips(trips)
	case coremanager.Gauge:
		var gauged *pb.GaugeReply
		gauged, err = client.Gauge(ctx, &pb.GaugeRequest{Path: path, Subnet: m.Subnet, Bringing: encodeCensus(m.Bringing)})
		reply = s.decodeGaugeReply(gauged)
	case *pb.ListNodesRequest:
		var list *pb.ListNodesReply
		m = proto.CloneOf(m)
		m.Path = path
		list, err = client.List(ctx, m)
		reply, retryAfter = list, list.GetRetryAfter()
	}
	if path != "" && status.Code(err) == codes.FailedPrecondition {
		_ = s.pool.Reconcile(ctx, c.To) // which brings its placement, so that it isn't asked for that part again
		return coremanager.Answered{ID: c.ID, Moved: true}
	}
	if err != nil {
		return coremanager.Answered{ID: c.ID}
	}
	return coremanager.Answered{ID: c.ID, Reply: reply, RetryAfter: time.Duration(retryAfter)}
}

func (s *Service) reconcile(ctx context.Context, e coremanager.Reconcile) coremanager.Answered {
	if err := s.pool.Reconcile(ctx, e.With); err != nil {
		s.log.Debug("could not compare revocations", "with", e.With, "error", err)
	}
	return coremanager.Answered{ID: e.ID}
}

func (s *Service) answered(a coremanager.Answered) {
	s.mu.Lock()
	s.endCall(a.ID)
	s.mu.Unlock()
	s.step(a)
}

// endCall needs mu.
func (s *Service) endCall(id coremanager.WaitID) {
	if cancel := s.calls[id]; cancel != nil {
		cancel()
		delete(s.calls, id)
	}
}
