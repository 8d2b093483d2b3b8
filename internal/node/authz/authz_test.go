package authz

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/lifecycle"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/wire/filespb"
	"github.com/lullpool/lull/internal/wire/pb"
)

// daemonMethods returns all RPCs but those of the mesh's own protocol, by service.
func daemonMethods() map[string][]string {
	services := map[string][]string{}
	protoregistry.GlobalFiles.RangeFilesByPackage("lull.v1", func(file protoreflect.FileDescriptor) bool {
		if path.Base(file.Options().(*descriptorpb.FileOptions).GetGoPackage()) == "poolpb" {
			return true
		}
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			name := string(service.FullName())
			for j := range service.Methods().Len() {
				services[name] = append(services[name], "/"+name+"/"+string(service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	return services
}

func TestEveryCallIsClassified(t *testing.T) {
	services := daemonMethods()
	if services[pb.Admin_ServiceDesc.ServiceName] == nil || services[filespb.Files_ServiceDesc.ServiceName] == nil {
		t.Fatalf("found only these services: %v", services)
	}
	delete(services, pb.Launcher_ServiceDesc.ServiceName) // it is served only inside a script's sandbox
	onSocket := func(method string) bool { return socketCalls[method] != 0 }
	onPort := func(method string) bool { return nodeCalls[method] != 0 }
	for _, methods := range services {
		for _, method := range methods {
			if !onSocket(method) && (slices.ContainsFunc(methods, onSocket) || !onPort(method)) {
				t.Errorf("%s is not in socketCalls", method)
			}
			if !onPort(method) && (slices.ContainsFunc(methods, onPort) || !onSocket(method)) {
				t.Errorf("%s is not in nodeCalls", method)
			}
		}
	}
}

type membership bool

func (m membership) IsMember() bool { return bool(m) }

func TestAdminCalls(t *testing.T) {
	var self, other local.User
	self.UID, other.UID = uint32(os.Geteuid()), uint32(os.Geteuid()+1)
	for _, c := range []struct {
		method     string
		user       local.User
		up, member bool
		refusal    string
	}{
		{method: pb.Admin_Up_FullMethodName, user: self},
		{method: pb.Admin_Up_FullMethodName, user: other, refusal: "who alone may change it"},
		{method: pb.Admin_Invite_FullMethodName, user: self, up: true},
		{method: pb.Admin_Invite_FullMethodName, user: other, up: true, refusal: "who alone may change it"},
		{method: pb.Admin_Invite_FullMethodName, user: self, refusal: "is private"},
		{method: pb.Admin_Invite_FullMethodName, user: self, member: true, refusal: "is not up"},
		{method: "/lull.v1.Admin/Unlisted", user: self, up: true, refusal: "is not open"},
	} {
		socket := Socket{State: lifecycle.New(t.Context()), Pool: membership(c.member)}
		socket.State.SetUp(c.up)
		err := socket.check(t.Context(), c.user, socketCalls[c.method])
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestPeerPoolsGetOnlyTheirCalls(t *testing.T) {
	talk, read, carry := pb.Node_Talk_FullMethodName, filespb.Files_Read_FullMethodName, pb.Node_Carry_FullMethodName
	for _, c := range []struct {
		caller  mesh.PeerNode
		allowed []string
	}{
		{mesh.PeerNode{}, []string{talk}},
		{mesh.PeerNode{Host: true}, []string{talk, read, carry, pb.Node_Attach_FullMethodName, filespb.View_Query_FullMethodName, pb.Scripts_Call_FullMethodName}},
		{mesh.PeerNode{Guest: true}, []string{talk, read, carry, pb.Node_Probe_FullMethodName, pb.Node_Peek_FullMethodName, pb.Manager_Search_FullMethodName,
			pb.Node_Exec_FullMethodName, pb.Node_Snapshot_FullMethodName, pb.Node_Tunnel_FullMethodName, pb.Node_Interrupt_FullMethodName}},
	} {
		for _, methods := range daemonMethods() {
			for _, method := range methods {
				if got := (Nodes{}).PeerMayCall(c.caller, method); got != slices.Contains(c.allowed, method) {
					t.Errorf("%+v may call %s: %v", c.caller, method, got)
				}
			}
		}
	}
}

func TestUnlistedCallsAreNotServedToNodes(t *testing.T) {
	server := grpc.NewServer()
	defer server.Stop()
	pb.RegisterWorkServer(OnlyListed(server), pb.UnimplementedWorkServer{})
	pb.RegisterNodeServer(OnlyListed(server), pb.UnimplementedNodeServer{})
	served := server.GetServiceInfo()
	if methods := served[pb.Work_ServiceDesc.ServiceName].Methods; len(methods) > 0 {
		t.Errorf("the users' calls are served: %v", methods)
	}
	node := pb.Node_ServiceDesc.ServiceName
	if methods := served[node].Methods; len(methods) != len(daemonMethods()[node]) {
		t.Errorf("of the nodes' calls, only these are served: %v", methods)
	}
}
