package manager

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// guessedSpell is how long a host is taken to stay full until it has been seen to empty.
	guessedSpell = 4 * time.Second
	// recent is how long a poll's answer does for the next request too.
	recent = 200 * time.Millisecond
	// pollPatience is how long a poll waits for a host.
	pollPatience = 700 * time.Millisecond
)

// update takes a member's new ad, and adds to its history.
func (m *known) update(now model.Time, latest *Member) {
	before := m.heard
	m.Member, m.heard = latest, now
	switch full := m.FreeCPUs() < 1; {
	case full && m.fullSince == 0:
		m.fullSince = now
	case !full && m.fullSince != 0:
		// It emptied at some time since it was last seen full.
		lasted := before.Sub(m.fullSince) + min(now.Sub(before)/2, m.spell)
		m.spell, m.fullSince = (m.spell+lasted)/2, 0
	}
}

// overdue returns how likely a host without room is to have emptied: from 1 it is worth asking.
// One that has outlasted its usual spell is asked less and less often.
func (m *known) overdue(now model.Time) float64 {
	wait := m.spell / 4
	if m.fullSince != 0 {
		if seen := m.heard.Sub(m.fullSince); seen < m.spell {
			wait = max(m.spell-seen, wait)
		} else {
			wait = min(seen/4, time.Minute)
		}
	}
	return float64(now.Sub(m.heard)) / float64(max(wait, recent))
}

// Polls chooses at most that many members to ask for their load: those that were
// lightest, and those that may have emptied since they were seen full.
func (c *Cluster) Polls(now model.Time, q *Query, most int) (ask []model.NodeID) {
	var light, emptied []*known
	for _, m := range c.lasting(nil) {
		switch reason := c.refusal(q, m.Member).Reason; {
		case reason == model.Accepted:
			light = append(light, m)
		case (reason.Crowded() || reason == model.Unmet) && m.overdue(now) >= 1:
			emptied = append(emptied, m)
		}
	}
	slices.SortStableFunc(light, func(a, b *known) int {
		return cmp.Or(cmp.Compare(b.available(), a.available()), cmp.Compare(a.heard, b.heard))
	})
	slices.SortStableFunc(emptied, func(a, b *known) int { return cmp.Compare(b.overdue(now), a.overdue(now)) })
	enough := min(q.Claims, len(c.members)) + spare
	light = slices.DeleteFunc(light[:min(len(light), enough)], func(m *known) bool { return now.Sub(m.heard) < recent })
	emptied = emptied[:min(len(emptied), enough, max(most-len(light), most/2))]
	for _, m := range slices.Concat(light[:min(len(light), most-len(emptied))], emptied) {
		ask = append(ask, m.Node)
	}
	return ask
}

// Polls reports whether this node must ask members for their loads before it answers for them.
func (n *Node) Polls() bool { return n.Terms.Mode.Polls(n.Manages()) }

// pollMembers asks some members for their loads, all at once.
func (n *Node) pollMembers(request Request, members []model.NodeID, then func()) {
	heard := countdown(len(members), then)
	for _, id := range members {
		n.call(request, Call{To: id, Patience: pollPatience, Message: PollLoad{}}, func(a Answered) {
			if ad, ok := a.Reply.(*model.Ad); ok {
				n.Cluster.Loaded(n.now, ad)
			}
			heard()
		})
	}
}
