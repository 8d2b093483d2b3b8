package trust

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const day = 24 * time.Hour

var longAgo = time.Unix(1e9, 0)

// pilotAt returns the identity of a pilot that ends then.
func pilotAt(ends time.Time) Identity {
	return Identity{Peer: model.Peer{ID: model.NodeID(encodeWord(random(nodeIDBytes))), Name: "pilot"}, Ends: ends.Unix()}
}

func cutOff(t *testing.T, admin *Store, now time.Time, gone, running []int64) bool {
	t.Helper()
	signed, err := admin.CutOff(now, gone, running)
	check(t, err)
	return signed
}

func revoked(s *Store, id Identity) bool {
	_, revoked := s.Revoked(id)
	return revoked
}

func TestMonthsOfKilledPilotsLeaveFewRevocations(t *testing.T) {
	t.Parallel()
	const days, daily = 100, 30
	ada := newStore(t, "ada")
	sleeper := admit(t, ada, "sleeper")
	var pilots []Identity
	var atPeer []Revocation
	for d := range days {
		now := longAgo.Add(time.Duration(d) * day)
		check(t, ada.update(func(st *state) error { // one write for the day's
			for i := range daily {
				id := pilotAt(now.Add(time.Duration(i) * time.Minute))
				st.signRevocation(Revocation{Node: id.Peer.ID, Ends: id.Ends})
				pilots = append(pilots, id)
			}
			return nil
		}))
		if d == 0 {
			check(t, sleeper.Merge(ada.Shared()))
		}
		cutOff(t, ada, now.Add(time.Hour), nil, nil)
		list, _ := ada.Shared()
		atPeer, _ = addRevocations(atPeer, list, ada.Root().key, 4*daily)
		if len(list) > 2*daily+1 || len(atPeer) != len(list) {
			t.Fatalf("day %d: %d revocations, and %d at a peer", d, len(list), len(atPeer))
		}
	}
	list, key := ada.Shared()
	check(t, ada.Merge(sleeper.Shared()))
	check(t, sleeper.Merge(ada.Shared()))
	for _, s := range []*Store{ada, sleeper} {
		if has, its := s.Shared(); len(has) != len(list) || !reflect.DeepEqual(its, key) {
			t.Errorf("%s has %d revocations of %d, or another key", s.Self().Peer.Name, len(has), len(list))
		}
	}
	for i, id := range pilots {
		if _, byPeer := findRevocation(atPeer, id); !revoked(ada, id) || !revoked(sleeper, id) || !byPeer {
			t.Fatalf("pilot %d is let back in", i)
		}
	}
	if revoked(ada, sleeper.Self()) {
		t.Error("a lasting member was cut off")
	}
}

func TestWhenACutoffIsSigned(t *testing.T) {
	ada, zed := newStore(t, "ada"), newStore(t, "zed")
	bob := admit(t, ada, "bob")
	first, running, last := pilotAt(longAgo), pilotAt(longAgo.Add(time.Hour)), pilotAt(longAgo.Add(2*time.Hour))
	gone := []int64{first.Ends, last.Ends}
	if cutOff(t, ada, longAgo.Add(2*day-time.Second), gone, nil) || cutOff(t, bob, longAgo.Add(9*day), gone, nil) {
		t.Error("one was signed early, or without the authority")
	}
	cutOff(t, zed, longAgo.Add(9*day), gone, nil)
	check(t, ada.Merge(zed.Shared()))
	if ada.Cutoff() != 0 {
		t.Error("another pool's was taken")
	}

	check(t, ada.Revoke(first))
	cutOff(t, ada, longAgo.Add(3650*day), gone, []int64{running.Ends})
	if ada.Cutoff() != first.Ends {
		t.Errorf("a clock that jumped put the cutoff at %d, and not at %d", ada.Cutoff(), first.Ends)
	}
	if lasting := (Identity{Peer: first.Peer}); !revoked(ada, lasting) {
		t.Error("an admin's revocation was dropped, so another certificate for that key is good again")
	}
	if cutOff(t, ada, longAgo.Add(3650*day), gone, []int64{running.Ends}) {
		t.Error("one was signed with nothing to cover")
	}

	// The inviter's clock is far behind the cutoff, and the pilot asks again for longer.
	a := applicantOf(t, newStore(t, "pilot"), invite(t, ada))
	for _, a.Stay = range []time.Duration{time.Hour, 0, 99 * day} {
		cert, err := ada.Admit(time.Unix(1, 0), a)
		check(t, err)
		id, err := ada.Root().Verify(cert)
		check(t, err)
		if id.Ends != first.Ends+3601 || revoked(ada, id) {
			t.Errorf("asking for %s, it ends %d s after the cutoff", a.Stay, id.Ends-first.Ends)
		}
	}
}

