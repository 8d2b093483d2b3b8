package store

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Removing a job is a write too, and must work on a full disk. So the write-ahead
// log has this much disk allocated past its end, which only a removal may use.
// Unlike a file that is deleted to make room, no other program can take it.
const logRoom = 512 << 10

// walRoom holds that room. SQLite deletes its log when it closes, so a second
// link keeps the blocks, and the next start makes that file the log again.
type walRoom struct {
	log, link string
	file      *os.File // nil where there are no hard links. The Store's swapping guards it.
}

// reuse makes the kept file the log again. It is called before the database is opened.
func (r *walRoom) reuse() {
	if _, err := os.Lstat(r.log); err == nil {
		return
	}
	if f, err := os.OpenFile(r.link, os.O_RDWR, 0); err == nil {
		defer f.Close()
		var magic [4]byte
		_, _ = f.ReadAt(magic[:], 0) // an empty file has none
		if isOnlyLink(f) && (magic == [4]byte{} || wipe(f) == nil) {
			_ = os.Link(r.link, r.log) // or else SQLite makes a new one
		}
	}
}

// hold links the log and allocates its room. It is called after the database is opened.
func (r *walRoom) hold() {
	log, err := os.Stat(r.log)
	if err != nil || r.file != nil {
		return
	}
	if link, err := os.Stat(r.link); err != nil || !os.SameFile(log, link) {
		os.Remove(r.link)
		_ = os.Link(r.log, r.link) // if this fails, so does the open below
	}
	r.file, _ = os.OpenFile(r.link, os.O_RDWR, 0)
	_ = r.keep() // the first write reports that
}

// keep allocates the room again if the log has grown. It fails if the disk is full.
func (r *walRoom) keep() error {
	var st unix.Stat_t
	if r.file == nil || unix.Fstat(int(r.file.Fd()), &st) != nil || st.Blocks*512 >= st.Size+logRoom {
		return nil
	}
	// A little extra, so that not every write has to allocate.
	if err := allocate(r.file, st.Size+logRoom+logRoom/4); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w; make room for %s", ErrFull, filepath.Dir(r.log))
	}
	return nil
}

// release is called after the database is closed. A log that SQLite has kept still holds data.
func (r *walRoom) release() {
	if r.file == nil {
		return
	}
	if isOnlyLink(r.file) {
		_ = wipe(r.file) // or else the next start does
	}
	r.file.Close()
	r.file = nil
}

func isOnlyLink(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == 1
}

// wipe fills an old log with zeros, which SQLite takes for an empty one.
func wipe(f *os.File) error {
	if _, err := f.WriteAt(make([]byte, logRoom), 0); err != nil {
		return err
	}
	return errors.Join(f.Truncate(logRoom), f.Sync())
}

func isFull(dir string) bool {
	var disk unix.Statfs_t
	return unix.Statfs(dir, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < logRoom
}

// withoutSharedMemory is readWrite for a disk that has no room for SQLite's -shm file. That
// index is then in memory, which only connections that were opened for writing can share.
func withoutSharedMemory(pragmas ...string) url.Values {
	return url.Values{"vfs": {"unix-excl"}, "_pragma": slices.Concat(readWrite["_pragma"], pragmas)}
}

// delete runs a statement that removes a job, also on a full disk.
func (s *Store) delete(statement string, args ...any) error {
	return s.transact(func(tx *sql.Tx) error {
		_, err := tx.Exec(statement, args...)
		return err
	}, Synced, true)
}
