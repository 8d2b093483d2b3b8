//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/sandbox/runner"
)

// Snapshot visits what the running task has changed so far, as Changes would.
// The task is frozen meanwhile, so visit must read each file before it
// returns. The error is ErrWriting if a file at or below path is open for
// writing, unless path is empty. A task that has just ended will do too.
func (r *Runner) Snapshot(ctx context.Context, path string, visit func(Change) error) error {
	r.wish(func(f *freezer) { f.snapshots++ })
	defer r.wish(func(f *freezer) { f.snapshots-- })
	if err := r.AwaitFrozen(ctx); err != nil {
		return err
	}
	err := poll(ctx, func() (bool, error) {
		r.files.Lock()
		if r.closed.Load() || r.filesReady() {
			return true, nil // and keep the lock
		}
		r.files.Unlock()
		return false, nil
	})
	if err != nil {
		return err
	}
	defer r.files.Unlock()
	if r.closed.Load() {
		return errClosed
	}
	found := r.last
	if found == nil {
		found = r.newScan()
		found.unlocked = map[string]uint32{}
		defer found.relock()
		found.walk()
	}
	if found.err != nil {
		return fmt.Errorf("collect the task's changes: %w", found.err)
	}
	if err := found.checkWriters(path); err != nil {
		return err
	}
	for _, c := range found.changes {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := visit(c); err != nil {
			return err
		}
	}
	// A signal doesn't hold a task as surely as a cgroup does.
	return found.checkWriters(path)
}

// WritableMappings returns a test for whether the task may have a file mapped for writing now. It goes by the last part of the path.
func (r *Runner) WritableMappings() (mayHave func(path string) bool) {
	names, unsure := map[string]bool{}, false
	for _, p := range r.guests() {
		maps, err := os.ReadFile(procFile(p.pid, "maps"))
		unsure = unsure || err != nil
		for line := range strings.Lines(string(maps)) {
			if _, rest, _ := strings.Cut(line, " "); len(rest) > 4 && rest[1] == 'w' && rest[3] == 's' {
				names[filepath.Base(strings.TrimSuffix(rest, "\n"))] = true
			}
		}
	}
	return func(path string) bool {
		return unsure || names[strings.ReplaceAll(filepath.Base(path), "\n", `\012`)]
	}
}

// filesReady is false while the runner still clears the last task's files away. It needs r.files.
func (r *Runner) filesReady() bool { return r.page.Get(runner.Ready) == r.seq }

// checkWriters asks for a read lease on each file, which the kernel refuses
// while anyone has it open or mapped for writing, under whatever name.
func (s *scan) checkWriters(path string) error {
	if path == "" {
		return nil
	}
	err := s.walkWritten(s.resolve(path), func(path string, st *unix.Stat_t) error {
		if st.Mode&unix.S_IFMT != unix.S_IFREG {
			return nil
		}
		f, err := s.openOutput(s.root + path)
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); errors.Is(err, unix.EAGAIN) {
			return fmt.Errorf("%s: %w", path, ErrWriting)
		} else if err != nil {
			return fmt.Errorf("tell whether %s is being written: %w; the state directory needs a disk with leases (fs.leases-enable)", path, err)
		}
		// Closing is not enough, if the daemon has just forked.
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
		return os.NewSyscallError("end a lease", err)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
