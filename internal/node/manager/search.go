package manager

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	corehome "github.com/lullpool/lull/internal/core/home"
	coremanager "github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const maxClaims = 1 << 20

// Find looks for hosts for one of this node's jobs, in all the pool and then in peer pools.
func (s *Service) Find(ctx context.Context, e corehome.Search) corehome.Found {
	wanted := &pb.SearchRequest{Wide: e.Wide, PassedOver: map[string]uint32{}}
	describe(wanted, e.Job)
	for host, reason := range e.PassedOver {
		wanted.PassedOver[string(host)] = uint32(reason)
	}
	claims := min(e.Claims, maxClaims)
	s.survey()
	r := s.begin()
	defer r.end()
	done := r.await(ctx, coremanager.Find{Request: r.id, Search: coremanager.Search{Claims: claims, Wire: wanted}})
	answer := introduced(s.searchReply(done), s.pool.Introduce)
	if answer.Room < e.Claims || e.Wide {
		answer.Add(s.searchPeers(ctx, e.Job, wanted, max(claims-answer.Room, 1)))
	}
	return answer.Found(e.Job.ID)
}

// describe puts a job in a request. Any node may come to answer that, so it gets only the outline.
func describe(r *pb.SearchRequest, job *model.Job) {
	outline := corehome.Outline(job)
	r.Job, r.Steering = wire.FromJob(outline), wire.FromSteering(&outline.Steering)
}

// encodeSearch returns the request that a search began as, with what the core has changed in it.
func encodeSearch(search coremanager.Search, path string) *pb.SearchRequest {
	r, _ := search.Wire.(*pb.SearchRequest)
	r = proto.CloneOf(r)
	r.Path = path
	r.Claims, r.Order, r.Own, r.Here, r.Forwarded = uint32(search.Claims), search.Order, search.Own, search.Here, search.Forwarded
	return r
}

// introduced takes each host's identity from its certificate, and makes it callable.
func introduced(reply *pb.SearchReply, introduce func(record []byte) (model.Peer, error)) coremanager.Answer {
	a := coremanager.Answer{
		Room: int(min(reply.GetRoom(), maxClaims)), RetryAfter: time.Duration(reply.GetRetryAfter()), Others: others(reply, coremanager.MaxOthers),
	}
	for _, host := range reply.GetHosts()[:min(len(reply.GetHosts()), coremanager.MaxHosts)] {
		if peer, err := introduce(host.GetRecord()); err == nil {
			a.Hosts = append(a.Hosts, coremanager.Offered{Ad: wire.Ad(peer, host.GetNode().GetAd())})
		}
	}
	if len(a.Hosts) == 0 {
		a.Room = 0
	}
	return a
}

func (s *Service) search(ctx context.Context, r *pb.SearchRequest) (*pb.SearchReply, error) {
	if err := s.checkPath(r.GetPath()); err != nil {
		return nil, err
	}
	self, caller := s.pool.Self(), rpc.Caller(ctx)
	// Only a node of this pool may ask for another. It gains nothing by lying: hosts judge claims themselves.
	r = proto.CloneOf(r)
	if r.GetHome() == nil || caller.Pool != self.Pool {
		r.Home = &pb.NodeInfo{Id: string(caller.ID), Name: caller.Name, Owner: caller.Owner, Groups: caller.Groups, Cluster: caller.Cluster}
		r.HomePool = caller.Pool
		if caller.Pool != self.Pool {
			r.Own, r.Here, r.Forwarded = true, false, false
		}
	}
	if len(r.GetPassedOver()) > corehome.MaxPassedOver {
		return nil, status.Errorf(codes.InvalidArgument, "a search may pass over at most %d hosts", corehome.MaxPassedOver)
	}
	h := r.GetHome()
	job := wire.Job(model.Peer{
		ID: model.NodeID(h.GetId()), Pool: r.GetHomePool(), Name: h.GetName(), Owner: h.GetOwner(), Groups: h.GetGroups(), Cluster: h.GetCluster()}, r.GetJob())
	job.Steering = wire.Steering(r.GetSteering())
	search := coremanager.Search{
		Job: job, Claims: int(min(max(r.GetClaims(), 1), maxClaims)), Wide: r.GetWide(), PassedOver: map[model.NodeID]model.Reason{},
		Order: r.GetOrder(), Own: r.GetOwn(), Here: r.GetHere(), Forwarded: r.GetForwarded(), Wire: r,
	}
	for host, reason := range r.GetPassedOver() {
		search.PassedOver[model.NodeID(host)] = model.Reason(reason)
	}
	s.measure()
	if !search.Here {
		s.survey()
	}
	request := s.begin()
	defer request.end()
	return s.searchReply(request.await(ctx, coremanager.SearchAsked{Request: request.id, Own: caller.ID == self.ID, Search: search})), nil
}

// searchReply encodes the end of a search, unless that is another node's reply already.
func (s *Service) searchReply(done coremanager.Done) *pb.SearchReply {
	if done.Err != nil {
		done.Reply = coremanager.Failed("cluster "+s.pool.Self().Cluster, done.Err)
	}
	switch a := done.Reply.(type) {
	case *pb.SearchReply:
		return a
	case coremanager.Answer:
		reply := &pb.SearchReply{Room: uint32(a.Room), RetryAfter: int64(a.RetryAfter), Others: wire.Each(a.Others, wire.FromHostReason)}
		for _, host := range a.Hosts {
			if host.Record == nil { // it is of this cluster
				host.Record = s.pool.Record(host.Node)
			}
			reply.Hosts = append(reply.Hosts, &pb.Listed{Node: &pb.NodeInfo{Ad: wire.FromAd(&host.Ad)}, Record: host.Record})
		}
		return reply
	}
	return &pb.SearchReply{RetryAfter: int64(done.RetryAfter)}
}

// vetted drops the hosts that are not of the cluster that offers them.
func (s *Service) vetted(cluster string, reply *pb.SearchReply) coremanager.Answer {
	a := coremanager.Answer{Room: int(min(reply.GetRoom(), maxClaims)), Others: others(reply, coremanager.MaxReasons)}
	for _, host := range reply.GetHosts()[:min(len(reply.GetHosts()), coremanager.MaxHosts)] {
		if m, err := s.pool.Identify(host.GetRecord()); err == nil && m.Peer.Cluster == cluster {
			a.Hosts = append(a.Hosts, coremanager.Offered{Ad: wire.Ad(m.Peer, host.GetNode().GetAd()), Record: host.GetRecord()})
		}
	}
	if len(a.Hosts) < len(reply.GetHosts()) || len(a.Hosts) == 0 {
		a.Room = min(a.Room, len(a.Hosts))
	}
	return a
}

func others(reply *pb.SearchReply, most int) []model.HostReason {
	return wire.Why(&pb.WhyReply{Hosts: reply.GetOthers()[:min(len(reply.GetOthers()), most)]}).Hosts
}
