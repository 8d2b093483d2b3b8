package deliver

import (
	"bytes"
	"context"
	"io"
	"os"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

// Instead returns the changes that take files from base with earlier applied,
// to base with changes applied: a retry's, and those that undo its failure's.
func Instead(base, earlier, changes model.Manifest) model.Manifest {
	have, want := manifest.Overlay(base, earlier), manifest.Overlay(base, changes)
	had, wanted := manifest.Lookup(have), manifest.Lookup(want)
	var entries []model.Entry
	for _, e := range want.Entries {
		if was, ok := had(e.Path); !ok || !manifest.Unchanged(was, e) {
			entries = append(entries, e)
		}
	}
	for _, e := range have.Entries {
		if _, ok := wanted(e.Path); !ok && len(manifest.Below(want, e.Path)) == 0 {
			entries = append(entries, model.Entry{Path: e.Path, Kind: model.Deleted})
		}
	}
	manifest.Sort(entries)
	var leaves manifest.LeafStack
	kept := entries[:0]
	for _, e := range entries {
		if leaves.Above(e) == "" { // else it goes with its directory
			kept = append(kept, e)
		}
	}
	return model.Manifest{Entries: kept}
}

// maxSearched bounds how much may have been added to a file for a failure's part still to be looked for.
const maxSearched = 256 << 20

// TakeBack removes failed tasks' parts from one of the user's files, where it
// still has them. The file is replaced as by d, whose Base and Changes are ignored.
func TakeBack(d Delivery, parts []Part) (Report, error) {
	var report Report
	var f *os.File
	var st userfs.Status
	was := model.Entry{Path: parts[0].Path}
	if err := d.Actor.Do(func() (err error) { f, st, err = userfs.OpenRegular(was.Path); return err }); userfs.Gone(err) {
		return Report{}, nil
	} else if err != nil {
		return Report{}, err
	}
	defer f.Close()
	less, stays, err := without(d.From, io.NewSectionReader(f, 0, st.Size), st.Size, parts)
	if stays {
		report.Conflicts = []Conflict{{Path: was.Path, Stays: true}}
	}
	if less == nil {
		return report, err
	}
	was.Mode, was.MTime = st.Perm(), st.MTime
	now := was
	now.MTime++
	var release func()
	now.Content, release, err = d.From.PutPinned(less)
	defer release()
	if err == nil {
		was.Content, err = cas.HashCopy(context.Background(), io.Discard, io.NewSectionReader(f, 0, st.Size))
	}
	if err != nil {
		return Report{}, err
	}
	d.Base, d.Changes = manifest.Lookup(model.Manifest{Entries: []model.Entry{was}}), model.Manifest{Entries: []model.Entry{now}}
	applied, err := Apply(d)
	applied.Conflicts = append(applied.Conflicts, report.Conflicts...)
	return applied, err
}

// without returns a file's content less those parts, or nil if it has none of them. stays says that one can't be placed.
func without(c *cas.Cache, file io.ReadSeeker, size int64, parts []Part) (less io.Reader, stays bool, err error) {
	from := parts[0].From
	if size <= from || size-from > maxSearched {
		return nil, stays, nil
	}
	added := make([]byte, size-from)
	if _, err := file.Seek(from, io.SeekStart); err != nil {
		return nil, false, err
	}
	if _, err := io.ReadFull(file, added); err != nil {
		return nil, false, err
	}
	_, err = textOnly{}.Write(added)
	binary := err != nil
	for i, part := range parts {
		if part.Content.Size-part.From > int64(len(added)) {
			continue
		}
		r := join(c, parts[i:i+1])
		text, err := io.ReadAll(r)
		r.Close()
		if err != nil {
			return nil, false, err
		}
		start, sure := findPart(added, text), true
		if binary {
			start, sure = findBinaryPart(added, text)
		}
		if stays = stays || !sure; sure && start >= 0 {
			added = slices.Delete(added, start, start+len(text))
		}
	}
	if int64(len(added)) == size-from {
		return nil, stays, nil
	}
	_, err = file.Seek(0, io.SeekStart)
	return io.MultiReader(io.LimitReader(file, from), bytes.NewReader(added)), stays, err
}

// findBinaryPart returns where a part's bytes first are. Nothing shows where binary parts begin, and cutting
// across two would spoil both, so it is sure only if taking out any other match would leave the same.
func findBinaryPart(added, part []byte) (start int, sure bool) {
	first, last := bytes.Index(added, part), bytes.LastIndex(added, part)
	return first, first < 0 || bytes.Equal(added[first:last], added[first+len(part):last+len(part)])
}

// findPart returns where a part first begins a line, so that "1\n" is not found
// in "11\n". One that doesn't end a line may also follow another like it.
func findPart(added, part []byte) int {
	if bytes.HasPrefix(added, part) {
		return 0
	}
	if i := bytes.Index(added, append([]byte("\n"), part...)); i >= 0 {
		return i + 1
	}
	if !bytes.HasSuffix(part, []byte("\n")) {
		return bytes.Index(added, part)
	}
	return -1
}

// Additions returns the parts that a result's changes add to files without --append.
func (m Merger) Additions(changes model.Manifest) (parts []Part, err error) {
	changes, _ = SplitAdditions(changes, m.Append)
	for _, e := range changes.Entries {
		if base, adds, err := m.adds(changes, e); err != nil {
			return nil, err
		} else if adds {
			parts = append(parts, Part{Entry: e, From: base.Content.Size})
		}
	}
	return parts, nil
}