// Admins revoke, cut off and talk in any order. They must end with one key, which was
// made knowing of every node that is shut out.
func TestAdminsAgreeOnAKeyAcrossCutoffs(t *testing.T) {
	t.Parallel()
	founder := *newStore(t, "ada").current.Load()
	for seed := range uint64(100) {
		r, admins := rand.New(rand.NewPCG(seed, 0)), []state{founder, founder, founder}
		var out []Identity
		madeWith := map[string][]Revocation{}
		noteKey := func(st *state) {
			if _, known := madeWith[string(st.GossipKey.Secret)]; !known {
				madeWith[string(st.GossipKey.Secret)] = st.Revocations
			}
		}
		tell := func(from, to int) {
			admins[to].merge(admins[from].Revocations, admins[from].GossipKey)
			noteKey(&admins[to])
		}
		for range 12 {
			at, id := r.IntN(3), pilotAt(time.Unix(1+r.Int64N(6), 0))
			switch r.IntN(4) {
			case 0:
				admins[at].signRevocation(Revocation{Ends: id.Ends})
			case 1:
				admins[at].signRevocation(Revocation{Node: id.Peer.ID, Ends: id.Ends * r.Int64N(2)})
			default:
				tell(r.IntN(3), at)
				continue
			}
			out = append(out, id)
			noteKey(&admins[at])
		}
		for i := range 6 {
			tell(i%3, (i+1)%3)
		}
		for _, st := range admins {
			if !bytes.Equal(st.GossipKey.Secret, admins[0].GossipKey.Secret) || len(st.Revocations) != len(admins[0].Revocations) {
				t.Fatalf("seed %d: the admins disagree", seed)
			}
		}
		for _, id := range out {
			if _, knew := findRevocation(madeWith[string(admins[0].GossipKey.Secret)], id); !knew {
				t.Fatalf("seed %d: a node that is shut out may have the key", seed)
			}
		}
	}
}

func TestARevocationsEndIsSigned(t *testing.T) {
	ada := newStore(t, "ada")
	check(t, ada.Revoke(pilotAt(longAgo)))
	list, _ := ada.Shared()
	if stored := message("revocation", []byte(`"`+list[0].Node+`" 0 "pilot"`)); !ed25519.Verify(ada.Root().key, stored, list[0].Signature) {
		t.Error("a lasting revocation is not signed as the stored ones are")
	}
	changed := list[0]
	changed.Ends = 1
	if changed.signedBy(ada.Root().key) {
		t.Error("a member can give a lasting revocation an end")
	}
}

func TestExpiredInvitationsAreBounded(t *testing.T) {
	ada := newStore(t, "ada")
	unexpired, err := ada.Invite(longAgo, Terms{Uses: 1, Expires: longAgo.Add(day), Cluster: "/"}, testAddrs)
	check(t, err)
	check(t, ada.update(func(st *state) error {
		for range 3000 {
			st.Invitations = append(st.Invitations, invitation{Terms: Terms{Expires: longAgo}})
		}
		return nil
	}))
	now := longAgo.Add(time.Hour)
	recent, err := ada.Invite(now, Terms{Uses: 1, Expires: now, Cluster: "/"}, testAddrs)
	check(t, err)
	if got := len(ada.current.Load().Invitations); got != mostExpired+2 {
		t.Errorf("%d invitations are kept", got)
	}
	bob := newStore(t, "bob")
	check(t, ada.Consider(now, applicantOf(t, bob, unexpired)))
	if err := ada.Consider(now.Add(time.Second), applicantOf(t, bob, recent)); !errors.Is(err, ErrExpired) {
		t.Errorf("got %v, want ErrExpired", err)
	}
}
