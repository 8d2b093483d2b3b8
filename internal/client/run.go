package client

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/wire/pb"
)

// Watcher is told what Lull itself has to say during a call.
type Watcher interface {
	Notice(line string)
	Progress(*pb.Progress)
}

// attachment joins this process's streams and signals to a task.
type attachment struct {
	stream   pb.Work_RunClient
	sending  sync.Mutex
	started  atomic.Bool
	streams  *streams
	input    bool                  // there is some to forward
	terminal *terminal             // nil without -t
	failed   atomic.Pointer[error] // why some output was lost, other than for want of a reader

	interrupted atomic.Bool // this process got SIGINT
}

// Attached is how a task is joined to this process.
type Attached struct {
	Terminal bool
	// Started, unless nil, is called when the task has. here says that it is on this machine's own network.
	Started func(here bool)
}

// Run runs a request as if it were this process, with its streams and signals, and
// returns the exit code.
func (c *Client) Run(ctx context.Context, r *pb.Request, how Attached, w Watcher) (code int, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	noteWithheld(r, w.Notice)
	a := &attachment{}
	if a.streams, err = newStreams(); err != nil {
		return 0, err
	}
	c.socket.Offer(a.streams.theirs[:]...)
	r.Command.Streams, r.Terminal = a.describeStreams(how.Terminal), ownTerminal()
	defer func() {
		a.terminal.restore()
		if code == 128+int(unix.SIGINT) && a.interrupted.Load() {
			passOnInterrupt()
		}
	}()
	// protobuf builds a type's coder at its first use. That is done while the node is waited for anyway.
	first := &pb.RunInput{Body: &pb.RunInput_Request{Request: r}}
	proto.Size(first)
	if a.stream, err = c.Work.Run(ctx); err != nil {
		return 0, err
	}
	if err := a.stream.Send(first); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	// The task is already on its way while this is set up.
	go a.forwardSignals(ctx, a.catchSignals(), cancel)
	proto.Size(&pb.RunOutput{Body: &pb.RunOutput_Frame{Frame: &pb.Frame{}}})
	var late []string // notices that wait for the task's output to end
	for {
		out, err := a.stream.Recv()
		if killed, ok := errors.AsType[killedBy](context.Cause(ctx)); ok {
			return 128 + int(killed), nil
		}
		if _, last := out.GetBody().(*pb.RunOutput_Exit); last || err != nil {
			a.streams.outputs.Wait()
			a.terminal.restore()
			for _, line := range late {
				w.Notice(line)
			}
		}
		if err != nil {
			return 0, err
		}
		switch body := out.GetBody().(type) {
		case *pb.RunOutput_Frame:
			if how.Started != nil && !a.started.Load() {
				how.Started(out.GetHere())
			}
			a.frame(body.Frame)
		case *pb.RunOutput_Notice:
			if a.started.Load() {
				late = append(late, body.Notice)
			} else {
				w.Notice(body.Notice)
			}
		case *pb.RunOutput_Question:
			w.Progress(&pb.Progress{}) // wipes its line
			a.terminal.cooked(func() {
				a.sendInput(&pb.RunInput{Body: &pb.RunInput_Answer{Answer: a.streams.console.ask(ctx, body.Question)}})
			})
		case *pb.RunOutput_Aside:
			if r.GetVerbose() || term.IsTerminal(2) { // it has no place in the task's redirected output
				a.terminal.cooked(func() { w.Notice(body.Aside) })
			}
			if out.GetOutOfTouch() { // so that Ctrl-C is a signal again
				a.terminal.restore()
			} else if a.started.Load() {
				a.terminal.makeRaw()
			}
		case *pb.RunOutput_Progress:
			w.Progress(body.Progress)
		case *pb.RunOutput_Exit:
			a.streams.warn(w)
			if lost := a.failed.Load(); lost != nil {
				return 0, *lost
			}
			if a.started.Load() {
				noteFailure(r, int(body.Exit), w.Notice)
			}
			return int(body.Exit), nil
		}
	}
}

