// Package fixed owns a batch's home's side of a view. It passes hosts' queries on to the
// job's origin, and records the first answer for each of the user's paths, so that all
// of the job's tasks see the same, also while the origin is away.
//
// The system's packages are not recorded, and nothing is for a live job. Contents are
// kept in the node's cache, within bounds. One that is past those is fetched again each
// time, and if the origin no longer has that version, the task is told so.
package fixed

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/wire/filespb"
)

const (
	// reachLife is how long a host's reach is gone by, before the origin is asked again.
	reachLife = 2 * time.Second
	// waitLife is how long after its last query a task is taken to be waiting still.
	waitLife = 6 * time.Second
	// maxOffered bounds the hashes that hosts may fetch. One that has been forgotten is queried again.
	maxOffered = 65536
)

// ErrAway marks an Origin's errors that may pass.
var ErrAway = errors.New("out of reach")

// Origin is the node where a job was submitted.
type Origin interface {
	Ask(ctx context.Context, host model.Peer, q *filespb.ViewQuery) (*filespb.ViewAnswer, error)
	// Fetch brings blocks into the cache, for a host of that reach.
	Fetch(ctx context.Context, level model.Reach, blobs []model.Blob) error
	// Contents returns those blocks directly if the origin is this node, and else nil.
	Contents(level model.Reach) cas.Source
}

// View is what one job has seen. It is safe for concurrent use.
type View struct {
	origin Origin
	cache  *cas.Cache
	live   bool
	// Recorded, unless nil, is told of each new record. It must be set before the first query, and must not block.
	Recorded func(*filespb.FixedRecord)

	mu      sync.Mutex
	journal journal
	hosts   map[model.NodeID]standing
	dirs    map[dirKey]*dir
	files   map[string]*file
	records int
	kept    int64 // bytes
	unpin   []func()
	closed  bool
	offered *lru.Cache[model.Hash, model.Reach] // the least of the hosts that were given it

	needed, denial string // a path that a task could not go on without, and what would allow it
	waiting        string // what a task waits for
	waitedAt       time.Time
}

type standing struct {
	reach model.Reach
	asked time.Time
}

// Open returns a job's view, with what it has recorded in that file before.
func Open(path string, origin Origin, cache *cas.Cache, live bool) *View {
	v := &View{origin: origin, cache: cache, live: live, hosts: map[model.NodeID]standing{}, dirs: map[dirKey]*dir{}, files: map[string]*file{}}
	v.offered, _ = lru.New[model.Hash, model.Reach](maxOffered) // only a size below 1 fails
	v.journal.open(path, v.take)
	return v
}

// Close is for the job's end. A retry sees the files anew.
func (v *View) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.journal.remove()
	for _, release := range v.unpin {
		release()
	}
	v.closed, v.unpin = true, nil
}

// record takes in something that the job has now seen. It needs mu.
func (v *View) record(r *filespb.FixedRecord) {
	if !v.take(r) || v.closed {
		return
	}
	if v.journal.add(r); v.Recorded != nil {
		v.Recorded(r)
	}
}

// take reports whether a record is news.
func (v *View) take(r *filespb.FixedRecord) bool {
	level := model.Reach(r.GetReach())
	switch {
	case r.GetDir() != nil:
		return v.takeDir(level, r.GetDir())
	case r.GetFile() != nil:
		return v.takeFile(level, r.GetFile())
	}
	host := model.NodeID(r.GetHost())
	was := v.hosts[host]
	v.hosts[host] = standing{level, was.asked}
	return was.reach != level
}

// Reach returns a host's, as the origin last gave it.
func (v *View) Reach(host model.NodeID) model.Reach {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.hosts[host].reach
}

// Trouble says why the job's tasks can't go on, if they can't. held says that only its user can change that.
func (v *View) Trouble() (why string, held bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.waitedAt) < waitLife && v.waiting != "" {
		return v.waiting, false
	}
	return v.denial, v.denial != ""
}

// Release lets tasks start again on the hosts that lacked a path.
func (v *View) Release() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.needed, v.denial = "", ""
}

