package trust

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// keepExpired is how long an old invitation is told from an unknown one.
const keepExpired = 30 * 24 * time.Hour

// Why an invitation is refused.
var (
	ErrUsed    = errors.New("the invitation has been used up; ask for a new one from `lull invite`")
	ErrExpired = errors.New("the invitation has expired; ask for a new one from `lull invite`")
	ErrUnknown = errors.New("the node at the token's address didn't make this invitation; ask for a new one from `lull invite`")
)

// Terms say whom an invitation admits, and as what.
type Terms struct {
	Uses    int       `json:"uses"`
	Expires time.Time `json:"expires"` // by the inviter's clock, which alone judges it
	Owner   string    `json:"owner,omitempty"`
	Groups  []string  `json:"groups,omitempty"`
	Cluster string    `json:"cluster"`
}

type invitation struct {
	Terms
	Hash []byte `json:"hash"`
	// Pending are nodes that were admitted but not seen since. They may have
	// lost the reply, so they may ask again, and their names are held.
	Pending []grant `json:"pending,omitempty"`
}

type grant struct {
	Node model.NodeID `json:"node"`
	Name string       `json:"name"`
}

// Applicant is a node that wants to join.
type Applicant struct {
	Secret      []byte
	Certificate *x509.Certificate // any that holds its key
	Name, Owner string
}

// Invite stores an invitation and returns its token.
func (s *Store) Invite(now time.Time, terms Terms, addrs []netip.AddrPort) (Token, error) {
	if err := checkTerms(cmp.Or(terms.Owner, "anyone"), terms.Groups, terms.Cluster); err != nil {
		return Token{}, err
	}
	t := Token{Secret: random(secretBytes), Addrs: addrs}
	err := s.update(func(st *state) error {
		if st.Authority == nil {
			return ErrNoAuthority
		}
		t.Pool = st.root.Pool
		hash := sha256.Sum256(t.Secret)
		kept := slices.DeleteFunc(slices.Clone(st.Invitations), func(i invitation) bool {
			return now.Sub(i.Expires) > keepExpired
		})
		st.Invitations = append(kept, invitation{Terms: terms, Hash: hash[:]})
		return nil
	})
	return t, err
}

// Consider says why Admit would refuse, and changes nothing.
func (s *Store) Consider(now time.Time, a Applicant) error {
	draft := *s.current.Load()
	_, err := draft.admit(now, a)
	return err
}

// Admit uses an invitation and returns the applicant's certificate. The
// caller sees to it that no member has the name.
func (s *Store) Admit(now time.Time, a Applicant) (certificate []byte, err error) {
	err = s.update(func(st *state) error {
		certificate, err = st.admit(now, a)
		return err
	})
	return certificate, err
}

func (st *state) admit(now time.Time, a Applicant) ([]byte, error) {
	key, err := publicKey(a.Certificate)
	if err != nil {
		return nil, err
	}
	node := model.NodeID(digest(key, nodeIDBytes))
	hash := sha256.Sum256(a.Secret)
	at := slices.IndexFunc(st.Invitations, func(i invitation) bool { return bytes.Equal(i.Hash, hash[:]) })
	if at < 0 {
		return nil, ErrUnknown
	}
	inv := st.Invitations[at]
	mine := func(g grant) bool { return g.Node == node }
	switch again := slices.ContainsFunc(inv.Pending, mine); {
	case !again && inv.Uses <= 0:
		return nil, ErrUsed
	case now.After(inv.Expires):
		return nil, ErrExpired
	case !again:
		inv.Uses--
	}
	for _, other := range st.Invitations {
		held := slices.ContainsFunc(other.Pending, func(g grant) bool { return g.Name == a.Name && g.Node != node })
		if held && !now.After(other.Expires) {
			return nil, fmt.Errorf("another node is joining under the name %s; choose another with --name", a.Name)
		}
	}
	inv.Pending = append(slices.DeleteFunc(slices.Clone(inv.Pending), mine), grant{node, a.Name})
	st.Invitations = slices.Clone(st.Invitations)
	st.Invitations[at] = inv
	return st.issue(Identity{
		Peer:       model.Peer{Name: a.Name, Owner: cmp.Or(inv.Owner, a.Owner), Groups: inv.Groups, Cluster: inv.Cluster},
		Generation: st.nextGeneration(node),
		Key:        key,
	})
}

// Arrived notes that an admitted node has shown its certificate, so that its
// invitation won't serve it a second time.
func (s *Store) Arrived(node model.NodeID) error {
	mine := func(g grant) bool { return g.Node == node }
	return s.update(func(st *state) error {
		result := errUnchanged
		st.Invitations = slices.Clone(st.Invitations)
		for i, inv := range st.Invitations {
			if slices.ContainsFunc(inv.Pending, mine) {
				st.Invitations[i].Pending, result = slices.DeleteFunc(slices.Clone(inv.Pending), mine), nil
			}
		}
		return result
	})
}
