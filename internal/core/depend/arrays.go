package depend

import (
	"errors"

	"github.com/lullpool/lull/internal/core/model"
)

// elementsOf returns those of a job's Elements that are still stored.
func elementsOf(g Graph, j Job) (elements []Job) {
	for _, id := range j.Elements() {
		if e, err := g.Job(id); err == nil {
			elements = append(elements, e)
		}
	}
	return elements
}

// Tallied returns a job with any Elements counted as its tasks.
func Tallied(g Graph, j Job) Job {
	for _, e := range elementsOf(g, j) {
		switch e.State {
		case model.Succeeded:
			j.Succeeded++
		case model.Failed:
			j.Failed++
		}
	}
	return j
}

// conclude ends an array of gangs as the worst of its elements has ended.
func conclude(g Graph, elements []model.JobID) (Verdict, error) {
	verdict := Verdict{Action: Conclude, State: model.Succeeded}
	for _, id := range elements {
		switch e, err := g.Job(id); {
		case errors.Is(err, ErrRemoved):
			verdict.State = model.Cancelled
		case err != nil || !e.State.Final():
			return Verdict{Action: Wait}, err
		case e.State > verdict.State:
			verdict.State, verdict.Reason, verdict.Cause = e.State, e.Reason, e.Cause
		}
	}
	return verdict, nil
}
