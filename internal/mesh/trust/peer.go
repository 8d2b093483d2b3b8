package trust

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// A peering is three settings: this pool's terms, which stay inside it, and each
// pool's declaration, which its authority signs and both pools keep.
const (
	peerKey        = "peer "   // then the other pool
	declarationKey = "stance " // then the pool that speaks, and the one that it speaks of

	// MaxContacts is how many of its nodes a pool names to a peer.
	MaxContacts = 8
	// maxPeerRevocations bounds what other pools, all together, can make this one store.
	maxPeerRevocations = 8192
)

// PeerTerms are what this pool's admin has chosen for another pool.
type PeerTerms struct {
	Name   string `json:"name"`
	Lend   bool   `json:"lend,omitempty"`
	Borrow bool   `json:"borrow,omitempty"`

	// Limits on what is lent. Zero values are none.
	Accept  string        `json:"accept,omitempty"`
	Cluster string        `json:"cluster,omitempty"`
	CPUs    int           `json:"cpus_per_host,omitempty"`
	Time    time.Duration `json:"time,omitempty"`
}

type peerRecord struct {
	PeerTerms
	Root    []byte `json:"root"`
	Removed bool   `json:"removed,omitempty"`
}

// Declaration is what one pool tells another of their peering.
type Declaration struct {
	Lend     bool      `json:"lend,omitempty"`
	Borrow   bool      `json:"borrow,omitempty"`
	Ended    bool      `json:"ended,omitempty"`
	Contacts []Contact `json:"contacts,omitempty"`
}

// Contact is a node at which a pool can be found.
type Contact struct {
	Node  model.NodeID     `json:"node"`
	Addrs []netip.AddrPort `json:"addresses"`
}

// Peering is this pool's dealings with another, present or past.
type Peering struct {
	PeerTerms
	Root         Root
	Removed      bool
	Ours, Theirs Declaration
}

// Lends reports whether both pools agree that the other's jobs may run here.
func (p Peering) Lends() bool { return !p.Removed && p.Lend && p.Theirs.Borrow }

// Borrows reports whether both agree that this pool's jobs may run there.
func (p Peering) Borrows() bool { return !p.Removed && p.Borrow && p.Theirs.Lend }

// Qualify gives a node of the other pool names that none in this pool can have.
func (p Peering) Qualify(node model.Peer) model.Peer { return node.Of(p.Name) }

// Peerings returns them all, with those that were removed.
func (s *Store) Peerings() []Peering { return s.current.Load().peerings }

// Peering returns the one with a pool.
func (s *Store) Peering(pool string) (Peering, bool) { return findPeering(s.Peerings(), pool) }

func findPeering(all []Peering, pool string) (Peering, bool) {
	if i := slices.IndexFunc(all, func(p Peering) bool { return p.Root.Pool == pool }); i >= 0 {
		return all[i], true
	}
	return Peering{}, false
}

func keyOfDeclaration(from, to string) string { return declarationKey + from + " " + to }

// IsDeclarationOf reports whether the setting claims to be that pool's declaration to another.
func (e SignedSetting) IsDeclarationOf(pool string) bool {
	return strings.HasPrefix(e.Key, keyOfDeclaration(pool, ""))
}

func decode[T any](st *state, key string) (value T, ok bool) {
	if i, known := st.findSetting(key); known && json.Unmarshal(st.Settings[i].Body, &value) == nil {
		return value, true
	}
	return *new(T), false
}

func (st *state) peerRoot(pool string) (Root, bool) {
	record, _ := decode[peerRecord](st, peerKey+pool)
	root, err := ParseRoot(record.Root)
	return root, err == nil && root.Pool == pool && pool != st.root.Pool
}

func (st *state) readPeerings() (all []Peering) {
	for _, e := range st.Settings {
		pool, ok := strings.CutPrefix(e.Key, peerKey)
		if !ok {
			continue
		}
		record, _ := decode[peerRecord](st, e.Key)
		p := Peering{PeerTerms: record.PeerTerms, Removed: record.Removed}
		if p.Root, ok = st.peerRoot(pool); !ok || checkPeerName(p.Name) != nil {
			continue
		}
		p.Ours, _ = decode[Declaration](st, keyOfDeclaration(st.root.Pool, pool))
		p.Theirs, _ = decode[Declaration](st, keyOfDeclaration(pool, st.root.Pool))
		p.Theirs.Contacts = p.Theirs.Contacts[:min(len(p.Theirs.Contacts), MaxContacts)]
		// Two admins may have given out one name at once. It must not stand for two pools.
		p.Removed = p.Removed || slices.ContainsFunc(all, func(other Peering) bool { return !other.Removed && other.Name == p.Name })
		all = append(all, p)
	}
	return all
}

