// Package local serves the node's Unix socket, and knows who is behind each call.
package local

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"

	"github.com/lullpool/lull/internal/attach"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/intake"
	"github.com/lullpool/lull/internal/pipes/passing"
	"github.com/lullpool/lull/internal/statedir"
	"github.com/lullpool/lull/internal/wire"
)

// Listen opens the socket: to all users if the daemon is root, else to its own.
// The caller holds the directory's lock, so any socket there is a dead daemon's.
func Listen(dir statedir.Dir) (net.Listener, error) {
	mode := os.FileMode(0o600)
	if os.Geteuid() == 0 {
		mode = 0o666
	}
	var listener *net.UnixListener
	_ = os.Remove(dir.Socket()) // if one is in the way, listening says so
	err := dir.WithSocket(func(name string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: name})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open the node's socket: %w; choose another LULL_DIR", err)
	}
	listener.SetUnlinkOnClose(false) // by then the name may mean something else
	return listener, os.Chmod(dir.Socket(), mode)
}

// NewServer returns a server whose handlers can ask for the Caller. early is given the connections that don't speak gRPC.
func NewServer(early EarlyHandler, more ...grpc.ServerOption) intake.Server {
	limits := newLimits()
	options := []grpc.ServerOption{grpc.Creds(kernel{insecure.NewCredentials(), limits, early}), grpc.InTapHandle(limits.screen),
		grpc.MaxRecvMsgSize(wire.MaxLocalMessage), grpc.MaxHeaderListSize(maxHeaders),
		grpc.ChainUnaryInterceptor(checkCall), grpc.ChainStreamInterceptor(checkStream),
		grpc.StaticStreamWindowSize(wire.LocalWindow), grpc.StaticConnWindowSize(wire.LocalWindow),
		grpc.WriteBufferSize(wire.LocalBuffer)}
	return intake.NewServer(append(options, more...)...)
}

// kernel takes a client's identity from the socket.
type kernel struct {
	credentials.TransportCredentials
	limits *limits
	early  EarlyHandler
}

type identity struct {
	userfs.Actor
	pid    int
	socket *passing.Socket
	intake *intake.Conn
	extra  bool // past its user's limit on connections
}

func (identity) AuthType() string { return "peercred" }

func (k kernel) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	id := identity{socket: &passing.Socket{UnixConn: conn.(*net.UnixConn)}}
	var credErr error
	err = raw.Control(func(fd uintptr) { id.Actor, id.pid, credErr = peerOf(int(fd)) })
	if err = errors.Join(err, credErr); err != nil {
		return nil, nil, err
	}
	counted := k.limits.count(&id)
	if first, err := passing.Peek(conn); err == nil && attach.Kind(first) == attach.Command {
		go k.serveEarly(id, counted)
		return nil, nil, credentials.ErrConnDispatched
	}
	id.intake = intake.Node.Local(counted, fmt.Sprint("uid ", id.UID), wire.LocalBuffer)
	return id.intake, id, nil
}

// User is a local user.
type User struct {
	userfs.Actor
	Name string
	PID  int
	// Confined says that one of their jobs calls, which has no rights of root's.
	Confined bool
}

func identify(ctx context.Context) (identity, error) {
	if p, ok := peer.FromContext(ctx); ok {
		if id, ok := p.AuthInfo.(identity); ok {
			return id, nil
		}
	}
	return identity{}, errors.New("the call did not come through the node's socket")
}

type userKey struct{}

// As returns a context for calls that the node itself makes for a user.
func As(ctx context.Context, user User) context.Context {
	return context.WithValue(ctx, userKey{}, user)
}

// Caller returns the user behind a call.
func Caller(ctx context.Context) (User, error) {
	if user, is := ctx.Value(userKey{}).(User); is {
		return user, nil
	}
	id, err := identify(ctx)
	if err != nil {
		return User{}, err
	}
	return User{Actor: id.Actor, Name: UserName(id.UID), PID: id.pid}, nil
}

// Pipes returns the stdin, stdout and stderr that came with a call's request.
func Pipes(ctx context.Context) ([3]*os.File, error) {
	id, err := identify(ctx)
	if err != nil {
		return [3]*os.File{}, err
	}
	return id.socket.Take()
}

// Conn returns the connection that came with a call's request.
func Conn(ctx context.Context) (passing.Duplex, error) {
	id, err := identify(ctx)
	if err != nil {
		return nil, err
	}
	return id.socket.TakeConn()
}
