package relay

import (
	"cmp"
	"slices"

	"github.com/lullpool/lull/internal/mesh/record"
)

// Candidate is a member that might relay for this node.
type Candidate struct {
	record.Relay
	Answered     bool // this node's latest call to it went straight there
	OutboundOnly bool // so only some can use it
	Far          bool // it is not in this node's gossip group
}

// grade says how good a relay is. The lowest is best.
type grade int

const (
	willing    grade = iota
	reluctant        // its owner has paused it, or it is on battery, or it will soon be gone
	lastResort       // it passes nothing on, or not everyone can call it; at least it can reach this node itself
)

// option is a Candidate, and how this node stands with it.
type option struct {
	Candidate
	grade   grade // as far as is known
	current bool  // it is in this node's record
	ready   bool  // there is a session
	opening bool
	resting bool // it has failed, or was found wanting, a short while ago
}

// choose picks this node's relays among those that are ready, and others that are worth a try.
// All outbound-only nodes break ties alike, since each member keeps a session with every relay in use.
func choose(options []option) (relays, try []record.Relay) {
	first := func(a, b bool) int { // true sorts first
		switch {
		case a == b:
			return 0
		case a:
			return -1
		}
		return 1
	}
	slices.SortFunc(options, func(a, b option) int {
		return cmp.Or(cmp.Compare(a.grade, b.grade), first(a.current, b.current), first(a.Answered, b.Answered), first(!a.Far, !b.Far), cmp.Compare(a.ID, b.ID))
	})
	wanted, needy := record.MaxRelays, true
	for _, o := range options {
		if o.ready && len(relays) < record.MaxRelays && (o.grade < lastResort || len(relays) == 0) {
			relays = append(relays, o.Relay)
		}
		needy = needy && (!o.ready || o.grade == lastResort)
		if o.opening || o.ready && o.grade == willing {
			wanted--
		}
	}
	for _, o := range options {
		// Behind NAT, most members may be out of reach, so those are tried only for want of any relay.
		promising := len(relays) == 0 || (needy || o.Answered) && !o.OutboundOnly
		if len(try) < wanted && promising && !o.ready && !o.opening && !o.resting {
			try = append(try, o.Relay)
		}
	}
	return relays, try
}
