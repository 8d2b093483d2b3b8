package mirror

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// All in this file needs Mirror.mu.

// node is one path. There may be millions, so it is kept to 80 bytes.
type node struct {
	parent      *node
	name        string
	size, mtime int64
	version     uint64     // 0 for one that is fixed
	dir         *directory // of a directory
	content     *content   // of a link, or a file that has been read
	id          uint32     // for the kernel, and as its inode number
	epoch       uint32     // in which the fields above were last known to be right
	mode        uint32
	access      uint8 // a filespb.Access
	flags       flags
}

type flags uint8

const (
	fixed    flags = 1 << iota // it is an input, or the host's own
	implied                    // only by what is below it
	seen                       // by the kernel, or by the scan of the task's changes
	nameOnly                   // the host may know no more of it
	readOnly                   // for the user
)

type directory struct {
	entries  []*node // sorted
	missed   map[string]filespb.Access
	withheld []uint64 // as in DirAnswer
	stamp    uint64
	checked  time.Time
	epoch    uint32 // in which it was last listed
	access   filespb.Access
	asks     int  // for single names
	whole    bool // it holds only inputs, and what the outline has
	late     bool // its listing has names that entries lacks, as the task had missed them
	readOnly bool
	cached   [mounts]bool // the kernel has its entries
}

func (n *node) path() string {
	if n.parent == nil {
		return "/"
	}
	return userfs.Child(n.parent.path(), n.name)
}

func (n *node) kind() model.Kind {
	switch n.mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return model.Dir
	case unix.S_IFLNK:
		return model.Symlink
	}
	return model.File
}

func (m *Mirror) newNode(parent *node, name string, kind model.Kind) *node {
	n := &node{parent: parent, name: name, id: uint32(len(m.nodes) + 1), mode: unix.S_IFREG}
	switch kind {
	case model.Dir:
		n.mode, n.dir = unix.S_IFDIR|0o755, &directory{}
	case model.Symlink:
		n.mode = unix.S_IFLNK
	}
	m.nodes = append(m.nodes, n)
	m.paths++
	return n
}

func (d *directory) search(name string) (int, bool) {
	return slices.BinarySearchFunc(d.entries, name, func(n *node, name string) int { return strings.Compare(n.name, name) })
}

func (d *directory) get(name string) *node {
	if i, found := d.search(name); found {
		return d.entries[i]
	}
	return nil
}

// set adds a node, in place of any of that name.
func (d *directory) set(n *node) *node {
	if i, found := d.search(n.name); found {
		d.entries[i] = n
	} else {
		d.entries = slices.Insert(d.entries, i, n)
	}
	d.cached = [mounts]bool{}
	return n
}

func (d *directory) remove(name string) {
	if i, found := d.search(name); found {
		d.entries = slices.Delete(d.entries, i, i+1)
		d.cached = [mounts]bool{}
	}
}

func (m *Mirror) miss(d *directory, name string, why filespb.Access) {
	if d.missed == nil {
		d.missed = map[string]filespb.Access{}
	}
	m.paths -= len(d.missed)
	d.missed[name] = why
	m.paths += len(d.missed)
}

// walk finds a path among the nodes that there are.
func (m *Mirror) walk(path string) *node {
	n := m.root
	for name := range strings.SplitSeq(path, "/") {
		if name == "" {
			continue
		} else if n == nil || n.dir == nil {
			return nil
		}
		n = n.dir.get(name)
	}
	return n
}

// put adds an input, and the directories that it implies.
func (m *Mirror) put(e *model.Entry) {
	if e.Kind == model.Deleted || e.Path == "/" {
		return
	}
	n := m.root
	for rest := e.Path[1:]; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next, kind := n.dir.get(name), model.Dir
		if rest == "" {
			kind = e.Kind
		}
		if next == nil || next.dir == nil || kind != model.Dir {
			next = n.dir.set(m.newNode(n, name, kind))
		}
		n = next
		if n.flags&fixed == 0 {
			n.flags, n.version, n.access = fixed|implied|n.flags&seen, 0, 0
		}
	}
	n.flags &^= implied
	n.mode, n.size, n.mtime = n.mode&unix.S_IFMT|e.Mode&userfs.ModeBits, e.Content.Size+int64(len(e.Target)), e.MTime
	if e.Kind != model.Dir {
		n.content = &content{target: e.Target, input: &e.Content}
	}
}

// markWhole marks the directories that the capture has walked.
func markWhole(n *node, path string, outline model.Outline) {
	n.dir.whole = !outline.Has(userfs.Child(path, "*"))
	for _, child := range n.dir.entries {
		if below := userfs.Child(path, child.name); child.dir != nil && !outline.Has(below) {
			markWhole(child, below, outline)
		}
	}
}

