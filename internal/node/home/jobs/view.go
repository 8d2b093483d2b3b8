package jobs

import (
	"context"
	"os"
	"path/filepath"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/fixed"
	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/home"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// Views is what a Queue needs to give its jobs files on demand.
type Views struct {
	Dir   string     // for a journal of what each has seen
	Cache *cas.Cache // bounded
	Here  Exports
}

// Exports are the files of the jobs that were submitted on this node.
type Exports interface {
	// Relayed answers a home, for the host that the query names. NotFound says that the job is forgotten for good.
	Relayed(ctx context.Context, home model.Peer, q *filespb.ViewQuery) (*filespb.ViewAnswer, error)
	// Exported returns the blocks that a home may fetch for a host of that reach, or nil.
	Exported(home model.Peer, job model.JobID, level model.Reach) cas.Source
}

// openView is for a job that is about to run.
func (q *Queue) openView(j *job, spec *model.Job) *fixed.View {
	if !spec.Workspace.OnDemand {
		return nil
	}
	cache := q.views.Cache.ForUserOf(spec)
	view := fixed.Open(q.journalOf(j.ID), origin{q, j, cache}, cache, spec.Workspace.Live)
	view.Recorded = func(r *filespb.FixedRecord) { q.standbys.Seen(j.Key, r) }
	return view
}

// removeOldViews deletes the journals of jobs that ended just before a crash.
func (q *Queue) removeOldViews() {
	entries, _ := os.ReadDir(q.views.Dir) // there is none until a job needs it
	for _, e := range entries {
		if q.find(model.JobID(e.Name())) == nil {
			os.Remove(filepath.Join(q.views.Dir, e.Name()))
		}
	}
}

func (q *Queue) viewOf(id model.JobID) *fixed.View {
	q.mu.Lock()
	defer q.mu.Unlock()
	if j := q.live[id]; j != nil {
		return j.view
	}
	return nil
}

// viewTrouble says what keeps a job from its files, if anything does. held says that only its user can change that.
func (q *Queue) viewTrouble(id model.JobID, running bool) (why string, held bool) {
	if view := q.viewOf(id); view != nil {
		why, held = view.Trouble()
	}
	if held && running { // a trusted host has taken it
		return "", false
	}
	return wire.Text(why), held
}

func (k keeper) View() home.View {
	if view := k.q.viewOf(k.j.ID); view != nil {
		return view
	}
	return nil
}

// origin is the fixed.Origin of one job.
type origin struct {
	q     *Queue
	j     *job
	cache *cas.Cache
}

func (o origin) here() bool { return o.j.Origin == o.q.pool.Self().ID }

func (o origin) Ask(ctx context.Context, host model.Peer, q *filespb.ViewQuery) (a *filespb.ViewAnswer, err error) {
	q.Job, q.Host = string(o.j.ID), &filespb.ViewHost{Id: string(host.ID), Name: host.Name, Owner: host.Owner, OwnerKnown: host.OwnerKnown}
	if m, known := o.q.pool.Member(o.j.Origin); o.here() {
		a, err = o.q.views.Here.Relayed(ctx, o.q.pool.Self(), q)
	} else if known && !m.Alive && !m.Far {
		err = status.Error(codes.Unavailable, "")
	} else {
		a, err = viewrpc.Ask(ctx, o.q.pool.Conn(o.j.Origin, rpc.Bulk), q)
	}
	switch {
	case status.Code(err) == codes.Unavailable:
		return nil, away(o.q.nodes.Name(o.j.Origin) + ", where the job was submitted, is off or out of reach")
	case status.Code(err) == codes.NotFound: // so no task will ever get its files, and nobody its outputs
		go o.q.Abandon(o.j.ID, o.q.nodes.Name(o.j.Origin)+", where the job was submitted, no longer has it")
	case a.GetAway() != "":
		return nil, away(a.GetAway())
	}
	return a, err
}

// away is a fixed.ErrAway in other words.
type away string

func (a away) Error() string { return string(a) }
func (away) Unwrap() error   { return fixed.ErrAway }

func (o origin) Fetch(ctx context.Context, level model.Reach, blobs []model.Blob) error {
	return o.cache.FetchToRelay(ctx, o.q.pool.Conn(o.j.Origin, rpc.Bulk), wire.ExportScope(o.j.ID, level), blobs)
}

func (o origin) Contents(level model.Reach) cas.Source {
	if !o.here() {
		return nil
	}
	return o.q.views.Here.Exported(o.q.pool.Self(), o.j.ID, level)
}
