package trust

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/lullpool/lull/internal/core/model"
)

// ErrNoAuthority is the answer to work that needs the authority's key elsewhere.
var ErrNoAuthority = errors.New("this node doesn't hold the pool's authority")

// record is the identity file. It is one file so that every change is atomic.
type record struct {
	Seed        []byte          `json:"key"`
	Certificate []byte          `json:"certificate"`
	Root        []byte          `json:"root"`
	Authority   []byte          `json:"authority,omitempty"`
	Exported    bool            `json:"exported,omitempty"`
	Imported    bool            `json:"imported,omitempty"`
	Cloned      bool            `json:"cloned,omitempty"`
	GossipKey   GossipKey       `json:"gossip_key"`
	Revocations []Revocation    `json:"revocations,omitempty"`
	Invitations []invitation    `json:"invitations,omitempty"`
	Owners      []string        `json:"owners,omitempty"` // all that an admin has given or seen, in order
	Settings    []SignedSetting `json:"edicts,omitempty"` // by key

	PeerInvitations []peerInvitation        `json:"peer_invitations,omitempty"`
	PeerRevocations map[string][]Revocation `json:"peer_revocations,omitempty"` // by pool
}

// state is a record with what follows from it. It is never changed once current.
type state struct {
	record
	root     Root
	self     Identity
	key      ed25519.PrivateKey
	tls      *tls.Certificate
	digest   uint64 // of the settings
	cutoff   int64  // of the revocations
	peerings []Peering
}

// Store is a node's identity. Readers never wait for the disk, and a change
// that can't be saved doesn't happen.
type Store struct {
	path    string
	writing sync.Mutex
	unsaved bool // current is ahead of the disk; under writing
	current atomic.Pointer[state]
}

// Open loads the identity in dir, or founds a pool of one with a node that
// has the name, owner and cluster of first.
func Open(dir string, first model.Peer) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{path: filepath.Join(dir, "identity.json")}
	r, err := Load[record](s.path)
	if errors.Is(err, fs.ErrNotExist) {
		if r, err = found(random(ed25519.SeedSize), first); err == nil {
			err = Save(s.path, r)
		}
	}
	if err != nil {
		return nil, err
	}
	st, err := derive(r)
	if err != nil {
		return nil, damaged(s.path, err)
	}
	s.current.Store(st)
	return s, nil
}

// VouchForFounder reissues a founder's certificate from before owners were vouched for: no inviter
// gave it its owner's name, so that is really its own. Earlier releases didn't record an import of
// the authority, so a node that knows of other admins may be no founder, and must not call this.
func (s *Store) VouchForFounder() error {
	return s.update(func(st *state) (err error) {
		id := st.self
		if id.Peer.OwnerKnown || st.Authority == nil || st.Imported {
			return errUnchanged
		}
		id.Peer.OwnerKnown = true
		st.Certificate, err = st.issue(id)
		return err
	})
}

func found(seed []byte, p model.Peer) (record, error) {
	r := record{Seed: seed, Authority: random(ed25519.SeedSize), GossipKey: newGossipKey(0)}
	authority := ed25519.NewKeyFromSeed(r.Authority)
	root, err := newRoot(authority)
	if err != nil {
		return r, err
	}
	r.Root = root.cert.Raw
	p.OwnerKnown = true
	r.Certificate, err = root.issue(authority, Identity{Peer: p, Key: publicOf(seed)})
	return r, err
}

func publicOf(seed []byte) ed25519.PublicKey {
	return ed25519.PublicKey(ed25519.NewKeyFromSeed(seed)[ed25519.SeedSize:])
}

func derive(r record) (*state, error) {
	if len(r.Seed) != ed25519.SeedSize || len(r.GossipKey.Secret) != gossipKeyBytes {
		return nil, errors.New("a key has the wrong length")
	}
	root, err := ParseRoot(r.Root)
	if err != nil {
		return nil, err
	}
	self, err := root.Verify(r.Certificate)
	if err != nil {
		return nil, err
	}
	if !self.Key.Equal(publicOf(r.Seed)) {
		return nil, errors.New("the certificate is for another key")
	}
	if r.Authority != nil && !root.matches(r.Authority) {
		return nil, errors.New("the authority's key is not the pool's")
	}
	key := ed25519.NewKeyFromSeed(r.Seed)
	st := &state{record: r, root: root, self: self, key: key, tls: &tls.Certificate{Certificate: [][]byte{r.Certificate, r.Root}, PrivateKey: key}}
	st.cutoff = CutoffOf(r.Revocations)
	st.digest, st.peerings = r.settingDigest(), st.readPeerings()
	return st, nil
}

