//go:build linux

package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/runner"
)

// Stat describes path, following symlinks, as the running or last task has
// written it. The error is fs.ErrNotExist if it hasn't.
func (r *Runner) Stat(path string) (Stamp, error) {
	r.files.Lock()
	defer r.files.Unlock()
	if r.closed.Load() {
		return Stamp{}, errClosed
	}
	var found Stamp
	written, real, layer := false, r.resolve(path), r.newScan()
	size := map[string]int64{} // of files, by path
	if r.sandbox.tier != Basic {
		r.eachInput(real, func(e *model.Entry) { size[e.Path] = e.Content.Size })
	}
	err := r.walkWritten(real, func(below string, st *unix.Stat_t) error {
		kind := st.Mode & unix.S_IFMT
		if kind != unix.S_IFDIR || layer.opaque(layer.root+below) { // it hides the inputs there
			r.eachInput(below, func(e *model.Entry) { delete(size, e.Path) })
		}
		if kind == unix.S_IFCHR { // a whiteout
			return nil
		}
		if below == real {
			found.Inode, found.Dir = st.Ino, kind == unix.S_IFDIR
		}
		if changed := time.Unix(st.Ctim.Unix()); changed.After(found.Changed) {
			found.Changed = changed
		}
		if kind == unix.S_IFREG {
			size[below] = st.Size
		}
		written = written || r.sandbox.tier != Basic || r.stamps[below] != stampOf(st) && (kind != unix.S_IFDIR || !layer.existed(below))
		return nil
	})
	if err == nil && (!written || found.Inode == 0 || !r.restored && !r.filesReady()) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return Stamp{}, pathError("stat", path, err)
	}
	for _, bytes := range size {
		found.Size += bytes
	}
	return found, nil
}

// OpenWritten opens a plain file that the running or last task has written, by its real path.
func (r *Runner) OpenWritten(path string) (*os.File, error) {
	r.files.Lock()
	defer r.files.Unlock()
	if r.closed.Load() {
		return nil, errClosed
	}
	var st unix.Stat_t
	fd, err := openDirectly(r.writtenRoot()+filepath.Clean("/"+path), unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil, pathError("open", path, err)
	} else if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, errors.Join(pathError("open", path, fs.ErrInvalid), unix.Close(fd))
	}
	return os.NewFile(uintptr(fd), path), nil
}

// writtenRoot is the directory that takes a task's writes.
func (r *Runner) writtenRoot() string {
	if r.sandbox.tier == Basic {
		return r.skeleton.root
	}
	return r.sandbox.path(r.layer + "/" + runner.UpperDir)
}

// resolve follows the symlinks in path as the task would, within the task's own files.
func (r *Runner) resolve(path string) string {
	const mostLinks = 40
	root, real := r.writtenRoot(), "/"
	for rest, links := path, 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(real, name)
		target, err := os.Readlink(root + next)
		if n := r.input(next); errors.Is(err, fs.ErrNotExist) && n != nil && n.kind() == model.Symlink {
			target = n.entry.Target
		}
		if target == "" || links == mostLinks {
			real = next
			continue
		}
		links, rest = links+1, strings.TrimPrefix(target, root)+"/"+rest
		if filepath.IsAbs(target) {
			real = "/"
		}
	}
	return real
}

// walkWritten visits path and all below it. The task may be changing them, so
// it goes by descriptors and skips what has vanished or is closed to the daemon.
func (r *Runner) walkWritten(path string, visit func(path string, st *unix.Stat_t) error) error {
	at := filepath.Join(r.writtenRoot(), path)
	parent, err := openDirectly(filepath.Dir(at), unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	return walkAt(parent, filepath.Base(at), path, visit)
}

func walkAt(parent int, name, path string, visit func(string, *unix.Stat_t) error) error {
	var st unix.Stat_t
	if len(path) > unix.PathMax || unix.Fstatat(parent, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return nil
	}
	if err := visit(path, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return err
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if err := walkAt(fd, name, join(path, name), visit); err != nil {
			return err
		}
	}
	return nil
}
