package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/standby"
	"github.com/lullpool/lull/internal/wire/pb"
)

// servicePatience covers a host's default grace, and sending the state. The units' TimeoutStopSec allows for it.
const servicePatience = 45 * time.Second

// Down implements pb.AdminServer.
func (s *Service) Down(ctx context.Context, r *pb.DownRequest) (*pb.DownReply, error) {
	reply := &pb.DownReply{}
	if r.GetIfOnDemand() {
		return reply, s.handOver(ctx)
	}
	if r.GetDrain() {
		err := s.Host.Drain(ctx)
		for ; err == nil && s.Origin.Runs() > 0; err = ctx.Err() {
			time.Sleep(50 * time.Millisecond)
		}
		if err != nil && !s.State.Stopping() {
			s.Host.Undrain() // whoever asked has changed their mind
			return nil, err
		}
	}
	if !r.GetKeepJobs() {
		reply.Notices = s.Vacate()
	}
	s.State.Stop()
	return reply, nil
}

// Vacate hands the node's jobs to its standbys, and stops the services that stay. The node is about to stop.
// It returns lines for the user.
func (s *Service) Vacate() (notices []string) {
	notices = s.Standbys.HandOver(standby.StopPatience)
	ctx, cancel := context.WithTimeout(context.Background(), servicePatience)
	defer cancel()
	for _, name := range s.Jobs.Services.Close(ctx) {
		notices = append(notices, fmt.Sprintf("the service %s has not sent its state after %s; run `lull up` before you upgrade this node or the service's host", name, model.Brief(servicePatience)))
	}
	return notices
}

// Leave implements pb.AdminServer.
func (s *Service) Leave(ctx context.Context, r *pb.LeaveRequest) (*pb.Empty, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Standbys.HandBack()
	defer s.Standbys.Stay()
	leave := s.Pool.Leave
	if r.GetForce() {
		leave = s.Pool.LeaveAnyway
	} else if err := s.checkEntrusted(); err != nil {
		return nil, err
	}
	if err := s.Manager.Leaving(ctx, func() error { return leave(ctx) }); err != nil {
		return nil, err
	}
	s.Upkeep.MarkForPurge()
	s.State.Stop()
	return &pb.Empty{}, nil
}

// checkEntrusted keeps `lull leave` from destroying other people's work unasked.
func (s *Service) checkEntrusted() error {
	if s.Pool.Revoked() { // they could never have it back
		return nil
	}
	jobs, err := s.Jobs.Entrusted()
	if err != nil || len(jobs) == 0 {
		return err
	}
	return fmt.Errorf("this node is the home of %s that other people have yet to get the results of, such as %s of %s@%s; wait for that, or delete them with `lull leave --force`",
		model.Count(len(jobs), "job"), jobs[0].ID, jobs[0].User, jobs[0].Owner)
}
