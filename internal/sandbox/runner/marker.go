//go:build linux

package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// marker finds out which files a task only adds to. What the task leaves can't tell, since a rewrite may begin with the old text.
//
// The seccomp filter sends it the opens that may write and that keep what a file holds: those with O_APPEND, and those
// that only make a file if it is missing, as touch, flock and Fortran do. Before the first of them for a file goes on, the marker
// notes how the file is, and marks it by allocating one block far beyond its end. Writes leave that block alone, any
// truncation frees it, and a file that takes this one's place doesn't have it. So no other call has to be watched.
//
// Like the renamer, it acts only with the guest's rights, and only within the task's own files.
type marker struct {
	listener
	page     *ControlPage
	uid, gid int

	working sync.Mutex // held while it works on the guests' files

	mu      sync.Mutex
	copy    []string          // without namespaces, the real path of the tasks' files, and the one that they are told
	opened  map[string]Opened // by Path
	foreign map[string]bool   // paths that lead out of the task's files
}

// Opened is a file as it was when a task first opened it without emptying it.
type Opened struct {
	Path        string
	Size, MTime int64
	Made        bool  // by that call
	Appended    bool  // it was opened with O_APPEND, then or while it still had that Size
	Seeks       bool  // it was opened to read and write, without O_APPEND
	Born        int64 // its time of birth, or 0
	Mark        int64 // the offset of its mark; 0 if it got none
}

const (
	firstMark   = 1 << 40
	markSpacing = 64 << 10 // the largest block
	// maxTouched is how many files may be marked before only O_APPEND marks more. A mark takes a block and 0.1 ms.
	maxTouched = 256
	maxForeign = 1024
	// largeFile is the size from which a copy to the upper layer gives way to the owner, as the guest's own would.
	largeFile = 1 << 20
)

// opening is a guest's call of open or openat.
type opening struct {
	caller
	path        guestPath
	flags, mode uint32
}

func (n *notification) opening() opening {
	c, a := caller{n.id, int(n.pid)}, n.args
	if n.call == sysOpen {
		return opening{c, guestPath{unix.AT_FDCWD, a[0]}, uint32(a[1]), uint32(a[2])}
	}
	return opening{c, guestPath{int32(a[0]), a[1]}, uint32(a[2]), uint32(a[3])}
}

func (q opening) appends() bool { return q.flags&unix.O_APPEND != 0 }

func (q opening) seeks() bool { return q.flags&(unix.O_ACCMODE|unix.O_APPEND) == unix.O_RDWR }

// useCopy says where tasks have their files, if there are no namespaces.
func (m *marker) useCopy(root string) error {
	real, err := filepath.EvalSymlinks(root)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.copy = []string{real, root}
	return err
}

// begin forgets the last task.
func (m *marker) begin() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.opened)
	clear(m.foreign)
	m.page.clearOpened(m.listener < 0)
}

// settle returns when the files of a task that has ended stay as they are.
func (m *marker) settle() {
	m.working.Lock()
	defer m.working.Unlock()
}

// take answers at once unless the file may need a mark.
func (m *marker) take(q opening) {
	path, err := m.locate(q)
	if err != nil || !m.wants(q, path) {
		m.pass(q, err)
		return
	}
	go func() {
		m.working.Lock()
		defer m.working.Unlock()
		runtime.LockOSThread() // for good, as it takes the guest's rights
		m.pass(q, m.mark(q, path))
	}()
}

// pass lets a call go on. After an error that is the runner's own, the task's list of files is incomplete.
func (m *marker) pass(q opening, err error) {
	if err != nil && !errors.Is(err, errPass) && m.waits(q.caller) {
		m.page.set(missed, 1)
	}
	m.answer(q.caller, errPass)
}

