package sim

import (
	"time"

	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
)

// runner stands in for one claim's sandbox.
type runner struct {
	leaseID  model.Serial
	claim    model.ClaimID
	job      *Job
	size     model.Resources
	gpus     []string
	hostList *model.HostList
	task     *execution
	frozen   bool
	borrows  bool
}

// execution is one real run of a task.
type execution struct {
	node     *Node
	starts   uint32
	attempt  model.AttemptID
	try      int
	leaseID  model.Serial
	deadline model.Time
	over     bool
	success  bool
	leaving  bool
	kept     bool // its host was told to keep what it had written
	memory   model.Bytes

	connections int
	served      int64

	result  model.Outcome
	done    time.Duration // of the job's Length, as of doneAt
	doneAt  time.Duration
	saved   time.Duration // of done, in its latest checkpoint
	beganAt time.Duration
	stretch int // counts freezes and thaws, which put off its end
}

// alive reports whether the execution can still do anything. One that sleeps
// past its deadline is killed as it wakes.
func (e *execution) alive() bool {
	n := e.node
	return !e.over && n.up && n.starts == e.starts && (e.deadline == 0 || n.clock() < e.deadline)
}

func (n *Node) stepHost(event host.Event) {
	w := n.w
	if !n.up {
		return
	}
	n.catchUpHost()
	for _, effect := range n.host.Step(n.clock(), traced(n, event)) {
		if !n.survives() {
			return
		}
		if send, is := effect.(host.Send); !is || !send.Report.Renewal {
			w.stirredAt = w.now
		}
		switch e := traced(n, effect).(type) {
		case host.Send:
			to := w.node(e.Report.Claim.Home)
			w.send(n, to, &w.Claims, func() { to.reported(n, e.Report) })
		case host.Publish:
			n.ad = e.Ad
			n.advertise(true)
		case host.Prepare:
			n.prepare(e)
		case host.Regroup:
			n.runners[e.LeaseID].hostList = e.HostList
		case host.Start:
			n.start(n.runners[e.LeaseID], e)
		case host.Extend:
			if task := n.runners[e.LeaseID].task; task != nil && task.deadline != 0 {
				task.deadline = e.Deadline
			}
		case host.Freeze:
			n.freeze(n.runners[e.LeaseID], e.Frozen)
		case host.Warn:
			n.warn(n.runners[e.LeaseID])
		case host.Kill:
			r := n.runners[e.LeaseID]
			task := r.task
			if task == nil { // it has just ended
				break
			}
			task.leaving, task.kept = true, task.kept || e.Keep
			if !w.Sabotage.NoFence {
				n.after(w.upTo(20*time.Millisecond), func() { n.end(r, task, killed(r.job, e.Keep)) })
			}
		case host.Free:
			if r := n.runners[e.LeaseID]; r.task != nil {
				w.broke("%s freed a claim while its task was running", n.ID)
			}
			if n.runners[e.LeaseID].frozen {
				w.frozen--
			}
			n.count(n.runners[e.LeaseID], false)
			delete(n.runners, e.LeaseID)
		case host.Discard:
			if !w.Lean {
				w.checkDiscard(n, e)
			}
		}
	}
	w.checkPause(n)
	n.tick(&n.hostTick, n.host.Wake(), func() { n.stepHost(host.Tick{}) })
}

// killed returns the outcome of a task that its host has killed. One byte stands for what it had written.
func killed(j *Job, keep bool) model.Outcome {
	outcome := model.Outcome{Ending: model.Signalled, Code: model.CodeKilled}
	if keep {
		outcome.Changes.Size, outcome.Remote = 1, j.Outputs
	}
	return outcome
}

func (n *Node) prepare(e host.Prepare) {
	w := n.w
	n.runners[e.LeaseID] = &runner{leaseID: e.LeaseID, claim: e.Claim, job: w.job(e.Job.ID), size: e.Size, borrows: e.Borrows, gpus: e.GPUs}
	n.count(n.runners[e.LeaseID], true)
	w.checkCommitment(n)
	n.after(w.upTo(10*time.Millisecond), func() {
		prepared := host.Prepared{LeaseID: e.LeaseID}
		if !reaches(n, w.node(e.Claim.Home)) {
			prepared.Refusal = model.Refusal{Reason: model.Unreachable, Text: "could not fetch the files"}
		}
		n.stepHost(prepared)
	})
}

func (n *Node) start(r *runner, e host.Start) {
	w, j := n.w, r.job
	task := &execution{node: n, starts: n.starts, attempt: model.AttemptID{Claim: r.claim, N: e.Task.N}, try: e.Task.Try, leaseID: r.leaseID}
	if !w.Sabotage.NoFence {
		task.deadline = e.Deadline
	}
	w.checkStart(n, r, e.Task)
	r.task = task
	j.runs[e.Task.Task] = append(j.runs[e.Task.Task], task)

	if j.onHosts++; j.Started != nil {
		j.Started()
	}
	if j.LastStartedAt = w.now; j.StartedAt == 0 {
		j.StartedAt = w.now
	}
	task.result.Remote, task.beganAt, task.doneAt = j.Outputs, w.now, w.now
	if j.Fails != nil && j.Fails(e.Task.Task, n.ID) {
		task.result.Code = 1
	}
	if j.Service.Enabled() {
		n.listen(r, task)
		if e.Task.Resume != nil {
			task.served = e.Task.Resume.Changes.Size
		}
	} else if e.Task.Resume != nil {
		task.done = time.Duration(e.Task.Resume.Changes.Size)
		task.saved = task.done
	}
	if j.Uses != nil {
		task.memory = j.Uses(e.Task.Task)
	}
	if task.memory > r.size.Memory && j.Uses != nil { // as if nothing were spare
		task.memory = 0
		task.result.Outgrow(r.size.Memory)
	}
	n.proceed(r)
	n.keepSaving(r, task)
	var watch func()
	watch = func() {
		if task.deadline == 0 || task.over {
			return
		}
		if n.clock() >= task.deadline {
			n.end(r, task, model.Outcome{})
		} else {
			n.after(n.until(task.deadline), watch)
		}
	}
	watch()
}

func (n *Node) end(r *runner, task *execution, outcome model.Outcome) {
	if task == nil || task.over {
		return
	}
	if !task.alive() {
		outcome = model.Outcome{Ending: model.Evicted, Code: model.CodeLull}
	}
	n.catchUp(r)
	if !outcome.Success() && !outcome.Saved {
		r.job.Wasted += max(task.done-task.saved, 0)
	}
	outcome.Ran = n.w.now - task.beganAt
	if r.job.Service.Enabled() {
		keepState(task, &outcome)
	}
	task.kept = task.kept && outcome.Changes.Size > 0
	task.over, task.success, r.task = true, outcome.Success(), nil
	if r.job.onHosts--; !task.success && r.job.Stopped != nil {
		r.job.Stopped()
	}
	n.stepHost(host.Finished{LeaseID: r.leaseID, Outcome: outcome})
}
