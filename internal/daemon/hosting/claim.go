package hosting

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files"
	"github.com/lullpool/lull/internal/sandbox"
)

// claim is the goroutine that stages one claim and runs its tasks.
type claim struct {
	host.Prepare
	s      *Service
	ctx    context.Context
	cancel context.CancelFunc
	tasks  chan model.Assignment // the core starts one at a time

	env    []string
	packer *files.Packer
	logs   logs // unless the job is attached

	peeking sync.Mutex
	attempt uint64 // whose output is in logs

	mu       sync.Mutex
	runner   *sandbox.Runner
	process  *sandbox.Process
	killed   bool
	fault    string // why the host killed it, if that is the task's own failure
	deadline model.Time
}

func (s *Service) newClaim(p host.Prepare) *claim {
	c := &claim{Prepare: p, s: s, tasks: make(chan model.Assignment, 1), env: environment(p, s.terms.Offer.Name)}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	go c.serve()
	return c
}

// threadCounts keep libraries from starting a thread for each of the host's cores.
var threadCounts = []string{
	"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS",
	"VECLIB_MAXIMUM_THREADS", "JULIA_NUM_THREADS", "RAYON_NUM_THREADS",
}

func environment(p host.Prepare, node string) []string {
	cpus := strconv.Itoa(max(p.Size.CPUs, 1))
	env := append(slices.Clip(p.Job.Command.Env), "LULL_NODE="+node, "LULL_JOB="+string(p.Job.ID), "LULL_CPUS="+cpus)
	for _, name := range threadCounts {
		if p.Job.Command.Getenv(name) == "" {
			env = append(env, name+"="+cpus)
		}
	}
	return slices.Clip(env)
}

func (c *claim) serve() {
	if err := c.prepare(); err != nil {
		if c.ctx.Err() == nil {
			c.s.Log.Warn("could not prepare a claim", "job", c.Job.ID, "error", err)
		}
		c.s.step(host.Prepared{Grant: c.Grant, Refusal: refusalFor(err)})
		return
	}
	defer c.runner.Release()
	if !c.Job.Attached {
		var err error
		if c.logs, err = newLogs(c.s.Scratch); err != nil {
			c.s.step(host.Prepared{Grant: c.Grant, Refusal: refusalFor(err)})
			return
		}
		defer c.logs[0].close()
		defer c.logs[1].close()
	}
	c.s.step(host.Prepared{Grant: c.Grant})
	for {
		select {
		case <-c.ctx.Done():
			return
		case task := <-c.tasks:
			c.s.step(c.run(task))
		}
	}
}

func (c *claim) prepare() error {
	spec := sandbox.Spec{User: c.Job.User, Workspace: c.Job.Workspace}
	var err error
	if spec.Ignored, err = files.Ignorer(spec.Workspace); err != nil {
		return err
	}
	if spec.Tree, err = c.s.stage(c.ctx, c.Claim.Home, c.Job); err != nil {
		return err
	}
	var inputs model.Manifest
	if spec.Tree != nil {
		defer spec.Tree.Release()
		inputs = spec.Tree.Manifest()
	}
	c.packer = files.NewPacker(c.s.Cache, inputs)
	c.packer.Appending(spec.Workspace.Append)
	runner, err := c.s.Sandbox.Start(c.ctx, spec)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runner = runner
	return err
}

func (c *claim) start(e host.Start) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.killed, c.deadline = false, e.Deadline
	c.tasks <- e.Task
}

func (c *claim) extend(deadline model.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.deadline = deadline; c.process != nil {
		c.runner.Extend(deadline)
	}
}

func (c *claim) kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.killed = true; c.process != nil {
		c.process.Kill()
	}
}

func (c *claim) task(as model.Assignment) sandbox.Task {
	command := &c.Job.Command
	index, item := command.Task(as)
	task := sandbox.Task{
		Argv: command.Argv, Limit: command.Time,
		Env: append(c.env, "LULL_TASK="+strconv.FormatInt(index, 10), "LULL_ATTEMPT="+strconv.Itoa(as.Try)),
	}
	if command.HasItems() {
		task.Argv, task.Env = model.Expand(command.Argv, item), append(task.Env, "LULL_ITEM="+item)
	}
	return task
}

