// Package resident keeps a process that is idle small.
package resident

import (
	"runtime"
	"runtime/debug"
)

// Trim gives back the memory that starting or working has left behind.
func Trim() {
	runtime.GC() // pooled buffers outlast one collection
	debug.FreeOSMemory()
	UnmapProgram()
}
