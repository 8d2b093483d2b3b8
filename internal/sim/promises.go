package sim

import (
	"fmt"
	"slices"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
)

// The checks use what really happened on the hosts and what is really on the
// homes' disks, never what the core believes.

func (w *World) checkCommitment(n *Node) {
	sum := n.committed
	if n.choosy > 0 {
		w.checkCompany(n)
	}
	exceeds := func(sum, limit model.Resources) bool { return sum.CPUs > limit.CPUs || sum.Memory > limit.Memory }
	if !exceeds(sum, n.offer.Lent) {
		return
	}
	for _, guest := range n.host.Guests() {
		if guest.Squeezed && guest.Job.Attached && guest.Job.Needs.Memory == 0 {
			sum = sum.Minus(guest.Size)
		}
	}
	if exceeds(sum, n.offer.Lent) {
		w.broke("%s has granted %v of %v", n.ID, sum, n.offer.Lent)
	}
}

// commitment sums up a node's runners.
type commitment struct {
	committed model.Resources
	choosy    int // those that can't share a host, or a GPU, with just any other
}

func (c *commitment) count(r *runner, comes bool) {
	change, one := model.Resources.Plus, 1
	if !comes {
		change, one = model.Resources.Minus, -1
	}
	if !r.borrows { // its room counts as its grant's
		c.committed = change(c.committed, r.size)
	}
	if r.job.Needs.Exclusive || r.job.Gang.Elastic || len(r.job.Needs.Apart)+len(r.gpus) > 0 {
		c.choosy += one
	}
}

func (w *World) checkCompany(n *Node) {
	given := map[string]bool{}
	for _, r := range n.runners {
		for _, other := range n.runners {
			if other != r && !other.borrows && (r.job.Needs.Exclusive || r.job.Gang.Elastic && other.job.Gang.Elastic) {
				w.broke("%s has both %s and %s, which can't share a host", n.ID, r.job.ID, other.job.ID)
			}
			if slices.Contains(r.job.Needs.Apart, other.job.ID) {
				w.broke("%s has both %s and %s, which must stay apart", n.ID, r.job.ID, other.job.ID)
			}
		}
		for _, gpu := range r.gpus {
			if given[gpu] {
				w.broke("%s gave out %s twice", n.ID, gpu)
			}
			given[gpu] = true
		}
	}
}

func (w *World) checkPause(n *Node) {
	if n.policy.Pause.By == "" {
		return
	}
	for _, r := range n.runners {
		if r.task != nil && !r.frozen && !r.task.leaving {
			w.broke("%s runs a task while it is paused", n.ID)
		}
	}
}

func (w *World) checkStart(n *Node, r *runner, task model.Assignment) {
	j, runs := r.job, r.job.runs[task.Task]
	w.checkAncestors(j)
	switch {
	case n.offer.Lend == model.LendNever || n.policy.Pause.By != "":
		w.broke("%s started a task against its owner's will", n.ID)
	case j.Gang.Enabled() && (r.hostList == nil || r.hostList.Find(task.Task) < 0 || j.Gang.Rigid() && len(r.hostList.Members) != j.Tasks):
		w.broke("%s started task %d of %s without its whole gang: %+v", n.ID, task.Task, j.ID, r.hostList)
	case r.task != nil:
		w.broke("%s started two tasks in one claim", n.ID)
	case j.AtMostOnce() && j.Retries == 0 && len(runs) > 0:
		w.broke("task %d of %s, which must start at most once, started again on %s", task.Task, j.ID, n.ID)
	case j.Fenced() && slices.ContainsFunc(runs, (*execution).alive):
		w.broke("fenced task %d of %s is running twice", task.Task, j.ID)
	case slices.ContainsFunc(runs, func(e *execution) bool { return e.attempt == model.AttemptID{Claim: r.claim, N: task.N} }):
		w.broke("an attempt at task %d of %s started twice", task.Task, j.ID)
	}
}

