package sim

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
)

// stage is what a home stores of a job in a pipeline.
type stage struct {
	terms      depend.Terms
	cause      model.JobID
	heldWrites bool
	round      uint32
	results    []result
}

// waits reports whether a job is kept from the core until its ancestors have ended.
func (j *Job) waits() bool { return len(j.terms.After) > 0 && !j.terms.Released }

// submitPipeline submits a few batches that wait for each other, some of which fail,
// and are cancelled or retried. Their results are delivered to one node.
func (w *World) submitPipeline() {
	n, origin := w.someNode(), w.someNode()
	if !n.up || n.asleep() {
		return
	}
	var ids []model.JobID
	for i := range 2 + w.random.IntN(3) {
		j := &Job{Length: time.Millisecond + w.upTo(3*time.Second), stage: stage{round: 1, heldWrites: w.chance(0.1)}}
		j.Tasks = 1 + w.random.IntN(4)
		if w.chance(0.4) {
			j.Fails = func(task int, _ model.NodeID) bool { return task%2 == 0 && j.round == 1 }
		}
		for _, a := range w.random.Perm(i)[:min(i, 1+w.random.IntN(2))] {
			j.terms.After = append(j.terms.After, ids[a])
		}
		j.terms.Finally = len(j.terms.After) == 1 && w.chance(0.3)
		if !j.terms.Finally && w.chance(0.3) {
			j.terms.Any = 1
		}
		w.stages = append(w.stages, j)
		ids = append(ids, n.Submit(j).ID)
		origin.track(j)
		if w.chance(0.1) {
			w.After(w.upTo(10*time.Second), j.Cancel)
		}
		w.After(w.upTo(time.Minute), func() { n.after(0, j.retry) })
	}
	n.after(0, n.review)
}

// review releases or cancels the node's waiting jobs, as far as their ancestors allow.
func (n *Node) review() {
	for _, j := range n.w.stages {
		if j.home != n || !j.waits() || j.ended() || !n.survives() {
			continue
		}
		switch verdict, _ := depend.Decide(graph{n.w}, j.terms); verdict.Action {
		case depend.Release:
			j.terms.Released = true
			n.stepHome(home.Submitted{Job: &j.Job, Past: pastOf(j.Records)})
		case depend.Cancel:
			j.State, j.cause, j.EndedAt = model.Cancelled, verdict.Cause, n.w.now
		}
	}
}

// retry is `lull retry`. If the home refuses, nothing changes.
func (j *Job) retry() {
	n, g := j.home, graph{j.home.w}
	revival, _ := depend.Retry(g, g.describe(j))
	for _, d := range revival.Afresh {
		n.w.job(d.ID).terms.Released = false
	}
	var revived []*Job
	for _, d := range revival.Jobs {
		j := n.w.job(d.ID)
		for task, r := range j.Records {
			if r.State != model.Succeeded || j.waits() {
				r.State, r.Failures, r.Losses = model.Queued, 0, 0
				j.Records[task] = r
			}
		}
		j.State, j.cause = model.Queued, ""
		j.round++
		if !slices.Contains(n.jobs, j) {
			n.jobs = append(n.jobs, j)
		}
		revived = append(revived, j)
	}
	for _, j := range revived {
		if !j.waits() {
			n.stepHome(home.Submitted{Job: &j.Job, Past: pastOf(j.Records)})
		}
	}
	n.review()
}

// graph is the depend.Graph of what the homes have stored.
type graph struct{ w *World }

func (g graph) describe(j *Job) depend.Job {
	d := depend.Job{ID: j.ID, Order: int64(slices.Index(g.w.stages, j)), Name: j.Name, After: j.terms.After, State: j.State, Cause: j.cause}
	if g.w.Sabotage.EarlyRelease && len(j.Records) > 0 {
		d.State = max(d.State, model.Succeeded)
	}
	return d
}

func (g graph) Job(id model.JobID) (depend.Job, error) {
	if j := g.w.job(id); j != nil {
		return g.describe(j), nil
	}
	return depend.Job{}, depend.ErrRemoved
}

func (g graph) Dependents(of depend.Job) (dependents []depend.Job, err error) {
	for _, j := range g.w.stages {
		if slices.Contains(j.terms.After, of.ID) {
			dependents = append(dependents, g.describe(j))
		}
	}
	return dependents, nil
}

func (g graph) Terms(j depend.Job) (depend.Terms, error) { return g.w.job(j.ID).terms, nil }

func (g graph) HasHeldWrites(j depend.Job) bool { return g.w.job(j.ID).heldWrites }

func (g graph) Namesakes(of depend.Job) (others []depend.Job, err error) {
	for _, j := range g.w.stages {
		if j.Name == of.Name && j.ID != of.ID && j.home == g.w.job(of.ID).home && !j.State.Final() {
			others = append(others, g.describe(j))
		}
	}
	return others, nil
}

func (g graph) Started(of depend.Job) (bool, error) {
	for task := range g.w.job(of.ID).Tasks {
		if state, _ := g.Task(of, task); state == model.Queued {
			return false, nil
		}
	}
	return true, nil
}

func (g graph) Task(of depend.Job, task int) (model.State, error) {
	return g.w.job(of.ID).Records[task].State, nil
}

// checkAncestors is for a job that is starting a task.
func (w *World) checkAncestors(j *Job) {
	for i, id := range j.terms.After {
		a := w.job(id)
		ready := a.EndedAt > 0 // in some round
		switch {
		case j.terms.Finally:
			ready = a.State == model.Succeeded || a.State == model.Failed
		case i < len(j.terms.After)-j.terms.Any:
			ready = ready && !a.heldWrites
			for task := range a.Tasks {
				ready = ready && slices.ContainsFunc(a.runs[task], func(e *execution) bool { return e.success })
			}
		}
		if !ready {
			w.broke("%s started before its ancestor %s had ended well", j.ID, id)
		}
	}
}
