package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire/pb"
)

// eachJob does something to each job that is named, and goes on past a failure. pick says which of a DAG's jobs its name stands for.
func eachJob(pick func(dagJobs) []string, do func(context.Context, *client.Client, *pb.JobRef) error) func(*cobra.Command, []string) error {
	return connected(client.Ensure, func(ctx context.Context, c *client.Client, words []string) (result error) {
		for _, word := range words {
			jobs := []string{word}
			if dag, err := findDAG(ctx, c, word); err != nil {
				return err
			} else if dag != nil {
				if jobs = pick(dag); jobs == nil {
					notice("%s has no node that this applies to; see `lull status %[1]s`", word)
				}
			}
			for _, job := range jobs {
				if err := do(ctx, c, jobRef(job)); err != nil {
					notice("%v", client.Explain(err))
					result = exit(codeFailure)
				}
			}
		}
		return result
	})
}

func holdCommand() *cobra.Command {
	return &cobra.Command{
		Use: "hold JOB...", Short: "Stop jobs from starting more tasks, until lull start; running tasks go on", Args: cobra.MinimumNArgs(1),
		Example: `  lull hold sweep
  lull start sweep`,
		RunE: eachJob(dagJobs.unended, func(ctx context.Context, c *client.Client, ref *pb.JobRef) error {
			s, err := c.Jobs().Hold(ctx, ref)
			if err == nil {
				notice("job %s starts no task until `lull start %s`; its tasks: %s", s.GetId(), ref.GetId(), describe.JobOf(s).Tally())
			}
			return err
		}),
	}
}

func startCommand() *cobra.Command {
	return &cobra.Command{
		Use: "start JOB...", Short: "Let held jobs go on", Args: cobra.MinimumNArgs(1),
		Example: `  lull submit --hold --name report -- make report
  lull start report`,
		RunE: eachJob(dagJobs.unended, func(ctx context.Context, c *client.Client, ref *pb.JobRef) error {
			_, err := c.Jobs().Start(ctx, ref)
			return err
		}),
	}
}

func cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use: "cancel JOB...", Short: "Stop jobs, and those that wait for them; what their tasks have written comes back", Args: cobra.MinimumNArgs(1),
		Example: "  lull cancel nightly 4qkd",
		RunE: eachJob(dagJobs.toCancel, func(ctx context.Context, c *client.Client, ref *pb.JobRef) error {
			s, err := c.Jobs().Cancel(ctx, ref)
			if state := model.State(s.GetState()); err == nil && state != model.Cancelled {
				notice("job %s had already %s", s.GetId(), state)
			} else if err == nil && s.GetReason() != "" {
				notice("job %s: %s", s.GetId(), s.GetReason())
			}
			return err
		}),
	}
}

func rmCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use: "rm JOB...", Short: "Forget jobs, with their logs and stored inputs; delivered outputs stay", Args: cobra.MinimumNArgs(1),
		Example: `  lull rm nightly
  lull rm --force 4qkd`,
		RunE: eachJob(dagJobs.lastFirst, func(ctx context.Context, c *client.Client, ref *pb.JobRef) error {
			ref.Force = force
			_, err := c.Jobs().Remove(ctx, ref)
			return err
		}),
	}
	command.Flags().BoolVarP(&force, "force", "f", false, "even if one is running, or has outputs that are not here yet")
	return command
}
