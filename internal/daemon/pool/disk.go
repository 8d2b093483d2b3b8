package pool

import (
	"errors"
	"io/fs"
	"net/netip"
	"path/filepath"

	"github.com/lullpool/lull/internal/trust"
	"github.com/lullpool/lull/internal/wire/poolpb"
)

// membersFile is how a node finds its pool again.
type membersFile struct {
	Port    uint16        `json:"port"` // taken again when any port will do
	Members []savedMember `json:"members"`
}

type savedMember struct {
	Node      string         `json:"node"`
	Card      []byte         `json:"card"`
	Signature []byte         `json:"signature"`
	Route     netip.AddrPort `json:"route"`
}

func (n *Node) membersPath() string { return filepath.Join(n.config.Dir, "members.json") }

// loadMembers does without what it can't read: the others still know this node.
func (n *Node) loadMembers() {
	file, err := trust.Load[membersFile](n.membersPath())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.log.Warn("known members are lost; waiting for them to call", "err", err)
	}
	n.lastPort = file.Port
	for _, saved := range file.Members {
		v, err := verifyCard(n.store.Root(), &poolpb.Signed{Node: saved.Node, Body: saved.Card, Signature: saved.Signature})
		if err == nil && v.Peer.ID != n.Self().ID {
			_, revoked := n.store.Revoked(v.Identity)
			n.members[v.Peer.ID] = &member{verifiedCard: v, route: saved.Route, revoked: revoked}
		}
	}
}

func (n *Node) saveMembers() error {
	n.saving.Lock()
	defer n.saving.Unlock()
	n.mu.Lock()
	if !n.unsaved {
		n.mu.Unlock()
		return nil
	}
	file := membersFile{Port: n.lastPort}
	for _, m := range n.members {
		file.Members = append(file.Members, savedMember{m.signed.GetNode(), m.signed.GetBody(), m.signed.GetSignature(), m.route})
	}
	n.unsaved = false
	n.mu.Unlock()
	err := trust.Save(n.membersPath(), file)
	if err != nil {
		n.mu.Lock()
		n.unsaved = true
		n.mu.Unlock()
	}
	return err
}
