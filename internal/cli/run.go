package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

func runCommand() *cobra.Command {
	var (
		task    taskFlags
		how     attach.Options
		ports   []port
		request *pb.Request
	)
	command := &cobra.Command{
		Use:   "run [FLAGS] [--] COMMAND [ARG]...",
		Short: "Run a command on the best idle machine, as if it ran here",
		Long: `Run a command on the best idle machine, as if it ran here.

It sees your files and your programs, which are sent as it reads them, and what
it changes comes back. A host that you don't trust (see ` + "`lull trust`" + `) gets only
the project and its software.

The exit code is the command's, or 124 at its --time limit, 125 if Lull failed,
126 if it isn't executable, 127 if it isn't found, and 128+N for signal N.`,
		Example: `  lull run -- gzip -9 corpus.txt
  lull run --cpus 8 -- .venv/bin/python train.py
  lull run -c 'sort big.csv | uniq -c >counts'
  lull run -t --on bob top
  lull run --port 8888 jupyter lab
  lull run --nodes 4 --tasks-per-node 8 --mpi ./solver`,
		DisableFlagsInUseLine: true,
		Annotations:           map[string]string{runsTask: "yes"},
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			if !how.Terminal && isInteractive(args) {
				notice("%s gets no terminal without -t", args[0])
			}
			task.Ports = wire.Each(ports, func(p port) int { return p.task })
			if request, err = task.attachedRequest(args); err == nil && len(ports) > 0 {
				how.Started, err = forwardPorts(request.GetId(), ports)
			}
			return err
		},
		RunE: attached(&request, &how),
	}
	task.bind(command.Flags())
	command.Flags().BoolVarP(&how.Terminal, "tty", "t", false, "give the command a terminal")
	listOf(command.Flags(), &ports, parsePort, "port", "[LOCAL:]PORT", "make a port of the task's one of this machine's loopback, for you alone")
	return command
}

// attachedRequest is request, but first catches what a shell's habits lead to.
func (t *taskFlags) attachedRequest(args []string) (*pb.Request, error) {
	if err := refuseDescriptors(args); err != nil {
		return nil, err
	}
	if t.Shell == nil && isShellLine(args) {
		notice("%q: command not found; to run a shell line, put -c before it", args[0])
		return nil, exit(model.CodeNotFound)
	}
	return t.request(args)
}

// attached makes the action of a command that runs a request, and exits with its code.
func attached(request **pb.Request, how *attach.Options) func(*cobra.Command, []string) error {
	return connected(client.Ensure, func(ctx context.Context, c *client.Client, _ []string) error {
		code, err := c.Run(ctx, *request, *how)
		if err != nil {
			return err
		}
		return exit(code)
	})
}

// refuseDescriptors catches a shell's <(...) and >(...), whose pipes can't
// follow the task. The program's own error would not say why.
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

// isInteractive spots a program that would seem to hang, for want of a prompt or a screen.
func isInteractive(args []string) bool {
	return wantsTerminal(args) && term.IsTerminal(0) && term.IsTerminal(1)
}

func wantsTerminal(args []string) bool {
	if len(args) == 0 {
		return false
	}
	name := filepath.Base(args[0])
	return slices.Contains([]string{"vi", "vim", "nano", "emacs", "htop"}, name) ||
		len(args) == 1 && slices.Contains([]string{"sh", "bash", "zsh", "python", "python3", "ipython", "R", "julia", "node", "top"}, name)
}

// isShellLine spots a line that is quoted as it would be for ssh, or that
// begins with what only a shell can do.
func isShellLine(args []string) bool {
	if !looksLikeShell(args) {
		return false
	}
	_, statErr := os.Lstat(args[0])
	_, lookErr := exec.LookPath(args[0])
	return statErr != nil && lookErr != nil
}

func looksLikeShell(args []string) bool {
	if len(args) == 0 || filepath.IsAbs(args[0]) { // a host may have that path
		return false
	}
	first := args[0]
	return len(args) == 1 && strings.Contains(first, " ") || strings.Contains(first, "=") || slices.Contains([]string{"cd", "source", ".", "export", "ulimit"}, first)
}
