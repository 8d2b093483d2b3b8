//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/network"
)

const (
	// firstChosenPort is the lowest that the kernel gives a program which asks for any. The owner's servers are below it.
	firstChosenPort = 32768
	// maxOpenPorts bounds a task's.
	maxOpenPorts = 256
)

// callables are the tasks that may be called back.
type callables struct {
	mu  sync.Mutex
	all map[*callable]struct{}
}

type callable struct {
	*Runner
	ctx     context.Context // ends with the task
	network *network.Network

	// Under the lock of them all.
	open  map[uint16]net.Listener // on the host, for its own ports; nil if that one is taken
	links map[uint16]net.Listener // in its network, for the open ports of its user's other tasks
}

// AllowCallbacks lets a task in a private network be a worker of a program that calls its workers, as Dask does, until end.
// The task takes host for its own address, and so tells that to others. Whenever it calls an address that is inPool, the ports
// that the kernel has chosen for its listeners are opened on the host, for callers that are inPool. taken is told of each that is in use there.
func (r *Runner) AllowCallbacks(host netip.Addr, inPool func(netip.Addr) bool, taken func(port int)) (end func()) {
	connected := r.connected.Load()
	if connected == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	set := &r.sandbox.callables
	c := &callable{Runner: r, ctx: ctx, network: connected, open: map[uint16]net.Listener{}, links: map[uint16]net.Listener{}}
	set.add(c)
	_ = connected.CallFrom(host) // fails for a host that has no IPv4 address, which then can't be called
	connected.OnCall(func(to netip.Addr) {
		if inPool(to) {
			set.update(c, inPool, taken)
		}
	})
	return func() {
		connected.OnCall(nil)
		_ = connected.CallFrom(model.GangAddress(0)) // fails only if the runner has gone
		cancel()
		set.mu.Lock()
		defer set.mu.Unlock()
		delete(set.all, c)
		for port := range c.open {
			set.close(c, port)
		}
		for _, link := range c.links {
			_ = link.Close() // the runner's next task may want that port
		}
	}
}

func (s *callables) add(c *callable) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for other := range s.all {
		for port := range other.open {
			c.linkTo(other, port)
		}
	}
	if s.all == nil {
		s.all = map[*callable]struct{}{}
	}
	s.all[c] = struct{}{}
}

// update opens the ports on which a task listens now, and closes those on which it no longer does.
func (s *callables) update(c *callable, inPool func(netip.Addr) bool, taken func(port int)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, err := c.listeners(0)
	if err != nil || c.ctx.Err() != nil {
		return
	}
	wanted := map[uint16]bool{}
	for _, at := range found {
		if at.Port() >= firstChosenPort && !at.Addr().IsLoopback() && c.links[at.Port()] == nil && len(wanted) < maxOpenPorts {
			wanted[at.Port()] = true
		}
	}
	for port := range c.open {
		if !wanted[port] {
			s.close(c, port)
		}
	}
	for port := range wanted {
		if _, known := c.open[port]; known {
			continue
		}
		listener, err := net.Listen("tcp", fmt.Sprint(":", port))
		if c.open[port] = listener; err != nil {
			taken(int(port))
			continue
		}
		go c.ForwardPool(c.ctx, listener, inPool)
		for other := range s.all {
			other.linkTo(c, port)
		}
	}
}

// close leaves the connections that there are. It needs mu.
func (s *callables) close(c *callable, port uint16) {
	if listener := c.open[port]; listener != nil {
		_ = listener.Close()
		for other := range s.all {
			if link := other.links[port]; link != nil {
				_ = link.Close()
				delete(other.links, port)
			}
		}
	}
	delete(c.open, port)
}

// linkTo lets a task call an open port of another of its user's, since it takes the host's address for its own.
// That also keeps its kernel from choosing the same port.
func (c *callable) linkTo(other *callable, port uint16) {
	if c == other || c.spec.User != other.spec.User || other.open[port] == nil {
		return
	}
	// If the task has that port itself, it will be told that it is taken.
	if link, err := c.network.Listen(netip.AddrPortFrom(netip.IPv4Unspecified(), port)); err == nil {
		c.links[port] = link
		go other.Forward(other.ctx, link)
	}
}

// ForwardPool is Forward, for callers on this machine and those that are inPool.
func (r *Runner) ForwardPool(ctx context.Context, listener net.Listener, inPool func(netip.Addr) bool) {
	r.Forward(ctx, poolOnly{listener, inPool})
}

// poolOnly hangs up on all but the pool's machines.
type poolOnly struct {
	net.Listener
	inPool func(netip.Addr) bool
}

func (l poolOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		from, to := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
		if from.IP.Equal(to.IP) || l.inPool(from.AddrPort().Addr().Unmap()) { // the first is this machine
			return conn, nil
		}
		_ = conn.Close()
	}
}