// locate returns a call's path within the task's files, with its links and dots as they are.
func (m *marker) locate(q opening) (string, error) {
	link, path, err := q.read(q.path)
	if errors.Is(err, unix.EFAULT) || errors.Is(err, unix.ENAMETOOLONG) {
		return "", errPass
	} else if err != nil {
		return "", err
	}
	m.mu.Lock()
	roots := m.copy
	m.mu.Unlock()
	if !filepath.IsAbs(path) {
		dir, err := os.Readlink(link)
		if errors.Is(err, unix.ENOENT) { // a bad descriptor
			return "", errPass
		} else if err != nil {
			return "", err
		}
		path = dir + "/" + path
	} else if roots == nil {
		return path, nil
	}
	if roots == nil {
		root, err := os.Readlink(q.proc("root"))
		if err != nil {
			return "", err
		}
		roots = []string{root}
	}
	for _, root := range roots {
		if rest, ok := strings.CutPrefix(path, root+"/"); ok {
			return "/" + rest, nil
		}
	}
	return "", errPass
}

// wants reports whether a call may tell something new.
func (m *marker) wants(q opening, path string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	o, known := m.opened[filepath.Clean(path)]
	switch {
	case m.foreign[path]:
		return false
	case q.appends():
		return !o.Appended
	case q.seeks() && known:
		return !o.Seeks
	}
	return !known && len(m.opened) < maxTouched
}

// mark opens a call's file as the call is about to, and notes it.
func (m *marker) mark(q opening, path string) error {
	m.mu.Lock()
	link, resolve := q.proc("root"), uint64(unix.RESOLVE_IN_ROOT)
	if m.copy != nil {
		link, resolve = m.copy[0], unix.RESOLVE_BENEATH
	}
	m.mu.Unlock()
	root, err := unix.Open(link, openDirPath, 0)
	if err != nil {
		return err
	}
	defer unix.Close(root)
	umask, err := q.umask()
	if err != nil || !m.waits(q.caller) {
		return err
	}
	if err := m.becomeGuest(); err != nil {
		return err
	}
	fd, made, err := q.openBelow(root, resolve, "."+path, q.mode&0o777&^umask)
	switch {
	case errors.Is(err, unix.EXDEV):
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.foreign) < maxForeign {
			m.foreign[path] = true
		}
		return nil
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENOMEM), errors.Is(err, unix.EAGAIN):
		return err
	case err != nil: // the guest's own call will fail likewise
		return nil
	}
	defer unix.Close(fd)
	top, topErr := os.Readlink(ownDescriptor(root))
	real, err := os.Readlink(ownDescriptor(fd))
	if err := errors.Join(topErr, err); err != nil {
		return err
	}
	return m.note(fd, Opened{Path: strings.TrimPrefix(real, top), Made: made, Appended: q.appends(), Seeks: q.seeks()})
}

func ownDescriptor(fd int) string { return fmt.Sprint("/proc/self/fd/", fd) }

func (c caller) umask() (uint32, error) {
	status, err := os.ReadFile(c.proc("status"))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	umask, err := strconv.ParseUint(digits, 8, 32)
	return uint32(umask), err
}

// becomeGuest leaves the calling thread only the guest's rights to files.
func (m *marker) becomeGuest() error {
	if m.uid != 0 {
		if err := errors.Join(unix.Setfsgid(m.gid), unix.Setfsuid(m.uid)); err != nil {
			return err
		}
	}
	return useCapabilities(false)
}

// openBelow opens a regular file for writing, if it lies on root's own mount. It makes the file, with that mode, if the call would.
func (q opening) openBelow(root int, resolve uint64, path string, mode uint32) (fd int, made bool, err error) {
	open := func(flags, mode uint32) (fd int, err error) {
		how := unix.OpenHow{
			Flags: uint64(flags | q.flags&unix.O_NOFOLLOW | unix.O_CLOEXEC), Mode: uint64(mode),
			Resolve: resolve | unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS,
		}
		const tries = 100 // a rename anywhere on the machine interrupts a path that has ".."
		for range tries {
			if fd, err = unix.Openat2(root, path, &how); !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
				break
			}
		}
		return fd, err
	}
	const write = unix.O_WRONLY | unix.O_NONBLOCK | unix.O_NOCTTY
	there, err := open(unix.O_PATH, 0) // opening a FIFO would wake its reader
	if errors.Is(err, unix.ENOENT) && q.flags&unix.O_CREAT != 0 {
		if mode&0o600 != 0o600 { // only the call that makes such a file can open it
			return -1, false, errPass
		}
		if fd, err = open(write|unix.O_CREAT, mode); err == nil {
			_ = unix.Fchmod(fd, mode) // the runner's umask is not the guest's
		}
		return fd, true, err
	} else if err != nil {
		return -1, false, err
	}
	defer unix.Close(there)
	var st unix.Stat_t
	if unix.Fstat(there, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG || q.flags&unix.O_ACCMODE == unix.O_RDONLY {
		return -1, false, errPass
	}
	if st.Size >= largeFile {
		yieldDisk(0)
		yieldThread()
	}
	fd, err = open(write, 0)
	return fd, false, err
}

