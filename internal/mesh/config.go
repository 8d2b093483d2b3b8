package mesh

import (
	"log/slog"

	"google.golang.org/grpc"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/admission"
	"github.com/lullpool/lull/internal/mesh/federation"
	"github.com/lullpool/lull/internal/mesh/membership"
)

// MaxAd is the largest payload that Publish takes.
const MaxAd = membership.MaxAd

// ErrOtherCluster says that a node claims more than its certificate does.
var ErrOtherCluster = membership.ErrOtherCluster

// LeastTrip returns the least of a few round trips.
var LeastTrip = membership.LeastTrip

// The types of a Node's parts that its users meet.
type (
	Member        = membership.Member
	Events        = membership.Events
	Datagrams     = membership.Datagrams
	PeerNode      = federation.PeerNode
	InviteOptions = admission.InviteOptions
	Finding       = membership.Finding
)

// Config is what a Node needs from the daemon.
type Config struct {
	Dir string // the Node's own; made with mode 0700

	// Name, Owner and Cluster describe a node that has no identity yet.
	// Owner is also the name that the node asks for when it joins.
	Name, Owner, Cluster string

	Version string // the release, for people
	Log     *slog.Logger

	// Each of these may be nil.
	Services   Services
	Events     Events
	Datagrams  Datagrams
	PeerPolicy PeerPolicy         // without one, a peer pool's nodes may call none of the Services
	Seek       func(model.NodeID) // is told of each failed call to a node that isn't of this cluster, and must not block

	// Tests replace these.
	protocol    uint32
	maxFar      int
	firstSerial uint64
}

// Services is what the daemon serves to other nodes.
type Services interface {
	Register(grpc.ServiceRegistrar)
}

// PeerPolicy says whether a peer pool's node may call one of the daemon's methods. It must not block.
type PeerPolicy interface {
	PeerMayCall(caller PeerNode, method string) bool
}
