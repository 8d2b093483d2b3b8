package rpc

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	tlsRecord = 16 << 10
	readAhead = 256 << 10
)

var spareBuffers = sync.Pool{New: func() any { return bytes.NewBuffer(make([]byte, 0, readAhead)) }}

// tlsConfig proves each side's key. Whether the certificate for that key is
// any good is decided next, when a refusal can still be explained.
func tlsConfig(cert *tls.Certificate) *tls.Config {
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{*cert},
		ClientAuth:                  tls.RequireAnyClientCert,
		InsecureSkipVerify:          true,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}
}

// secureConn is TLS that reports its own end, and moves many records with
// one system call.
type secureConn struct {
	*tls.Conn
	socket  *batchingConn
	writing sync.Mutex
	closed  atomic.Bool
	onClose func()
}

// keepAlive has the kernel find a dead peer soon. On the Upkeep lane, which is
// open to every member and nearly always idle, that would cost more than the calls.
func keepAlive(raw net.Conn, upkeep bool) {
	if tcp, ok := raw.(interface {
		SetKeepAliveConfig(net.KeepAliveConfig) error
	}); ok {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: !upkeep, Idle: 8 * time.Second, Interval: 2 * time.Second, Count: 3})
	}
}

// maxUnsent is how much may wait in a socket for its turn on the network. Left alone, the kernel takes megabytes,
// and on a slow link each new call and each ping would wait behind them for many seconds.
const maxUnsent = 128 << 10

func limitUnsent(raw net.Conn) {
	if socket, ok := raw.(syscall.Conn); ok {
		if conn, err := socket.SyscallConn(); err == nil {
			_ = conn.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) }) // it works without
		}
	}
}

func newSecureConn(raw net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, cert *tls.Certificate) *secureConn {
	socket := &batchingConn{Conn: raw}
	return &secureConn{Conn: side(socket, tlsConfig(cert)), socket: socket}
}

func (c *secureConn) Write(b []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if len(b) <= tlsRecord {
		return c.Conn.Write(b)
	}
	c.socket.hold()
	n, err := c.Conn.Write(b)
	if failed := c.socket.release(); failed != nil {
		return 0, failed
	}
	return n, err
}

// Close skips TLS's farewell, which could block on a dead peer; HTTP/2 doesn't need it.
func (c *secureConn) Close() error {
	if !c.closed.Swap(true) && c.onClose != nil {
		c.onClose()
	}
	return c.socket.Close()
}

// batchingConn buffers under TLS, which reads and writes a record at a time.
// It has buffers only while bulk data flows, so idle connections stay small.
type batchingConn struct {
	net.Conn

	mu  sync.Mutex // TLS may write while it reads
	out *bytes.Buffer

	in        *bytes.Buffer
	streaming bool // the last read suggests that more is waiting

	rationed *io.LimitedReader // while set, all is read through it, with no buffer
}

func (c *batchingConn) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = spareBuffers.Get().(*bytes.Buffer)
}

func (c *batchingConn) release() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err := c.Conn.Write(c.out.Bytes())
	c.out.Reset()
	spareBuffers.Put(c.out)
	c.out = nil
	return err
}

func (c *batchingConn) Write(b []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out != nil {
		return c.out.Write(b)
	}
	return c.Conn.Write(b)
}

func (c *batchingConn) Read(b []byte) (int, error) {
	if c.rationed != nil {
		return c.rationed.Read(b)
	}
	if c.in == nil && !c.streaming {
		n, err := c.Conn.Read(b)
		c.streaming = n >= tlsRecord
		return n, err
	}
	if c.in == nil {
		in := spareBuffers.Get().(*bytes.Buffer)
		room := in.AvailableBuffer()[:readAhead]
		n, err := c.Conn.Read(room)
		if n == 0 {
			spareBuffers.Put(in)
			return 0, err
		}
		in.Write(room[:n]) // already in place
		c.in, c.streaming = in, n >= tlsRecord
	}
	n, _ := c.in.Read(b)
	if c.in.Len() == 0 {
		c.in.Reset()
		spareBuffers.Put(c.in)
		c.in = nil
	}
	return n, nil
}
