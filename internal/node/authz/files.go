package authz

import (
	"context"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Files lets a node read only the files of work that it shares with this one.
// Each part returns a nil source if the caller has no such work with it.
type Files struct {
	Pool *mesh.Node
	Home interface {
		Inputs(host model.NodeID, job model.JobID) (cas.Source, cas.Progress)
		Blocks(host model.Peer, job model.JobID) (cas.Source, cas.Progress)
	}
	Host interface {
		Shared(ctx context.Context, reader, home model.NodeID, job model.JobID) cas.Source
		Results(home model.NodeID, leaseID string) cas.Source
	}
	Origin interface {
		Offered(home model.NodeID, job model.JobID) (cas.Source, cas.Progress)
		Exported(home model.Peer, job model.JobID, level model.Reach) cas.Source
	}
	Deliveries interface {
		Retake(home model.NodeID, job model.JobID, path string) cas.Source
	}
	Standbys interface {
		Contents(standby model.NodeID, job model.JobID) cas.Source
	}
	Jobs interface {
		Outputs(ctx context.Context, ref *pb.JobRef) cas.Source
	}
}

// Open returns the files that a scope names, if the caller may read them.
func (f *Files) Open(ctx context.Context, scope string) (source cas.Source, progress cas.Progress, err error) {
	caller := rpc.Caller(ctx).ID
	if job, ok := strings.CutPrefix(scope, wire.InputScope); ok {
		source, progress = f.Home.Inputs(caller, model.JobID(job))
	} else if job, ok := strings.CutPrefix(scope, wire.ViewScope); ok {
		source, progress = f.Home.Blocks(rpc.Caller(ctx), model.JobID(job))
	} else if home, job, ok := wire.ParseSharedScope(scope); ok {
		source = f.Host.Shared(ctx, caller, home, job)
	} else if job, level, ok := wire.ParseExportScope(scope); ok {
		source = f.Origin.Exported(rpc.Caller(ctx), job, level)
	} else if job, path, ok := wire.ParseRetakeScope(scope); ok {
		source = f.Deliveries.Retake(caller, job, path)
	} else if leaseID, ok := strings.CutPrefix(scope, wire.ResultScope); ok {
		source = f.Host.Results(caller, leaseID)
	} else if job, ok := strings.CutPrefix(scope, wire.SubmitScope); ok {
		source, progress = f.Origin.Offered(caller, model.JobID(job))
	} else if job, ok := strings.CutPrefix(scope, wire.CopyScope); ok {
		source = f.Standbys.Contents(caller, model.JobID(job))
	} else if ref, ok := wire.ParseOutputScope(scope); ok {
		source = f.Jobs.Outputs(ctx, ref)
	}
	if source == nil || !f.mayFetch(rpc.Caller(ctx), scope) {
		return nil, nil, status.Error(codes.PermissionDenied, "the claim for those files is over")
	}
	return source, progress, nil
}

// mayFetch keeps a peer pool to the inputs of claims on its hosts, and the results of its claims here.
func (f *Files) mayFetch(caller model.Peer, scope string) bool {
	if caller.Via() == "" {
		return true
	}
	peer, _ := f.Pool.PeerNode(caller.ID)
	return peer.Host && strings.HasPrefix(scope, wire.InputScope) || peer.Guest && strings.HasPrefix(scope, wire.ResultScope)
}
