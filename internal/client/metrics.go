package client

import (
	"context"

	"github.com/lullpool/lull/internal/wire/pb"
)

// Metrics returns the node's, in Prometheus's text format.
func (c *Client) Metrics(ctx context.Context) ([]byte, error) {
	text, err := pb.NewMonitorClient(c.conn).Metrics(ctx, &pb.Empty{})
	return text.GetData(), err
}
