package hosting

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/wire"
)

// inlineLog is the most of a stream that stays in memory, and travels with the outcome.
const inlineLog = 16 << 10

// log keeps one stream of a claim's batch tasks. Its pipe lasts as long as the
// claim: when a task has ended none of its processes is left, so all that is in
// the pipe is that task's.
type log struct {
	scratch string
	half    int64
	r, w    *os.File
	raw     syscall.RawConn

	mu    sync.Mutex
	total int64
	small []byte
	spill *os.File // the first half, and then a ring of the latest
	err   error
}

var readBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

func newLog(scratch string, half model.Bytes) (l *log, err error) {
	l = &log{scratch: scratch, half: int64(half)}
	if l.r, l.w, err = os.Pipe(); err != nil {
		return nil, err
	}
	l.raw, _ = l.r.SyscallConn() // fails only for a nil file
	go func() {
		_ = l.raw.Read(l.drain) // until close
	}()
	return l, nil
}

// drain takes in what the pipe holds, and reports whether it is finished for good.
func (l *log) drain(fd uintptr) (over bool) {
	buffer := readBuffers.Get().(*[64 << 10]byte)
	defer readBuffers.Put(buffer)
	for {
		l.mu.Lock()
		n, err := unix.Read(int(fd), buffer[:])
		if n > 0 {
			l.add(buffer[:n])
		}
		l.mu.Unlock()
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			return !errors.Is(err, unix.EAGAIN)
		}
	}
}

func (l *log) add(data []byte) {
	if l.spill == nil && l.err == nil {
		if len(l.small)+len(data) <= inlineLog {
			l.small, l.total = append(l.small, data...), l.total+int64(len(data))
			return
		}
		if l.spill, l.err = os.CreateTemp(l.scratch, "log"); l.err == nil {
			l.err = os.Remove(l.spill.Name())
		}
		data, l.small, l.total = append(l.small, data...), nil, 0
	}
	for len(data) > 0 && l.err == nil {
		at := l.total
		if at >= l.half {
			at = l.half + at%l.half
		}
		var n int
		n, l.err = l.spill.WriteAt(data[:min(int64(len(data)), l.half-at%l.half)], at)
		data, l.total = data[n:], l.total+int64(n)
	}
}

// take returns the ended task's stream, and empties the log. release is nil if
// the blob is inline.
func (l *log) take(cache *files.Cache) (b model.Blob, release func(), err error) {
	defer l.empty()
	return l.copy(cache)
}

// preload begins the log with an earlier attempt's.
func (l *log) preload(cache *files.Cache, b model.Blob) error {
	if b.Size == 0 {
		return nil
	}
	from, err := cache.Read(b)
	if err != nil {
		return err
	}
	defer from.Close()
	_, err = io.Copy(l.w, from)
	return err
}

// copy returns the stream so far.
func (l *log) copy(cache *files.Cache) (b model.Blob, release func(), err error) {
	l.catchUp()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spill == nil || l.err != nil {
		if len(l.small) == 0 {
			return model.Blob{}, nil, l.err
		}
		return files.InlineBlob(slices.Clip(l.small)), nil, l.err
	}
	var kept io.Reader = io.NewSectionReader(l.spill, 0, l.total)
	if cut, oldest := l.total-2*l.half, l.total%l.half; cut > 0 {
		kept = io.MultiReader(io.NewSectionReader(l.spill, 0, l.half),
			strings.NewReader(fmt.Sprintf("\n[lull: %d bytes were left out here; send long output to a file]\n", cut)),
			io.NewSectionReader(l.spill, l.half+oldest, l.half-oldest), io.NewSectionReader(l.spill, l.half, oldest))
	}
	return cache.PutPinned(kept)
}

func (l *log) catchUp() {
	_ = l.raw.Control(func(fd uintptr) { l.drain(fd) }) // fails only after close
}

