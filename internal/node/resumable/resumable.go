// Package resumable carries a task's frames, in order and exactly once, over one call after another.
//
// Each end counts the frames that it has received, and now and then says so. Until then the other keeps
// them. After a break it says where it resumes, and sends them again; those that had arrived are skipped.
package resumable

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc/mem"

	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

// These are in the units of wire.Cost.
const (
	// confirmEvery is how much is received before the other end is told.
	confirmEvery = 1 << 20
	// window is how much is kept before Send waits. Input that is sent against credit never has to.
	window = wire.InputWindow + 2*confirmEvery
)

// ErrReplaced ends a call when the other end has made a later one.
var ErrReplaced = errors.New("a later call has taken over")

// Call is either end of a stream of frames.
type Call interface {
	SendMsg(any) error
	RecvMsg(any) error
}

// Stream is one end. Any goroutines may send, and one may receive.
type Stream struct {
	ctx context.Context
	end context.CancelCauseFunc

	mu       sync.Mutex
	changed  sync.Cond
	current  *leg // nil between calls
	calls    int
	brokenAt time.Time

	kept   []mem.BufferSlice
	first  uint64 // how many frames came before those
	cost   int    // of those
	ending bool   // no frame follows

	received    uint64
	unconfirmed int // the cost of the latest of those
}

// leg is the part of a stream that one call carries.
type leg struct {
	Call
	over     chan error
	read     *pb.Frame // by its handler, and not yet by Recv
	position uint64    // of the next frame to arrive
}

// New returns a stream with no call yet. It ends with ctx at the latest.
func New(ctx context.Context) *Stream {
	s := &Stream{}
	s.changed.L = &s.mu
	s.ctx, s.end = context.WithCancelCause(ctx)
	context.AfterFunc(s.ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.forget(s.first + uint64(len(s.kept)))
	})
	return s
}

// Context ends with the stream.
func (s *Stream) Context() context.Context { return s.ctx }

// Close ends the stream at once. Recv returns the cause.
func (s *Stream) Close(cause error) { s.end(cause) }

// Broken returns for how long the stream has had no call, since it lost one.
func (s *Stream) Broken() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil || s.calls == 0 || s.ctx.Err() != nil {
		return 0
	}
	return time.Since(s.brokenAt)
}

// Send queues a frame, once there is room. It reports false if the stream has ended.
func (s *Stream) Send(f *pb.Frame) bool { return s.queue(f, true) }

// Post is Send for a small frame that must not wait behind others. Of very many, it drops some.
func (s *Stream) Post(f *pb.Frame) { s.queue(f, false) }

func (s *Stream) queue(f *pb.Frame, wait bool) bool {
	data, err := codec.Encode(f)
	s.mu.Lock()
	defer s.mu.Unlock()
	for wait && s.cost >= window && s.ctx.Err() == nil {
		s.changed.Wait()
	}
	if err != nil || s.ctx.Err() != nil || s.cost >= 2*window {
		data.Free()
		return false
	}
	s.kept, s.cost = append(s.kept, data), s.cost+wire.Cost(data.Len())
	s.changed.Broadcast()
	return true
}

// CloseSend says that no frame follows those that are queued.
func (s *Stream) CloseSend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ending = true
	s.changed.Broadcast()
}

// forget drops the frames before a position. It needs mu.
func (s *Stream) forget(position uint64) {
	for ; s.first < position && len(s.kept) > 0; s.first++ {
		s.cost -= wire.Cost(s.kept[0].Len())
		s.kept[0].Free()
		s.kept[0], s.kept = nil, s.kept[1:]
	}
	s.changed.Broadcast()
}

// Carry uses a call until that breaks or ctx ends, and returns why. It returns nil when the stream has ended,
// and for a handler also when all is sent after CloseSend. read is a frame that was taken from the call, or nil.
func (s *Stream) Carry(ctx context.Context, call Call, read *pb.Frame) error {
	l := &leg{Call: call, over: make(chan error, 1), read: read}
	s.mu.Lock()
	s.drop(s.current, ErrReplaced)
	s.current = l
	s.calls++
	go s.write(l, s.calls > 1)
	s.mu.Unlock()
	select {
	case err := <-l.over:
		return err
	case <-s.ctx.Done():
		return nil
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.drop(l, ctx.Err())
		return ctx.Err()
	}
}

// drop gives up a leg, unless that has been done. It needs mu.
func (s *Stream) drop(l *leg, why error) {
	if l != nil && l == s.current {
		s.current, s.brokenAt = nil, time.Now()
		l.over <- why
	}
	s.changed.Broadcast()
}

// write sends all that the other end may lack, and then what is queued later. If sending fails, Recv finds out why.
func (s *Stream) write(l *leg, resumed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for next := s.first; s.current == l && s.ctx.Err() == nil; {
		var message any
		switch {
		case resumed || next < s.first: // what was confirmed meanwhile is left out
			next, resumed = s.first, false
			message = &pb.Frame{Body: &pb.Frame_Position{Position: next}}
		case s.unconfirmed >= confirmEvery:
			s.unconfirmed = 0
			message = &pb.Frame{Body: &pb.Frame_Received{Received: s.received}}
		case next < s.first+uint64(len(s.kept)):
			data := s.kept[next-s.first]
			data.Ref()
			message, next = codec.Encoded(data), next+1
		case s.ending:
			if caller, ok := l.Call.(interface{ CloseSend() error }); ok {
				_ = caller.CloseSend() // always nil
			} else {
				s.drop(l, nil)
			}
			return
		default:
			s.changed.Wait()
			continue
		}
		s.mu.Unlock()
		err := l.SendMsg(message)
		s.mu.Lock()
		if err != nil {
			return
		}
	}
}

// Recv receives the next frame into in, whose Message is a *pb.Frame. It waits out breaks, and returns io.EOF after the last.
func (s *Stream) Recv(in *codec.Borrowed) error {
	for {
		l := s.awaitCall()
		if l == nil {
			return context.Cause(s.ctx)
		}
		var err error
		if frame := in.Message.(*pb.Frame); l.read != nil {
			in.Release()
			frame.Body, l.read = l.read.Body, nil
		} else {
			err = l.RecvMsg(in)
		}
		if errors.Is(err, io.EOF) {
			s.Close(io.EOF)
		} else if s.take(l, in, err) {
			return nil
		}
	}
}

func (s *Stream) awaitCall() *leg {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.ctx.Err() == nil {
		if s.current != nil {
			return s.current
		}
		s.changed.Wait()
	}
	return nil
}

// take reports whether what has come over a leg is the next frame for the receiver.
func (s *Stream) take(l *leg, in *codec.Borrowed, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.drop(l, err)
		return false
	}
	if in.Field == 0 {
		switch body := in.Message.(*pb.Frame).GetBody().(type) {
		case *pb.Frame_Position:
			l.position = body.Position
			return false
		case *pb.Frame_Received:
			s.forget(body.Received)
			return false
		}
	}
	// A repeat counts too, since it shows that the last confirmation was lost.
	s.unconfirmed += wire.Cost(len(in.Data))
	if s.unconfirmed >= confirmEvery {
		s.changed.Broadcast()
	}
	l.position++
	if l.position <= s.received {
		return false
	}
	s.received++
	return true
}
