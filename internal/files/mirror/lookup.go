package mirror

import (
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/view"
	"github.com/lullpool/lull/internal/wire/filespb"
)

const (
	// maxPaths bounds what one claim's tasks may look at, missing names included.
	maxPaths = 5_000_000
	// singleAsks is how many of a large directory's names are asked for one by one, before all are.
	singleAsks = 8
	// listingLife is how long a live job goes by a listing for the names that it has yet to look for.
	listingLife = time.Second
	// maxAsks bounds the queries for one request, whose answers don't settle it.
	maxAsks = 4
)

var (
	errTooManyPaths = errors.New("it looked at more than 5,000,000 paths; pack them into an archive, or use --mount")
	errNoAnswer     = errors.New("the job's home does not answer for it")
)

// lookup returns an entry of a directory. The error is an Errno.
func (m *Mirror) lookup(r request, dir *node, name string) (*node, error) {
	for asks := 0; ; asks++ {
		m.mu.Lock()
		dirPath := dir.path()
		p := userfs.Child(dirPath, name)
		var n *node
		known := false
		if asks > 0 || r.interrupted == nil || !m.forgetMiss(dir.dir, p, name) {
			n, known = m.find(dir, p, name, asks > 0)
		}
		full := m.paths > maxPaths
		var q *filespb.DirQuery
		beyond, unreadable := known && n != nil && n.flags&nameOnly != 0, false
		switch {
		case !known:
			dir.dir.asks++
			q = &filespb.DirQuery{Path: []byte(dirPath), Stamp: dir.dir.stamp, Names: [][]byte{[]byte(name)}}
			q.All = dir.dir.asks%singleAsks == 0 && dir.dir.get(name) != nil && !dir.dir.whole && !model.InPackages(dirPath) || dir.dir.asks%crowded == 0
			r.optional = m.mayGuess(dir, dirPath, p)
		case beyond:
			unreadable, n.epoch = n.access == uint8(filespb.Access_UNREADABLE), 0
		case n != nil:
			n.flags |= seen
		}
		m.mu.Unlock()

		var err error
		switch {
		case full:
			err = errTooManyPaths
		case unreadable:
			return nil, unix.EACCES
		case asks == maxAsks:
			err = errNoAnswer
		case beyond:
			err = m.insist(r, p)
		case known && n == nil:
			return nil, unix.ENOENT
		case known:
			return n, nil
		default:
			err = m.queryDir(r, p, q)
		}
		if errors.Is(err, errAway) {
			m.guess(dir, p, name)
		} else if err != nil {
			return nil, m.fail(r, p, err)
		}
	}
}

// find answers a lookup from what is here, if that can be done. It needs mu.
func (m *Mirror) find(dir *node, p, name string, justAsked bool) (n *node, known bool) {
	d := dir.dir
	n = d.get(name)
	why, missed := d.missed[name]
	current := justAsked || !m.outdated(d, p)
	switch {
	case m.covered(p):
		return nil, true
	case n != nil && (n.flags&fixed != 0 || n.epoch == m.epoch && (n.flags&seen != 0 || current)):
		return n, true
	case missed && (d.epoch == m.epoch || m.spent):
	case d.whole && !m.job.Workspace.Outline.Has(p):
	case n == nil && d.epoch == m.epoch && current && d.access == filespb.Access_OPEN && !slices.Contains(d.withheld, model.PathKey(p)):
		m.miss(d, name, filespb.Access_ABSENT)
	default:
		return nil, false
	}
	if m.implies(p) {
		n = d.set(m.newNode(dir, name, model.Dir))
		n.flags, n.dir.whole, m.spent = fixed|implied, true, true
		return n, true
	}
	if missed && why == filespb.Access_WITHHELD {
		m.withhold(p)
	}
	return nil, true
}

// relooks reports whether the task may yet find a path that it has missed. It needs mu.
func (m *Mirror) relooks(p string) bool { return m.wrote != nil && !model.InPackages(p) }

// forgetMiss reports whether the origin must be asked again for a name that the task has missed. It needs mu.
// What the task has made itself stays missed, so that a file of that name at the origin is not taken for its input.
func (m *Mirror) forgetMiss(d *directory, p, name string) bool {
	if why, missed := d.missed[name]; !missed || why != filespb.Access_ABSENT || !m.relooks(p) || !d.late && !m.outdated(d, p) || m.wrote(p) {
		return false
	}
	delete(d.missed, name)
	m.paths--
	return true
}

// implies reports whether a task counts on a directory, even if the origin has none there. It needs mu.
func (m *Mirror) implies(p string) bool {
	ws := &m.job.Workspace
	return model.Within(ws.Home, p) || model.Within(ws.Dir, p) ||
		slices.ContainsFunc(ws.Returns, func(out string) bool { return out != p && model.Within(out, p) })
}

// outdated reports whether a listing is too old for a live job to go by. It needs mu.
func (m *Mirror) outdated(d *directory, p string) bool {
	return m.job.Workspace.Live && time.Since(d.checked) > max(listingLife, 100*m.trip) && !model.InPackages(p)
}

