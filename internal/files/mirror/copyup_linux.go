package mirror

import (
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// Before a task first changes a file, the overlay copies it to the upper layer, and begins by seeking
// the start of its data. It copies no data for O_TRUNC, nor for a file that takes another's place.
// So that request tells an addition from a rewrite, and costs nothing to a task that makes neither.

// Lseek notes a copy-up. The files have no holes.
func (fs *fileSystem) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	n := fs.node(in.NodeId)
	how, copying := model.Unsaid, false
	if fs.mount == lowerMount && in.Whence == unix.SEEK_DATA && in.Offset == 0 {
		how, copying = fs.m.copiesFor(in.Pid)
	}
	fs.m.mu.Lock()
	defer fs.m.mu.Unlock()
	if copying {
		fs.m.copiedUp[n.path()] = how
	}
	switch {
	case in.Offset >= uint64(n.size):
		return fuse.Status(unix.ENXIO)
	case in.Whence == unix.SEEK_HOLE:
		out.Offset = uint64(n.size)
	default:
		out.Offset = in.Offset
	}
	return fuse.OK
}

// sysOpen is open(2) on amd64. On arm64 there is only openat.
const sysOpen = 2

// copiesFor tells from the system call that a thread waits in whether it is copying a file up, and for what.
func (k *kernel) copiesFor(pid uint32) (how model.Writing, copying bool) {
	const tries, pause = 200, 100 * time.Microsecond
	call := strings.Fields(k.readProc(pid, "syscall"))   // its number, and then its arguments
	for try := 0; len(call) == 1 && try < tries; try++ { // "running": it has yet to fall asleep
		time.Sleep(pause)
		call = strings.Fields(k.readProc(pid, "syscall"))
	}
	if len(call) < 4 { // the kernel may keep that to itself, and then the copy is all that is known
		return model.Unsaid, true
	}
	var flags uint64
	switch number, _ := strconv.Atoi(call[0]); {
	case number == unix.SYS_LSEEK:
		return model.Unsaid, false
	case number == unix.SYS_OPENAT:
		flags, _ = strconv.ParseUint(call[3], 0, 64)
	case number == sysOpen && runtime.GOARCH == "amd64":
		flags, _ = strconv.ParseUint(call[2], 0, 64)
	}
	if flags&unix.O_APPEND != 0 {
		return model.Appended, true
	}
	return model.Unsure, true // touch or chmod, say, after which it may do either
}
