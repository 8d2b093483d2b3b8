package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

func stop(ctx context.Context, c *client.Client, how *pb.DownRequest) error {
	if err := down(ctx, c, how); err != nil {
		return err
	}
	return c.AwaitExit()
}

func down(ctx context.Context, c *client.Client, how *pb.DownRequest) error {
	reply, err := c.Down(ctx, how)
	for _, line := range reply.GetNotices() {
		notice("%s", line)
	}
	return err
}

// drainFor stops the node when its tasks have ended, or else after that long.
func drainFor(ctx context.Context, c *client.Client, how *pb.DownRequest, limit time.Duration) error {
	// This call stays open past the limit: were it cancelled, the node would start tasks again.
	drained := make(chan error, 1)
	go func() { drained <- down(ctx, c, how) }()
	slow, late := time.After(time.Second), time.After(limit)
	for {
		select {
		case <-slow:
			notice("waiting up to %s for running tasks to finish; Ctrl-C calls this off", model.Brief(limit))
		case <-late:
			notice("tasks still run after %s, so they are evicted", model.Brief(limit))
			if err := down(ctx, c, &pb.DownRequest{KeepJobs: how.GetKeepJobs()}); err != nil && <-drained != nil {
				return err
			}
			return c.AwaitExit()
		case err := <-drained:
			if err != nil {
				return err
			}
			return c.AwaitExit()
		}
	}
}

// takeOver stops the node if a command started it on demand, and reports whether it is gone.
func takeOver(ctx context.Context, c *client.Client) (gone bool, err error) {
	switch err := drainFor(ctx, c, &pb.DownRequest{IfOnDemand: true}, restartDrain); status.Code(err) {
	case codes.OK, codes.Unavailable: // it was stopping anyway
		return true, nil
	case codes.FailedPrecondition:
		return false, nil
	default:
		return false, err
	}
}

// ifRunning makes an action that also succeeds if the node is down.
func ifRunning(otherwise string, do func(context.Context, *client.Client) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		running := false
		err := connected(client.Dial, func(ctx context.Context, c *client.Client, _ []string) error {
			running = true
			return do(ctx, c)
		})(command, args)
		if running || !errors.Is(err, client.ErrNoDaemon) {
			return err
		}
		notice("%s", otherwise)
		return nil
	}
}

func downCommand() *cobra.Command {
	var (
		drain, keep bool
		limit       time.Duration
	)
	command := &cobra.Command{
		Use: "down", Short: "Hand this machine's jobs to a standby, and stop its node; it stays a member of its pool", Args: cobra.NoArgs,
		Example: "  lull down --drain\n  lull down --timeout 10m",
	}
	command.RunE = ifRunning("the node is already down", func(_ context.Context, c *client.Client) error {
		ctx := command.Context()             // whose calls don't advise a restart
		list, _ := c.Nodes(ctx, &pb.Empty{}) // a node that can't say is stopped all the same
		// Even with --keep-jobs, the next daemon could not fetch the services' state.
		if self := selfIn(list.GetNodes()); changesProtocol(self) {
			if err := stopServicesElsewhere(ctx, c, self); err != nil {
				notice("%v", client.Explain(err))
			}
			defer keepServicesStopped(ctx, c, self)()
		}
		if limit > 0 {
			return drainFor(ctx, c, &pb.DownRequest{Drain: true, KeepJobs: keep}, limit)
		}
		return stop(ctx, c, &pb.DownRequest{Drain: drain, KeepJobs: keep})
	})
	command.Flags().BoolVar(&drain, "drain", false, "first let running tasks finish, and start no more")
	command.Flags().BoolVar(&keep, "keep-jobs", false, "don't hand them over: they wait here for lull up")
	flagOf(command.Flags(), &limit, positiveDuration, "timeout", "DURATION", "drain, but evict the tasks that still run after this long")
	return command
}
