package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/launch"
	"github.com/lullpool/lull/internal/launch/gang"
	"github.com/lullpool/lull/internal/spec"
)

func rshCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rsh [-n] HOST WORD...",
		Short: "Run a shell line on one host, for programs that expect rsh or ssh",
		Long: `Run a shell line on one host, for programs that expect rsh or ssh.

The words are joined with spaces and given to sh -c. Inside an --mpi job the line
runs in the job's sandbox on that host. Anywhere else this is lull run --on HOST -c.
-n gives it no input. USER@, -l, -o, -p, -i, -x, -X, -q, -T, -4 and -6 are ignored.
The exit code is the line's, or 125 if Lull failed.`,
		Example: `  lull rsh bob 'nproc; uptime'
  parallel --ssh 'lull rsh' -S 4/bob,4/cy gzip ::: *.log`,
		DisableFlagParsing: true, DisableFlagsInUseLine: true,
		Annotations: map[string]string{runsTask: "yes"},
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && (args[0] == "--help" || args[0] == "-h") {
				return command.Help()
			}
			call, err := gang.ParseCall(args)
			if err != nil {
				return usageError{err}
			}
			if gang.InGang() {
				code, err := call.Run()
				if err != nil {
					return err
				}
				return exit(code)
			}
			if call.NoInput {
				if os.Stdin, err = os.Open(os.DevNull); err != nil {
					return err
				}
			}
			task := taskFlags{Job: spec.Job{Shell: &call.Line}}
			task.Needs.On = []string{call.Host}
			if os.Getenv("SHELL") == "" {
				task.Env = []string{launch.ShellVariable}
			}
			request, err := task.request(nil)
			if err != nil {
				return err
			}
			return attached(&request, new(attach.Options))(command, nil)
		},
	}
}
