package transport

import (
	"context"
	"errors"
	"net"
	"net/netip"

	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

var errOwnAddress = errors.New("that is this node's own address")

// Dialer seeks the first node, other than this one, for which accept returns nil.
// The node's own record, if given, lets a callee that doesn't know this node call it back.
func (e *Endpoint) Dialer(lane rpc.Lane, own *poolpb.Signed, accept func(*rpc.Remote) error) rpc.Dialer {
	hello := e.Greeting()
	hello.Record = own
	d := rpc.Dialer{Certificate: e.Store.TLS(), Greeting: hello, Accept: func(r *rpc.Remote) error {
		if r.Greeting.GetInstance() == hello.GetInstance() {
			return errOwnAddress
		}
		return accept(r)
	}}
	if lane == rpc.Upkeep {
		hello.Upkeep, d.Meter = true, &e.Upkeep
	}
	return d
}

// DialMember finds a member by one of the ways; an empty id accepts any.
func (e *Endpoint) DialMember(ctx context.Context, id model.NodeID, lane rpc.Lane, own *poolpb.Signed, ways []rpc.Way) (*rpc.Link, error) {
	return e.Dialer(lane, own, func(r *rpc.Remote) error {
		if found, err := trust.NodeOf(r.Chain[0]); err != nil || id != "" && found != id {
			return rpc.ErrWrongNode
		}
		callee, err := e.Store.Root().Verify(r.Chain[0].Raw)
		if err != nil {
			return ErrOtherPool
		}
		if _, revoked := e.Store.Revoked(callee); revoked {
			return errors.New("that node was revoked")
		}
		r.Peer = callee.Peer
		return nil
	}).Dial(ctx, ways)
}

// DialInviter finds the node that made a token. The link may call only the Admission service.
func (e *Endpoint) DialInviter(ctx context.Context, token trust.Token) (*rpc.Link, error) {
	ways := rpc.At(token.Addrs)
	if token.Inviter != "" {
		for i, addr := range token.Addrs {
			ways[i] = rpc.Way{Path: rpc.Relayed, Relay: addr.String(), After: rpc.Stagger, Open: func(ctx context.Context) (net.Conn, error) {
				return e.reachInviter(ctx, token, addr)
			}}
		}
	}
	return e.applicant(token.Pool).Dial(ctx, ways)
}

func (e *Endpoint) applicant(pool string) rpc.Dialer {
	d := e.Dialer(rpc.Control, nil, func(r *rpc.Remote) error {
		root, callee, err := RootOf(*r)
		if err != nil || root.Pool != pool {
			return ErrOtherPool
		}
		r.Peer = callee.Peer
		return nil
	})
	d.Greeting.Applicant = true
	return d
}

// reachInviter gets a socket to an outbound-only inviter from the relay at an address.
func (e *Endpoint) reachInviter(ctx context.Context, token trust.Token, relay netip.AddrPort) (net.Conn, error) {
	link, err := e.applicant(token.Pool).Dial(ctx, rpc.At([]netip.AddrPort{relay}))
	if err != nil {
		return nil, err
	}
	defer link.Close()
	nonce := rpc.NewNonce()
	if _, err := poolpb.NewAdmissionClient(link).ReachInviter(ctx, &poolpb.ReachInviterRequest{Inviter: string(token.Inviter), Nonce: nonce[:]}); err != nil {
		return nil, errors.New(rpc.Clip(status.Convert(err).Message()))
	}
	return rpc.Present(ctx, relay, nonce)
}

// RootOf returns the authority that the other end names, and the identity that this authority issued to it.
func RootOf(r rpc.Remote) (trust.Root, trust.Identity, error) {
	if len(r.Chain) != 2 {
		return trust.Root{}, trust.Identity{}, ErrOtherPool
	}
	root, err := trust.ParseRoot(r.Chain[1].Raw)
	if err != nil {
		return root, trust.Identity{}, err
	}
	id, err := root.Verify(r.Chain[0].Raw)
	return root, id, err
}
