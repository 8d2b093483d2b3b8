package pipes

import (
	"errors"
	"os"
)

func splice(_, _ *os.File) (int, error) { return 0, errors.ErrUnsupported }

// Widen does nothing: a Mac's pipes grow by themselves.
func Widen(*os.File) {}

// Unread is for a task's own pipes, and a Mac takes no guests.
func Unread(*os.File) int { return 0 }
