// Package record owns the node record: what a node signs about itself, namely
// its certificate, addresses and release. Anyone can pass a record on, and
// whoever has it can call the node.
package record

import (
	"errors"
	"net/netip"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

const (
	// Purpose is what a record is signed for. Stored records depend on the word.
	Purpose = "card"
	// MaxBytes bounds a record's body.
	MaxBytes = 8 << 10
)

// ErrInvalid means that a record can't be believed.
var ErrInvalid = errors.New("the node record is malformed or not signed by its node")

// Verified is a record that its node signed, with a certificate from the expected pool.
type Verified struct {
	trust.Identity
	Body     *poolpb.NodeRecord
	Envelope *poolpb.Signed // as it came, for passing on
	Addrs    []netip.AddrPort
	Relays   []Relay
	// Placement came with the record, and is not the node's own word.
	Placement parts.Placement
}

// Parse is Verify for an encoded record.
func Parse(root trust.Root, data []byte) (Verified, error) {
	signed := new(poolpb.Signed)
	if proto.Unmarshal(data, signed) != nil {
		return Verified{}, ErrInvalid
	}
	return Verify(root, signed)
}

// Verify checks a record against a pool's authority. It doesn't look for revocations.
func Verify(root trust.Root, s *poolpb.Signed) (Verified, error) {
	v := Verified{Body: new(poolpb.NodeRecord), Envelope: s}
	if len(s.GetBody()) > MaxBytes || proto.Unmarshal(s.GetBody(), v.Body) != nil {
		return v, ErrInvalid
	}
	var err error
	if v.Identity, err = root.Verify(v.Body.GetCertificate()); err != nil {
		return v, err
	}
	if string(v.Peer.ID) != s.GetNode() || !v.Signed(Purpose, s.GetBody(), s.GetSignature()) {
		return v, ErrInvalid
	}
	v.Placement = Placement(s.GetPlacement())
	v.Peer.Part = v.Placement.Part
	v.Body.Release = rpc.Clip(v.Body.GetRelease())
	v.Addrs, v.Relays = ParseAddrs(v.Body.GetAddresses()), parseRelays(v.Body.GetRelays())
	return v, nil
}

// Release returns what the node ran when it signed the record. Stored records of protocol 1 name none.
func (v Verified) Release() model.Release {
	return model.Release{Version: v.Body.GetRelease(), Protocol: max(v.Body.GetProtocol(), 1)}
}

// InClusterOf reports whether the node shares a cluster with another.
func (v Verified) InClusterOf(p model.Peer) bool {
	return v.Peer.Pool == p.Pool && v.Peer.Cluster == p.Cluster
}

// InGroupOf reports whether it is also in the same part of that, and so in the same gossip group.
func (v Verified) InGroupOf(p model.Peer) bool { return v.InClusterOf(p) && v.Peer.Part == p.Part }

// Placed returns the record with another placement.
func (v Verified) Placed(p parts.Placement) Verified {
	if p != v.Placement {
		v.Placement, v.Peer.Part, v.Envelope = p, p.Part, WithPlacement(v.Envelope, p)
	}
	return v
}

// WithPlacement returns a copy of a signed record, with a placement.
func WithPlacement(s *poolpb.Signed, p parts.Placement) *poolpb.Signed {
	return &poolpb.Signed{Node: s.GetNode(), Body: s.GetBody(), Signature: s.GetSignature(), Placement: FromPlacement(p)}
}

// Placement decodes one. A malformed one is none.
func Placement(p *poolpb.Part) parts.Placement {
	if !parts.IsLabel(p.GetLabel()) {
		return parts.Placement{}
	}
	return parts.Placement{Part: p.GetLabel(), Version: p.GetVersion()}
}

// FromPlacement encodes one.
func FromPlacement(p parts.Placement) *poolpb.Part {
	if p == (parts.Placement{}) {
		return nil
	}
	return &poolpb.Part{Label: p.Part, Version: p.Version}
}
