package pipes

import (
	"os"

	"golang.org/x/sys/unix"
)

func pipe() (fds [2]int, err error) {
	err = unix.Pipe2(fds[:], unix.O_CLOEXEC)
	return fds, err
}

// Widen lets a busy pipe hold several chunks, if it is a pipe and the kernel agrees.
func Widen(pipe *os.File) {
	control(pipe, func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 4*Chunk) })
}

// Unread returns how much a pipe holds.
func Unread(pipe *os.File) (n int) {
	control(pipe, func(fd int) { n, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	return n
}
