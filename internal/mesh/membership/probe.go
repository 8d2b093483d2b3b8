package membership

import (
	"context"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/mesh/gossip"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Finding is one line of a diagnosis.
type Finding struct {
	Topic, Text, Remedy string
	Bad                 bool
}

const (
	// probeTimeout is how long one probe waits.
	probeTimeout = 2500 * time.Millisecond
	// probeGrace is how far a probe may lag behind the reply that says that it was sent.
	probeGrace = 500 * time.Millisecond
)

// Probe implements poolpb.PoolServer.
func (p server) Probe(ctx context.Context, req *poolpb.ProbeRequest) (*poolpb.ProbeReply, error) {
	s, err := p.t.listening()
	if err != nil {
		return nil, err
	}
	caller := rpc.RemoteOf(ctx).Addr.Addr()
	target, err := netip.ParseAddrPort(req.GetListening())
	if err != nil || len(req.GetNonce()) != len(rpc.Nonce{}) {
		return nil, status.Error(codes.InvalidArgument, "malformed probe")
	}
	if target.Addr().IsUnspecified() || target.Addr().IsLoopback() && !caller.IsLoopback() {
		target = netip.AddrPortFrom(caller, target.Port())
	}
	nonce := rpc.Nonce(req.GetNonce())
	arrived, forget := s.group.Expect(gossip.Nonce(nonce))
	defer forget()
	// The probes outlast the call, since the caller's may get here first.
	go func() {
		ctx, cancel := context.WithTimeout(s.ctx, probeTimeout)
		defer cancel()
		gossip.SendProbes(ctx, gossip.Nonce(nonce), target)
	}()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if conn, err := rpc.Present(ctx, target, nonce); err == nil {
		conn.Close()
	}
	_, heard := receive(ctx, arrived)
	return &poolpb.ProbeReply{Tried: target.String(), UdpHeard: heard}, nil
}

// receive waits for a channel until ctx ends. What has come by then counts.
func receive[T any](ctx context.Context, from <-chan T) (value T, ok bool) {
	select {
	case value = <-from:
		return value, true
	case <-ctx.Done():
	}
	select {
	case value = <-from:
		return value, true
	default:
		return value, false
	}
}

// Probe tests what a direct link itself doesn't prove: TCP back to this node, and UDP each way.
// It returns the paths that are blocked, and where the member looked for this node.
func (t *Table) Probe(ctx context.Context, link *rpc.Link) (blocked []Finding, tried netip.AddrPort, err error) {
	s, err := t.listening()
	if err != nil {
		return nil, tried, err
	}
	t.mu.Lock()
	here := s.port.Addr
	if link.Remote.Translated() && t.public.IsValid() && t.session == s {
		here = t.publicAddr()
	}
	t.mu.Unlock()

	nonce := rpc.NewNonce()
	datagram, forgetDatagram := s.group.Expect(gossip.Nonce(nonce))
	defer forgetDatagram()
	conns, forgetConn := t.net.Server.Expect(nonce)
	defer forgetConn()
	ctx, cancel := context.WithTimeout(ctx, 4*probeTimeout)
	defer cancel()
	name, there := link.Remote.Peer.Name, link.Remote.Addr
	go gossip.SendProbes(ctx, gossip.Nonce(nonce), there)

	wait, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	var tcpBack, udpBack bool
	var arrivals sync.WaitGroup
	arrivals.Go(func() { _, udpBack = receive(wait, datagram) })
	arrivals.Go(func() {
		if conn, came := receive(wait, conns); came {
			tcpBack = true
			conn.Close()
		}
	})
	began := time.Now()
	reply, err := poolpb.NewPoolClient(link).Probe(ctx, &poolpb.ProbeRequest{Nonce: nonce[:], Listening: here.String()})
	if err != nil {
		return nil, tried, err
	}
	timeout := time.AfterFunc(max(probeTimeout-time.Since(began), probeGrace), stopWaiting)
	arrivals.Wait()
	timeout.Stop()

	tried, _ = netip.ParseAddrPort(reply.GetTried())
	inbound := func(protocol string) {
		blocked = append(blocked, Finding{Topic: name, Bad: true,
			Text:   fmt.Sprintf("%s from %s doesn't reach this node at %s", protocol, name, tried),
			Remedy: fmt.Sprintf("open %s port %d in this node's firewall, and let it out of that of %s", protocol, here.Port(), name)})
	}
	switch {
	case !tcpBack && here.Addr().IsLoopback() && !there.Addr().IsLoopback():
		return []Finding{{Topic: name, Bad: true, Text: fmt.Sprintf("it listens only on %s", here), Remedy: fmt.Sprintf("run `lull up --listen :%d`", here.Port())}}, tried, ctx.Err()
	case !tcpBack && !udpBack:
		inbound("TCP and UDP")
		blocked[0].Text = fmt.Sprintf("nothing from %s reaches this node at %s", name, tried)
	case !tcpBack:
		inbound("TCP")
	case !udpBack:
		inbound("UDP")
	}
	if !reply.GetUdpHeard() {
		blocked = append(blocked, Finding{Topic: name, Bad: true,
			Text:   fmt.Sprintf("UDP from this node doesn't reach %s at %s", name, there),
			Remedy: OpenThere("UDP", there.Port(), name)})
	}
	return blocked, tried, ctx.Err()
}

// OpenThere is the remedy for a port of another node that is blocked.
func OpenThere(protocol string, port uint16, name string) string {
	return fmt.Sprintf("open %s port %d in the firewall of %s, and let it out of this node's", protocol, port, name)
}