func (r Root) matches(seed []byte) bool {
	return len(seed) == ed25519.SeedSize && r.key.Equal(publicOf(seed))
}

// errUnchanged from a change spares the disk.
var errUnchanged = errors.New("unchanged")

// update gives change a shallow copy: it must replace slices, not write into them.
func (s *Store) update(change func(*state) error) error { return s.apply(change, false) }

// apply is update. An urgent change holds even if it can't be saved, and Flush saves it later.
func (s *Store) apply(change func(*state) error, urgent bool) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	draft := *s.current.Load()
	if err := change(&draft); errors.Is(err, errUnchanged) {
		return nil
	} else if err != nil {
		return err
	}
	next, err := derive(draft.record)
	if err != nil {
		return err
	}
	if err = Save(s.path, next.record); err == nil || urgent {
		s.current.Store(next)
		s.unsaved = err != nil
	}
	return err
}

// Flush saves what Merge could not.
func (s *Store) Flush() (err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.unsaved {
		err = Save(s.path, s.current.Load().record)
		s.unsaved = err != nil
	}
	return err
}

// Self returns this node's identity.
func (s *Store) Self() Identity { return s.current.Load().self }

// Root returns the pool's authority.
func (s *Store) Root() Root { return s.current.Load().root }

// TLS returns this node's key and its chain: its certificate, then the root's.
func (s *Store) TLS() *tls.Certificate { return s.current.Load().tls }

// Sign signs body for one purpose; Identity.Signed checks it.
func (s *Store) Sign(purpose string, body []byte) []byte {
	return ed25519.Sign(s.current.Load().key, message(purpose, body))
}

// Rename reissues this node's certificate. An empty argument changes nothing.
func (s *Store) Rename(name, cluster string) error {
	return s.update(func(st *state) (err error) {
		id := st.self
		if name != "" {
			id.Peer.Name = name
		}
		if cluster != "" {
			id.Peer.Cluster = cluster
		}
		if id.Peer.Name == st.self.Peer.Name && id.Peer.Cluster == st.self.Peer.Cluster {
			return errUnchanged
		}
		st.Certificate, err = st.issue(id)
		return err
	})
}

func (st *state) issue(id Identity) ([]byte, error) {
	if st.Authority == nil {
		return nil, ErrNoAuthority
	}
	return st.root.issue(ed25519.NewKeyFromSeed(st.Authority), id)
}

// Enter moves this node into the pool that issued certificate.
func (s *Store) Enter(root Root, certificate []byte, revocations []Revocation, key GossipKey) error {
	return s.update(func(st *state) error {
		if root.Pool != st.root.Pool {
			st.record = record{Seed: st.Seed, Root: root.cert.Raw, GossipKey: GossipKey{Secret: key.Secret}}
			st.root = root
		}
		st.Certificate, st.Cloned = certificate, false
		st.merge(revocations, key)
		return nil
	})
}

// Reset forgets the pool and founds one of one. The node keeps its key,
// unless that is known to be a copy.
func (s *Store) Reset(p model.Peer) error {
	return s.update(func(st *state) (err error) {
		seed := st.Seed
		if st.Cloned {
			seed = random(ed25519.SeedSize)
		}
		st.record, err = found(seed, p)
		return err
	})
}

// Cloned reports whether another node was last seen using this node's key.
func (s *Store) Cloned() bool { return s.current.Load().Cloned }

// SetCloned records whether another node uses this node's key.
func (s *Store) SetCloned(cloned bool) error {
	if s.Cloned() == cloned {
		return nil
	}
	err := s.update(func(st *state) error {
		st.Cloned = cloned
		return nil
	})
	if err != nil {
		return fmt.Errorf("note a cloned identity: %w", err)
	}
	return nil
}
