package depend

import (
	"fmt"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Revival is the jobs that a retry queues again.
type Revival struct {
	Jobs []Job // oldest first
	// Afresh is the closing commands among them. They wait for their ancestor
	// again, and run even if they had succeeded.
	Afresh []Job
}

// Retry returns a job that did not succeed, the descendants that were cancelled
// because of it, and the closing commands of all those. An array of gangs is
// revived with its elements that did not succeed, and with any one of them. The error says why the
// job can't be retried now.
func Retry(g Graph, j Job) (Revival, error) {
	if !j.State.Final() {
		return Revival{}, fmt.Errorf("job %s hasn't ended; retry it after `lull wait` or `lull cancel`", j.ID)
	}
	if j.State == model.Succeeded {
		return Revival{}, nil
	}
	if cause, err := g.Job(j.Cause); err == nil && cause.State > model.Succeeded {
		return Revival{}, fmt.Errorf("job %s never ran, because %s; `lull retry %s` revives both", j.ID, j.Reason, j.Cause)
	}
	r := Revival{Jobs: []Job{j}}
	revived := map[model.JobID]bool{j.ID: true}
	for _, e := range elementsOf(g, j) {
		if e.State != model.Succeeded {
			r.Jobs, revived[e.ID] = append(r.Jobs, e), true
		}
	}
	for i := 0; i < len(r.Jobs); i++ {
		if err := CheckTurn(g, r.Jobs[i]); err != nil {
			return Revival{}, err
		}
		dependents, err := g.Dependents(r.Jobs[i])
		if err != nil {
			return Revival{}, err
		}
		for _, d := range dependents {
			terms, err := g.Terms(d)
			switch {
			case err != nil:
				return Revival{}, err
			case terms.Finally && terms.Released && !d.State.Final():
				return Revival{}, fmt.Errorf("the closing command of job %s hasn't ended; retry it after `lull wait`", r.Jobs[i].ID)
			case !d.State.Final() || revived[d.ID] || !terms.Finally && d.Cause == "" && d.Elements() == nil:
				continue
			case terms.Finally:
				r.Afresh = append(r.Afresh, d)
			}
			revived[d.ID] = true
			r.Jobs = append(r.Jobs, d)
		}
	}
	slices.SortFunc(r.Jobs, oldestFirst)
	return r, nil
}
