package jobs

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
)

// A home that is cut off may store a result just before it finds that out. If its job must have one home only, the
// job then waits, and may be taken over without that result. So its list of tasks leaves the result out until the standbys have it,
// and its end is stored only after that: the next home could end it otherwise.

// endPoll is how often a home that is alone looks whether it may end a job.
const endPoll = 100 * time.Millisecond

// splitEnds takes out the ends that must wait for the standbys. A cancellation need not, as it follows its job to the next home.
func splitEnds(changes []change) (rest, ends []change) {
	waits := func(c change) bool {
		j := c.job
		return c.Ends() && !c.due && c.End.State != model.Cancelled && c.serial != 0 && !j.Service && j.spec.OneHomeOnly()
	}
	for _, c := range changes {
		if waits(c) {
			ends = append(ends, c)
		}
	}
	if ends == nil {
		return changes, nil
	}
	return slices.DeleteFunc(slices.Clone(changes), waits), ends
}

// endOnceCopied saves an end when the standbys have the job's results, or can no longer take it over.
func (q *Queue) endOnceCopied(c change) {
	for j := c.job; !c.due && q.ctx.Err() == nil; {
		alone := q.standbys.Await(j.Key)
		q.mu.Lock()
		if alone && j.overruled != nil {
			c.End = *j.overruled
		}
		c.due = !alone || j.overruled != nil || j.replaced
		if j.endWaits = !c.due; c.due {
			q.pending.urgent = true
			q.pending.add(c)
		}
		q.mu.Unlock()
		if !c.due {
			time.Sleep(endPoll)
		}
	}
}

// overrule says how a job is to end if it would otherwise wait for the standbys.
func (q *Queue) overrule(j *job, end store.End) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j.overruled = &end
}

// endWaits reports whether all that keeps a job from ending is that its home is alone.
func (q *Queue) endWaits(id model.JobID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.live[id] != nil && q.live[id].endWaits
}

func (q *Queue) markUncopied(changes []change, uncopied bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range changes {
		switch j := c.job; {
		case c.Task == nil || !c.Task.State.Final() || j.spec == nil || !j.spec.OneHomeOnly():
		case !uncopied:
			delete(j.uncopied, c.Task.Task)
		case j.uncopied == nil:
			j.uncopied = map[int]bool{c.Task.Task: true}
		default:
			j.uncopied[c.Task.Task] = true
		}
	}
}

// hideUncopied takes tasks that have just been read from the store, and takes out the results that the standbys lack.
func (q *Queue) hideUncopied(stored store.Job, tasks []store.Task) {
	q.mu.Lock()
	j := q.live[stored.ID]
	// A job that was cancelled or abandoned meanwhile has no queued task, so one that was hidden would be taken for cancelled.
	inDoubt := j != nil && len(j.uncopied) > 0 && !stored.State.Final()
	q.mu.Unlock()
	if !inDoubt {
		return
	}
	alone := q.standbys.Await(stored.Key)
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range tasks {
		switch t := &tasks[i]; {
		case !t.State.Final() || !j.uncopied[t.Task]:
		case alone:
			t.State, t.Ended = model.Queued, false
		default:
			delete(j.uncopied, t.Task)
		}
	}
}
