package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Graph is the depend.Graph of the stored jobs. A job's Order is its Key.
//
// It is kept in memory, since jobs are looked up for each of their dependents.
// A job's row is read again only after it has changed.
type Graph struct {
	store *Store

	mu         sync.Mutex        // taken after the store's ordering
	byKey      map[Key]*graphJob // nil if all are to be read
	byID       map[model.JobID]*graphJob
	dependents map[model.JobID]map[*graphJob]bool // by ancestor, which may have been removed
	waiting    int                                // jobs that have ancestors, and have not ended
	stale      map[Key]bool
	rebuilds   uint32 // of the store, when all were read
	reads      uint64 // of rows, ever
}

type graphJob struct {
	depend.Job
	Outputs
	lineage
	heldWrites bool
}

func (j *graphJob) waits() bool { return len(j.After) > 0 && !j.State.Final() }

// Outputs is how far a job's results have come.
type Outputs struct {
	Last    uint64 // the serial of the latest, or 0
	Version uint64 // differs after any change to the job
}

const selectGraphJob = `SELECT key, id, iif(service OR run, '', name), user || '@' || owner, after, state, reason, cause, succeeded, failed,
	(SELECT coalesce(max(` + resultNumber + `), 0) FROM results WHERE job = key),
	EXISTS (SELECT 1 FROM held_writes WHERE job = key AND NOT hidden) FROM jobs `

func scanGraphJob(row scanner) (*graphJob, error) {
	var j graphJob
	var after string
	err := row.Scan(&j.Order, &j.ID, &j.Name, &j.User, &after, &j.State, &j.Reason, &j.Cause, &j.Succeeded, &j.Failed, &j.Last, &j.heldWrites)
	j.After = wire.IDs(strings.Fields(after))
	return &j, err
}

// Graph returns the graph, which has every change that could be read before the call.
func (s *Store) Graph() *Graph {
	s.Told()
	return &s.graph
}

// changed follows each write to a job, before the store's ordering is let go.
func (g *Graph) changed(key Key) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.byKey == nil {
		return
	}
	g.stale[key] = true
	if len(g.stale) > len(g.byKey)+KeptRuns { // runs come and go without anyone asking
		g.byKey = nil
	}
}

// refresh reads what has changed. It needs mu.
func (g *Graph) refresh() error {
	if rebuilds := g.store.Rebuilds(); g.byKey == nil || g.rebuilds != rebuilds {
		jobs, err := all(g.store.reader, scanGraphJob, selectGraphJob+`ORDER BY key`)
		if err != nil {
			return err
		}
		g.byKey, g.byID, g.dependents = map[Key]*graphJob{}, map[model.JobID]*graphJob{}, map[model.JobID]map[*graphJob]bool{}
		g.stale, g.waiting, g.rebuilds = map[Key]bool{}, 0, rebuilds
		for _, j := range jobs {
			g.add(j)
			g.bequeath(j.ID)
		}
	}
	if len(g.stale) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(g.stale)) { // ancestors first
		j, err := one(g.store.reader, scanGraphJob, selectGraphJob+`WHERE key = ?`, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		delete(g.stale, key)
		old := g.byKey[key]
		g.remove(key)
		if err == nil {
			g.add(j)
		}
		if err == nil && (old == nil || old.lineage != j.lineage) {
			g.bequeath(j.ID)
		} else if err != nil && old != nil {
			g.bequeath(old.ID)
		}
	}
	return nil
}

func (g *Graph) add(j *graphJob) {
	g.reads++
	j.Version = g.reads
	g.inherit(j)
	if j.waits() {
		g.waiting++
	}
	g.byKey[Key(j.Order)], g.byID[j.ID] = j, j
	for _, id := range j.After {
		if g.dependents[id] == nil {
			g.dependents[id] = map[*graphJob]bool{}
		}
		g.dependents[id][j] = true
	}
}

func (g *Graph) remove(key Key) {
	j := g.byKey[key]
	if j == nil {
		return
	}
	delete(g.byKey, key)
	if j.waits() {
		g.waiting--
	}
	if g.byID[j.ID] == j { // it may have come back from another home, with a new key
		delete(g.byID, j.ID)
	}
	for _, id := range j.After {
		delete(g.dependents[id], j)
		if len(g.dependents[id]) == 0 {
			delete(g.dependents, id)
		}
	}
}

