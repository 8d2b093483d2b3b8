package rpc

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc/credentials"
)

// Nonce names a connection that one node expects and another opens.
type Nonce [16]byte

// NewNonce returns one that nobody can guess.
func NewNonce() (n Nonce) {
	rand.Read(n[:])
	return n
}

// presentMark begins a connection that presents a nonce. TLS begins with 22.
const presentMark = 'L'

// preamble is all that such a connection says before its purpose begins. Whoever asks for the
// connection chooses the nonce and the address, so the nonce is hashed: they must not choose the bytes too.
type preamble [33]byte

func (n Nonce) preamble() (p preamble) {
	sum := sha256.Sum256(n[:])
	p[0] = presentMark
	hex.Encode(p[1:], sum[:16])
	return p
}

// Present opens a connection to a node's port, for whoever expects the nonce there.
func Present(ctx context.Context, addr netip.AddrPort, nonce Nonce) (*net.TCPConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr.String())
	if err != nil {
		return nil, err
	}
	p := nonce.preamble()
	if _, err := conn.Write(p[:]); err != nil {
		conn.Close()
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}

// Rendezvous pairs connections that present a nonce with those who expect them. Either may come first.
type Rendezvous struct {
	mu     sync.Mutex
	points map[preamble]*point
}

type point struct {
	conns   chan *net.TCPConn
	waiting int
}

// Expect returns the connections that present the nonce, until forget is called.
func (r *Rendezvous) Expect(nonce Nonce) (conns <-chan *net.TCPConn, forget func()) {
	return r.enter(nonce.preamble())
}

func (r *Rendezvous) enter(key preamble) (conns chan *net.TCPConn, leave func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.points == nil {
		r.points = map[preamble]*point{}
	}
	p := r.points[key]
	if p == nil {
		p = &point{conns: make(chan *net.TCPConn)}
		r.points[key] = p
	}
	p.waiting++
	return p.conns, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		p.waiting--
		if p.waiting == 0 {
			delete(r.points, key)
		}
	}
}

var errUnexpected = errors.New("nobody expects that connection")

// receive passes on a connection that presents a nonce. It returns what gRPC must be told of it.
func (r *Rendezvous) receive(raw net.Conn) error {
	var key preamble
	if _, err := io.ReadFull(raw, key[:]); err != nil {
		return err
	}
	conn, accepted := raw.(*net.TCPConn)
	if !accepted || conn.SetDeadline(time.Time{}) != nil {
		return errUnexpected
	}
	keepAlive(conn, false)
	conns, leave := r.enter(key)
	defer leave()
	select {
	case conns <- conn:
		return credentials.ErrConnDispatched
	case <-time.After(dialTimeout):
		return errUnexpected
	}
}

// handedListener is a net.Listener for connections that are already open.
type handedListener struct {
	conns chan net.Conn
	done  chan struct{}
	close func()
}

func newHandedListener() *handedListener {
	done := make(chan struct{})
	return &handedListener{conns: make(chan net.Conn), done: done, close: sync.OnceFunc(func() { close(done) })}
}

func (l *handedListener) hand(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.done:
		conn.Close()
	}
}

func (l *handedListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}

func (l *handedListener) Close() error {
	l.close()
	return nil
}

func (l *handedListener) Addr() net.Addr { return new(net.TCPAddr) }
