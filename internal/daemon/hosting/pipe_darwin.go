package hosting

import "os"

// A Mac takes no guests, so it never has a task's pipes.

func widen(*os.File)                  {}
func unread(*os.File) int             { return 0 }
func resize(*os.File, uint16, uint16) {}
