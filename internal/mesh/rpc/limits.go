package rpc

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/quota"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Anyone can open an unauthenticated connection, so those get little. A connection is one
// until its certificate is accepted, and an applicant's stays one.
const (
	maxUnauthenticated   = 1024
	unauthenticatedBytes = 96 << 10
	applicantTime        = 20 * time.Second
	applicantCalls       = 8 // a join makes one

	applicantsPerSecond = 20 // from one address
	applicantBurst      = 1000
)

const (
	maxNodeConns = 256 // a node needs one for each lane, and keeps old ones for their calls
	// A peer pool can make any number of nodes, so its nodes are counted together.
	maxPeerConns = 4096
	maxCalls     = int(Relays) * maxStreams
)

// limits keeps each caller to a share of the node.
type limits struct {
	unauthenticated quota.Provisional[netip.Addr]
	applicants      quota.Rate[netip.Addr]
	nodes, peers    quota.Count[string] // of connections
	calls           *quota.Calls[string]
}

func newLimits() *limits {
	return &limits{
		unauthenticated: quota.Provisional[netip.Addr]{Most: min(maxUnauthenticated, quota.OpenFiles()/4)},
		applicants:      quota.Rate[netip.Addr]{PerSecond: applicantsPerSecond, Burst: applicantBurst},
		nodes:           quota.Count[string]{Most: maxNodeConns},
		peers:           quota.Count[string]{Most: min(maxPeerConns, quota.OpenFiles()/2)},
		calls:           quota.NewCalls[string](maxCalls),
	}
}

// source is what an unauthenticated caller is counted under. One machine can use all of an IPv6 subnet.
func source(remote net.Addr) netip.Addr {
	tcp, _ := remote.(*net.TCPAddr)
	addr := tcp.AddrPort().Addr().Unmap()
	if subnet, err := addr.Prefix(64); err == nil {
		return subnet.Addr()
	}
	return addr
}

// account returns what a node's use is counted under, and a name for that.
func account(caller model.Peer) (key, name string) {
	if caller.Via() != "" {
		return caller.Pool, "your pool"
	}
	return string(caller.ID), caller.Name
}

// admitConn counts the connection of a caller that the Gate has let in, until release.
func (l *limits) admitConn(self string, r Remote, from netip.Addr) (release func(), _ *poolpb.Rejection) {
	if r.Greeting.GetApplicant() {
		if l.applicants.Allow(time.Now(), from) {
			return func() {}, nil
		}
		return nil, &poolpb.Rejection{Text: fmt.Sprintf("%s has had too many tries to join from this address: the limit is %d, and then %d a second; try again in a minute",
			self, l.applicants.Burst, l.applicants.PerSecond)}
	}
	conns := &l.nodes
	if r.Peer.Via() != "" {
		conns = &l.peers
	}
	key, name := account(r.Peer)
	if release = conns.Take(key); release == nil {
		return nil, &poolpb.Rejection{Text: fmt.Sprintf("%s has %d connections open to %s, which is the limit; wait for some to end", name, conns.Most, self)}
	}
	return release, nil
}

// admitCall counts a call until its context ends.
func (l *limits) admitCall(call context.Context, caller remoteAuth) error {
	if !caller.Greeting.GetApplicant() {
		key, name := account(caller.Peer)
		return l.calls.Admit(call, key, name)
	}
	if caller.calls.Add(1) > applicantCalls {
		return status.Errorf(codes.ResourceExhausted, "a node that is not a member may make %d calls on one connection; join with an invitation", applicantCalls)
	}
	return nil
}
