// Package simcli is `lull sim`. It is apart from cli because it imports the simulator.
package simcli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/cli"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sim/study"
)

// Command returns `lull sim`.
func Command() *cobra.Command {
	var (
		out     output
		options study.Options
	)
	c := &cobra.Command{
		Use:     "sim SCENARIO|FILE.toml",
		Short:   "Simulate a pool with the real scheduler, in virtual time",
		Example: "  lull sim policies\n  lull sim department.toml --seed 7 --plot plots",
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) != 1:
				return errors.New("name one scenario or file")
			case options.Nodes < 0 || options.Duration < 0 || options.Runs < 0:
				return errors.New("--nodes, --for and --runs can't be negative")
			}
			return nil
		},
		ValidArgsFunction: func(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
			for _, b := range study.Builtins() {
				names = append(names, cobra.CompletionWithDesc(b.Name, b.Short))
			}
			return names, cobra.ShellCompDirectiveDefault
		},
		RunE: func(c *cobra.Command, args []string) error {
			if err := out.prepare(); err != nil {
				return err
			}
			show, done := cli.Progress()
			options.Progress = show
			r, err := study.Run(c.Context(), args[0], options)
			done()
			if r == nil {
				return err
			}
			return errors.Join(err, write(out, r, r))
		},
	}
	// The scenarios are listed only when asked for, as every command builds this one.
	help := c.HelpFunc()
	c.SetHelpFunc(func(asked *cobra.Command, args []string) {
		c.Long = c.Short + ". A scenario is a TOML file, or one of:\n" + scenarios()
		help(asked, args)
	})
	out.flags(c, &options.Seed)
	c.Flags().IntVar(&options.Nodes, "nodes", 0, "simulate `N` nodes, in a built-in study")
	c.Flags().Func("for", "virtual time `D` of each run, such as 10m (default: the scenario's)", func(text string) (err error) {
		options.Duration, err = model.ParseDuration(text)
		return err
	})
	c.Flags().IntVar(&options.Runs, "runs", 0, "make `N` runs, each with its own seed (default: the scenario's)")
	c.Flags().Float64Var(&options.Load, "load", 0, "ask for this `SHARE` of the pool's power, in the campus study (default 0.17)")
	c.AddCommand(replayCommand())
	return c
}

func scenarios() string {
	var list strings.Builder
	for _, b := range study.Builtins() {
		fmt.Fprintf(&list, "\n  %-11s %s", b.Name, b.Short)
	}
	return list.String()
}
