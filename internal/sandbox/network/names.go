//go:build linux

package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
	"golang.org/x/sys/unix"
)

const dnsPort = 53

// nameServers returns those that the host's programs ask, and so its guests too.
func nameServers() (servers []netip.AddrPort) {
	if config, err := dns.ClientConfigFromFile("/etc/resolv.conf"); err == nil {
		for _, server := range config.Servers {
			if address, err := netip.ParseAddr(server); err == nil && !slices.Contains(servers, netip.AddrPortFrom(address, dnsPort)) {
				servers = append(servers, netip.AddrPortFrom(address, dnsPort))
			}
		}
	}
	if len(servers) == 0 { // as the C library has it
		return []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), dnsPort)}
	}
	return servers
}

// serveNames stands in for the name servers that run on the host itself, such as
// systemd-resolved. A guest takes their addresses for its own, so its queries never leave.
func (n *Network) serveNames(hosts []netip.Addr) (err error) {
	for _, server := range nameServers() {
		if address := server.Addr(); address.IsLoopback() || address.Is4() && slices.Contains(hosts, address) {
			if failure := errors.Join(n.relayQueries(server), n.relayStreams(server)); address.Is4() { // IPv6 may be off
				err = errors.Join(err, failure)
			}
		}
	}
	return err
}

func (n *Network) relayQueries(server netip.AddrPort) error {
	file, err := n.socket.bind(unix.SOCK_DGRAM, server)
	if err != nil {
		return err
	}
	defer file.Close()
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return err
	}
	context.AfterFunc(n.ctx, func() { _ = conn.Close() })
	go func() {
		for buf := make([]byte, dns.DefaultMsgSize); ; {
			size, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			n.send(ends{from.(*net.UDPAddr).AddrPort(), server}, buf[:size], func(answer []byte, err error) {
				if err == nil {
					_, _ = conn.WriteTo(answer, from)
				}
			})
		}
	}()
	return nil
}

func (n *Network) relayStreams(server netip.AddrPort) error {
	return n.listen(server, func(inner *net.TCPConn) {
		room := false
		if n.tcp.locked(func() { room = n.tcp.begin() }); !room {
			reset(inner)
			return
		}
		go func() {
			defer n.tcp.locked(n.tcp.finish)
			if outer, err := n.dial("tcp", server); err == nil {
				Splice(n.ctx, inner, outer.(*net.TCPConn))
			} else {
				reset(inner)
			}
		}()
	})
}
