// Package cli is the command line: flags in, lines and exit codes out.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/statedir"
)

// Version is this release's. packaging/build can stamp another.
var Version = "0.3.0"

// Serve runs a daemon until ctx ends, and calls ready once it answers. Only
// main may import the daemon, so it passes this in.
type Serve func(ctx context.Context, dir statedir.Dir, version string, ready func()) error

// The exit codes of all commands but run.
const (
	codeFailure = 1
	codeUsage   = 2
)

// runsTask marks a command whose exit code is its task's.
const runsTask = "runs a task"

// exit ends the process with a code, and says nothing more.
type exit int

func (e exit) Error() string { return fmt.Sprint("exit ", int(e)) }

// usageError is a mistake in how a command was called.
type usageError struct{ error }

func usage(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func isUsage(err error) bool {
	if mistake, ok := errors.AsType[*spec.Mistake](err); ok && mistake.Usage {
		return true
	}
	return errors.As(err, new(usageError))
}

func bareRoot() *cobra.Command {
	return &cobra.Command{
		Use:           "lull",
		Short:         "Run commands on the idle computers of a pool with no server",
		Version:       Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
}

// Root is the tree of all commands. Only main may import the simulator, so it passes in sim.
func Root(serve Serve, sim func() *cobra.Command) *cobra.Command {
	root := bareRoot()
	root.AddGroup(&cobra.Group{ID: "work", Title: "Running:"}, &cobra.Group{ID: "batch", Title: "Batches:"},
		&cobra.Group{ID: "parallel", Title: "Parallel programs:"}, &cobra.Group{ID: "services", Title: "Services:"}, &cobra.Group{ID: "pool", Title: "The pool:"}, &cobra.Group{ID: "owner", Title: "Lending this machine:"})
	add := func(group string, commands ...*cobra.Command) {
		for _, c := range commands {
			c.GroupID = group
			root.AddCommand(c)
		}
	}
	cobra.EnableCommandSorting = false
	add("work", runCommand(), rshCommand(), placeCommand(), imageCommand())
	add("batch", submitCommand(), jobsCommand(), statusCommand(), tasksCommand(), waitCommand(), logsCommand(), whyCommand(),
		execCommand(), holdCommand(), startCommand(), cancelCommand(), retryCommand(), fetchCommand(), rmCommand(), slurmCommand())
	add("parallel", grantCommand(), spawnCommand(), releaseCommand(), membersCommand(), buildCommand())
	add("services", serviceCommand(), connectCommand(), resolveCommand())
	add("pool", upCommand(serve), downCommand(), restartCommand(), nodesCommand(), usageCommand(), webCommand(), doctorCommand(), addCommand(), inviteCommand(), trustCommand(), revokeCommand(), leaveCommand(), authorityCommand(),
		clusterCommand(), peerCommand(), metricsCommand())
	add("owner", pauseCommand(), resumeCommand(), guestsCommand(), evictCommand(), policyCommand())
	add("", demoCommand(), sim(), versionCommand(), daemonCommand(serve), pilotCommand(serve), installCommand())
	addHelp(root)
	return root
}

// rootFor builds no more than it must: for `lull run` no other command, and completions only when a shell asks.
func rootFor(first string, serve Serve, sim func() *cobra.Command) *cobra.Command {
	if first == "run" {
		root := bareRoot()
		root.CompletionOptions.DisableDefaultCmd = true
		root.AddCommand(runCommand())
		return root
	}
	root := Root(serve, sim)
	if strings.HasPrefix(first, cobra.ShellCompRequestCmd) {
		teachCompletion(root)
	}
	return root
}

// Main runs the command line and returns the exit code.
func Main(args []string, serve Serve, sim func() *cobra.Command) int {
	first := append(slices.Clip(args), "")[0]
	root := rootFor(first, serve, sim)
	// What goes wrong before a command starts is in how it was called.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	root.SetArgs(args)
	if first == "-c" {
		notice("to run a shell line, write `lull run -c`; for make, add .SHELLFLAGS='run -c'")
		return codeUsage
	}

	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exit](err); ok {
		return int(code)
	}
	code, line := codeFailure, client.Explain(err).Error()
	if isUsage(err) || !started {
		if strings.Contains(line, " arg(s), ") { // cobra's words for the wrong number of them
			line = "the usage is `" + strings.TrimSuffix(command.UseLine(), " [flags]") + "`"
		}
		code, line = codeUsage, strings.Replace(fmt.Sprintf("%s; see `%s --help`", strings.Join(strings.Fields(line), " "), command.CommandPath()), "?; see `", "? See `", 1)
	}
	notice("%s", line)
	if command.Annotations[runsTask] != "" {
		return model.CodeLull // any other code might be the task's
	}
	return code
}

func notice(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "lull: "+format+"\n", args...)
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Example: "  lull version",
		Run:     func(*cobra.Command, []string) { fmt.Println("lull", Version) },
	}
}
