package files

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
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
	intake  intake
	added   map[string]model.Entry
	deleted map[string]bool
	inline  int64

	appending []string
}

// NewPacker returns a Packer for tasks that start with inputs.
func NewPacker(c *Cache, inputs model.Manifest) *Packer {
	return &Packer{inputs: inputs, intake: intake{c: c}, added: map[string]model.Entry{}, deleted: map[string]bool{}}
}

// Add records what is now at e.Path. A File is read through open, and closed,
// unless e.Content.Hash is set, which says that it has an input's content.
// Adding a path as both Deleted and Dir means that it was made afresh: inputs
// below it are gone, unless they are added too.
func (p *Packer) Add(e model.Entry, open func() (*os.File, error)) error {
	if err := checkPath(e.Path); err != nil {
		return err
	}
	if len(p.added)+len(p.deleted) >= MaxEntries {
		return errTooManyEntries
	}
	e.Mode &= modeBits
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

func (p *Packer) read(path string, open func() (*os.File, error)) (model.Blob, error) {
	if open == nil {
		return model.Blob{}, nil // an empty input has no hash to give
	}
	f, err := open()
	if err != nil {
		return model.Blob{}, err
	}
	defer f.Close()
	st, err := fstat(f)
	if err != nil {
		return model.Blob{}, err
	}
	from := p.addedFrom(path, f)
	st.size -= from
	content := io.NewSectionReader(f, from, st.size)
	if st.size <= maxInlineFile && p.inline+st.size <= maxInlineTotal {
		data := make([]byte, st.size)
		_, err := io.ReadFull(content, data)
		p.inline += st.size
		return InlineBlob(data), err
	}
	// Opening a file to append copies it up unchanged. Hashing is cheaper than storing it again.
	if in, ok := Lookup(p.inputs)(path); ok && from == 0 && in.Kind == model.File && in.Content.Size == st.size && holds(f, in.Content) {
		return in.Content, nil
	}
	if err := p.intake.reserve(st.size, 1); err != nil {
		return model.Blob{}, err
	}
	return p.intake.put(context.Background(), content, st.size)
}

// Finish returns the encoded changes, zero if there are none, and readies p for
// the next task. complete says that nothing in them needs fetching. What does is
// pinned until release, which is never nil.
func (p *Packer) Finish() (changes model.Blob, complete bool, release func(), err error) {
	m := p.changes()
	contents := Contents(m)
	if len(contents) > 0 {
		p.intake.releases = append(p.intake.releases, p.intake.c.Pin(contents)) // inputs' contents too
	}
	data, err := EncodeManifest(m)
	if len(data) <= maxInlineManifest {
		changes, complete = InlineBlob(data), len(contents) == 0
	} else {
		changes, err = p.intake.put(context.Background(), bytes.NewReader(data), 0)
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
	return p.intake.finish()
}

func (p *Packer) changes() model.Manifest {
	input := Lookup(p.inputs)
	var entries []model.Entry
	for _, e := range p.added {
		if was, ok := input(e.Path); !ok || !unchanged(was, e) {
			entries = append(entries, e)
		}
	}
	removed := map[string]bool{}
	for path := range p.deleted {
		now, remade := p.added[path]
		_, shipped := input(path)
		contents := below(p.inputs, path)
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
	sortEntries(entries)
	// Whatever was below a deleted or replaced directory goes without saying.
	var leaves leafStack
	kept := entries[:0]
	for _, e := range entries {
		if leaves.above(e) == "" || e.Kind != model.Deleted {
			kept = append(kept, e)
		}
	}
	return model.Manifest{Entries: kept}
}

func unchanged(was, now model.Entry) bool {
	switch {
	case was.Kind != now.Kind:
		return false
	case now.Kind == model.Symlink:
		return was.Target == now.Target
	case now.Kind == model.Dir: // its mtime follows from its contents
		return was.Mode == now.Mode
	}
	return was.Mode == now.Mode && was.MTime == now.MTime && sameContent(was.Content, now.Content)
}
