package rpc

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/wire/poolpb"
)

const (
	maxGreeting = 12 << 10 // with a record
	// stagger is the head start that each address has over the next.
	stagger = 150 * time.Millisecond
)

func writeGreeting(w io.Writer, g *poolpb.Greeting) error {
	body, err := proto.Marshal(g)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...))
	}
	return err
}

func readGreeting(c *tls.Conn) (Remote, error) {
	var size uint16
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return Remote{}, err
	}
	if size > maxGreeting {
		return Remote{}, errors.New("the other end is not Lull")
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c, body); err != nil {
		return Remote{}, err
	}
	r := Remote{Chain: c.ConnectionState().PeerCertificates, Greeting: new(poolpb.Greeting)}
	if a, err := netip.ParseAddrPort(c.RemoteAddr().String()); err == nil {
		r.Addr = netip.AddrPortFrom(a.Addr().Unmap(), a.Port())
	}
	return r, proto.Unmarshal(body, r.Greeting)
}

// Dialer opens connections to one node that may have several addresses.
type Dialer struct {
	Certificate *tls.Certificate
	Greeting    *poolpb.Greeting
	Meter       *Meter // counts the traffic, unless nil
	// Accept says whether the other end is the node sought, and sets its Peer.
	// Its error may wrap ErrWrongNode.
	Accept func(*Remote) error
}

// ErrWrongNode means that some other node answers at an address.
var ErrWrongNode = errors.New("another node answers there")

// DialError means that no address led to the node.
type DialError struct {
	Addrs  []netip.AddrPort
	Causes []error // one for each address
}

func (e *DialError) Unwrap() []error { return e.Causes }

func (e *DialError) Error() string {
	if len(e.Addrs) == 0 {
		return "no address is known"
	}
	parts := make([]string, len(e.Addrs))
	for i, err := range e.Causes {
		var errno syscall.Errno
		switch {
		case unanswered(err):
			err = errors.New("no answer")
		case errors.As(err, &errno):
			err = errno
		}
		parts[i] = fmt.Sprintf("%s: %v", e.Addrs[i], err)
	}
	return strings.Join(parts, ", ")
}

// Silent reports whether some address gave no answer in time, which a busy
// machine at either end explains as well as a firewall does.
func (e *DialError) Silent() bool { return slices.ContainsFunc(e.Causes, unanswered) }

// Refused reports whether a call failed because the node's machine is there, and its daemon is not.
func Refused(err error) bool {
	failed, ok := errors.AsType[*DialError](err)
	return ok && len(failed.Causes) > 0 && errors.Is(failed.Causes[0], syscall.ECONNREFUSED) && !failed.Silent()
}

func unanswered(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || errors.Is(err, net.ErrClosed) // dialOne closes when time is up
}

// Dial races the addresses, the likeliest first. Its error is a *RejectedError
// if the node was found and said no, or else a *DialError.
func (d Dialer) Dial(ctx context.Context, addrs []netip.AddrPort) (*Link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	type result struct {
		index  int
		conn   *secureConn
		remote Remote
		err    error
	}
	results, done := make(chan result), make(chan struct{})
	defer close(done)
	failure := &DialError{Addrs: addrs, Causes: make([]error, len(addrs))}
	for started, ended := 0, 0; ended < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go func(r result) {
				r.conn, r.remote, r.err = d.dialOne(ctx, addrs[r.index])
				select {
				case results <- r:
				case <-done:
					if r.err == nil {
						r.conn.Close()
					}
				}
			}(result{index: started})
			started++
			next = time.After(stagger)
		}
		select {
		case <-next:
		case r := <-results:
			if r.err == nil {
				return newLink(r.conn, r.remote)
			}
			if _, ok := errors.AsType[*RejectedError](r.err); ok {
				return nil, r.err
			}
			failure.Causes[r.index] = r.err
			ended++
		}
	}
	return nil, failure
}

func (d Dialer) dialOne(ctx context.Context, addr netip.AddrPort) (*secureConn, Remote, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
	if err != nil {
		return nil, Remote{}, err
	}
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	keepAlive(raw, d.Greeting.GetUpkeep())
	conn := newSecureConn(newMeteredConn(raw, d.Meter), tls.Client, d.Certificate)
	remote, err := d.greet(conn.Conn)
	if !stop() && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		raw.Close()
		return nil, remote, err
	}
	return conn, remote, nil
}

func (d Dialer) greet(conn *tls.Conn) (Remote, error) {
	if err := writeGreeting(conn, d.Greeting); err != nil {
		return Remote{}, err
	}
	r, err := readGreeting(conn)
	if err != nil {
		return r, err
	}
	if err := d.Accept(&r); err != nil {
		return r, err
	}
	if rejection := r.Greeting.GetRejection(); rejection != nil {
		rejection.Text = Clip(rejection.GetText())
		return r, &RejectedError{By: r, Rejection: rejection}
	}
	return r, nil
}
