package trust

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

const gossipKeyBytes = 32

// Revocation ends a node's certificates up to and including a generation.
// One with no node is a cutoff, which ends those of all temporary nodes up to a time.
type Revocation struct {
	Node       model.NodeID `json:"node"`
	Generation uint32       `json:"generation"`
	Name       string       `json:"name"`
	Ends       int64        `json:"ends,omitempty"` // if set, a cutoff at or after it takes this one's place
	Signature  []byte       `json:"signature"`
}

func (r Revocation) message() []byte {
	text := fmt.Appendf(nil, "%q %d %q", r.Node, r.Generation, r.Name)
	if r.Ends != 0 {
		text = fmt.Appendf(text, " %d", r.Ends)
	}
	return message("revocation", text)
}

func (r Revocation) signedBy(authority ed25519.PublicKey) bool {
	return ed25519.Verify(authority, r.message(), r.Signature)
}

// GossipKey encrypts the pool's datagrams. Its number is how many revocations
// its maker knew. So when two admins revoke at once, the union outnumbers both
// their keys, each of which the other's revoked node may know, and forces a third.
// A cutoff shortens the list, so numbers are compared only under the same cutoff.
type GossipKey struct {
	Number uint32 `json:"number"`
	Secret []byte `json:"secret"`
}

func newGossipKey(revocations int) GossipKey {
	return GossipKey{uint32(revocations), random(gossipKeyBytes)}
}

func (k GossipKey) beats(other GossipKey) bool {
	if k.Number != other.Number {
		return k.Number > other.Number
	}
	a, b := sha256.Sum256(k.Secret), sha256.Sum256(other.Secret)
	return bytes.Compare(a[:], b[:]) > 0
}

// Shared returns what members tell each other, over TLS only. The key
// makes sense only beside the revocations.
func (s *Store) Shared() ([]Revocation, GossipKey) {
	st := s.current.Load()
	return st.Revocations, st.GossipKey
}

// Revoked returns the revocation that ends a certificate, if there is one.
func (s *Store) Revoked(id Identity) (Revocation, bool) {
	return findRevocation(s.current.Load().Revocations, id)
}

func findRevocation(revocations []Revocation, id Identity) (Revocation, bool) {
	for _, r := range revocations {
		if r.Node == id.Peer.ID && r.Generation >= id.Generation || r.isCutoff() && id.EndedBy(r.Ends) {
			return r, true
		}
	}
	return Revocation{}, false
}

// Revoke ends a node's membership and changes the gossip key.
func (s *Store) Revoke(id Identity) error { return s.revoke(id, 0) }

func (s *Store) revoke(id Identity, ends int64) error {
	return s.update(func(st *state) error {
		if st.Authority == nil {
			return ErrNoAuthority
		}
		if err := st.adoptSettings(id.Peer.ID); err != nil {
			return err
		}
		st.signRevocation(Revocation{Node: id.Peer.ID, Generation: id.Generation, Name: id.Peer.Name, Ends: ends})
		return nil
	})
}

func (st *state) signRevocation(r Revocation) {
	r.Signature = ed25519.Sign(ed25519.NewKeyFromSeed(st.Authority), r.message())
	st.merge([]Revocation{r}, GossipKey{})
}

// Merge adds the revocations that the authority signed, and keeps the better key. They hold
// even if they can't be saved: a full disk must not keep a revoked node trusted.
func (s *Store) Merge(revocations []Revocation, key GossipKey) error {
	return s.apply(func(st *state) error {
		if !st.merge(revocations, key) {
			return errUnchanged
		}
		return nil
	}, true)
}

func (st *state) merge(revocations []Revocation, key GossipKey) (changed bool) {
	before := CutoffOf(st.Revocations)
	st.Revocations, changed = addRevocations(st.Revocations, revocations, st.root.key, math.MaxInt)
	if changed {
		st.dropRevokedSettings()
	}
	count, cutoff := len(st.Revocations), CutoffOf(st.Revocations)
	oursIsOld := cutoff != before || int(st.GossipKey.Number) < count
	theirsIsCurrent := CutoffOf(revocations) == cutoff && int(key.Number) == count && len(key.Secret) == gossipKeyBytes
	if theirsIsCurrent && (oursIsOld || key.beats(st.GossipKey)) {
		st.GossipKey, changed = key, true
	} else if oursIsOld {
		st.GossipKey, changed = newGossipKey(count), true
	}
	return changed
}

// addRevocations returns a list with the news that the authority signed, as far as it then has no more than most.
func addRevocations(list, news []Revocation, authority ed25519.PublicKey, most int) (_ []Revocation, changed bool) {
	list, changed = takeCutoff(slices.Clip(list), news, authority)
	cutoff, has := CutoffOf(list), map[string]bool{}
	for _, r := range list {
		has[string(r.Signature)] = true
	}
	for _, r := range news {
		needed := !has[string(r.Signature)] && !r.isCutoff() && !endedBy(r.Ends, cutoff)
		fits := len(list) < most && len(r.Node)+len(r.Name) <= 2*maxName
		if needed && fits && r.signedBy(authority) {
			list, has[string(r.Signature)], changed = append(list, r), true, true
		}
	}
	return list, changed
}

// nextGeneration is the first generation of a node that no revocation ends.
func (st *state) nextGeneration(node model.NodeID) (generation uint32) {
	for _, r := range st.Revocations {
		if r.Node == node {
			generation = max(generation, r.Generation+1)
		}
	}
	return generation
}
