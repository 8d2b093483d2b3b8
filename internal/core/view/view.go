// Package view owns a node's cache of ads. All of it is hints.
package view

import (
	"encoding/binary"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// View holds the latest ad of each known host. The zero View is empty.
type View struct {
	ads []model.Ad // by node, so that walking them is repeatable
	// The first bytes of each ad's node. Ads are large, so a search among them would miss the cache at each step.
	keys []uint64
}

func key(node model.NodeID) uint64 {
	var first [8]byte
	copy(first[:], node)
	return binary.BigEndian.Uint64(first[:])
}

func (v *View) search(node model.NodeID) (int, bool) {
	k := key(node)
	i, _ := slices.BinarySearch(v.keys, k)
	for ; i < len(v.keys) && v.keys[i] == k; i++ {
		if v.ads[i].Node >= node {
			return i, v.ads[i].Node == node
		}
	}
	return i, false
}

// Put replaces a host's ad.
func (v *View) Put(ad model.Ad) {
	if i, found := v.search(ad.Node); found {
		v.ads[i] = ad
	} else {
		v.ads, v.keys = slices.Insert(v.ads, i, ad), slices.Insert(v.keys, i, key(ad.Node))
	}
}

// MarkDown removes a dead host's load. What it offered stays, to tell a job
// that could wait for it from one that no host could ever meet.
func (v *View) MarkDown(node model.NodeID, name string) {
	offer := model.Offer{Node: node, Name: name}
	if ad := v.Get(node); ad != nil {
		offer = ad.Offer
	}
	v.Put(model.Ad{Offer: offer, Down: true})
}

// Forget removes a host that has left for good.
func (v *View) Forget(node model.NodeID) {
	if i, found := v.search(node); found {
		v.ads, v.keys = slices.Delete(v.ads, i, i+1), slices.Delete(v.keys, i, i+1)
	}
}

// Get returns a host's ad, or nil. It is good until the view changes.
func (v *View) Get(node model.NodeID) *model.Ad {
	if i, found := v.search(node); found {
		return &v.ads[i]
	}
	return nil
}

// Ads returns all ads. They are good until the view changes.
func (v *View) Ads() []model.Ad { return v.ads }
