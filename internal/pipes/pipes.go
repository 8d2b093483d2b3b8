// Package pipes moves a task's streams in large pieces when they are busy, and
// at once when they are not. Like package attach, which uses it, it must not import unicode on Linux.
package pipes

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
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

// pace gathers a busy stream. Programs write a few kilobytes at a time, and
// passing each write on would cost several times what its bytes do.
type pace struct {
	burst int // bytes since the last pause
	last  time.Time
	short bool // the last read found little
	wide  bool
}

func (p *pace) before(pipes ...*os.File) {
	if p.burst < busyBytes {
		return
	}
	if !p.wide {
		for _, pipe := range pipes {
			Widen(pipe)
		}
	}
	p.wide = true
	if p.short {
		time.Sleep(fill)
	}
}

func (p *pace) after(n, asked int) {
	now := time.Now()
	if now.Sub(p.last) > lull {
		p.burst = 0
	}
	p.burst, p.last, p.short = p.burst+n, now, n < asked/2
}

// Reader reads a pipe.
type Reader struct {
	From *os.File

	buffer []byte
	pace   pace
}

// Next returns the next bytes, which are good until it is called again.
func (r *Reader) Next() ([]byte, error) {
	if r.buffer == nil {
		r.buffer = make([]byte, 4<<10) // most tasks say little
	} else if len(r.buffer) < Chunk && !r.pace.short {
		r.buffer = make([]byte, Chunk)
	}
	r.pace.before(r.From)
	n, err := r.From.Read(r.buffer)
	r.pace.after(n, len(r.buffer))
	return r.buffer[:n], err
}

// Copy copies until from ends. ready, if not nil, is called before each read.
func Copy(to, from *os.File, ready func()) error {
	reader := Reader{From: from}
	// Only between pipes: splicing to a file isn't atomic with other writers to it.
	for direct := isPipe(to) && isPipe(from); ; {
		if ready != nil {
			ready()
		}
		if direct {
			reader.pace.before(from, to)
			n, err := splice(to, from)
			reader.pace.after(n, Chunk)
			if n == 0 && err == nil {
				return nil
			}
			direct = err == nil // reading and writing will name the fault, if it is one
			continue
		}
		data, err := reader.Next()
		if len(data) > 0 {
			if _, err := to.Write(data); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// AwaitRoom gives a wide pipe's reader a moment to make room for a chunk. The
// writer of a full pipe is woken by every small read.
func AwaitRoom(pipe *os.File) {
	for try := 0; try < 4 && Unread(pipe) > 2*Chunk; try++ {
		time.Sleep(fill)
	}
}

func isPipe(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// Quiet returns a pipe whose ends block, since Go's poller would wake at every
// write. A read in progress outlasts Close, until the next write.
func Quiet() (r, w *os.File, err error) {
	var fds [2]int
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := syscall.Pipe(fds[:]); err != nil {
		return nil, nil, os.NewSyscallError("pipe", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "|0"), os.NewFile(uintptr(fds[1]), "|1"), nil
}

// control keeps f pollable, which f.Fd would not. Its users can do without a
// file that is closed.
func control(f *os.File, do func(fd int)) {
	if conn, err := f.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { do(int(fd)) })
	}
}

// Close closes each. One that is nil or closed already does no harm.
func Close(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}
