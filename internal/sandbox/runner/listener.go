//go:build linux

package runner

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// listener is where the seccomp filter sends the calls that the runner takes part in. A caller waits for its answer.
type listener int

// notification is struct seccomp_notif.
type notification struct {
	id         uint64
	pid, flags uint32
	call, arch uint32
	_          uint64
	args       [6]uint64
}

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	error int32
	flags uint32
}

// errPass leaves a call to the kernel.
var errPass = errors.New("not for the runner")

// caller is a guest's thread that waits in a call.
type caller struct {
	id  uint64 // of the call
	pid int
}

// guestPath is an argument of a call.
type guestPath struct {
	dirfd   int32 // the guest's
	address uint64
}

// listen takes calls for good. Until it has taken one, a signal can on most kernels make that
// fail with EINTR, so whatever may be slow is left to other threads.
func (r *runner) listen(l listener) {
	runtime.LockOSThread()
	// From Linux 6.6 this thread then runs on the guest's CPU, ahead of the guest.
	_ = unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	for {
		var n notification
		switch {
		case l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&n)) != nil: // this thread or the caller was interrupted
		case n.call == unix.SYS_OPENAT || n.call == sysOpen:
			r.marker.take(n.opening())
		default:
			r.renamer.take(n.request())
		}
	}
}

func (l listener) ioctl(op uintptr, arg unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), op, uintptr(arg)); errno != 0 {
		return errno
	}
	return nil
}

// waits reports whether a call has yet to be answered. That also proves that its pid was not another's.
func (l listener) waits(c caller) bool {
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == nil
}

func (l listener) answer(c caller, err error) {
	r := response{id: c.id}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		r.error = -int32(errno)
	} else if err != nil {
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // fails if the caller was killed
}

// read gets a path from the guest's memory, and the link in /proc to the directory that it starts from.
func (c caller) read(p guestPath) (start, path string, err error) {
	buf := make([]byte, unix.PathMax)
	local := unix.Iovec{Base: &buf[0]}
	local.SetLen(len(buf))
	// The second page, if any, is left alone unless the path goes on there.
	size := min(len(buf), os.Getpagesize()-int(p.address%uint64(os.Getpagesize())))
	end := -1
	for _, size := range []int{size, len(buf)} {
		n, err := unix.ProcessVMReadv(c.pid, []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(p.address), Len: size}}, 0)
		if err != nil {
			return "", "", err
		}
		if end = bytes.IndexByte(buf[:n], 0); end >= 0 {
			break
		}
	}
	link := "cwd"
	switch {
	case end < 0:
		return "", "", unix.ENAMETOOLONG
	case buf[0] == '/':
		link = "root"
	case p.dirfd != unix.AT_FDCWD:
		link = fmt.Sprint("fd/", p.dirfd)
	}
	return c.proc(link), string(buf[:end]), nil
}

func (c caller) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", c.pid, name) }