// Query answers a host.
func (v *View) Query(ctx context.Context, host model.Peer, q *filespb.ViewQuery) (*filespb.ViewAnswer, error) {
	c := &call{View: v, ctx: ctx, host: host, answer: &filespb.ViewAnswer{}}
	err := c.run(q)
	if err != nil && !errors.Is(err, ErrAway) {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if c.away != nil {
		c.answer.Away = c.away.Error()
	}
	if err != nil && len(q.GetAwaits()) > 0 {
		v.waiting, v.waitedAt = fmt.Sprintf("a task waits for %s, as %v", q.GetAwaits(), err), time.Now()
	}
	c.answer.Reach = uint32(c.level)
	return c.answer, nil
}

// call is one host's query.
type call struct {
	*View
	ctx    context.Context
	host   model.Peer
	level  model.Reach
	away   error
	answer *filespb.ViewAnswer
}

// fixes reports whether the first answer for a path holds for the whole job.
func (v *View) fixes(path []byte) bool { return !v.live && !model.InPackages(string(path)) }

func (c *call) run(q *filespb.ViewQuery) error {
	c.mu.Lock()
	known, needed := c.hosts[c.host.ID], c.needed
	c.mu.Unlock()
	c.level = max(known.reach, model.ProjectReach)

	direct := &filespb.ViewQuery{Begin: q.GetBegin(), Again: q.GetAgain(), Foresee: q.GetForesee(), Needs: q.GetNeeds()}
	if q.GetBegin() { // so that no task runs only to be stopped there again
		direct.Needs = []byte(needed)
	}
	var dirs []*filespb.DirQuery
	var files []*filespb.FileQuery
	for _, d := range q.GetDirs() {
		if c.fixes(d.GetPath()) {
			dirs = append(dirs, d)
		} else {
			direct.Dirs = append(direct.Dirs, d)
		}
	}
	for _, f := range q.GetFiles() {
		if c.fixes(f.GetPath()) {
			files = append(files, f)
		} else {
			direct.Files = append(direct.Files, f)
		}
	}
	needsOrigin := proto.Size(direct) > 0
	if needsOrigin || time.Since(known.asked) > reachLife {
		foreseen, err := c.pass(direct)
		if err != nil && (needsOrigin || !errors.Is(err, ErrAway)) {
			return err
		}
		dirs = append(dirs, foreseen...)
	}
	if err := c.answerDirs(dirs); err != nil {
		return err
	}
	for _, f := range files {
		if err := c.answerFile(f); err != nil {
			return err
		}
	}
	return nil
}

// ask puts a query to the origin, unless that has just proved to be away.
func (c *call) ask(q *filespb.ViewQuery) (*filespb.ViewAnswer, error) {
	if c.away != nil {
		return nil, c.away
	}
	a, err := c.origin.Ask(c.ctx, c.host, q)
	if errors.Is(err, ErrAway) {
		c.away = err
	} else if err == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.level, c.waiting = model.Reach(a.GetReach()), ""
		c.record(&filespb.FixedRecord{Host: string(c.host.ID), Reach: a.GetReach()})
		c.hosts[c.host.ID] = standing{c.level, time.Now()}
	}
	return a, err
}

// pass asks for what is not fixed. Of what the origin foresees, it returns the directories that are.
func (c *call) pass(q *filespb.ViewQuery) (foreseen []*filespb.DirQuery, err error) {
	a, err := c.ask(q)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answer.Denied = a.GetDenied()
	if a.GetDenied() != "" {
		c.needed, c.denial = string(q.GetNeeds()), a.GetDenied()
	} else if len(q.GetNeeds()) > 0 && q.GetBegin() {
		c.denial = ""
	}
	for _, d := range a.GetDirs() {
		if !c.fixes(d.GetPath()) {
			c.answer.Dirs = append(c.answer.Dirs, d)
		} else if d.GetListed() || d.GetAccess() != filespb.Access_OPEN {
			c.record(&filespb.FixedRecord{Reach: uint32(c.level), Dir: d})
			foreseen = append(foreseen, &filespb.DirQuery{Path: d.GetPath(), Names: namesOf(d.GetStats())})
		}
	}
	for _, f := range a.GetFiles() {
		if !c.fixes(f.GetPath()) {
			c.offer(f)
		}
	}
	return foreseen, nil
}
