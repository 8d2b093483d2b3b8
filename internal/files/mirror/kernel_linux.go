package mirror

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/wire/filespb"
)

// The tree is mounted twice. The first mount is the overlay's lower layer. The second has the system's
// directories, read-only and with no requests to open a file, which are most of what a warm task would send.
const (
	lowerMount = iota
	systemMount
	mounts
)

// forever is how long the kernel may keep what it is told.
const forever = 10_000 * 24 * time.Hour

// Mounts are what a runner has mounted for a Mirror. Serve takes the descriptors over.
type Mounts struct {
	Lower, System int // of /dev/fuse
	Proc          int // the runner's /proc
	UID, GID      uint32
	// Foreign says that files which the user can't write may belong to root, so that the guest can't either.
	Foreign bool
}

// kernel is a Mirror's connections. They are set once, by Serve.
type kernel struct {
	servers [mounts]*fuse.Server
	proc    *os.File
}

// Serve answers the kernel until the runner has gone.
func (m *Mirror) Serve(on Mounts) (err error) {
	m.proc = os.NewFile(uintptr(on.Proc), "the runner's /proc")
	for i, fd := range [mounts]int{on.Lower, on.System} {
		fs := &fileSystem{RawFileSystem: fuse.NewDefaultRawFileSystem(), m: m, on: on, mount: i, listings: map[uint64][]*node{}}
		server, failure := fuse.NewServer(fs, "/dev/fd/"+strconv.Itoa(fd), &fuse.MountOptions{
			MaxBackground: 64, DisableXAttrs: true, DisableReadDirPlus: true, DisableSplice: true, EnableSymlinkCaching: true,
			ExplicitDataCacheControl: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH, Logger: log.New(io.Discard, "", 0),
			PanicHandler: func(cause any) fuse.Status { panic(cause) }, // an error in its place would pass for the task's own
		})
		if failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		m.servers[i] = server
		go server.Serve()
	}
	return err
}

// Close ends all waits. The runner must be on its way out.
func (m *Mirror) Close() {
	m.Abort()
	_ = m.proc.Close() // may be nil
}

func (k *kernel) takeBack(undo *undoing) {
	for _, server := range k.servers {
		if server == nil {
			continue
		}
		// Each fails if that mount has never seen the path.
		for _, e := range undo.entries {
			_ = server.EntryNotify(uint64(e.dir), e.name)
		}
		for _, id := range undo.inodes {
			_ = server.InodeNotify(uint64(id), -1, 0)
		}
	}
}

// readProc returns one of a thread's files in /proc, or "".
func (k *kernel) readProc(pid uint32, name string) string {
	raw, err := k.proc.SyscallConn()
	var text []byte
	if err == nil {
		_ = raw.Control(func(proc uintptr) { // fails only once closed
			if fd, err := unix.Openat(int(proc), fmt.Sprint(pid, "/", name), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
				f := os.NewFile(uintptr(fd), name)
				text, _ = io.ReadAll(f)
				f.Close()
			}
		})
	}
	return string(text)
}

// dying reports whether a thread has been killed. The kernel marks any fatal signal as a SIGKILL.
func (k *kernel) dying(pid uint32) bool {
	status := k.readProc(pid, "status")
	for line := range strings.Lines(status) {
		if name, mask, _ := strings.Cut(line, ":"); name == "SigPnd" || name == "ShdPnd" {
			if bits, _ := strconv.ParseUint(strings.TrimSpace(mask), 16, 64); bits&(1<<(unix.SIGKILL-1)) != 0 {
				return true
			}
		}
	}
	return len(status) == 0
}

// fileSystem is one mount.
type fileSystem struct {
	fuse.RawFileSystem
	m     *Mirror
	on    Mounts
	mount int

	mu       sync.Mutex
	listings map[uint64][]*node // of the directories that are open
	handles  uint64
}

func (fs *fileSystem) String() string { return "lull" }

func (fs *fileSystem) node(id uint64) *node {
	fs.m.mu.Lock()
	defer fs.m.mu.Unlock()
	return fs.m.nodes[id-1]
}

func statusOf(err error) fuse.Status {
	errno, _ := errors.AsType[unix.Errno](err)
	return fuse.Status(errno)
}

func (fs *fileSystem) describe(n *node, out *fuse.Attr) {
	fs.m.mu.Lock()
	defer fs.m.mu.Unlock()
	*out = fuse.Attr{Ino: uint64(n.id), Size: uint64(n.size), Blocks: uint64(n.size+511) / 512, Mode: n.mode, Nlink: 1, Blksize: 4096}
	when := unix.NsecToTimespec(n.mtime)
	out.Atime, out.Mtime, out.Ctime = uint64(when.Sec), uint64(when.Sec), uint64(when.Sec)
	out.Atimensec, out.Mtimensec, out.Ctimensec = uint32(when.Nsec), uint32(when.Nsec), uint32(when.Nsec)
	if n.access == uint8(filespb.Access_UNREADABLE) {
		out.Mode &^= 0o555
	}
	if open := n.mode>>6&0o5 == n.mode&0o5; !fs.on.Foreign || n.flags&readOnly == 0 || !open {
		out.Uid, out.Gid = fs.on.UID, fs.on.GID
	}
}

