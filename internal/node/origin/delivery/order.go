package delivery

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	coredelivery "github.com/lullpool/lull/internal/core/delivery"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A dependent job must see what the user's directory holds once its ancestors'
// outputs are in it. Those that are there when it is submitted are captured with
// its other inputs. Its home works out what the later ones make of that, taking
// them in the order that it stored them, so they are delivered in that order too.

const (
	// maxRivals bounds the other jobs with which one job's delivery takes turns.
	maxRivals = 64
	// maxTurn bounds the wait for one that makes no progress.
	maxTurn = time.Minute
)

// placement is how far a job's results are in the user's directory.
type placement struct {
	sync.RWMutex        // held while a page is delivered, and for reading while a dependent is captured
	through      uint64 // the last result
	midway       bool   // some later ones are there in part
}

func (p *placement) set(progress coredelivery.Progress) {
	p.through, p.midway = progress.Cursor, progress.Midway()
}

func (p *placement) last() uint64 {
	p.RLock()
	defer p.RUnlock()
	return p.through
}

func ancestorsOf(j *Job) []string  { return j.sub.GetStatus().GetAfter() }
func dependentsOf(j *Job) []string { return j.dependents }

// reachable returns these jobs and all that next leads to from them. The caller holds mu.
func (t *Tracker) reachable(ids []string, next func(*Job) []string) map[string]*Job {
	found := map[string]*Job{}
	for ids = slices.Clone(ids); len(ids) > 0; ids = ids[1:] {
		if j := t.jobs[model.JobID(ids[0])]; j != nil && found[ids[0]] == nil {
			found[ids[0]], ids = j, append(ids, next(j)...)
		}
	}
	return found
}

func oldestFirst(jobs map[string]*Job) []*Job {
	return slices.SortedFunc(maps.Values(jobs), func(a, b *Job) int {
		return cmp.Or(cmp.Compare(a.sub.GetSince(), b.sub.GetSince()), cmp.Compare(a.ID, b.ID))
	})
}

func (j *Job) eachResult(ctx context.Context, after uint64, visit func(storedResult) error) error {
	f := fetching{tracker: j.tracker, ref: &pb.JobRef{Id: string(j.ID), User: j.User}, home: j.Home(), ctx: ctx, through: after}
	if err := f.eachResult(visit); !errors.Is(err, errEnough) {
		return err
	}
	return nil
}

// errEnough ends a visit of results early.
var errEnough = errors.New("no more results are wanted")

// rivals returns the other jobs whose outputs are still to come, and that some job will see together with this one's.
func (j *Job) rivals() (rivals []*Job) {
	j.tracker.mu.Lock()
	defer j.tracker.mu.Unlock()
	if len(j.dependents) == 0 {
		return nil
	}
	descendants := j.tracker.reachable(j.dependents, dependentsOf)
	own := j.tracker.reachable([]string{string(j.ID)}, ancestorsOf) // awaitAncestors sees to those
	others := j.tracker.reachable(slices.Collect(maps.Keys(descendants)), ancestorsOf)
	maps.DeleteFunc(others, func(id string, r *Job) bool {
		return descendants[id] != nil || own[id] != nil || r.sub.progress.Delivered() && !r.busy || r.trouble != nil && !errors.Is(r.trouble, ErrAway)
	})
	rivals = oldestFirst(others)
	return rivals[:min(len(rivals), maxRivals)]
}

// inTurn returns the start of a page, up to the first result that shares a path with an earlier,
// undelivered result of a rival. If that is the page's first result, it waits for the rival.
func (j *Job) inTurn(results []result) ([]result, error) {
	for deadline := time.Now().Add(maxTurn); time.Now().Before(deadline); {
		rivals := j.rivals()
		before := progressOf(rivals)
		ahead := claimedPaths{leaves: map[string]uint64{}, dirs: map[string]uint64{}}
		for _, rival := range rivals {
			if rival.hasNoMore() {
				continue
			}
			err := rival.eachResult(j.tracker.ctx, rival.placed.last(), func(r storedResult) error {
				if r.GetSerial() > results[len(results)-1].serial {
					return errEnough
				}
				ahead.add(r.GetSerial(), r.changes)
				ahead.add(r.GetSerial(), r.earlier)
				return nil
			})
			if errors.Is(j.tracker.Explain(j.Home(), err), ErrAway) { // any other trouble is the rival's own
				return nil, err
			}
		}
		clash := slices.IndexFunc(results, func(r result) bool { return ahead.clash(r.serial, r.Changes) || ahead.clash(r.serial, r.Earlier) })
		if clash < 0 {
			break
		} else if clash > 0 {
			return results[:clash], nil
		}
		for _, rival := range rivals {
			rival.Kick()
		}
		for again := time.Now().Add(time.Second); progressOf(rivals) == before && time.Now().Before(again); time.Sleep(2 * time.Millisecond) {
			if err := j.tracker.ctx.Err(); err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

// hasNoMore reports whether all the job's results so far are known to be delivered. It spares a call if this node is the home.
func (j *Job) hasNoMore() bool {
	if j.Home() != j.tracker.Pool.Self().ID {
		return false
	}
	outputs, err := j.tracker.Store.Graph().Outputs(j.ID)
	return err == nil && outputs.Last <= j.placed.last()
}

func progressOf(jobs []*Job) (sum uint64) {
	for _, j := range jobs {
		sum += j.placed.last()
	}
	return sum
}

// claimedPaths has, for each path, the first result that touches it.
type claimedPaths struct {
	leaves map[string]uint64 // what it writes or deletes
	dirs   map[string]uint64 // what it needs as a directory
}

func (c claimedPaths) add(serial uint64, changes model.Manifest) {
	claim := func(in map[string]uint64, p string) { in[p] = min(cmp.Or(in[p], serial), serial) }
	for _, e := range changes.Entries {
		dir := e.Path
		if e.Kind != model.Dir {
			claim(c.leaves, e.Path)
			dir = path.Dir(dir)
		}
		for ; dir != "/"; dir = path.Dir(dir) {
			claim(c.dirs, dir)
		}
	}
}

func (c claimedPaths) clash(serial uint64, changes model.Manifest) bool {
	if len(c.leaves)+len(c.dirs) == 0 {
		return false
	}
	earlier := func(in map[string]uint64, p string) bool { return in[p] != 0 && in[p] < serial }
	for _, e := range changes.Entries {
		if e.Kind != model.Dir && earlier(c.dirs, e.Path) {
			return true
		}
		for p := e.Path; p != "/"; p = path.Dir(p) {
			if earlier(c.leaves, p) {
				return true
			}
		}
	}
	return false
}
