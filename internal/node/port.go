package node

import (
	"context"

	"google.golang.org/grpc"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/names"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/filespb"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Register adds the services that other nodes call, and that this node calls on itself.
func (n *node) Register(server grpc.ServiceRegistrar) {
	server = authz.OnlyListed(server)
	pb.RegisterNodeServer(server, peers{node: n})
	n.jobs.Register(server)
	pb.RegisterStandbyServer(server, n.standbys)
	pb.RegisterDirectoryServer(server, names.Directory{Batches: n.jobs})
	pb.RegisterOriginServer(server, peers{node: n})
	pb.RegisterScriptsServer(server, relays{n.jobs.Relay, n})
	n.manager.Register(server)
	cas.Register(server, n.files.Open, n.countSent)
	viewrpc.Register(server, n.query)
	filespb.RegisterSharingServer(server, n.sharing)
}

func (n *node) countSent(ctx context.Context, bytes int) {
	if rpc.Caller(ctx).ID != n.pool.Self().ID {
		n.sent.Add(int64(bytes))
	}
}

// query passes a host's query to the home, and one that a home passes on to the origin.
func (n *node) query(ctx context.Context, q *filespb.ViewQuery) (*filespb.ViewAnswer, error) {
	if caller := rpc.Caller(ctx); q.GetHost() != nil && caller.Via() == "" {
		return n.origin.Relayed(ctx, caller, q)
	}
	return n.home.Query(ctx, rpc.Caller(ctx), q)
}

// peers passes other nodes' calls to the part that answers them.
type peers struct {
	pb.UnimplementedNodeServer
	pb.UnimplementedOriginServer
	*node
}

func (p peers) Talk(stream pb.Node_TalkServer) error     { return p.link.Talk(stream) }
func (p peers) Attach(stream pb.Node_AttachServer) error { return p.origin.Attach(stream) }
func (p peers) Tunnel(stream pb.Node_TunnelServer) error { return p.host.Tunnel(stream) }

func (p peers) Exec(stream pb.Node_ExecServer) error { return p.host.Exec(stream) }

func (p peers) Snapshot(r *pb.PeekRequest, stream pb.Node_SnapshotServer) error {
	return p.host.Snapshot(r, stream)
}

func (p peers) Interrupt(ctx context.Context, r *pb.Interruption) (*pb.Empty, error) {
	return &pb.Empty{}, p.host.Interrupt(ctx, r)
}

func (p peers) Ledger(_ context.Context, r *pb.UsageRequest) (*pb.UsageList, error) {
	return p.host.Usage(r), nil
}

func (p peers) Carry(stream pb.Node_CarryServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	route, self := first.GetRoute(), p.pool.Self().ID
	// The route names the home that started the gang, which this node may have taken over from.
	list := p.home.HostList(model.JobID(route.GetJob()))
	if to := list.Find(int(route.GetTo())); to >= 0 && list.Members[to].Node != self {
		return p.home.Carry(route, stream)
	}
	return p.host.Carry(route, stream)
}

func (p peers) Peek(ctx context.Context, r *pb.PeekRequest) (*pb.Text, error) {
	peeked, err := p.host.Peek(rpc.Caller(ctx).ID, model.Serial(r.GetLeaseId()), r.GetAttempt(), r.GetStderr(), r.GetOffset(), int64(r.GetTail()))
	return &pb.Text{Data: peeked.Data, Skipped: peeked.Skipped, Cut: wire.Text(peeked.Cut)}, err
}

func (p peers) Probe(ctx context.Context, job *pb.Job) (*pb.HostProbe, error) {
	from := rpc.Caller(ctx)
	if err := authz.CheckProbe(p.pool, from); err != nil {
		return nil, err
	}
	ad, priority, refusal := p.host.Probe(from, wire.Job(from, job))
	return &pb.HostProbe{Ad: wire.FromAd(&ad), Priority: priority, Refusal: wire.FromRefusal(refusal)}, nil
}

func (p peers) Receipts(ctx context.Context, _ *pb.ReceiptsRequest) (*pb.ReceiptList, error) {
	return &pb.ReceiptList{Through: p.origin.Deliveries.Receipts(ctx, rpc.Caller(ctx).ID)}, nil
}

// relays passes a host's calls for a script to the home, and those that a home passes on to the origin.
type relays struct {
	*jobs.Relay
	node *node
}

func (r relays) Call(call *pb.RelayedCall, replies pb.Scripts_CallServer) error {
	if caller := rpc.Caller(replies.Context()); call.GetSender().GetHost() != nil && caller.Via() == "" {
		return r.node.origin.CallFor(replies.Context(), caller, call, r.node.scriptServices(), replies.Send)
	}
	return r.Relay.Call(call, replies)
}

func (r relays) Grow(ctx context.Context, g *pb.RelayedGrowth) (*pb.Grown, error) {
	if g.GetSender().GetHost() != nil {
		return r.node.origin.Grow(rpc.Caller(ctx), g)
	}
	return r.Relay.Grow(ctx, g)
}

// inbox passes orders to the host, and reports to the home. It implements link.Handler.
type inbox struct{ *node }

func (n inbox) Order(from model.Peer, order model.Order) {
	if authz.MayOrder(n.pool, from, &order) {
		n.state.Touch()
		n.host.Order(from, order)
	}
}

func (n inbox) Report(from model.Peer, report model.Report) {
	if !authz.MayReport(n.pool, from) {
		n.home.Step(corehome.Parted{Host: from.ID, Report: new(report)})
	} else if !n.jobs.Forward(from.ID, report.Job) {
		n.home.Report(from, report)
	}
}

func (n inbox) Unreachable(id model.NodeID) { n.home.Step(corehome.Unreachable{Host: id}) }
