package client

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// checkAge refuses a request on behalf of a daemon of 0.1.0, which would ignore the fields that it
// doesn't know. Later ones refuse those themselves, and are told apart by a call that 0.1.0 lacks.
func (c *Client) checkAge(ctx context.Context, r *pb.Request) error {
	if r.GetNeeds().GetLevel() < model.ScriptLevel {
		return nil
	}
	if _, err := c.Jobs().Browse(ctx, &pb.BrowseRequest{Job: &pb.JobRef{Id: r.GetId()}}); status.Code(err) == codes.Unimplemented {
		return err
	}
	return nil // there is no such job yet
}
