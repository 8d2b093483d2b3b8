package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	// listPatience is how long a listing waits for a manager that is at its bound. A command
	// that can't go on without one node waits for namePatience.
	listPatience, namePatience = 3 * time.Second, 15 * time.Second
	// settling is how long a node that starts may take to find the members that are up.
	settling = 5 * time.Second
	// nobody is no node's name, so asking for it shows only who answers.
	nobody = "/"
	// maxListed is how many nodes a listing takes from one cluster.
	maxListed = 10_000
)

// List implements pb.ManagerServer.
func (s *Service) List(ctx context.Context, r *pb.ListNodesRequest) (*pb.ListNodesReply, error) {
	if err := s.checkPath(r.GetPath()); err != nil {
		return nil, err
	}
	self, caller := s.pool.Self(), rpc.Caller(ctx)
	if caller.ID != self.ID && !s.pool.IsNear(caller.ID) && s.catchingUp() {
		return nil, status.Error(codes.Unavailable, "it has just started, and has yet to hear from its cluster")
	}
	s.measure()
	request := s.begin()
	defer request.end()
	done := request.await(ctx, coremanager.Admit{Request: request.id, Own: caller.ID == self.ID})
	most, admitted := done.Reply.(int)
	if !admitted {
		return &pb.ListNodesReply{RetryAfter: int64(done.RetryAfter)}, done.Err
	}
	holders := []model.NodeID{model.NodeID(r.GetId())}
	chosen := chooses(r)
	if r.GetHolding() != "" {
		holders = s.names.Holders(ctx, r.GetHolding())
	} else if len(r.GetHoldingAny()) > 0 {
		holders = s.names.HoldersOfAny(r.GetHoldingAny())
	} else if !chosen {
		most *= 3 // an entry without a record is small
	}
	members := slices.DeleteFunc(s.pool.Members(), func(m mesh.Member) bool {
		return m.Peer.Cluster != self.Cluster || string(m.Peer.ID) <= r.GetAfter() || chosen && m.Peer.Name != r.GetName() && !slices.Contains(holders, m.Peer.ID)
	})
	slices.SortFunc(members, func(a, b mesh.Member) int { return strings.Compare(string(a.Peer.ID), string(b.Peer.ID)) })
	polls := !chosen && read(s, (*coremanager.Node).Polls)
	if polls {
		most = min(most/3, coremanager.MaxPolls)
	}
	list := &pb.ListNodesReply{More: len(members) > most}
	members = members[:min(len(members), most)]
	if polls {
		poll := coremanager.PollMembers{Request: request.id}
		for _, m := range members {
			if m.Alive {
				poll.Members = append(poll.Members, m.Peer.ID)
			}
		}
		request.await(ctx, poll)
	}
	for _, m := range members {
		s.mu.Lock()
		ad, up := s.core.LastAd(m.Peer.ID)
		manager := s.core.Cluster.Manager()
		s.mu.Unlock()
		info := Describe(m, &ad)
		info.Down, info.Manager = !up, m.Peer.ID == manager
		entry := &pb.Listed{Node: info}
		list.Nodes = append(list.Nodes, entry)
		if chosen {
			entry.Record = s.pool.Record(m.Peer.ID)
		}
	}
	return list, nil
}

func chooses(r *pb.ListNodesRequest) bool {
	return r.GetName() != "" || r.GetHolding() != "" || r.GetId() != "" || len(r.GetHoldingAny()) > 0
}

// catchingUp reports whether the node may not know who has joined its cluster while it was down.
func (s *Service) catchingUp() bool {
	self := s.pool.Self()
	others := slices.DeleteFunc(s.pool.Members(), func(m mesh.Member) bool { return m.Peer.Cluster != self.Cluster || m.Peer.ID == self.ID })
	return time.Since(s.began) < settling && len(others) > 0 && !slices.ContainsFunc(others, func(m mesh.Member) bool { return m.Alive })
}

