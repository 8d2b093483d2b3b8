// Package attach joins this process's streams, terminal and signals to a task, so that the task seems to run here.
//
// Package early uses it before the rest of the binary is initialised. So on Linux it must not import unicode,
// even indirectly, which rules out fmt, strings, bytes, net and golang.org/x/sys.
package attach

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"syscall"
)

// Call is a run's conversation with the node.
type Call interface {
	// Send may be called by any goroutine. If it fails, Recv says so.
	Send(Event)
	Recv() (Event, error)
	// HangUp ends the run, and any Recv.
	HangUp()
}

// Options say how a task is joined to this process.
type Options struct {
	Terminal bool
	// Started, unless nil, is called when the task has. here says that it is on this machine's own network.
	Started func(here bool)
}

// Streams is what a task and its node must know of this process's.
type Streams struct {
	NoInput, Merged bool
	InPipe, OutPipe uint64 // the inodes of stdin and stdout, if they are pipes
	Console         uint64 // the device of stderr, if that is this process's terminal
	Interactive     bool   // stdin and stdout are terminals

	// With Options.Terminal.
	Terminal   [3]bool // the streams that the task's terminal stands in for
	Rows, Cols uint16
}

// Attachment is one run's.
type Attachment struct {
	Streams Streams

	options  Options
	call     Call
	status   StatusLine
	pipes    *streams
	terminal *terminal // nil without Options.Terminal

	started     atomic.Bool
	interrupted atomic.Bool           // this process got SIGINT
	failed      atomic.Pointer[error] // why some output was lost, other than for want of a reader
}

// New makes the pipes for a run. Until Run, it takes no input and changes nothing.
func New(o Options) (*Attachment, error) {
	a := &Attachment{options: o}
	var err error
	if a.pipes, err = newStreams(); err != nil {
		return nil, err
	}
	stdin, _ := os.Stdin.Stat()
	stdout, _ := os.Stdout.Stat()
	stderr, _ := os.Stderr.Stat()
	null, _ := os.Stat(os.DevNull)
	a.Streams = Streams{
		NoInput: stdin == nil || os.SameFile(stdin, null), Merged: os.SameFile(stdout, stderr), // SameFile is false of one that couldn't be examined
		InPipe: pipeOf(stdin), OutPipe: pipeOf(stdout), Console: consoleOf(stderr), Interactive: isTerminal(0) && isTerminal(1),
	}
	if o.Terminal {
		a.terminal = newTerminal()
		a.Streams.Rows, a.Streams.Cols = a.terminal.window()
		a.Streams.Terminal = a.terminal.stands
		a.Streams.NoInput = a.Streams.NoInput && !a.terminal.stands[0]
	}
	return a, nil
}

// Pipes returns the node's ends of stdin, stdout and stderr. The caller closes them once they are sent.
func (a *Attachment) Pipes() []*os.File { return a.pipes.theirs[:] }

// Discard is for a run that is not made after all.
func (a *Attachment) Discard() {
	for _, pipe := range a.pipes.ours {
		pipe.Close()
	}
}

func pipeOf(stream os.FileInfo) (inode uint64) {
	if stream == nil || stream.Mode()&os.ModeNamedPipe == 0 {
		return 0
	}
	return stream.Sys().(*syscall.Stat_t).Ino
}

func consoleOf(stderr os.FileInfo) (device uint64) {
	if _, err := foregroundGroup(2); err != nil || stderr == nil {
		return 0
	}
	return uint64(stderr.Sys().(*syscall.Stat_t).Rdev) //nolint:unconvert // it is narrower on some platforms
}

// Run follows a call whose request has been sent, and returns the exit code.
func (a *Attachment) Run(call Call) (code int, err error) {
	a.call = call
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	defer context.AfterFunc(ctx, call.HangUp)()
	defer func() {
		a.status.Clear()
		a.terminal.restore()
		if code == 128+int(syscall.SIGINT) && a.interrupted.Load() {
			passOnInterrupt()
		}
	}()
	go a.forwardSignals(ctx, catchSignals(), cancel)
	var late []string // notices that wait for the task's output to end
	for {
		e, err := call.Recv()
		if killed, ok := errors.AsType[killedBy](context.Cause(ctx)); ok {
			return 128 + int(killed), nil
		}
		switch {
		case err != nil || e.Kind == Exit:
			return a.finish(int(e.Number), late, err)
		case e.Kind == Notice && a.started.Load():
			late = append(late, e.Text)
		default:
			a.handle(ctx, e)
		}
	}
}

func (a *Attachment) finish(code int, notices []string, err error) (int, error) {
	a.pipes.outputs.Wait()
	a.terminal.restore()
	for _, line := range notices {
		a.status.Notice(line)
	}
	if err != nil {
		return 0, err
	}
	if broken := a.pipes.broken.Load(); broken != nil { // the task took it for the end of its input
		a.status.Notice("the task's input was cut short: " + (*broken).Error())
	}
	if lost := a.failed.Load(); lost != nil {
		return 0, *lost
	}
	return code, nil
}

func (a *Attachment) handle(ctx context.Context, e Event) {
	switch e.Kind {
	case Started:
		if a.options.Started != nil {
			a.options.Started(e.Number != 0)
		}
		a.started.Store(true)
		a.terminal.makeRaw()
		a.pipes.start(!a.Streams.NoInput, a.lost)
	case Screen:
		a.show(e.Text)
	case Consumed:
		a.pipes.seek(e.Number)
	case Notice:
		a.status.Notice(e.Text)
	case Progress:
		a.status.Show(e.Text)
	case Question:
		a.status.Clear()
		a.terminal.cooked(func() { a.call.Send(Event{Kind: Answer, Number: a.pipes.console.ask(ctx, e.Text)}) })
	case Aside:
		if e.Number&Always != 0 || isTerminal(2) { // it has no place in the task's redirected output
			a.terminal.cooked(func() { a.status.Notice(e.Text) })
		}
		if e.Number&OutOfTouch != 0 { // so that Ctrl-C is a signal again
			a.terminal.restore()
		} else if a.started.Load() {
			a.terminal.makeRaw()
		}
	}
}

// show writes what the task's terminal has.
func (a *Attachment) show(text string) {
	if a.terminal == nil {
		return
	}
	to := taskOutput{a.pipes.console, [...]*os.File{os.Stdin, os.Stdout, os.Stderr}[a.terminal.output]}
	if _, err := to.Write([]byte(text)); err != nil {
		a.lost(max(a.terminal.output, 1), err)
	}
}

// lost tells the task that one of its outputs has no reader.
func (a *Attachment) lost(fd int, err error) {
	a.call.Send(Event{Kind: ReaderGone, Number: int64(fd)})
	if !errors.Is(err, syscall.EPIPE) {
		a.failed.CompareAndSwap(nil, new(errors.New("the task's output was lost: "+err.Error())))
	}
}
