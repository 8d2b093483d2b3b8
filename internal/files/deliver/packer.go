package deliver

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

const (
	maxInlineFile     = 32 << 10
	maxInlineTotal    = 4 << 20 // per task: inline contents are held in memory at both ends
	maxInlineManifest = 64 << 10
)

// Packer turns what a task left behind into a manifest of changes. It serves
// one task at a time, and is not safe for concurrent use.
type Packer struct {
	inputs  model.Manifest
	intake  *cas.Intake
	added   map[string]model.Entry
	deleted map[string]bool
	inline  int64

	appending []string
	ran       model.Period
	opened    manifest.Opened

	view    View                   // may be nil
	ws      *model.Workspace       // with a view
	resumed model.Manifest         // the checkpoint that the task began with
	shared  map[string]model.Entry // what has been delivered while the task ran
	hashed  map[string]model.Blob  // the on-demand files that are known to begin what the task left there
}

// View is the files that a task saw, its inputs among them.
type View interface {
	// Seen returns what the task found at a path.
	Seen(path string) (model.Entry, bool)
	// SeenBelow returns what it found below a directory.
	SeenBelow(dir string) []model.Entry
	// Begins returns the content of the file that it found at a path, if f begins with that.
	Begins(path string, f io.ReaderAt) (model.Blob, bool)
	// Reach returns that of this host.
	Reach() model.Reach
	// ReadOnly reports whether the user could not have made or replaced a file at a path.
	ReadOnly(path string) bool
}

// Through makes p go by a view of the workspace, and say in the changes what they replace.
func (p *Packer) Through(v View, ws *model.Workspace) { p.view, p.ws = v, ws }

// Resuming says that the next task begins with an earlier attempt's changes, if there are any.
// What those replace is what that attempt saw, whatever the view has there now.
func (p *Packer) Resuming(earlier model.Manifest) { p.resumed = earlier }

// Opened says which files the task has opened.
func (p *Packer) Opened(opened manifest.Opened) { p.opened = opened }

// Shared says that the task's files have been delivered up to these, by path. The next changes are those since.
func (p *Packer) Shared(entries map[string]model.Entry) { p.shared = entries }

func (p *Packer) seen(path string) (model.Entry, bool) {
	if e, ok := p.shared[path]; ok {
		e.Version, e.Content.Data = 1, nil // no file has that version, so the origin compares contents
		return e, e.Kind != model.Deleted
	}
	if p.view == nil || len(p.resumed.Entries) > 0 && p.replaced(path) {
		return manifest.Seen(p.inputs, p.resumed, path)
	}
	e, ok := p.view.Seen(path)
	if content, known := p.hashed[path]; known {
		e.Content = content
	}
	return e, ok
}

// replaced reports whether the checkpoint has put something else than a directory at or above a path.
func (p *Packer) replaced(path string) bool {
	for ; path != "/"; path = userfs.Parent(path) {
		if e, ok := manifest.Lookup(p.resumed)(path); ok && e.Kind != model.Dir {
			return true
		}
	}
	return false
}

func (p *Packer) seenBelow(dir string) []model.Entry {
	if p.view == nil || p.replaced(dir) {
		return slices.Concat(manifest.Below(p.inputs, dir), manifest.Below(model.Manifest{Entries: p.resumed.Saw}, dir))
	}
	below := slices.DeleteFunc(p.view.SeenBelow(dir), func(e model.Entry) bool { return p.shared[e.Path].Path != "" })
	for path := range p.shared {
		if e, there := p.seen(path); there && path != dir && model.Within(path, dir) {
			below = append(below, e)
		}
	}
	return below
}

// begins returns the file that the task was given at a path, if f begins with it.
func (p *Packer) begins(path string, f *os.File) (model.Entry, bool) {
	in, ok := p.seen(path)
	if !ok || in.Kind != model.File {
		return in, false
	} else if in.Content.Hash != (model.Hash{}) || in.Content.Size == 0 {
		return in, cas.Holds(f, in.Content)
	}
	if p.view == nil || p.replaced(path) {
		return in, false
	}
	content, ok := p.view.Begins(path, f)
	if ok {
		in.Content, p.hashed[path] = content, content
	}
	return in, ok
}

