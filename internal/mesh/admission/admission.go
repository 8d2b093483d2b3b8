// Package admission owns how a node gets its certificate: invitations, both sides
// of a join, and renaming.
//
// It serves the only calls that an unauthenticated connection may make.
package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/membership"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Service admits other nodes to this pool, and this node to another. It is safe for concurrent use.
type Service struct {
	poolpb.UnimplementedAdmissionServer
	store   *trust.Store
	net     *transport.Endpoint
	members *membership.Table
	log     *slog.Logger
	owner   string // the name that this node asks for when it joins

	mu sync.Mutex // held from checking that a name is free to taking it; it comes before the Table's lock
}

// New returns a Service.
func New(net *transport.Endpoint, members *membership.Table, owner string, log *slog.Logger) *Service {
	return &Service{store: net.Store, net: net, members: members, log: log, owner: owner}
}

// InviteOptions shape an invitation and the certificates that it buys.
type InviteOptions struct {
	Uses    int           // 1 if zero
	TTL     time.Duration // a day if zero
	Owner   string        // if empty, each joiner is a new owner
	Groups  []string
	Cluster string // if empty, this node's
}

// Invite returns a token that admits nodes through this one.
func (s *Service) Invite(o InviteOptions) (token string, err error) {
	if o.Uses < 0 || o.TTL < 0 {
		return "", errors.New("--uses and --ttl must be positive")
	}
	if err := s.members.CheckAuthority("invite"); err != nil {
		return "", err
	}
	addrs, inviter, err := s.members.Invitable()
	if err != nil {
		return "", err
	}
	now := time.Now()
	t, err := s.store.Invite(now, trust.Terms{
		Uses: cmp.Or(o.Uses, 1), Expires: now.Add(cmp.Or(o.TTL, 24*time.Hour)),
		Owner: o.Owner, Groups: slices.Compact(slices.Sorted(slices.Values(o.Groups))), Cluster: cmp.Or(o.Cluster, s.members.Self().Cluster),
	}, addrs)
	if err != nil {
		return "", err
	}
	t.Inviter = inviter
	return t.String(), nil
}

// Withdraw ends an invitation of this node's.
func (s *Service) Withdraw(token string) error {
	t, err := trust.ParseToken(token)
	if err != nil {
		return err
	}
	return s.store.Withdraw(t.Secret)
}

func applicant(ctx context.Context, req *poolpb.AdmitRequest) trust.Applicant {
	return trust.Applicant{Secret: req.GetSecret(), Certificate: rpc.RemoteOf(ctx).Chain[0], Name: req.GetName(), Owner: req.GetOwner(), Stay: time.Duration(req.GetStay())}
}

// consider says why the caller would not be admitted. The invitation comes
// first, so that a caller without one learns nothing.
func (s *Service) consider(ctx context.Context, req *poolpb.AdmitRequest) *poolpb.Rejection {
	caller := rpc.RemoteOf(ctx)
	if !caller.Greeting.GetApplicant() {
		return rpc.Reject(poolpb.Rejection_OTHER, "this node is a member already")
	}
	if err := s.store.Consider(time.Now(), applicant(ctx, req)); err != nil {
		return rpc.Reject(poolpb.Rejection_OTHER, "%v", err)
	}
	if r := s.members.RejectIfClone(ctx, caller.Peer.ID, caller.Greeting.GetInstance()); r != nil {
		return r
	}
	if err := s.members.CheckNameFree(req.GetName(), caller.Peer.ID); err != nil {
		return rpc.Reject(poolpb.Rejection_OTHER, "%v", err)
	}
	return nil
}

// Admit implements poolpb.AdmissionServer.
func (s *Service) Admit(ctx context.Context, req *poolpb.AdmitRequest) (*poolpb.AdmitReply, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.consider(ctx, req); r != nil {
		return &poolpb.AdmitReply{Rejection: r}, nil
	}
	certificate, err := s.store.Admit(time.Now(), s.members.WithKnownOwners(applicant(ctx, req)))
	if err != nil {
		return &poolpb.AdmitReply{Rejection: rpc.Reject(poolpb.Rejection_OTHER, "%s: %v", s.members.Self().Name, err)}, nil
	}
	s.log.Info("admitted", "node", req.GetName())
	joiner, err := s.store.Root().Verify(certificate)
	if err != nil {
		return nil, err
	}
	return &poolpb.AdmitReply{Certificate: certificate, State: s.members.StateForNewcomer(joiner.Peer)}, nil
}

// ReachInviter implements poolpb.AdmissionServer. Only the inviter can judge the invitation, and it
// holds the caller to the same limits as if it had called directly.
func (s *Service) ReachInviter(_ context.Context, req *poolpb.ReachInviterRequest) (*poolpb.ReachInviterReply, error) {
	if len(req.GetNonce()) != len(rpc.Nonce{}) {
		return nil, status.Error(codes.InvalidArgument, "malformed nonce")
	}
	return new(poolpb.ReachInviterReply), s.members.Relays().Introduce(model.NodeID(req.GetInviter()), rpc.Nonce(req.GetNonce()))
}

// AddPeer implements poolpb.AdmissionServer.
func (s *Service) AddPeer(ctx context.Context, req *poolpb.AddPeerRequest) (*poolpb.AddPeerReply, error) {
	var ours trust.SignedSetting
	root, _, err := transport.RootOf(rpc.RemoteOf(ctx))
	if err == nil {
		err = s.members.ChangeTrust(ctx, func() (err error) {
			ours, err = s.store.AdmitPeer(time.Now(), req.GetSecret(), root, trust.SettingFromWire(req.GetDeclaration()), s.members.ReviseContacts(nil))
			return err
		})
	}
	if err != nil {
		return &poolpb.AddPeerReply{Rejection: rpc.Reject(poolpb.Rejection_OTHER, "%v", err)}, nil
	}
	s.log.Info("peered", "pool", root.Pool)
	return &poolpb.AddPeerReply{Declaration: ours.ToWire()}, nil
}

// Rename reissues this node's certificate. An empty argument changes nothing.
func (s *Service) Rename(name, cluster string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.members.Self()
	if cmp.Or(name, before.Name) == before.Name && cmp.Or(cluster, before.Cluster) == before.Cluster {
		return nil
	}
	if err := s.members.CheckNameFree(name, before.ID); err != nil {
		return err
	}
	if err := s.store.Rename(name, cluster); errors.Is(err, trust.ErrNoAuthority) {
		return fmt.Errorf("this node's certificate says %s in cluster %s, and only the pool's authority can change that; run `lull leave`, then join with a new invitation", before.Name, before.Cluster)
	} else if err != nil {
		return err
	}
	s.members.Reissued()
	return nil
}
