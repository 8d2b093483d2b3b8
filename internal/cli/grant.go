package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/spec/jobfile"
	"github.com/lullpool/lull/internal/wire/pb"
)

func grantCommand() *cobra.Command {
	var (
		task    taskFlags
		reserve spec.Reservation
		request *pb.Request
	)
	command := &cobra.Command{
		Use:   "grant (--power P | --nodes N) [FLAGS]",
		Short: "Reserve computing power across hosts, and print the grant",
		Long: `Reserve computing power across hosts, and print the grant as JSON.

It takes what is free now. If that is less than you ask for, it says so, and sets
"short". You may drop hosts from the file or lower their "tasks", and then give it
to lull spawn. lull nodes shows the power of one core of each host.`,
		Example: `  lull grant --power 1000 >grant.json && lull spawn grant.json ./render
  lull grant --nodes 4 --exclusive --ttl 10m`,
		Args: cobra.NoArgs, DisableFlagsInUseLine: true,
		PreRunE: func(*cobra.Command, []string) (err error) {
			task.Reservation = &reserve
			request, err = task.Request()
			return err
		},
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, _ []string) error {
			grant, notices, err := c.Grant(ctx, request)
			if err != nil {
				return err
			}
			for _, line := range notices {
				notice("%s", line)
			}
			return printJSON(grant)
		}),
	}
	f := command.Flags()
	f.SortFlags = false
	flagOf(f, &reserve.Power, func(text string) (float64, error) {
		p, err := strconv.ParseFloat(text, 64)
		if err != nil || !(p > 0 && p <= spec.MaxPower) {
			return 0, errors.New("give a number above 0 and up to 1000000, in the unit of the POWER column of `lull nodes`")
		}
		return p, nil
	}, "power", "P", "the power to reserve, summed over cores")
	flagOf(f, &task.Nodes, between(1, model.MaxHosts), "nodes", "N", "the hosts to reserve, each with all its free CPUs")
	task.bindRanks(f, "room for just this many ranks on each host; --cpus, --memory and --gpus are for each rank")
	flagOf(f, &reserve.TTL, positiveDuration, "ttl", "DURATION", "how long it lasts unused (default 2m, at most 1h)")
	task.bindNeeds(f)
	flagOf(f, &reserve.For, nonEmpty, "for", "@NAME", "take hosts of every platform that has this build, and not only of this node's")
	f.Bool("json", true, "print JSON, as it always does")
	return command
}

func spawnCommand() *cobra.Command {
	var (
		task    taskFlags
		request *pb.Request
	)
	command := &cobra.Command{
		Use:   "spawn [FLAGS] GRANT.json [--] COMMAND [ARG]...",
		Short: "Run a command on the hosts of a grant, and free the rest of it",
		Long: `Run a command on the hosts of a grant, and free the rest of it.

It runs as lull run --nodes does, once for each of the grant's tasks. Each rank
has LULL_RANK, LULL_SIZE and LULL_HOSTS, and its share of the power in LULL_SHARE.`,
		Example: `  lull spawn grant.json ./render scene.xml
  lull spawn grant.json -c 'echo "rank $LULL_RANK does $LULL_SHARE of the work"'
  lull spawn --mpi grant.json ./solver`,
		Args: cobra.MinimumNArgs(1), DisableFlagsInUseLine: true,
		Annotations: map[string]string{runsTask: "yes"},
		PreRunE: func(command *cobra.Command, args []string) error {
			// Flags may follow the file too.
			if err := command.Flags().Parse(args[1:]); err != nil {
				return usageError{err}
			}
			gang, err := readGang(args[0])
			if err != nil {
				return err
			}
			task.Granted = gang
			request, err = task.attachedRequest(command.Flags().Args())
			return err
		},
		RunE: attached(&request, new(attach.Options)),
	}
	task.bindCommand(command.Flags())
	task.bindMPI(command.Flags())
	task.bindView(command.Flags())
	return command
}

func readGrant(path string) (grant jobfile.Grant, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return grant, fmt.Errorf("%w; the first argument is a file that holds what `lull grant` printed", err)
		}
		defer file.Close()
	}
	if grant, err = jobfile.ReadGrant(file); err != nil {
		err = fmt.Errorf("%s is malformed: %w", path, err)
	}
	return grant, err
}

func readGang(path string) (gang model.Gang, err error) {
	grant, err := readGrant(path)
	if err != nil {
		return gang, err
	}
	if gang, err = grant.Gang(); err != nil {
		err = fmt.Errorf("%s is malformed: %w", path, err)
	}
	return gang, err
}

func releaseCommand() *cobra.Command {
	return &cobra.Command{
		Use: "release GRANT_ID|GRANT.json", Short: "Give back a grant that you won't use", Args: cobra.ExactArgs(1),
		Example: `  lull grant --nodes 4 >grant.json
  lull release grant.json`,
		RunE: connected(client.Dial, func(ctx context.Context, c *client.Client, args []string) error {
			id := args[0]
			if _, err := os.Stat(id); err == nil || id == "-" {
				grant, err := readGrant(id)
				if err != nil {
					return err
				}
				id = grant.ID
			}
			_, err := c.Work.Release(ctx, &pb.JobRef{Id: id})
			return err
		}),
	}
}
