package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
)

func metricsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "metrics", Short: "Print this node's metrics, in Prometheus's format", Args: cobra.NoArgs,
		Long: `Print this node's metrics, in Prometheus's format.

To have them scraped, set listen = "127.0.0.1:7466" under [metrics] in config.toml.`,
		Example: "  lull metrics | grep ^lull_host",
		RunE: connected(client.Dial, func(ctx context.Context, c *client.Client, _ []string) error {
			page, err := c.Metrics(ctx)
			if err == nil {
				_, err = os.Stdout.Write(page)
			}
			return err
		}),
	}
}
