package node

import (
	"context"
	"slices"

	"google.golang.org/grpc/metadata"

	"github.com/lullpool/lull/internal/intake"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/origin"
	"github.com/lullpool/lull/internal/node/proxy"
	"github.com/lullpool/lull/internal/node/scriptcall"
	"github.com/lullpool/lull/internal/node/upkeep"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// socketServer returns the server of the machine's users.
func (n *node) socketServer() intake.Server {
	guard := authz.Socket{State: n.state, Pool: n.pool}
	server := local.NewServer(n.runEarly, slices.Concat(n.admin.Interceptors(), guard.Interceptors())...)
	pb.RegisterAdminServer(server, n.admin)
	pb.RegisterPoolSettingsServer(server, n.admin)
	pb.RegisterOwnerServer(server, n.owner)
	pb.RegisterWorkServer(server, work{node: n})
	pb.RegisterJobsServer(server, userJobs{n.origin.Forwarder, n.upkeep})
	pb.RegisterConnectionsServer(server, proxy.New(n.pool, n.names, n.origin))
	pb.RegisterNamesServer(server, n.names)
	pb.RegisterMonitorServer(server, metrics{node: n})
	return server
}

// scriptServices returns the calls that an origin makes for its jobs' scripts.
func (n *node) scriptServices() scriptcall.Services {
	services := scriptcall.Services{}
	pb.RegisterAdminServer(services, n.admin)
	pb.RegisterWorkServer(services, scriptWork{work{node: n}})
	pb.RegisterJobsServer(services, n.origin.Forwarder)
	return services
}

// scriptWork keeps other jobs' variables from a script, since their user may have given them secrets.
type scriptWork struct{ work }

func (w scriptWork) Requested(ctx context.Context, ref *pb.JobRef) (*pb.BatchRequest, error) {
	r, err := w.work.Requested(ctx, ref)
	if r.GetRequest().GetCommand() != nil {
		r.Request.Command.Env, r.Typed, r.Batch.CommandLine = nil, nil, nil
	}
	return r, err
}

// work passes on the commands that run things, and keeps a node that is on demand from stopping.
type work struct {
	pb.UnimplementedWorkServer
	*node
}

func (w work) Run(stream pb.Work_RunServer) error { return w.run(stream) }

func (w work) run(stream origin.RunStream) error {
	w.state.Touch()
	defer w.state.Touch()
	return w.origin.Run(stream)
}

func (w work) Submit(stream pb.Work_SubmitServer) error {
	w.state.Touch()
	return w.origin.Submit(stream)
}

func (w work) Await(ctx context.Context, r *pb.AwaitRequest) (*pb.JobStatus, error) {
	w.state.Touch()
	st, err := w.origin.Forwarder.Await(ctx, r)
	if err != nil {
		return nil, err
	}
	return st, w.origin.Deliveries.CheckDelivered(st)
}

func (w work) Fetch(ctx context.Context, r *pb.FetchRequest) (*pb.Fetched, error) {
	w.state.Touch()
	return w.origin.Forwarder.Fetch(ctx, r)
}

func (w work) Requested(ctx context.Context, ref *pb.JobRef) (*pb.BatchRequest, error) {
	return w.origin.Requested(ctx, ref)
}

func (w work) Retry(ctx context.Context, r *pb.RetryRequest) (*pb.Retried, error) {
	w.state.Touch()
	return w.origin.Retry(ctx, r)
}

func (w work) Place(ctx context.Context, r *pb.PlaceRequest) (*pb.Placement, error) {
	w.state.Touch()
	return w.origin.Place(ctx, r)
}

func (w work) Grant(ctx context.Context, r *pb.Request) (*pb.Granted, error) {
	w.state.Touch()
	return w.origin.Grant(ctx, r)
}

func (w work) Release(ctx context.Context, ref *pb.JobRef) (*pb.Empty, error) {
	return w.home.Release(ctx, ref)
}

// userJobs is the origin's service, but a list says when jobs may be missing from it.
type userJobs struct {
	pb.JobsServer
	upkeep *upkeep.Service
}

func (j userJobs) List(ref *pb.JobRef, stream pb.Jobs_ListServer) error {
	err := j.JobsServer.List(ref, stream)
	stream.SetTrailer(metadata.MD{wire.NoticesTrailer: j.upkeep.Damage()})
	return err
}
