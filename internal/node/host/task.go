package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/mirror"
	"github.com/lullpool/lull/internal/sandbox"
)

func (c *claim) task(as model.Assignment) sandbox.Task {
	command := &c.Job.Command
	index, item := command.Task(as)
	task := sandbox.Task{
		// Tools that call sbatch may put a job's input in place only afterwards, while the job polls for it.
		Relook: c.isLiveScript(),
		Argv:   command.Argv, Limit: command.Time, Ulimits: command.Ulimits,
		Env: append(c.env, "LULL_TASK="+strconv.FormatInt(index, 10), "LULL_ATTEMPT="+strconv.Itoa(as.Try)),
	}
	if command.HasItems() {
		task.Argv, task.Env = model.Expand(command.Argv, item), append(task.Env, "LULL_ITEM="+item)
	}
	return task
}

func (c *claim) run(as model.Assignment) corehost.Finished {
	task := c.task(as)
	member, err := c.joinGang(as, &task)
	if err != nil {
		return c.broken(model.Returned, err)
	}
	defer member.retire()
	var checkpointer *checkpointer
	if c.Job.Command.Checkpoint.Enabled() && !c.Job.Attached {
		checkpointer = c.newCheckpointer(as, &task)
		defer checkpointer.close()
	}
	if c.Job.RequeuesByCheckpoint() {
		c.mu.Lock()
		defer c.warn() // frees the context
		c.mu.Unlock()
	}
	release, err := c.restore(as.Resume, &task)
	restored := sync.OnceFunc(release)
	defer restored()
	if errors.Is(err, context.Canceled) {
		return corehost.Finished{LeaseID: c.LeaseID, Outcome: model.Outcome{Ending: model.Returned}}
	} else if err != nil {
		return c.broken(model.Returned, err)
	}
	script, err := c.serveScript(as)
	if err != nil {
		return c.broken(model.Returned, err)
	}
	defer script.close()
	defer c.allowCallbacks()()
	endRenewals, err := c.serveRenewals()
	if err != nil {
		return c.broken(model.Returned, err)
	}
	defer endRenewals()
	var streams *streams
	if c.Job.Attached {
		if streams, err = c.attach(as.Task, &task); err != nil {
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
		streams.begin(process, func() { c.kill(false) })
	}
	if err != nil {
		return c.broken(model.Returned, err)
	}
	restored()
	checkpointer.tend(process, began)
	member.tend(process)
	exit, err := process.Wait()
	endRenewals() // before its changes are compared with what it saw
	checkpointer.stop()
	verdict := script.close()
	c.readRequests(c.runner)
	fault := c.viewFault()
	if fault != nil { // whatever it made of that is no result
		exit.Code, exit.Signal, exit.StartError = 0, int(unix.SIGKILL), ""
	}
	if fault != nil && fault.Kind == mirror.Interrupted {
		fault = nil
	}
	outcome := outcomeOf(exit, task.Limit, c.Job.Needs.Memory)
	if outcome.Success() && script != nil && script.unfinished.Load() {
		outcome.Code, outcome.Text = model.CodeLull, "the script asked to be requeued, which its job doesn't allow"
	}
	outcome.Ran = time.Since(began)
	c.packer.Ran(began, outcome.Ran)
	c.packer.Opened(c.opened(&task))
	if cut := c.endsWithHost(&outcome); cut && checkpointer != nil {
		checkpointer.signalled = true
	} else if cut {
		outcome.Ending = model.Evicted
	}
	c.mu.Lock()
	c.process = nil
	awaited := c.Job.Attached || (c.Job.Command.Script != nil || c.Job.Command.Condor != "") && c.Job.Needs.Memory > 0 // a script's output is a file, and this attempt has failed
	stopped := exit.Expired || exit.OutOfMemory && !awaited || c.killed && outcome.Ending != model.Exited || outcome.Ending == model.Evicted
	if c.fault != "" && outcome.Ending == model.Signalled {
		outcome.Ending, outcome.Code, outcome.Text, stopped = model.Faulted, model.CodeLull, c.fault, true
	}
	if outcome.Ending == model.Exited && outcome.Code != 0 {
		outcome.Text = cmp.Or(outcome.Text, c.reason)
	}
	c.fault, c.reason = "", ""
	keeps := c.keeps
	c.mu.Unlock()
	if streams != nil {
		streams.finish(stopped)
		streams.link.CloseSend()
	}
	if err != nil {
		return c.broken(model.Evicted, err)
	}
	packer, unwanted := c.packer, ""
	packer.Shared(script.sharedSoFar())
	outcome.Grown = script.finishOutputs(outcome.Success() && verdict == model.Exited)
	if verdict != model.Exited && outcome.Ending != model.Faulted {
		stopped = false
		if c.overrule(&outcome, verdict); outcome.Saved {
			packer = c.wholePacker
		}
	} else if checkpointer != nil {
		checkpointer.judge(exit, &outcome)
		if outcome.Saved {
			packer = c.wholePacker
		} else if !checkpointer.returns {
			unwanted = checkpointer.path
		}
		stopped = !outcome.Saved && (stopped || outcome.Ending == model.Evicted || outcome.Unvouched)
	}
	if (!stopped || keeps) && fault == nil {
		err = c.collect(packer, unwanted, as, &outcome)
	}
	if errors.Is(err, cas.ErrNoSpace) && c.yieldLogs() { // a task's files matter more than its logs
		err = c.collect(packer, unwanted, as, &outcome)
	}
	finished := corehost.Finished{LeaseID: c.LeaseID, Outcome: outcome}
	if fault = cmp.Or(fault, c.viewFault()); fault != nil && !stopped {
		finished = c.faulted(fault, &outcome)
	} else if fault != nil {
		finished.Outcome.Changes, finished.Outcome.Saved = model.Blob{}, false
	} else if err != nil && !c.Job.AtMostOnce() && !keeps && c.crowdedOut(err) {
		finished = c.broken(model.Evicted, err)
		finished.Outcome.Text, finished.Outcome.Ran, finished.Outcome.CPU = finished.Refusal.Text, outcome.Ran, outcome.CPU
	} else if err != nil {
		finished.Outcome.Fault(fmt.Sprintf("its host could not keep its files, so none came back: %v", err))
	}
	c.explainFiles(&finished.Outcome)
	c.explainFifos(&finished.Outcome)
	c.explainNetwork(&finished.Outcome)
	if streams == nil {
		c.takeLogs(as.N, &finished.Outcome)
	}
	return finished
}

func (c *claim) broken(ending model.Ending, err error) corehost.Finished {
	c.s.Log.Warn("could not run a task", "job", c.Job.ID, "error", err)
	return corehost.Finished{LeaseID: c.LeaseID, Refusal: refusalFor(err),
		Outcome: model.Outcome{Ending: ending, Code: model.CodeLull, Text: fmt.Sprintf("lost its sandbox (%v)", err)}}
}

// spawn starts a task, and catches up with a kill or a renewal that came meanwhile.
func (c *claim) spawn(task sandbox.Task) (*sandbox.Process, error) {
	c.cpuBefore.Store(int64(c.runner.Usage().CPU))
	c.mu.Lock()
	task.Deadline = c.deadline
	c.mu.Unlock()
	var resumed model.Manifest
	if task.Restore != nil {
		resumed = task.Restore.Changes
	}
	if c.wholePacker != nil {
		c.packer.Resuming(resumed)
		c.wholePacker.Resuming(resumed)
	}
	process, err := c.runner.Run(task)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.process = process
	if c.killed {
		process.Kill()
	} else if c.deadline != task.Deadline {
		c.runner.Extend(c.deadline)
	}
	return process, nil
}

func outcomeOf(exit sandbox.Exit, limit time.Duration, memory model.Bytes) model.Outcome {
	o := model.Outcome{Code: exit.Code, Text: exit.StartError, CPU: exit.CPU, PeakMemory: model.Bytes(exit.PeakMemory)}
	switch {
	case exit.Expired:
		o.Ending, o.Code, o.Text = model.Evicted, model.CodeLull, "lost touch with the job's home"
	case exit.Sacrificed:
		o.Ending, o.Code, o.Text = model.Evicted, model.CodeLull, "ran out of memory, through no fault of the task's"
	case exit.OutOfMemory:
		o.Outgrow(cmp.Or(memory, o.PeakMemory))
	case exit.TimedOut:
		o.Ending, o.Code = model.TimedOut, model.CodeTimedOut
		o.Text = fmt.Sprintf("the task was stopped at its time limit of %v; give it a longer --time", limit)
	case exit.Signal != 0:
		o.Ending, o.Code = model.Signalled, 128+exit.Signal
	}
	if exit.HitPids && o.Text == "" && o.Code != 0 {
		o.Text = "the task reached its host's limit on processes and threads"
	}
	return o
}

// collect adds what the task changed to its outcome, but for one path if that is given.
func (c *claim) collect(packer *deliver.Packer, unwanted string, as model.Assignment, outcome *model.Outcome) (err error) {
	err = c.runner.Changes(func(change sandbox.Change) error {
		if unwanted != "" && model.Within(change.Entry.Path, unwanted) || c.mayBeTidying(as, change.Entry) {
			return nil
		}
		return packer.Add(change.Entry, change.Open)
	})
	if err != nil {
		packer.Discard()
		return err
	}
	changes, complete, release, err := packer.Finish()
	if err != nil {
		return err
	}
	outcome.Changes, outcome.Remote = changes, outcome.Remote || !complete
	if complete {
		release()
	} else {
		c.s.keep(c, as.N, release)
	}
	return nil
}

// isLiveScript is true of sbatch's jobs, whose tools count on a cluster's shared disk and open network.
func (c *claim) isLiveScript() bool { return c.Job.Workspace.Live && c.Job.Command.Script != nil }

// mayBeTidying reports whether a change may be no deletion of the job's. A script's other hosts end by removing the new files that
// its first host has too, and in a live view those include any that the user has made meanwhile. What a step really deleted comes from the first host.
func (c *claim) mayBeTidying(as model.Assignment, e model.Entry) bool {
	return e.Kind == model.Deleted && c.isLiveScript() && c.Job.Gang.Enabled() && as.Task > 0 && model.Within(e.Path, c.Job.Workspace.Dir)
}
