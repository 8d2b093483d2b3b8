package pipes

import (
	"os"
	"syscall"
	"unsafe"
)

func splice(to, from *os.File) (n int, err error) {
	err = os.ErrClosed
	control(to, func(out int) {
		control(from, func(in int) {
			var moved int64
			moved, err = syscall.Splice(in, nil, out, nil, 4*Chunk, 0)
			n = max(int(moved), 0)
		})
	})
	return n, err
}

// Widen lets a busy pipe hold several chunks, if it is a pipe and the kernel agrees.
func Widen(pipe *os.File) {
	control(pipe, func(fd int) { _, _, _ = syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_SETPIPE_SZ, 4*Chunk) })
}

// Unread returns how much a pipe holds.
func Unread(pipe *os.File) int {
	var n int32
	ioctl(pipe, syscall.TIOCINQ, unsafe.Pointer(&n))
	return int(n)
}

// Resize sets a terminal's size.
func Resize(terminal *os.File, rows, cols uint16) {
	ioctl(terminal, syscall.TIOCSWINSZ, unsafe.Pointer(&[4]uint16{rows, cols}))
}

func ioctl(f *os.File, request uintptr, value unsafe.Pointer) {
	control(f, func(fd int) { _, _, _ = syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), request, uintptr(value)) })
}
