package admin

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Up implements pb.AdminServer.
func (s *Service) Up(ctx context.Context, r *pb.UpRequest) (*pb.UpReply, error) {
	if err := s.up(ctx, r); err != nil {
		return nil, err
	}
	reply := &pb.UpReply{OtherClusters: uint32(s.Manager.Others()), Members: int32(s.Manager.Elsewhere(ctx))}
	for _, info := range s.nodes() {
		reply.Members++
		if info.GetSelf() {
			reply.Self = info
		}
	}
	lent, cores := int(reply.GetSelf().GetAd().GetLent().GetCpus()), s.Owner.Machine.Meter.Cores
	if r.GetCpus() > 0 && lent > cores {
		reply.Notices = append(reply.Notices, fmt.Sprintf("this machine has %s, so its %d tasks will share them", model.Count(cores, "core"), lent))
	}
	if info := s.Owner.Sandbox.Info(); info.Tier == sandbox.Basic && s.Owner.Config().Lend.Sandbox.Value == "" {
		reply.Notices = append(reply.Notices, wire.Text("this node can host only your own tasks, and only with copies of their files: "+info.Advice))
	}
	if f, outboundOnly := s.Pool.OutboundOnly(); outboundOnly {
		reply.Notices = append(reply.Notices, wire.Text(f.Text+"; `lull doctor` says more"))
	}
	reply.Notices = append(reply.Notices, s.Upkeep.Damage()...)
	if err := s.Owner.Err(); err != nil {
		reply.Notices = append(reply.Notices, wire.Text(err.Error()))
	}
	return reply, nil
}

// up opens the node to its pool. The flags are remembered only if all goes well.
func (s *Service) up(ctx context.Context, r *pb.UpRequest) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.State.Stopping() {
		return status.Error(codes.Unavailable, "the node is stopping")
	}
	before, wasUp, hadPort := s.Owner.Flags(), s.State.IsUp(), s.Pool.Addr() != ""
	defer func() {
		if err != nil {
			s.Owner.RestoreFlags(before)
			s.State.SetUp(wasUp || !hadPort && s.Pool.Addr() != "")
		}
		s.Owner.Reconfigure()
	}()
	if err := s.Owner.TakeFlags(ctx, r); err != nil {
		return err
	}
	if pilot := r.GetPilot(); pilot != nil && s.Owner.BecomePilot(pilot) {
		defer func() { go s.Owner.RunPilot(pilot) }() // its idle time counts from when it has joined
	}
	if r.GetJoin() == "" {
		rename := func() error { return s.Pool.Rename(r.GetName(), r.GetCluster()) }
		if hadPort && r.GetCluster() != "" && r.GetCluster() != s.Pool.Self().Cluster {
			err = s.Manager.Leaving(ctx, rename)
		} else {
			err = rename()
		}
		if err != nil {
			return err
		}
	}
	// Before the port opens, so that the first ad that others see is the true one.
	s.State.SetUp(true)
	s.Owner.Reconfigure()
	if err := s.Pool.Listen(s.Owner.ListenAddress()); err != nil {
		return err
	}
	if r.GetJoin() != "" {
		err = s.Pool.JoinFor(ctx, r.GetJoin(), r.GetName(), time.Duration(r.GetPilot().GetTime()))
	} else {
		err = s.Pool.Settle(ctx)
	}
	if err != nil {
		return err
	}
	s.Owner.Reconfigure() // it now knows whether it can be called
	if pilot := r.GetPilot(); pilot != nil {
		s.Manager.Follow(ctx, model.NodeID(pilot.GetHome()))
	} else if r.GetJoin() != "" {
		s.Manager.FindPlace(ctx)
	}
	s.review(ctx)
	flags := s.Owner.Flags()
	if err := flags.Write(s.Dir); err != nil {
		return fmt.Errorf("remember the flags: %w; make room there, and run `lull up` again", err)
	}
	return nil
}

// review starts the jobs that were waiting for the pool. Each member has been tried by now.
func (s *Service) review(ctx context.Context) {
	s.Manager.NoteAbsent()
	s.Manager.Settle(ctx)
	s.Jobs.Review("")
}
