package mirror

import (
	"context"
	"errors"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// Checking takes time for each name. Unless the same command is about to look at a
// crowded directory again, it is quicker to forget that.
const (
	crowded    = 512
	maxChecked = 100_000
)

// ErrStale means that a Mirror has files which can't be checked now. A new one needs no checking.
var ErrStale = errors.New("what was kept from an earlier job can't be checked")

// Begun is how a Mirror stands after Begin.
type Begun struct {
	Remount bool   // an overlay on it may have kept something that has changed
	Away    string // why the origin can't be reached, if it can't
	Denied  string // why no task of the job may start here
}

// Begin makes the Mirror show a job's files as they are now, until ctx ends. No task may be running.
func (m *Mirror) Begin(ctx context.Context, job *Job) (Begun, error) {
	m.mu.Lock()
	c := checking{Mirror: m, hasty: m.job != nil && (m.job == job || m.job.Command != job.Command)}
	if m.abort != nil {
		m.abort()
	}
	m.epoch++
	m.session = session{job: job, ctx: ctx, trust: &trust{}, stop: func() {}, waiting: m.waiting}
	m.attempt, m.abort = context.WithCancel(ctx)
	if m.epoch > 1 {
		c.visit(m.root, "/")
	}
	q := &filespb.ViewQuery{Begin: true, Foresee: !m.foreseen[job.Command], Dirs: c.queries}
	m.foreseen[job.Command] = len(m.foreseen) < maxForeseen
	m.spent = true // until the answer is in
	m.mu.Unlock()
	if c.names > maxChecked {
		return Begun{}, ErrStale
	}

	began := time.Now()
	a, err := m.ask(ctx, job, q)
	if err != nil {
		return Begun{}, err
	}
	if len(a.GetDirs()) < len(q.GetDirs()) {
		return Begun{Away: a.GetAway()}, ErrStale
	}
	m.mu.Lock()
	for _, d := range a.GetDirs() {
		m.apply(d, &c.undo)
	}
	c.dropUnchecked()
	m.trust.renew(began)
	foreseen := m.foresee(a.GetFiles())
	m.spent = false
	m.mu.Unlock()
	m.takeBack(&c.undo)
	go m.prefetch(ctx, job, foreseen)
	return Begun{Remount: len(c.undo.entries) > 0, Away: a.GetAway(), Denied: a.GetDenied()}, nil
}

// maxForeseen bounds the commands that a Mirror remembers having been told the files of.
const maxForeseen = 1024

// undoing is what the kernel must forget.
type undoing struct {
	entries []entryName
	inodes  []uint32
}

type entryName struct {
	dir  uint32
	name string
}

func (u *undoing) entry(dir *node, name string) {
	u.entries = append(u.entries, entryName{dir.id, name})
}

func (u *undoing) attributes(n *node) { u.inodes = append(u.inodes, n.id) }

// checking asks about all that the kernel has seen. It needs Mirror.mu.
type checking struct {
	*Mirror
	hasty   bool
	queries []*filespb.DirQuery
	dirs    []*node
	names   int
	undo    undoing
}

func (c *checking) visit(dir *node, path string) {
	d := dir.dir
	q := &filespb.DirQuery{Path: []byte(path), Stamp: d.stamp}
	check := func(name string, version uint64) {
		q.Names, q.Digest = append(q.Names, []byte(name)), q.Digest+viewrpc.Digest(name, version)
	}
	for name, why := range d.missed {
		switch {
		case why == filespb.Access_WITHHELD || c.implies(userfs.Child(path, name)): // the next task must ask for itself
			delete(d.missed, name)
			c.undo.entry(dir, name)
		case d.access != filespb.Access_OPEN || d.late: // else the listing's stamp covers it
			check(name, 0)
		}
	}
	var below []*node
	for _, n := range d.entries {
		if n.flags&seen != 0 && n.flags&fixed == 0 {
			check(n.name, n.version)
		}
		if n.flags&seen != 0 && n.dir != nil {
			below = append(below, n)
		}
	}
	if c.hasty && dir.flags&fixed == 0 && max(len(q.Names), len(d.missed)) > crowded && !model.InPackages(path) {
		dir.parent.dir.set(c.newNode(dir.parent, dir.name, model.Dir))
		c.undo.entry(dir.parent, dir.name)
		return
	}
	if d.stamp != 0 {
		c.queries, c.dirs, c.names = append(c.queries, q), append(c.dirs, dir), c.names+len(q.Names)
	}
	for _, n := range below {
		c.visit(n, userfs.Child(path, n.name))
	}
}

// dropUnchecked forgets what the origin could not look at, and expects the files that have been read before.
func (c *checking) dropUnchecked() {
	for _, dir := range c.dirs {
		inPackages := model.InPackages(dir.path())
		for i, n := range dir.dir.entries {
			if n.flags&seen != 0 && n.flags&fixed == 0 && n.epoch != c.epoch {
				dir.dir.entries[i] = c.newNode(dir, n.name, n.kind())
				c.undo.entry(dir, n.name)
			} else if n.flags&(seen|fixed) == seen && n.kind() == model.File && n.content != nil && !inPackages {
				c.trust.expect(n)
			}
		}
	}
}
