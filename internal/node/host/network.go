package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox"
)

// joinNetwork connects a parallel job's task to the others, before it starts.
func (c *claim) joinNetwork(list *model.HostList, task int) error {
	if c.Job.Gang.Elastic && c.network == model.PrivateNetwork {
		// A worker's master may be any program anywhere, so the port in the list of members must lead to it.
		go c.runner.Forward(c.ctx, c.port)
		return nil
	}
	c.freePort()
	switch why := c.s.Sandbox.Info().NoPrivate; {
	case c.network == model.NoNetwork:
		return nil
	case c.carrier != nil && list.Private && c.carrier.task == task: // the gang starts again
		c.carrier.list.Store(list)
		return nil
	case c.carrier != nil:
		return refused{Reason: model.Lapsed, Text: "starts afresh, for its new place in the gang"}
	case !list.Private && c.network == model.PrivateNetwork && !c.owners:
		return errors.New("its home took it to give guests its own network")
	case !list.Private:
		return nil
	case task >= len(list.Members):
		return errors.New("its home left a gap in the gang")
	case why != "":
		return refused{Reason: model.NoSandbox, Text: "can't give the private network that the gang's other hosts are on: " + why}
	}
	ctx, end := context.WithCancel(c.s.ctx)
	context.AfterFunc(c.ctx, func() { time.AfterFunc(model.Linger, end) })
	k := &carrier{ctx: ctx, claim: c, runner: c.runner, task: task, routes: map[int]chan []byte{}}
	k.list.Store(list)
	if err := c.runner.Connect(sandbox.Gang{Task: task, Names: hostNames(list), Send: k.send}); err != nil {
		return err
	}
	c.s.mu.Lock()
	defer c.s.mu.Unlock()
	c.carrier, c.s.carriers = k, append(c.s.carriers, k)
	context.AfterFunc(ctx, func() {
		c.s.mu.Lock()
		defer c.s.mu.Unlock()
		c.s.carriers = slices.DeleteFunc(c.s.carriers, func(other *carrier) bool { return other == k })
	})
	c.s.wakeWaiters()
	return nil
}

// connectServer gives a service what it may have of the machine's own network, though it runs in another.
func (c *claim) connectServer() (end func()) {
	if c.network == model.PrivateNetwork && c.opensPort {
		go c.runner.ForwardPool(c.ctx, c.port, c.s.Members.HasMemberAt)
	} else {
		c.freePort()
	}
	if c.network == model.HostNetwork || !c.callsHost {
		return func() {}
	}
	return c.runner.ShowHostPorts(c.portNumber())
}

// allowCallbacks lets the pool's machines call a live script, as a cluster's can, once it has called one of them.
func (c *claim) allowCallbacks() (end func()) {
	if !c.isLiveScript() || c.Job.Gang.Enabled() || c.network != model.PrivateNetwork {
		return func() {}
	}
	log := c.logs[1].w
	own, _ := netip.ParseAddr(c.s.Members.Addresses([]model.NodeID{c.s.Pool.Self().ID, c.Claim.Home})[0]) // it may have none
	return c.runner.AllowCallbacks(own, c.s.Members.HasMemberAt, func(port int) {
		go fmt.Fprintf(log, "lull: port %d is in use on %s, so other machines can't call this job there; requeue it if they must\n", port, c.s.Pool.Self().Name)
	})
}

// hostNames returns the members' names by task, with a dash for what a host name can't have.
func hostNames(list *model.HostList) []string {
	const longest = 64
	names := make([]string, len(list.Members))
	for task := range names {
		name := "unnamed"
		if i := list.Find(task); i >= 0 && list.Members[i].Name != "" {
			name = list.Members[i].Name
		}
		names[task] = strings.Map(func(r rune) rune {
			if r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '.' && r != '_' {
				return '-'
			}
			return r
		}, name[:min(len(name), longest)])
	}
	return names
}

// explainNetwork tells a task that has failed that it had no network, unless it asked for that.
func (c *claim) explainNetwork(o *model.Outcome) {
	if c.network != model.NoNetwork || c.Job.Workspace.Offline || o.Ending != model.Exited || o.Code == 0 || o.Text != "" {
		return
	}
	name := c.s.Pool.Self().Name
	why := "can't give guests a private one (`lull doctor` there says what would help)"
	if c.networkByChoice {
		why = "gives guests none"
	}
	o.Text = fmt.Sprintf("the task had no network, as %s %s; if it needs one, add --not-on %[1]s", name, why)
	if !c.Job.Attached {
		fmt.Fprintln(c.logs[1].w, "lull:", o.Text)
	}
}
