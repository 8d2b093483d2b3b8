package record

import (
	"net/netip"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/gossip"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// MaxRelays is how many a node names.
const MaxRelays = 2

// Relay is a member through which an outbound-only node is reached.
type Relay struct {
	ID    model.NodeID
	Name  string
	Addrs []netip.AddrPort // the one at which that node reached it comes first
}

// Equal reports whether nothing differs.
func (r Relay) Equal(other Relay) bool {
	return r.ID == other.ID && r.Name == other.Name && slices.Equal(r.Addrs, other.Addrs)
}

// ToWire encodes it.
func (r Relay) ToWire() *poolpb.NodeRecord_Relay {
	return &poolpb.NodeRecord_Relay{Node: string(r.ID), Name: r.Name, Addresses: Texts(r.Addrs)}
}

func parseRelays(encoded []*poolpb.NodeRecord_Relay) (relays []Relay) {
	for _, r := range encoded[:min(len(encoded), MaxRelays)] {
		relays = append(relays, Relay{ID: model.NodeID(r.GetNode()), Name: rpc.Clip(r.GetName()), Addrs: ParseAddrs(r.GetAddresses())})
	}
	return relays
}

// ParseAddrs reads as many of another node's addresses as it may advertise, and skips malformed ones.
func ParseAddrs(texts []string) (addrs []netip.AddrPort) {
	for _, text := range texts {
		if a, err := netip.ParseAddrPort(text); err == nil && len(addrs) < gossip.MaxAddrs {
			addrs = append(addrs, a)
		}
	}
	return addrs
}

// Texts is the inverse of ParseAddrs.
func Texts(addrs []netip.AddrPort) (texts []string) {
	for _, a := range addrs {
		texts = append(texts, a.String())
	}
	return texts
}
