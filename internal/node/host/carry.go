package host

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	// Packets past these are dropped, as a router would. They leave room for several of TCP's largest windows.
	maxQueued      = 1024     // for one host
	maxQueuedBytes = 32 << 20 // for all
	// joinTime is how long packets wait for a task that is about to start.
	joinTime = 10 * time.Second
	// redialPause is the time between tries to reach another host.
	redialPause = 100 * time.Millisecond
	packetField = 1 // its data
)

// carrier takes a private gang's packets between one claim and the others, in the pool's TLS.
// It outlasts the claim, since a rank that has exited may still have data on its way.
type carrier struct {
	ctx    context.Context
	claim  *claim
	runner *sandbox.Runner
	task   int
	list   atomic.Pointer[model.HostList]
	routes map[int]chan []byte // by task; only send uses it
	queued atomic.Int64
}

// send is for sandbox.Gang.
func (k *carrier) send(task int, packet []byte) {
	queue := k.routes[task]
	if queue == nil && k.list.Load().Find(task) >= 0 {
		queue = make(chan []byte, maxQueued)
		k.routes[task] = queue
		go k.keepSending(task, queue)
	}
	if len(queue) < cap(queue) && k.queued.Load() < maxQueuedBytes {
		k.queued.Add(int64(len(packet)))
		queue <- slices.Clone(packet)
	}
}

func (k *carrier) keepSending(task int, queue <-chan []byte) {
	for ctx := k.ctx; ctx.Err() == nil; {
		err := k.stream(ctx, task, queue)
		k.claim.s.Log.Debug("a gang's link has ended", "job", k.claim.Job.ID, "task", task, "error", err)
		// A task that has ended needs the link again only if its last words are still to be sent.
		for again := false; !again && ctx.Err() == nil; again = k.claim.ctx.Err() == nil || len(queue) > 0 {
			select {
			case <-ctx.Done():
			case <-time.After(redialPause):
			}
		}
	}
}

func (k *carrier) stream(ctx context.Context, task int, queue <-chan []byte) error {
	c, list := k.claim, k.list.Load()
	if list.Find(task) < 0 {
		return errNoGang
	}
	to := list.Members[list.Find(task)]
	if model.Via(to.Name) != model.Via(list.Members[list.Find(k.task)].Name) {
		to.Node = c.home()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, err := pb.NewNodeClient(c.s.Pool.Conn(to.Node, rpc.Tunnels)).Carry(ctx)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- call.RecvMsg(&pb.Empty{}) }()
	route := &pb.Route{Home: string(c.Claim.Home), Job: string(c.Job.ID), From: uint32(k.task), To: uint32(task), Start: uint64(list.Version), Ended: c.ctx.Err() != nil}
	err = call.Send(&pb.Packet{Route: route})
	for err == nil {
		select {
		case err := <-ended:
			return err
		case packet := <-queue:
			k.queued.Add(-int64(len(packet)))
			err = call.Send(&pb.Packet{Data: packet})
		}
	}
	return err
}

var errNoGang = status.Error(codes.PermissionDenied, "that gang has ended")

// Carry gives a task here the packets of another task of its gang, from that one's host or from their home.
func (s *Service) Carry(route *pb.Route, call pb.Node_CarryServer) error {
	caller, from := rpc.Caller(call.Context()).ID, int(route.GetFrom())
	var k *carrier
	ctx, cancel := context.WithTimeout(call.Context(), joinTime)
	defer cancel()
	s.mu.Lock()
	err := s.await(ctx, func() bool {
		k = s.carrierFor(route, caller)
		return k != nil
	})
	s.mu.Unlock()
	if err != nil {
		return errNoGang
	}
	ended := make(chan error, 1)
	go func() {
		packet := codec.Borrowed{Fields: []protowire.Number{packetField}, Message: &pb.Packet{}}
		defer packet.Release()
		for {
			if err := call.RecvMsg(&packet); err != nil {
				ended <- err
				return
			}
			k.runner.Receive(from, packet.Data)
		}
	}()
	select {
	case err := <-ended:
		return err
	case <-k.ctx.Done():
		return errNoGang
	}
}

// carrierFor returns the one at the end of a route, if the caller may use that. It needs mu.
func (s *Service) carrierFor(route *pb.Route, caller model.NodeID) *carrier {
	for _, k := range slices.Backward(s.carriers) {
		c := k.claim
		if string(c.Claim.Home) != route.GetHome() || string(c.Job.ID) != route.GetJob() || k.task != int(route.GetTo()) {
			continue
		}
		list := k.list.Load()
		// Once either end has ended, the other may already belong to the gang's next start.
		if (route.GetEnded() || c.ctx.Err() != nil) && route.GetStart() != uint64(list.Version) {
			continue
		}
		if from := list.Find(int(route.GetFrom())); from >= 0 && (caller == list.Members[from].Node || caller == c.home()) {
			return k
		}
	}
	return nil
}
