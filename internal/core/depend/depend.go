// Package depend owns the dependencies between stored jobs: when a job that
// waits for others is released or cancelled, which jobs a retry revives, and
// which jobs and outputs must be kept for a dependent.
//
// It has no state. It reads a home's jobs through a Graph and returns what
// should become of them; the caller stores that. A job can only name older
// jobs as its ancestors, so there are no cycles.
package depend

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Job is one job of a Graph.
type Job struct {
	ID         model.JobID
	Order      int64  // of submission
	Name, User string // User is unique in the pool
	After      []model.JobID
	State      model.State
	Reason     string
	Cause      model.JobID // the ancestor whose failure cancelled it

	Succeeded, Failed int // tasks
}

// Elements returns the gangs for which the job stands, if it is an array of those.
func (j Job) Elements() []model.JobID { return model.Elements(j.ID, j.After) }

// Terms is how a job waits for its ancestors.
type Terms struct {
	Job   model.JobID
	After []model.JobID
	// Any is how many of them, at the end of the list, may end in any way.
	Any int
	// Conditions say more of some of those. All must be met, or with Either one.
	Conditions []Condition
	Either     bool
	// Singleton makes it wait for the earlier jobs of its name and user, too.
	Singleton bool
	// Limit is how many of its Elements may run at once, or 0.
	Limit int
	// Finally marks a closing command, which runs unless its one ancestor is cancelled.
	Finally bool
	// Released says that the wait is over, and the job's inputs are fixed.
	Released bool
}

// Tolerates reports whether the job runs however the ancestor at that place in After ends.
func (t Terms) Tolerates(i int) bool { return i >= len(t.After)-t.Any }

// ErrRemoved is a Graph's error for a job that it doesn't have.
var ErrRemoved = errors.New("no such job")

// Graph reads a home's stored jobs.
type Graph interface {
	Job(model.JobID) (Job, error)
	// Dependents returns the jobs that name this one as an ancestor, oldest first.
	Dependents(Job) ([]Job, error)
	Terms(Job) (Terms, error)
	// HasHeldWrites reports whether a job wrote files that its user has yet to take.
	HasHeldWrites(Job) bool
	// Namesakes returns the other jobs of the same name and user that have not ended, oldest first.
	Namesakes(Job) ([]Job, error)
	// Started reports whether all of a job's tasks have started, and Task how far one has come.
	Started(Job) (bool, error)
	Task(j Job, task int) (model.State, error)
}

// Action is what to do with a waiting job.
type Action uint8

// The actions.
const (
	Wait Action = iota
	Release
	Cancel
	Conclude // an array of gangs, whose elements have all ended
)

// Verdict is the answer of Decide.
type Verdict struct {
	Action Action
	Reason string      // for Cancel
	Cause  model.JobID // for Cancel, the ancestor whose retry revives the job, if there is one
	Env    []string    // for Release, variables that tell a closing command how its job ended
	State  model.State // for Conclude
	// For Wait: the jobs that it waits for now. Progress of theirs may change the verdict, and not only an ancestor's end.
	For []model.JobID
}

// Decide says what becomes of a job that has not been released. One ancestor
// that ended badly cancels it at once, without waiting for the others.
func Decide(g Graph, t Terms) (Verdict, error) {
	if elements := model.Elements(t.Job, t.After); elements != nil {
		return conclude(g, elements)
	}
	verdict, err := meet(g, t)
	if verdict.Action == Cancel || err != nil {
		return verdict, err
	}
	for i, id := range t.After {
		a, err := g.Job(id)
		if errors.Is(err, ErrRemoved) {
			return Verdict{Action: Cancel, Reason: fmt.Sprintf("job %s, which it needs, was removed", id)}, nil
		} else if err != nil {
			return Verdict{}, err
		}
		switch {
		case slices.ContainsFunc(t.Conditions, func(c Condition) bool { return c.Ancestor == i }):
		case !a.State.Final():
			verdict.Action = Wait
		case t.Tolerates(i):
		case t.Finally && a.State != model.Cancelled:
		default:
			if v := needSuccess(g, a, a.State, "job "+string(id)); v.Action == Cancel {
				return v, nil
			}
		}
		if t.Finally && i == 0 {
			a = Tallied(g, a)
			verdict.Env = []string{
				"LULL_AFTER=" + string(a.ID), "LULL_AFTER_STATE=" + a.State.String(),
				fmt.Sprint("LULL_AFTER_SUCCEEDED=", a.Succeeded), fmt.Sprint("LULL_AFTER_FAILED=", a.Failed),
			}
		}
	}
	if verdict.Action == Release && t.Singleton { // it must see their outputs too
		if verdict.For, err = Ahead(g, t); verdict.For != nil || err != nil {
			verdict.Action = Wait
		}
	}
	return verdict, err
}

// needSuccess judges an ancestor, or a task of it, that has ended in some state. what names it.
func needSuccess(g Graph, a Job, state model.State, what string) Verdict {
	switch state {
	case model.Cancelled:
		return Verdict{Action: Cancel, Cause: a.ID, Reason: what + ", which it waited for, was cancelled"}
	case model.Failed:
		return Verdict{Action: Cancel, Cause: a.ID, Reason: what + ", which it waited for, failed"}
	}
	for _, j := range append(elementsOf(g, a), a) {
		if g.HasHeldWrites(j) {
			return Verdict{Action: Cancel, Reason: fmt.Sprintf(
				"it would not have seen the held writes of job %s; take them as `lull status %[1]s` says, and submit it again with --in for them", j.ID)}
		}
	}
	return Verdict{Action: Release}
}

// Lineage returns those jobs and all their ancestors, oldest first. It skips any that were removed.
func Lineage(g Graph, ids []model.JobID) (lineage []Job, err error) {
	seen := map[model.JobID]bool{}
	for ids = slices.Clone(ids); len(ids) > 0; ids = ids[1:] {
		if seen[ids[0]] {
			continue
		}
		seen[ids[0]] = true
		a, err := g.Job(ids[0])
		if errors.Is(err, ErrRemoved) {
			continue
		} else if err != nil {
			return nil, err
		}
		lineage = append(lineage, a)
		ids = append(ids, a.After...)
	}
	slices.SortFunc(lineage, oldestFirst)
	return lineage, nil
}

func oldestFirst(a, b Job) int { return cmp.Compare(a.Order, b.Order) }
