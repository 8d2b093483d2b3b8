package cli

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// pilotCommand is what a home's jobs in Slurm run. It reads its invitation from stdin.
func pilotCommand(serve Serve) *cobra.Command {
	var (
		total, idle   time.Duration
		scratch, home string
	)
	u := upFlags{lend: model.LendAlways, request: pb.UpRequest{Listen: ":0", Join: "-"}}
	command := &cobra.Command{
		Use: "pilot", Hidden: true, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if total == 0 || idle == 0 {
				return usage("a pilot needs --time and --idle")
			}
			if u.cpus, u.memory, err = allocation(); err != nil {
				return err
			}
			if end := slurmNumber("SLURM_JOB_END_TIME"); end > 0 { // not in every version
				total = min(total, time.Until(time.Unix(int64(end), 0)))
			}
			u.request.Pilot = &pb.Pilot{Time: int64(total), Idle: int64(idle), Home: home}
			dir, err := os.MkdirTemp(scratch, "lull-pilot-")
			if err != nil {
				return fmt.Errorf("make the pilot's directory: %w; set scratch under [overflow]", err)
			}
			defer os.RemoveAll(dir)
			if err := os.Setenv("LULL_DIR", dir); err != nil {
				return err
			}
			u.foreground = true
			return u.run(command.Context(), serve)
		},
	}
	f := command.Flags()
	flagOf(f, &u.request.Name, nonEmpty, "name", "NAME", "the node's name")
	flagOf(f, &total, positiveDuration, "time", "DURATION", "leave before this long")
	flagOf(f, &idle, positiveDuration, "idle", "DURATION", "leave after this long with no task")
	f.StringVar(&home, "home", "", "the `ID` of the node that it works for")
	f.StringVar(&scratch, "scratch", "", "where to keep its state (default $TMPDIR)")
	return command
}

// allocation returns what Slurm has given this job.
func allocation() (cpus int, memory model.Bytes, err error) {
	cpus = slurmNumber("SLURM_CPUS_ON_NODE")
	if cpus == 0 {
		return 0, 0, errors.New("a pilot runs only as a Slurm job, and SLURM_CPUS_ON_NODE gives no CPUs; set up [overflow] on a home, which submits them")
	}
	megabytes := slurmNumber("SLURM_MEM_PER_NODE")
	if megabytes == 0 { // and if that is 0 too, it has the whole machine's
		megabytes = cpus * slurmNumber("SLURM_MEM_PER_CPU")
	}
	return cpus, model.Bytes(megabytes) * model.MiB, nil
}

func slurmNumber(variable string) int {
	n, _ := strconv.Atoi(os.Getenv(variable)) // 0 if it is missing
	return max(n, 0)
}
