package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/web"
)

func webCommand() *cobra.Command {
	address := "127.0.0.1:0"
	command := &cobra.Command{
		Use: "web", Short: "Serve a live dashboard of the pool and your jobs, to this machine only", Args: cobra.NoArgs,
		Long: `Serve a live dashboard of the pool and your jobs, to this machine only.

It prints a link, and runs until Ctrl-C. The link holds a token: whoever has it,
and can reach the port, sees your jobs and logs and can act on them as you:
cancel them, retry them with other flags, and fetch their files.`,
		Example: "  lull web\n  ssh -t -L 7780:127.0.0.1:7780 HOST lull web --listen 127.0.0.1:7780",
		RunE: connected(client.Dial, func(ctx context.Context, c *client.Client, _ []string) error {
			ctx, stop := untilInterrupted(ctx)
			defer stop()
			node := client.Last(c)
			defer node.Close()
			return web.Serve(ctx, address, node, func() *pflag.FlagSet { return retryCommand().Flags() }, func(link string) {
				fmt.Println(link)
				notice("open that link in a browser; Ctrl-C ends the dashboard")
			})
		}),
	}
	flagOf(command.Flags(), &address, web.ParseAddress, "listen", "HOST:PORT", "the loopback address to listen on (default 127.0.0.1 and a free port)")
	return command
}
