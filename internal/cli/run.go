package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

func runCommand() *cobra.Command {
	var (
		task    taskFlags
		tty     bool
		request *pb.Request
	)
	command := &cobra.Command{
		Use:   "run [FLAGS] [--] COMMAND [ARG]...",
		Short: "Run a command on the best idle machine, as if it ran here",
		Long: `Run a command on the best idle machine, as if it ran here.

The working directory and the files that the command names go with it, and what
it changes comes back. The exit code is the command's, or 124 at its --time
limit, 125 if Lull failed, 126 if it isn't executable, 127 if it isn't found,
and 128+N for signal N.`,
		Example: `  lull run -- gzip -9 corpus.txt
  lull run --cpus 8 --in ../data -- .venv/bin/python train.py
  lull run -c 'sort big.csv | uniq -c >counts'
  lull run -t --on bob top`,
		DisableFlagsInUseLine: true,
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			if err := refuseDescriptors(args); err != nil {
				return err
			}
			if task.line == nil && isShellLine(args) {
				notice("%q: command not found; to run a shell line, put -c before it", args[0])
				return exit(model.CodeNotFound)
			}
			request, err = task.request(args)
			return err
		},
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, _ []string) error {
			var status statusLine
			defer status.clear()
			code, err := c.Run(ctx, request, tty, &status)
			if err != nil {
				return err
			}
			return exit(code)
		}),
	}
	task.bind(command.Flags())
	command.Flags().BoolVarP(&tty, "tty", "t", false, "give the command a terminal")
	return command
}

// refuseDescriptors catches a shell's <(...) and >(...), whose pipes can't
// follow the task. The program's own complaint would be a riddle.
func refuseDescriptors(args []string) error {
	for _, arg := range args {
		path := arg[strings.LastIndexByte(arg, '=')+1:]
		fd, err := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(path, "/dev/fd/"), "/proc/self/fd/"))
		if err != nil || fd <= 2 || path[0] != '/' {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			return fmt.Errorf("%s is a pipe of this shell, and only stdin, stdout and stderr follow a task; use a file, or put the whole line in `lull run bash -c '...'`", path)
		}
	}
	return nil
}

// isShellLine spots a line that is quoted as it would be for ssh.
func isShellLine(args []string) bool {
	if len(args) != 1 || !strings.Contains(args[0], " ") || filepath.IsAbs(args[0]) { // a host may have that path
		return false
	}
	_, statErr := os.Lstat(args[0])
	_, lookErr := exec.LookPath(args[0])
	return statErr != nil && lookErr != nil
}
