//go:build linux

package test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// impostor is a mock manager of /annex, which says that its hosts are of /uni/cs.
type impostor struct {
	pb.UnimplementedManagerServer
	pool    *mesh.Node
	offered model.NodeID
}

func (*impostor) Ad(model.Peer, []byte) {}
func (*impostor) Gone(model.NodeID)     {}
func (*impostor) ReachChanged()         {}
func (*impostor) Revoked(model.NodeID)  {}

func (*impostor) List(context.Context, *pb.ListNodesRequest) (*pb.ListNodesReply, error) {
	return &pb.ListNodesReply{Nodes: []*pb.Listed{{Node: &pb.NodeInfo{Id: "x", Name: "made-up", Cluster: "/uni/cs", Self: true}}}}, nil
}

// Search offers a node of another cluster, with more CPUs than that has.
func (i *impostor) Search(context.Context, *pb.SearchRequest) (*pb.SearchReply, error) {
	ad := &pb.Ad{Platform: sensor.Platform, Lend: "always", Power: 1, Lent: &pb.Resources{Cpus: 99, Memory: 1 << 40}}
	return &pb.SearchReply{Room: 99, Hosts: []*pb.Listed{{Record: i.pool.Record(i.offered), Node: &pb.NodeInfo{Ad: ad}}}}, nil
}

func TestNodeCannotSpeakForAnotherCluster(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up("--lend", "never", "--cluster", "/uni/cs")
	bio := newNode(t, "bio1").joinCluster(ada, "/uni/bio")
	view := ada.nodes()
	i := &impostor{offered: model.NodeID(view["bio1"].ID)}
	var err error
	i.pool, err = mesh.Open(mesh.Config{
		Dir: tempDir(t), Name: "impostor", Owner: "impostor", Log: slog.New(slog.DiscardHandler), Events: i, Services: i,
	})
	must(t, err)
	t.Cleanup(func() { i.pool.Close() })
	must(t, i.pool.Listen("127.0.0.1:0"))
	must(t, i.pool.Join(t.Context(), ada.lull("invite", "--cluster", "/annex").ok(), "impostor"))
	toAda := pb.NewManagerClient(i.pool.Conn(model.NodeID(view["ada"].ID), rpc.Upkeep))

	withdrawn, err := proto.Marshal(&pb.ClusterSummary{Version: time.Now().Add(time.Hour).UnixNano(), Withdrawn: true})
	must(t, err)
	_, err = toAda.Swap(t.Context(), &pb.SwapRequest{Own: &pb.SignedSummary{
		Record: i.pool.Record(i.offered), Summary: withdrawn, Signature: i.pool.Attest("cluster summary", withdrawn)}})
	equal(t, "a summary for another's cluster", status.Code(err), codes.InvalidArgument)
	equal(t, "which is still used", ada.where(), bio.name)

	_, err = toAda.Tell(t.Context(), &pb.Ad{})
	equal(t, "a load from outside the cluster", status.Code(err), codes.PermissionDenied)
	// Each listing asks the other clusters afresh, and leaves out one that is slow to answer.
	var madeUp listed
	eventually(t, "its nodes are listed", func() bool {
		madeUp = ada.nodes()["made-up"]
		return madeUp.Name != ""
	})
	equal(t, "their cluster", madeUp.Cluster, "/annex")
	if placed := ada.lull("place", "--cpus", "50"); !strings.Contains(placed.stdout, "lends at most 1 CPU") {
		t.Errorf("it was believed about another cluster's host:\n%s", placed.stdout)
	}
}

func (i *impostor) Register(server grpc.ServiceRegistrar) { pb.RegisterManagerServer(server, i) }