func (fs *fileSystem) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	dir := fs.node(in.NodeId)
	n, err := fs.m.lookup(request{interrupted: cancel, pid: in.Pid}, dir, name)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return statusOf(err)
	}
	out.SetEntryTimeout(forever) // with no node, of the miss
	if n != nil {
		out.NodeId = uint64(n.id)
		out.SetAttrTimeout(forever)
		fs.describe(n, &out.Attr)
		return fuse.OK
	}
	fs.m.mu.Lock()
	defer fs.m.mu.Unlock()
	if fs.m.wrote != nil && fs.m.relooks(userfs.Child(dir.path(), name)) {
		out.SetEntryTimeout(listingLife)
	}
	return fuse.OK
}

func (fs *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.SetTimeout(forever)
	fs.describe(fs.node(in.NodeId), &out.Attr)
	return fuse.OK
}

func (fs *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) ([]byte, fuse.Status) {
	n := fs.node(in.NodeId)
	fs.m.mu.Lock()
	defer fs.m.mu.Unlock()
	return []byte(n.content.target), fuse.OK
}

func (fs *fileSystem) Open(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if fs.mount == systemMount {
		return fuse.ENOSYS // and the kernel asks no more
	}
	n := fs.node(in.NodeId)
	if err := fs.m.open(request{interrupted: cancel, pid: in.Pid}, n); err != nil {
		_ = fs.m.servers[fs.mount].InodeNotify(in.NodeId, -1, 0) // its attributes may be of another version
		return statusOf(err)
	}
	fs.m.mu.Lock()
	defer fs.m.mu.Unlock()
	fs.m.opened[n]++
	out.OpenFlags = fuse.FOPEN_NOFLUSH
	if c := spanOf(n, 0, 0).content; c.cached[fs.mount] {
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	} else {
		c.cached[fs.mount] = true
	}
	return fuse.OK
}

// Release comes once a file is neither open nor mapped.
func (fs *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	n := fs.node(in.NodeId)
	fs.m.mu.Lock()
	defer fs.m.mu.Unlock()
	if fs.m.opened[n]--; fs.m.opened[n] <= 0 {
		delete(fs.m.opened, n)
	}
}

// Flush tells the kernel not to send it at each close.
func (fs *fileSystem) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

func (fs *fileSystem) Read(cancel <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	n, err := fs.m.readAt(request{interrupted: cancel, pid: in.Pid}, fs.node(in.NodeId), buf[:min(len(buf), int(in.Size))], int64(in.Offset))
	return fuse.ReadResultData(buf[:n]), statusOf(err)
}

func (fs *fileSystem) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.handles++
	out.Fh, out.OpenFlags = fs.handles, fuse.FOPEN_CACHE_DIR
	if fs.m.listedBy(fs.mount, fs.node(in.NodeId)) {
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	}
	return fuse.OK
}

// ReadDir does the listing, since many programs open a directory only to work in it.
func (fs *fileSystem) ReadDir(cancel <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	dir := fs.node(in.NodeId)
	fs.mu.Lock()
	entries := fs.listings[in.Fh]
	fs.mu.Unlock()
	if entries == nil {
		var err error
		if entries, err = fs.m.list(request{interrupted: cancel, pid: in.Pid, mount: fs.mount}, dir); err != nil {
			return statusOf(err)
		}
		fs.mu.Lock()
		fs.listings[in.Fh] = entries
		fs.mu.Unlock()
	}
	fs.m.mu.Lock()
	defer fs.m.mu.Unlock()
	for i := in.Offset; i < uint64(len(entries))+2; i++ {
		e := fuse.DirEntry{Name: ".."[:i%2+1], Mode: unix.S_IFDIR, Ino: uint64(dir.id), Off: i + 1}
		if i == 1 && dir.parent != nil {
			e.Ino = uint64(dir.parent.id)
		} else if i >= 2 {
			n := entries[i-2]
			e.Name, e.Mode, e.Ino = n.name, n.mode, uint64(n.id)
		}
		if !out.AddDirEntry(e) {
			break
		}
	}
	return fuse.OK
}

func (fs *fileSystem) ReleaseDir(in *fuse.ReleaseIn) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	delete(fs.listings, in.Fh)
}

func (fs *fileSystem) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	*out = fuse.StatfsOut{Bsize: 4096, Frsize: 4096, NameLen: 255}
	return fuse.OK
}
