package attach

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

func isTerminal(fd int) bool { return term.IsTerminal(fd) }

func terminalSize(fd int) (rows, cols uint16, err error) {
	width, height, err := term.GetSize(fd)
	return uint16(height), uint16(width), err
}

func foregroundGroup(fd int) (int, error) { return unix.IoctlGetInt(fd, unix.TIOCGPGRP) }

func makeRaw(fd int) (restore func()) {
	saved, err := term.MakeRaw(fd)
	if err != nil {
		return nil
	}
	return func() { _ = term.Restore(fd, saved) } // fails only if the terminal is gone
}

func readable(fd int, timeout time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
	return n > 0
}

func leadsSession() bool {
	session, _ := unix.Getsid(0)
	return session == os.Getpid()
}