// find returns a job that is only ever replaced, but for its lineage.
func (g *Graph) find(id model.JobID) (*graphJob, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.refresh(); err != nil {
		return &graphJob{}, err
	}
	if j := g.byID[id]; j != nil {
		return j, nil
	}
	return &graphJob{}, ErrNotFound
}

// InGraph returns the job as a Graph has it.
func (j Job) InGraph() depend.Job {
	d := depend.Job{
		ID: j.ID, Order: int64(j.Key), User: j.User + "@" + j.Owner, After: j.After,
		State: j.State, Reason: j.Reason, Cause: j.Cause, Succeeded: j.Succeeded, Failed: j.Failed,
	}
	if !j.Service && !j.Run {
		d.Name = j.Name
	}
	return d
}

// TermsOf returns how a batch waits for its ancestors, as it was submitted.
func TermsOf(b *pb.Batch) depend.Terms {
	terms := depend.Terms{
		Job: model.JobID(b.GetJob().GetId()), After: wire.IDs(b.GetAfter()), Any: int(b.GetAfterAny()),
		Either: b.GetEither(), Singleton: b.GetSingleton(), Limit: int(b.GetLimit()), Finally: b.GetFinally(),
	}
	for _, c := range b.GetConditions() {
		condition := depend.Condition{Ancestor: int(c.GetAncestor()), On: depend.Event(c.GetOn()), Task: depend.WholeJob, Index: c.GetIndex()}
		if c.Task != nil {
			condition.Task = int(c.GetTask())
		}
		if c.GetAncestor() < uint32(len(terms.After)) { // a copy from another home may be forged
			terms.Conditions = append(terms.Conditions, condition)
		}
	}
	return terms
}

// KeepTerms makes a batch wait as another does.
func KeepTerms(b, from *pb.Batch) {
	b.After, b.AfterAny, b.Conditions, b.Either, b.Singleton = from.GetAfter(), from.GetAfterAny(), from.GetConditions(), from.GetEither(), from.GetSingleton()
}

// Job implements depend.Graph.
func (g *Graph) Job(id model.JobID) (depend.Job, error) {
	j, err := g.find(id)
	return j.Job, err
}

// Outputs returns how far a job's results have come.
func (g *Graph) Outputs(id model.JobID) (Outputs, error) {
	j, err := g.find(id)
	return j.Outputs, err
}

// AnyWaits reports whether there may be a job that has ancestors, and has not ended.
func (g *Graph) AnyWaits() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.refresh() != nil || g.waiting > 0
}

// Dependents implements depend.Graph.
func (g *Graph) Dependents(j depend.Job) (dependents []depend.Job, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.refresh(); err != nil {
		return nil, err
	}
	for d := range g.dependents[j.ID] {
		if d.Order > j.Order { // a forged copy must not make a cycle
			dependents = append(dependents, d.Job)
		}
	}
	slices.SortFunc(dependents, func(a, b depend.Job) int { return cmp.Compare(a.Order, b.Order) })
	return dependents, nil
}

// Terms implements depend.Graph.
func (g *Graph) Terms(j depend.Job) (depend.Terms, error) {
	b, released, err := g.store.Spec(Key(j.Order))
	terms := TermsOf(b)
	terms.Released = released != nil
	return terms, err
}

// HasHeldWrites implements depend.Graph.
func (g *Graph) HasHeldWrites(j depend.Job) bool {
	found, err := g.find(j.ID)
	return err != nil || found.heldWrites
}

// Namesakes implements depend.Graph.
func (g *Graph) Namesakes(j depend.Job) (others []depend.Job, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.refresh(); err != nil || j.Name == "" {
		return nil, err
	}
	for _, o := range g.byID {
		if o.Name == j.Name && o.User == j.User && o.ID != j.ID && !o.State.Final() {
			others = append(others, o.Job)
		}
	}
	slices.SortFunc(others, func(a, b depend.Job) int { return cmp.Compare(a.Order, b.Order) })
	return others, nil
}

// Started implements depend.Graph.
func (g *Graph) Started(j depend.Job) (bool, error) {
	return one(g.store.reader, column[bool], `SELECT tasks <= (SELECT count(*) FROM tasks WHERE job = ?1 AND state != ?2) FROM jobs WHERE key = ?1`, j.Order, model.Queued)
}

// Task implements depend.Graph.
func (g *Graph) Task(j depend.Job, task int) (model.State, error) {
	state, err := one(g.store.reader, column[model.State], `SELECT state FROM tasks WHERE job = ? AND task = ?`, j.Order, task)
	if errors.Is(err, ErrNotFound) {
		return model.Queued, nil
	}
	return state, err
}
