package mesh

import (
	"context"
	"net/netip"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
)

func TestIdleConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	ada := start(t, Config{Name: "ada"})
	bob := ada.admit(t, "bob")
	becomes(t, ada.roll, "ada bob")
	client := rpc.NewClient(func(_ context.Context, _ model.NodeID, lane rpc.Lane) (*rpc.Link, error) {
		return ada.net.Dialer(lane, nil, func(*rpc.Remote) error { return nil }).Dial(t.Context(), rpc.At([]netip.AddrPort{netip.MustParseAddrPort(bob.Addr())}))
	})
	defer client.Cut(rpc.All)
	use := func(lane rpc.Lane) (link *rpc.Link) {
		check(t, client.Use(t.Context(), bob.id(), lane, func(l *rpc.Link) (err error) {
			link = l
			_, err = who(t.Context(), l)
			return err
		}))
		return link
	}
	idle, used, streaming, upkeep := use(rpc.Control), use(rpc.Tunnels), use(rpc.Bulk), use(rpc.Upkeep)
	sink(t, client.Conn(bob.id(), rpc.Bulk))
	for i := range rpc.IdleTrims + 1 {
		if i == rpc.IdleTrims-1 {
			use(rpc.Tunnels)
		}
		client.Trim()
	}
	equal(t, use(rpc.Control) != idle, true)
	becomes(t, func() bool { _, err := who(t.Context(), idle); return err != nil }, true)
	equal(t, use(rpc.Tunnels), used)
	equal(t, use(rpc.Bulk), streaming)
	equal(t, use(rpc.Upkeep), upkeep)
}
