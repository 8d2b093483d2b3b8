package membership

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"

	"github.com/lullpool/lull/internal/core/parts"
	"github.com/lullpool/lull/internal/mesh/record"
	"github.com/lullpool/lull/internal/mesh/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// membersFile is how a node finds its pool again.
type membersFile struct {
	Port      uint16          `json:"port"` // taken again when any port will do
	Members   []savedMember   `json:"members"`
	Placement parts.Placement `json:"placement,omitzero"` // this node's own
}

type savedMember struct {
	Node      string          `json:"node"`
	Record    []byte          `json:"card"`
	Signature []byte          `json:"signature"`
	Route     netip.AddrPort  `json:"route"`
	Placement parts.Placement `json:"placement,omitzero"`
}

func (t *Table) membersPath() string { return filepath.Join(t.config.Dir, "members.json") }

// loadMembers does without what it can't read: the others still know this node.
func (t *Table) loadMembers() {
	file, err := trust.Load[membersFile](t.membersPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.log.Warn("known members are lost; waiting for them to call", "error", err)
	}
	t.lastPort = file.Port
	t.placement.Store(new(record.Placement(record.FromPlacement(file.Placement))))
	for _, saved := range file.Members {
		v, err := record.Verify(t.store.Root(), &poolpb.Signed{Node: saved.Node, Body: saved.Record, Signature: saved.Signature, Placement: record.FromPlacement(saved.Placement)})
		if err == nil && v.Peer.ID != t.Self().ID && !v.EndedBy(t.store.Cutoff()) {
			_, revoked := t.store.Revoked(v.Identity)
			m := &member{Verified: v, route: saved.Route, revoked: revoked}
			t.touch(m)
			t.place(m)
		}
	}
}

// saveFarToo has the next saveMembers write what changed of far members, which
// is not worth a write each time.
func (t *Table) saveFarToo() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unsaved = t.unsaved || t.unsavedFar
}

// changedMember notes that a member's entry is out of date.
func (t *Table) changedMember(m *member) {
	t.unsaved, t.unsavedFar = t.unsaved || !m.far, t.unsavedFar || m.far
}

func (t *Table) saveMembers() error {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	if !t.unsaved {
		t.mu.Unlock()
		return nil
	}
	file := membersFile{Port: t.lastPort, Placement: *t.placement.Load()}
	// The order keeps, over a restart, which far records are the next to go.
	far := slices.SortedFunc(maps.Values(t.far), func(a, b *member) int { return cmp.Compare(a.used, b.used) })
	for _, m := range slices.AppendSeq(far, maps.Values(t.members)) {
		file.Members = append(file.Members, savedMember{m.Envelope.GetNode(), m.Envelope.GetBody(), m.Envelope.GetSignature(), m.route, m.Placement})
	}
	t.unsaved, t.unsavedFar = false, false
	t.mu.Unlock()
	err := trust.Save(t.membersPath(), file)
	if err != nil {
		t.mu.Lock()
		t.unsaved = true
		t.mu.Unlock()
	}
	return err
}

// Save writes all that has changed of the members, near and far.
func (t *Table) Save() error {
	t.saveFarToo()
	return t.saveMembers()
}
