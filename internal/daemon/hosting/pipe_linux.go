package hosting

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/wire"
)

// control keeps f pollable, which f.Fd would not. Its users can do without a
// file that is closed.
func control(f *os.File, do func(fd int)) {
	if conn, err := f.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { do(int(fd)) })
	}
}

// widen lets a busy pipe hold several frames, if the kernel agrees.
func widen(pipe *os.File) {
	control(pipe, func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, 4*wire.Chunk) })
}

func unread(pipe *os.File) (n int) {
	control(pipe, func(fd int) { n, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	return n
}

func resize(terminal *os.File, rows, cols uint16) {
	control(terminal, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols}) })
}
