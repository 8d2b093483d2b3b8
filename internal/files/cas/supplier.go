package cas

import (
	"fmt"
	"os"
	"slices"

	"github.com/zeebo/blake3"

	"github.com/lullpool/lull/internal/atomicfile"
	"github.com/lullpool/lull/internal/core/model"
)

// Supplier stands for a user or a node that brings contents. The zero Supplier is this node itself, which has them all.
//
// A hash is no secret, so naming one proves nothing. A content is stored once, but a supplier has it only after sending
// or writing all of its bytes. For anyone else the cache acts as if it were absent, and fetches it once more to check.
type Supplier [16]byte

func (c *Cache) as(name string) *Cache {
	sum := blake3.Sum256([]byte(name))
	return &Cache{c.store, Supplier(sum[:len(Supplier{})]), map[model.Hash]int{}}
}

// ForUserOf returns the cache as a job's user has it.
func (c *Cache) ForUserOf(job *model.Job) *Cache {
	name := fmt.Sprintf("user %q %q %q", job.User.Pool, job.User.Owner, job.User.Name)
	for _, former := range job.Relays {
		// Who the user is may be only the word of an earlier home.
		if former.Owner != job.Home.Owner && former.Owner != job.HandedBy {
			name += fmt.Sprintf(" %q", former.Owner)
		}
	}
	return c.as(name)
}

// ForNode returns the cache as a node has it, where self is this one. A node
// keeps its own users apart, so it names no content for one that only another has.
func (c *Cache) ForNode(node, self model.NodeID) *Cache {
	if node == self {
		return c.ofAll()
	}
	return c.as("node " + string(node))
}

// Supplier returns whose Cache this is.
func (c *Cache) Supplier() Supplier { return c.supplier }

// ofAll returns the cache with every supplier's contents.
func (c *Cache) ofAll() *Cache { return &Cache{store: c.store} }

// Key returns a name for something that is made from a content, and that no other supplier may share.
func (c *Cache) Key(h model.Hash) model.Hash { return blake3.Sum256(append(h[:], c.supplier[:]...)) }

// supplied reports whether an item is whole, and the supplier has it.
func (c *Cache) supplied(it item) bool {
	return it.size > 0 && !it.partial && (c.supplier == Supplier{} || slices.Contains(it.suppliers, c.supplier))
}

// Offers reports whether the supplier has a content.
func (c *Cache) Offers(h model.Hash) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.supplied(c.items[h])
}

// Pinned reports whether a content is pinned through this very Cache, which must be a user's or a node's.
func (c *Cache) Pinned(h model.Hash) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pinned[h] > 0
}

// countPin needs c.mu.
func (c *Cache) countPin(h model.Hash, by int) {
	if c.pinned == nil {
		return
	}
	if c.pinned[h] += by; c.pinned[h] == 0 {
		delete(c.pinned, h)
	}
}

// credit notes that the supplier has a content, if that is here and whole. It needs c.mu.
func (c *Cache) credit(h model.Hash) {
	it := c.items[h]
	if it.size == 0 || it.partial || c.supplied(it) {
		return
	}
	it.suppliers = append(it.suppliers, c.supplier)
	c.items[h] = it
	if c.credits++; c.credits > c.mostCredits {
		c.saveCredits()
	} else if f, err := os.OpenFile(c.creditsPath(), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = f.Write(append(h[:], c.supplier[:]...))
		f.Close()
	}
}

// creditsPath is a list of records, each a hash and then a supplier. A record stays true after its content
// has gone, and one that is lost or damaged costs only a transfer. So the list is never synced, and errors are ignored.
func (c *Cache) creditsPath() string { return c.dir + "/suppliers" }

const (
	creditSize = len(model.Hash{}) + len(Supplier{})
	// spareCredits spaces the rewritings of a short list.
	spareCredits = 4096
)

func (c *Cache) loadCredits() {
	list, _ := os.ReadFile(c.creditsPath())
	for record := range slices.Chunk(list[:len(list)-len(list)%creditSize], creditSize) {
		h, by := model.Hash(record), Supplier(record[len(model.Hash{}):])
		if it, ok := c.items[h]; ok && !it.partial && !slices.Contains(it.suppliers, by) {
			it.suppliers = append(it.suppliers, by)
			c.items[h] = it
			c.credits++
		}
	}
	if c.mostCredits = 2*c.credits + spareCredits; c.credits*creditSize != len(list) {
		c.saveCredits()
	}
}

// saveCredits writes the list anew, without the contents that have gone. It needs c.mu.
func (c *Cache) saveCredits() {
	var list []byte
	for h, it := range c.items {
		for _, by := range it.suppliers {
			list = append(append(list, h[:]...), by[:]...)
		}
	}
	c.credits = len(list) / creditSize
	c.mostCredits = 2*c.credits + spareCredits
	temp := c.dir + "/" + tempDir + "/suppliers"
	if os.WriteFile(temp, list, 0o600) != nil || atomicfile.Move(temp, c.creditsPath()) != nil {
		os.Remove(temp)
	}
}
