package depend

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Ahead returns the jobs of which one must end before this one may start, or nil. They need not be its
// ancestors, and a retry may put one ahead again, so it is to be asked whenever the job would start.
func Ahead(g Graph, t Terms) ([]model.JobID, error) {
	array := model.ArrayOf(t.Job)
	if !t.Singleton && array == "" {
		return nil, nil
	}
	j, err := g.Job(t.Job)
	if err != nil {
		return nil, err
	}
	if t.Singleton {
		others, err := Rivals(g, j)
		if others = slices.DeleteFunc(others, func(o Job) bool { return o.Order > j.Order }); err != nil {
			return nil, err
		} else if len(others) > 0 {
			return []model.JobID{others[len(others)-1].ID}, nil
		}
	}
	whole, err := g.Job(array)
	if errors.Is(err, ErrRemoved) { // it is in none
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	terms, err := g.Terms(whole)
	if err != nil || terms.Limit == 0 {
		return nil, err
	}
	var ahead []model.JobID
	for _, id := range slices.Backward(whole.After[:max(slices.Index(whole.After, j.ID), 0)]) {
		if e, err := g.Job(id); err != nil && !errors.Is(err, ErrRemoved) {
			return nil, err
		} else if err == nil && !e.State.Final() {
			if ahead = append(ahead, id); len(ahead) == terms.Limit {
				return ahead, nil
			}
		}
	}
	return nil, nil
}

// Rivals returns the jobs that a singleton must not run beside, oldest first. As in Slurm, an array is no rival of its own elements.
func Rivals(g Graph, j Job) ([]Job, error) {
	others, err := g.Namesakes(j)
	return slices.DeleteFunc(others, func(o Job) bool { return SameArray(o.ID, j.ID) }), err
}

// Latest returns those of some jobs that no other of them waits for.
func Latest(jobs []Job) (ids []model.JobID) {
	awaited := map[model.JobID]bool{}
	for _, j := range jobs {
		for _, id := range j.After {
			awaited[id] = true
		}
	}
	for _, j := range jobs {
		if !awaited[j.ID] {
			ids = append(ids, j.ID)
		}
	}
	return ids
}

// SameArray reports whether two jobs are one, or belong to one array of gangs.
func SameArray(a, b model.JobID) bool {
	return cmp.Or(model.ArrayOf(a), a) == cmp.Or(model.ArrayOf(b), b)
}

// CheckTurn refuses to revive a job that would go ahead of others, which may have started.
func CheckTurn(g Graph, j Job) error {
	if array, err := g.Job(model.ArrayOf(j.ID)); err == nil && !array.State.Final() {
		return fmt.Errorf("job %s is part of the array %s, which hasn't ended; retry that after `lull wait` or `lull cancel`", j.ID, array.ID)
	}
	terms, err := g.Terms(j)
	if err != nil || !terms.Singleton {
		return err
	}
	others, err := Rivals(g, j)
	if len(others) > 0 && others[len(others)-1].Order > j.Order {
		return fmt.Errorf("job %s is a singleton, and the later job %s of its name hasn't ended; retry it after `lull wait %[2]s`, or submit it again", j.ID, others[len(others)-1].ID)
	}
	return err
}
