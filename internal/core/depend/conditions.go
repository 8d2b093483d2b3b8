package depend

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Event is what a job may wait for.
type Event uint8

// The events. Their numbers are stored.
const (
	Success Event = iota
	End
	Failure // or cancellation
	Start   // of every task, or an end before that
)

// WholeJob is a Condition's Task if it has none.
const WholeJob = -1

// Condition is an event that a job waits for.
type Condition struct {
	Ancestor int // a place in After
	On       Event
	Task     int   // of the ancestor, from 0
	Index    int64 // by which its user knows that task
}

// meet judges a job's Conditions together.
func meet(g Graph, t Terms) (Verdict, error) {
	all, lost := Verdict{Action: Release}, Verdict{}
	for _, c := range t.Conditions {
		a, err := g.Job(t.After[c.Ancestor])
		if errors.Is(err, ErrRemoved) { // Decide says so
			continue
		} else if err != nil {
			return Verdict{}, err
		}
		switch v, err := c.judge(g, a); {
		case err != nil:
			return Verdict{}, err
		case v.Action == Wait:
			all.Action, all.For = Wait, append(all.For, v.For...)
		case (v.Action == Release) == t.Either: // the rest don't matter
			return v, nil
		case v.Action == Cancel && lost.Cause == "":
			lost = v
		}
	}
	if all.Action == Release && lost.Action == Cancel {
		return lost, nil
	}
	return all, nil
}

func (c Condition) judge(g Graph, a Job) (v Verdict, err error) {
	state, what := a.State, "job "+string(a.ID)
	if c.Task != WholeJob {
		what = fmt.Sprintf("task %d of %s", c.Index, what)
		if state, err = g.Task(a, c.Task); !state.Final() && a.State.Final() {
			state = model.Cancelled
		}
	} else if c.On == Start && !state.Final() {
		return awaitStart(g, a)
	}
	switch {
	case err != nil:
		return v, err
	case state == model.Queued, state == model.Running && c.On != Start:
		return Verdict{Action: Wait, For: []model.JobID{a.ID}}, nil
	case c.On == Success:
		return needSuccess(g, a, state, what), nil
	case c.On == Failure && state == model.Succeeded:
		return Verdict{Action: Cancel, Reason: what + ", whose failure it waited for, succeeded"}, nil
	}
	return Verdict{Action: Release}, nil
}

func awaitStart(g Graph, a Job) (Verdict, error) {
	jobs := []Job{a}
	if a.Elements() != nil {
		jobs = elementsOf(g, a)
	}
	for _, j := range slices.Backward(jobs) {
		if started, err := g.Started(j); err != nil || !started && !j.State.Final() {
			return Verdict{Action: Wait, For: []model.JobID{j.ID}}, err
		}
	}
	return Verdict{Action: Release}, nil
}
