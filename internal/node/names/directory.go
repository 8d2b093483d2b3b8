package names

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	corenames "github.com/lullpool/lull/internal/core/names"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Directory tells every node of this home's own names.
type Directory struct {
	pb.UnimplementedDirectoryServer
	Batches *jobs.Queue
}

// Describe implements pb.DirectoryServer.
func (d Directory) Describe(ctx context.Context, r *pb.NameRequest) (*pb.Named, error) {
	if id, is := jobOf(r.GetName()); is && !d.Batches.Stores(id) && d.Batches.Elsewhere(id) != "" {
		return &pb.Named{Job: string(id), HomeId: string(d.Batches.Elsewhere(id)), Referral: true}, nil
	} else if is {
		return d.Batches.Reader.DescribeJob(ctx, &pb.JobRef{Id: string(id), User: r.GetUser(), Root: r.GetRoot()})
	}
	if n := d.Batches.Services.Describe(r.GetName(), &model.Caller{Peer: rpc.Caller(ctx), User: r.GetUser()}); n != nil {
		return n, nil
	}
	return nil, status.Errorf(codes.NotFound, "nothing is named %.200s; `lull resolve /` lists the names", r.GetName())
}

// List implements pb.DirectoryServer.
func (d Directory) List(r *pb.NameRequest, stream pb.Directory_ListServer) (err error) {
	var all []*pb.Named
	if ctx := stream.Context(); corenames.IsJob(r.GetName()) {
		all, err = d.Batches.Reader.DescribeJobs(ctx, &pb.JobRef{User: r.GetUser(), Root: r.GetRoot()})
	} else {
		all = services(d.Batches, r.GetName(), &model.Caller{Peer: rpc.Caller(ctx), User: r.GetUser()})
	}
	for _, n := range all {
		if err == nil && matches(n, r) {
			err = stream.Send(n)
		}
	}
	return err
}

func services(batches *jobs.Queue, prefix string, to *model.Caller) (all []*pb.Named) {
	for _, held := range batches.Services.Names() {
		if !model.Within(held.Name, prefix) {
			continue
		}
		if n := batches.Services.Describe(held.Name, to); n != nil { // it may just have gone
			all = append(all, n)
		}
	}
	return all
}

func matches(n *pb.Named, r *pb.NameRequest) bool {
	for fact, want := range r.GetFacts() {
		if value, has := n.GetFacts()[fact]; !has || value != want {
			return false
		}
	}
	return model.Within(n.GetName(), r.GetName())
}
