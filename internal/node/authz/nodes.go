package authz

import (
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/signed"
	"github.com/lullpool/lull/internal/wire/filespb"
	"github.com/lullpool/lull/internal/wire/pb"
)

// nodeRule says which nodes may make a call. The pool's own members may make all that are listed.
type nodeRule int

const (
	members   nodeRule = iota + 1
	borrowers          // and the nodes of peer pools that this one lends to
	lenders            // and those of peer pools that this one borrows from
	partners           // and both kinds
	anyPeer            // and those of any peer pool, even one that no longer lends or borrows
)

// nodeCalls lists every call that the daemon serves to nodes. The mesh guards those of its own protocol.
var nodeCalls = map[string]nodeRule{
	pb.Node_Talk_FullMethodName:      anyPeer,   // see MayOrder and MayReport
	pb.Node_Probe_FullMethodName:     borrowers, // see CheckProbe
	pb.Node_Peek_FullMethodName:      borrowers,
	pb.Node_Attach_FullMethodName:    lenders,
	pb.Node_Exec_FullMethodName:      borrowers, // the host checks that the caller is the task's home
	pb.Node_Snapshot_FullMethodName:  borrowers,
	pb.Node_Interrupt_FullMethodName: borrowers,
	pb.Node_Ledger_FullMethodName:    members,
	pb.Node_Tunnel_FullMethodName:    borrowers, // likewise for a run's port; services are only for members
	pb.Node_Carry_FullMethodName:     partners,  // the host or the home checks that the caller is in the gang

	filespb.Files_Read_FullMethodName: partners, // see Files
	filespb.View_Query_FullMethodName: lenders,  // the home checks the caller's claim, and the origin the job's reach

	filespb.Sharing_Locate_FullMethodName: members, // the home checks the caller's claim
	filespb.Sharing_Vouch_FullMethodName:  members,

	pb.Manager_Search_FullMethodName: borrowers,
	pb.Manager_List_FullMethodName:   members,
	pb.Manager_Swap_FullMethodName:   members,
	pb.Manager_Tell_FullMethodName:   members, // see CheckSameCluster
	pb.Manager_Poll_FullMethodName:   members, // likewise
	pb.Manager_Gauge_FullMethodName:  members, // likewise
	pb.Manager_Trips_FullMethodName:  members, // likewise
	pb.Manager_Ping_FullMethodName:   members,

	pb.Jobs_Status_FullMethodName:   members,
	pb.Jobs_List_FullMethodName:     members,
	pb.Jobs_Tasks_FullMethodName:    members,
	pb.Jobs_Browse_FullMethodName:   members,
	pb.Jobs_Timeline_FullMethodName: members,
	pb.Jobs_Logs_FullMethodName:     members,
	pb.Jobs_Members_FullMethodName:  members,
	pb.Jobs_Why_FullMethodName:      members,
	pb.Jobs_Cancel_FullMethodName:   members,
	pb.Jobs_Start_FullMethodName:    members,
	pb.Jobs_Hold_FullMethodName:     members,
	pb.Jobs_Control_FullMethodName:  members,
	pb.Jobs_Remove_FullMethodName:   members,

	pb.Home_Accept_FullMethodName:    members,
	pb.Home_Watch_FullMethodName:     members,
	pb.Home_Results_FullMethodName:   members,
	pb.Home_Take_FullMethodName:      members,
	pb.Home_Place_FullMethodName:     members,
	pb.Home_Retry_FullMethodName:     members,
	pb.Home_Exec_FullMethodName:      members,
	pb.Home_Snapshots_FullMethodName: members,

	// The home checks that the caller is running the script, and the origin that the caller is its home and what the host may do.
	pb.Scripts_Call_FullMethodName:  lenders,
	pb.Scripts_Grow_FullMethodName:  members,
	pb.Scripts_Share_FullMethodName: members,

	pb.Origin_Receipts_FullMethodName: members,

	pb.Standby_Follow_FullMethodName: members,
	pb.Standby_Copy_FullMethodName:   members,
	pb.Standby_End_FullMethodName:    members,
	pb.Standby_Vote_FullMethodName:   members, // the standby checks that the caller is the term's other one
	pb.Standby_Moved_FullMethodName:  members, // what it says is signed

	pb.Services_Wake_FullMethodName:  members,
	pb.Services_Steer_FullMethodName: members,

	pb.Directory_Describe_FullMethodName: members,
	pb.Directory_List_FullMethodName:     members,
}

// OnlyListed returns a registrar that leaves out the methods that are not in the table,
// so that not even a member can call them.
func OnlyListed(server grpc.ServiceRegistrar) grpc.ServiceRegistrar { return onlyListed{server} }

type onlyListed struct{ server grpc.ServiceRegistrar }

func (o onlyListed) RegisterService(service *grpc.ServiceDesc, implementation any) {
	unlisted := func(method string) bool { return nodeCalls["/"+service.ServiceName+"/"+method] == 0 }
	listed := *service
	listed.Methods = slices.DeleteFunc(slices.Clone(service.Methods), func(m grpc.MethodDesc) bool { return unlisted(m.MethodName) })
	listed.Streams = slices.DeleteFunc(slices.Clone(service.Streams), func(s grpc.StreamDesc) bool { return unlisted(s.StreamName) })
	o.server.RegisterService(&listed, implementation)
}

// Nodes implements mesh.PeerPolicy, which the port asks before it reads a call's request.
type Nodes struct{}

// PeerMayCall reports whether a node of a peer pool may call a method.
func (Nodes) PeerMayCall(caller mesh.PeerNode, method string) bool {
	switch nodeCalls[method] {
	case borrowers:
		return caller.Guest
	case lenders:
		return caller.Host
	case partners:
		return caller.Guest || caller.Host
	case anyPeer:
		return true
	}
	return false
}

// MayOrder reports whether this host obeys an order. A peer pool that it doesn't lend to may only close its old claims.
func MayOrder(pool *mesh.Node, from model.Peer, order *model.Order) bool {
	if from.Via() == "" {
		return true
	}
	peer, _ := pool.PeerNode(from.ID)
	return peer.Guest || order.Close && order.Ask == nil && len(order.Add) == 0
}

// MayReport reports whether this home believes a host's reports: those of members, and of peer pools that it borrows from.
func MayReport(pool *mesh.Node, from model.Peer) bool {
	if from.Via() == "" {
		return true
	}
	peer, _ := pool.PeerNode(from.ID)
	return peer.Host
}

// CheckProbe refuses a peer pool that borrows from this pool, but not from this host's cluster.
func CheckProbe(pool *mesh.Node, from model.Peer) error {
	if from.Via() == "" {
		return nil
	}
	if _, lends := signed.Lendings(pool)[from.Pool]; !lends {
		return status.Error(codes.PermissionDenied, "this host does not lend to that pool")
	}
	return nil
}

// CheckSameCluster refuses a member of another cluster.
func CheckSameCluster(pool *mesh.Node, from model.Peer) error {
	if self := pool.Self(); from.Pool != self.Pool || from.Cluster != self.Cluster {
		return status.Errorf(codes.PermissionDenied, "that is only for the members of %s", self.Cluster)
	}
	return nil
}
