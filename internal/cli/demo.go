package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/demo"
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Watch a small pool at work on this machine", Args: cobra.NoArgs,
		Long: `Watch a small pool at work on this machine.

Four nodes start in a temporary directory and talk over loopback. They draw a
picture, an owner takes a machine back, and the work moves. It leaves nothing
behind, and doesn't touch your own node.`,
		Example: "  lull demo",
		RunE: func(command *cobra.Command, _ []string) error {
			watched, leave := signal.NotifyContext(command.Context(), syscall.SIGPIPE) // so `lull demo | head` tidies up too
			defer leave()
			ctx, stop := untilInterrupted(watched)
			defer stop()
			if err := demo.Run(ctx, os.Stdout); watched.Err() == nil && !errors.Is(err, syscall.EPIPE) {
				return err
			}
			return nil
		},
	}
}