// NewPacker returns a Packer for tasks that start with inputs.
func NewPacker(c *cas.Cache, inputs model.Manifest) *Packer {
	return &Packer{inputs: inputs, intake: c.NewIntake(), added: map[string]model.Entry{}, deleted: map[string]bool{}, hashed: map[string]model.Blob{}}
}

// Add records what is now at e.Path. A File is read through open, and closed,
// unless e.Content.Hash is set, which says that it has an input's content.
// Adding a path as both Deleted and Dir means that it was made afresh: inputs
// below it are gone, unless they are added too.
func (p *Packer) Add(e model.Entry, open func() (*os.File, error)) error {
	if err := manifest.CheckPath(e.Path); err != nil {
		return err
	}
	if len(p.added)+len(p.deleted) >= manifest.MaxEntries {
		return manifest.ErrTooManyEntries
	}
	e.Mode, e.Version = e.Mode&userfs.ModeBits, 0
	switch {
	case slices.Contains(p.appending, e.Path) && (e.Kind != model.File || e.Content.Hash != model.Hash{}):
		return nil // nothing was added
	case e.Kind == model.Deleted:
		p.deleted[e.Path] = true
		return nil
	case e.Kind != model.File:
		e.Content = model.Blob{}
	case e.Content.Hash == model.Hash{}:
		var err error
		if e.Content, err = p.read(e.Path, open); err != nil {
			return fmt.Errorf("collect %q: %w", e.Path, err)
		}
	}
	p.added[e.Path] = e
	return nil
}

// Added returns what Add has recorded for a path, with its content.
func (p *Packer) Added(path string) model.Entry { return p.added[path] }

func (p *Packer) read(path string, open func() (*os.File, error)) (model.Blob, error) {
	if open == nil {
		return model.Blob{}, nil // an empty input has no hash to give
	}
	f, err := open()
	if err != nil {
		return model.Blob{}, err
	}
	defer f.Close()
	st, err := userfs.Fstat(f)
	if err != nil {
		return model.Blob{}, err
	}
	// Only a file's own start tells what was added to it, or that it is as it was.
	in, _ := p.seen(path)
	appending, kept := slices.Contains(p.appending, path), false
	if appending || st.Size == in.Content.Size || st.Size > in.Content.Size && in.Version != 0 {
		in, kept = p.begins(path, f)
	}
	var from int64
	if appending && kept { // if the task rewrote it, all of it counts as added
		from = in.Content.Size
	}
	st.Size -= from
	content := io.NewSectionReader(f, from, st.Size)
	if st.Size <= maxInlineFile && p.inline+st.Size <= maxInlineTotal {
		data := make([]byte, st.Size)
		_, err := io.ReadFull(content, data)
		p.inline += st.Size
		return manifest.InlineBlob(data), err
	}
	// Opening a file to append copies it up unchanged. Hashing is cheaper than storing it again.
	// But no one has stored what was read on demand, so that is needed unless nothing has changed at all.
	if kept && from == 0 && in.Content.Size == st.Size && (in.Version == 0 || in.MTime == st.MTime && in.Mode == st.Mode&0o777) {
		return in.Content, nil
	}
	if err := p.intake.Reserve(st.Size, 1); err != nil {
		return model.Blob{}, err
	}
	return p.intake.Put(context.Background(), content, st.Size)
}

// Finish returns the encoded changes, zero if there are none, and readies p for
// the next task. complete says that nothing in them needs fetching. What does is
// pinned until release, which is never nil.
func (p *Packer) Finish() (changes model.Blob, complete bool, release func(), err error) {
	m := p.changes()
	contents := manifest.Contents(m)
	if len(contents) > 0 {
		p.intake.Pin(contents) // inputs' contents too
	}
	data, err := manifest.EncodeChanges(m, p.opened)
	if len(data) <= maxInlineManifest {
		changes, complete = manifest.InlineBlob(data), len(contents) == 0
	} else {
		changes, err = p.intake.Put(context.Background(), bytes.NewReader(data), 0)
	}
	release, flushErr := p.reset()
	if err = cmp.Or(err, flushErr); err != nil {
		release()
		return model.Blob{}, false, release, err
	}
	return changes, complete, release, nil
}

