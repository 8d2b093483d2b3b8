// Package export owns the origin's side of a view: it answers for a user's files as a
// task looks for them, and it enforces the job's reach.
//
// It reads with the user's rights and by real paths, and never follows a link for a
// host. A path is judged by every directory above it, so it is no use to skip one. A
// content is served only after its hash has been given to a host of no more reach.
package export

import (
	"context"
	"errors"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/wire/filespb"
)

const (
	maxHashes = 100_000 // of blocks, remembered between jobs
	maxTraces = 256
	// maxAnswered bounds the names and stats in one answer.
	maxAnswered = 3_000_000
	// maxSettle bounds one answer's waiting for the file clock to tick.
	maxSettle = 30 * time.Millisecond
	// maxRounds bounds how often a query is answered again because a link in it has widened the reach.
	maxRounds = 4
)

var errTooMuch = errors.New("the query is for more than 3,000,000 names; spread those files over more directories")

// Exporter holds what a node's exports share. It is safe for concurrent use.
type Exporter struct {
	private []string
	hashes  *lru.Cache[blockKey, model.Hash]
	traces  *lru.Cache[traceKey, *trace]
}

// NewExporter returns an Exporter that shows nothing at or below private.
func NewExporter(private []string) *Exporter {
	x := &Exporter{private: userfs.WithRealPaths(private)}
	x.hashes, _ = lru.New[blockKey, model.Hash](maxHashes) // only a size below 1 fails
	x.traces, _ = lru.New[traceKey, *trace](maxTraces)
	return x
}

// Export is one job's files. It is safe for concurrent use.
type Export struct {
	*Exporter
	actor userfs.Actor
	ws    model.Workspace
	scope view.Scope
	reach *reach
	image *image // nil without one
	trace *trace
	shown *shown // nil unless all of the job's tasks see one version of a file

	files   *lru.Cache[fileKey, *file]
	held    *lru.Cache[*file, struct{}]
	offered *lru.Cache[model.Hash, block]
}

// Export begins to serve a job. captured says that its hosts have some files from
// elsewhere, or had them before a restart, so links among those are never asked for.
func (x *Exporter) Export(actor userfs.Actor, ws model.Workspace, scope view.Scope, captured bool) (*Export, error) {
	e := &Export{Exporter: x, actor: actor, ws: ws, scope: scope, trace: x.traceOf(actor.UID, scope.Command)}
	e.files, _ = lru.New[fileKey, *file](maxFiles)
	e.held, _ = lru.NewWithEvict(maxHeld, func(f *file, _ struct{}) { f.letGo() })
	e.offered, _ = lru.New[model.Hash, block](maxOffered)
	if captured && !ws.Live {
		e.shown = &shown{paths: map[string]bool{}}
	}
	if scope.Image != "" {
		e.image = newImage(&e.ws, scope)
	}
	var err error
	e.reach, err = newReach(&e.ws, &e.scope, x.private, captured)
	return e, err
}

// Close lets go of the files that it has open.
func (e *Export) Close() { e.held.Purge() }

// Allow adds a real path, and all below it, to the job's reach on every host.
func (e *Export) Allow(path string) { e.reach.add(path) }

// Answer answers the dirs and files of a query, for a host of that reach.
func (e *Export) Answer(ctx context.Context, level model.Reach, q *filespb.ViewQuery) (a *filespb.ViewAnswer, err error) {
	dirs, files := q.GetDirs(), q.GetFiles()
	if q.GetForesee() {
		dirs, files = e.trace.foresee(dirs, files)
	}
	err = e.actor.Do(func() error {
		e.reach.findSoftware()
		if level < model.FullReach {
			e.reach.prepare()
		}
		if err := e.image.check(); err != nil {
			return err
		}
		for round := 1; ; round++ {
			l := e.newLook(level)
			if a, err = l.answer(ctx, q.GetBegin(), dirs, files); err != nil || !l.refused || l.roots == e.reach.digest() || round == maxRounds {
				return err
			}
		}
	})
	if err == nil && !q.GetBegin() {
		e.trace.record(q, a)
	}
	return a, err
}

// Beyond reports whether a path is there, and is kept from an untrusted host only by not being in the job's scope.
func (e *Export) Beyond(path string) (beyond bool) {
	_ = e.actor.Do(func() error { // without the user's rights nothing is served either
		e.reach.prepare()
		beyond = e.newLook(model.ProjectReach).place(path).access == filespb.Access_BEYOND
		return nil
	})
	return beyond
}

// look is one answer in the making. It runs with the user's rights.
type look struct {
	*Export
	level    model.Reach
	roots    uint64 // the reach's digest when it began
	places   map[string]place
	patience time.Duration
	answered int
	inlined  int64
	refused  bool // some path was kept from the host
}

func (e *Export) newLook(level model.Reach) *look {
	return &look{Export: e, level: level, roots: e.reach.digest(), places: map[string]place{}, patience: maxSettle}
}

func (l *look) answer(ctx context.Context, checking bool, dirs []*filespb.DirQuery, files []*filespb.FileQuery) (*filespb.ViewAnswer, error) {
	a := &filespb.ViewAnswer{Reach: uint32(l.level)}
	for _, q := range dirs {
		d, err := l.dir(q, checking)
		if l.answered > maxAnswered {
			err = errTooMuch
		}
		if err != nil || ctx.Err() != nil {
			return nil, errors.Join(err, ctx.Err())
		}
		a.Dirs = append(a.Dirs, d)
	}
	for _, q := range files {
		f, err := l.file(ctx, q)
		if l.answered > maxAnswered {
			err = errTooMuch
		}
		if err != nil {
			return nil, err
		}
		a.Files = append(a.Files, f)
	}
	return a, nil
}
