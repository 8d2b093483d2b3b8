package host

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/proxy/tunnel"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// errNoInstance sends a caller back to the service's home.
var errNoInstance = status.Error(codes.FailedPrecondition, "that instance of the service is over")

// Tunnel serves one connection to a service or a run that is here.
func (s *Service) Tunnel(call pb.Node_TunnelServer) error {
	first, err := call.Recv()
	if err != nil {
		return err
	}
	if first.GetOpening().GetPort() != 0 {
		return s.forward(call, first.GetOpening())
	} else if rpc.Caller(call.Context()).Via() != "" {
		return status.Error(codes.PermissionDenied, "only members of the pool may call its services")
	}
	v, err := s.connect(call.Context(), first.GetOpening(), &model.Caller{Peer: rpc.Caller(call.Context()), User: wire.Text(first.GetOpening().GetUser())})
	if err != nil {
		return err
	}
	defer s.disconnect(v)
	ctx, cancel := context.WithTimeout(call.Context(), v.Job.Service.Patience)
	defer cancel()
	defer context.AfterFunc(v.life, cancel)()
	conn, err := v.runner.Dial(ctx, v.address)
	if err != nil && ctx.Err() != nil && v.life.Err() == nil {
		return fmt.Errorf("it has accepted no connection for %s", model.Brief(v.Job.Service.Patience))
	} else if err != nil { // it is on its way out, or has closed its port for now
		return status.Error(codes.Aborted, fmt.Sprint("it no longer listens: ", err))
	}
	return join(call, conn, v.life.Done())
}

// join tells the caller that its connection is taken, and carries that.
func join(call pb.Node_TunnelServer, conn *net.TCPConn, gone <-chan struct{}) error {
	if err := call.Send(&pb.Piece{}); err != nil {
		conn.Close()
		return err
	}
	return tunnel.Join(call.Context(), conn, call, gone)
}

// connect finds the server and counts the connection under one lock, so that the server can't be stopped as idle
// in between.
func (s *Service) connect(ctx context.Context, to *pb.Opening, caller *model.Caller) (*server, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apply(corehost.Tick{})
	leaseID := model.Serial(to.GetLeaseId())
	// The kernel would accept for a frozen server, and reset the connection if that is then stopped.
	if err := s.await(ctx, func() bool { return !s.core.Stalls(leaseID) }); err != nil {
		return nil, err
	}
	c := s.claims[leaseID]
	switch {
	case c == nil || string(c.Job.ID) != to.GetJob() || c.server == nil || !s.core.Serves(c.LeaseID):
		return nil, errNoInstance
	case !c.Job.Service.Allows(caller):
		return nil, wire.NotAllowed(c.Job.Name, caller)
	case c.server.connections >= model.MaxConnections:
		return nil, status.Errorf(codes.ResourceExhausted, "it has %d connections, which is the limit; try again later", model.MaxConnections)
	}
	c.server.connections++
	s.apply(corehost.Used{LeaseID: c.LeaseID, N: c.server.n, Connections: c.server.connections})
	return c.server, nil
}

func (s *Service) disconnect(v *server) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v.connections--
	s.apply(corehost.Used{LeaseID: v.LeaseID, N: v.n, Connections: v.connections})
}
