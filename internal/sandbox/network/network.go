//go:build linux

package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// mtu is as large as packets can be, since the daemon's work is by the packet.
	mtu = 65535
)

// ownIPv6 is that of every guest that is alone, if its host has IPv6.
var ownIPv6 = netip.AddrFrom16([16]byte{0xfd, 'l', 'u', 'l', 'l', 15: 1})

// Sockets makes one in the guest's namespace.
type Sockets func(domain, kind, protocol int) (fd int, err error)

// Gang joins a guest to the other hosts of its job.
type Gang struct {
	Task int // its own
	// Send passes a packet on to the host of another task, which gives it to Receive. It must neither block nor keep the packet.
	Send func(task int, packet []byte)
}

// Network connects one guest.
type Network struct {
	tun    *os.File
	socket Sockets
	gang   Gang
	ctx    context.Context // ends when it has closed
	end    context.CancelFunc
	tcp    connections
	udp    *exchanges
	onCall atomic.Pointer[func(netip.Addr)]
}

// Open sets up the namespace whose interface is tun, which is the Network's from then on. A guest that is alone has the zero Gang.
func Open(tun *os.File, socket Sockets, gang Gang) (*Network, error) {
	n := &Network{tun: tun, socket: socket, gang: gang, udp: newExchanges()}
	n.tcp.byEnds, n.tcp.byPort = map[ends]*connection{}, map[uint16]*connection{}
	n.ctx, n.end = context.WithCancel(context.Background())
	context.AfterFunc(n.ctx, func() {
		_ = tun.Close()
		n.udp.Purge()
	})
	hosts := hostAddresses()
	err := n.configure(hosts)
	if err == nil {
		err = errors.Join(n.acceptConnections(), n.serveNames(hosts))
	}
	if err != nil {
		n.end()
		return nil, fmt.Errorf("set up the guest's network: %w", err)
	}
	go n.pump()
	return n, nil
}

// Close ends it in the background, once its connections have ended or had their time.
func (n *Network) Close() {
	if n.gang.Send == nil { // a gang's are not known here
		n.tcp.whenIdle(n.end)
	}
	timer := time.AfterFunc(model.Linger, n.end)
	context.AfterFunc(n.ctx, func() { timer.Stop() })
}

// OnCall has f told of each TCP connection that the guest asks for, before that is made. nil ends that.
func (n *Network) OnCall(f func(to netip.Addr)) { n.onCall.Store(&f) }

// Listen returns a listener at an address of the guest's.
func (n *Network) Listen(at netip.AddrPort) (net.Listener, error) { return n.socket.Listen(at) }

// Listen returns a listener in the guest's namespace.
func (s Sockets) Listen(at netip.AddrPort) (net.Listener, error) {
	file, err := s.bind(unix.SOCK_STREAM, at)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}

// pump takes all that the guest sends.
func (n *Network) pump() {
	buf := make([]byte, prefixSize+mtu)
	for {
		size, err := n.tun.Read(buf)
		if err != nil {
			return
		}
		p, ok := parse(buf[:size])
		switch task, inGang := model.TaskAt(p.to.Addr()); {
		case !ok:
		case inGang && n.gang.Send != nil:
			n.gang.Send(task, p.bytes)
		case p.protocol == unix.IPPROTO_TCP:
			n.takeTCP(p)
		case p.protocol == unix.IPPROTO_UDP:
			n.takeUDP(p)
		}
	}
}

// Receive gives the guest a packet from another task of its gang, unless that claims to be from or for someone else.
func (n *Network) Receive(from int, packet []byte) {
	if p, ok := parse(packet); ok && p.from.Addr() == model.GangAddress(from) && p.to.Addr() == model.GangAddress(n.gang.Task) {
		n.write(p)
	}
}

// write may lose the packet, as any network may.
func (n *Network) write(p packet) { _, _ = n.tun.Write(p.sealed()) }

// bind returns a socket at an address of the guest's, which listens if it is a stream.
func (s Sockets) bind(kind int, at netip.AddrPort) (*os.File, error) {
	domain, address := Sockaddr(at)
	fd, err := s(domain, kind, 0)
	if err != nil {
		return nil, err
	}
	if kind == unix.SOCK_STREAM { // or an earlier listener's closed connections would keep the port for a minute
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err = unix.Bind(fd, address); err == nil && kind == unix.SOCK_STREAM {
		err = unix.Listen(fd, maxConnections)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("listen on %s: %w", at, err)
	}
	return os.NewFile(uintptr(fd), at.String()), nil
}

// listen calls serve for each of the guest's connections to an address, one at a time.
func (n *Network) listen(at netip.AddrPort, serve func(*net.TCPConn)) error {
	listener, err := n.Listen(at)
	if err != nil {
		return err
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	go Accept(listener, serve)
	return nil
}

// Accept calls serve for each of a TCP listener's connections, until it is closed.
func Accept(listener net.Listener, serve func(*net.TCPConn)) {
	for {
		conn, err := listener.Accept()
		if err == nil {
			serve(conn.(*net.TCPConn))
		} else if errors.Is(err, net.ErrClosed) {
			return
		} else { // out of descriptors
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// Sockaddr returns an address as the kernel takes it.
func Sockaddr(at netip.AddrPort) (domain int, address unix.Sockaddr) {
	if at.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Port: int(at.Port()), Addr: at.Addr().As4()}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Port: int(at.Port()), Addr: at.Addr().As16()}
}
