package gossip

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
)

const ada, bob model.NodeID = "aaaaaaaaaaaaaaaa", "bbbbbbbbbbbbbbbb"

// The Groups here have no socket, so these addresses are only labels.
var here, there = netip.MustParseAddrPort("127.0.0.1:2"), netip.MustParseAddrPort("127.0.0.1:3")

type inbox struct{ messages, notes []string }

func (b *inbox) Message(_ model.NodeID, payload []byte) {
	b.messages = append(b.messages, string(payload))
}
func (b *inbox) Note(_ model.NodeID, note []byte)         { b.notes = append(b.notes, string(note)) }
func (*inbox) Liveness(model.NodeID, bool)                {}
func (*inbox) UnknownSender(model.NodeID, netip.AddrPort) {}
func (*inbox) Relay(model.NodeID, []byte) int             { return 0 }
func (*inbox) Stream(context.Context, model.NodeID) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}

func newGroup(t testing.TB, self, other model.NodeID, key byte) (*Group, *inbox) {
	t.Helper()
	box := new(inbox)
	g, err := New(self, 1, box, slog.New(slog.DiscardHandler))
	if err == nil {
		t.Cleanup(g.Close)
		err = g.SetKey("pool", bytes.Repeat([]byte{key}, 32))
	}
	if err != nil {
		t.Fatal(err)
	}
	g.SetPeer(other, 1, nil)
	return g, box
}

func TestOnlyIntactDatagramsCount(t *testing.T) {
	g, box := newGroup(t, ada, bob, 1)
	sender, _ := newGroup(t, bob, ada, 1)
	outdated, _ := newGroup(t, bob, ada, 2)
	g.receive(outdated.seal(kindMessage, false, []byte("old key")), there)
	datagram := sender.seal(kindMessage, false, make([]byte, MaxMessage))
	for i := range datagram {
		bent := bytes.Clone(datagram)
		bent[i] ^= 1
		g.receive(bent, there)
		g.receive(datagram[:i], there)
	}
	if len(box.messages) != 0 {
		t.Fatalf("got %d messages", len(box.messages))
	}
	g.receive(datagram, here)
	if len(box.messages) != 1 || len(datagram) != MaxDatagram {
		t.Fatalf("got %d messages from %d bytes", len(box.messages), len(datagram))
	}
	g.receive(datagram, there)
	if route, _ := g.Path(bob); route != here {
		t.Errorf("a replay moved the route to %s", route)
	}
}

func TestNotesAreNoGroupMessages(t *testing.T) {
	g, box := newGroup(t, ada, bob, 1)
	sender, _ := newGroup(t, bob, ada, 1)
	g.receive(sender.seal(kindNote, false, []byte("one")), here)
	g.receive(sender.seal(kindMulticastNote, false, []byte("all")), there)
	g.receive(sender.seal(kindMulticastNote+1, false, []byte("of a later version")), there)
	if route, _ := g.Path(bob); fmt.Sprint(box.notes, box.messages) != "[one all] []" || route != here {
		t.Errorf("got the notes %q and the messages %q, and the route is %s", box.notes, box.messages, route)
	}
}

func TestAdvertised(t *testing.T) {
	lan := []Interface{{Addrs: []netip.Addr{netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("192.0.2.1")}}}
	wildrecord := netip.MustParseAddrPort("[::]:7")
	got := fmt.Sprint(Advertised(wildrecord, lan), Advertised(wildrecord, nil), Advertised(here, lan))
	if want := "[192.0.2.1:7 [2001:db8::1]:7] [127.0.0.1:7] [127.0.0.1:2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzDatagram(f *testing.F) {
	g, box := newGroup(f, ada, bob, 1)
	sender, _ := newGroup(f, bob, ada, 1)
	outdated, _ := newGroup(f, bob, ada, 2)
	f.Add(outdated.seal(kindMulticast, true, []byte("ad")))
	f.Add(append([]byte{byte(kindProbe)}, make([]byte, 16)...))
	f.Fuzz(func(t *testing.T, b []byte) {
		if g.receive(b, here); len(box.messages) > 0 {
			t.Fatal("a message was taken from one who lacks the key")
		}
		// A member's garbage must not bring memberlist down either.
		g.receive(sender.seal(kindMemberlist, false, b), here)
	})
}

// A member's datagram arrives whole or not at all, and its bytes don't show what it says.
func FuzzSealed(f *testing.F) {
	g, box := newGroup(f, ada, bob, 1)
	sender, _ := newGroup(f, bob, ada, 1)
	for k := range 4 {
		f.Add(uint8(k), []byte("an ad, or the note of a name"), uint16(13*k), byte(k))
	}
	f.Fuzz(func(t *testing.T, k uint8, payload []byte, at uint16, change byte) {
		datagram := sender.seal(kindMessage+kind(k%4), false, payload)
		if len(payload) >= 16 && bytes.Contains(datagram, payload) {
			t.Error("it is not encrypted")
		}
		datagram[int(at)%len(datagram)] ^= change
		*box = inbox{}
		g.receive(datagram, here)
		var want []string
		if change == 0 && len(payload) > 0 {
			want = []string{string(payload)}
		}
		if got := append(box.messages, box.notes...); !slices.Equal(got, want) || len(box.notes) > 0 && k%4 < 2 {
			t.Errorf("got %+v, want %q", box, want)
		}
	})
}
