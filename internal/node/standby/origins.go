package standby

import (
	"context"
	"errors"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// movesAtOnce bounds the jobs that an origin is told of in one call, for each of which it writes to its disk.
const movesAtOnce = 256

// strangerPatience is how long an origin that is unknown here is still taken to be in the pool, though no other cluster is known either.
// The old home may have been this node's only link to a new one, whose members then take a while to call.
const strangerPatience = time.Hour

// untold is the jobs that this node has taken over, as far as their origin has yet to confirm that. It is under the Service's mu.
type untold struct {
	jobs    map[model.JobID]bool
	calling bool
	since   model.Time // of the latest
}

func (s *Service) owe(j store.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.Succession == nil {
		return
	} else if s.untold[j.Origin] == nil {
		s.untold[j.Origin] = &untold{jobs: map[model.JobID]bool{}}
	}
	s.untold[j.Origin].jobs[j.ID], s.untold[j.Origin].since = true, sensor.Now()
}

// tendOrigins reports whether any has yet to be told.
func (s *Service) tendOrigins() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for origin, u := range s.untold {
		m, member := s.Nodes.Pool.Member(origin)
		here := origin == s.self().ID
		nowhere := !member && !here && !s.Nodes.Manager.Horizon().Wider
		if len(u.jobs) == 0 || nowhere && sensor.Now().Sub(u.since) >= strangerPatience {
			delete(s.untold, origin)
		} else if !u.calling && !nowhere && (here || m.Alive || m.Far || !member) { // a call has it sought in the other clusters
			u.calling = true
			go s.tellOrigin(origin, u)
		}
	}
	return len(s.untold) > 0
}

func (s *Service) tellOrigin(origin model.NodeID, u *untold) {
	var ids []model.JobID
	s.mu.Lock()
	for id := range u.jobs {
		if len(ids) < movesAtOnce {
			ids = append(ids, id)
		}
	}
	s.mu.Unlock()
	request := &pb.Successions{}
	for _, id := range ids {
		if j, err := s.queue.Store.Job(id); err == nil {
			request.Successions = append(request.Successions, j.Succession)
		}
	}
	ctx, cancel := context.WithTimeout(s.ctx, 20*time.Second)
	defer cancel()
	reply, err := s.on(origin, rpc.Control).Moved(ctx, request)
	for _, id := range wire.IDs(reply.GetRemoved()) {
		if j, err := s.queue.Store.Job(id); err == nil && j.Origin == origin && j.Succession != nil {
			s.queue.Abandon(id, "its user removed it while it moved")
		}
	}
	if err != nil {
		time.Sleep(tick)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < len(ids) && err == nil; i++ {
		delete(u.jobs, ids[i])
	}
	u.calling = false
}

// Moved implements pb.StandbyServer.
func (s *Service) Moved(ctx context.Context, r *pb.Successions) (*pb.MovedReply, error) {
	reply := &pb.MovedReply{}
	err := s.learn(r.GetSuccessions(), rpc.Caller(ctx))
	for _, signed := range r.GetSuccessions() {
		id := model.JobID(wire.Lineage(signed).GetJob())
		if job := s.Deliveries.Find(id); job != nil {
			err = errors.Join(err, job.AwaitMove(ctx))
		} else if _, absent := s.queue.Store.Submission(id); errors.Is(absent, store.ErrNotFound) && s.queue.Store.DamageNote() == "" {
			reply.Removed = append(reply.Removed, string(id))
		}
	}
	return reply, err
}

// learn takes a node's word that some jobs have new homes, as their origin and as their last home.
func (s *Service) learn(successions []*pb.Succession, teller model.Peer) error {
	for _, signed := range successions {
		s.Deliveries.Moved(signed, teller)
	}
	gone, err := s.queue.GiveUp(successions)
	for _, j := range gone {
		if j.State == model.Cancelled && j.Cause == "" && j.Reason == "" { // by its user, maybe while this node was alone
			go s.cancelThere(j)
		}
	}
	return err
}

func (s *Service) cancelThere(j store.Succeeded) {
	home := model.NodeID(wire.Lineage(j.By).GetHome())
	if _, err := pb.NewJobsClient(s.Nodes.Pool.Conn(home, rpc.Control)).Cancel(s.ctx, &pb.JobRef{Id: string(j.ID), User: j.User}); err != nil {
		s.Log.Warn("a job that was cancelled here may go on at its new home", "job", j.ID, "home", s.nameOf(home), "error", err)
	}
}
