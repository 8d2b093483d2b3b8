package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

func execCommand() *cobra.Command {
	var (
		how     attach.Options
		entry   pb.Entry
		request *pb.Request
	)
	command := &cobra.Command{
		Use:   "exec JOB [--task I] [-t] [--] COMMAND [ARG]...",
		Short: "Run a command inside one of your running tasks",
		Long: `Run a command inside one of your running tasks.
It has the task's files, variables, processes, network and limits, and ends with
the task at the latest. What it writes comes back as if the task had written it.
The exit code is the command's, or 125 if it could not be started.`,
		Example: `  lull exec train -t bash
  lull exec sweep --task 17 tail -f progress.log`,
		DisableFlagsInUseLine: true,
		Annotations:           map[string]string{runsTask: "yes"},
		PreRunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 { // flags may come before the job, and after it
				if err := command.Flags().Parse(args[1:]); err != nil {
					return err
				}
				entry.Job, args = wire.Text(args[0]), command.Flags().Args()
			}
			if len(args) == 0 {
				return usage("give a job and a command, as in `lull exec JOB -t bash`")
			}
			if !how.Terminal && isInteractive(args) {
				notice("%s gets no terminal without -t", args[0])
			}
			request = &pb.Request{Inside: &entry, Command: &pb.Command{Argv: wire.Raw(args)}}
			if term := os.Getenv("TERM"); how.Terminal && term != "" {
				request.Command.Env = wire.Raw([]string{"TERM=" + term})
			}
			return nil
		},
		RunE: attached(&request, &how),
	}
	f := command.Flags()
	f.SetInterspersed(false)
	flagOf(f, &entry.Index, parseIndex, "task", "INDEX", "which task, if several are running")
	f.BoolVarP(&how.Terminal, "tty", "t", false, "give the command a terminal")
	return command
}
