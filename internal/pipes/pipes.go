// Package pipes moves a task's streams in large pieces when they are busy, and
// at once when they are not.
package pipes

import (
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Chunk is the most that Reader returns at once.
const Chunk = 256 << 10

const (
	// A stream is busy once this much has come with no pause longer than lull.
	busyBytes = 64 << 10
	lull      = 20 * time.Millisecond
	// fill is how long a busy stream's writer is left to fill the pipe.
	fill = time.Millisecond
)

// Reader reads a pipe. Programs write a few kilobytes at a time, and a frame
// for each would cost several times what the bytes do.
type Reader struct {
	From *os.File

	buffer []byte
	burst  int // bytes since the last pause
	last   time.Time
	short  bool // the last read emptied the pipe
}

// Next returns the next bytes, which are good until it is called again.
func (r *Reader) Next() ([]byte, error) {
	switch {
	case r.buffer == nil:
		r.buffer = make([]byte, 4<<10) // most tasks say little
	case len(r.buffer) < Chunk && !r.short:
		r.buffer = make([]byte, Chunk)
		Widen(r.From)
	case r.short && r.burst >= busyBytes:
		time.Sleep(fill)
	}
	n, err := r.From.Read(r.buffer)
	now := time.Now()
	if now.Sub(r.last) > lull {
		r.burst = 0
	}
	r.burst, r.last, r.short = r.burst+n, now, n < len(r.buffer)
	if n == 0 && err == nil {
		err = io.ErrNoProgress
	}
	return r.buffer[:n], err
}

// Quiet returns a pipe whose reading end blocks, since Go's poller would wake
// at every write. A read in progress outlasts Close, until the next write.
func Quiet() (r, w *os.File, err error) {
	fds, err := pipe()
	if err != nil {
		return nil, nil, os.NewSyscallError("pipe", err)
	}
	return os.NewFile(uintptr(fds[0]), "|0"), os.NewFile(uintptr(fds[1]), "|1"), nil
}

// control keeps f pollable, which f.Fd would not. Its users can do without a
// file that is closed.
func control(f *os.File, do func(fd int)) {
	if conn, err := f.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { do(int(fd)) })
	}
}

// Resize sets a terminal's size.
func Resize(terminal *os.File, rows, cols uint16) {
	control(terminal, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: cols}) })
}
