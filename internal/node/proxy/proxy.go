// Package proxy joins local users' connections to services, wherever those are now, and to their own runs.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/link"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/names"
	"github.com/lullpool/lull/internal/node/origin"
	"github.com/lullpool/lull/internal/node/proxy/tunnel"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	// maxKnown bounds the instances whose whereabouts are remembered.
	maxKnown = 4096
	// maxTries bounds the instances that one connection is offered to.
	maxTries = 12
)

// Service serves a node's users.
type Service struct {
	pb.UnimplementedConnectionsServer
	pool   link.Pool
	names  *names.Service
	origin *origin.Origin

	mu    sync.Mutex
	known *simplelru.LRU[string, *pb.Endpoint] // by name: hints, which spare a call to the home
}

// New returns a Service.
func New(pool link.Pool, names *names.Service, origin *origin.Origin) *Service {
	known, _ := simplelru.NewLRU[string, *pb.Endpoint](maxKnown, nil) // only a size below 1 fails
	return &Service{pool: pool, names: names, origin: origin, known: known}
}

// Steer implements pb.ConnectionsServer.
func (s *Service) Steer(ctx context.Context, r *pb.SteerRequest) (*pb.Named, error) {
	return s.origin.Forwarder.Steer(ctx, r)
}

// Connect implements pb.ConnectionsServer.
func (s *Service) Connect(call *pb.Call, stream pb.Connections_ConnectServer) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	user, err := local.Caller(ctx)
	if err != nil {
		return err
	}
	conn, err := local.Conn(ctx)
	if err != nil {
		return err
	}
	var at *pb.Endpoint
	var host pb.Node_TunnelClient
	if call.GetPort() != 0 {
		if at, err = s.origin.Endpoint(user, model.JobID(call.GetName())); err == nil {
			host, err = s.tunnel(ctx, at, &pb.Opening{Port: call.GetPort()})
		}
		if status.Code(err) == codes.Unavailable {
			err = fmt.Errorf("the task's host, %s, can't be reached", at.GetHostName())
		}
	} else if call.Name, err = model.ParseServiceName(call.GetName()); err == nil {
		call.User = user.Name
		at, host, err = s.open(ctx, call)
	}
	if err == nil {
		err = stream.Send(at)
	}
	if err != nil {
		tunnel.Reset(conn)
		return err
	}
	// What is still on its way to the service would be dropped with the call.
	if tunnel.Join(ctx, conn, host, nil) == nil {
		<-host.Context().Done()
	}
	return nil
}

// open returns a tunnel that the service has taken. If an instance has ended, that
// shows before any data is sent, so another can be tried without the caller noticing.
func (s *Service) open(ctx context.Context, call *pb.Call) (at *pb.Endpoint, host pb.Node_TunnelClient, err error) {
	s.mu.Lock()
	at, _ = s.known.Get(call.GetName())
	s.mu.Unlock()
	for try := range maxTries {
		if at == nil {
			if at, err = s.wake(ctx, call); err != nil {
				return nil, nil, err
			}
		}
		if host, err = s.tunnel(ctx, at, &pb.Opening{User: call.GetUser()}); err == nil {
			return at, host, nil
		}
		s.forget(call.GetName(), at)
		switch code := status.Code(err); {
		case code == codes.Aborted: // its host doesn't know yet whether it has crashed
			time.Sleep(5 * time.Millisecond << min(try, 7))
		case code == codes.FailedPrecondition || code == codes.Unavailable && try > 0:
			call.Stale, call.StaleHost = at.GetLeaseId(), at.GetHost()
		case code != codes.Unavailable:
			return nil, nil, explain(call, at, err)
		}
		err, at = explain(call, at, err), nil
	}
	return nil, nil, err
}

func explain(call *pb.Call, at *pb.Endpoint, err error) error {
	if status.Code(err) == codes.PermissionDenied {
		return errors.New(wire.Text(status.Convert(err).Message()))
	}
	return fmt.Errorf("%s on %s: %s", call.GetName(), wire.Text(at.GetHostName()), wire.Text(status.Convert(err).Message()))
}

func (s *Service) wake(ctx context.Context, call *pb.Call) (at *pb.Endpoint, err error) {
	if err := s.names.At(ctx, call.GetName(), func(home model.NodeID) (err error) {
		at, err = pb.NewServicesClient(s.pool.Conn(home, rpc.Tunnels)).Wake(ctx, call)
		return err
	}); err != nil {
		return nil, errors.New(wire.Lines(status.Convert(err).Message()))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known.Add(call.GetName(), at)
	return at, nil
}

func (s *Service) forget(name string, at *pb.Endpoint) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known, _ := s.known.Peek(name); known == at {
		s.known.Remove(name)
	}
}

func (s *Service) tunnel(ctx context.Context, at *pb.Endpoint, opening *pb.Opening) (pb.Node_TunnelClient, error) {
	host, err := pb.NewNodeClient(s.pool.Conn(model.NodeID(at.GetHost()), rpc.Tunnels)).Tunnel(ctx)
	if err == nil {
		opening.Job, opening.LeaseId = at.GetJob(), at.GetLeaseId()
		_ = host.Send(&pb.Piece{Opening: opening}) // Recv says why it failed
		_, err = host.Recv()
	}
	return host, err
}
