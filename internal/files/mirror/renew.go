package mirror

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/viewrpc"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// Renewal is how a Mirror stands after Renew.
type Renewal uint8

// The results of Renew.
const (
	Same    Renewal = iota // nothing that the task had seen has changed
	Renewed                // some has, and an overlay must forget the names that it has missed
	Stale                  // only a new task can see the files as they are
)

// Renew shows the running task of a live job its files as they are now, but for the system's packages. It changes nothing
// if a file has changed that the task has open, or that wrote is true of: the task's own version must still meet the origin's.
func (m *Mirror) Renew(ctx context.Context, wrote func(path string) bool) Renewal {
	m.mu.Lock()
	job, r := m.job, renewing{Mirror: m}
	r.visit(m.root, "/")
	m.mu.Unlock()
	if r.names > maxChecked {
		return Stale
	}
	began := time.Now()
	a, err := m.ask(ctx, job, &filespb.ViewQuery{Begin: true, Dirs: r.queries})
	if err != nil || a.GetAway() != "" || len(a.GetDirs()) < len(r.queries) {
		return Stale
	}
	var undo undoing
	m.mu.Lock()
	if slices.ContainsFunc(a.GetDirs(), func(d *filespb.DirAnswer) bool { return m.disturbs(d, wrote) }) {
		m.mu.Unlock()
		return Stale
	}
	m.trust = &trust{}
	m.trust.renew(began)
	m.expire(m.root, "/")
	for _, d := range a.GetDirs() {
		m.apply(d, &undo)
	}
	m.mu.Unlock()
	m.takeBack(&undo)
	if len(undo.entries) > 0 {
		return Renewed
	}
	return Same
}

// renewing asks about all that the kernel has seen. Unlike checking, it leaves the tree alone. It needs Mirror.mu.
type renewing struct {
	*Mirror
	queries []*filespb.DirQuery
	names   int
}

func (r *renewing) visit(dir *node, path string) {
	d := dir.dir
	q := &filespb.DirQuery{Path: []byte(path), Stamp: d.stamp}
	check := func(name string, version uint64) {
		q.Names, q.Digest = append(q.Names, []byte(name)), q.Digest+viewrpc.Digest(name, version)
	}
	for name, why := range d.missed {
		if why == filespb.Access_ABSENT && (d.access != filespb.Access_OPEN || d.late) { // else the listing's stamp covers it
			check(name, 0)
		}
	}
	for _, n := range d.entries {
		if n.flags&(seen|fixed) == seen {
			check(n.name, n.version)
		}
	}
	if d.stamp != 0 {
		r.queries, r.names = append(r.queries, q), r.names+len(q.Names)
	}
	for _, n := range d.entries {
		if n.flags&seen == 0 || n.dir == nil {
			continue
		}
		if below := userfs.Child(path, n.name); !r.isPackaged(below) {
			r.visit(n, below)
		}
	}
}

// isPackaged reports whether a directory has only the system's files at and below it. It needs mu.
func (m *Mirror) isPackaged(path string) bool {
	related := func(own string) bool { return model.Within(own, path) || model.Within(path, own) }
	ws := &m.job.Workspace
	return model.InPackages(path) && !related(ws.Dir) && !slices.ContainsFunc(ws.Returns, related) && !slices.ContainsFunc(ws.InSystem, related)
}

// disturbs reports whether applying an answer would replace a file that the task has open or has written. It needs mu.
func (m *Mirror) disturbs(a *filespb.DirAnswer, wrote func(path string) bool) bool {
	path := string(a.GetPath())
	dir := m.walk(path)
	if dir == nil || dir.dir == nil {
		return false
	}
	appears := func(name string) bool {
		_, missed := dir.dir.missed[name]
		return missed && wrote(userfs.Child(path, name))
	}
	for name := range bytes.SplitSeq(a.GetNames(), []byte{0}) {
		if appears(string(name)) {
			return true
		}
	}
	return slices.ContainsFunc(a.GetStats(), func(s *filespb.Stat) bool {
		name := string(s.GetName())
		n := dir.dir.get(name)
		switch {
		case n == nil:
			return s.GetAccess() != filespb.Access_ABSENT && s.GetAccess() != filespb.Access_WITHHELD && appears(name)
		case n.flags&(seen|fixed) != seen || n.version == s.GetVersion():
			return false
		case n.dir != nil: // the task may be working in it
			return n.mode != s.GetMode() || n.flags&readOnly != 0 != s.GetReadOnly()
		}
		return m.opened[n] > 0 || wrote(userfs.Child(path, name))
	})
}

// expire makes the Mirror ask again for all that it knows but has not shown, and expect the files that have been read. It needs mu.
func (m *Mirror) expire(dir *node, path string) {
	for _, n := range dir.dir.entries {
		if n.flags&(seen|fixed) == 0 {
			n.epoch = 0
		} else if n.flags&fixed == 0 && n.kind() == model.File && n.content != nil {
			m.trust.expect(n)
		}
		if n.dir == nil {
			continue
		}
		if below := userfs.Child(path, n.name); !m.isPackaged(below) {
			if n.flags&seen == 0 {
				n.dir.epoch = 0
			}
			m.expire(n, below)
		}
	}
}
