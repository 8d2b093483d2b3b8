package enroll

import (
	"os"

	"golang.org/x/sys/unix"
)

// hideTyping turns a terminal's echo off. term.ReadPassword does that only as it starts to read,
// which is after the prompt, and can't turn it on again when Ctrl-C cuts the reading short.
func hideTyping(tty *os.File) (restore func(), err error) {
	fd := int(tty.Fd())
	before, err := unix.IoctlGetTermios(fd, getTermios)
	if err != nil {
		return nil, err
	}
	hidden := *before
	hidden.Lflag &^= unix.ECHO
	return func() { _ = unix.IoctlSetTermios(fd, setTermios, before) }, unix.IoctlSetTermios(fd, setTermios, &hidden)
}
