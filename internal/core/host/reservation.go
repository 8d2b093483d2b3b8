package host

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
)

// The first claim in the queue that doesn't fit has a reservation, from when enough of the others should have ended.
// Until then the host lets in whatever can't delay it: a claim that fits beside it, one whose --time is up by then, and
// one that can be evicted at no cost but its own work.

// reservation is worked out afresh whenever it is needed.
type reservation struct {
	*claim
	latest   model.Time // by the others' time limits; Never if one in its way has none
	expected model.Time // also by how long their jobs' tasks have taken
	awaited  *claim     // the last that it is expected to wait for
	then     model.Ad   // the host at latest, before the claim is admitted
}

// fill is the terms on which a claim went ahead of a reservation.
type fill struct {
	filledAt model.Time // 0 if it didn't, or fits beside it
	promised model.Time // its task is over by then; 0 if it is to be evicted instead
}

// ends returns when a claim's task is over at the latest, and when it probably is. One that has yet to start is taken to do so now.
func (h *Host) ends(c *claim) (latest, expected model.Time) {
	latest, expected = model.Never, model.Never
	if limit := c.job.Command.Time; limit > 0 && !c.endless() {
		latest = h.now.Add(max(limit-c.ran, 0))
	}
	if c.pace > c.ran && !c.endless() {
		expected = h.now.Add(c.pace - c.ran)
	}
	return latest, min(latest, expected)
}

// yieldsTo reports whether a claim must leave as soon as that makes room for another.
func (c *claim) yieldsTo(head *claim) bool {
	return c.filledAt != 0 && c.promised == 0 && head.askedAt <= c.filledAt
}

func (h *Host) reserve(head *claim) reservation {
	r := reservation{claim: head}
	soon, others := h.afterEvictions(), slices.DeleteFunc(slices.Clone(h.claims), func(c *claim) bool { return !c.holding || c.evicted != "" })
	others = slices.DeleteFunc(others, func(c *claim) bool {
		if c.yieldsTo(head) {
			soon.Claimed = soon.Claimed.Minus(c.size)
		}
		return c.yieldsTo(head)
	})
	// when lets the others go, in the order of some time, until there is room.
	when := func(end func(*claim) model.Time) (at model.Time, last *claim, then model.Ad) {
		slices.SortStableFunc(others, func(a, b *claim) int { return cmp.Compare(end(a), end(b)) })
		at, then = h.now, soon
		for _, c := range others {
			if then.Refuses(&head.job.Needs, h.own(head)) != model.Full {
				break
			}
			at, last, then.Claimed = end(c), c, then.Claimed.Minus(c.size)
		}
		return at, last, then
	}
	r.latest, _, r.then = when(func(c *claim) model.Time { latest, _ := h.ends(c); return latest })
	r.expected, r.awaited, _ = when(func(c *claim) model.Time { _, expected := h.ends(c); return expected })
	return r
}

// mayFill says whether a claim may start a task ahead of a reservation, and on what terms.
func (h *Host) mayFill(c *claim, r *reservation) (terms fill, ok bool) {
	if c.job.Gang.Enabled() || c.job.Needs.Exclusive || r.job.Gang.Vacant || r.spare() {
		return terms, false
	}
	size, wanted, beside := h.offer.Size(&c.job.Needs), r.job.Needs, r.then
	if r.latest == model.Never { // any of the others may end first, so it must need nothing of what this takes
		beside, wanted.GPUs = h.shortTerm(), 0
		beside.Claimed = beside.Claimed.Minus(c.size)
	}
	beside.Claimed = beside.Claimed.Plus(size)
	latest, expected := h.ends(c)
	switch {
	case beside.Refuses(&wanted, h.own(r.claim)) == model.Accepted && (size.GPUs == 0 || r.latest != model.Never):
		return terms, true
	case latest <= r.latest && r.latest != model.Never:
		return fill{h.now, r.latest}, true
	case r.gangTicket != 0: // it may not start when it has room here, and evictions would be in vain
		return terms, false
	}
	// A checkpoint would take time, and the rest can't just be run again.
	evictable := !c.job.AtMostOnce() && !c.job.OneHomeOnly() && !c.job.Command.Checkpoint.Enabled()
	return fill{filledAt: h.now}, evictable && (expected == model.Never || expected <= r.expected)
}

// backfill admits what may go ahead of the head of the queue, which doesn't fit.
func (h *Host) backfill(head *claim) {
	for {
		now, r, terms := h.shortTerm(), h.reserve(head), map[*claim]fill{}
		for _, c := range h.claims {
			if c.phase == model.Pending && now.Refuses(&c.job.Needs, h.own(c)) == model.Accepted && h.barred(c).Reason == model.Accepted {
				if f, ok := h.mayFill(c, &r); ok {
					terms[c] = f
				}
			}
		}
		if len(terms) == 0 {
			return
		}
		c := h.first(func(c *claim) bool { _, ok := terms[c]; return ok })
		c.fill = terms[c]
		h.grant(c, h.offer.Size(&c.job.Needs))
	}
}

// fillsOn renews the terms of a claim that went ahead, for its next task. It reports whether that may start.
func (h *Host) fillsOn(c *claim) (ok bool) {
	if c.filledAt == 0 || c.started == 0 {
		return true
	}
	head := h.next()
	if c.fill = (fill{}); head == nil || h.refusal(head).Reason != model.Full {
		return true
	}
	c.filledAt = h.now // so that the reservation doesn't wait for it
	r := h.reserve(head)
	c.fill, ok = h.mayFill(c, &r)
	return ok && r.latest > h.now
}

// explain says what keeps a claim in the queue, in words that follow the host's name.
func (h *Host) explain(c *claim, r *reservation) string {
	whose := func(other *claim) string {
		if other.job.User != c.job.User {
			return "another user's job"
		}
		return "job " + string(other.job.ID)
	}
	when := "at a time that nobody can tell, for lack of a --time"
	if r.expected != model.Never {
		when = strings.Replace(policy.At(h.wall().Add(r.expected.Sub(h.now)+time.Minute/2), h.wall()), "at ", "at about ", 1)
	}
	switch {
	case c != r.claim:
		return "keeps its room for " + whose(r.claim) + ", which starts " + when
	case r.awaited == nil:
		return ""
	}
	return "has no room until " + whose(r.awaited) + " ends, " + when
}