// Discard forgets what was added, as after a failed Add.
func (p *Packer) Discard() {
	release, _ := p.reset()
	release()
}

func (p *Packer) reset() (release func(), err error) {
	p.added, p.deleted, p.inline = map[string]model.Entry{}, map[string]bool{}, 0
	clear(p.hashed)
	return p.intake.Finish()
}

func (p *Packer) changes() model.Manifest {
	input := p.seen
	var entries []model.Entry
	for _, e := range p.added {
		if was, ok := input(e.Path); !ok || !manifest.Unchanged(was, e) {
			entries = append(entries, e)
		}
	}
	removed := map[string]bool{}
	for path, e := range p.shared { // the sandbox lists no deletion of what the task itself had made
		if _, still := p.added[path]; !still && e.Kind != model.Deleted {
			removed[path] = true
		}
	}
	for path := range p.deleted {
		now, remade := p.added[path]
		_, shipped := input(path)
		contents := p.seenBelow(path)
		if !remade && (shipped || len(contents) > 0) {
			removed[path] = true
		}
		if remade && now.Kind == model.Dir {
			for _, e := range contents {
				if _, back := p.added[e.Path]; !back {
					removed[e.Path] = true
				}
			}
		}
	}
	for path := range removed {
		entries = append(entries, model.Entry{Path: path, Kind: model.Deleted})
	}
	manifest.Sort(entries)
	// Whatever was below a deleted or replaced directory needs no entry of its own.
	var leaves manifest.LeafStack
	kept := entries[:0]
	for _, e := range entries {
		if leaves.Above(e) == "" || e.Kind != model.Deleted {
			kept = append(kept, e)
		}
	}
	m := model.Manifest{Entries: kept, Ran: p.ran}
	if p.view != nil && len(kept) > 0 {
		m.Saw, m.Reach = p.saw(kept), p.reach(m)
	}
	return m
}

// saw lists the on-demand versions that changes replace or delete.
func (p *Packer) saw(changes []model.Entry) (saw []model.Entry) {
	for _, e := range changes {
		if was, ok := p.seen(e.Path); ok {
			saw = append(saw, was)
		}
		if e.Kind != model.Dir {
			saw = append(saw, p.seenBelow(e.Path)...)
		}
	}
	saw = slices.DeleteFunc(saw, func(e model.Entry) bool { return e.Version == 0 })
	manifest.Sort(saw)
	return slices.CompactFunc(saw, func(a, b model.Entry) bool { return a.Path == b.Path })
}

// reach returns the least that delivers as much of the changes as this host may. One write that would
// fail for the user holds all that need the same reach, as it would else keep the rest from them.
func (p *Packer) reach(changes model.Manifest) (least model.Reach) {
	_, held, _ := SplitHeld(*p.ws, changes) // the claim has parsed the patterns
	for level := model.ProjectReach; level <= p.view.Reach() && len(held.Entries) > 0; level++ {
		held.Reach = level
		gained, still, _ := SplitHeld(*p.ws, held)
		if slices.ContainsFunc(gained.Entries, func(e model.Entry) bool { return p.view.ReadOnly(e.Path) }) {
			break
		}
		held = still
		if len(gained.Entries) > 0 {
			least = level
		}
	}
	return least
}

// Appending makes p keep only what a task added to these files.
func (p *Packer) Appending(paths []string) { p.appending = paths }

// Ran says when the next changes' task began, and for how long it ran.
func (p *Packer) Ran(began time.Time, d time.Duration) {
	p.ran = model.Period{From: began.UnixNano(), To: began.UnixNano() + int64(d)}
}