func (a *attachment) describeStreams(tty bool) *pb.Streams {
	stdin, _ := os.Stdin.Stat()
	stdout, _ := os.Stdout.Stat()
	stderr, _ := os.Stderr.Stat()
	null, _ := os.Stat(os.DevNull)
	// SameFile is false of one that couldn't be examined.
	streams := &pb.Streams{NoInput: stdin == nil || os.SameFile(stdin, null), Merged: os.SameFile(stdout, stderr)}
	streams.InPipe, streams.OutPipe = pipeOf(stdin), pipeOf(stdout)
	if tty {
		a.terminal = newTerminal()
		streams.Window, streams.Terminal = a.terminal.window(), a.terminal.stands[:]
		streams.NoInput = streams.NoInput && !a.terminal.stands[0]
	}
	a.input = !streams.NoInput
	return streams
}

func pipeOf(stream os.FileInfo) (inode uint64) {
	if stream == nil || stream.Mode()&os.ModeNamedPipe == 0 {
		return 0
	}
	return stream.Sys().(*syscall.Stat_t).Ino
}

func (a *attachment) send(f *pb.Frame) {
	a.sendInput(&pb.RunInput{Body: &pb.RunInput_Frame{Frame: f}})
}

// sendInput ignores errors: Recv reports a broken call.
func (a *attachment) sendInput(in *pb.RunInput) {
	a.sending.Lock()
	defer a.sending.Unlock()
	_ = a.stream.Send(in)
}

func (a *attachment) frame(f *pb.Frame) {
	switch body := f.GetBody().(type) {
	case *pb.Frame_Terminal:
		if a.terminal == nil {
			return
		}
		to := taskOutput{a.streams.console, [...]*os.File{os.Stdin, os.Stdout, os.Stderr}[a.terminal.output]}
		if _, err := to.Write(body.Terminal); err != nil {
			a.lost(max(a.terminal.output, 1), err)
		}
	case *pb.Frame_Consumed:
		a.streams.seek(int64(body.Consumed))
	}
	if !a.started.Swap(true) {
		a.terminal.makeRaw()
		a.streams.start(a.input, a.lost)
	}
}

// lost tells the task that one of its outputs has no reader.
func (a *attachment) lost(fd int, err error) {
	a.send(&pb.Frame{Body: &pb.Frame_ReaderGone{ReaderGone: uint32(fd)}})
	if !errors.Is(err, unix.EPIPE) {
		a.failed.CompareAndSwap(nil, new(errors.New("the task's output was lost: "+err.Error())))
	}
}

// killedBy is a signal that came before there was a task to pass it to, or during a question.
type killedBy syscall.Signal

func (k killedBy) Error() string { return syscall.Signal(k).String() }

func (a *attachment) catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH, unix.SIGPIPE,
	} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	return signals
}

func (a *attachment) forwardSignals(ctx context.Context, signals chan os.Signal, cancel context.CancelCauseFunc) {
	pass := func(s syscall.Signal) {
		if a.started.Load() {
			a.send(&pb.Frame{Body: &pb.Frame_Signal{Signal: unix.SignalName(s)}})
		}
	}
	for {
		var s syscall.Signal
		select {
		case <-ctx.Done():
			return
		case caught := <-signals:
			s = caught.(syscall.Signal)
		}
		if s == unix.SIGINT {
			a.interrupted.Store(true)
		}
		switch {
		case s == unix.SIGPIPE: // caught so that the write fails instead
		case s == unix.SIGWINCH:
			if a.terminal != nil && a.started.Load() {
				a.send(&pb.Frame{Body: &pb.Frame_Window{Window: a.terminal.window()}})
			}
		case s == unix.SIGTSTP:
			pass(unix.SIGSTOP)
			a.terminal.cooked(suspend)
		case a.streams.console.asking.Load() && slices.Contains([]syscall.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP}, s):
			cancel(killedBy(s))
		case s == unix.SIGCONT || a.started.Load():
			pass(s)
		default:
			cancel(killedBy(s))
		}
	}
}
