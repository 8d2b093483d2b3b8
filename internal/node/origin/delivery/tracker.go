// Package delivery brings the results of the jobs that were submitted on this node
// to their users' files. It drives core/delivery, whose comment explains cursors,
// passes and rounds: it reads pages from each job's home, fetches their contents,
// has files/deliver write them, and stores how far it came. It also serves `lull fetch`.
package delivery

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	coredelivery "github.com/lullpool/lull/internal/core/delivery"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/home/jobs/contents"
	"github.com/lullpool/lull/internal/node/nodes"
	"github.com/lullpool/lull/internal/node/origin/consent"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Parts is what a Tracker is built from.
type Parts struct {
	Store    *store.Store
	Contents *contents.Store // outputs lie there on their way to the user
	Pool     *mesh.Node
	Nodes    *nodes.Directory
	Consent  *consent.Store
	Private  []string // never written to
	Log      *slog.Logger
	Shown    func(model.JobID) []model.Entry // the files that a job may have read on demand
}

// Tracker follows all the jobs that were submitted on this node.
type Tracker struct {
	Parts
	ctx context.Context

	recording sync.Mutex    // taken before mu; keeps a removed job from being stored again
	appending sync.Mutex    // two jobs may add to one file
	slots     chan struct{} // bounds the deliveries under way
	copies    *lru.Cache[copied, model.Manifest]

	mu      sync.Mutex
	jobs    map[model.JobID]*Job
	watched map[model.NodeID]bool
	active  sync.WaitGroup
}

// New returns a Tracker that lasts as long as ctx.
func New(ctx context.Context, parts Parts) *Tracker {
	copies, _ := lru.New[copied, model.Manifest](maxCopies) // only a size below 1 fails
	return &Tracker{Parts: parts, ctx: ctx, copies: copies, slots: make(chan struct{}, 4), jobs: map[model.JobID]*Job{}, watched: map[model.NodeID]bool{}}
}

// Open takes up the stored submissions.
func (t *Tracker) Open() error {
	subs, err := t.Store.Submissions()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, stored := range subs {
		sub := decode(stored)
		t.noteCrash(sub)
		t.track(sub)
	}
	return err
}

// Track starts to deliver a job whose submission is stored, and which its home has accepted.
func (t *Tracker) Track(stored *pb.Submission) *Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.track(decode(stored))
	j.kick()
	return j
}

// track needs mu.
func (t *Tracker) track(sub *record) *Job {
	j := &Job{
		ID: model.JobID(sub.GetId()), former: sub.GetFormer(), interrupt: func() {}, User: sub.GetUser(), Actor: sub.actor(),
		tracker: t, sub: sub, passed: make(chan struct{}), saver: coredelivery.Saver{SavedAt: sensor.Now()},
	}
	j.home.Store(new(model.NodeID(sub.GetHome())))
	j.saved.Store(sub.progress.Cursor)
	j.placed.set(sub.progress)
	j.fed = sub.progress.Cursor > 0 || sub.progress.Midway() || len(sub.GetJob().GetWorkspace().GetAppend()) > 0
	for _, id := range sub.GetStatus().GetAfter() {
		a := t.jobs[model.JobID(id)]
		if a != nil {
			a.dependents = append(a.dependents, sub.GetId())
		}
		j.fed = j.fed || a == nil || a.fed // one that was retried may be taken up after its dependents
	}
	t.jobs[j.ID] = j
	if !sub.progress.Delivered() {
		t.watch(j.Home())
	}
	return j
}

// Find returns a job that was submitted on this node, or nil.
func (t *Tracker) Find(id model.JobID) *Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.jobs[id]
}

// Jobs returns all that were submitted on this node.
func (t *Tracker) Jobs() []*Job {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.jobs))
}

// Idle reports whether no delivery is under way.
func (t *Tracker) Idle() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, j := range t.jobs {
		if j.busy {
			return false
		}
	}
	return true
}

// Wait returns when no delivery is under way. They stop soon after the Tracker's context ends.
func (t *Tracker) Wait() {
	t.mu.Lock()   // so that none begins from now on
	t.mu.Unlock() //nolint:staticcheck // a barrier
	t.active.Wait()
}
