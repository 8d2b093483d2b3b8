package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/slurmcli"
	"github.com/lullpool/lull/internal/spec/jobfile"
)

func slurmCommand() *cobra.Command {
	group := &cobra.Command{
		Use: "slurm", Short: "Use the pool through Slurm's commands, as submitit, dask-jobqueue and Nextflow do",
		Example: `  lull slurm install ~/.local/bin
  lull slurm squeue -h -o '%i %t'`,
	}
	group.AddCommand(&cobra.Command{
		Use: "install DIR", Short: "Put sbatch, squeue, sacct, scancel, scontrol, sinfo and srun in a directory", Args: cobra.ExactArgs(1),
		Long: `Put sbatch, squeue, sacct, scancel, scontrol, sinfo and srun in a directory, as
links to this program. If it has another file by one of those names, nothing is changed.`,
		Example: "  lull slurm install ~/.local/bin",
		RunE: func(_ *cobra.Command, args []string) error {
			advice, err := slurmcli.Install(args[0])
			if advice != "" {
				notice("%s", advice)
			}
			return err
		},
	})
	for _, c := range slurmcli.Commands() {
		group.AddCommand(&cobra.Command{
			Use: c.Name + " " + c.Usage, Short: c.Short, Long: c.Help(), DisableFlagParsing: true, DisableFlagsInUseLine: true,
			Example: fmt.Sprintf("  lull slurm %s %s", c.Name, c.Example),
			RunE: func(command *cobra.Command, args []string) error {
				return exit(c.Main(slurmcli.Lull{Describe: describeForSbatch, Connect: func(do func(context.Context, *client.Client) error) error {
					return connected(client.Ensure, func(ctx context.Context, c *client.Client, _ []string) error { return do(ctx, c) })(command, nil)
				}}, args))
			},
		})
	}
	return group
}

// describeForSbatch describes a script as `lull submit --live -f` does.
func describeForSbatch(path, text string, options, args []string) (*slurmcli.Batch, error) {
	s, err := describeScript(path, text, layers{defaults: []jobfile.Setting{{Flag: "live", Value: "true", As: "--live"}}, sbatch: options}, args)
	if err != nil {
		return nil, err
	}
	j := &jobSet{jobs: []*submitFlags{s}}
	return &slurmcli.Batch{ID: s.id(), Options: s.Script.Options, Warnings: s.warnings, Wait: s.wait, DryRun: s.dryRun, Submit: j.handOver}, nil
}
