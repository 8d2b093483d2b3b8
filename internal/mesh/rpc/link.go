package rpc

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/lullpool/lull/internal/wire/codec"
)

// Link is gRPC over one connection. It never redials, so gRPC's back-off has
// no say in how soon a node that is back can be called.
type Link struct {
	Remote Remote
	client *grpc.ClientConn
	conn   *secureConn
	broken atomic.Bool

	mu      sync.Mutex
	calls   int
	retired bool
	used    bool // since the last look by idleLooks
	idle    int  // looks in a row that have found it unused
}

func newLink(conn *secureConn, remote Remote) (*Link, error) {
	l := &Link{Remote: remote, conn: conn}
	conn.onClose = func() { l.broken.Store(true) }
	var taken atomic.Bool
	var err error
	l.client, err = newClient(func(context.Context, string) (net.Conn, error) {
		if taken.Swap(true) {
			l.broken.Store(true)
			return nil, errors.New("the connection was lost")
		}
		return conn, nil
	}, grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout}))
	if err != nil {
		conn.Close()
		return nil, err
	}
	l.client.Connect()
	return l, nil
}

func newClient(dial func(context.Context, string) (net.Conn, error), more ...grpc.DialOption) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///lull", codec.DialOptions(append(more,
		grpc.WithContextDialer(dial),
		grpc.WithTransportCredentials(insecure.NewCredentials()), // dial has done TLS
		grpc.WithIdleTimeout(0),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithWriteBufferSize(writeBuffer),
		grpc.WithReadBufferSize(0), // TLS has one
		grpc.WithMaxHeaderListSize(maxHeaders),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage), grpc.MaxCallSendMsgSize(MaxMessage)),
	)...)...)
}

// Invoke makes a unary call.
func (l *Link) Invoke(ctx context.Context, method string, args, reply any, opts ...grpc.CallOption) error {
	l.begin()
	defer l.end()
	return l.client.Invoke(ctx, method, args, reply, opts...)
}

// NewStream starts a streaming call.
func (l *Link) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	l.begin()
	end := sync.OnceFunc(l.end)
	stream, err := l.client.NewStream(ctx, desc, method, append(slices.Clip(opts), grpc.OnFinish(func(error) { end() }))...)
	if err != nil {
		end()
	}
	return stream, err
}

// Close cuts the link and its calls.
func (l *Link) Close() {
	l.broken.Store(true)
	l.conn.Close()
	l.client.Close()
}

func (l *Link) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls++
	l.used = true
}

func (l *Link) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls--
	if l.retired && l.calls == 0 {
		go l.Close() // gRPC may be calling from under its own lock
	}
}

// retire closes the link when its calls have ended.
func (l *Link) retire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.retired = true
	if l.calls == 0 {
		go l.Close()
	}
}

// idleLooks returns how many times in a row, with this one, the link has been unused since the last time of asking.
func (l *Link) idleLooks() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.idle++
	if l.used || l.calls > 0 {
		l.idle = 0
	}
	l.used = false
	return l.idle
}
