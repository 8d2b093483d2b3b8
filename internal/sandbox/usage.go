//go:build linux

package sandbox

import (
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/lullpool/lull/internal/sandbox/runner"
)

// Usage may be called at any time. Its Memory is at most 100 ms old, as a rule.
func (r *Runner) Usage() (u Usage) {
	if p := r.current.Load(); p != nil && !r.closed.Load() {
		r.sampleCPU()
		u.Memory = p.held.Load()
	}
	u.CPU = r.cpu.sinceClaim()
	return u
}

// DiskBytes returns how much the runner's tasks have read from disks and written to them.
func (r *Runner) DiskBytes() (bytes int64) {
	for _, pid := range append(runner.Descendants(r.process.Pid), r.process.Pid) { // each counts the children that it has waited for
		bytes += sum(readText(procFile(pid, "io")), "read_bytes:", "write_bytes:")
	}
	return bytes
}

const mostScratchEntries = 200_000

// Scratch returns how much disk the runner's own files take: all that its task
// has written, also to a --cache, and in the basic tier its inputs. It walks them,
// so it is slow. It may be called at any time.
func (r *Runner) Scratch() (bytes int64) {
	return diskUse(r.sandbox.path(r.dir), mostScratchEntries, nil) + r.cacheGrowth()
}

// diskUse adds up the blocks of the first so many entries below root, or with 0 of
// all. unlock, if not nil, is given each directory that its owner may not list.
func diskUse(root string, most int, unlock func(dir string)) (bytes int64) {
	entries := 0
	linked := map[uint64]bool{}
	// Files come and go meanwhile, so errors only leave something uncounted.
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		entries++
		if entries == most {
			return fs.SkipAll
		}
		if err != nil {
			return nil
		}
		info, err := entry.Info()
		if err != nil {
			return nil
		}
		st := info.Sys().(*syscall.Stat_t)
		if info.IsDir() && info.Mode()&0o500 != 0o500 && unlock != nil {
			unlock(path)
		}
		if !linked[st.Ino] {
			bytes += st.Blocks * 512
		}
		if st.Nlink > 1 && !info.IsDir() {
			linked[st.Ino] = true
		}
		return nil
	})
	return bytes
}
