package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/mesh/trust"
)

// HoldsAuthority reports whether this node can invite others.
func (t *Table) HoldsAuthority() bool { return t.store.HoldsAuthority() }

// CheckAuthority returns nil if this node holds the authority, and otherwise says where to run the command.
func (t *Table) CheckAuthority(command string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.net.ShutOut() != nil || t.store.HoldsAuthority() {
		return t.net.ShutOut()
	}
	where := cmp.Or(strings.Join(t.admins(), " or "), "the node that founded the pool")
	return fmt.Errorf("%w; run `lull %s` on %s, or copy the authority here with `lull authority export` and `import`", trust.ErrNoAuthority, command, where)
}

// admins names the other members that hold the authority.
func (t *Table) admins() (names []string) {
	for _, m := range t.everyone {
		if m.belongs() && m.Body.GetAuthority() {
			names = append(names, m.Peer.Name)
		}
	}
	slices.Sort(names)
	return names
}

// HoldsOnlyAuthority reports whether other members depend on this node's copy of the authority.
func (t *Table) HoldsOnlyAuthority() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.net.ShutOut() == nil && t.store.HoldsAuthority() && !t.store.Exported() && len(t.admins()) == 0 && t.hasOthers()
}

// Revoke shuts out a member, given by name or ID, and tells the others.
func (t *Table) Revoke(ctx context.Context, name string) error {
	return t.revoke(ctx, name, t.store.Revoke)
}

func (t *Table) revoke(ctx context.Context, name string, sign func(trust.Identity) error) error {
	if err := t.CheckAuthority("revoke"); err != nil {
		return err
	}
	target, err := t.named(name)
	if err != nil {
		return err
	}
	if err := sign(target); err != nil {
		return err
	}
	t.SpreadTrust(ctx)
	t.events.flush(ctx)
	return nil
}

// named prefers a present member to a former one of the same name.
func (t *Table) named(name string) (trust.Identity, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var present, former *member
	var ids []string
	for id, m := range t.everyone {
		switch {
		case m.Peer.Name != name && string(id) != name:
		case m.belongs():
			present, ids = m, append(ids, string(id))
		case former == nil || former.revoked:
			former = m
		}
	}
	switch self := t.Self(); {
	case len(ids) > 1:
		return trust.Identity{}, fmt.Errorf("%d nodes are named %s; give one of their IDs: %s", len(ids), name, strings.Join(ids, ", "))
	case present != nil:
		return present.Identity, nil
	case name == self.Name || name == string(self.ID):
		return trust.Identity{}, errors.New("a node can't revoke itself; run `lull leave`")
	case former != nil:
		return former.Identity, nil
	}
	return trust.Identity{}, fmt.Errorf("the pool has no node named %q; `lull nodes` lists them", name)
}

// ExportAuthority returns the authority's secret key, as text.
func (t *Table) ExportAuthority() ([]byte, error) {
	if !t.store.HoldsAuthority() {
		return nil, t.CheckAuthority("authority export")
	}
	return t.store.ExportAuthority()
}

// ImportAuthority lets this node invite and revoke.
func (t *Table) ImportAuthority(key []byte) error {
	if err := t.store.ImportAuthority(key); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.signRecord()
	t.contactAll()
	return nil
}
