package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/manager"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Invite implements pb.AdminServer.
func (s *Service) Invite(_ context.Context, r *pb.InviteRequest) (*pb.Secret, error) {
	owner := r.GetOwner()
	if r.GetMine() {
		owner = s.Pool.Self().Owner
	}
	token, err := s.Pool.Invite(mesh.InviteOptions{
		Uses: int(r.GetUses()), TTL: time.Duration(r.GetTtl()), Owner: owner, Groups: r.GetGroups(), Cluster: r.GetCluster()})
	return &pb.Secret{Text: []byte(token)}, err
}

// Withdraw implements pb.AdminServer.
func (s *Service) Withdraw(_ context.Context, token *pb.Secret) (*pb.Empty, error) {
	return &pb.Empty{}, s.Pool.Withdraw(string(token.GetText()))
}

// Revoke implements pb.AdminServer.
func (s *Service) Revoke(ctx context.Context, r *pb.RevokeRequest) (*pb.Empty, error) {
	return &pb.Empty{}, s.Pool.Revoke(ctx, r.GetNode())
}

// ExportAuthority implements pb.AdminServer.
func (s *Service) ExportAuthority(_ context.Context, _ *pb.Empty) (*pb.Secret, error) {
	key, err := s.Pool.ExportAuthority()
	return &pb.Secret{Text: key}, err
}

// ImportAuthority implements pb.AdminServer.
func (s *Service) ImportAuthority(_ context.Context, key *pb.Secret) (*pb.Empty, error) {
	return &pb.Empty{}, s.Pool.ImportAuthority(key.GetText())
}

// Nodes implements pb.AdminServer.
func (s *Service) Nodes(ctx context.Context, _ *pb.Empty) (*pb.NodeList, error) {
	user, err := local.Caller(ctx)
	if err != nil {
		return nil, err
	}
	list := s.allNodes(ctx)
	for _, info := range list.GetNodes() {
		info.Trusted = s.Origin.Consent.Trusts(user.UID, peerOf(info))
	}
	return list, nil
}

func (s *Service) allNodes(ctx context.Context) *pb.NodeList {
	list := &pb.NodeList{Nodes: s.nodes(), OnDemandMember: s.onDemandMember(), Pool: s.Pool.Self().Pool}
	if err := s.Pool.CutOff(); err != nil {
		list.Trouble = wire.Text(err.Error())
		return list
	}
	if s.Manager.Horizon().Blind { // only the manager has the loads; if it can't say, the old ones are shown
		fresh, _ := s.Manager.NodesOf(ctx, s.Pool.Self().Path(), &pb.ListNodesRequest{})
		for _, info := range list.GetNodes() {
			if i := slices.IndexFunc(fresh, func(f *pb.NodeInfo) bool { return f.GetId() == info.GetId() }); i >= 0 && !info.GetSelf() && !fresh[i].GetDown() {
				info.Ad = fresh[i].GetAd()
			}
		}
	}
	far, missing := s.Manager.FarNodes(ctx, &pb.ListNodesRequest{}, nil)
	list.Nodes = append(list.Nodes, far...)
	sortWithinClusters(list.GetNodes())
	if len(missing) > 0 {
		list.Trouble = wire.Text("nodes are missing, as " + strings.Join(missing, ", and "))
		list.Nodes = s.withIncompatible(list.Nodes)
	}
	for _, info := range list.GetNodes() {
		learnt := s.Home.Learnt(model.NodeID(info.GetId()))
		info.Rtt, info.Bandwidth = int64(learnt.RTT), int64(learnt.Bandwidth)
	}
	return list
}

// sortWithinClusters puts the nodes of each cluster in the order of their names, whatever their parts.
func sortWithinClusters(nodes []*pb.NodeInfo) {
	first := map[string]int{}
	for i, info := range slices.Backward(nodes) {
		first[info.GetCluster()] = i
	}
	slices.SortStableFunc(nodes, func(a, b *pb.NodeInfo) int {
		return cmp.Or(first[a.GetCluster()]-first[b.GetCluster()], strings.Compare(a.GetName(), b.GetName()))
	})
}

// withIncompatible adds the far members of another protocol that no manager has listed: theirs may be unable to answer.
func (s *Service) withIncompatible(listed []*pb.NodeInfo) []*pb.NodeInfo {
	for _, m := range s.Pool.Incompatible() {
		if !slices.ContainsFunc(listed, func(info *pb.NodeInfo) bool { return info.GetId() == string(m.Peer.ID) }) {
			info := manager.Describe(m, &model.Ad{})
			info.Down = true
			listed = append(listed, info)
		}
	}
	return listed
}

// nodes lists this node's own cluster.
func (s *Service) nodes() []*pb.NodeInfo {
	own, leader := s.Host.Ad(), s.Manager.Manager()
	ads := map[model.NodeID]model.Ad{}
	for _, ad := range append(s.Home.Ads(), own) {
		ads[ad.Node] = ad
	}
	return wire.Each(s.Pool.Members(), func(m mesh.Member) *pb.NodeInfo {
		ad, known := ads[m.Peer.ID]
		info := manager.Describe(m, &ad)
		info.Self, info.Down, info.Manager = m.Peer.ID == own.Node, !known || ad.Down, m.Peer.ID == leader
		return info
	})
}
