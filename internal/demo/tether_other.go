//go:build !linux

package demo

import "syscall"

func tethered() *syscall.SysProcAttr { return nil }