// note marks a file and tells the daemon, unless it has done so before. It needs m.working.
func (m *marker) note(fd int, o Opened) error {
	st, err := statusOf(fd)
	if err != nil {
		return err
	}
	m.mu.Lock()
	first, known := m.opened[o.Path]
	count := len(m.opened)
	m.mu.Unlock()
	switch {
	case known && o.Seeks && !first.Seeks:
		o = first
		o.Seeks = true
	case known && (first.Appended || !o.Appended):
		return nil
	case known && first.Size != int64(st.Size): // it was written in another way, and only the next O_APPEND needs to know
		first.Appended, first.Seeks = true, true
		m.mu.Lock()
		defer m.mu.Unlock()
		m.opened[o.Path] = first
		return nil
	case known:
		o = first
		o.Appended = true
	default:
		o.Size, o.MTime, o.Born = int64(st.Size), nanoseconds(st.Mtime), nanoseconds(st.Btime)
		o.Mark = firstMark + int64(count)*markSpacing
		if unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, o.Mark, 1) != nil || !o.seemsMarked(fd) {
			o.Mark = 0
		}
		// The mark is no change to the file.
		_ = unix.UtimesNano(ownDescriptor(fd), []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(o.MTime)})
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.page.addOpened(&o) {
		return errors.New("too many files")
	}
	m.opened[o.Path] = o
	return nil
}

func statusOf(fd int) (st unix.Statx_t, err error) {
	return st, unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st)
}

func nanoseconds(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }

// Intact reports whether fd is the file that was opened, and has not been truncated since, and whether its disk can tell.
// fd must not be on an overlay, which hides what that disk is.
func (o Opened) Intact(fd int) (intact, sure bool) {
	st, err := statusOf(fd)
	if err == nil && nanoseconds(st.Btime) != o.Born {
		return false, true
	} else if err != nil || o.Mark == 0 {
		return false, false
	}
	if found, listed := o.findExtent(fd); listed {
		return found, true
	}
	// ZFS accepts the call that makes a mark and does nothing, and its count of blocks may be over the size anyway.
	var disk unix.Statfs_t
	return hasSpareBlock(fd), unix.Fstatfs(fd, &disk) == nil && disk.Type == unix.TMPFS_MAGIC
}

func (o Opened) seemsMarked(fd int) bool {
	found, listed := o.findExtent(fd)
	return found || !listed && hasSpareBlock(fd)
}

// findExtent looks for the mark among a file's extents, if its disk lists those.
func (o Opened) findExtent(fd int) (found, listed bool) {
	// This is struct fiemap. With no room for extents, it counts them.
	query := struct {
		start, length           uint64
		flags, found, room, pad uint32
	}{start: uint64(o.Mark), length: 1}
	const fiemap = 0xc020660b // FS_IOC_FIEMAP
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), fiemap, uintptr(unsafe.Pointer(&query)))
	return errno == 0 && query.found > 0, errno == 0
}

// hasSpareBlock finds the mark on a tmpfs, which lists no extents, but has no blocks besides a file's pages.
func hasSpareBlock(fd int) bool {
	st, err := statusOf(fd)
	page := uint64(os.Getpagesize())
	return err == nil && st.Blocks*512 > (st.Size+page-1)/page*page
}
