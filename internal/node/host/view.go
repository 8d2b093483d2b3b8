package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/mirror"
	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// refused is an error that the job's home hears as it is.
type refused model.Refusal

func (r refused) Error() string { return r.Text }

// shows reports whether a job's tasks get a view here.
func (s *Service) shows(job *model.Job) bool {
	return job.Workspace.OnDemand && s.Sandbox.Info().NoView == "" && job.Home.Via() == ""
}

// Ask implements mirror.Home.
func (c *claim) Ask(ctx context.Context, q *filespb.ViewQuery) (*filespb.ViewAnswer, error) {
	q.Job, q.Again = string(c.Job.ID), q.GetBegin() && c.again.Load()
	home := c.home()
	a, err := viewrpc.Ask(ctx, c.s.Pool.Conn(home, rpc.Bulk), q)
	if err == nil && c.isForeign(home) {
		err = c.checkNamed(ctx, home, a)
	}
	return a, err
}

// Fetch implements mirror.Home. A task that waits for a block can't be frozen, so only fetching ahead stands still with the claim.
func (c *claim) Fetch(ctx context.Context, blobs []model.Blob, ahead bool) error {
	var moved model.Transfer
	began, pace := time.Now(), func(ctx context.Context, bytes int) error {
		moved.Bytes += model.Bytes(bytes)
		return c.pace(ctx, bytes, ahead)
	}
	_, _, release, err := c.cache.FetchBundle(ctx, c.s.Pool.Conn(c.home(), rpc.Bulk), wire.ViewScope+string(c.Job.ID), cas.Bundle{Beside: blobs, Pace: pace, Locate: c.locator(true)})
	release()
	moved.Took = time.Since(began)
	if largest := c.fetched.Load(); largest == nil || largest.Bytes < moved.Bytes {
		c.fetched.Store(&moved)
	}
	return err
}

// startWithView gives the claim a runner that shows the job's files on demand.
func (c *claim) startWithView(spec sandbox.Spec) (*sandbox.Runner, model.Manifest, error) {
	ws := &spec.Workspace
	inputs, release, err := c.fetch(c.ctx, cas.Bundle{Manifest: model.Blob{Hash: ws.Inputs.Hash, Size: ws.Inputs.Size}})
	context.AfterFunc(c.ctx, release)
	if err != nil {
		return nil, inputs, err
	}
	argv := c.Job.Command.Argv
	c.viewed = &mirror.Job{
		Workspace: *ws, Home: c, Here: c.own && ws.System != model.ImageSystem,
		Command: model.PathKey(strings.Join(append([]string{ws.Dir}, argv[:min(len(argv), 3)]...), "\x00")),
	}
	spec.Origin = sandbox.Origin{Home: c.Claim.Home, Here: c.viewed.Here || ws.Root != 0 && ws.Root == sensor.Root(), System: ws.System != model.HostSystem, Cache: c.cache.Supplier()}
	c.viewed.StandIn = ws.System == model.PreferredSystem && !c.Job.AtMostOnce() && c.lacksOwnSystem() == nil

	if runner := c.s.Sandbox.Reuse(spec, inputs); runner != nil {
		// Checking what the runner has kept takes a round trip to the origin, and so does asking for the task. A run makes both at once.
		if c.Job.Attached && !c.Job.Gang.Enabled() {
			c.announce()
		}
		begun, err := c.begin(runner.View())
		if err == nil && begun.Away == "" {
			if begun.Remount {
				runner.Remount()
			}
			return runner, inputs, nil
		}
		if _, denied := errors.AsType[refused](err); denied {
			runner.Release()
			return nil, inputs, err
		}
		_ = runner.Close()
	}
	spec.View = mirror.New(c.cache, c.s.local, ws, inputs)
	begun, err := c.begin(spec.View)
	if err != nil {
		return nil, inputs, err
	}
	if begun.Away != "" {
		if ws.Live || ws.System != model.HostSystem && (ws.System != model.PreferredSystem || c.lacksOwnSystem() != nil) {
			return nil, inputs, refused{Reason: model.AwaitsOrigin, Text: "waits for the job's files, as " + begun.Away}
		}
		spec.Origin.System = false
	}
	c.viewed.StandIn = c.viewed.StandIn && spec.Origin.System
	runner, err := c.s.Sandbox.Start(c.ctx, spec)
	return runner, inputs, err
}

// lacksOwnSystem says why this host's system could not stand in for the origin's, or returns nil.
func (c *claim) lacksOwnSystem() *sandbox.Lack {
	ws := c.spec.Workspace
	ws.System = model.HostSystem
	return c.s.Sandbox.Lacks(ws, c.Job.Command.Argv, c.Job.Command.Getenv("PATH"))
}

func (c *claim) begin(view *mirror.Mirror) (mirror.Begun, error) {
	begun, err := view.Begin(c.ctx, c.viewed)
	if err == nil && begun.Denied != "" {
		err = outOfReach(begun.Denied)
	}
	return begun, err
}

func outOfReach(denial string) refused {
	return refused{Reason: model.OutOfReach, Text: "may not run it: " + wire.Text(denial)}
}

// opened returns the files that a batch's task has opened, or nil if its outputs may come from others too:
// from what other hosts or an earlier attempt read, or from the file that describes the job.
func (c *claim) opened(task *sandbox.Task) manifest.Opened {
	job := c.Job
	if c.viewed == nil || job.Attached || job.Workspace.Live || job.Gang.Enabled() || task.Restore != nil || job.Command.Script != nil || job.Command.Condor != "" {
		return nil
	}
	return c.runner.View().Opened()
}

