package cli

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/statedir"
)

func daemonCommand(serve Serve) *cobra.Command {
	return &cobra.Command{
		Use: client.DaemonCommand, Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			syscall.CloseOnExec(client.ReadyFD)
			starter := os.NewFile(client.ReadyFD, "starter")
			answer := func(text string) {
				_, _ = starter.WriteString(text) // it may have been answered, or be gone
				starter.Close()
			}
			ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			dir, err := statedir.Find()
			if err == nil {
				awaitPredecessor(dir)
				err = serve(ctx, dir, Version, func() { answer(client.Ready) })
			}
			if err != nil {
				answer(err.Error())
			}
			return err
		},
	}
}

// awaitPredecessor gives a daemon that has closed its socket time to finish exiting.
func awaitPredecessor(dir statedir.Dir) {
	for range 500 {
		lock, err := dir.Lock(statedir.DaemonLock, false)
		if !errors.Is(err, statedir.ErrLocked) {
			lock.Close()
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}
