package deliver

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

// ErrNotGrowing says that an output file is not as its task left it. The task's version then comes whole, as any file does.
var ErrNotGrowing = errors.New("the output file has been changed at the origin")

// Grow adds data to an output file of a task that is running, and returns the file's new status. Of d it uses
// only the user, the workspace, the private directories and the reach. With again, the data may be there already.
func Grow(d Delivery, g model.Growth, data []byte, again bool) (st userfs.Status, err error) {
	d.Changes = model.Manifest{Reach: d.Changes.Reach, Entries: []model.Entry{{Path: g.Path, Kind: model.File, Mode: g.Mode}}}
	if err := Check(d.Workspace, d.Changes); err != nil {
		return st, err
	} else if userfs.WithinAny(g.Path, userfs.WithRealPaths(d.Private)) {
		return st, Refused(fmt.Errorf("path %q is in Lull's own directory", g.Path))
	}
	defer delivering.hold(d.Changes.Entries)()
	err = d.Actor.Do(func() (err error) {
		if g.BackTo != nil {
			return ungrow(g)
		}
		st, err = grow(g, data, again)
		return err
	})
	return st, err
}

func grow(g model.Growth, data []byte, again bool) (userfs.Status, error) {
	was, err := userfs.Lstat(g.Path)
	switch {
	case err != nil && !userfs.Gone(err):
		return was, err
	case was.Exists() && !was.IsFile(), !was.Exists() && (g.Begun || g.Appends && g.Size > 0):
		return was, ErrNotGrowing
	}
	empties := !g.Appends && !g.Begun && was.Size > 0 && was.Version() == g.Version && !beingWritten(g.Path)
	f, err := openToAppend(g.Path, g.Mode)
	if err != nil {
		return was, err
	}
	defer f.Close()
	if !was.Exists() {
		_ = unix.Fchmod(int(f.Fd()), g.Mode) // the daemon's umask is not the job's; a file system may have no modes
	}
	if !g.Appends && !g.Begun {
		g.Size = 0
	}
	if empties {
		if was.Size = 0; f.Truncate(0) != nil {
			return was, ErrNotGrowing
		}
	}
	var there int64
	if again && was.Size > g.Size {
		if there, err = findAdded(io.NewSectionReader(f, g.Size, min(was.Size-g.Size, maxInterleaved)), data); err != nil {
			return was, err
		}
	}
	if was.Size < g.Size || !g.Appends && was.Size != g.Size+there {
		return was, ErrNotGrowing
	}
	if _, err := f.Write(data[there:]); err != nil {
		return was, errors.Join(cas.DiskError(userfs.Parent(g.Path), err), f.Truncate(was.Size))
	}
	return userfs.Fstat(f)
}

// maxInterleaved bounds how much others may have added to a file for an addition that had no answer still to be looked for.
const maxInterleaved = 16 << 20

// findAdded returns how much of data is in the end of a file: all of it anywhere, or else its start with nothing before or after.
func findAdded(end io.Reader, data []byte) (int64, error) {
	added, err := io.ReadAll(end)
	switch {
	case bytes.Contains(added, data):
		return int64(len(data)), err
	case bytes.HasPrefix(data, added):
		return int64(len(added)), err
	}
	return 0, err
}

// ungrow takes the additions back, unless the file has been changed since.
func ungrow(g model.Growth) error {
	st, err := userfs.Lstat(g.Path)
	if err != nil || !st.IsFile() || !g.Begun || st.Version() != g.Version || *g.BackTo > st.Size {
		return ErrNotGrowing
	} else if *g.BackTo == 0 {
		return userfs.At("delete", g.Path, func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
	}
	f, err := userfs.Open(g.Path, os.O_WRONLY|unix.O_NONBLOCK)
	if err != nil {
		return err
	}
	return errors.Join(f.Truncate(*g.BackTo), f.Close())
}

// SettleGrown takes the files that have grown out of a result, and returns what is left to add to them.
// A file that has been changed meanwhile stays in the result. It can be repeated.
func SettleGrown(d Delivery, r Result) (Result, []Part, error) {
	var parts []Part
	d.Changes.Reach = r.Changes.Reach
	for _, g := range r.Grown {
		e, _ := manifest.Lookup(r.Changes)(g.Path)
		part := RestOf(e, g)
		if g.BackTo == nil && (e.Kind != model.File || e.Path != g.Path) {
			continue
		}
		var unsure []byte
		if g.BackTo == nil && g.Unsure > 0 && part.From >= g.Unsure {
			content := join(d.From, []Part{{Entry: e, From: part.From - g.Unsure}})
			unsure = make([]byte, g.Unsure)
			if _, err := io.ReadFull(content, unsure); errors.Join(err, content.Close()) != nil {
				return r, nil, fmt.Errorf("read the task's %s: %w", g.Path, err)
			}
		}
		if _, err := Grow(d, g, unsure, true); errors.Is(err, cas.ErrNoSpace) {
			return r, nil, err
		} else if err != nil || g.BackTo != nil { // if that can't be delivered either, it says why
			continue
		}
		if part.From < e.Content.Size {
			parts = append(parts, part)
		}
		r.Changes, r.Earlier = lacking(r.Changes, g.Path), lacking(r.Earlier, g.Path)
	}
	return r, parts, nil
}

// RestOf returns the part of a task's output file that was not sent while it ran.
func RestOf(e model.Entry, g model.Growth) Part {
	return Part{Entry: e, From: max(e.Content.Size-g.Rest, 0)}
}

func lacking(m model.Manifest, path string) model.Manifest {
	return manifest.Part(m, slices.DeleteFunc(slices.Clone(m.Entries), func(e model.Entry) bool { return e.Path == path }))
}
