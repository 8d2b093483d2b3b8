//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
)

// checkRestore refuses what no task in this workspace could have returned.
func (r *Runner) checkRestore(m model.Manifest) error {
	last := ""
	for _, e := range m.Entries {
		var flaw string
		switch {
		case !filepath.IsAbs(e.Path) || filepath.Clean(e.Path) != e.Path || e.Path <= last || e.Kind > model.Deleted:
			flaw = "the list of changes is malformed"
		case withinAny(r.restoredPath(e), r.mountPoints),
			e.Kind != model.Dir && slices.ContainsFunc(r.mountPoints, func(point string) bool { return model.Within(point, e.Path) }):
			flaw = "a --mount, a --cache or a directory of the host is there"
		default:
			last = e.Path
			continue
		}
		return fmt.Errorf("can't restore %q: %s", e.Path, flaw)
	}
	return nil
}

// rescuedDir is scratch, and has a name that no file of the user's can have, so it never leads to one.
const rescuedDir = "/tmp/" + manifest.TempPrefix + "rescued"

// restoredPath puts a file that was rescued from /dev/shm or a --cache in rescuedDir,
// where the end of this attempt will rescue it again.
func (r *Runner) restoredPath(e model.Entry) string {
	if e.Kind == model.File && (model.Within(e.Path, sharedMemoryDir) || withinAny(e.Path, r.spec.Workspace.Caches)) {
		return rescuedDir + e.Path
	}
	return e.Path
}

// restorer writes earlier changes to an upper layer that isn't mounted yet, or
// in the basic tier to the copy. No guest is alive, and it follows no symlink.
type restorer struct {
	*Runner
	root string
	from Blobs
	// The paths restored so far. Directories stay open to the daemon until the end.
	done map[string]model.Entry
}

// restore needs r.files.
func (r *Runner) restore(earlier *Restore) error {
	w := restorer{Runner: r, root: r.writtenRoot(), from: earlier.From, done: map[string]model.Entry{}}
	for _, e := range earlier.Changes.Entries {
		e.Path = r.restoredPath(e)
		if err := w.put(e); err != nil {
			return fmt.Errorf("restore %q: %w", e.Path, err)
		}
	}
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(w.done))) {
		if e := w.done[path]; e.Kind == model.Dir {
			if err := errors.Join(setMTime(w.root+path, e.MTime), unix.Chmod(w.root+path, e.Mode)); err != nil {
				return fmt.Errorf("restore %q: %w", path, err)
			}
		}
	}
	return nil
}

func (w *restorer) put(e model.Entry) error {
	at, copied := w.root+e.Path, w.sandbox.tier == Basic
	if e.Kind == model.Deleted && w.input(e.Path) == nil {
		return nil
	}
	if err := w.parent(filepath.Dir(e.Path)); err != nil {
		return err
	}
	if e.Kind == model.Dir {
		e.Mode = e.Mode&0o1777 | dirMode(e.Path)&unix.S_ISVTX
		return w.dir(e)
	}
	e.Mode &= 0o777
	w.done[e.Path] = e
	err := removeAll(at)
	switch {
	case err != nil, e.Kind == model.Deleted && copied:
		return err
	case e.Kind == model.Deleted:
		return unix.Mknod(at, unix.S_IFCHR, 0) // a whiteout
	case e.Kind == model.Symlink:
		err = os.Symlink(e.Target, at)
	case e.Content.Inline():
		err = os.WriteFile(at, e.Content.Data, 0o600)
	case w.from == nil:
		err = errors.New("its content is missing")
	default:
		err = copyData(at, w.from.Path(e.Content.Hash))
	}
	if err == nil && e.Kind == model.File {
		err = unix.Chmod(at, e.Mode)
	}
	if err != nil {
		return err
	}
	return errors.Join(w.give(at), setMTime(at, e.MTime))
}

// parent makes a directory that the changes leave as it is.
func (w *restorer) parent(path string) error {
	e, seen := w.done[path]
	if !seen {
		e = model.Entry{Path: path, Kind: model.Dir, MTime: time.Now().UnixNano()}
		if n := w.input(path); n != nil && n.entry != nil {
			e = *n.entry
		} else if kind, ok := w.skeleton.paths[path]; ok && kind != fs.ModeDir {
			e.Kind = model.Symlink
		}
		e.Mode = w.inputMode(path, w.input(path))
	}
	switch {
	case e.Kind != model.Dir:
		return fmt.Errorf("%q is not a directory", path)
	case seen:
		return nil
	case path != "/":
		if err := w.parent(filepath.Dir(path)); err != nil {
			return err
		}
	}
	return w.dir(e)
}

func (w *restorer) dir(e model.Entry) error {
	at := w.root + e.Path
	w.done[e.Path] = e
	if info, err := os.Lstat(at); err == nil && info.IsDir() {
		return unix.Chmod(at, 0o700)
	}
	if err := removeAll(at); err != nil {
		return err
	}
	return makeDir(at, 0o700, w.owner)
}