func (w *World) checkOrder(e home.Send) {
	for _, task := range e.Order.Add {
		j, id := w.job(e.Job), model.AttemptID{Claim: e.Order.Claim, N: task.N}
		if !j.issued[id] && j.Records[task.Task].State.Final() {
			w.broke("task %d of %s was sent out after its result was accepted", task.Task, j.ID)
		}
		if stored := j.Records[task.Task].Checkpoint; !j.issued[id] && stored != nil && stored.After(task.Resume) {
			w.broke("task %d of %s was sent out without its checkpoint", task.Task, j.ID)
		}
		j.issued[id] = true
	}
}

func (w *World) checkDiscard(n *Node, e host.Discard) {
	for _, node := range w.nodes {
		for _, save := range node.saves {
			if s, ok := save.(home.SaveTask); ok && node.up && w.job(s.Record.Job).home == node && s.Record.State.Final() &&
				s.Record.Host == n.ID && s.Record.LeaseID == e.LeaseID && s.Record.Attempt.N == e.N && s.Record.Outcome.Success() &&
				w.Network.Straggle == 0 { // a straggling report can show a home a result that it has no more use for
				w.broke("%s dropped the result of task %d of %s before it was on disk", n.ID, s.Record.Task, s.Record.Job)
			}
		}
	}
}

func (w *World) checkReasons(n *Node) {
	for _, j := range n.jobs {
		if j.State.Final() || j.waits() || j.home != n {
			continue
		}
		why, known := n.home.Why(j.ID)
		if !known || why.Summary == "" || slices.ContainsFunc(why.Hosts, func(r model.HostReason) bool { return r.Text == "" }) {
			w.broke("%s waits with no reason: %+v", j.ID, why)
		}
	}
}

func (w *World) commit(save home.Effect) {
	switch s := save.(type) {
	case home.SaveTask:
		w.checkRecord(s.Record)
		j := w.job(s.Record.Job)
		records := j.Records
		j.Tasks = max(j.Tasks, s.Record.Task+1)
		if stored := records[s.Record.Task].Checkpoint; s.Record.Checkpoint == nil {
			s.Record.Checkpoint = stored
		} else if !s.Record.Checkpoint.After(stored) {
			w.broke("an older checkpoint of task %d of %s took the place of a newer", s.Record.Task, s.Record.Job)
		}
		records[s.Record.Task] = s.Record
		w.storeResult(j, s.Record)
	case home.SaveJob:
		j := w.job(s.Job)
		if j.State.Final() {
			w.broke("%s ended twice", j.ID)
		}
		j.State, j.EndedAt = s.State, w.now
		if j.Ended != nil {
			j.Ended()
		}
		if w.Forgets {
			w.After(4*model.Lease, func() { delete(w.byJob, j.ID) })
		}
		if s.Reason == "" {
			w.checkStopped(j)
		}
		if j.Gang.Rigid() && s.State != model.Cancelled {
			w.checkGang(j)
		}
		if past := pastOf(j.Records); s.State != model.Cancelled && s.Reason == "" && past.Succeeded+past.Failed != j.Tasks {
			w.broke("%s ended with only %d of %d results", j.ID, past.Succeeded+past.Failed, j.Tasks)
		}
	}
}