// apply takes in an answer. With a nil undo a task may be running, so nothing that it has seen may change.
func (m *Mirror) apply(a *filespb.DirAnswer, undo *undoing) {
	path := string(a.GetPath())
	dir := m.walk(path)
	if dir == nil || dir.dir == nil {
		return
	}
	d := dir.dir
	if d.stamp != a.GetStamp() && a.GetListed() {
		m.relist(dir, path, a, undo)
	} else if d.stamp != a.GetStamp() && a.GetAccess() == filespb.Access_OPEN {
		return // another answer has overtaken it
	}
	d.stamp, d.access, d.readOnly, d.epoch, d.checked = a.GetStamp(), a.GetAccess(), a.GetReadOnly(), m.epoch, time.Now()
	if a.GetSame() {
		for _, n := range d.entries {
			if n.flags&seen != 0 {
				n.epoch = m.epoch
			}
		}
	}
	for _, s := range a.GetStats() {
		if name := string(s.GetName()); m.mayHold(d, path, name) {
			m.restat(dir, name, s, undo)
		}
	}
}

// mayHold reports whether the origin has a say about a name in a directory.
func (m *Mirror) mayHold(d *directory, path, name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= manifest.MaxName && !strings.ContainsAny(name, "/\x00") &&
		(!d.whole || m.job.Workspace.Outline.Has(userfs.Child(path, name)))
}

// relist merges a new listing into a directory's entries.
func (m *Mirror) relist(dir *node, path string, a *filespb.DirAnswer, undo *undoing) {
	d, kinds := dir.dir, a.GetKinds()
	old, entries := d.entries, make([]*node, 0, max(len(kinds), len(d.entries)))
	unlisted := func(n *node) {
		if n.flags&fixed != 0 || n.flags&seen != 0 && undo == nil {
			entries = append(entries, n)
		} else if n.flags&seen != 0 {
			undo.entry(dir, n.name)
		}
	}
	last := ""
	d.late = false
	for name := range strings.SplitSeq(string(bytes.TrimSuffix(a.GetNames(), []byte{0})), "\x00") {
		if len(kinds) == 0 || name <= last {
			break
		}
		kind := model.Kind(kinds[0])
		kinds, last = kinds[1:], name
		for ; len(old) > 0 && old[0].name < name; old = old[1:] {
			unlisted(old[0])
		}
		_, missed := d.missed[name]
		switch {
		case len(old) > 0 && old[0].name == name:
			entries, old = append(entries, old[0]), old[1:] // if its kind has changed, its stat will tell
		case !m.mayHold(d, path, name):
		case missed && undo == nil:
			d.late = true
		default:
			if missed {
				delete(d.missed, name)
				undo.entry(dir, name)
			}
			entries = append(entries, m.newNode(dir, name, kind))
		}
	}
	for _, n := range old {
		unlisted(n)
	}
	d.entries, d.withheld, d.cached = entries, a.GetWithheld(), [mounts]bool{}
}

// restat takes in one name's stat.
func (m *Mirror) restat(dir *node, name string, s *filespb.Stat, undo *undoing) {
	d := dir.dir
	n := d.get(name)
	_, missed := d.missed[name]
	gone := s.GetAccess() == filespb.Access_ABSENT || s.GetAccess() == filespb.Access_WITHHELD
	sameKind := n != nil && n.mode&unix.S_IFMT == s.GetMode()&unix.S_IFMT
	switch {
	case n != nil && n.flags&fixed != 0, missed && undo == nil:
		return
	case n != nil && n.flags&seen != 0 && n.version != s.GetVersion() && (n.access != uint8(filespb.Access_BEYOND) || !sameKind):
		if undo == nil {
			return
		} else if n.dir != nil && sameKind && n.mode == s.GetMode() && n.flags&readOnly != 0 == s.GetReadOnly() {
			undo.attributes(n)
			break
		}
		undo.entry(dir, name)
		n = nil
	case missed && !gone:
		delete(d.missed, name)
		undo.entry(dir, name)
	}
	if gone {
		d.remove(name)
		m.miss(d, name, s.GetAccess())
		return
	}
	if n == nil || !sameKind && s.GetMode() != 0 {
		n = d.set(m.newNode(dir, name, (&node{mode: s.GetMode()}).kind()))
	}
	m.update(n, s)
}

// update gives a node a stat of its own kind.
func (m *Mirror) update(n *node, s *filespb.Stat) {
	if n.version != s.GetVersion() {
		n.content = nil
	}
	n.epoch, n.version, n.access, n.flags = m.epoch, s.GetVersion(), uint8(s.GetAccess()), n.flags&seen
	n.mode, n.size, n.mtime = n.mode&unix.S_IFMT|s.GetMode()&userfs.ModeBits, min(max(s.GetSize(), 0), manifest.MaxBytes), s.GetMtime()
	if s.GetMode() == 0 {
		n.flags |= nameOnly
	}
	if s.GetReadOnly() {
		n.flags |= readOnly
	}
	if n.kind() == model.Symlink {
		n.content = &content{target: string(s.GetTarget())}
	}
}
