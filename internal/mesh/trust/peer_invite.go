package trust

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// peerTokenPrefix keeps one kind of token from being taken for the other.
	peerTokenPrefix = "peer"
	peerTokenLife   = 7 * 24 * time.Hour
	maxPeers        = 32
)

type peerInvitation struct {
	Terms   PeerTerms `json:"terms"`
	Hash    []byte    `json:"hash"`
	Expires time.Time `json:"expires"`
	// Used is the serial of the terms that it led to, and Pool with whom. Until
	// those terms change that pool may ask again, as it may have lost the reply.
	Used uint64 `json:"used,omitempty"`
	Pool string `json:"pool,omitempty"`
}

func checkPeerName(name string) error {
	if !isWord(name, "") || name == model.AllPeers {
		return fmt.Errorf("%.70q can't name a peer pool; use up to %d letters, digits, '.', '_' and '-', and not %q", name, maxName, model.AllPeers)
	}
	return nil
}

// checkPeering says why a pool can't have these terms. The pool is "" while it is unknown.
func (st *state) checkPeering(terms PeerTerms, pool string) error {
	switch {
	case st.Authority == nil:
		return ErrNoAuthority
	case pool == st.root.Pool:
		return errors.New("the token is from this same pool; give it to the admin of the other one")
	case terms.Name == st.root.Pool:
		return errors.New("that is what job.pool says for this pool's own jobs; choose another name")
	case !terms.Lend && !terms.Borrow:
		return errors.New("a peering must lend, borrow or both")
	}
	others := 0
	for _, p := range st.peerings {
		switch same := p.Root.Pool == pool; {
		case p.Removed || pool == "" && p.Name == terms.Name:
		case same && p.Name != terms.Name:
			return fmt.Errorf("that pool is a peer already, as %s; use that name to change its terms", p.Name)
		case !same && p.Name == terms.Name:
			return fmt.Errorf("another pool is the peer named %s; choose another name, or run `lull peer rm %[1]s`", p.Name)
		case !same:
			others++
		}
	}
	if others >= maxPeers {
		return fmt.Errorf("a pool can have %d peers; remove one with `lull peer rm`", maxPeers)
	}
	return cmp.Or(checkPeerName(terms.Name), CheckCluster(cmp.Or(terms.Cluster, "/")))
}

// InvitePeer stores an invitation to another pool, and returns its token.
func (s *Store) InvitePeer(now time.Time, terms PeerTerms, t Token) (token string, err error) {
	t.Secret = random(secretBytes)
	err = s.update(func(st *state) error {
		t.Pool = st.root.Pool
		hash := sha256.Sum256(t.Secret)
		kept := slices.DeleteFunc(slices.Clone(st.PeerInvitations), func(i peerInvitation) bool {
			return i.Terms.Name == terms.Name || now.Sub(i.Expires) > keepExpired
		})
		st.PeerInvitations = append(kept, peerInvitation{Terms: terms, Hash: hash[:], Expires: now.Add(peerTokenLife)})
		return st.checkPeering(terms, "")
	})
	return peerTokenPrefix + t.String(), err
}

// InvitedPeers returns the terms of this node's invitations that are still open.
func (s *Store) InvitedPeers(now time.Time) (open []PeerTerms) {
	for _, i := range s.current.Load().PeerInvitations {
		if i.Pool == "" && !now.After(i.Expires) {
			open = append(open, i.Terms)
		}
	}
	return open
}

// ParsePeerToken reads what InvitePeer returned.
func ParsePeerToken(text string) (Token, error) {
	if _, err := ParseToken(text); err == nil {
		return Token{}, errors.New("that token lets a machine join a pool; ask the other pool's admin for one from `lull peer invite`")
	}
	_, rest, _ := strings.Cut(strings.ToLower(text), peerTokenPrefix)
	t, err := ParseToken(rest)
	if err != nil {
		return t, errors.New("the token is incomplete or mistyped; copy the whole word that `lull peer invite` printed")
	}
	return t, nil
}