func (c *claim) run(as model.Assignment) host.Finished {
	task := c.task(as)
	var streams *streams
	if c.Job.Attached {
		var err error
		if streams, err = c.attach(&task); err != nil {
			return c.broken(model.Returned, err)
		}
	} else {
		task.Stdout, task.Stderr = c.logs[0].w, c.logs[1].w
		c.peeking.Lock()
		c.attempt = as.N
		c.peeking.Unlock()
	}
	began := time.Now()
	process, err := c.spawn(task)
	if streams != nil && err != nil {
		streams.abandon()
	} else if streams != nil {
		streams.begin(process)
	}
	if err != nil {
		return c.broken(model.Returned, err)
	}
	exit, err := process.Wait()
	outcome := outcomeOf(exit, task.Limit)
	outcome.Ran = time.Since(began)
	c.mu.Lock()
	c.process = nil
	stopped := exit.Expired || c.killed && outcome.Ending != model.Exited
	if c.fault != "" && outcome.Ending == model.Signalled {
		outcome.Ending, outcome.Code, outcome.Text, stopped = model.Faulted, model.CodeLull, c.fault, true
	}
	c.fault = ""
	c.mu.Unlock()
	if streams != nil {
		streams.finish(stopped)
	}
	if err != nil {
		return c.broken(model.Evicted, err)
	}
	if streams == nil {
		err = c.takeLogs(as.N, &outcome)
	}
	if err == nil && !stopped {
		err = c.collect(as, &outcome)
	}
	if err != nil {
		outcome.Fault(fmt.Sprintf("its host could not keep its files, so none came back: %v", err))
	}
	return host.Finished{Grant: c.Grant, Outcome: outcome}
}

func (c *claim) broken(ending model.Ending, err error) host.Finished {
	c.s.Log.Warn("could not run a task", "job", c.Job.ID, "error", err)
	return host.Finished{Grant: c.Grant, Refusal: refusalFor(err),
		Outcome: model.Outcome{Ending: ending, Code: model.CodeLull, Text: fmt.Sprintf("lost its sandbox (%v)", err)}}
}

// spawn starts a task, and catches up with a kill or a renewal that came meanwhile.
func (c *claim) spawn(task sandbox.Task) (*sandbox.Process, error) {
	c.mu.Lock()
	task.Deadline = c.deadline
	c.mu.Unlock()
	process, err := c.runner.Run(task)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process = process; c.killed {
		process.Kill()
	} else if c.deadline != task.Deadline {
		c.runner.Extend(c.deadline)
	}
	return process, nil
}

func outcomeOf(exit sandbox.Exit, limit time.Duration) model.Outcome {
	o := model.Outcome{Code: exit.Code, Text: exit.StartError, CPU: exit.CPU, PeakMemory: model.Bytes(exit.PeakMemory)}
	switch {
	case exit.Expired:
		o.Ending, o.Code, o.Text = model.Evicted, model.CodeLull, "lost touch with the job's home"
	case exit.TimedOut:
		o.Ending, o.Code = model.TimedOut, model.CodeTimedOut
		o.Text = fmt.Sprintf("the task was stopped at its time limit of %v; give it a longer --time", limit)
	case exit.Signal != 0:
		o.Ending, o.Code = model.Signalled, 128+exit.Signal
	}
	return o
}

// collect adds what the task changed to its outcome.
func (c *claim) collect(as model.Assignment, outcome *model.Outcome) (err error) {
	outcome.Stray, err = c.runner.Changes(func(change sandbox.Change) error { return c.packer.Add(change.Entry, change.Open) })
	if err != nil {
		c.packer.Discard()
		return err
	}
	changes, complete, release, err := c.packer.Finish()
	if err != nil {
		return err
	}
	if outcome.Changes, outcome.Remote = changes, outcome.Remote || !complete; complete {
		release()
	} else {
		c.s.keep(c, as.N, release)
	}
	return nil
}
