package federation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/mesh/membership"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/mesh/transport"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// Peerings returns this pool's dealings with others, with those that were removed.
func (f *Federation) Peerings() []trust.Peering { return f.store.Peerings() }

// Lenders names the peer pools that this one borrows from.
func (f *Federation) Lenders() (names []string) {
	for _, p := range f.Peerings() {
		if p.Borrows() {
			names = append(names, p.Name)
		}
	}
	slices.Sort(names)
	return names
}

// InvitedPeers returns the terms of this node's open invitations to other pools.
func (f *Federation) InvitedPeers() []trust.PeerTerms { return f.store.InvitedPeers(time.Now()) }

// InvitePeer returns a token with which another pool's admin can complete a peering.
func (f *Federation) InvitePeer(terms trust.PeerTerms) (token string, err error) {
	if err := f.members.CheckAuthority("peer invite"); err != nil {
		return "", err
	}
	addrs, inviter, err := f.members.Invitable()
	if err != nil {
		return "", err
	}
	return f.store.InvitePeer(time.Now(), terms, trust.Token{Addrs: addrs, Inviter: inviter})
}

// AddPeer completes the peering that a token offers.
func (f *Federation) AddPeer(ctx context.Context, token string, terms trust.PeerTerms) error {
	if err := f.members.CheckAuthority("peer add"); err != nil {
		return err
	}
	t, err := trust.ParsePeerToken(token)
	if err != nil {
		return err
	}
	ours, err := f.store.Propose(time.Now(), t.Pool, terms, f.members.ReviseContacts(nil))
	if err != nil {
		return err
	}
	link, err := f.net.DialInviter(ctx, t)
	if err != nil {
		return fmt.Errorf("can't reach the node that made the token (%w); check that it is up, and that TCP to its port is open both ways", err)
	}
	defer link.Close()
	reply, err := poolpb.NewAdmissionClient(link).AddPeer(ctx, &poolpb.AddPeerRequest{Secret: t.Secret, Declaration: ours.ToWire()})
	if err != nil {
		return fmt.Errorf("the other pool didn't answer (%w); run the command again", err)
	}
	root, _, err := transport.RootOf(link.Remote)
	if err = errors.Join(err, rpc.ErrorOf(reply.GetRejection())); err != nil {
		return err
	}
	err = f.members.ChangeTrust(ctx, func() error { return f.store.AddPeer(terms, root, ours, trust.SettingFromWire(reply.GetDeclaration())) })
	f.exchangeAll(ctx) // for their revocations
	return err
}

// RemovePeer ends a peering, and tells both pools.
func (f *Federation) RemovePeer(ctx context.Context, name string) error {
	if err := f.members.CheckAuthority("peer rm"); err != nil {
		return err
	}
	if err := f.members.ChangeTrust(ctx, func() error { return f.store.RemovePeer(name) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, membership.NewsPatience)
	defer cancel()
	f.exchangeAll(ctx)
	return nil
}
