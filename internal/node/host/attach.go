package host

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/resumable"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// attach calls the home, and gives an attached task its pipes.
func (c *claim) attach(index int, task *sandbox.Task) (*streams, error) {
	want := c.Job.Command.Streams
	want.NoInput = want.NoInput || index > 0
	// The streams outlive the claim, until the client has read all the output.
	s, err := newStreams(c.s.ctx, want, task, pipes.Quiet)
	if err != nil {
		return nil, err
	}
	call, hangUp, err := c.callHome(s.link.Context(), index)
	if err != nil {
		s.abandon()
		return nil, err
	}
	go func() {
		defer s.hangUp()
		for {
			err := s.link.Carry(context.Background(), call, nil)
			hangUp()
			for pause := time.Duration(0); c.mayResume(s.link, err); pause = min(2*pause+50*time.Millisecond, time.Second) {
				time.Sleep(pause + 10*time.Millisecond)
				if call, hangUp, err = c.callHome(s.link.Context(), index); err == nil {
					break
				}
			}
			if err != nil || s.link.Context().Err() != nil {
				return
			}
		}
	}()
	return s, nil
}

func (c *claim) callHome(ctx context.Context, index int) (call pb.Node_AttachClient, hangUp context.CancelFunc, err error) {
	ctx, hangUp = context.WithCancel(metadata.AppendToOutgoingContext(ctx, wire.JobHeader, string(c.Job.ID), wire.TaskHeader, strconv.Itoa(index)))
	if call, err = pb.NewNodeClient(c.s.Pool.Conn(c.home(), rpc.Bulk)).Attach(ctx); err != nil {
		hangUp()
	}
	return call, hangUp, err
}

// mayResume reports whether a task's client may still be there, after a call to its home has failed with err.
func (c *claim) mayResume(link *resumable.Stream, err error) bool {
	code := status.Code(err)
	return err != nil && code != codes.PermissionDenied && code != codes.ResourceExhausted && !rpc.Refused(err) &&
		link.Context().Err() == nil && link.Broken() < model.Lease+c.Job.Outlasts()
}
