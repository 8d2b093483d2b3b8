package resumable

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

// end is one end of a call that breaks after some frames, and loses those on their way.
type end struct {
	ctx     context.Context
	cut     func()
	left    *atomic.Int64
	in, out chan []byte
}

func (e end) SendMsg(m any) error {
	var data []byte
	if encoded, ok := m.(codec.Encoded); ok {
		data = mem.BufferSlice(encoded).Materialize()
		mem.BufferSlice(encoded).Free()
	} else {
		data, _ = proto.Marshal(m.(proto.Message))
	}
	select {
	case e.out <- data:
		return nil
	case <-e.ctx.Done():
		return io.EOF
	}
}

func (e end) RecvMsg(m any) error {
	select {
	case data := <-e.in:
		if e.left.Add(-1) >= 0 {
			return proto.Unmarshal(data, m.(*codec.Borrowed).Message)
		}
		e.cut()
	case <-e.ctx.Done():
	}
	return errors.New("broken")
}

func TestEveryFrameArrivesOnceAndInOrder(t *testing.T) {
	const frames = 8000 // more than a window, so confirmations must get through too
	for seed := range uint64(5) {
		ctx, stop := context.WithCancel(t.Context())
		ends := [2]*Stream{New(ctx), New(ctx)}
		var carrying, receiving sync.WaitGroup
		carrying.Go(func() {
			for random := rand.New(rand.NewPCG(seed, 0)); ctx.Err() == nil; {
				call, cut := context.WithCancel(ctx)
				left, there, back := new(atomic.Int64), make(chan []byte, 50), make(chan []byte, 50)
				left.Store(random.Int64N(1 << random.IntN(15)))
				carrying.Go(func() { _ = ends[0].Carry(call, end{call, cut, left, there, back}, nil) })
				_ = ends[1].Carry(call, end{call, cut, left, back, there}, nil)
			}
		})
		for _, s := range ends {
			go func() {
				for i := range frames {
					s.Send(&pb.Frame{Body: &pb.Frame_Stdout{Stdout: []byte{byte(i), byte(i >> 8)}}})
				}
			}()
			receiving.Add(1)
			go func() {
				var frame pb.Frame
				for i := 0; s.Recv(&codec.Borrowed{Message: &frame}) == nil; i++ {
					if !bytes.Equal(frame.GetStdout(), []byte{byte(i), byte(i >> 8)}) {
						t.Errorf("seed %d: frame %d is %v", seed, i, frame.GetStdout())
					}
					if i == frames-1 {
						receiving.Done()
					}
				}
			}()
		}
		receiving.Wait()
		stop()
		carrying.Wait()
	}
}
