package manager

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	corehome "github.com/lullpool/lull/internal/core/home"
	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// placePatience is how long `lull up` waits for the node to find its part. It goes on looking after that.
const placePatience = 5 * time.Second

var errMoved = status.Error(codes.FailedPrecondition, "this node is not in that part of its cluster")

// checkPath refuses a request for a part that this node has left, as it would answer for the wrong nodes.
func (s *Service) checkPath(path string) error {
	if path != "" && path != s.pool.Self().Path() {
		return errMoved
	}
	return nil
}

// FindPlace moves this node to the nearest part of its cluster, if that has several.
func (s *Service) FindPlace(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, placePatience)
	defer cancel()
	s.Advertise(nil)
	s.survey()
	r := s.begin()
	defer r.end()
	r.await(ctx, coremanager.FindPlace{Request: r.id})
}

// Follow keeps this node, a pilot, in the same part as the node that it works for.
func (s *Service) Follow(ctx context.Context, anchor model.NodeID) {
	if anchor == "" {
		return
	}
	if !s.pool.IsNear(anchor) {
		s.SiblingNodes(ctx, &pb.ListNodesRequest{Id: string(anchor)}) // which brings its record and placement
	}
	s.anchor.Store(&anchor)
	s.follow(ctx)
}

// follow is needed only at first, or if a plan was made before its manager had heard of this pilot.
func (s *Service) follow(ctx context.Context) {
	anchor, self := s.anchor.Load(), s.pool.Self()
	if anchor == nil {
		return
	}
	if m, known := s.pool.Member(*anchor); known && m.Far && m.Peer.Cluster == self.Cluster {
		s.regroup(ctx, coremanager.Regroup{Part: m.Peer.Part, Nodes: []model.NodeID{self.ID}, Through: *anchor})
	}
}

// Elsewhere counts the nodes, up or down, in the other parts of this node's cluster that answer.
func (s *Service) Elsewhere(ctx context.Context) (nodes int) {
	siblings := s.siblings(ctx)
	counts := make([]int, len(siblings))
	eachCluster(siblings, func(i int, path string) {
		answer, _ := s.ask(ctx, coremanager.Ask{Cluster: path, Message: coremanager.Gauge{}})
		reply, _ := answer.(coremanager.GaugeReply)
		counts[i] = reply.Known
	})
	for _, count := range counts {
		nodes += count
	}
	return nodes
}

// siblings returns the other parts of this node's cluster. It costs nothing in one that has none.
func (s *Service) siblings(ctx context.Context) []string {
	s.survey()
	if !read(s, (*coremanager.Node).Divided) {
		return nil
	}
	s.catchUp(ctx)
	return read(s, (*coremanager.Node).Siblings)
}

func (s *Service) regroup(ctx context.Context, e coremanager.Regroup) coremanager.Answered {
	if e.Whole {
		e.Nodes = wire.Each(s.pool.Members(), func(m mesh.Member) model.NodeID { return m.Peer.ID })
	}
	s.log.Info("moving nodes to another part of the cluster", "nodes", len(e.Nodes), "of", s.pool.Size(), "part", e.Part)
	s.pool.Regroup(ctx, e.Part, e.Nodes, e.Through)
	if e.Through != "" { // so that `lull up` returns with the ads of its new part
		ctx, cancel := context.WithTimeout(ctx, placePatience)
		defer cancel()
		_ = s.pool.Settle(ctx)
	}
	s.survey()
	return coremanager.Answered{ID: e.ID}
}

// NoteAbsent puts the members that haven't been heard from in the home's view, so that a job can wait for them.
func (s *Service) NoteAbsent() {
	for _, m := range s.pool.Members() {
		if !m.Alive && s.pool.Trouble() == nil {
			s.home.Step(corehome.Absent{Host: m.Peer.ID, Name: m.Peer.Name})
		}
	}
}

// Gauge implements pb.ManagerServer.
func (s *Service) Gauge(ctx context.Context, r *pb.GaugeRequest) (*pb.GaugeReply, error) {
	if err := authz.CheckSameCluster(s.pool, rpc.Caller(ctx)); err != nil {
		return nil, err
	}
	if err := s.checkPath(r.GetPath()); err != nil {
		return nil, err
	}
	request := s.begin()
	defer request.end()
	done := request.await(ctx, coremanager.GaugeAsked{Request: request.id, Gauge: coremanager.Gauge{Subnet: r.GetSubnet(), Bringing: decodeCensus(r.GetBringing())}})
	reply, _ := done.Reply.(coremanager.GaugeReply)
	return &pb.GaugeReply{Census: encodeCensus(reply.Census), Mates: uint32(reply.Mates), Member: s.pool.Record(reply.Member), Welcome: reply.Welcome}, done.Err
}

func (s *Service) decodeGaugeReply(r *pb.GaugeReply) coremanager.GaugeReply {
	reply := coremanager.GaugeReply{Census: decodeCensus(r.GetCensus()), Mates: int(min(r.GetMates(), maxListed)), Welcome: r.GetWelcome()}
	if member, err := s.pool.IntroduceFrom(s.pool.Self().Cluster, r.GetMember()); err == nil {
		reply.Member = member.ID
	}
	return reply
}

func encodeCensus(c parts.Census) *pb.Census {
	return &pb.Census{Up: uint32(c.Up), Known: uint32(c.Known), Limit: uint32(c.Limit)}
}

func decodeCensus(c *pb.Census) parts.Census {
	return parts.Census{Up: int(min(c.GetUp(), maxListed)), Known: int(min(c.GetKnown(), maxListed)), Limit: int(min(c.GetLimit(), parts.Most))}
}

// Trips implements pb.ManagerServer.
func (s *Service) Trips(ctx context.Context, r *pb.TripsRequest) (*pb.TripsReply, error) {
	if err := authz.CheckSameCluster(s.pool, rpc.Caller(ctx)); err != nil {
		return nil, err
	}
	if len(r.GetNodes()) > maxListed {
		return nil, status.Errorf(codes.InvalidArgument, "a node measures at most %d others", maxListed)
	}
	if !s.measuring.TryLock() {
		return nil, status.Error(codes.ResourceExhausted, "it is measuring for another node")
	}
	defer s.measuring.Unlock()
	trips := s.pool.RoundTrips(ctx, wire.Each(r.GetNodes(), func(id string) model.NodeID { return model.NodeID(id) }))
	return &pb.TripsReply{Trips: wire.Each(trips, func(trip time.Duration) int64 { return int64(trip) })}, nil
}

func decodeTrips(r *pb.TripsReply) parts.Trips {
	return wire.Each(r.GetTrips(), func(trip int64) time.Duration { return min(max(time.Duration(trip), 0), time.Minute) })
}

// Ping implements pb.ManagerServer.
func (s *Service) Ping(context.Context, *pb.Empty) (*pb.Empty, error) { return &pb.Empty{}, nil }

// ping times calls, since datagrams don't pass between parts. The first may have to connect, and is then not the least.
func ping(ctx context.Context, client pb.ManagerClient) time.Duration {
	return mesh.LeastTrip(ctx, func() (time.Duration, error) {
		began := time.Now()
		_, err := client.Ping(ctx, &pb.Empty{})
		return time.Since(began), err
	})
}
