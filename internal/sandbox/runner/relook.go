//go:build linux

package runner

import (
	"time"

	"golang.org/x/sys/unix"
)

// relookEvery is how long a task that relooks goes by a miss.
const relookEvery = 2 * time.Second

// keepRelooking makes the overlay forget its misses now and then, until stop is called. By itself it never
// asks its layers for such a name again.
func (r *runner) keepRelooking() (stop func()) {
	done, ticker := make(chan struct{}), time.NewTicker(relookEvery)
	go func() {
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				_ = r.privileged(r.mounts.dropUnusedNames) // at worst a miss lasts, as it does for other tasks
			}
		}
	}()
	return func() { close(done) }
}

// relook makes the overlay forget its misses now, and says so to a socket, which it closes.
func (r *runner) relook(done int) {
	defer unix.Close(done)
	if r.privileged(r.mounts.dropUnusedNames) == nil {
		_ = unix.Send(done, []byte{1}, unix.MSG_NOSIGNAL)
	}
}

// dropUnusedNames configures the overlay again as it is, on which the kernel empties its cache of names.
func (m *mounts) dropUnusedNames() error {
	fs, err := unix.Fspick(unix.AT_FDCWD, m.stage+"/root", unix.FSPICK_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(fs)
	return unix.FsconfigReconfigure(fs)
}
