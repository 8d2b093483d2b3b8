// Package mesh makes a node a member of a pool. It only assembles the parts, each
// of which has its own lock, and decides which connections to accept:
//
//	admission   invitations and joining
//	federation  peer pools and their nodes
//	membership  who is in the pool, where, and whether alive
//	relay       reaching nodes that can only call out
//	transport   the port, and dialling
//	record      what a node signs about itself
//	gossip      datagrams and failure detection
//	rpc         calls over mutual TLS
//	trust       keys, certificates, revocations and signed settings, on disk
//
// A part imports only those below it in this list.
package mesh

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/admission"
	"github.com/lullpool/lull/internal/mesh/federation"
	"github.com/lullpool/lull/internal/mesh/membership"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Node is this node's part in its pool. It is safe for concurrent use.
type Node struct {
	*membership.Table
	*federation.Federation
	admission *admission.Service
	net       *transport.Endpoint
	config    Config

	life   sync.Mutex // one change of pool, port or name at a time; it comes before the parts' locks
	closed bool
}

// Open loads the node's identity, or makes a key and a pool of one. It opens
// no port and sends nothing.
func Open(c Config) (*Node, error) {
	log := cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	store, err := trust.Open(c.Dir, model.Peer{Name: c.Name, Owner: c.Owner, Cluster: cmp.Or(c.Cluster, "/")})
	if err != nil {
		return nil, err
	}
	release := model.Release{Version: rpc.Clip(c.Version), Protocol: cmp.Or(c.protocol, model.Protocol)}
	n := &Node{config: c, net: &transport.Endpoint{Store: store, Release: release}}
	n.net.NewInstance()
	n.net.Client = rpc.NewClient(n.dial)
	n.Table = membership.Open(n.net, membership.Config{
		Dir: c.Dir, Log: log, Events: c.Events, Datagrams: c.Datagrams, MaxFar: c.maxFar, FirstSerial: c.firstSerial,
	})
	n.Federation = federation.New(n.net, n.Table, log)
	n.admission = admission.New(n.net, n.Table, c.Owner, log)
	n.net.Server, err = rpc.NewServer(gate{n}, &n.net.Upkeep, func(r grpc.ServiceRegistrar) {
		membership.Register(r, n.Table)
		federation.Register(r, n.Federation)
		poolpb.RegisterRelaysServer(r, n.Relays())
		poolpb.RegisterAdmissionServer(r, n.admission)
		if c.Services != nil {
			c.Services.Register(r)
		}
	})
	if err != nil {
		return nil, err
	}
	return n, nil
}

// Conn returns a lasting handle for calls to a node. Calls to one that can't
// be reached fail with codes.Unavailable.
func (n *Node) Conn(id model.NodeID, lane rpc.Lane) grpc.ClientConnInterface {
	if id == n.Self().ID {
		return n.net.Server.Local(lane)
	}
	n.KeepRecord(id)
	return n.net.Client.Conn(id, lane)
}

func (n *Node) dial(ctx context.Context, id model.NodeID, lane rpc.Lane) (*rpc.Link, error) {
	if lane == rpc.Relays {
		return n.Relays().Dial(ctx, id)
	}
	if link, isPeerNode, err := n.DialPeerNode(ctx, id, lane); isPeerNode {
		return link, err
	}
	link, err := n.DialMember(ctx, id, lane)
	// Nobody says when a node of another cluster has a new address.
	if m, known := n.Member(id); err != nil && (!known || m.Far) && n.config.Seek != nil {
		n.config.Seek(id)
	}
	return link, err
}

// Invite returns a token that admits nodes through this one.
func (n *Node) Invite(o InviteOptions) (token string, err error) { return n.admission.Invite(o) }

// Withdraw ends an invitation of this node's.
func (n *Node) Withdraw(token string) error { return n.admission.Withdraw(token) }

// change makes one change of pool, port or name, unless the node is closed.
func (n *Node) change(do func() error) error {
	n.life.Lock()
	defer n.life.Unlock()
	if n.closed {
		return transport.ErrClosed
	}
	return do()
}

// Listen opens the node's port, or moves it, and looks for known members in
// the background. With port 0 it prefers the port that it had last.
func (n *Node) Listen(addr string) error {
	return n.change(func() error { return n.Table.Listen(addr) })
}

// Join enters the token's pool under a name ("" keeps the present one). It
// returns once this node is a member and the ads of its cluster are delivered.
func (n *Node) Join(ctx context.Context, token, name string) error {
	return n.JoinFor(ctx, token, name, 0)
}

// JoinFor is Join for a node that will run for at most so long, and that the pool then forgets. 0 is for good.
func (n *Node) JoinFor(ctx context.Context, token, name string, stay time.Duration) error {
	return n.change(func() error { return n.admission.Join(ctx, token, name, stay) })
}

// Rename reissues this node's certificate. An empty argument changes nothing.
func (n *Node) Rename(name, cluster string) error {
	return n.change(func() error { return n.admission.Rename(name, cluster) })
}

// Leave tells the others that this node is gone for good, and makes it a pool
// of one with no port. It won't destroy the only copy of a pool's authority.
func (n *Node) Leave(ctx context.Context) error {
	if n.HoldsOnlyAuthority() {
		return errors.New("this node holds the only copy of the pool's authority, without which nobody can invite or revoke; run `lull authority export` first, or `lull leave --force`")
	}
	return n.LeaveAnyway(ctx)
}

// LeaveAnyway is Leave without its care for the authority.
func (n *Node) LeaveAnyway(ctx context.Context) error {
	return n.change(func() error { return n.Table.Leave(ctx) })
}

// Close tells the others that this node is down, and stops it.
func (n *Node) Close() error {
	n.life.Lock()
	defer n.life.Unlock()
	if n.closed {
		return nil
	}
	n.closed = true
	n.Table.Close()
	n.net.Server.Close()
	return n.Save()
}