// Describe returns a member as `lull nodes` shows it.
func Describe(m mesh.Member, ad *model.Ad) *pb.NodeInfo {
	p := m.Peer
	return &pb.NodeInfo{
		Id: string(p.ID), Name: p.Name, Owner: p.Owner, OwnerKnown: p.OwnerKnown, Groups: p.Groups, Cluster: p.Cluster, Part: p.Part,
		Address: m.Addr, Relays: m.Relays, Version: wire.Text(m.Version), Protocol: m.Protocol, Ad: wire.FromAd(ad)}
}

// FarNodes lists the nodes of the other clusters that match, nearest first, and says what may be
// missing. With a name or a holding it makes them callable, and with stop it ends at the first
// distance at which stop returns true.
func (s *Service) FarNodes(ctx context.Context, r *pb.ListNodesRequest, stop func([]*pb.NodeInfo) bool) (nodes []*pb.NodeInfo, notices []string) {
	if len(s.clusters()) == 0 {
		return nil, nil
	}
	s.catchUp(ctx)
	order := read(s, func(n *coremanager.Node) []string { return n.Terms.Order })
	tiers := coremanager.Tiers(s.pool.Self().Cluster, order, s.clusters())
	if stop == nil {
		tiers = [][]string{slices.Concat(tiers...)}
	}
	for _, tier := range tiers {
		found, missing := s.nodesOfAll(ctx, tier, r)
		nodes, notices = append(nodes, found...), append(notices, missing...)
		if stop != nil && len(found) > 0 && stop(found) {
			break
		}
	}
	return nodes, notices
}

// SiblingNodes is FarNodes for the other parts of this node's own cluster.
func (s *Service) SiblingNodes(ctx context.Context, r *pb.ListNodesRequest) (nodes []*pb.NodeInfo, notices []string) {
	return s.nodesOfAll(ctx, s.siblings(ctx), r)
}

func (s *Service) catchUp(ctx context.Context) {
	request := s.begin()
	defer request.end()
	request.await(ctx, coremanager.CatchUp{Request: request.id})
}

// eachCluster does something for some clusters, a few at once.
func eachCluster(paths []string, do func(i int, path string)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	slots := make(chan struct{}, coremanager.MaxPolls)
	for i, path := range paths {
		slots <- struct{}{}
		calls.Go(func() {
			do(i, path)
			<-slots
		})
	}
}

// nodesOfAll lists a node once, also if it is on its way between two parts.
func (s *Service) nodesOfAll(ctx context.Context, paths []string, r *pb.ListNodesRequest) (nodes []*pb.NodeInfo, notices []string) {
	lists, errs := make([][]*pb.NodeInfo, len(paths)), make([]error, len(paths))
	eachCluster(paths, func(i int, path string) { lists[i], errs[i] = s.NodesOf(ctx, path, r) })
	at := map[string]int{}
	for i, path := range paths {
		if errors.Is(errs[i], coremanager.ErrSilent) {
			lists[i] = append(lists[i], s.remembered(path, r)...)
		}
		for _, info := range lists[i] {
			if earlier, listed := at[info.GetId()]; listed && nodes[earlier].GetDown() {
				nodes[earlier] = info
			} else if !listed && !s.pool.IsNear(model.NodeID(info.GetId())) && info.GetId() != string(s.pool.Self().ID) {
				at[info.GetId()], nodes = len(nodes), append(nodes, info)
			}
		}
		if errs[i] != nil && !errors.Is(errs[i], coremanager.ErrMerged) {
			title := read(s, func(n *coremanager.Node) string { return n.Title(path) })
			notices = append(notices, fmt.Sprintf("%s %v", title, errs[i]))
		}
	}
	return nodes, slices.Compact(notices)
}

// remembered lists as down the nodes that are known of a silent part of this node's own cluster, as they would be if it were whole.
func (s *Service) remembered(path string, r *pb.ListNodesRequest) (nodes []*pb.NodeInfo) {
	if cluster, _ := model.SplitPath(path); cluster != s.pool.Self().Cluster {
		return nil
	}
	for _, m := range s.pool.MembersOf(path) {
		if !chooses(r) || m.Peer.Name == r.GetName() {
			info := Describe(m, &model.Ad{})
			info.Down = true
			nodes = append(nodes, info)
		}
	}
	slices.SortFunc(nodes, byName)
	return nodes
}

