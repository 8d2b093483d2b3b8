package client

import (
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A daemon refuses a request with a field that it doesn't know, except that the
// first release's ignores the field. For that one, the client does the refusing.
const firstRelease = "0.1.0"

func (c *Client) checkAge(ctx context.Context, r *pb.Request) error {
	if r.GetNeeds().GetLevel() < model.ScriptLevel {
		return nil
	}
	list, err := c.Nodes(ctx, &pb.Empty{})
	if slices.ContainsFunc(list.GetNodes(), func(n *pb.NodeInfo) bool { return n.GetSelf() && n.GetVersion() == firstRelease }) {
		return status.Error(codes.Unimplemented, "the node would ignore a part of the request")
	}
	return err
}