func (l *log) empty() {
	l.mu.Lock()
	defer l.mu.Unlock()
	pipes.Close(l.spill)
	l.total, l.small, l.spill, l.err = 0, nil, nil, nil
}

// peek returns some of what the running task has written, as far as it is sure to be kept.
// With latest it goes on into the ring, past what is lost.
func (l *log) peek(offset int64, latest bool) (data []byte, skipped int64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset < 0 || offset >= l.total || offset >= l.half && !latest || l.err != nil {
		return nil, 0, nil
	}
	at := offset
	if offset >= l.half {
		skipped = max(l.total-l.half-offset, 0)
		offset += skipped
		at = l.half + offset%l.half
	}
	data = make([]byte, min(l.total-offset, l.half-at%l.half, wire.Chunk))
	if l.spill == nil {
		return data[:copy(data, l.small[offset:])], 0, nil
	}
	_, err = l.spill.ReadAt(data, at)
	return data, skipped, err
}

// takeEnd is take for a service, of whose output only the end is kept.
func (l *log) takeEnd() (end model.Blob, skipped int64) {
	defer l.empty()
	data, skipped := l.end(int64(model.MaxServiceLog))
	return files.InlineBlob(data), skipped
}

// end returns the last bytes, at most that many, and how many came before.
func (l *log) end(most int64) (data []byte, skipped int64) {
	l.catchUp()
	l.mu.Lock()
	skipped = max(l.total-most, 0)
	l.mu.Unlock()
	for int64(len(data)) < most {
		more, _, err := l.peek(skipped+int64(len(data)), true)
		if err != nil || len(more) == 0 {
			return data, skipped
		}
		data = append(data, more...)
	}
	return data[:most], skipped
}

func (l *log) close() {
	pipes.Close(l.w, l.r)
	l.empty()
}

// logs are a batch task's stdout and stderr.
type logs [2]*log

func newLogs(scratch string) (l logs, err error) {
	if l[0], err = newLog(scratch, model.MaxLogHalf); err != nil {
		return logs{}, err
	}
	if l[1], err = newLog(scratch, model.MaxLogHalf); err != nil {
		l[0].close()
		return logs{}, err
	}
	return l, nil
}

// takeLogs adds a task's streams to its outcome.
func (c *claim) takeLogs(n uint64, outcome *model.Outcome) (err error) {
	c.peeking.Lock()
	defer c.peeking.Unlock()
	c.attempt = 0
	if outcome.Ending == model.Exited && outcome.Text != "" { // it couldn't start, which a shell would say here
		fmt.Fprintln(c.logs[1].w, "lull:", outcome.Text)
	}
	for i, to := range []*model.Blob{&outcome.Stdout, &outcome.Stderr} {
		b, release, takeErr := c.logs[i].take(c.s.Cache)
		if *to, err = b, cmp.Or(err, takeErr); release != nil {
			outcome.Remote = true
			c.s.keep(c, n, release)
		}
	}
	return err
}

// Peek returns part of the output of a task that is running for that home. It
// is empty if there is no more yet, or the task has ended. A tail asks for only the last bytes.
func (s *Service) Peek(home model.NodeID, grant model.Serial, attempt uint64, stderr bool, offset, tail int64) (data []byte, skipped int64, err error) {
	s.mu.Lock()
	c := s.claims[grant]
	s.mu.Unlock()
	if c == nil || c.Claim.Home != home || attempt == 0 {
		return nil, 0, nil
	}
	c.peeking.Lock()
	defer c.peeking.Unlock()
	switch {
	case c.attempt != attempt:
		return nil, 0, nil
	case tail > 0 && offset == 0:
		l := c.logs[0]
		if stderr {
			l = c.logs[1]
		}
		data, skipped = l.end(min(tail, wire.Chunk))
		return data, skipped, nil
	case stderr:
		return c.logs[1].peek(offset, false)
	}
	return c.logs[0].peek(offset, c.Job.Service.Enabled())
}
