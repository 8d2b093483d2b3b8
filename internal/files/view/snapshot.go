package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

// Snapshot is what a capture found. Its contents stay in the user's files.
type Snapshot struct {
	State      string // the real path of Request.State
	Workspace  model.Workspace
	Manifest   model.Manifest
	Native     bool     // a shipped program is a machine binary, or comes with its prefix
	Binaries   []Binary // the shipped programs whose platform is known
	Product    Product
	Notices    []string // lines for the user
	Scope      Scope
	HasProgram bool      // this machine has Workspace.Program
	Since      time.Time // when the capture began, for Delivery.Since

	capturer *Capturer
	actor    userfs.Actor
	walked   []string // directories that it has whole, but for what is ignored
	changed  atomic.Bool

	mu       sync.Mutex
	held     map[model.Hash][]byte // the encoded manifest, and small fresh files
	files    []source
	byHash   map[model.Hash][]source // made on first use: most repeat runs send nothing
	opened   map[model.Hash]bool
	releases []func()
}

// source is a user's file that had a content when it was captured.
type source struct {
	path    string
	status  userfs.Status
	content model.Blob
	aside   bool // a copy is in the capturer's cache
}

func (s *Snapshot) seal(sel *selection) error {
	order := make([]*found, 0, len(sel.found))
	for i := range sel.found {
		if sel.found[i].Kind != model.Deleted {
			order = append(order, &sel.found[i])
		}
	}
	slices.SortFunc(order, func(a, b *found) int { return strings.Compare(a.Path, b.Path) })
	s.Workspace, s.Native, s.Notices, s.Scope = sel.ws, sel.native, sel.allNotices(), sel.scope
	s.Binaries, s.Product, s.walked = sel.binaries, sel.product, sel.walked
	s.Manifest.Entries, s.files = make([]model.Entry, 0, len(order)), make([]source, 0, len(order))
	var leaves manifest.LeafStack
	for _, f := range order {
		if leaves.Above(f.Entry) != "" {
			continue // a file became a directory between two looks
		}
		s.include(f)
	}
	return s.encode()
}

func (s *Snapshot) include(f *found) {
	s.Manifest.Entries = append(s.Manifest.Entries, f.Entry)
	if f.Content.Size > 0 {
		s.Workspace.InputBytes += f.Content.Size
		s.files = append(s.files, source{f.Path, f.status, f.Content, f.aside})
	}
}

func (s *Snapshot) encode() error {
	data, err := manifest.Encode(s.Manifest)
	if err != nil {
		return fmt.Errorf("can't ship the inputs: %w", err)
	}
	b := manifest.InlineBlob(data)
	s.held[b.Hash], s.Workspace.Inputs = data, model.Blob{Hash: b.Hash, Size: b.Size}
	return nil
}

// Open makes a snapshot a Source of its encoded manifest and its contents. If
// a content is no longer in any of its files, the error is ErrChanged.
func (s *Snapshot) Open(h model.Hash) (io.ReadSeekCloser, error) {
	s.mu.Lock()
	if data, ok := s.held[h]; ok {
		s.mu.Unlock()
		return cas.InMemory(data), nil
	}
	if s.byHash == nil {
		s.byHash, s.opened = make(map[model.Hash][]source, len(s.files)), map[model.Hash]bool{}
		for _, o := range s.files {
			s.byHash[o.content.Hash] = append(s.byHash[o.content.Hash], o)
		}
	}
	sources, again := s.byHash[h], s.opened[h]
	if len(sources) > 0 {
		s.opened[h] = true
	}
	s.mu.Unlock()
	if len(sources) == 0 {
		return nil, fmt.Errorf("content %.12s is not among the job's inputs: %w", h, fs.ErrNotExist)
	}
	for _, o := range sources {
		if o.aside {
			if r, err := s.capturer.cache.Read(o.content); !errors.Is(err, cas.ErrDamaged) {
				return r, err
			}
			// The copy is damaged, but the user's file may still be right.
		}
		var f *os.File
		var st userfs.Status
		err := s.actor.Do(func() (err error) { f, st, err = userfs.OpenRegular(o.path); return err })
		if userfs.Gone(err) || errors.Is(err, fs.ErrPermission) {
			continue
		} else if err != nil {
			return nil, err
		}
		// A second request suggests that the first gave the wrong bytes, as it can
		// if the file is written through a mapping, which leaves its times alone.
		if st == o.status && !again || cas.Holds(f, o.content) {
			return &served{SectionReader: io.NewSectionReader(f, 0, o.content.Size), s: s, file: f, source: o, opened: st}, nil
		}
		f.Close()
	}
	return nil, s.markChanged(sources[0])
}

