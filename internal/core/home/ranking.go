package home

import (
	"cmp"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// ranking lists jobs in the order in which they are placed: attached first, then by priority, then oldest first.
type ranking []*job

func (r *ranking) add(j *job) {
	i, _ := slices.BinarySearchFunc(*r, j, (*job).order)
	*r = slices.Insert(*r, i, j)
}

func (r *ranking) remove(j *job) {
	if i, found := slices.BinarySearchFunc(*r, j, (*job).order); found {
		*r = slices.Delete(*r, i, i+1)
	}
}

// compare orders jobs by their class alone; the lesser goes first.
func (j *job) compare(other *job) int {
	if awaited := j.Awaited(); awaited != other.Awaited() {
		if awaited {
			return -1
		}
		return 1
	}
	return cmp.Compare(other.Priority, j.Priority)
}

func (j *job) order(other *job) int {
	return cmp.Or(j.compare(other), cmp.Compare(j.arrival, other.arrival))
}

// before reports whether a job is placed before another.
func (j *job) before(other *job) bool { return j.order(other) < 0 }

// rankings are a home's jobs. Thousands may be simply running, or waiting far back, so most steps look only at the shorter lists.
type rankings struct {
	ranked    ranking // all
	wanting   ranking // those that could use more hosts, or wait for a time, less the backlogs
	observers ranking // those that a change of another job, or of a host's load, may concern while they run
	backlogs  map[model.User]*backlog
	round     uint64 // counts the walks of wanting
}

// backlog has the jobs of a user that come after those which found all the user's places taken, at every host.
// Such a job blocks them. When it moves on, the first of them takes its part.
type backlog struct {
	jobs     ranking
	blockers int
	round    uint64
	passed   int // the blockers that the walk has met in that round
}

// gapSeekers is how many of a user's jobs without a place are tried for the gap before a reservation.
const gapSeekers = 100

// window returns how many of a user's jobs must have found no place before the rest are taken to have none.
func (h *Home) window() int {
	if h.surveyed.gaps {
		return gapSeekers
	}
	return 1
}

// listing is where a job is among the rankings.
type listing struct {
	list    *ranking // wanting, its user's backlog, or none
	backlog *backlog
	blocks  bool
}

func (h *Home) enlist(j *job) {
	if h.backlogs[j.User] == nil {
		h.backlogs[j.User] = &backlog{}
	}
	h.jobs[j.ID], j.backlog = j, h.backlogs[j.User]
	h.ranked.add(j)
	if j.volatile || len(j.Steering.With) > 0 {
		h.observers.add(j)
	}
}

func (h *Home) forget(j *job) {
	delete(h.jobs, j.ID)
	h.ranked.remove(j)
	h.observers.remove(j)
	h.refile(j)
}

func (j *job) moveTo(list *ranking) {
	if j.list != nil {
		j.list.remove(j)
	}
	if j.list = list; list != nil {
		list.add(j)
	}
}

// refile keeps a job that has changed among those that want something, or takes it out.
func (h *Home) refile(j *job) {
	switch wants := h.jobs[j.ID] == j && (j.short() > 0 || j.gathering() || j.hasTimers()); {
	case !wants:
		j.moveTo(nil)
		h.setBlocks(j, false)
	case j.list != &h.wanting:
		j.moveTo(&h.wanting)
		j.stale, h.stale = true, true
	}
}

// shelve moves a job that is blocked to its user's backlog, unless something else may happen to it. It reports whether it did.
func (j *job) shelve() bool {
	if len(j.claims) > 0 || j.Gang.Enabled() || j.placing || j.hasTimers() {
		return false
	}
	j.moveTo(&j.backlog.jobs)
	j.markBlocks(false)
	return true
}

func (j *job) markBlocks(blocks bool) {
	switch {
	case blocks && !j.blocks:
		j.backlog.blockers++
	case j.blocks && !blocks:
		j.backlog.blockers--
	}
	j.blocks = blocks
}

// setBlocks notes whether a job has found no place, and gives their turn to the jobs of its backlog that too few now block.
func (h *Home) setBlocks(j *job, blocks bool) {
	j.markBlocks(blocks)
	for b := j.backlog; b.blockers < h.window() && len(b.jobs) > 0; {
		next := b.jobs[0]
		next.moveTo(&h.wanting)
		next.markBlocks(true)
		next.stale, h.stale = true, true
	}
}
