package client

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// input forwards stdin against the host's credit. A nil input has nothing to forward.
type input struct {
	send   func(*pb.Frame)
	origin int64 // where a file was at the start; -1 if stdin can't seek

	mu      sync.Mutex
	more    sync.Cond
	credit  int
	broken  error      // why the input ended early
	reading sync.Mutex // held across a read of a file, and for good once it is rewound
}

func newInput(send func(*pb.Frame)) *input {
	in := &input{send: send, origin: -1}
	in.more.L = &in.mu
	if info, err := os.Stdin.Stat(); err == nil && info.Mode().IsRegular() {
		if at, err := os.Stdin.Seek(0, io.SeekCurrent); err == nil {
			in.origin = at
		}
	}
	return in
}

func (in *input) start() {
	if in != nil {
		go in.forward(in.origin >= 0)
	}
}

func (in *input) grant(credit int) {
	if in != nil {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.credit += credit
		in.more.Signal()
	}
}

// rewind leaves in a file what the task didn't read, for the next command, as
// in `while read line; do lull run ...; done <file`.
func (in *input) rewind(consumed int64) {
	if in != nil && in.origin >= 0 {
		in.reading.Lock()
		_, _ = os.Stdin.Seek(in.origin+consumed, io.SeekStart) // it could seek before
		in.origin = -1
	}
}

func (in *input) forward(file bool) {
	reader := pipes.Reader{From: os.Stdin}
	for {
		in.mu.Lock()
		for in.credit < wire.Chunk {
			in.more.Wait()
		}
		in.mu.Unlock()
		if file {
			in.reading.Lock()
		} else {
			awaitInput()
		}
		data, err := reader.Next()
		if file {
			in.reading.Unlock()
		}
		if len(data) > 0 {
			in.grant(-wire.Cost(len(data)))
			in.send(&pb.Frame{Body: &pb.Frame_Stdin{Stdin: data}})
		}
		if err != nil {
			if !errors.Is(err, io.EOF) {
				in.mu.Lock()
				in.broken = err
				in.mu.Unlock()
			}
			in.send(&pb.Frame{Body: &pb.Frame_StdinEnd{StdinEnd: &pb.Empty{}}})
			return
		}
	}
}

// warn tells of an error that the task took for the end of its input.
func (in *input) warn(w Watcher) {
	if in != nil {
		in.mu.Lock()
		defer in.mu.Unlock()
		if in.broken != nil {
			w.Notice("the task's input was cut short: " + in.broken.Error())
		}
	}
}

// awaitInput returns when stdin can be read without harm. Reading a terminal
// from the background would stop `lull run ... &`, though its task may never
// want input.
func awaitInput() {
	for {
		_, _ = unix.Poll([]unix.PollFd{{Fd: 0, Events: unix.POLLIN}}, -1) // if it fails, the read waits instead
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
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err != nil || group == 0 || group == unix.Getpgrp()
}
