//go:build linux

package sandbox

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/network"
)

// hostPortsPace is how often the host's listeners are looked at. The kernel has no way to announce them.
const hostPortsPace = 500 * time.Millisecond

// hostPorts stands in for the host's TCP servers in a task's network.
type hostPorts struct {
	*Runner
	ctx   context.Context // of the connections
	own   uint16          // the task's port, which must stay free
	links map[netip.AddrPort]net.Listener
	open  chan struct{} // has one for each connection
}

// ShowHostPorts lets tasks that have a network of their own call the host's TCP servers at the usual addresses, until end.
// Nothing can call in that way. The port own is left for the task.
func (r *Runner) ShowHostPorts(own int) (end func()) {
	ctx, cancel := context.WithCancel(context.Background())
	h := &hostPorts{Runner: r, ctx: ctx, own: uint16(own), links: map[netip.AddrPort]net.Listener{}, open: make(chan struct{}, model.MaxConnections)}
	h.update()
	stop, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for tick := time.Tick(hostPortsPace); ; {
			select {
			case <-tick:
				h.update()
			case <-stop:
				h.keepOnly(nil)
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-done
		time.AfterFunc(model.Linger, cancel) // to pass on what the task wrote last
	}
}

func (h *hostPorts) update() {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	ipv4, err := listeners(fd, unix.AF_INET, 0, anyUser)
	if err != nil {
		return
	}
	ipv6, _ := listeners(fd, unix.AF_INET6, 0, anyUser) // a kernel may have none
	all := slices.Concat(ipv6, ipv4)                    // a link on :: serves both, so it goes first
	h.keepOnly(all)
	for _, at := range all {
		if at.Port() == h.own || h.links[at] != nil {
			continue
		}
		if link, err := network.Sockets(h.socket).Listen(at); err == nil { // else the task has that port itself
			h.links[at] = link
			go network.Accept(link, h.pass)
		}
	}
}

func (h *hostPorts) keepOnly(wanted []netip.AddrPort) {
	for at, link := range h.links {
		if !slices.Contains(wanted, at) {
			_ = link.Close()
			delete(h.links, at)
		}
	}
}

// pass joins a task's connection to the same address on the host.
func (h *hostPorts) pass(inner *net.TCPConn) {
	to := inner.LocalAddr().(*net.TCPAddr)
	if !to.IP.IsLoopback() && !network.IsHostAddress(to.AddrPort().Addr().Unmap()) { // the task's own interface
		to = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: to.Port}
	}
	h.open <- struct{}{}
	go func() {
		defer func() { <-h.open }()
		dialer := net.Dialer{Control: h.giveToGuest}
		if outer, err := dialer.DialContext(h.ctx, "tcp", to.String()); err == nil {
			network.Splice(h.ctx, inner, outer.(*net.TCPConn))
		} else {
			_ = inner.SetLinger(0)
			_ = inner.Close()
		}
	}()
}

// giveToGuest keeps a server that asks the kernel who is calling, as `lull connect` does, from taking the task for the daemon's user.
func (h *hostPorts) giveToGuest(_, _ string, socket syscall.RawConn) (err error) {
	if h.uid == 0 {
		return nil
	}
	if failure := socket.Control(func(fd uintptr) { err = unix.Fchown(int(fd), h.uid, -1) }); failure != nil {
		return failure
	}
	return err
}