// mayGuess reports whether a path can be taken for absent, or for a directory, while the origin is away. That is
// so if it was when the job was submitted, or if it is only where tools keep their own files. It needs mu.
func (m *Mirror) mayGuess(dir *node, dirPath, p string) bool {
	ws := &m.job.Workspace
	if ws.Live || model.InSystemDir(p) {
		return false
	}
	outlined := ws.Outline.Has(userfs.Child(dirPath, ""))
	if ws.HiddenRoot(p) != "" || view.IsToolCache(path.Base(p)) || view.SecretName(ws, p, false) || path.Base(p) == ".env" || p == "/run" {
		return true
	}
	return isOutlinedDir(ws, p) || !ws.Exact && dir.dir.get(path.Base(p)) == nil && (outlined && !ws.Outline.Has(p) || !outlined && (dirPath == "/tmp" || dirPath == "/var/tmp"))
}

// isOutlinedDir is true of $HOME, and of the directories on the way to those of search paths, such as ~/bin.
func isOutlinedDir(ws *model.Workspace, p string) bool {
	return !ws.Exact && ws.HiddenRoot(p) == "" && ws.Outline.Has(userfs.Child(p, ""))
}

func (m *Mirror) guess(dir *node, p, name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if n := dir.dir.get(name); n != nil && n.flags&seen != 0 {
		return
	}
	if ws := &m.job.Workspace; ws.HiddenRoot(p) != "" && ws.Outline.Has(p) {
		m.guessed = true
		m.withhold(p)
	}
	dir.dir.remove(name)
	if m.spent = true; isOutlinedDir(&m.job.Workspace, p) {
		dir.dir.set(m.newNode(dir, name, model.Dir)).flags = fixed | implied
	} else {
		m.miss(dir.dir, name, filespb.Access_ABSENT)
	}
}

// list returns a directory's entries. The error is an Errno.
func (m *Mirror) list(r request, dir *node) ([]*node, error) {
	for asks, guessing := 0, false; ; asks++ {
		m.mu.Lock()
		d, p := dir.dir, dir.path()
		ws, access, q := &m.job.Workspace, d.access, &filespb.DirQuery{Path: []byte(p), Stamp: d.stamp}
		alone := guessing || d.whole && !ws.Outline.Has(userfs.Child(p, ""))
		known := d.epoch == m.epoch && (asks > 0 || !m.outdated(d, p))
		var entries []*node
		if alone || known && (access == filespb.Access_OPEN || access == filespb.Access_ABSENT || d.whole) {
			entries = m.shown(d, p)
			d.cached[r.mount] = d.cached[r.mount] || r.interrupted != nil
		} else if known && access == filespb.Access_BEYOND {
			d.epoch = 0
		}
		m.spent = m.spent || guessing
		r.optional = d.whole && !ws.Exact
		m.mu.Unlock()

		var err error
		switch {
		case entries != nil:
			return entries, nil
		case asks == maxAsks:
			err = errNoAnswer
		case !known:
			err = m.queryDir(r, p, q)
		case access == filespb.Access_BEYOND:
			err = m.insist(r, p)
		default:
			return nil, unix.EACCES
		}
		guessing = errors.Is(err, errAway)
		if err != nil && !guessing {
			return nil, m.fail(r, p, err)
		}
	}
}

// listedBy reports whether the entries that one of the kernel's mounts may have kept of a directory are still good.
func (m *Mirror) listedBy(mount int, dir *node) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := dir.dir
	return d.cached[mount] && (d.whole || d.epoch == m.epoch && d.access == filespb.Access_OPEN && !m.outdated(d, dir.path()))
}

// shown returns a copy of a directory's entries, less those that are covered. It is never nil, and needs mu.
func (m *Mirror) shown(d *directory, p string) []*node {
	entries := append(make([]*node, 0, len(d.entries)), d.entries...)
	if p == "/" || strings.HasPrefix(p, "/var") || model.InSystemDir(p) {
		entries = slices.DeleteFunc(entries, func(n *node) bool { return m.covered(userfs.Child(p, n.name)) })
	}
	return entries
}

func (m *Mirror) queryDir(r request, p string, q *filespb.DirQuery) error {
	a, err := m.query(r, p, &filespb.ViewQuery{Dirs: []*filespb.DirQuery{q}}, func(a *filespb.ViewAnswer) bool { return len(a.GetDirs()) > 0 })
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.apply(a.GetDirs()[0], nil)
	}
	return err
}

// insist asks for a path beyond reach, which the user may yet allow.
func (m *Mirror) insist(r request, p string) error {
	r.optional = false
	a, err := m.query(r, p, &filespb.ViewQuery{Needs: []byte(p)}, func(a *filespb.ViewAnswer) bool { return a.GetAway() == "" })
	if err == nil && a.GetDenied() != "" {
		return &Fault{Kind: Beyond, Path: p, Err: errors.New(a.GetDenied())}
	}
	return err
}
