package jobs

import (
	"cmp"
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Results implements pb.HomeServer.
func (q *Queue) Results(ctx context.Context, r *pb.ResultsRequest) (*pb.ResultPage, error) {
	page, err := q.results(ctx, r)
	if status.Code(err) == codes.Unavailable {
		if s := q.WentTo(model.JobID(r.GetJob().GetId())); s != nil && r.GetFollow() {
			return &pb.ResultPage{Moved: s}, nil
		}
	}
	return page, err
}

func (q *Queue) results(ctx context.Context, r *pb.ResultsRequest) (*pb.ResultPage, error) {
	j, err := q.authorised(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	if j.State.Final() {
		q.Contents.ExpectReceipt(j, r.GetAfter())
	}
	page := &pb.ResultPage{Status: q.status(j)}
	results, err := q.Store.Results(j.Key, r.GetAfter(), r.GetThrough())
	if err == nil && (len(results) > 0 || r.GetDescribe()) {
		var array model.Array
		if page, array, err = q.emptyPage(j, page.GetStatus()); err == nil {
			for _, result := range results {
				result.Index, _ = array.At(int(result.Index))
			}
			page.Results = results
		}
	}
	// The origin must not have a result that the next home could lack, unless it is told so.
	alone := q.standbys.Await(j.Key)
	if s := q.WentTo(j.ID); s != nil {
		return nil, q.errMoved(s)
	} else if err != nil {
		return nil, err
	}
	if page.Alone = alone; r.GetNeedsKey() {
		page.Key = wire.JobKey(j.Secret)
	}
	return page, nil
}

// emptyPage returns what a reader of a job's results needs besides those.
func (q *Queue) emptyPage(j store.Job, st *pb.JobStatus) (*pb.ResultPage, model.Array, error) {
	b, released, err := q.Store.Spec(j.Key)
	if err != nil {
		return nil, nil, err
	}
	job := cmp.Or(released, b.GetJob())
	page := &pb.ResultPage{Status: st, Inputs: job.GetWorkspace().GetInputs(), Workspace: job.GetWorkspace(), Merges: b.GetMerges()}
	if page.Workspace != nil {
		page.Workspace.Inputs = nil
	}
	return page, wire.Command(job.GetCommand()).Array, nil
}

// Outputs returns the contents of a job to someone who may use it, or else nil.
func (q *Queue) Outputs(ctx context.Context, ref *pb.JobRef) cas.Source {
	if j, err := q.authorised(ctx, ref); err == nil {
		return q.Contents.Source(j.Key)
	}
	return nil
}

// Take implements pb.HomeServer.
func (q *Queue) Take(ctx context.Context, r *pb.Taken) (*pb.JobStatus, error) {
	j, err := q.authorised(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	if err := q.Store.Take(j.Key, wire.Strings(r.GetPaths()), r.GetThrough()); err != nil {
		return nil, err
	}
	return q.status(j), nil
}
