package cas

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/files/userfs"
)

func syncEach(paths []string) error {
	for _, p := range paths {
		f, err := os.Open(p)
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	return nil
}

// createFile is for the daemon's own files. It saves the five or so
// system calls that package os adds, which matters for a tree of small files.
func createFile(name string, flags int) (*os.File, error) {
	var fd int
	err := userfs.Retry(func() (err error) {
		fd, err = unix.Open(name, flags|unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "create", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// ErrNoSpace means that files don't fit on a disk or within a cache's limit.
var ErrNoSpace = errors.New("not enough space")

// DiskError marks the kernel's ways of saying that a disk is full as ErrNoSpace.
func DiskError(dir string, err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w in %s: %w; free some of that disk and try again", ErrNoSpace, dir, userfs.Cause(err))
	}
	return err
}

// Space returns how much of a directory's disk is free, and how much of that is
// to be left to its owner.
func Space(dir string) (free, reserve int64, err error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil || disk.Blocks == 0 {
		return 0, 0, cmp.Or(err, errors.ErrUnsupported)
	}
	unit := uint64(disk.Bsize)
	return int64(disk.Bavail * unit), min(int64(disk.Blocks*unit/20), maxDiskReserve), nil
}

// DiskSize returns the size of a directory's disk, or 0 if that is unknown.
func DiskSize(dir string) int64 {
	var disk unix.Statfs_t
	_ = unix.Statfs(dir, &disk)
	return int64(disk.Blocks * uint64(disk.Bsize))
}
