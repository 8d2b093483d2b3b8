package mesh

import (
	"crypto/tls"
	"crypto/x509"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// gate decides who may connect, and what they may call, for the rpc server.
type gate struct{ n *Node }

func (g gate) Self() model.Peer              { return g.n.Self() }
func (g gate) Certificate() *tls.Certificate { return g.n.net.Store.TLS() }
func (g gate) Greeting() *poolpb.Greeting    { return g.n.net.Greeting() }

func (g gate) Vet(chain []*x509.Certificate, hello *poolpb.Greeting) (model.Peer, *poolpb.Rejection) {
	n, self := g.n, g.Self()
	if hello.GetProtocol() != n.net.Release.Protocol {
		if caller, err := n.net.Store.Root().Verify(chain[0].Raw); err == nil {
			n.CalledInOtherProtocol(caller.Peer.ID)
		}
		return model.Peer{}, rpc.Reject(poolpb.Rejection_VERSION, "%s runs Lull %s (protocol %d) and this node runs Lull %s (protocol %d); upgrade the older one",
			self.Name, n.net.Release.Version, n.net.Release.Protocol, rpc.Clip(hello.GetRelease()), hello.GetProtocol())
	}
	otherPool := rpc.Reject(poolpb.Rejection_FOREIGN, "%s belongs to another pool than this node; join its pool with an invitation from `lull invite`", self.Name)
	id, err := trust.NodeOf(chain[0])
	if err != nil {
		return model.Peer{}, otherPool
	}
	switch {
	case n.net.ShutOut() != nil:
		return model.Peer{}, rpc.Reject(poolpb.Rejection_OTHER, "%s is shut out of its pool; run `lull doctor` there", self.Name)
	case id == self.ID && hello.GetInstance() != n.net.Instance():
		return model.Peer{}, transport.RejectClone(self.Name, "the token's address")
	case hello.GetApplicant():
		return model.Peer{ID: id}, nil
	}
	caller, err := n.net.Store.Root().Verify(chain[0].Raw)
	if err != nil {
		if peer, known := n.VetPeerNode(chain); known {
			return peer, nil
		}
		return model.Peer{}, otherPool
	}
	return caller.Peer, n.net.RejectIfRevoked(caller)
}

func (g gate) Welcome(r rpc.Remote) {
	if r.Peer.Via() != "" {
		g.n.WelcomePeerNode(r)
	} else {
		g.n.WelcomeMember(r)
	}
}

// Permits keeps a node of another pool to the calls that the daemon allows it.
func (g gate) Permits(caller model.Peer, method string) bool {
	if caller.Via() == "" || strings.HasPrefix(method, "/"+poolpb.Federation_ServiceDesc.ServiceName+"/") {
		return true
	}
	node, known := g.n.PeerNode(caller.ID)
	if method == poolpb.Relays_Connect_FullMethodName {
		return known && node.Peer.Pool == caller.Pool && (node.Guest || node.Host)
	}
	policy := g.n.config.PeerPolicy
	return known && node.Peer.Pool == caller.Pool && policy != nil && policy.PeerMayCall(node, method)
}
