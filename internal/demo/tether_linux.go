package demo

import "syscall"

// tethered keeps Ctrl-C from a node, so that the demo stops it, and ends it if the demo is killed.
func tethered() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
