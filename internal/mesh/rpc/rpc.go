// Package rpc owns calls between nodes: gRPC over mutual TLS 1.3, with a
// greeting between the two in which either side can say why it refuses.
//
// It doesn't know whom to trust or where nodes are: a Gate tells it.
package rpc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/intake"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Lane picks one of the TCP connections to a node.
type Lane int

const (
	// Control is for small calls that must not wait.
	Control Lane = iota
	// Bulk is for files and output.
	Bulk
	// Tunnels is for services' connections, which must not wait behind files.
	Tunnels
	// Upkeep is for membership and managers: the traffic that an owner's bound covers.
	Upkeep
	// Relays is for sessions with relays. It is never relayed itself.
	Relays
	lanes
)

// MaxMessage bounds one gRPC message, in either direction.
const MaxMessage = 8 << 20

const (
	dialTimeout     = 3 * time.Second
	indirectTimeout = 5 * time.Second // a relay may have to be called first
	// A silent connection with calls open is pinged, and then given up.
	pingAfter   = 10 * time.Second
	pingTimeout = 5 * time.Second
	// Fixed windows spare each call the pings with which gRPC sizes its own.
	// A stalled stream holds at most streamWindow of memory.
	streamWindow = 4 << 20
	connWindow   = 16 << 20
	writeBuffer  = 128 << 10
)

// Gate is this node's identity and its judgement of others.
type Gate interface {
	Self() model.Peer
	Certificate() *tls.Certificate
	Greeting() *poolpb.Greeting
	// Vet decides on the other end, which has proved that it holds the key of
	// chain[0]. For an applicant only the Peer's ID is believed.
	Vet(chain []*x509.Certificate, g *poolpb.Greeting) (model.Peer, *poolpb.Rejection)
	// Welcome is told of a caller that Vet let in, before its first call.
	Welcome(Remote)
	// Permits says whether such a caller may call a method. It must not block.
	Permits(caller model.Peer, method string) bool
}

// Remote is the other end of a connection.
type Remote struct {
	Peer     model.Peer
	Chain    []*x509.Certificate
	Greeting *poolpb.Greeting
	Addr     netip.AddrPort // of the socket's other end, which is a relay's or a passing one unless Path is Direct
	Local    netip.Addr     // of its own end
	Path     Path           // known only to the side that dialled
	Relay    string         // the name of the relay that helped, if one did
}

// Translated reports whether NAT has changed the address from which this node dialled.
func (r Remote) Translated() bool {
	seen, err := netip.ParseAddr(r.Greeting.GetSeenAt())
	return err == nil && r.Path == Direct && seen != r.Local
}

// Caller returns the verified, unrevoked node behind a handler's context:
// this node itself for an in-process call.
func Caller(ctx context.Context) model.Peer { return RemoteOf(ctx).Peer }

// RemoteOf returns all that is known of the connection behind a handler's context.
func RemoteOf(ctx context.Context) Remote {
	if p, ok := peer.FromContext(ctx); ok {
		switch a := p.AuthInfo.(type) {
		case remoteAuth:
			return a.Remote
		case localAuth:
			return Remote{Peer: a.gate.Self()}
		}
	}
	return Remote{}
}

type remoteAuth struct {
	credentials.CommonAuthInfo
	Remote
	calls  *atomic.Int32 // that an applicant has made
	intake *intake.Conn
}

func (remoteAuth) AuthType() string { return "lull" }

type localAuth struct {
	credentials.CommonAuthInfo
	gate Gate
}

func (localAuth) AuthType() string { return "local" }
