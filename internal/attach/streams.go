package attach

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/pipes"
)

// streams copies between this process's standard streams and the daemon's pipes.
type streams struct {
	ours, theirs [3]*os.File
	origin       int64 // where stdin was at the start; -1 unless it is a file
	console      *console
	outputs      sync.WaitGroup
	broken       atomic.Pointer[error] // why the input ended early
}

func newStreams() (s *streams, err error) {
	s = &streams{origin: -1, console: &console{file: os.Stderr, fd: 2}}
	if s.theirs[0], s.ours[0], err = pipes.Quiet(); err != nil {
		return nil, err
	}
	for fd := 1; fd <= 2; fd++ {
		if s.ours[fd], s.theirs[fd], err = pipes.Quiet(); err != nil {
			return nil, err
		}
	}
	if info, err := os.Stdin.Stat(); err == nil && info.Mode().IsRegular() {
		if at, err := os.Stdin.Seek(0, io.SeekCurrent); err == nil {
			s.origin = at
		}
	}
	return s, nil
}

// start begins once the task has, so that a run that never starts takes no input.
func (s *streams) start(input bool, lost func(fd int, err error)) {
	if input {
		go s.forward()
	}
	for fd, to := range map[int]*os.File{1: os.Stdout, 2: os.Stderr} {
		s.outputs.Go(func() {
			defer s.ours[fd].Close()
			var err error
			if isTerminal(fd) {
				_, err = io.Copy(taskOutput{s.console, to}, struct{ io.Reader }{s.ours[fd]})
			} else {
				err = pipes.Copy(to, s.ours[fd], nil)
			}
			if err != nil {
				lost(fd, err)
			}
		})
	}
}

func (s *streams) forward() {
	defer s.ours[0].Close()
	var err error
	if s.origin >= 0 { // its offset moves only in seek
		pipes.Widen(s.ours[0])
		_, err = io.CopyBuffer(struct{ io.Writer }{s.ours[0]}, io.NewSectionReader(os.Stdin, s.origin, 1<<62), make([]byte, pipes.Chunk))
	} else if isTerminal(0) {
		_, err = io.Copy(struct{ io.Writer }{s.ours[0]}, taskInput{s.console})
	} else {
		err = pipes.Copy(s.ours[0], os.Stdin, awaitInput)
	}
	if err != nil && !errors.Is(err, syscall.EPIPE) {
		s.broken.Store(&err)
	}
}

// seek leaves in a file what the task didn't read, for the next command, as in
// `while read line; do lull run ...; done <file`.
func (s *streams) seek(consumed int64) {
	if s.origin >= 0 {
		_, _ = os.Stdin.Seek(s.origin+consumed, io.SeekStart) // it could seek before
	}
}

// awaitInput returns when stdin can be read without harm. Reading a terminal
// from the background would stop `lull run ... &`, though its task may never
// want input.
func awaitInput() {
	for {
		readable(0, -time.Second) // if it fails, the read waits instead
		if foreground(0) {
			return
		}
		time.Sleep(foregroundPoll)
	}
}

// Nothing announces `fg` to a process that is running, so it has to look.
const foregroundPoll = 100 * time.Millisecond

// foreground is false only if fd is this process's terminal, and another job has it.
func foreground(fd int) bool {
	group, err := foregroundGroup(fd)
	return err != nil || group == 0 || group == syscall.Getpgrp()
}
