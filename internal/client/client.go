// Package client talks to the local daemon, and starts one when there is none.
package client

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"strings"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/pipes/passing"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/codec"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Client is a connection to a node.
type Client struct {
	pb.AdminClient
	Work     pb.WorkClient
	Owner    pb.OwnerClient
	Settings pb.PoolSettingsClient
	Dir      statedir.Dir
	// Started says that the daemon was started for this connection.
	Started bool
	// Brief says that such a daemon need not outlast it.
	Brief bool

	conn   *grpc.ClientConn
	socket *passing.Socket
}

// ErrNoDaemon says that no node runs in the directory.
var ErrNoDaemon = errors.New("no node is running")

// Dial connects to the node in dir.
func Dial(dir statedir.Dir) (*Client, error) {
	socket := &passing.Socket{}
	err := dir.WithSocket(func(name string) (err error) {
		socket.UnixConn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: name})
		return err
	})
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w in %s; start one with `lull up`", ErrNoDaemon, dir)
	case err != nil:
		return nil, fmt.Errorf("reach the node: %w; set LULL_DIR to a directory of your own", err)
	}
	// One socket is all it gets: a daemon that has gone took its calls with it.
	sockets := make(chan net.Conn, 1)
	sockets <- socket
	close(sockets)
	conn, err := grpc.NewClient("passthrough:///lull", codec.DialOptions(grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			if socket, ok := <-sockets; ok {
				return socket, nil
			}
			return nil, ErrNoDaemon
		}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(wire.MaxLocalMessage)), grpc.WithDisableRetry(),
		grpc.WithChainUnaryInterceptor(heedCall, checkVersionOfCall), grpc.WithChainStreamInterceptor(heedStream, checkVersionOfStream), grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(wire.LocalWindow), grpc.WithStaticConnWindowSize(wire.LocalWindow),
		grpc.WithReadBufferSize(wire.LocalBuffer), grpc.WithWriteBufferSize(wire.LocalBuffer))...)
	if err != nil {
		return nil, err
	}
	conn.Connect()
	return &Client{AdminClient: pb.NewAdminClient(conn), Work: pb.NewWorkClient(conn), Owner: pb.NewOwnerClient(conn), Settings: pb.NewPoolSettingsClient(conn), Dir: dir, conn: conn, socket: socket}, nil
}

// Close ends the connection, and any run that is using it.
func (c *Client) Close() error {
	defer c.socket.Close() // gRPC closes it only if it got as far as dialling
	return c.conn.Close()
}

// AwaitExit returns when the daemon's process has let go of its directory.
func (c *Client) AwaitExit() error {
	c.Close()
	lock, err := c.Dir.Lock(statedir.DaemonLock, true)
	if err != nil {
		return err
	}
	return lock.Close()
}

// Explain turns a call's error into one line for people.
func Explain(err error) error {
	s, ok := status.FromError(err)
	switch {
	case err == nil || !ok:
		return err
	case s.Code() == codes.Unavailable:
		return attach.ErrNodeStopped
	case s.Code() == codes.Unimplemented:
		return errors.New("the running node is of an older version, which can't do that; run `lull restart`, with sudo if it is the system's")
	case s.Code() == codes.ResourceExhausted && strings.HasPrefix(s.Message(), "grpc: received message larger"):
		return fmt.Errorf("the request or its answer is over %d MiB, the limit for one message; put long lists in a file, or ask for less", wire.MaxLocalMessage>>20)
	}
	return errors.New(s.Message())
}
