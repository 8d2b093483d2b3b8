package link

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
)

// countingPool leads every call to a node that takes all that it is sent.
type countingPool struct {
	grpc.ClientConnInterface
	opened, open, sent atomic.Int32
}

func (p *countingPool) Self() model.Peer                                     { return model.Peer{} }
func (p *countingPool) Conn(model.NodeID, rpc.Lane) grpc.ClientConnInterface { return p }

func (p *countingPool) NewStream(ctx context.Context, _ *grpc.StreamDesc, _ string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	p.opened.Add(1)
	p.open.Add(1)
	s := &countedStream{pool: p}
	s.ctx, s.end = context.WithCancel(ctx)
	return s, nil
}

type countedStream struct {
	grpc.ClientStream
	pool *countingPool
	ctx  context.Context
	end  func()
}

func (s *countedStream) SendMsg(any) error {
	s.pool.sent.Add(1)
	return s.ctx.Err()
}

func (s *countedStream) CloseSend() error {
	s.end()
	return nil
}

func (s *countedStream) RecvMsg(any) error {
	<-s.ctx.Done()
	s.pool.open.Add(-1)
	return nil
}

func TestAConversationEndsOnlyWhenItIsQuiet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := new(countingPool)
		l := New(t.Context(), pool, nil)
		expect := func(opened, open, sent int32) {
			t.Helper()
			synctest.Wait()
			l.mu.Lock()
			defer l.mu.Unlock()
			if pool.opened.Load() != opened || pool.open.Load() != open || pool.sent.Load() != sent || len(l.boxes) != int(open) {
				t.Fatalf("%d streams, %d open, %d sent and %d boxes; want %d, %d and %d", pool.opened.Load(), pool.open.Load(), pool.sent.Load(), len(l.boxes), opened, open, sent)
			}
		}
		for range 100 {
			l.Report(&model.Report{})
			time.Sleep(3 * time.Second)
		}
		expect(1, 1, 100)
		time.Sleep(2 * quietFor)
		expect(1, 0, 100)
		l.Report(&model.Report{})
		expect(2, 1, 101)
	})
}
