// Package parts owns how a cluster that is too large for one gossip group is divided: when a
// part splits or merges, which nodes go together, and whose word on a node's part counts.
//
// Nobody agrees on a cluster's parts. Each node has a Placement, any member may give it a later
// one, and the latest wins wherever it is heard. A part is just the nodes with one label. So
// conflicting plans leave every node in exactly one part, and at worst leave parts of the wrong
// size, which then split or merge. A part confers nothing: all rules go by the certificate's cluster.
//
// The thresholds leave no cycle. A merge makes at most 3/4 of the limit, so it is never split
// again, and the halves of a split are together over the limit, so they never merge again.
package parts

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"time"
)

const (
	// Most is the largest part that membership is designed for, whatever the bounds allow.
	Most = 200
	// maxKnown bounds a merged part with its members that are down, each of which is called now and then.
	maxKnown = 2 * Most
	// A part must be too large for SplitAfter, or small for MergeAfter, without a break.
	SplitAfter, MergeAfter = 5 * time.Second, 30 * time.Second

	labelLength = 5
	labelDigits = "0123456789abcdefghijklmnopqrstuvwxyz"
)

// Placement says which part of its cluster a node is in. The zero Placement is that of a node that has never been moved.
type Placement struct {
	Part    string `json:"part"`
	Version uint64 `json:"version"`
}

// Supersedes reports whether p is the later word. All nodes order any two alike.
func (p Placement) Supersedes(old Placement) bool {
	return p.Version > old.Version || p.Version == old.Version && p.Part > old.Part
}

// NextVersion returns one that is later than the last, even if the clock is behind. Going by the
// clock lets the later of two plans that knew nothing of each other win for all its nodes.
func NextVersion(last uint64, wall time.Time) uint64 {
	return max(last+1, uint64(max(wall.UnixNano(), 0)))
}

// NewLabel names a new part.
func NewLabel(random *rand.Rand) string {
	const first = 36 * 36 * 36 * 36 // of that length
	return strconv.FormatInt(first+random.Int64N(35*first), len(labelDigits))
}

// IsLabel reports whether a text can name a part. The one that a cluster begins with has the empty label.
func IsLabel(text string) bool {
	return text == "" || len(text) == labelLength && strings.Trim(text, labelDigits) == ""
}

// Census is the size of a part.
type Census struct {
	Up    int
	Known int // with those that are down
	Limit int // the most that the bounds of all who are up allow
}

// TooLarge reports whether the part should split.
func (c Census) TooLarge() bool { return c.Up > c.Limit }

// Small reports whether it should merge, if it fits into another.
func (c Census) Small() bool { return 5*c.Up < c.Limit }

// Plus returns the census of two parts together.
func (c Census) Plus(other Census) Census {
	return Census{Up: c.Up + other.Up, Known: c.Known + other.Known, Limit: min(c.Limit, other.Limit)}
}

// Fits reports whether two parts together leave room to grow.
func (c Census) Fits(other Census) bool {
	both := c.Plus(other)
	return 4*both.Up <= 3*both.Limit && both.Known <= maxKnown
}
