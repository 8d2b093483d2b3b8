package pipes

import (
	"os"

	"golang.org/x/sys/unix"
)

func splice(to, from *os.File) (n int, err error) {
	err = os.ErrClosed
	control(to, func(out int) {
		control(from, func(in int) {
			var moved int64
			moved, err = unix.Splice(in, nil, out, nil, 4*Chunk, 0)
			n = max(int(moved), 0)
		})
	})
	return n, err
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
