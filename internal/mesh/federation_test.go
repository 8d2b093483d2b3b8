package mesh

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

type guestsAskWho struct{}

func (guestsAskWho) PeerMayCall(n PeerNode, method string) bool {
	return n.Guest && method == "/test.Test/Who"
}

func TestPeerPoolsGetOnlyTheirCalls(t *testing.T) {
	t.Parallel()
	ada, pia, zed := start(t, Config{Name: "ada", PeerPolicy: guestsAskWho{}}), start(t, Config{Name: "pia"}), start(t, Config{Name: "zed"})
	token, err := ada.InvitePeer(trust.PeerTerms{Name: "physics", Lend: true})
	check(t, err)
	ctx := t.Context()
	check(t, pia.AddPeer(ctx, token, trust.PeerTerms{Name: "cs", Borrow: true}))

	conn := pia.Conn(pia.PeerContacts(ada.Self().Pool)[0], rpc.Control)
	if name, err := who(ctx, conn); name != "physics:pia" {
		t.Errorf("a peer's node passed as %q (%v)", name, err)
	}
	for _, method := range []string{
		poolpb.Pool_Sync_FullMethodName, poolpb.Pool_Compare_FullMethodName, poolpb.Pool_Tunnel_FullMethodName,
		poolpb.Admission_Admit_FullMethodName, poolpb.Pool_Probe_FullMethodName, "/test.Test/Echo",
	} {
		if err := conn.Invoke(ctx, method, new(poolpb.TunnelData), new(poolpb.TunnelData)); status.Code(err) != codes.PermissionDenied {
			t.Errorf("%s gave %v", method, err)
		}
	}
	if len(ada.Members()) != 1 || len(ada.Contacts()) > 0 {
		t.Error("a peer's node became a member")
	}
	if _, err := ada.Introduce(pia.Record(pia.Self().ID)); err == nil {
		t.Error("a peer's record passed for one of the pool's")
	}
	if _, err := pia.IntroducePeerNode(ada.Self().Pool, zed.Record(zed.Self().ID)); err == nil {
		t.Error("an unknown pool's record passed for a peer's")
	}
	_, err = zed.dialAnyone(t, ada, false)
	if !rpc.Rejected(err, poolpb.Rejection_FOREIGN) {
		t.Errorf("an unknown pool's node got %v", err)
	}

	check(t, ada.RemovePeer(ctx, "physics"))
	if _, err := who(ctx, conn); err == nil {
		t.Error("a former peer was served")
	}
}
