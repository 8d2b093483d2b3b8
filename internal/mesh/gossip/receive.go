package gossip

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"
)

func (g *Group) read(conn *net.UDPConn) {
	buf := make([]byte, MaxDatagram)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			g.receive(buf[:n], unmap(from))
		}
	}
}

// Relayed takes a datagram that a member sent with Handler.Relay.
func (g *Group) Relayed(datagram []byte) {
	if h, ok := parseHeader(datagram); ok && !h.kind.multicast() && len(datagram) <= MaxDatagram {
		g.receive(datagram, netip.AddrPort{})
	}
}

func (g *Group) receive(datagram []byte, from netip.AddrPort) {
	if len(datagram) == 1+len(Nonce{}) && kind(datagram[0]) == kindProbe {
		g.probed(Nonce(datagram[1:]))
		return
	}
	h, ok := parseHeader(datagram)
	if !ok || h.from == g.self {
		return
	}
	if h.kind.multicast() {
		from = netip.AddrPortFrom(from.Addr(), h.port)
	}
	payload, unknown := g.admit(h, datagram, from)
	if unknown {
		g.handler.UnknownSender(h.from, from)
	}
	switch {
	case len(payload) == 0:
	case h.kind == kindMemberlist:
		g.transport.deliver(payload)
	case h.kind == kindNote || h.kind == kindMulticastNote:
		g.handler.Note(h.from, payload)
	default:
		g.handler.Message(h.from, payload)
	}
}

// admit opens a datagram and learns what it can of the path to its sender.
func (g *Group) admit(h header, datagram []byte, from netip.AddrPort) (payload []byte, unknown bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	// A node that has no peer doesn't react to anything.
	if g.closed || g.aead == nil || h.pool != g.pool || g.alone() {
		return nil, false
	}
	g.received.Add(onWire(len(datagram), from))
	p := g.peers[h.from]
	if p == nil || p.instance != h.instance {
		return nil, true
	}
	payload, err := unseal(g.aead, datagram)
	if err != nil {
		return nil, true
	}
	// The two come through different sockets, so they overtake each other.
	newest := &p.newestUnicast
	if h.kind.multicast() {
		newest = &p.newestMulticast
	}
	if h.counter <= *newest {
		if h.kind == kindMemberlist {
			return nil, false // a replay must not keep a dead node alive
		}
		return payload, false
	}
	*newest, p.spoke = h.counter, time.Now()
	if !h.kind.multicast() {
		p.route, p.hearsUs = cmp.Or(from, p.route), h.hearsYou
		return payload, !g.alive[h.from]
	}
	first := p.heard.IsZero()
	p.heard = time.Now()
	if first {
		g.unicast(p, kindMessage, nil)
		if !p.hearsUs { // it may only just have begun to listen
			g.beacon()
		}
	}
	return payload, !g.alive[h.from] || from != p.route && !slices.Contains(p.addrs, from)
}