func (s *Snapshot) markChanged(o source) error {
	s.changed.Store(true)
	s.capturer.memo.markVolatile(s.actor, o.path, o.status)
	return fmt.Errorf("%w: %q", cas.ErrChanged, o.path)
}

// served is a user's file being read. It withholds the end of one that changed meanwhile.
type served struct {
	*io.SectionReader
	s      *Snapshot
	file   *os.File
	source source
	opened userfs.Status
}

func (r *served) Read(p []byte) (int, error) {
	n, err := r.SectionReader.Read(p)
	pos, _ := r.Seek(0, io.SeekCurrent)
	truncated := err == io.EOF && pos < r.Size()
	if truncated || n > 0 && pos == r.Size() && !stillIs(r.file, r.opened) && !cas.Holds(r.file, r.source.content) {
		return 0, r.s.markChanged(r.source)
	}
	return n, err
}

func (r *served) Close() error { return r.file.Close() }

// Changed reports whether a file turned out, when served, to differ from what
// was captured. The next capture copies that file, so it can't happen twice.
func (s *Snapshot) Changed() bool { return s.changed.Load() }

// copyInto copies the manifest and the contents into c, where they are pinned until Close.
func (s *Snapshot) copyInto(ctx context.Context, c *cas.Cache, p cas.Progress) (err error) {
	blobs := append(manifest.Contents(s.Manifest), s.Workspace.Inputs)
	s.onClose(c.Pin(blobs))
	blobs = slices.DeleteFunc(blobs, c.Sound)
	in := c.NewIntake()
	defer func() {
		release, flushErr := in.Finish()
		release()
		err = cmp.Or(err, flushErr)
	}()
	m := cas.Meter{Report: p}
	for _, b := range blobs {
		m.Total += b.Size
	}
	if err := in.Reserve(m.Total, len(blobs)); err != nil {
		return err
	}
	for _, b := range blobs {
		r, err := s.Open(b.Hash)
		if err != nil {
			return err
		}
		got, err := in.Put(ctx, io.TeeReader(r, &m), b.Size)
		r.Close()
		if err != nil {
			return err
		}
		if !manifest.SameContent(got, b) {
			i := slices.IndexFunc(s.Manifest.Entries, func(e model.Entry) bool { return e.Content.Hash == b.Hash })
			return s.markChanged(s.sourceOf(s.Manifest.Entries[i].Path))
		}
	}
	return nil
}

// SetAside copies the contents into the capturer's cache and serves them from
// there, so that the user's files may change freely.
func (s *Snapshot) SetAside(ctx context.Context, p cas.Progress) error {
	if err := s.copyInto(ctx, s.capturer.cache, p); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.files {
		s.files[i].aside = true
	}
	s.byHash = nil
	return nil
}

func (s *Snapshot) sourceOf(path string) source {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.files {
		if o.path == path {
			return o
		}
	}
	return source{path: path}
}

func (s *Snapshot) onClose(release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases = append(s.releases, release)
}

// Close gives back what the snapshot holds. Its exported fields stay good.
func (s *Snapshot) Close() {
	s.mu.Lock()
	releases := s.releases
	s.held, s.files, s.byHash, s.releases = nil, nil, nil, nil
	s.mu.Unlock()
	for _, release := range releases {
		release()
	}
}

// Use makes the snapshot's inputs another list, whose contents its reader has unless they are in the snapshot.
func (s *Snapshot) Use(m model.Manifest) error {
	s.Manifest, s.Workspace.InputBytes = m, 0
	for _, e := range m.Entries {
		s.Workspace.InputBytes += e.Content.Size
	}
	return s.encode()
}