// authorityOver returns the key that must have signed a signed setting that no admin did.
func (st *state) authorityOver(key string) (ed25519.PublicKey, bool) {
	pools, isDeclaration := strings.CutPrefix(key, declarationKey)
	from, to, _ := strings.Cut(pools, " ")
	if !isDeclaration || from == st.root.Pool {
		return st.root.key, true
	}
	root, known := st.peerRoot(from)
	return root.key, known && to == st.root.Pool
}

// RemovePeer ends the peering of that name, and any invitation to one.
func (s *Store) RemovePeer(name string) error {
	return s.update(func(st *state) error {
		if st.Authority == nil {
			return ErrNoAuthority
		}
		invited := len(st.PeerInvitations)
		st.PeerInvitations = slices.DeleteFunc(slices.Clone(st.PeerInvitations), func(i peerInvitation) bool { return i.Terms.Name == name })
		for _, p := range st.peerings {
			if p.Name != name || p.Removed {
				continue
			}
			if err := signSetting(st, peerKey+p.Root.Pool, peerRecord{PeerTerms{Name: name}, p.Root.cert.Raw, true}); err != nil {
				return err
			}
			return signSetting(st, keyOfDeclaration(st.root.Pool, p.Root.Pool), Declaration{Ended: true})
		}
		if len(st.PeerInvitations) == invited {
			return fmt.Errorf("the pool has no peer named %.70q; `lull peer ls` lists them", name)
		}
		return nil
	})
}

// ReviseDeclarations keeps this pool's declarations in step with its terms, and with the
// contacts that revise makes of the present ones.
func (s *Store) ReviseDeclarations(revise func([]Contact) []Contact) error {
	return s.update(func(st *state) error {
		result := errUnchanged
		for _, p := range st.peerings {
			declaration := Declaration{Ended: true}
			if !p.Removed {
				declaration = Declaration{Lend: p.Lend, Borrow: p.Borrow, Contacts: revise(slices.Clone(p.Ours.Contacts))}
			}
			if st.Authority == nil || declaration.equal(p.Ours) {
				continue
			}
			if result = signSetting(st, keyOfDeclaration(st.root.Pool, p.Root.Pool), declaration); result != nil {
				break
			}
		}
		return result
	})
}

func (s Declaration) equal(t Declaration) bool {
	return s.Lend == t.Lend && s.Borrow == t.Borrow && s.Ended == t.Ended &&
		slices.EqualFunc(s.Contacts, t.Contacts, func(a, b Contact) bool { return a.Node == b.Node && slices.Equal(a.Addrs, b.Addrs) })
}

// DeclarationTo returns what this pool has last said to another.
func (s *Store) DeclarationTo(pool string) SignedSetting {
	st := s.current.Load()
	if i, known := st.findSetting(keyOfDeclaration(st.root.Pool, pool)); known {
		return st.Settings[i]
	}
	return SignedSetting{}
}

// VerifyPeerNode checks a node's chain against the pools that this one has peered with.
func (s *Store) VerifyPeerNode(chain []*x509.Certificate) (Identity, Peering, error) {
	if len(chain) == 2 {
		if key, err := publicKey(chain[1]); err == nil {
			if p, known := s.Peering(digest(key, pinBytes)); known {
				id, err := p.Root.Verify(chain[0].Raw)
				return id, p, err
			}
		}
	}
	return Identity{}, Peering{}, ErrOtherPool
}

// PeerRevocations returns other pools' revocations, by pool.
func (s *Store) PeerRevocations() map[string][]Revocation { return s.current.Load().PeerRevocations }

// RevokedByPeer reports whether a node's own pool has revoked it.
func (s *Store) RevokedByPeer(id Identity) bool {
	_, revoked := findRevocation(s.PeerRevocations()[id.Peer.Pool], id)
	return revoked
}

// MergePeerRevocations adds those that the other pool's authority signed.
func (s *Store) MergePeerRevocations(pool string, revocations []Revocation) error {
	return s.update(func(st *state) error {
		p, known := findPeering(st.peerings, pool)
		if !known {
			return errUnchanged
		}
		all, room := map[string][]Revocation{}, maxPeerRevocations
		for other, list := range st.PeerRevocations {
			all[other] = list
			if other != pool {
				room -= len(list)
			}
		}
		// One pool gets half of the room at most, so that it can't shut out another's.
		list, changed := addRevocations(all[pool], revocations[:min(len(revocations), maxPeerRevocations)], p.Root.key, min(room, maxPeerRevocations/2))
		if !changed {
			return errUnchanged
		}
		all[pool] = list
		st.PeerRevocations = all
		return nil
	})
}