// renewView shows each task of a live job the files as they are when it starts.
func (c *claim) renewView(as model.Assignment) error {
	c.again.Store(c.Job.Command.Script != nil && as.Try > 1)
	fresh := !c.used && !c.Job.Workspace.InTurn && !c.again.Load()
	if c.used = true; c.viewed == nil || !c.Job.Workspace.Live || fresh {
		return nil
	}
	begun, err := c.begin(c.runner.View())
	switch {
	case begun.Away != "":
		return refused{Reason: model.AwaitsOrigin, Text: "waits for the job's files, as " + begun.Away}
	case errors.Is(err, mirror.ErrStale):
		return refused{Reason: model.Lapsed, Text: "starts afresh, as its tasks have looked at very many files"}
	case begun.Remount:
		c.runner.Remount()
	}
	return err
}

// serveRenewals lets a run ask to see its files anew, until end, which may be called twice.
func (c *claim) serveRenewals() (end func(), err error) {
	if !c.Job.Attached {
		return func() {}, nil
	}
	return c.runner.ServeRenewals(func(ctx context.Context) bool {
		a, err := c.Ask(ctx, &filespb.ViewQuery{CheckCopy: true})
		return err == nil && !a.GetOutdated()
	})
}

// viewFault returns why the task that has just ended may not have seen its files, or nil.
func (c *claim) viewFault() *mirror.Fault {
	if c.viewed == nil {
		return nil
	}
	return c.runner.View().TakeFault()
}

// faulted returns how an attempt ends that could not have a file. Whatever came of it is dropped.
func (c *claim) faulted(fault *mirror.Fault, was *model.Outcome) corehost.Finished {
	f := corehost.Finished{LeaseID: c.LeaseID, Outcome: model.Outcome{Ending: model.Faulted, Code: model.CodeLull, Ran: was.Ran, CPU: was.CPU, PeakMemory: was.PeakMemory}}
	text := fmt.Sprintf("the task was stopped, as it could not have %s: %v", fault.Path, fault.Err)
	switch refusal := refusalFor(fault.Err); {
	case fault.Kind == mirror.Beyond:
		text, f.Refusal = fault.Err.Error(), model.Refusal(outOfReach(fault.Err.Error()))
	case fault.Kind == mirror.SystemAway:
		f.Refusal = model.Refusal{Reason: model.Lapsed, Text: "starts again with its own system, as " + fault.Err.Error()}
	case fault.Kind == mirror.Changed && model.InPackages(fault.Path):
		text = fault.Path + " was replaced while the task was using it, so the task was stopped; run it again"
		f.Refusal = model.Refusal{Reason: model.Lapsed, Text: "starts again, as " + fault.Path + " has been replaced"}
	case fault.Kind == mirror.Changed && c.Job.Workspace.Live:
		text = fault.Path + " changed while the task was reading it, so the task was stopped; run it again when that is at rest, or on a copy"
	case fault.Kind == mirror.Changed:
		text = fault.Path + " has changed since the job first read it, so the task was stopped; `lull retry` reads it anew, and --in fixes it at submission"
	case refusal.Reason == model.NoDisk || refusal.Reason == model.Mending:
		f.Refusal = refusal
	}
	f.Outcome.Text = wire.Text(text)
	if f.Refusal.Reason != model.Accepted && !c.Job.AtMostOnce() {
		f.Outcome.Ending, f.Outcome.Text = model.Evicted, f.Refusal.Text
	}
	// The view is of no more use, so the claim must end.
	f.Refusal = cmp.Or(f.Refusal, model.Refusal{Reason: model.Lapsed, Text: "starts afresh"})
	return f
}

// explainFiles adds to an outcome what its task was kept from seeing. A batch's log tells of it when it matters.
func (c *claim) explainFiles(o *model.Outcome) {
	away, failed := false, o.Ending == model.Exited && o.Code != 0
	if c.viewed != nil {
		o.Withheld, away = c.runner.View().Withheld()
	}
	if c.Job.Attached {
		return
	}
	switch log, missed := c.logs[1].w, model.Missed(o.Withheld, failed); {
	case away:
		fmt.Fprintf(log, "lull: %s looked absent, as the machine where the job was submitted was out of reach\n", strings.Join(o.Withheld, ", "))
	case len(missed) > 0:
		fmt.Fprintln(log, "lull:", model.WithheldNotice(missed))
	case failed && c.viewed == nil && c.Job.Workspace.OnDemand:
		fmt.Fprintln(log, "lull: this task's host", model.CopyText(c.Job.Home.Via() != ""))
	}
	o.Withheld = nil
}

// explainFifos says that the fifos which a task left don't come back.
func (c *claim) explainFifos(o *model.Outcome) {
	fifos := c.runner.Fifos()
	if len(fifos) == 0 {
		return
	}
	left := fmt.Sprintf("the fifo %q", slices.Min(fifos))
	if len(fifos) > 1 {
		left += fmt.Sprintf(" and %d more", len(fifos)-1)
	}
	line := fmt.Sprintf("the task left %s, but fifos don't come back; use mkfifo here if you need one", left)
	if c.Job.Attached {
		o.Dropped = line
	} else {
		fmt.Fprintln(c.logs[1].w, "lull:", line)
	}
}

// askForCopy has a run's inputs captured, for a host that can't show a view.
func (c *claim) askForCopy() (inputs model.Blob, err error) {
	a, err := c.Ask(c.ctx, &filespb.ViewQuery{Copy: true})
	copy(inputs.Hash[:], a.GetInputsHash())
	inputs.Size = a.GetInputsSize()
	return inputs, err
}
