package local

import (
	"context"
	"net"
	"os"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/lullpool/lull/internal/quota"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	maxPerUser = 8192 // connections, and calls
	maxHeaders = 64 << 10
)

// limits keeps each user to a share of the node.
type limits struct {
	conns quota.Count[uint32]
	// A connection past its user's limit is kept for long enough to be told so, or to pause the node.
	extra quota.Provisional[uint32]
	calls *quota.Calls[account]
	early quota.Count[uint32] // command lines that are being read
}

// account counts a user's urgent calls apart, so that its own work never keeps it from stopping that work.
type account struct {
	uid    uint32
	urgent bool
}

func newLimits() *limits {
	// A run holds four descriptors. Where there are several users, one gets half of all.
	files, each := quota.OpenFiles(), 5
	if os.Geteuid() == 0 {
		each = 8
	}
	most := min(maxPerUser, files/each)
	return &limits{conns: quota.Count[uint32]{Most: most}, extra: quota.Provisional[uint32]{Most: min(1024, files/16)}, calls: quota.NewCalls[account](most),
		early: quota.Count[uint32]{Most: maxEarly}}
}

// countedConn gives its place back when it is closed.
type countedConn struct {
	net.Conn
	release func()
}

func (c countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

func (l *limits) count(id *identity) net.Conn {
	release := l.conns.Take(id.UID)
	id.extra = release == nil
	if id.extra {
		release = l.extra.Enter(id.UID, id.socket)
	}
	return countedConn{id.socket, release}
}

// screen refuses a call before any of its request is read.
func (l *limits) screen(ctx context.Context, call *tap.Info) (context.Context, error) {
	id, err := identify(ctx)
	if err != nil {
		return nil, err
	}
	urgent := strings.HasPrefix(call.FullMethodName, "/"+pb.Owner_ServiceDesc.ServiceName+"/") || call.FullMethodName == pb.Admin_Down_FullMethodName
	if id.extra && !urgent {
		remedy := "run fewer at once, or give the work to `lull submit`"
		if l.conns.Most < maxPerUser {
			remedy += ", or raise the node's limit on open files"
		}
		return nil, status.Errorf(codes.ResourceExhausted, "you have %d commands or connections open to this node, which is the limit for one user; %s", l.conns.Most, remedy)
	}
	if err := l.calls.Admit(ctx, account{id.UID, urgent}, "this user"); err != nil {
		return nil, err
	}
	return id.intake.Admit(ctx, call.FullMethodName), nil
}
