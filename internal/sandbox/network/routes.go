//go:build linux

package network

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// maxAdopted bounds the host's addresses that a guest takes for its own.
const maxAdopted = 16

// hostAddresses returns those that other machines may know the host by.
func hostAddresses() (found []netip.Addr) {
	all, _ := net.InterfaceAddrs() // permitted doesn't depend on them
	for _, a := range all {
		if ip, is := a.(*net.IPNet); is && ip.IP.IsGlobalUnicast() && len(found) < maxAdopted {
			address, _ := netip.AddrFromSlice(ip.IP)
			found = append(found, address.Unmap())
		}
	}
	return found
}

// IsHostAddress reports whether an address is the host's, of those that a guest takes for its own.
func IsHostAddress(address netip.Addr) bool { return slices.Contains(hostAddresses(), address) }

// openRouting returns a socket in the guest's namespace, which the caller closes, and the index of the interface there.
func (n *Network) openRouting() (kernel routing, index uint32, err error) {
	fd, err := n.socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE)
	if err != nil {
		return 0, 0, err
	}
	link, _ := unix.NewIfreq(model.GuestInterface) // the name is short enough
	if err := unix.IoctlIfreq(fd, unix.SIOCGIFINDEX, link); err != nil {
		return 0, 0, errors.Join(err, unix.Close(fd))
	}
	return routing(fd), link.Uint32(), nil
}

// CallFrom sets the address that the guest finds for its own when it calls others by IPv4. That must be its interface's or its host's.
func (n *Network) CallFrom(own netip.Addr) error {
	if !own.Is4() || own.IsLoopback() {
		return unix.EADDRNOTAVAIL
	}
	kernel, index, err := n.openRouting()
	if err != nil {
		return err
	}
	defer unix.Close(int(kernel))
	return kernel.change(unix.RTM_NEWROUTE, unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_BOOT, Type: unix.RTN_UNICAST},
		attribute(unix.RTA_OIF, index), attribute(unix.RTA_PREFSRC, own.As4()))
}

// configure gives the interface its addresses, and makes it the way to all others.
func (n *Network) configure(hosts []netip.Addr) error {
	kernel, index, err := n.openRouting()
	if err != nil {
		return err
	}
	defer unix.Close(int(kernel))
	add := func(own netip.Prefix) error {
		return errors.Join(
			kernel.change(unix.RTM_NEWADDR, unix.IfAddrmsg{Family: family(own.Addr()), Prefixlen: uint8(own.Bits()), Flags: unix.IFA_F_NODAD, Index: index},
				attribute(unix.IFA_LOCAL, own.Addr().AsSlice())),
			kernel.change(unix.RTM_NEWROUTE, unix.RtMsg{Family: family(own.Addr()), Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_BOOT, Type: unix.RTN_UNICAST},
				attribute(unix.RTA_OIF, index)))
	}
	err = errors.Join(
		kernel.change(unix.RTM_SETLINK, unix.IfInfomsg{Index: int32(index), Flags: unix.IFF_UP, Change: unix.IFF_UP}, attribute(unix.IFLA_MTU, uint32(mtu))),
		add(netip.PrefixFrom(model.GangAddress(n.gang.Task), model.GangBits)))
	if slices.ContainsFunc(hosts, netip.Addr.Is6) && n.gang.Send == nil { // MPI would try it between hosts
		_ = add(netip.PrefixFrom(ownIPv6, 128)) // without it, programs use IPv4
	}
	// Programs look up the machine's name, and listen at what they find.
	for _, address := range slices.DeleteFunc(slices.Clone(hosts), netip.Addr.Is6) {
		const loopback = uint32(1)
		local := unix.RtMsg{Family: unix.AF_INET, Dst_len: 32, Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_BOOT, Scope: unix.RT_SCOPE_HOST, Type: unix.RTN_LOCAL}
		err = errors.Join(err, kernel.change(unix.RTM_NEWROUTE, local, attribute(unix.RTA_DST, address.As4()), attribute(unix.RTA_OIF, loopback)))
	}
	return err
}

// leadsAway reports whether the host has a route to an address, which is neither its own nor a broadcast.
func leadsAway(address netip.Addr) bool {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var route unix.RtMsg
	answer, err := routing(fd).ask(unix.RTM_GETROUTE, 0, unix.RtMsg{Family: family(address), Dst_len: uint8(address.BitLen())}, attribute(unix.RTA_DST, address.AsSlice()))
	if err == nil {
		_, err = binary.Decode(answer, binary.NativeEndian, &route)
	}
	return err == nil && route.Type == unix.RTN_UNICAST
}

func family(address netip.Addr) uint8 {
	if address.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// routing is a socket of rtnetlink(7).
type routing int

func (r routing) change(kind uint16, header any, attributes ...[]byte) error {
	_, err := r.ask(kind, unix.NLM_F_ACK|unix.NLM_F_CREATE|unix.NLM_F_REPLACE, header, attributes...)
	return err
}

// ask sends a request that has one answer.
func (r routing) ask(kind, flags uint16, header any, attributes ...[]byte) ([]byte, error) {
	body := append(encode(header), slices.Concat(attributes...)...)
	request := encode(unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST | flags})
	if _, err := unix.Write(int(r), append(request, body...)); err != nil {
		return nil, err
	}
	buf := make([]byte, 1024)
	size, err := unix.Read(int(r), buf)
	if err != nil {
		return nil, err
	}
	answers, err := syscall.ParseNetlinkMessage(buf[:size])
	if err != nil {
		return nil, err
	}
	if code := int32(binary.NativeEndian.Uint32(answers[0].Data)); answers[0].Header.Type == unix.NLMSG_ERROR && code != 0 {
		return nil, unix.Errno(-code)
	}
	return answers[0].Data, nil
}

// attribute takes a value whose size is a multiple of 4.
func attribute(kind uint16, value any) []byte {
	return append(encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + binary.Size(value)), Type: kind}), encode(value)...)
}

func encode(value any) []byte {
	bytes, _ := binary.Append(nil, binary.NativeEndian, value) // all have a fixed size
	return bytes
}
