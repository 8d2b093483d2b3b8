package cli

import (
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

func logsCommand() *cobra.Command {
	var r pb.LogsRequest
	command := &cobra.Command{
		Use: "logs JOB", Short: "Print what a job's tasks wrote, in index order", Args: cobra.ExactArgs(1),
		Example: "  lull logs JOB >results.txt\n  lull logs --task 17 --stderr JOB\n  lull logs --state failed --stderr --label JOB",
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, args []string) error {
			r.Job = jobRef(args[0])
			stream, err := c.Jobs().Logs(ctx, &r)
			return wire.Receive(stream, err, func(text *pb.Text) error {
				if cut := text.GetCut(); cut != "" {
					notice("%s; its end follows when the task ends", wire.Text(cut))
				}
				_, err := os.Stdout.Write(text.GetData())
				return err
			})
		}),
	}
	f := command.Flags()
	flagOf(f, &r.Index, parseIndex, "task", "INDEX", "only this task's")
	flagOf(f, &r.State, describe.ParseState, "state", "STATE", "only those of the tasks in this state")
	f.BoolVar(&r.Label, "label", false, "begin each line with its task's index")
	f.BoolVar(&r.Stderr, "stderr", false, "stderr instead of stdout")
	f.BoolVarP(&r.Follow, "follow", "f", false, "go on as they write, until the job ends")
	return command
}

func parseIndex(text string) (*int64, error) {
	index, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, errors.New("give an index, as `lull tasks` lists them")
	}
	return &index, nil
}
