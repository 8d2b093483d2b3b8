package host

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/resumable"
	"github.com/lullpool/lull/internal/pipes"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

// streams joins a guest's standard streams to a client's.
type streams struct {
	link *resumable.Stream

	ours, theirs [3]*os.File // the ends of the pipes; nil where there is none
	terminal     *os.File
	input        chan *codec.Borrowed // nil is the end
	over         chan struct{}
	written      int
	pumps        sync.WaitGroup
}

// attachable is a task, or a command beside one.
type attachable interface {
	PTY() *os.File
	Signal(syscall.Signal)
}

// newStreams gives task its pipes. pipe makes those for output.
func newStreams(ctx context.Context, want model.Streams, task *sandbox.Task, pipe func() (r, w *os.File, err error)) (s *streams, err error) {
	s = &streams{link: resumable.New(ctx), input: make(chan *codec.Borrowed, wire.InputWindow/wire.Cost(0)+1), over: make(chan struct{})}
	if !want.Terminal[0] && !want.NoInput {
		s.theirs[0], s.ours[0], err = os.Pipe()
	}
	if !want.Terminal[1] && err == nil {
		s.ours[1], s.theirs[1], err = pipe()
	}
	if !want.Terminal[2] && !want.Merged && err == nil {
		s.ours[2], s.theirs[2], err = pipe()
	}
	if err != nil {
		s.abandon()
		return nil, err
	}
	task.Stdin, task.Stdout, task.Stderr = s.theirs[0], s.theirs[1], s.theirs[2]
	if want.Merged {
		task.Stderr = task.Stdout
	}
	if want.Rows > 0 {
		task.Terminal = &sandbox.Terminal{Rows: want.Rows, Cols: want.Cols}
	}
	return s, nil
}

func (s *streams) hangUp() { s.link.Close(nil) }

func (s *streams) abandon() {
	s.hangUp()
	pipes.Close(s.ours[:]...)
	pipes.Close(s.theirs[:]...)
}

// begin is for when the guest has started. gone is called if its client goes first.
func (s *streams) begin(process attachable, gone func()) {
	pipes.Close(s.theirs[1:]...) // stdin's stays, to count what the task left unread
	s.terminal = process.PTY()
	s.link.Post(&pb.Frame{Body: &pb.Frame_Credit{Credit: wire.InputWindow}})
	go s.receive(process, gone)
	s.pumps.Go(s.feed)
	s.pump(s.ours[1], func(b []byte) *pb.Frame { return &pb.Frame{Body: &pb.Frame_Stdout{Stdout: b}} })
	s.pump(s.ours[2], func(b []byte) *pb.Frame { return &pb.Frame{Body: &pb.Frame_Stderr{Stderr: b}} })
	s.pump(s.terminal, func(b []byte) *pb.Frame { return &pb.Frame{Body: &pb.Frame_Terminal{Terminal: b}} })
}

// pump sends what the task writes, as fast as the client takes it.
func (s *streams) pump(from *os.File, frame func([]byte) *pb.Frame) {
	if from == nil {
		return
	}
	s.pumps.Go(func() {
		var patience time.Duration // that is left, after readOnlyWhatIsThere
		for reader := (pipes.Reader{From: from}); ; {
			began := time.Now()
			if patience > 0 {
				_ = from.SetReadDeadline(began.Add(patience)) // if it is closed, reading says so
			}
			data, err := reader.Next()
			late := errors.Is(err, os.ErrDeadlineExceeded)
			if late && patience == 0 {
				patience = lastOutput
				continue
			} else if patience > 0 {
				patience = max(patience-time.Since(began), 1)
			}
			if len(data) > 0 && !s.link.Send(frame(data)) || err != nil {
				return
			}
		}
	})
}

// receive never blocks on the task, so a signal always gets through.
func (s *streams) receive(process attachable, gone func()) {
	for {
		frame := &pb.Frame{}
		in := &codec.Borrowed{Fields: []protowire.Number{stdinField}, Message: frame}
		if err := s.link.Recv(in); err != nil {
			select {
			case <-s.over:
			default:
				gone()
			}
			return
		}
		if in.Field == stdinField {
			s.queue(in)
			continue
		}
		in.Release()
		switch body := frame.GetBody().(type) {
		case *pb.Frame_StdinEnd:
			s.queue(nil)
		case *pb.Frame_Signal:
			if signal := unix.SignalNum(body.Signal); signal != 0 {
				process.Signal(signal)
			}
		case *pb.Frame_Window:
			if rows, cols := wire.Window(body.Window); s.terminal != nil {
				pipes.Resize(s.terminal, rows, cols)
			}
		case *pb.Frame_ReaderGone:
			if fd := body.ReaderGone; fd == 1 || fd == 2 {
				pipes.Close(s.ours[fd]) // the task's next write gets SIGPIPE
				if s.ours[fd] == nil {
					process.Signal(unix.SIGPIPE)
				}
			}
		}
	}
}

// stdinField is the field of a Frame that carries input.
const stdinField = 1

func (s *streams) queue(in *codec.Borrowed) {
	select {
	case s.input <- in:
	default: // sent without credit
	}
}

func (s *streams) feed() {
	to, endOfLine := s.ours[0], true
	if to == nil {
		to = s.terminal
	}
	for to != nil {
		var in *codec.Borrowed
		select {
		case <-s.over:
			return
		case in = <-s.input:
		}
		if in == nil && to == s.terminal {
			// Ctrl-D ends a terminal's input only at the start of a line.
			_, _ = to.WriteString("\x04")
			if !endOfLine {
				_, _ = to.WriteString("\x04")
			}
			return
		} else if in == nil {
			to.Close()
			return
		}
		data := in.Data
		if s.written < wire.Chunk && s.written+len(data) >= wire.Chunk {
			pipes.Widen(to)
		}
		if s.written >= wire.Chunk {
			pipes.AwaitRoom(to)
		}
		n, err := to.Write(data)
		s.written += n
		if err != nil {
			return
		}
		endOfLine = n == 0 || data[n-1] == '\n'
		s.link.Send(&pb.Frame{Body: &pb.Frame_Credit{Credit: uint32(wire.Cost(len(data)))}})
		in.Release()
	}
}

// readOnlyWhatIsThere makes the outputs end once they have been waited on for lastOutput in all. Their pipes must take deadlines.
func (s *streams) readOnlyWhatIsThere() {
	for _, from := range []*os.File{s.ours[1], s.ours[2], s.terminal} {
		_ = from.SetReadDeadline(time.Now()) // it may be nil or closed; its pump looks again
	}
}

// finish returns when the ended task's output is on its way. What a killed task
// wrote is not worth waiting long for.
func (s *streams) finish(killed bool) {
	close(s.over)
	pipes.Close(s.ours[0])
	if s.terminal != nil {
		_ = s.terminal.SetWriteDeadline(time.Now()) // frees a feed that is stuck; a pty can't refuse it
	}
	if killed {
		time.AfterFunc(model.Margin, s.hangUp)
	}
	s.pumps.Wait()
	if s.theirs[0] != nil {
		s.link.Post(&pb.Frame{Body: &pb.Frame_Consumed{Consumed: uint64(max(s.written-pipes.Unread(s.theirs[0]), 0))}})
	}
	pipes.Close(s.ours[1], s.ours[2], s.theirs[0], s.terminal)
}
