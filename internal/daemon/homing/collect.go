package homing

import (
	"context"
	"fmt"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files"
	"github.com/lullpool/lull/internal/rpc"
	"github.com/lullpool/lull/internal/wire"
)

// collect fetches what an attached task left on its host.
func (s *Service) collect(run *session, e home.Collect) {
	release, err := s.fetch(run.ctx, s.Cache, &run.job.Workspace, e, run.client.progress("bringing files back"))
	context.AfterFunc(run.ctx, release)
	done := home.Collected{Claim: e.Claim, Outcome: e.Outcome, Failed: status.Code(err) == codes.Unavailable}
	if err != nil {
		done.Outcome = faulted(e.Outcome, err)
	}
	s.Step(done)
}

// fetch brings an outcome's blobs into a cache, where they stay until release.
func (s *Service) fetch(ctx context.Context, into *files.Cache, ws *model.Workspace, e home.Collect, progress files.Progress) (release func(), err error) {
	conn, scope := s.Pool.Conn(e.Host, rpc.Bulk), wire.ResultScope+strconv.FormatUint(uint64(e.Grant), 10)
	blobs := []model.Blob{e.Outcome.Changes, e.Outcome.Stdout, e.Outcome.Stderr}
	unpinBlobs := into.Pin(blobs)
	if err := into.Fetch(ctx, conn, scope, blobs, nil); err != nil {
		return unpinBlobs, err
	}
	changes, err := into.Manifest(e.Outcome.Changes)
	if err == nil {
		err = files.Check(*ws, changes)
	}
	if err != nil {
		return unpinBlobs, err
	}
	contents := files.Contents(changes)
	unpinContents := into.Pin(contents)
	return func() { unpinBlobs(); unpinContents() }, into.Fetch(ctx, conn, scope, contents, progress)
}

// faulted is the outcome of a task whose files can't be accepted.
func faulted(o model.Outcome, err error) model.Outcome {
	return model.Outcome{
		Assignment: o.Assignment, Ending: model.Faulted, Code: model.CodeLull, Ran: o.Ran, CPU: o.CPU, PeakMemory: o.PeakMemory,
		Text: fmt.Sprintf("the task ended with code %d, but none of its files came back: %v", o.Code, err),
	}
}
