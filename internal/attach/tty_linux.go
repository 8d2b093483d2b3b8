package attach

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

// These stand in for golang.org/x/term and x/sys, which this package can't import.

func ioctl[T any](fd int, request uintptr, value *T) error {
	if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(value))); errno != 0 {
		return errno
	}
	return nil
}

func isTerminal(fd int) bool { return ioctl(fd, syscall.TCGETS, new(syscall.Termios)) == nil }

func terminalSize(fd int) (rows, cols uint16, err error) {
	var size [4]uint16
	err = ioctl(fd, syscall.TIOCGWINSZ, &size)
	return size[0], size[1], err
}

func foregroundGroup(fd int) (int, error) {
	var group int32
	err := ioctl(fd, syscall.TIOCGPGRP, &group)
	return int(group), err
}

// makeRaw does what cfmakeraw(3) does, and returns how to undo it; nil if fd is no terminal.
func makeRaw(fd int) (restore func()) {
	var saved syscall.Termios
	if ioctl(fd, syscall.TCGETS, &saved) != nil {
		return nil
	}
	raw := saved
	raw.Iflag &^= syscall.IGNBRK | syscall.BRKINT | syscall.PARMRK | syscall.ISTRIP | syscall.INLCR | syscall.IGNCR | syscall.ICRNL | syscall.IXON
	raw.Oflag &^= syscall.OPOST
	raw.Lflag &^= syscall.ECHO | syscall.ECHONL | syscall.ICANON | syscall.ISIG | syscall.IEXTEN
	raw.Cflag = raw.Cflag&^(syscall.CSIZE|syscall.PARENB) | syscall.CS8
	raw.Cc[syscall.VMIN], raw.Cc[syscall.VTIME] = 1, 0
	if ioctl(fd, syscall.TCSETS, &raw) != nil {
		return nil
	}
	return func() { _ = ioctl(fd, syscall.TCSETS, &saved) } // fails only if the terminal is gone
}

// readable waits until a read of fd would not block. A negative timeout is none.
func readable(fd int, timeout time.Duration) bool {
	const pollIn = 1
	poll := struct {
		fd              int32
		events, revents int16
	}{fd: int32(fd), events: pollIn}
	var limit *syscall.Timespec
	if timeout >= 0 {
		limit = new(syscall.NsecToTimespec(timeout.Nanoseconds()))
	}
	n, _, errno := syscall.Syscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(limit)), 0, 0, 0)
	return errno == 0 && n > 0
}

func leadsSession() bool {
	session, _, _ := syscall.RawSyscall(syscall.SYS_GETSID, 0, 0, 0)
	return int(session) == os.Getpid()
}
