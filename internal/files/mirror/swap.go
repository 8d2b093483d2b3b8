package mirror

import (
	"bytes"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/userfs"
)

// staleStamp is that of no listing, so the origin sends its own.
const staleStamp = 1

// SwapInputs gives the Mirror another job's inputs, as New would have, and reports whether it could. The kernel keeps the files that
// are the same in both, and those that were read on demand. So the next job of a graph, or a batch that is submitted again after
// an edit, doesn't read its programs again. Begin must follow, and then a new overlay.
func (m *Mirror) SwapInputs(ws *model.Workspace, inputs model.Manifest) bool {
	wanted := New(nil, nil, ws, inputs)
	m.mu.Lock()
	for _, add := range m.hostsOwn {
		add(wanted)
	}
	r := swap{Mirror: m}
	if was := m.job.Workspace.Outline; !slices.Equal(was, ws.Outline) {
		r.outlines = []model.Outline{was, ws.Outline}
	}
	possible := r.keeps(m.root, wanted.root, "/")
	if possible {
		r.graft(m.root, wanted.root, "/")
	}
	m.mu.Unlock()
	m.takeBack(&r.undo)
	return possible
}

// swap makes the fixed nodes of a tree equal to those of a new one. It needs Mirror.mu.
type swap struct {
	*Mirror
	outlines []model.Outline // the old and the new, if they differ
	undo     undoing
}

// keeps reports whether a node can stay, where the new tree has want, which may be nil.
func (r *swap) keeps(n, want *node, path string) bool {
	switch {
	case want == nil:
		return n.flags&fixed == 0
	case n.flags&^seen != want.flags&^seen || n.kind() != want.kind() || n.flags&implied == 0 && n.mode != want.mode:
		return false
	case n.dir == nil:
		return n.mtime == want.mtime && n.content.target == want.content.target && n.content.input.Hash == want.content.input.Hash
	}
	// The names that a task has missed in a whole directory aren't recorded, and another outline may have any of them.
	hasOthers := func(o model.Outline) bool { return o.Has(userfs.Child(path, "")) }
	return n.dir.whole == want.dir.whole && (!n.dir.whole || !slices.ContainsFunc(r.outlines, hasOthers))
}

// graft gives a directory that stays the fixed entries of want.
func (r *swap) graft(dir, want *node, path string) {
	if dir.flags&implied == 0 && dir.mtime != want.mtime {
		dir.mtime = want.mtime
		r.undo.attributes(dir)
	}
	d := dir.dir
	d.entries = slices.DeleteFunc(d.entries, func(n *node) bool {
		if r.keeps(n, want.dir.get(n.name), userfs.Child(path, n.name)) {
			return false
		}
		r.forget(dir, n.name)
		return true
	})
	for _, child := range want.dir.entries {
		if n := d.get(child.name); n == nil {
			r.forget(dir, child.name)
			r.adopt(dir, child)
		} else if n.dir != nil {
			r.graft(n, child, userfs.Child(path, n.name))
		}
	}
}

// forget takes back what the kernel and the origin have said of a name.
func (r *swap) forget(dir *node, name string) {
	d := dir.dir
	delete(d.missed, name)
	d.cached, d.stamp = [mounts]bool{}, min(d.stamp, staleStamp)
	if dir.flags&seen != 0 {
		r.undo.entry(dir, name)
	}
}

// adopt adds a copy of a node of the new tree, and of those below it. It shares no memory with them, as
// a Mirror would otherwise hold on to the whole list of inputs of every job that it has served.
func (r *swap) adopt(dir, want *node) {
	n := dir.dir.set(r.newNode(dir, strings.Clone(want.name), want.kind()))
	n.flags, n.mode, n.size, n.mtime = want.flags, want.mode, want.size, want.mtime
	if want.dir == nil {
		input := *want.content.input
		input.Data = bytes.Clone(input.Data)
		n.content = &content{target: strings.Clone(want.content.target), input: &input}
		return
	}
	n.dir.whole = want.dir.whole
	for _, child := range want.dir.entries {
		r.adopt(n, child)
	}
}
