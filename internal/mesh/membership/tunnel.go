package membership

import (
	"context"
	"net"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// memberlist's streams ride on the upkeep lane, which spares them a
// handshake each and subjects them to its checks. None lasts long.
const tunnelLife = 10 * time.Second

type tunnel interface {
	Send(*poolpb.TunnelData) error
	Recv() (*poolpb.TunnelData, error)
}

func (s *session) Stream(ctx context.Context, to model.NodeID) (net.Conn, error) {
	if !s.t.IsNear(to) { // memberlist goes on probing those that have moved away, until it takes them for dead
		return nil, errFar
	}
	life, end := context.WithTimeout(s.ctx, tunnelLife)
	stop := context.AfterFunc(ctx, end) // ctx covers only the dialling
	stream, err := poolpb.NewPoolClient(s.t.net.Client.Conn(to, rpc.Upkeep)).Tunnel(life)
	stop()
	if err != nil {
		end()
		return nil, err
	}
	near, far := net.Pipe()
	go func() {
		defer end()
		splice(far, stream)
	}()
	return near, nil
}

func (p server) Tunnel(stream poolpb.Pool_TunnelServer) error {
	s, err := p.t.listening()
	if err != nil {
		return err
	}
	if !p.t.IsNear(rpc.Caller(stream.Context()).ID) {
		return errFar
	}
	near, far := net.Pipe()
	s.group.Accept(near)
	splice(far, stream)
	return nil
}

// splice copies both ways until either side ends.
func splice(conn net.Conn, stream tunnel) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(tunnelLife))
	go func() {
		defer conn.Close()
		for {
			chunk, err := stream.Recv()
			if err == nil {
				_, err = conn.Write(chunk.GetData())
			}
			if err != nil {
				return
			}
		}
	}()
	for {
		buf := make([]byte, 4<<10)
		size, err := conn.Read(buf)
		if err != nil || stream.Send(&poolpb.TunnelData{Data: buf[:size]}) != nil {
			return
		}
	}
}
