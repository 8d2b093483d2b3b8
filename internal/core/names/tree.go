// Package names is one node's knowledge of the pool's tree of names, after the V
// system's naming: whom to ask for a name, what to answer, and who keeps a name
// that two homes took. All that it knows of other homes is hints.
//
// Each home's ad has a Bloom filter of its services' names and their prefixes.
// The homes whose filters have a prefix are that prefix's group, and the group
// of /jobs is every node. A lookup goes like this:
//
//  1. A node looks at its own names, and then for the longest prefix in its cache.
//  2. If it has none, it sends a datagram to the group of the longest known
//     prefix: to each of up to four nodes, or else by one multicast and to each
//     node that doesn't hear multicast. With no reply it asks the next wider
//     group, and then everyone, in six rounds over 0.5 s.
//  3. Only the holder replies, with the shortest prefix under which it knows of
//     no other home. That prefix is cached.
//  4. The call to the home, over TLS, checks the entry. If the home lacks the
//     name or can't be reached, the lookup starts again at step 2.
//  5. If nobody replies for a service, the node calls up to 16 homes with the
//     nearest names, and any whose ad claims the name. That finds the service if
//     only datagrams were lost, and otherwise gives the suggestions.
package names

import (
	"bytes"
	"maps"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Held is a name that a home holds.
type Held struct {
	Name  string
	Since int64 // on that home's clock
}

// Tree is all that a node knows. Names given to it are as model.ParseName returns them.
type Tree struct {
	own     map[string]int64 // to Held.Since
	summary Summary
	homes   map[model.NodeID]*home // the other nodes that have been heard from
	cache   cache
	due     map[model.NodeID]model.Time // when each asker will have earned the answers that it has had
}

type home struct {
	summary  Summary
	down     bool
	compared bool // since its names or this node's last changed
}

// New returns a Tree that knows nothing.
func New() *Tree {
	return &Tree{homes: map[model.NodeID]*home{}, cache: newCache(), due: map[model.NodeID]model.Time{}}
}

// Hold replaces this node's own names, which come in order.
func (t *Tree) Hold(held []Held) {
	t.own, t.summary = map[string]int64{}, summarise(held)
	for _, h := range held {
		t.own[h.Name] = h.Since
	}
	for _, h := range t.homes {
		h.compared = false
	}
}

// Holds reports whether a service's name is this node's own.
func (t *Tree) Holds(name string) bool {
	_, holds := t.own[name]
	return holds
}

// Summary returns what this node's ad should say.
func (t *Tree) Summary() Summary { return t.summary }

// Heard takes the Summary in another node's ad, and reports whether it is news.
func (t *Tree) Heard(node model.NodeID, s Summary) bool {
	if h := t.homes[node]; h != nil && !h.down && bytes.Equal(h.summary, s) {
		return false
	}
	t.homes[node] = &home{summary: s}
	t.cache.drop(func(prefix string, at model.NodeID) bool { return at == node && !IsJob(prefix) && !under(prefix)(s) })
	return true
}

// Down says that a node is away. What it held is remembered, to say where that went.
func (t *Tree) Down(node model.NodeID) {
	if h := t.homes[node]; h != nil {
		h.down = true
	}
	t.Unreachable(node)
}

// Forget says that a node has left for good.
func (t *Tree) Forget(node model.NodeID) {
	t.Unreachable(node)
	delete(t.homes, node)
	delete(t.due, node)
}

// Knows reports whether a node's ad has ever come.
func (t *Tree) Knows(node model.NodeID) bool { return t.homes[node] != nil }

// IsJob reports whether a name is in the jobs' part of the tree. Summaries leave
// that out, as any node may have jobs and they come and go too fast for ads.
func IsJob(name string) bool { return model.Within(name, model.JobsPrefix) }

func (t *Tree) those(match func(*home) bool) []model.NodeID {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.homes)), func(id model.NodeID) bool { return !match(t.homes[id]) })
}

// Group returns the other homes, up or down, that may have names at or below a prefix.
func (t *Tree) Group(prefix string) []model.NodeID {
	in := under(prefix)
	return t.those(func(h *home) bool { return IsJob(prefix) || in(h.summary) })
}

// Holders returns the other homes, up or down, whose ads claim a service's name.
func (t *Tree) Holders(name string) []model.NodeID {
	holds := holding(name)
	return t.those(func(h *home) bool { return holds(h.summary) })
}

// groups returns the live homes under each prefix of a service's name, the
// longest first. Each group is larger than the last, and begins with it.
func (t *Tree) groups(name string) (groups [][]model.NodeID) {
	var members []model.NodeID
	in := map[model.NodeID]bool{}
	for prefix := name; ; prefix = parent(prefix) {
		for _, id := range t.Group(prefix) {
			if !in[id] && !t.homes[id].down {
				in[id], members = true, append(members, id)
			}
		}
		if len(members) > 0 && (len(groups) == 0 || len(members) > len(groups[len(groups)-1])) {
			groups = append(groups, slices.Clip(members))
		}
		if prefix == "/" {
			return groups
		}
	}
}

// Near returns the live homes that have services, those with names most like this one first.
func (t *Tree) Near(name string) []model.NodeID {
	if groups := t.groups(name); len(groups) > 0 {
		return groups[len(groups)-1]
	}
	return nil
}
