package deliver

import (
	"context"
	"io"
	"path"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

// Forecast is what a user's files will be once some results have been delivered
// to them. It follows the rules of Apply, and touches no file but the cache's.
type Forecast struct {
	contents *cas.Cache
	root     *forecastNode
	err      error // the first, from reading a content
}

type forecastNode struct {
	model.Entry
	listed   bool // else it is a directory that only its contents imply
	children map[string]*forecastNode
	parts    []Part // follow Content; they are joined when that is needed, not for each
}

// NewForecast begins with the files as they are now. Joined contents go into c.
func NewForecast(c *cas.Cache, now model.Manifest) *Forecast {
	f := &Forecast{contents: c, root: &forecastNode{Entry: model.Entry{Path: "/", Kind: model.Dir}}}
	for _, e := range now.Entries {
		f.put(e.Path, e)
	}
	return f
}

// Assume adds a file, unless something is known of its path.
func (f *Forecast) Assume(e model.Entry) {
	if f.find(e.Path) == nil && !f.blocked(e.Path) {
		f.put(e.Path, e)
	}
}

func (f *Forecast) find(p string) *forecastNode {
	n := f.root
	for name := range strings.SplitSeq(p, "/") {
		if name != "" && n != nil {
			n = n.children[name]
		}
	}
	return n
}

// put replaces whatever is at place, except that a directory keeps its contents.
func (f *Forecast) put(place string, e model.Entry) *forecastNode {
	n := f.root
	for name := range strings.SplitSeq(place, "/") {
		if name == "" {
			continue
		}
		if n.children == nil {
			n.children = map[string]*forecastNode{}
		}
		next := n.children[name]
		if next == nil || next.Kind != model.Dir {
			next = &forecastNode{Entry: model.Entry{Path: userfs.Child(n.Path, name), Kind: model.Dir}}
			n.children[name] = next
		}
		n = next
	}
	e.Path = place
	n.Entry, n.listed = e, true
	if e.Kind != model.Dir {
		n.children = nil
	}
	return n
}

// Apply adds one result, whose kept versions are named with tag.
func (f *Forecast) Apply(m Merger, r Result, tag string) error {
	s, err := m.split(r, f.relation)
	if err != nil {
		return err
	}
	d := forecastDelivery{Forecast: f, base: manifest.Lookup(s.Base), tag: tag, dirs: map[string]string{"/": "/"}}
	for _, e := range s.Rest.Entries {
		d.apply(e)
	}
	for _, part := range s.Undone {
		f.takeBack(part)
	}
	for _, part := range s.Added {
		n := f.find(part.Path)
		if n == nil {
			n = f.put(part.Path, model.Entry{Mode: part.Mode})
		}
		if n.Kind == model.File {
			n.parts, n.MTime = append(n.parts, part), part.MTime
		}
	}
	return f.err
}

// Manifest returns the files.
func (f *Forecast) Manifest() (model.Manifest, error) {
	var m model.Manifest
	var visit func(n *forecastNode)
	visit = func(n *forecastNode) {
		if n.listed {
			m.Entries = append(m.Entries, f.whole(n))
		}
		for _, c := range n.children {
			visit(c)
		}
	}
	visit(f.root)
	manifest.Sort(m.Entries)
	return m, f.err
}

// HasUnlisted reports whether there is a directory that Manifest neither lists nor implies, as all that was in it has been deleted.
// Unless there is, a Forecast that begins with Manifest goes on just as this one would.
func (f *Forecast) HasUnlisted() bool { return f.root.hasUnlisted() }

func (n *forecastNode) hasUnlisted() bool {
	for _, c := range n.children {
		if !c.listed && len(c.children) == 0 || c.hasUnlisted() {
			return true
		}
	}
	return false
}

func (f *Forecast) read(n *forecastNode) io.ReadCloser {
	return join(f.contents, append([]Part{{Entry: n.Entry}}, n.parts...))
}

// whole returns n's entry, with its parts joined on.
func (f *Forecast) whole(n *forecastNode) model.Entry {
	if len(n.parts) > 0 && f.err == nil {
		r := f.read(n)
		defer r.Close()
		n.Content, f.err = f.contents.Put(r)
		n.parts = nil
	}
	return n.Entry
}

// is reports whether n has e's content or target.
func (f *Forecast) is(n *forecastNode, e model.Entry) bool {
	return n != nil && n.Kind != model.Dir && n.size() == e.Content.Size && manifest.SameLeaf(f.whole(n), e)
}

func (n *forecastNode) size() int64 {
	size := n.Content.Size
	for _, part := range n.parts {
		size += part.Content.Size - part.From
	}
	return size
}

func (f *Forecast) relation(e model.Entry) relation {
	n := f.find(e.Path)
	switch {
	case n == nil && f.blocked(e.Path):
		return different
	case n == nil:
		return absent
	case n.Kind != model.File || e.Kind != model.File || f.err != nil:
		return different
	case manifest.SameContent(n.Content, e.Content) && len(n.parts) > 0: // the usual case, so it must not go through the parts
		return longer
	case f.is(n, e):
		return equal
	case n.size() <= e.Content.Size:
		return different
	}
	r := f.read(n)
	defer r.Close()
	var start model.Blob
	start, f.err = cas.HashCopy(context.Background(), io.Discard, io.LimitReader(r, e.Content.Size))
	if manifest.SameContent(start, e.Content) {
		return longer
	}
	return different
}

// blocked reports whether a file or link is where p needs a directory.
func (f *Forecast) blocked(p string) bool {
	for {
		p = userfs.Parent(p)
		if n := f.find(p); n != nil {
			return n.Kind != model.Dir
		}
	}
}

func (f *Forecast) takeBack(part Part) {
	n := f.find(part.Path)
	if n == nil || f.whole(n).Kind != model.File || f.err != nil {
		return
	}
	var r io.ReadSeekCloser
	if r, f.err = f.contents.Read(n.Content); f.err != nil {
		return
	}
	defer r.Close()
	var less io.Reader
	if less, _, f.err = without(f.contents, r, n.Content.Size, []Part{part}); less != nil && f.err == nil {
		n.Content, f.err = f.contents.Put(less)
	}
}

// forecastDelivery is to a Forecast what a plan is to the user's files.
type forecastDelivery struct {
	*Forecast
	base func(string) (model.Entry, bool)
	tag  string
	dirs map[string]string // a directory of the changes, to where its contents go
}

func (d forecastDelivery) apply(e model.Entry) {
	if e.Kind == model.Deleted {
		if n := d.find(e.Path); n != nil && !d.diverted(e.Path) && d.prune(n, true) {
			delete(d.find(userfs.Parent(e.Path)).children, path.Base(e.Path))
		}
		return
	}
	if e.Path == "/" {
		return
	}
	place := userfs.Child(d.dir(userfs.Parent(e.Path)), path.Base(e.Path))
	n := d.find(place)
	base, seen := d.base(e.Path)
	seen = seen && place == e.Path
	switch {
	case n == nil, seen && d.is(n, base):
	case n.Kind == model.Dir && e.Kind == model.Dir:
		if n.listed && (!seen || n.Mode != base.Mode) {
			e.Mode = n.Mode
		}
	case n.Kind == model.Dir && place == e.Path && d.prune(n, false):
	case d.is(n, e):
		return
	default:
		if own := manifest.ConflictName(place, d.tag, e, 0); seen && e.Kind != model.Dir && d.is(d.find(own), base) {
			place = own
		} else {
			place = d.conflictName(place, e)
		}
	}
	d.put(place, e)
	if e.Kind == model.Dir {
		d.dirs[e.Path] = place
	}
}

// dir returns where the contents of a directory go.
func (d forecastDelivery) dir(dir string) string {
	place, ok := d.dirs[dir]
	if !ok {
		place = userfs.Child(d.dir(userfs.Parent(dir)), path.Base(dir))
		if n := d.find(place); n != nil && n.Kind != model.Dir {
			place = d.conflictName(place, model.Entry{Kind: model.Dir})
		}
		d.dirs[dir] = place
	}
	return place
}

func (d forecastDelivery) diverted(p string) bool {
	for dir := userfs.Parent(p); dir != "/"; dir = userfs.Parent(dir) {
		if where, ok := d.dirs[dir]; ok && where != dir {
			return true
		}
	}
	return false
}

func (d forecastDelivery) conflictName(place string, e model.Entry) string {
	for try := 0; ; try++ {
		name := manifest.ConflictName(place, d.tag, e, try)
		if n := d.find(name); n == nil || n.Kind == model.Dir && e.Kind == model.Dir || d.is(n, e) {
			return name
		}
	}
}

// prune reports whether all at and below n is as the task saw it. With remove, what is so below n goes.
func (d forecastDelivery) prune(n *forecastNode, remove bool) (all bool) {
	base, seen := d.base(n.Path)
	if n.Kind != model.Dir {
		return seen && d.is(n, base)
	}
	all = seen && base.Kind == model.Dir || len(n.children) > 0
	for name, c := range n.children {
		if !d.prune(c, remove) {
			all = false
		} else if remove {
			delete(n.children, name)
		}
	}
	return all
}
