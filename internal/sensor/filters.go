package sensor

import (
	"fmt"
	"os"
)

// Filters returns, for each pipe that is some process's stdin, the pipes that are the stdout of those, all by inode.
// It is empty where there is no /proc.
func Filters() map[uint64][]uint64 {
	pipe := func(path string) (inode uint64) {
		target, _ := os.Readlink(path) // it may have ended, or be another user's
		_, _ = fmt.Sscanf(target, "pipe:[%d]", &inode)
		return inode
	}
	next := map[uint64][]uint64{}
	processes, _ := os.ReadDir("/proc")
	for _, p := range processes {
		if in := pipe("/proc/" + p.Name() + "/fd/0"); in != 0 {
			if out := pipe("/proc/" + p.Name() + "/fd/1"); out != 0 {
				next[in] = append(next[in], out)
			}
		}
	}
	return next
}
