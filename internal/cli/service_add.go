package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec"
)

func serviceAddCommand() *cobra.Command {
	var (
		task    taskFlags
		service *spec.Submission
	)
	task.Service = model.Service{Idle: model.DefaultIdle, Patience: model.DefaultPatience}
	command := &cobra.Command{
		Use:   "add NAME [FLAGS] [--] COMMAND [ARG]...",
		Short: "Define a service, which starts when someone connects",
		Long: `Define a service, which starts when someone connects.

The command must listen on the TCP port in $PORT, at 127.0.0.1 at least. With no
shell to read it, a word of the command may also have {port}. Its inputs are
copied now, as for lull submit. It is stopped with SIGTERM.`,
		Example: `  lull service add /lab/docs -c 'python3 -m http.server -b 127.0.0.1 $PORT'
  lull service add /lab/cache --state data --idle 1h -- redis-server --port {port} --dir data`,
		Args: cobra.MinimumNArgs(1), DisableFlagsInUseLine: true,
		PreRunE: func(command *cobra.Command, args []string) error {
			name, err := model.ParseServiceName(args[0])
			if err == nil {
				err = command.Flags().Parse(args[1:]) // those after the name
			}
			if err != nil {
				return usageError{err}
			}
			if task.Service.Always && command.Flags().Changed("idle") {
				return usage("--always keeps it up, so --idle has no use; give one of them")
			}
			task.Name = name
			if service, err = task.submission(command.Flags().Args()); err != nil {
				return err
			}
			if len(task.Out) > 0 {
				notice("--out does nothing for a service; what it writes is kept only under --state")
			}
			return nil
		},
		RunE: connected(client.Ensure, func(ctx context.Context, c *client.Client, _ []string) error {
			var status statusLine
			defer status.Clear()
			_, err := c.Submit(ctx, service, &status)
			return err
		}),
	}
	f, s := command.Flags(), &task.Service
	task.bindCommand(f)
	flagOf(f, &s.Idle, positiveDuration, "idle", "DURATION", "stop it after this long with no open connection (default 10m)")
	f.BoolVar(&s.Always, "always", false, "start it now, and keep it up")
	flagOf(f, &task.Checkpoint.Path, nonEmpty, "state", "PATH", "a directory that goes to the home when it stops, and with it to its next host")
	flagOf(f, &task.Checkpoint.Every, savePace, "save-every", "DURATION", "copy the state this often while it runs, or off (default 10s, more for a large state)")
	flagOf(f, &s.Patience, positiveDuration, "start-timeout", "DURATION", "how long it may take to listen, and a caller waits for a host (default 30s)")
	namesFlag(f, &s.Allow, "allow", "WHO,...", "who may connect: me, OWNER, USER@OWNER or %GROUP (default the whole pool)")
	flagOf(f, &task.Home, nonEmpty, "home", "NODE", "hand it to a node that stays on")
	task.bindNeeds(f)
	task.bindView(f)
	ranged(f, "cpus", &task.Needs.CPUs, &s.Wanted.CPUs)
	ranged(f, "memory", &task.Needs.Memory, &s.Wanted.Memory)
	ranged(f, "gpus", &task.Needs.GPUs, &s.Wanted.GPUs)
	f.Lookup("time").Hidden, f.Lookup("out").Hidden = true, true
	return command
}

func savePace(text string) (time.Duration, error) {
	if text == "off" {
		return model.NeverSave, nil
	}
	every, err := positiveDuration(text)
	if err != nil {
		err = fmt.Errorf("%w; off saves only when the service stops", err)
	}
	return every, err
}

// ranged lets a flag that sets least take a range too, in either order.
func ranged[T ~int | ~int64](f *pflag.FlagSet, name string, least, wanted *T) {
	flag := f.Lookup(name)
	one := flag.Value
	flag.Usage += "; or a range, as WANTED-LEAST"
	flag.Value = parsed{one.Type(), func(text string) error {
		first, second, isRange := strings.Cut(text, "-")
		*wanted = 0
		if !isRange || first == "" {
			return one.Set(text)
		}
		if err := one.Set(first); err != nil {
			return err
		}
		other := *least
		if err := one.Set(second); err != nil {
			return err
		}
		*least, *wanted = min(*least, other), max(*least, other)
		if *least < 0 {
			return errors.New("give a range as two numbers, as in 8-2")
		}
		return nil
	}}
}
