//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox/network"
)

// Listener returns where the running task listens on a TCP port, if it does. It asks the
// kernel, since a server would take a probe for a client. Another user's socket doesn't count.
func (r *Runner) Listener(port int) (at netip.AddrPort, err error) {
	all, err := r.listeners(port)
	if len(all) > 0 {
		at = all[len(all)-1]
	}
	return at, err
}

// listeners returns all the places at which the task listens on a port, or with 0 on any. For one port, IPv4 is preferred.
func (r *Runner) listeners(port int) (all []netip.AddrPort, err error) {
	fd, err := r.socket(unix.AF_NETLINK, unix.SOCK_DGRAM, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return nil, fmt.Errorf("ask the kernel who listens: %w", err)
	}
	defer unix.Close(fd)
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		some, err := listeners(fd, family, port, cmp.Or(r.uid, os.Geteuid()))
		if err != nil && family == unix.AF_INET { // a kernel may have no IPv6
			return nil, err
		} else if all = append(all, some...); port != 0 && all != nil {
			break
		}
	}
	return all, nil
}

const anyUser = -1

// listeners speaks sock_diag(7): an inet_diag_req_v2, answered by inet_diag_msgs.
func listeners(fd int, family byte, port, uid int) (at []netip.AddrPort, err error) {
	const requestSize, listening, portAt, addressAt, uidAt = 56, 10, 4, 8, 64
	request, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{
		Len: unix.SizeofNlMsghdr + requestSize, Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST | unix.NLM_F_DUMP}) // of a fixed size
	request = binary.NativeEndian.AppendUint32(append(request, family, unix.IPPROTO_TCP, 0, 0), 1<<listening)
	request = binary.BigEndian.AppendUint16(request, uint16(port))
	if _, err := unix.Write(fd, append(request, make([]byte, unix.SizeofNlMsghdr+requestSize-len(request))...)); err != nil {
		return at, err
	}
	for buffer := make([]byte, 8<<10); ; {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return at, err
		}
		messages, err := syscall.ParseNetlinkMessage(buffer[:n])
		if err != nil {
			return at, err
		}
		for _, m := range messages {
			if m.Header.Type == unix.NLMSG_DONE || m.Header.Type == unix.NLMSG_ERROR {
				if len(m.Data) >= 4 && binary.NativeEndian.Uint32(m.Data) != 0 {
					return at, fmt.Errorf("ask the kernel who listens: %w; it needs the module tcp_diag", unix.Errno(-int32(binary.NativeEndian.Uint32(m.Data))))
				}
				return at, nil
			}
			own := binary.BigEndian.Uint16(m.Data[portAt:])
			if port != 0 && int(own) != port || uid != anyUser && int(binary.NativeEndian.Uint32(m.Data[uidAt:])) != uid {
				continue
			}
			address := netip.AddrFrom16([16]byte(m.Data[addressAt:])).Unmap()
			if family == unix.AF_INET {
				address = netip.AddrFrom4([4]byte(m.Data[addressAt:]))
			}
			at = append(at, netip.AddrPortFrom(address, own))
		}
	}
}

// Dial connects to what Listener returned.
func (r *Runner) Dial(ctx context.Context, at netip.AddrPort) (conn *net.TCPConn, err error) {
	addresses := []netip.Addr{at.Addr()}
	if at.Addr().IsUnspecified() { // a server on :: may or may not take IPv4 too
		addresses = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	// The kernel ignores a caller for a second or more when a server's backlog is full,
	// as a crowd that was held will make it. Asking anew is far quicker.
	for patience := 2 * time.Millisecond; ctx.Err() == nil; patience = min(patience+patience/2, 100*time.Millisecond) {
		conn, err = r.connect(netip.AddrPortFrom(addresses[0], at.Port()), patience+rand.N(patience))
		if errors.Is(err, unix.ECONNREFUSED) && at.Addr().Is6() && len(addresses) > 1 {
			addresses = addresses[1:]
		} else if !errors.Is(err, os.ErrDeadlineExceeded) {
			return conn, err
		}
	}
	return nil, ctx.Err()
}

func (r *Runner) connect(to netip.AddrPort, patience time.Duration) (*net.TCPConn, error) {
	domain, address := network.Sockaddr(to)
	fd, err := r.socket(domain, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "service")
	defer file.Close()
	raw, _ := file.SyscallConn() // fails only for a nil file
	_ = file.SetWriteDeadline(time.Now().Add(patience))
	// Connecting again tells how the first try stands.
	pending := func() bool {
		err = unix.Connect(fd, address)
		return errors.Is(err, unix.EINPROGRESS) || errors.Is(err, unix.EALREADY) || errors.Is(err, unix.EINTR)
	}
	if late := raw.Write(func(uintptr) bool { return !pending() }); late != nil && pending() {
		return nil, late
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// Forward passes a listener's connections on to the same port of a task in a private network, until the listener is closed.
func (r *Runner) Forward(ctx context.Context, listener net.Listener) {
	open := make(chan struct{}, model.MaxConnections)
	network.Accept(listener, func(outer *net.TCPConn) {
		open <- struct{}{}
		go func() {
			defer func() { <-open }()
			defer outer.Close()
			at, err := r.Listener(listener.Addr().(*net.TCPAddr).Port)
			if err != nil || !at.IsValid() || at.Addr().IsLoopback() {
				return
			}
			if inner, err := r.Dial(ctx, at); err == nil {
				network.Splice(ctx, inner, outer)
			}
		}()
	})
}
