package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A restart is how a node is upgraded, so every call that it makes before the old daemon
// exits must be one that the previous release knows by the same name.

const (
	// restartDrain is how long a restart waits for tasks, unless it is told otherwise.
	restartDrain = 10 * time.Minute
	// restartPoll is how often it looks at the work that the node has on other hosts.
	restartPoll = 250 * time.Millisecond
)

func restartCommand() *cobra.Command {
	limit := restartDrain
	command := &cobra.Command{
		Use: "restart", Short: "Drain this machine's node, and start it again with this version", Args: cobra.NoArgs,
		Long: `Drain this machine's node, and start it again with this version.

If this version has a new protocol, it first waits for the tasks that the node's
jobs have on other hosts, and stops its services there, which keeps their state.

A node that is down stays down, one that a command started goes on lending
nothing, and one that systemd runs is started by systemd.`,
		Example: "  lull restart\n  sudo lull restart --timeout 2h",
	}
	command.RunE = ifRunning("the node is down, and stays so until `lull up`", func(_ context.Context, c *client.Client) error {
		return restart(command.Context(), c, limit) // a context whose calls don't advise a restart
	})
	flagOf(command.Flags(), &limit, positiveDuration, "timeout", "DURATION", "evict the tasks that still run after this long (default "+model.Brief(restartDrain)+")")
	return command
}

func restart(ctx context.Context, old *client.Client, limit time.Duration) error {
	list, err := old.Nodes(ctx, &pb.Empty{})
	if err != nil {
		return err
	}
	self := selfIn(list.GetNodes())
	service := unitOf(old.Dir)
	supervised := service.is(ctx, "active")
	if changesProtocol(self) {
		err = drainForNewProtocol(ctx, old, self, limit)
	} else {
		err = drainFor(ctx, old, &pb.DownRequest{Drain: true, KeepJobs: self.GetProtocol() == model.Protocol}, limit)
	}
	if err != nil {
		return err
	}
	if supervised {
		service.start(ctx)
	}
	if !list.GetOnDemandMember() && self.GetAddress() != "" {
		return new(upFlags).background(ctx, old.Dir)
	}
	c, err := client.Ensure(old.Dir) // its batches go on
	if err != nil {
		return err
	}
	defer c.Close()
	if !list.GetOnDemandMember() {
		notice("the private node has restarted")
	} else if _, err = c.Nodes(ctx, &pb.Empty{}); err == nil { // any call makes it rejoin
		notice("the node has restarted, and lends nothing until `lull up`")
	}
	return err
}

func selfIn(nodes []*pb.NodeInfo) *pb.NodeInfo {
	if i := slices.IndexFunc(nodes, (*pb.NodeInfo).GetSelf); i >= 0 {
		return nodes[i]
	}
	return nil
}

// changesProtocol reports whether this version won't be able to talk to the running node's pool.
func changesProtocol(self *pb.NodeInfo) bool {
	return self.GetProtocol() != model.Protocol && self.GetAddress() != ""
}

// drainForNewProtocol stops a node whose next daemon won't be able to talk to its present
// hosts. What they hold of its jobs must come back first.
func drainForNewProtocol(ctx context.Context, c *client.Client, self *pb.NodeInfo, limit time.Duration) error {
	if err := awaitTasksElsewhere(ctx, c, self, limit); err != nil {
		return err
	}
	if err := stopServicesElsewhere(ctx, c, self); err != nil {
		return fmt.Errorf("%w, or restart anyway with `lull down` and `lull up`", err)
	}
	defer keepServicesStopped(ctx, c, self)()
	return drainFor(ctx, c, &pb.DownRequest{Drain: true}, limit)
}

// keepServicesStopped is for while the node drains, when a connection may start a service again.
func keepServicesStopped(ctx context.Context, c *client.Client, self *pb.NodeInfo) (end func()) {
	draining, drained := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for pause(draining, restartPoll) == nil {
			_ = stopServicesElsewhere(draining, c, self) // it fails once the daemon has gone
		}
	})
	return func() {
		drained()
		watcher.Wait()
	}
}

// awaitTasksElsewhere waits, up to the limit, until none of the node's jobs has a task on another host.
func awaitTasksElsewhere(ctx context.Context, c *client.Client, self *pb.NodeInfo, limit time.Duration) error {
	for began, told := time.Now(), false; ; told = true {
		if running, err := hasTasksElsewhere(ctx, c, self); err != nil {
			notice("can't tell whether tasks run on other hosts (%v); any that do will be run again", client.Explain(err))
			return ctx.Err()
		} else if !running {
			return nil
		}
		if time.Since(began) >= limit {
			notice("tasks still run on other hosts after %s, so they will be run again, and any with --once will fail", model.Brief(limit))
			return nil
		}
		if !told {
			notice("waiting up to %s for running tasks to finish on other hosts, which this version can't talk to; this node's jobs start their queued ones meanwhile; Ctrl-C calls this off", model.Brief(limit))
		}
		if err := pause(ctx, restartPoll); err != nil {
			return err
		}
	}
}

func hasTasksElsewhere(ctx context.Context, c *client.Client, self *pb.NodeInfo) (found bool, err error) {
	jobs, err := c.Jobs().List(ctx, &pb.JobRef{})
	err = wire.Receive(jobs, err, func(job *pb.JobStatus) error {
		if found || job.GetRunning() == 0 || job.GetHome() != self.GetName() {
			return nil
		}
		page, err := c.Jobs().Browse(ctx, &pb.BrowseRequest{Job: &pb.JobRef{Id: job.GetId()}, State: new(uint32(model.Running)), Limit: job.GetRunning()})
		here := slices.DeleteFunc(page.GetTasks(), func(task *pb.TaskInfo) bool { return task.GetNode() != self.GetName() })
		found = len(here) < int(job.GetRunning()) // which counts those whose results are on their way
		return err
	})
	return found, err
}

// stopServicesElsewhere brings back the state of the node's services that run on other hosts.
// The error is of the first that it can't stop.
func stopServicesElsewhere(ctx context.Context, c *client.Client, self *pb.NodeInfo) (failure error) {
	names, _, err := c.List(ctx, "/", nil)
	if err != nil {
		return err
	}
	for _, named := range names {
		if !named.GetService() || named.GetHomeId() != self.GetId() || named.GetState() == "asleep" || named.GetNodeId() == self.GetId() {
			continue
		}
		name := wire.Text(named.GetName())
		if _, err := c.Steer(ctx, name, false, ""); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("can't stop the service %s, which would lose its latest state (%w); have its user run `lull service stop %[1]s`",
				name, client.Explain(err)))
			continue
		}
		notice("the service %s is stopped, and its state is kept", name)
	}
	return failure
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
