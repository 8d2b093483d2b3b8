package pipes

import (
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// A line with no end yet, such as a prompt, is held back for at most this long, or this many bytes.
const (
	linePatience = 200 * time.Millisecond
	longestLine  = 1 << 20
)

// A write of a whole buffer stops in mid-line only because the buffer was full.
// That is no prompt, so its end is awaited for longer, as a guest may be starved.
const (
	fullBuffer     = 4096
	bufferPatience = 30 * time.Second
)

// Merger lets many writers share one stream without tearing each other's lines.
type Merger struct{ mu sync.Mutex }

// Lines is one writer of a Merger.
type Lines struct {
	*Merger
	to      io.Writer
	rest    []byte
	due     time.Time // when rest has been held long enough
	timer   *time.Timer
	writing atomic.Bool
}

// Lines returns a new writer to the shared stream. Flush it at its end.
func (m *Merger) Lines(to io.Writer) *Lines {
	l := &Lines{Merger: m, to: to}
	l.timer = time.AfterFunc(linePatience, l.expire)
	l.timer.Stop()
	return l
}

func (l *Lines) Write(data []byte) (n int, err error) {
	l.writing.Store(true)
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.writing.Store(false)
	end := len(data)
	for end > 0 && data[end-1] != '\n' {
		end--
	}
	if len(l.rest)+len(data)-end > longestLine {
		end = len(data)
	}
	if end > 0 {
		if err = l.flush(); err == nil {
			_, err = l.to.Write(data[:end])
		}
	}
	if len(l.rest) == 0 && end < len(data) {
		patience := linePatience
		if len(data) >= fullBuffer {
			patience = bufferPatience
		}
		l.due = time.Now().Add(patience)
		l.timer.Reset(patience)
	}
	l.rest = append(l.rest, data[end:]...)
	return len(data), err
}

// expire gives up on a line's end. Behind a slow reader, that may have been
// waiting for the lock all along.
func (l *Lines) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writing.Load() || time.Now().Before(l.due) {
		l.timer.Reset(linePatience / 4)
		return
	}
	_ = l.flush()
}

// Flush writes what is held back. A stream that is broken says so at the next Write.
func (l *Lines) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.flush()
}

func (l *Lines) flush() (err error) {
	l.timer.Stop()
	if len(l.rest) > 0 {
		_, err = l.to.Write(l.rest)
		l.rest = l.rest[:0]
	}
	return err
}
