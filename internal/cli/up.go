package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/describe"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

type upFlags struct {
	request            pb.UpRequest
	cpus               int
	memory             model.Bytes
	lend               model.Lend
	labels             []string
	foreground, system bool
}

func upCommand(serve Serve) *cobra.Command {
	var u upFlags
	command := &cobra.Command{
		Use:   "up",
		Short: "Start this machine's node, and found or join a pool",
		Long: `Start this machine's node, and found or join a pool.

The flags are remembered, and repeating the command is safe. On a running node
it applies new flags. --foreground takes over from a node that a command started.
LULL_DIR names another state directory, as for a second node on this machine.`,
		Example: `  lull up
  lull up --join TOKEN
  sudo lull up --system --lend always --label room=b12`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return u.run(command.Context(), serve) },
	}
	f := command.Flags()
	f.SortFlags = false
	flagOf(f, &u.request.Name, nonEmpty, "name", "NAME", "the node's name (default the host name)")
	flagOf(f, &u.request.Listen, nonEmpty, "listen", "HOST:PORT", "where to listen, TCP and UDP (default :7465)")
	flagOf(f, &u.request.Join, nonEmpty, "join", "TOKEN|FILE", "join a pool with an invitation; - reads stdin (default $LULL_JOIN)")
	flagOf(f, &u.cpus, model.ParseCPUs, "cpus", "N", "CPUs to lend (default all)")
	flagOf(f, &u.memory, model.ParseMemory, "memory", "SIZE", "memory to lend (default all)")
	flagOf(f, &u.lend, model.ParseLend, "lend", "spare|idle|always|never", "when to take guests (default spare)")
	listOf(f, &u.labels, func(text string) (string, error) {
		if key, _, ok := strings.Cut(text, "="); !ok || key == "" || wire.Text(text) != text {
			return "", errors.New("write KEY=VALUE, or KEY= to remove one")
		}
		return text, nil
	}, "label", "KEY=VALUE", "describe the node")
	flagOf(f, &u.request.Cluster, givenCluster, "cluster", "PATH", "the founder's cluster, as /uni/cs")
	f.BoolVar(&u.foreground, "foreground", false, "stay in the foreground and log to stderr")
	f.BoolVar(&u.system, "system", false, "be the node of all this machine's users, in "+string(statedir.System))
	return command
}

func (u *upFlags) run(ctx context.Context, serve Serve) (err error) {
	r := &u.request
	r.Cpus, r.Memory, r.Lend, r.Labels = int32(u.cpus), int64(u.memory), string(u.lend), map[string]string{}
	for _, label := range u.labels {
		key, value, _ := strings.Cut(label, "=")
		r.Labels[key] = value
	}
	if r.Join, err = readToken(r.Join); err != nil {
		return err
	}
	if r.Join != "" && r.Cluster != "" {
		return usage("--cluster is for a pool's founder; a node that joins gets its cluster from `lull invite --cluster`")
	}
	dir, err := statedir.Find()
	if u.system {
		dir, err = statedir.System, nil
		if os.Geteuid() != 0 {
			return errors.New("only root can run the system's node; use sudo")
		}
	}
	if err != nil {
		return err
	}
	if u.foreground {
		return u.stay(ctx, dir, serve)
	}
	return u.background(ctx, dir)
}

// background brings up a daemon that outlasts this command: its unit's, if that is enabled.
func (u *upFlags) background(ctx context.Context, dir statedir.Dir) error {
	if service := unitOf(dir); service.is(ctx, "enabled") {
		if vacant, _ := vacate(ctx, dir); vacant { // if not, the node that is there takes the flags
			service.start(ctx)
		}
	}
	for retried := false; ; retried = true {
		c, err := client.Ensure(dir)
		if err != nil {
			return err
		}
		if err = u.announce(ctx, c); err != nil && c.Started {
			_ = stop(ctx, c, &pb.DownRequest{KeepJobs: true}) // the first error is the one that matters
		}
		c.Close()
		if status.Code(err) != codes.Unavailable || c.Started || retried {
			return err
		}
		awaitPredecessor(dir) // the node that was there has just stopped
	}
}

// vacate makes way for a new daemon, unless a node is up in dir.
func vacate(ctx context.Context, dir statedir.Dir) (vacant bool, err error) {
	c, err := client.Dial(dir)
	if errors.Is(err, client.ErrNoDaemon) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	defer c.Close()
	return takeOver(ctx, c)
}

func (u *upFlags) announce(ctx context.Context, c *client.Client) error {
	reply, err := c.Up(ctx, &u.request)
	if err != nil {
		return err
	}
	for _, line := range reply.GetNotices() {
		notice("%s", line)
	}
	self := describe.NodeOf(reply.GetSelf())
	lending := fmt.Sprintf("lending %s (%s)", model.Count(self.CPUs, "CPU"), self.Lend)
	if self.Lend == model.LendNever {
		lending = "lending nothing"
	}
	company := "add machines with `lull invite`"
	if others := int(reply.GetOtherClusters()); others > 0 {
		company = fmt.Sprintf("its cluster %s has %s, and the pool has %s", self.Cluster, model.Count(int(reply.GetMembers()), "node"), model.Count(others, "other cluster"))
	} else if reply.GetMembers() > 1 {
		company = "its pool has " + model.Count(int(reply.GetMembers()), "node")
	}
	if u.request.GetJoin() != "" {
		company += ", and its owner there is " + self.Owner
	}
	notice("%s is up on %s, %s; %s", self.Name, self.Address, lending, company)
	return nil
}

// stay runs the daemon in this process.
func (u *upFlags) stay(ctx context.Context, dir statedir.Dir, serve Serve) error {
	if err := dir.Make(); err != nil {
		return err
	}
	// Held until the node is up, so that no command starts another in the gap.
	starting, err := dir.Lock(statedir.StartLock, true)
	if err != nil {
		return fmt.Errorf("lock the node's state: %w; choose a LULL_DIR that is yours", err)
	}
	defer starting.Close()
	if vacant, err := vacate(ctx, dir); err != nil {
		return err
	} else if vacant { // otherwise serve says that one is running
		awaitPredecessor(dir)
	}
	ctx, stopSignals := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stopSignals()
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	ready := readiness()
	var upErr error
	err = serve(ctx, dir, Version, func() {
		defer starting.Close()
		var c *client.Client
		if c, upErr = client.Dial(dir); upErr == nil {
			defer c.Close()
			upErr = u.announce(ctx, c)
		}
		if upErr != nil {
			fail()
		} else if err := ready(); err != nil {
			notice("could not tell systemd that the node is up: %v", err)
		}
	})
	if err != nil {
		return err
	}
	return upErr
}
