package deliver

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

// Result is what one task of a batch brought back.
type Result struct {
	Changes   model.Manifest
	Earlier   model.Manifest // the changes of the same task's failure, before a retry
	Succeeded bool
	Grown     []model.Growth
}

// Split is a Result as it is carried out: first Rest, then Undone, then Added.
type Split struct {
	Base   model.Manifest // for a Delivery of Rest
	Rest   model.Manifest
	Undone []Part // what its failure added, which is taken out again
	Added  []Part
}

// Merger tells what a batch's tasks added to files from their other changes.
// The user's directory and a Forecast of it use the same one, so they agree.
type Merger struct {
	Contents *cas.Cache
	Inputs   model.Manifest // what the tasks saw
	Append   []string       // of these files, hosts return only what was added
	// NamedOnly says that only the files in Append are merged.
	NamedOnly bool
	// Fixed reports whether every attempt at a task sees the same at a path. If nil, that is so of all.
	Fixed func(path string) bool
}

// NewMerger returns the Merger of a job with those inputs.
func NewMerger(contents *cas.Cache, ws *model.Workspace, inputs model.Manifest, merges bool) Merger {
	m := Merger{Contents: contents, Inputs: inputs, Append: ws.Append, NamedOnly: !merges}
	if ws.OnDemand {
		m.Fixed = func(path string) bool {
			_, given := manifest.Search(inputs, path)
			return given || userfs.WithinAny(path, ws.Whole)
		}
	}
	return m
}

// relation is how the user's file compares with some version of it.
type relation int

const (
	different relation = iota // or it can't be added to
	absent
	longer // it begins with that version
	equal
)

// isNothing reports whether a base stands for a file that the task didn't find.
func isNothing(base model.Entry) bool {
	return base.Mode == 0 && base.MTime == 0 && base.Content.Size == 0
}

// relationAt compares the user's file with e. A file that was kept from the task is not added to.
func (d *Delivery) relationAt(e model.Entry) relation {
	st, err := userfs.Lstat(e.Path)
	if err == nil && !st.Exists() {
		return absent
	}
	if e.Kind != model.File || !st.IsFile() || st.Size < e.Content.Size {
		return different
	}
	if isNothing(e) && d.isOld(st) || userfs.WithinAny(e.Path, userfs.WithRealPaths(d.Private)) {
		return different
	}
	f, st, err := userfs.OpenRegular(e.Path)
	if err != nil {
		return different
	}
	defer f.Close()
	switch {
	case userfs.Access(e.Path, unix.W_OK) != nil || !cas.Holds(f, e.Content):
		return different
	case st.Size > e.Content.Size:
		return longer
	}
	return equal
}

// Split splits a result for d's files as they are now. If a crash comes after
// Rest is delivered, splitting and delivering it again makes no addition twice.
func (m Merger) Split(d Delivery, r Result) (Split, error) {
	return m.split(r, func(e model.Entry) (l relation) {
		_ = d.Actor.Do(func() error { l = d.relationAt(e); return nil }) // delivering it fails too
		return l
	})
}

// Needs returns the contents of a failure's changes that Split reads.
func (m Merger) Needs(earlier model.Manifest) []model.Blob {
	var grown model.Manifest
	for _, e := range earlier.Entries {
		if base, _ := manifest.Seen(m.Inputs, earlier, e.Path); !m.NamedOnly && grew(base, e) && !slices.Contains(m.Append, e.Path) {
			grown.Entries = append(grown.Entries, e)
		}
	}
	return manifest.Contents(grown)
}

// Joins returns the contents that a Forecast reads to merge some changes: those
// that may be additions, and the inputs that they would be added to.
func (m Merger) Joins(changes ...model.Manifest) []model.Blob {
	var read model.Manifest
	for _, c := range changes {
		for _, e := range c.Entries {
			if base, _ := manifest.Seen(m.Inputs, c, e.Path); !m.NamedOnly && grew(base, e) || slices.Contains(m.Append, e.Path) {
				input, _ := manifest.Lookup(m.Inputs)(e.Path)
				read.Entries = append(read.Entries, e, input)
			}
		}
	}
	return manifest.Contents(read)
}

