package pipes

import (
	"errors"
	"os"
)

// A Mac takes no guests, so it never has a task's own pipes.
func pipe() (fds [2]int, err error) { return fds, errors.ErrUnsupported }

// Widen does nothing: a Mac's pipes grow by themselves.
func Widen(*os.File) {}

// Unread is for a task's own pipes.
func Unread(*os.File) int { return 0 }