// Propose signs the declaration that these terms would give this pool, and changes nothing.
func (s *Store) Propose(now time.Time, pool string, terms PeerTerms, contacts []Contact) (SignedSetting, error) {
	st := s.current.Load()
	if err := st.checkPeering(terms, pool); err != nil {
		return SignedSetting{}, err
	}
	return st.propose(now, pool, terms, contacts)
}

// The serial follows the clock, since an earlier proposal may have reached the other pool and not been kept here.
func (st *state) propose(now time.Time, pool string, terms PeerTerms, contacts []Contact) (e SignedSetting, err error) {
	e = SignedSetting{Key: keyOfDeclaration(st.root.Pool, pool), Serial: uint64(max(now.UnixMicro(), 1))}
	if i, known := st.findSetting(e.Key); known {
		e.Serial = max(e.Serial, st.Settings[i].Serial+1)
	}
	e.Body, err = json.Marshal(Declaration{Lend: terms.Lend, Borrow: terms.Borrow, Contacts: contacts})
	e.Signature = ed25519.Sign(ed25519.NewKeyFromSeed(st.Authority), e.message())
	return e, err
}

// AdmitPeer uses an invitation for the pool that signed a declaration, and returns this pool's.
func (s *Store) AdmitPeer(now time.Time, secret []byte, root Root, theirs SignedSetting, contacts []Contact) (ours SignedSetting, err error) {
	hash := sha256.Sum256(secret)
	err = s.update(func(st *state) error {
		at := slices.IndexFunc(st.PeerInvitations, func(i peerInvitation) bool { return bytes.Equal(i.Hash, hash[:]) })
		if at < 0 {
			return errors.New("the node at the token's address has no such invitation; ask for a new one from `lull peer invite`")
		}
		inv, serial := st.PeerInvitations[at], func() uint64 {
			if i, known := st.findSetting(peerKey + root.Pool); known {
				return st.Settings[i].Serial
			}
			return 0
		}
		if inv.Pool != "" && (inv.Pool != root.Pool || inv.Used != serial()) || now.After(inv.Expires) {
			return errors.New("the invitation has been used, or has expired; ask for a new one from `lull peer invite`")
		}
		if err := st.checkPeering(inv.Terms, root.Pool); err != nil {
			return fmt.Errorf("the other pool says: %w", err)
		}
		if ours, err = st.propose(now, root.Pool, inv.Terms, contacts); err != nil {
			return err
		}
		err := st.addPeering(inv.Terms, root, ours, theirs)
		inv.Pool, inv.Used = root.Pool, serial()
		st.PeerInvitations = slices.Replace(slices.Clone(st.PeerInvitations), at, at+1, inv)
		return err
	})
	return ours, err
}

// AddPeer completes a peering that this pool proposed and the other admitted.
func (s *Store) AddPeer(terms PeerTerms, root Root, ours, theirs SignedSetting) error {
	return s.update(func(st *state) error {
		if err := st.checkPeering(terms, root.Pool); err != nil {
			return err
		}
		return st.addPeering(terms, root, ours, theirs)
	})
}

func (st *state) addPeering(terms PeerTerms, root Root, ours, theirs SignedSetting) error {
	if len(root.cert.Raw) > maxCertificate/4 {
		return ErrOtherPool
	}
	if err := signSetting(st, peerKey+root.Pool, peerRecord{PeerTerms: terms, Root: root.cert.Raw}); err != nil {
		return err
	}
	if theirs.Key != keyOfDeclaration(root.Pool, st.root.Pool) || !st.valid(theirs) {
		return errors.New("the other pool's authority didn't sign its side of the peering")
	}
	st.mergeSettings([]SignedSetting{ours, theirs})
	if p, _ := findPeering(st.readPeerings(), root.Pool); !p.Lends() && !p.Borrows() {
		return errors.New("neither pool would lend to the other: one must --lend, and the other --borrow")
	}
	return nil
}
