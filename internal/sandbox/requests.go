//go:build linux

package sandbox

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/sandbox/runner"
)

const (
	maxRequestBytes = 1 << 10
	maxRequests     = 64
)

// inbox is the daemon's end of the FIFO that ControlVariable names.
type inbox struct {
	mu       sync.Mutex
	open     bool
	fd       int
	unread   []byte
	overlong bool // the start of the line in unread was dropped
}

func makeFIFO(path string, mode uint32) error {
	err := unix.Mkfifo(path, 0o600)
	if err == nil {
		err = unix.Chmod(path, mode)
	}
	return pathError("make the FIFO", path, err)
}

func (in *inbox) create(path string) (err error) {
	if err := makeFIFO(path, 0o622); err != nil {
		return err
	}
	in.fd, err = unix.Open(path, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0) // for writing too, so that there is never an end of file
	in.open = err == nil
	return pathError("open the FIFO", path, err)
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.open {
		in.open = false
		_ = unix.Close(in.fd)
	}
}

// fill needs in.mu. It reports whether there was anything to read.
func (in *inbox) fill() bool {
	if !in.open {
		return false
	}
	in.unread = slices.Grow(in.unread, maxRequestBytes)
	n, _ := unix.Read(in.fd, in.unread[len(in.unread):len(in.unread)+maxRequestBytes])
	in.unread = in.unread[:len(in.unread)+max(n, 0)]
	return n > 0
}

// clear discards unread requests. No task may be running.
func (in *inbox) clear() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for more := true; more; more = in.fill() {
		in.unread, in.overlong = in.unread[:0], false
	}
}

// Requests returns the whole lines that the running or last task has written
// to its ControlVariable since the last call: at most 64, with the rest left
// for the next call. Lines longer than 1 KiB are dropped. It doesn't block.
func (r *Runner) Requests() (lines []string) {
	in := &r.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	for reads := 0; len(lines) < maxRequests && reads <= 2*maxRequests; {
		line, rest, whole := bytes.Cut(in.unread, []byte("\n"))
		in.overlong = in.overlong || len(line) > maxRequestBytes
		if whole {
			if !in.overlong {
				lines = append(lines, string(line))
			}
			in.unread, in.overlong = rest, false
			continue
		}
		if in.overlong {
			in.unread = in.unread[:0]
		}
		reads++
		if !in.fill() {
			break
		}
	}
	return lines
}

func (h *helper) inboxPath() string { return h.sandbox.path(h.dir + "/" + runner.InboxFile) }

// withControl gives a copy of env that has the ControlVariable.
func (h *helper) withControl(env []string) []string {
	const prefix = ControlVariable + "="
	path := runner.InboxDevice
	if h.sandbox.tier == Basic {
		path = h.inboxPath()
	}
	env = append(make([]string, 0, len(env)+1), env...)
	return append(slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, prefix) }), prefix+path)
}
