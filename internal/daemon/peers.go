package daemon

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/daemon/naming"
	"github.com/lullpool/lull/internal/files"
	"github.com/lullpool/lull/internal/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// peers serves other nodes' calls, and this node's calls to itself.
type peers struct {
	pb.UnimplementedNodeServer
	*node
}

func (p peers) Talk(stream pb.Node_TalkServer) error     { return p.link.Talk(stream) }
func (p peers) Attach(stream pb.Node_AttachServer) error { return p.home.Attach(stream) }

func (p peers) Tunnel(stream pb.Node_TunnelServer) error { return p.host.Tunnel(stream) }

func (p peers) Peek(ctx context.Context, r *pb.PeekRequest) (*pb.Text, error) {
	data, skipped, err := p.host.Peek(rpc.Caller(ctx).ID, model.Serial(r.GetGrant()), r.GetAttempt(), r.GetStderr(), r.GetOffset(), int64(r.GetTail()))
	return &pb.Text{Data: data, Skipped: skipped}, err
}

func (p peers) Sound(ctx context.Context, job *pb.Job) (*pb.Sounding, error) {
	from := rpc.Caller(ctx)
	ad, priority, refusal := p.host.Probe(from, wire.Job(from, job))
	if _, lends := p.lendings()[from.Pool]; from.Via() != "" && !lends {
		return nil, status.Error(codes.PermissionDenied, "this host does not lend to that pool")
	}
	return &pb.Sounding{Ad: wire.FromAd(&ad), Priority: priority, Refusal: wire.FromRefusal(refusal)}, nil
}

func (n *node) register(server grpc.ServiceRegistrar) {
	pb.RegisterNodeServer(server, peers{node: n})
	pb.RegisterJobsServer(server, n.batches)
	pb.RegisterHomeServer(server, n.batches)
	pb.RegisterServicesServer(server, n.batches)
	pb.RegisterDirectoryServer(server, naming.Directory{Batches: n.batches})
	n.manager.Register(server)
	files.Register(server, n.source)
}

// source lets a node fetch only the files of work that it shares with this one.
func (n *node) source(ctx context.Context, scope string) (source files.Source, progress files.Progress, err error) {
	caller := rpc.Caller(ctx).ID
	if job, ok := strings.CutPrefix(scope, wire.InputScope); ok {
		source, progress = n.home.Inputs(caller, model.JobID(job))
	} else if grant, ok := strings.CutPrefix(scope, wire.ResultScope); ok {
		source = n.host.Results(caller, grant)
	} else if job, ok := strings.CutPrefix(scope, wire.SubmitScope); ok {
		source, progress = n.desk.Offered(caller, model.JobID(job))
	} else if job, ok := strings.CutPrefix(scope, wire.OutputScope); ok {
		source = n.batches.Outputs(caller, model.JobID(job))
	}
	if source == nil || !n.mayFetch(rpc.Caller(ctx), scope) {
		return nil, nil, status.Error(codes.PermissionDenied, "the claim for those files is over")
	}
	return source, progress, nil
}

func (n *node) publish(ad model.Ad) {
	n.home.Step(home.Advertised{Ad: ad})
	n.manager.Advertise(&ad)
}

// trouble says why this node's work can't reach the rest of its pool.
func (n *node) trouble() error {
	if !n.public.Load() && n.pool.HasPeers() {
		return errors.New("this node is not up, so it is cut off from its pool; run `lull up`")
	}
	return n.pool.Trouble()
}

// events keeps the view in step with the pool.
type events struct{ *node }

func (n events) Ad(from model.Peer, data []byte) {
	var ad pb.Ad
	if err := proto.Unmarshal(data, &ad); err != nil {
		n.log.Warn("dropped an unreadable ad", "from", from.Name, "error", err)
		return
	}
	n.home.Step(home.Advertised{Ad: wire.Ad(from, &ad)})
	n.manager.Heard(from, &ad)
	n.names.Heard(from.ID, ad.GetNames())
}

func (n events) Gone(id model.NodeID) {
	m, known := n.pool.Member(id)
	gone := home.Vanished{Host: id, Name: m.Peer.Name, ForGood: !known || m.Far} // one that has become far is found afresh
	n.home.Step(gone)
	n.manager.Gone(id, gone.ForGood)
	n.names.Gone(id, gone.ForGood)
}

func (n events) Revoked(id model.NodeID) {
	self := n.pool.Self().ID
	parted := []model.NodeID{id}
	if id == self {
		guests, _ := n.host.Guests()
		parted = append(wire.Each(n.home.Ads(), func(ad model.Ad) model.NodeID { return ad.Node }), wire.Each(guests, func(g host.Guest) model.NodeID { return g.Job.Home.ID })...)
	}
	for _, node := range parted {
		if node != self {
			n.home.Step(home.Vanished{Host: node, ForGood: true})
			n.manager.Gone(node, true)
			n.manager.Revoked(node)
			n.names.Gone(node, true)
			n.host.Expel(node, "no longer shares a pool with the job's home", 0)
		}
	}
}

// noteAbsent puts the members that haven't been heard from in the view, so that
// a job can wait for them.
func (n *node) noteAbsent() {
	for _, m := range n.pool.Members() {
		if !m.Alive && n.pool.Trouble() == nil {
			n.home.Step(home.Absent{Host: m.Peer.ID, Name: m.Peer.Name})
		}
	}
}
