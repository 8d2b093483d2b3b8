// Package link carries orders and reports between nodes: in order, in batches,
// and on a connection of their own. The core repeats what is lost.
package link

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Pool is the way to other nodes.
type Pool interface {
	Self() model.Peer
	Conn(model.NodeID, rpc.Lane) grpc.ClientConnInterface
}

// Handler is told what arrives, and what could not be sent.
type Handler interface {
	Order(from model.Peer, order model.Order)
	Report(from model.Peer, report model.Report)
	Unreachable(model.NodeID)
}

const (
	// envelopeSize is the size from which an envelope takes no more messages. Its last one may take it past that.
	envelopeSize = 1 << 20
	// backlog bounds what waits for a node that doesn't read.
	backlog = 64
	// quietFor is how long a conversation lasts with nothing to say, at least. A claim is renewed far more often.
	quietFor = time.Minute
)

// Link is one node's end of all its conversations.
type Link struct {
	ctx     context.Context
	pool    Pool
	handler Handler

	mu    sync.Mutex
	boxes map[model.NodeID]*outbox
}

type outbox struct {
	envelopes []*pb.Envelope
	size      int // of the last
	ready     chan struct{}
}

// New returns a link that lasts as long as ctx.
func New(ctx context.Context, pool Pool, handler Handler) *Link {
	return &Link{ctx: ctx, pool: pool, handler: handler, boxes: map[model.NodeID]*outbox{}}
}

// Order sends an order. It doesn't block.
func (l *Link) Order(to model.NodeID, order *model.Order) {
	m := wire.FromOrder(order)
	l.post(to, proto.Size(m), func(e *pb.Envelope) { e.Orders = append(e.Orders, m) })
}

// Report sends a report, in parts if its outcomes are large. It doesn't block.
func (l *Link) Report(report *model.Report) {
	m := wire.FromReport(report)
	send := func(m *pb.Report, size int) {
		l.post(report.Claim.Home, size, func(e *pb.Envelope) { e.Reports = append(e.Reports, m) })
	}
	outcomes, running, checkpoint := m.Outcomes, m.Running, m.Checkpoint
	m.Outcomes, m.Running, m.Checkpoint = nil, nil, nil
	first, size := 0, 0
	for i, outcome := range outcomes {
		size += proto.Size(outcome)
		if size >= envelopeSize {
			part := proto.CloneOf(m)
			part.Outcomes = outcomes[first : i+1]
			send(part, size)
			first, size = i+1, 0
		}
	}
	m.Outcomes, m.Running, m.Checkpoint = outcomes[first:], running, checkpoint
	send(m, size+128+proto.Size(checkpoint))
}

func (l *Link) post(to model.NodeID, size int, put func(*pb.Envelope)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	box := l.boxes[to]
	if box == nil {
		box = &outbox{ready: make(chan struct{}, 1)}
		l.boxes[to] = box
		go l.carry(to, box)
	}
	if len(box.envelopes) == 0 || box.size >= envelopeSize {
		if len(box.envelopes) >= backlog {
			box.envelopes = box.envelopes[1:]
		}
		box.envelopes, box.size = append(box.envelopes, &pb.Envelope{}), 0
	}
	put(box.envelopes[len(box.envelopes)-1])
	box.size += size
	select {
	case box.ready <- struct{}{}:
	default:
	}
}

// carry sends what is put in a box, until nothing waits for the node and it is out of touch, or has been sent nothing for a while.
func (l *Link) carry(to model.NodeID, box *outbox) {
	var stream pb.Node_TalkClient
	var ended chan struct{}
	send := func(e *pb.Envelope) (err error) {
		// An old stream may have died unnoticed, so it gets a second chance.
		if stream != nil && stream.Send(e) == nil {
			return nil
		}
		if stream, err = pb.NewNodeClient(l.pool.Conn(to, rpc.Control)).Talk(l.ctx); err != nil {
			return err
		}
		ended = make(chan struct{})
		go awaitEnd(stream, ended)
		return stream.Send(e)
	}
	looks, quiet := time.NewTicker(quietFor), false
	defer looks.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-looks.C:
			if quiet && stream != nil {
				_ = stream.CloseSend() // an open stream would keep its connection for good
				stream, ended = nil, nil
			}
			quiet = true
		case <-ended:
			stream, ended = nil, nil
		case <-box.ready:
		}
		l.mu.Lock()
		envelopes := box.envelopes
		box.envelopes = nil
		l.mu.Unlock()
		for _, e := range envelopes {
			quiet = false
			if send(e) != nil {
				l.handler.Unreachable(to)
				break
			}
		}
		if stream == nil && l.dropIfEmpty(to, box) {
			return
		}
	}
}

// awaitEnd reads a stream's end. Until someone does, gRPC keeps the stream, and with it its dead connection.
func awaitEnd(stream pb.Node_TalkClient, ended chan<- struct{}) {
	_ = stream.RecvMsg(&pb.Empty{}) // the next send tells whether the node is still there
	close(ended)
}

func (l *Link) dropIfEmpty(to model.NodeID, box *outbox) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	empty := len(box.envelopes) == 0
	if empty {
		delete(l.boxes, to)
	}
	return empty
}

// Talk serves the other node's side.
func (l *Link) Talk(stream pb.Node_TalkServer) error {
	from, self := rpc.Caller(stream.Context()), l.pool.Self().ID
	for {
		e, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&pb.Empty{})
		} else if err != nil {
			return err
		}
		for _, report := range e.GetReports() {
			l.handler.Report(from, wire.Report(from, self, report))
		}
		for _, order := range e.GetOrders() {
			l.handler.Order(from, wire.Order(from, order))
		}
	}
}
