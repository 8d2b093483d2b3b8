//go:build linux

package network

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxConnections = 2048
	// listenerPort is where the daemon listens in the guest's namespace. No guest could.
	listenerPort = 1
	// aliasPorts bounds the connections that are remembered. The kernel still needs one for a while after it is closed.
	aliasPorts = 8 * maxConnections
	// acceptTime is how long a guest has to finish a handshake that it may have given up.
	acceptTime = time.Minute
)

// ends are a guest's address, and the one that it has sent to.
type ends struct{ guest, remote netip.AddrPort }

// connection is one that a guest has asked for.
type connection struct {
	ends
	alias    netip.AddrPort // from which the daemon's listener sees it come
	sequence uint32         // of its SYN
	accepted chan *net.TCPConn

	// Under the table's lock.
	made, over bool
}

// connections is the table of them.
type connections struct {
	mu     sync.Mutex
	byEnds map[ends]*connection
	byPort map[uint16]*connection // of the alias
	serial int
	open   int
	idle   func() // set once no more are wanted
}

// alias returns an address that the guest's kernel routes to the daemon. It changes each
// time that the ports come round, or the kernel would take a new connection for an old one.
func alias(guest netip.Addr, serial int) netip.AddrPort {
	round, port := byte(serial/aliasPorts), uint16(1+serial%aliasPorts)
	if guest.Is4() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{198, 19, 8, round}), port)
	}
	bytes := ownIPv6.As16()
	bytes[14], bytes[15] = 1, round
	return netip.AddrPortFrom(netip.AddrFrom16(bytes), port)
}

// add returns nil if there is no room.
func (t *connections) add(e ends, sequence uint32) *connection {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.begin() {
		return nil
	}
	for {
		t.serial++
		c := &connection{ends: e, alias: alias(e.guest.Addr(), t.serial), sequence: sequence, accepted: make(chan *net.TCPConn, 1)}
		old := t.byPort[c.alias.Port()]
		if old != nil && !old.over {
			continue
		} else if old != nil && t.byEnds[old.ends] == old {
			delete(t.byEnds, old.ends)
		}
		t.byEnds[e], t.byPort[c.alias.Port()] = c, c
		return c
	}
}

// begin counts a connection, if there is room for it. It needs mu.
func (t *connections) begin() bool {
	room := t.open < maxConnections && t.idle == nil
	if room {
		t.open++
	}
	return room
}

// finish undoes begin. It needs mu.
func (t *connections) finish() {
	if t.open--; t.open == 0 && t.idle != nil {
		t.idle()
	}
}

func (t *connections) whenIdle(f func()) {
	t.locked(func() {
		t.idle = f
		t.open++
		t.finish()
	})
}

func (t *connections) locked(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}

// find returns a segment's connection or nil, and whether it comes from the daemon's listener.
func (t *connections) find(from, to netip.AddrPort) (c *connection, reply, made bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c = t.byPort[to.Port()]; c != nil && c.alias == to && from.Port() == listenerPort && t.byEnds[c.ends] == c {
		return c, true, c.made
	}
	c = t.byEnds[ends{from, to}]
	return c, false, c != nil && c.made
}

func (n *Network) takeTCP(p packet) {
	c, reply, made := n.tcp.find(p.from, p.to)
	switch opens := p.has(flagSYN) && !p.has(flagACK); {
	case reply:
		p.from, p.to = c.remote, c.guest
		n.write(p)
	case opens && (c == nil || c.sequence != p.sequence()):
		if c = n.tcp.add(ends{p.from, p.to}, p.sequence()); c == nil {
			n.write(p.reset())
		} else {
			syn, _ := parse(slices.Clone(p.bytes))
			go n.connect(c, syn)
		}
	case made:
		n.toListener(c, p)
	case c == nil && !p.has(flagRST):
		n.write(p.reset())
	}
}

func (n *Network) toListener(c *connection, p packet) {
	p.from, p.to = c.alias, netip.AddrPortFrom(c.guest.Addr(), listenerPort)
	n.write(p)
}

// connect holds a guest's SYN until the real connection is made, so that the guest's connect fails if that does.
func (n *Network) connect(c *connection, syn packet) {
	defer n.tcp.locked(func() {
		c.over = true
		n.tcp.finish()
	})
	if f := n.onCall.Load(); f != nil && *f != nil {
		(*f)(c.remote.Addr())
	}
	outer, err := n.dial("tcp", c.remote)
	if err != nil {
		if errors.Is(err, unix.EHOSTUNREACH) {
			n.write(syn.unreachable(err))
		} else if !errors.Is(err, unix.ETIMEDOUT) { // the guest's own attempt has timed out too
			n.write(syn.reset())
		}
		return
	}
	defer outer.Close()
	n.tcp.locked(func() { c.made = true })
	n.toListener(c, syn)
	select {
	case inner := <-c.accepted:
		Splice(n.ctx, inner, outer.(*net.TCPConn))
	case <-time.After(acceptTime):
	case <-n.ctx.Done():
	}
}

func (n *Network) acceptConnections() error {
	serve := func(inner *net.TCPConn) {
		from := inner.RemoteAddr().(*net.TCPAddr).AddrPort()
		n.tcp.mu.Lock()
		defer n.tcp.mu.Unlock()
		if c := n.tcp.byPort[from.Port()]; c != nil && c.alias.Addr() == from.Addr().Unmap() && !c.over && len(c.accepted) == 0 {
			c.accepted <- inner
		} else {
			reset(inner)
		}
	}
	err := n.listen(netip.AddrPortFrom(netip.IPv6Unspecified(), listenerPort), serve)
	if err != nil { // a kernel may have no IPv6
		err = n.listen(netip.AddrPortFrom(netip.IPv4Unspecified(), listenerPort), serve)
	}
	return err
}

// dial is the only way out.
func (n *Network) dial(protocol string, to netip.AddrPort) (net.Conn, error) {
	if !permitted(to) {
		return nil, unix.EACCES
	}
	return new(net.Dialer).DialContext(n.ctx, protocol, to.String())
}