func (w *World) checkRecord(r model.TaskRecord) {
	j := w.job(r.Job)
	runs := j.runs[r.Task]
	failures := 0
	for task, runs := range j.runs {
		for _, run := range runs {
			if (task == r.Task || j.Gang.Rigid()) && !run.result.Success() {
				failures++
			}
		}
	}
	switch {
	case j.Records[r.Task].State.Final():
		w.broke("task %d of %s got a second result", r.Task, j.ID)
	case j.Service.Enabled():
		if stored := j.Records[0].Checkpoint; r.State == model.Failed || r.State.Final() && stored != nil && r.Outcome.Changes.Size != stored.Changes.Size {
			w.broke("the service %s ended without its state: %+v", j.ID, r)
		}
	case r.State == model.Succeeded && !slices.ContainsFunc(runs, func(e *execution) bool { return e.success }):
		w.broke("task %d of %s is stored as a success that never happened", r.Task, j.ID)
	case r.State == model.Cancelled && j.cancelledIn == 0 && j.MaxFailures == 0:
		w.broke("task %d of %s is stored as cancelled, but nobody cancelled it", r.Task, j.ID)
	case r.State == model.Succeeded && r.Tries < 1:
		w.broke("task %d of %s succeeded with no try counted", r.Task, j.ID)
	case r.Failures > failures:
		w.broke("task %d of %s is charged %d failures but had %d", r.Task, j.ID, r.Failures, failures)
	case r.State == model.Failed && r.Failures <= j.Retries && !j.AtMostOnce() && r.Losses < home.MaxLosses && r.Outcome.Ending != model.Outgrown:
		w.broke("task %d of %s failed with retries left: %+v", r.Task, j.ID, r)
	}
}

// checkTakeOver wants one home for each epoch, with all that the last had accepted.
func (w *World) checkTakeOver(n *Node, c *jobCopy) {
	j := c.job
	if epochOf(&c.spec) != epochOf(&j.Job) {
		w.broke("%s was taken over twice in epoch %d, by %s and %s", j.ID, epochOf(&c.spec)+1, j.home.ID, n.ID)
	}
	for task := range j.Tasks {
		if r := j.accepted[task]; r.State.Final() && c.records[task].State != r.State {
			w.broke("%s took over %s without a result that had been accepted, of task %d", n.ID, j.ID, task)
		}
	}
}

// checkStopped wants a result with files for each task that was stopped for them, unless the job says that a host was lost.
func (w *World) checkStopped(j *Job) {
	for task, runs := range j.runs {
		r := j.Records[task]
		kept := slices.ContainsFunc(runs, func(e *execution) bool { return e.kept && e.over && e.attempt == r.Attempt })
		if j.State == model.Cancelled && kept && (r.State != model.Cancelled || r.Outcome.Changes.Size == 0) && j.home.starts == j.cancelledIn {
			w.broke("task %d of %s was cancelled, and what it had written was not stored: %+v", task, j.ID, r)
		}
	}
}

// checkGang wants one result, from one start, on as many hosts as it has tasks.
func (w *World) checkGang(j *Job) {
	hosts := map[model.NodeID]bool{}
	for task := range j.Tasks {
		r := j.Records[task]
		if r.State != j.State {
			w.broke("%s has %s, but its task %d is %s", j.ID, j.State, task, r.State)
		}
		if j.State == model.Succeeded && (hosts[r.Host] || !slices.ContainsFunc(j.runs[task], func(e *execution) bool {
			return e.success && e.node.ID == r.Host && e.try == j.Records[0].Tries
		})) {
			w.broke("task %d of %s did not succeed together with the others, on a host of its own", task, j.ID)
		}
		hosts[r.Host] = true
	}
}

func (w *World) answered(a home.Answer) {
	j := w.job(a.Job)
	if j.State.Final() {
		w.broke("%s was answered twice", j.ID)
	}
	j.State, j.Answer, j.EndedAt = model.Failed, a, w.now
	if a.Outcome.Success() {
		j.State = model.Succeeded
		for task := range j.Tasks {
			if runs := j.runs[task]; len(runs) != 1 || !runs[0].success {
				w.broke("%s was answered with a success that never happened", j.ID)
			}
		}
	}
}

// Unfinished returns what is left to do or to clean up, or "" if nothing is.
func (w *World) Unfinished() string {
	for _, j := range w.jobs {
		if !j.State.Final() {
			return fmt.Sprintf("%s has not ended: %+v", j.ID, j.Why())
		}
	}
	for _, n := range w.nodes {
		if n.up && (!n.home.Idle() || n.host.Claims() > 0 || len(n.runners) > 0) {
			return fmt.Sprintf("%s still has claims", n.ID)
		}
		if left := n.undelivered(); left != "" {
			return left
		}
	}
	return ""
}
