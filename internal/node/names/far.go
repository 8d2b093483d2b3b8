package names

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	corenames "github.com/lullpool/lull/internal/core/names"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Holders returns the homes of this cluster that may hold a name or names under it, for a node of another.
func (s *Service) Holders(ctx context.Context, name string) []model.NodeID {
	name, err := model.ParseName(name)
	if err != nil {
		return nil
	}
	self := s.pool.Self().ID
	if _, isJob := jobOf(name); isJob && s.holds(name) {
		return []model.NodeID{self}
	} else if isJob {
		ctx, cancel := context.WithTimeout(ctx, glance)
		defer cancel()
		return []model.NodeID{s.seek(ctx, name)}
	}
	own := corenames.IsJob(name) || slices.ContainsFunc(s.Batches.Services.Names(), func(h corenames.Held) bool { return model.Within(h.Name, name) })
	s.mu.Lock()
	holders := s.tree.Group(name)
	s.mu.Unlock()
	switch {
	case own:
		return append(holders, self)
	case len(holders) == 0:
		return s.oneUnheard()
	}
	return holders
}

// oneUnheard returns a member that went down before this node started, if there is one. It may
// hold anything, and one is enough to keep the asker from a plain "no".
func (s *Service) oneUnheard() []model.NodeID {
	members := s.pool.Members()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range members {
		if !m.Alive && !s.tree.Knows(m.Peer.ID) {
			return []model.NodeID{m.Peer.ID}
		}
	}
	return nil
}

// HoldersOfAny returns the homes of this part that may hold one of some services' names, for a node of another.
func (s *Service) HoldersOfAny(names []string) (holders []model.NodeID) {
	self := s.pool.Self().ID
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names[:min(len(names), maxCompared)] {
		holders = append(holders, s.tree.Holders(name)...)
		if s.tree.Holds(name) {
			holders = append(holders, self)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(holders)))
}

// siblingHolders returns the homes in the other parts of this cluster that may hold one of some names.
func (s *Service) siblingHolders(ctx context.Context, names ...string) (homes []mesh.Member) {
	for some := range slices.Chunk(names, maxCompared) {
		nodes, _ := s.Manager.SiblingNodes(ctx, &pb.ListNodesRequest{HoldingAny: some})
		homes = append(homes, membersOf(nodes)...)
	}
	return homes
}

func membersOf(nodes []*pb.NodeInfo) []mesh.Member {
	return wire.Each(nodes, func(n *pb.NodeInfo) mesh.Member {
		return mesh.Member{Peer: model.Peer{ID: model.NodeID(n.GetId()), Name: n.GetName(), Cluster: n.GetCluster()}, Alive: !n.GetDown(), Addr: n.GetAddress()}
	})
}

// seekFar finds the nearest home in another cluster that holds a name. Else it says what
// couldn't be asked.
func (s *Service) seekFar(ctx context.Context, name string, silent model.NodeID) (home model.NodeID, missing []string) {
	var down []string
	_, missing = s.Manager.FarNodes(ctx, &pb.ListNodesRequest{Holding: name}, func(nodes []*pb.NodeInfo) bool {
		homes := membersOf(nodes)
		if i := slices.IndexFunc(homes, func(m mesh.Member) bool { return m.Peer.ID == silent }); i >= 0 {
			down = append(down, fmt.Sprintf("%s of %s doesn't answer", homes[i].Peer.Name, homes[i].Peer.Cluster))
			homes = slices.Delete(homes, i, i+1)
		}
		if _, isJob := jobOf(name); isJob && len(homes) > 0 {
			home = homes[0].Peer.ID
			return true
		}
		for _, a := range s.gatherFrom(ctx, homes, func(model.NodeID) time.Duration { return patience }, &pb.NameRequest{Name: name}) {
			if slices.ContainsFunc(a.names, func(n *pb.Named) bool { return n.GetName() == name }) {
				home = a.home.Peer.ID
				return true
			} else if a.err != nil {
				down = append(down, fmt.Sprintf("%s of %s %v", a.home.Peer.Name, a.home.Peer.Cluster, a.err))
			}
		}
		return false
	})
	if home != "" {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tree.Learn(home, name, name)
	}
	return home, append(missing, down...)
}

// gatherFar asks the homes of other parts and clusters that have names under a prefix.
func (s *Service) gatherFar(ctx context.Context, r *pb.NameRequest) (answers []*answer, missing []string) {
	var nodes []*pb.NodeInfo
	if holding := (&pb.ListNodesRequest{Holding: r.GetName()}); corenames.IsJob(r.GetName()) { // any node may have jobs, and the pool has too many
		nodes, missing = s.Manager.SiblingNodes(ctx, holding)
	} else {
		nodes, missing = s.Manager.FarNodes(ctx, holding, nil)
	}
	return s.gatherFrom(ctx, membersOf(nodes), func(model.NodeID) time.Duration { return patience }, r), missing
}
