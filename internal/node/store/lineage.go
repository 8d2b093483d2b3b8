package store

import (
	"cmp"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// lineage is what holds of a job and all its ancestors. The Graph keeps it up to date,
// so that a job is accepted and released without a visit to each of those.
type lineage struct {
	whole  bool // none has been removed
	barren bool // none has a result
}

// lineageOf needs mu.
func (g *Graph) lineageOf(ids []model.JobID) lineage {
	all := lineage{whole: true, barren: true}
	for _, id := range ids {
		if a := g.byID[id]; a != nil {
			all.whole, all.barren = all.whole && a.whole, all.barren && a.barren
		} else {
			all.whole = false
		}
	}
	return all
}

// inherit works out a job's lineage from those of the jobs that it names, and reports whether that has changed. It needs mu.
func (g *Graph) inherit(j *graphJob) (changed bool) {
	was := j.lineage
	j.lineage = g.lineageOf(j.After)
	j.barren = j.barren && j.Last == 0
	return j.lineage != was
}

// bequeath follows a change of a job's lineage, or its removal. It needs mu.
func (g *Graph) bequeath(id model.JobID) {
	for d := range g.dependents[id] {
		if g.inherit(d) {
			g.bequeath(d.ID)
		}
	}
}

// Whole reports whether these jobs and all their ancestors are still stored.
func (g *Graph) Whole(ids []model.JobID) (bool, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.refresh()
	return g.lineageOf(ids).whole, err
}

// Producer is a job that has results.
type Producer struct {
	ID  model.JobID
	Key Key
	Outputs
}

// Producers returns those that have results among these jobs and their ancestors, oldest first.
func (g *Graph) Producers(ids []model.JobID) (found []Producer, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.refresh(); err != nil {
		return nil, err
	}
	seen := map[*graphJob]bool{}
	for ids = slices.Clone(ids); len(ids) > 0; ids = ids[1:] {
		j := g.byID[ids[0]]
		if j == nil || j.barren || seen[j] {
			continue
		}
		seen[j], ids = true, append(ids, j.After...)
		if j.Last > 0 {
			found = append(found, Producer{j.ID, Key(j.Order), j.Outputs})
		}
	}
	slices.SortFunc(found, func(a, b Producer) int { return cmp.Compare(a.Key, b.Key) })
	return found, nil
}
