package pipes

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func splice(_, _ *os.File) (int, error) { return 0, errors.ErrUnsupported }

// Widen does nothing: a Mac's pipes grow by themselves.
func Widen(*os.File) {}

// Unread is for a task's own pipes, and a Mac takes no guests.
func Unread(*os.File) int { return 0 }

// Resize sets a terminal's size.
func Resize(terminal *os.File, rows, cols uint16) {
	control(terminal, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols}) })
}
