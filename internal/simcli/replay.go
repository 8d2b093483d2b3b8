package simcli

import (
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/cli"
	"github.com/lullpool/lull/internal/sim/replay"
	"github.com/lullpool/lull/internal/sim/swf"
)

func replayCommand() *cobra.Command {
	var (
		out     output
		options replay.Options
		jobs    uint32
	)
	c := &cobra.Command{
		Use:     "replay TRACE.swf[.gz]",
		Short:   "Run a log in the Standard Workload Format through the scheduler",
		Example: "  lull sim replay trace.swf.gz --json",
		Args:    cobra.MatchAll(cobra.ExactArgs(1), func(*cobra.Command, []string) error { return options.Check() }),
		RunE: func(c *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			trace, err := swf.Read(file, int(jobs))
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			if err := out.prepare(); err != nil {
				return err
			}
			debug.SetGCPercent(400) // little stays in memory, and each message is garbage
			show, done := cli.Progress()
			options.Progress = show
			result, err := replay.Run(c.Context(), trace, options)
			done()
			if err != nil {
				return err
			}
			return write(out, &result.Report, result)
		},
	}
	out.flags(c, &options.Seed)
	c.Flags().IntVar(&options.Hosts, "hosts", 0, "`N` hosts (default: from the trace's MaxProcs)")
	c.Flags().IntVar(&options.CPUs, "cpus", 0, "`N` CPUs in each host (default: from the trace's MaxProcs)")
	c.Flags().Float64Var(&options.Owners, "owners", 0, "synthetic owners are at their machines for this `SHARE` of the time, such as 0.1")
	c.Flags().Float64Var(&options.Compress, "compress", 0, "with a `FACTOR` of 1, simulate every second (default: skip the times in which nothing happens)")
	c.Flags().BoolVar(&options.NoLimits, "no-limits", false, "give no job a --time, whatever the trace says")
	c.Flags().IntVar(&options.Queue, "queue", 0, "give the scheduler at most `N` waiting jobs at once (default: all)")
	c.Flags().Uint32Var(&jobs, "jobs", 0, "read only the first `N` jobs")
	return c
}
