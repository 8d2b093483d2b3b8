package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Stagger is the head start that each address has over the next.
const Stagger = 150 * time.Millisecond

// Path is how a connection came to be. TLS runs from end to end on each.
type Path int

const (
	// Direct is a plain call.
	Direct Path = iota
	// CalledBack means that the callee opened the socket, when a relay asked it to.
	CalledBack
	// Relayed means that both ends opened a socket to a relay, which copies between them.
	Relayed
)

// Way is one way to get a socket that leads to a node.
type Way struct {
	Path  Path
	Addr  netip.AddrPort // for Direct
	Relay string         // its name, for the others
	After time.Duration  // the head start that the way before has

	Open func(context.Context) (net.Conn, error) // nil for Direct
}

// At returns the direct ways to some addresses, the first of which is the likeliest.
func At(addrs []netip.AddrPort) []Way {
	ways := make([]Way, len(addrs))
	for i, addr := range addrs {
		ways[i] = Way{Addr: addr, After: Stagger}
	}
	return ways
}

func (w Way) String() string {
	if w.Path == Direct {
		return w.Addr.String()
	}
	return "through " + w.Relay
}

// Dialer opens connections to one node, to which there may be several ways.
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

// DialError means that no way led to the node.
type DialError struct {
	Ways   []Way
	Causes []error // one for each way
}

func (e *DialError) Unwrap() []error { return e.Causes }

func (e *DialError) Error() string {
	if len(e.Ways) == 0 {
		return "no address is known"
	}
	var parts []string
	for i, err := range e.Causes {
		var errno syscall.Errno
		switch {
		case unanswered(err):
			err = errors.New("no answer")
		case errors.As(err, &errno):
			err = errno
		}
		if part := fmt.Sprintf("%s: %v", e.Ways[i], err); !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ", ")
}

// Addr returns the first address that was tried directly, if any was.
func (e *DialError) Addr() netip.AddrPort {
	for _, way := range e.Ways {
		if way.Path == Direct {
			return way.Addr
		}
	}
	return netip.AddrPort{}
}

// Silent reports whether some way gave no answer in time, which a busy
// machine at either end explains as well as a firewall does.
func (e *DialError) Silent() bool { return slices.ContainsFunc(e.Causes, unanswered) }

// Refused reports whether a call failed because the node's machine is there, and its daemon is not.
// Only the likeliest way can tell that: a stranger may have the private address of a node behind NAT.
func Refused(err error) bool {
	failed, ok := errors.AsType[*DialError](err)
	return ok && len(failed.Ways) > 0 && failed.Ways[0].Path == Direct && errors.Is(failed.Causes[0], syscall.ECONNREFUSED) && !failed.Silent()
}

func unanswered(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return ok && timeout.Timeout() || errors.Is(err, net.ErrClosed) // dialOne closes when time is up
}

// Dial races the ways, the likeliest first. Its error is a *RejectedError
// if the node was found and said no, or else a *DialError.
func (d Dialer) Dial(ctx context.Context, ways []Way) (*Link, error) {
	patience := dialTimeout
	if slices.ContainsFunc(ways, func(w Way) bool { return w.Path != Direct }) {
		patience = indirectTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	type result struct {
		index  int
		conn   *secureConn
		remote Remote
		err    error
	}
	results, done := make(chan result), make(chan struct{})
	defer close(done)
	failure := &DialError{Ways: ways, Causes: make([]error, len(ways))}
	var next <-chan time.Time
	for started, ended, due := 0, 0, true; ended < len(ways); {
		if started < len(ways) && (due || started == ended) {
			go func(r result) {
				r.conn, r.remote, r.err = d.dialOne(ctx, ways[r.index])
				select {
				case results <- r:
				case <-done:
					if r.err == nil {
						r.conn.Close()
					}
				}
			}(result{index: started})
			started, due, next = started+1, false, nil
			if started < len(ways) {
				next = time.After(ways[started].After)
			}
		}
		select {
		case <-next:
			due = true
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

func (w Way) open(ctx context.Context) (net.Conn, error) {
	if w.Path == Direct {
		return new(net.Dialer).DialContext(ctx, "tcp", w.Addr.String())
	}
	return w.Open(ctx)
}

func (d Dialer) dialOne(ctx context.Context, way Way) (*secureConn, Remote, error) {
	raw, err := way.open(ctx)
	if err != nil {
		return nil, Remote{}, err
	}
	stop := context.AfterFunc(ctx, func() { raw.Close() })
	limitUnsent(raw)
	keepAlive(raw, d.Greeting.GetUpkeep())
	conn := newSecureConn(newMeteredConn(raw, d.Meter), tls.Client, d.Certificate)
	remote, err := d.greet(conn.Conn, way)
	if !stop() && err == nil {
		err = ctx.Err()
	}
	if err != nil {
		raw.Close()
		return nil, remote, err
	}
	return conn, remote, nil
}

func (d Dialer) greet(conn *tls.Conn, way Way) (Remote, error) {
	if err := writeGreeting(conn, d.Greeting); err != nil {
		return Remote{}, err
	}
	r, err := readGreeting(conn)
	if err != nil {
		return r, err
	}
	r.Path, r.Relay = way.Path, way.Relay
	if err := d.Accept(&r); err != nil {
		return r, err
	}
	if rejection := r.Greeting.GetRejection(); rejection != nil {
		rejection.Text = Clip(rejection.GetText())
		return r, &RejectedError{By: r, Rejection: rejection}
	}
	return r, nil
}