func byName(a, b *pb.NodeInfo) int { return strings.Compare(a.GetName(), b.GetName()) }

// Seek looks for a node in the other clusters, so that later calls reach it. A job's new home may know neither its hosts nor its
// origin, they may not know the home, and any of them may have a new address.
func (s *Service) Seek(id model.NodeID) {
	if _, already := s.sought.LoadOrStore(id, true); already {
		return
	}
	go func() {
		_, wasKnown := s.pool.Member(id)
		found, missing := s.FarNodes(s.ctx, &pb.ListNodesRequest{Id: string(id)}, func([]*pb.NodeInfo) bool { return true })
		pause := time.Second
		if wasKnown { // it may simply be down, and is then called again and again
			pause = 10 * time.Second
		}
		if len(found)+len(missing) == 0 && len(s.clusters()) > 0 { // it has probably left the pool
			pause = time.Minute
		}
		time.AfterFunc(pause, func() { s.sought.Delete(id) })
	}()
}

// NodesOf lists one cluster's nodes that match, by name.
func (s *Service) NodesOf(ctx context.Context, cluster string, r *pb.ListNodesRequest) (nodes []*pb.NodeInfo, err error) {
	defer func() { slices.SortFunc(nodes, byName) }()
	patience := listPatience
	if r.GetName() != "" && r.GetName() != nobody {
		patience = namePatience
	}
	s.step(coremanager.Insist{Cluster: cluster})
	for after, waited, pages := "", time.Duration(0), 0; len(nodes) < maxListed && pages < maxListed; pages++ {
		page := &pb.ListNodesRequest{After: after, Name: r.GetName(), Holding: r.GetHolding(), HoldingAny: r.GetHoldingAny(), Id: r.GetId()}
		reply, err := s.ask(ctx, coremanager.Ask{Cluster: cluster, Message: page})
		if busy, is := errors.AsType[coremanager.BusyError](err); is && waited+busy.Wait <= patience {
			waited += busy.Wait
			time.Sleep(busy.Wait)
			continue
		} else if is {
			return nodes, fmt.Errorf("%w, and takes requests again in %s", err, model.Brief(min(max(busy.Wait, time.Second), coremanager.Window)))
		} else if err != nil {
			return nodes, err
		}
		list, _ := reply.(*pb.ListNodesReply)
		for _, entry := range list.GetNodes() {
			after = entry.GetNode().GetId()
			if info := s.listed(cluster, entry, page); info != nil {
				nodes = append(nodes, info)
			}
		}
		if !list.GetMore() || len(list.GetNodes()) == 0 {
			break
		}
	}
	return nodes, nil
}

// listed makes an entry fit to print. Whatever it says, it is of the cluster that was asked.
func (s *Service) listed(path string, entry *pb.Listed, r *pb.ListNodesRequest) *pb.NodeInfo {
	cluster, part := model.SplitPath(path)
	said := entry.GetNode()
	ad, _ := wire.Node(said)
	m := mesh.Member{
		Peer: model.Peer{ID: ad.Node, Name: ad.Name, Owner: ad.Profile.Owner, OwnerKnown: said.GetOwnerKnown(), Groups: ad.Profile.Groups, Cluster: cluster, Part: part},
		Addr: wire.Text(said.GetAddress()), Version: said.GetVersion(), Protocol: said.GetProtocol(),
	}
	if chooses(r) {
		var err error
		if m.Peer, err = s.pool.IntroduceFrom(cluster, entry.GetRecord()); err != nil || r.GetName() != "" && m.Peer.Name != r.GetName() {
			return nil
		}
	}
	info := Describe(m, &ad)
	info.Down, info.Manager = said.GetDown(), said.GetManager()
	return info
}