func (m Merger) split(r Result, compare func(model.Entry) relation) (Split, error) {
	s := Split{Base: m.Inputs, Rest: manifest.Part(r.Changes, nil)}
	var lost []model.Entry // files that the user no longer has, which begin again as the task saw them
	merged := map[string]bool{}
	changes, named := SplitAdditions(r.Changes, m.Append)
	for _, e := range named {
		if r.Succeeded {
			s.Added = append(s.Added, Part{Entry: e})
		}
	}
	for _, e := range changes.Entries {
		base, adds, err := m.adds(changes, e)
		if err != nil {
			return s, err
		}
		if !adds {
			// A task that only touched the file has no version of its own to keep.
			if base.Content.Size == 0 || !manifest.SameLeaf(base, e) || base.Mode != e.Mode || compare(base) != longer {
				s.Rest.Entries = append(s.Rest.Entries, e)
			}
			continue
		}
		now := compare(base)
		if !mergeable(e, now, r.Earlier, compare) {
			s.Rest.Entries = append(s.Rest.Entries, e)
			continue
		}
		part := Part{Entry: e, From: base.Content.Size}
		if now == absent && isNothing(base) {
			part.Dated, base = true, e
			base.Content = model.Blob{}
		}
		if now == absent {
			if err := m.recover(base, e); err != nil {
				return s, err
			}
			lost = append(lost, base)
		}
		merged[e.Path] = true
		s.Added = append(s.Added, part)
	}
	keepOrder(s.Added, s.Rest)

	// A retry's files take the place of its failure's, which are not the user's edits.
	var earlier model.Manifest
	failure, _ := SplitAdditions(r.Earlier, m.Append)
	for _, e := range failure.Entries {
		base, adds, err := m.adds(failure, e)
		switch {
		case err != nil:
			return s, err
		case isNothing(base) && !merged[e.Path] && compare(e) == equal: // it made the file, which then goes too
			earlier.Entries = append(earlier.Entries, e)
		case adds && !manifest.Touches(s.Rest, e.Path) && compare(base) >= longer:
			s.Undone = append(s.Undone, Part{Entry: e, From: base.Content.Size})
		case !merged[e.Path] || compare(e) == equal:
			earlier.Entries = append(earlier.Entries, e)
		}
	}
	if len(earlier.Entries) > 0 {
		s.Base = manifest.Overlay(m.Inputs, earlier)
		s.Rest = m.instead(earlier, s.Rest)
		s.Rest.Reach = max(s.Rest.Reach, r.Earlier.Reach)
		// A version that both saw has given way to the earlier one's.
		s.Rest.Saw = slices.DeleteFunc(slices.Clone(s.Rest.Saw), func(e model.Entry) bool {
			was, _ := manifest.Seen(model.Manifest{}, r.Earlier, e.Path)
			return was.Version == e.Version && manifest.Touches(earlier, e.Path)
		})
	}
	lost = slices.DeleteFunc(lost, func(e model.Entry) bool { return manifest.Touches(s.Rest, e.Path) })
	if len(lost) > 0 {
		s.Rest.Entries = append(s.Rest.Entries, lost...)
		manifest.Sort(s.Rest.Entries)
	}
	return s, nil
}

// mergeable reports whether a task's addition e can go on the end of the user's file.
// now is how that file compares with the version that the task was given.
func mergeable(e model.Entry, now relation, earlier model.Manifest, compare func(model.Entry) relation) bool {
	failed, ok := manifest.Lookup(earlier)(e.Path)
	switch {
	case ok && failed.Kind == model.File:
		return now != different || compare(failed) == equal // then the retry first puts back what it was given
	case now == longer && manifest.Touches(earlier, e.Path):
		return compare(e) != equal // e may have gone whole in place of what its failure left, before a crash
	}
	return now != different
}

// instead is Instead for what is fixed. Elsewhere a retry has seen its failure's files, and may have built on them.
func (m Merger) instead(earlier, changes model.Manifest) model.Manifest {
	split := func(all model.Manifest) (fixed model.Manifest, rest []model.Entry) {
		for _, e := range all.Entries {
			if _, onDemand := manifest.Seen(model.Manifest{}, changes, e.Path); !onDemand && (m.Fixed == nil || m.Fixed(e.Path)) {
				fixed.Entries = append(fixed.Entries, e)
			} else {
				rest = append(rest, e)
			}
		}
		return fixed, rest
	}
	earlier, _ = split(earlier)
	fixed, rest := split(changes)
	entries := append(Instead(m.Inputs, earlier, fixed).Entries, rest...)
	manifest.Sort(entries)
	return manifest.Part(changes, entries)
}

