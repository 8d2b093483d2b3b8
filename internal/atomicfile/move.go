package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Move moves a file to another directory of its file system, in place of any that is there. A crash may leave it with both names.
//
// A daemon's routine moves must use it. Linux has one lock per file system for renames between directories, and overlayfs holds that
// while it asks the daemon, over FUSE, about a directory that a task writes in. A daemon that is killed while it waits for the lock
// can't exit, so the question is never cancelled, and no program can move a file on that disk until the machine is restarted.
func Move(from, to string) error {
	err := os.Link(from, to)
	if errors.Is(err, fs.ErrExist) {
		beside := filepath.Join(filepath.Dir(to), ".moving-"+filepath.Base(from))
		_ = os.Remove(beside) // a crash may have left one
		if err = os.Link(from, beside); err == nil {
			err = os.Rename(beside, to) // which takes no such lock within one directory
		}
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) { // a disk without hard links can't hold an overlay
		return os.Rename(from, to)
	} else if err != nil {
		return err
	}
	return os.Remove(from)
}
