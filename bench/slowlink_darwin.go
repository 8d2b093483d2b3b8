package main

import (
	"os"
	"sync/atomic"
)

func (*pool) tun(string, string) *os.File { panic("a slow link needs Linux") }

func carry(_, _ *os.File, _ *atomic.Int64) {}

func (*pool) slowLink(*atomic.Int64) (enter [2][]string, cut func()) {
	panic("a slow link needs Linux")
}
