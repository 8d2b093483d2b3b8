// Package authz decides who may call what, and who may read what.
//
// A call is first checked by its method, against one of two tables: socket.go has
// that for the machine's users, and nodes.go that for other nodes. A method that is
// not listed is refused. A call that names a job or files is then checked against
// those, by the functions in jobs.go and files.go.
//
// It does not find out who the caller is. The kernel says that of a user (package
// local), and a certificate of a node (package mesh).
package authz

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/node/lifecycle"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// userRule says which of the machine's users may make a call.
type userRule int

const (
	anyUser     userRule = iota + 1
	atConsole            // the admin, or a user who isn't known to be logged in from elsewhere
	admin                // the daemon's own user, or root
	adminWhenUp          // the admin, after `lull up`
)

// socketCalls lists every call that the Unix socket serves.
var socketCalls = map[string]userRule{
	pb.Admin_Up_FullMethodName:              admin,
	pb.Admin_Down_FullMethodName:            admin,
	pb.Admin_Leave_FullMethodName:           admin,
	pb.Admin_ExportAuthority_FullMethodName: admin,
	pb.Admin_ImportAuthority_FullMethodName: admin,
	pb.Admin_Withdraw_FullMethodName:        admin,
	pb.Admin_Invite_FullMethodName:          adminWhenUp,
	pb.Admin_Revoke_FullMethodName:          adminWhenUp,
	pb.Admin_Nodes_FullMethodName:           anyUser,
	pb.Admin_Usage_FullMethodName:           anyUser,
	pb.Admin_Trust_FullMethodName:           anyUser,
	pb.Admin_Doctor_FullMethodName:          anyUser,

	pb.PoolSettings_SetCluster_FullMethodName:  adminWhenUp,
	pb.PoolSettings_InvitePeer_FullMethodName:  adminWhenUp,
	pb.PoolSettings_AddPeer_FullMethodName:     adminWhenUp,
	pb.PoolSettings_RemovePeer_FullMethodName:  adminWhenUp,
	pb.PoolSettings_Cluster_FullMethodName:     anyUser,
	pb.PoolSettings_FindCluster_FullMethodName: anyUser,
	pb.PoolSettings_Peers_FullMethodName:       anyUser,

	pb.Owner_Pause_FullMethodName:  atConsole,
	pb.Owner_Resume_FullMethodName: atConsole,
	pb.Owner_Evict_FullMethodName:  atConsole,
	pb.Owner_Guests_FullMethodName: anyUser,
	pb.Owner_Policy_FullMethodName: anyUser,

	pb.Monitor_Metrics_FullMethodName: anyUser,

	pb.Work_Run_FullMethodName:       anyUser,
	pb.Work_Submit_FullMethodName:    anyUser,
	pb.Work_Await_FullMethodName:     anyUser,
	pb.Work_Fetch_FullMethodName:     anyUser,
	pb.Work_Place_FullMethodName:     anyUser,
	pb.Work_Grant_FullMethodName:     anyUser,
	pb.Work_Release_FullMethodName:   anyUser,
	pb.Work_Requested_FullMethodName: anyUser,
	pb.Work_Retry_FullMethodName:     anyUser,

	pb.Jobs_Status_FullMethodName:   anyUser,
	pb.Jobs_List_FullMethodName:     anyUser,
	pb.Jobs_Tasks_FullMethodName:    anyUser,
	pb.Jobs_Browse_FullMethodName:   anyUser,
	pb.Jobs_Timeline_FullMethodName: anyUser,
	pb.Jobs_Logs_FullMethodName:     anyUser,
	pb.Jobs_Members_FullMethodName:  anyUser,
	pb.Jobs_Why_FullMethodName:      anyUser,
	pb.Jobs_Cancel_FullMethodName:   anyUser,
	pb.Jobs_Start_FullMethodName:    anyUser,
	pb.Jobs_Hold_FullMethodName:     anyUser,
	pb.Jobs_Control_FullMethodName:  anyUser,
	pb.Jobs_Remove_FullMethodName:   anyUser,

	pb.Names_Resolve_FullMethodName: anyUser,
	pb.Names_List_FullMethodName:    anyUser,

	pb.Connections_Connect_FullMethodName: anyUser,
	pb.Connections_Steer_FullMethodName:   anyUser,
}

// Socket guards the Unix socket.
type Socket struct {
	State *lifecycle.State
	Pool  interface{ IsMember() bool }
}

// Interceptors returns the options that make a server check each call before its handler runs.
func (s Socket) Interceptors() []grpc.ServerOption {
	unary := func(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if err := s.checkCall(ctx, call.FullMethod); err != nil {
			return nil, err
		}
		return handle(ctx, request)
	}
	streaming := func(server any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		if err := s.checkCall(stream.Context(), call.FullMethod); err != nil {
			return err
		}
		return handle(server, stream)
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(streaming)}
}

func (s Socket) checkCall(ctx context.Context, method string) error {
	rule := socketCalls[method]
	if rule == anyUser { // spares the lookup of the user's name
		return nil
	}
	user, err := local.Caller(ctx)
	if err != nil {
		return err
	}
	return s.check(ctx, user, rule)
}

func (s Socket) check(ctx context.Context, user local.User, rule userRule) error {
	switch rule {
	case atConsole:
		if !IsAdmin(user) && sensor.Remote(ctx, user.PID) {
			return errors.New("only someone at this machine's console may do that, or its admin; use sudo")
		}
		return nil
	case admin, adminWhenUp:
		switch {
		case !IsAdmin(user):
			return fmt.Errorf("this node belongs to %s, who alone may change it; use sudo, or set LULL_DIR for a node of your own",
				local.UserName(uint32(os.Geteuid())))
		case rule == admin || s.State.IsUp():
			return nil
		case s.Pool.IsMember():
			return errors.New("this node only started for a command, and is not up; run `lull up` first")
		}
		return errors.New("this node is private and has no port; run `lull up` first")
	}
	return status.Error(codes.PermissionDenied, "that call is not open to this machine's users")
}

// IsAdmin reports whether a user may change the node.
func IsAdmin(user local.User) bool { return IsRoot(user) || int(user.UID) == os.Geteuid() }

// MayEndPause reports whether a user at the console may end or shorten a pause. Only an admin may end an admin's.
func MayEndPause(user local.User, pause policy.Pause) bool {
	return IsAdmin(user) || !pause.Admin || !pause.Holds(time.Now())
}