// recover stores the version of a file that a task read on demand and added to. No one has kept that, but e begins with it.
func (m Merger) recover(base, e model.Entry) error {
	if base.Version == 0 || m.Contents.Has(base.Content) {
		return nil
	}
	r, err := m.Contents.Read(e.Content)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = m.Contents.Put(io.LimitReader(r, base.Content.Size))
	return err
}

// adds reports whether e, one of changes, is what the task was given there, if anything, and then a part to merge.
func (m Merger) adds(changes model.Manifest, e model.Entry) (base model.Entry, ok bool, err error) {
	base, _ = manifest.Seen(m.Inputs, changes, e.Path)
	base.Path = e.Path
	if !m.NamedOnly && grew(base, e) {
		ok, err = isAddition(m.Contents, e, base)
	}
	return base, ok, err
}

// grew reports whether e may be an addition to base.
func grew(base, e model.Entry) bool {
	kept := e.Writing == model.Appended || e.Writing == model.InPlace
	switch {
	case base.Kind != model.File || e.Kind != model.File || e.Content.Size <= base.Content.Size:
		return false
	case isNothing(base): // its parts are added after it has got its mode
		return kept && e.Mode&0o600 == 0o600
	}
	return base.Mode&0o777 == e.Mode&0o777 && (kept || e.Writing == model.Unsaid && base.Content.Size > 0)
}

// isAddition reports whether e, which grew, is base and then a part that can go after others' parts. With O_APPEND the task
// left the part's place to the kernel. Without it, binary data may belong at the very offset that it has.
func isAddition(c *cas.Cache, e, base model.Entry) (bool, error) {
	return extends(c, e.Content, base.Content, e.Writing != model.Appended)
}

// extends reports whether whole begins with start and, if that is asked for, is all text.
func extends(c *cas.Cache, whole, start model.Blob, text bool) (bool, error) {
	r, err := c.Read(whole)
	if err != nil {
		return false, err
	}
	defer r.Close()
	check := io.Discard
	if text {
		check = textOnly{}
	}
	got, err := cas.HashCopy(context.Background(), check, io.LimitReader(r, start.Size))
	if text && err == nil && manifest.SameContent(got, start) {
		_, err = io.Copy(check, r)
	}
	if errors.Is(err, errBinary) {
		return false, nil
	}
	return err == nil && manifest.SameContent(got, start), err
}

// IsCompiled spots what every task of a Python job writes alike, unasked.
func IsCompiled(path string) bool { return strings.Contains(path, "/__pycache__/") }

// IsText reports whether a user's file begins with text.
func IsText(a userfs.Actor, real string) (text bool) {
	const enough = 64 << 10
	_ = a.Do(func() error { // delivering it has failed too
		f, _, err := userfs.OpenRegular(real)
		if err != nil {
			return err
		}
		defer f.Close()
		n, err := io.Copy(textOnly{}, io.LimitReader(f, enough))
		text = n > 0 && err == nil
		return nil
	})
	return text
}

var errBinary = errors.New("not text")

// textOnly discards text, in any encoding that extends ASCII, and refuses the
// control characters that neither logs nor tables have.
type textOnly struct{}

func (textOnly) Write(p []byte) (int, error) {
	const usual uint32 = 1<<'\a' | 1<<'\b' | 1<<'\t' | 1<<'\n' | 1<<'\v' | 1<<'\f' | 1<<'\r' | 1<<0x0f | 1<<0x1b | 1<<0x1e | 1<<0x1f
	for _, b := range p {
		if b < ' ' && usual>>b&1 == 0 {
			return 0, errBinary
		}
	}
	return len(p), nil
}

// keepOrder names, for each part, the first of the task's other files that it wrote later.
func keepOrder(parts []Part, rest model.Manifest) {
	if len(parts) == 0 {
		return
	}
	written := slices.DeleteFunc(slices.Clone(rest.Entries), func(e model.Entry) bool { return e.Kind != model.File })
	byTime := func(a, b model.Entry) int { return inCommitOrder(step{entry: a}, step{entry: b}) }
	slices.SortFunc(written, byTime)
	for i := range parts {
		if k, _ := slices.BinarySearchFunc(written, parts[i].Entry, byTime); k < len(written) {
			parts[i].Before = written[k].Path
		}
	}
}
