package admission

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/membership"
	"github.com/lullpool/lull/internal/mesh/record"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// joinPatience bounds the wait for the members' first answers.
const joinPatience = 20 * time.Second

// Join enters the token's pool under a name ("" keeps the present one). It
// returns once this node is a member and the ads of its cluster are delivered.
// On a node that is in that pool already, it only seeks the token's address.
// A temporary node says how long it will stay, and any other gives 0.
func (s *Service) Join(ctx context.Context, token, name string, stay time.Duration) error {
	t, err := trust.ParseToken(token)
	if err != nil {
		return err
	}
	if _, _, err := s.members.Gossip(); err != nil {
		return err
	}
	if t.Pool == s.members.Self().Pool {
		// A member needs no inviter, so only being refused matters.
		_ = s.members.Seek(ctx, t.Addrs)
		if err := s.members.Settle(ctx); !errors.Is(err, transport.ErrRevoked) {
			return err
		}
	} else if err := s.members.CheckAlone(); err != nil {
		return err
	}
	name = cmp.Or(name, s.members.Self().Name)
	if err := trust.CheckName(name); err != nil {
		return err
	}
	var inviter model.Peer
	// Asking twice is safe: the inviter holds a place for a node that lost its reply.
	Retry(ctx, func() bool {
		inviter, err = s.apply(ctx, t, name, stay)
		return MayBeStall(err)
	})
	if rpc.Rejected(err, poolpb.Rejection_CLONED) {
		err = errors.Join(err, s.store.SetCloned(true))
	}
	if err != nil {
		if s.members.Self().Pool == t.Pool && errors.Is(s.members.Trouble(), transport.ErrRevoked) {
			return fmt.Errorf("this node was revoked from its pool, and %w", err)
		}
		return err
	}
	wait, cancel := context.WithTimeout(ctx, joinPatience)
	defer cancel()
	near := s.members.IsNear(inviter.ID)
	if !near || t.Inviter != "" {
		// Asking again once the inviter has this node's record lets two that join at once meet.
		Retry(wait, func() bool {
			err = s.members.Seek(wait, t.Addrs)
			return err != nil
		})
		if err != nil {
			return errors.Join(fmt.Errorf("this node was admitted, but then lost touch with %s (%w); run the same command again", inviter.Name, err), s.members.Save())
		}
	}
	err = s.members.AwaitCluster(wait, inviter.ID)
	if s.members.AwaitReach(wait) { // the others may have given this node up meanwhile
		err = s.members.AwaitCluster(wait, inviter.ID)
	}
	if err != nil && near {
		return fmt.Errorf("this node was admitted, but then lost touch with %s; it keeps trying, and `lull doctor` says more", inviter.Name)
	}
	return errors.Join(ctx.Err(), s.members.Save(), s.members.Trouble())
}

// apply gets a certificate.
func (s *Service) apply(ctx context.Context, t trust.Token, name string, stay time.Duration) (model.Peer, error) {
	link, err := s.net.DialInviter(ctx, t)
	if err != nil {
		return model.Peer{}, explainInviter(err)
	}
	defer link.Close()
	inviter := link.Remote.Peer
	request := &poolpb.AdmitRequest{Secret: t.Secret, Name: name, Owner: cmp.Or(s.owner, s.members.Self().Owner), Stay: int64(stay)}
	reply, err := poolpb.NewAdmissionClient(link).Admit(ctx, request)
	if err != nil {
		return inviter, lost(inviter.Name, err)
	}
	if err := rpc.ErrorOf(reply.GetRejection()); err != nil {
		return inviter, err
	}
	return inviter, s.enter(link.Remote, reply)
}

func explainInviter(err error) error {
	failure, ok := errors.AsType[*rpc.DialError](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, transport.ErrOtherPool):
		return fmt.Errorf("the token is for another pool than that of the node at its address (%w); ask for a new one from `lull invite`", err)
	case !failure.Addr().IsValid():
		return fmt.Errorf("can't reach the inviter through its relays (%w); check that it is up, and ask for a new token if `lull nodes` there names other relays", err)
	case errors.Is(err, syscall.ECONNREFUSED) && failure.Addr().Addr().IsLoopback():
		return fmt.Errorf("can't reach the inviter (%w); run `lull up` there, with --listen :PORT if it is another machine, and invite again", err)
	}
	return fmt.Errorf("can't reach the inviter over TCP (%w); check that it is up, and %s", err, membership.OpenThere("TCP", failure.Addr().Port(), "the inviter"))
}

// enter takes the certificate and the state that the inviter gave.
func (s *Service) enter(inviter rpc.Remote, reply *poolpb.AdmitReply) error {
	root, _, err := transport.RootOf(inviter)
	if err != nil {
		return err
	}
	theirs, err := record.Verify(root, reply.GetState().GetOwn())
	if err != nil {
		return fmt.Errorf("%s gave a bad answer: %w", inviter.Peer.Name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if root.Pool != s.members.Self().Pool {
		if err := s.members.CheckAlone(); err != nil {
			return err
		}
	}
	revocations, key := trust.FromWire(reply.GetState())
	if err := s.store.Enter(root, reply.GetCertificate(), revocations, key); err != nil {
		return err
	}
	s.members.Enter(theirs, inviter, reply.GetState())
	return nil
}
