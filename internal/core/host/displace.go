package host

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// displace evicts guests for the claims that go before them. It reports whether it did.
func (h *Host) displace() bool {
	if h.waiting() == 0 {
		return false
	}
	if h.alike() || !slices.ContainsFunc(h.claims, func(w *claim) bool {
		return w.phase == model.Pending && slices.ContainsFunc(h.guests, func(c *claim) bool { return precedence(w, c) > 0 || c.spare() || h.givesWay(c, w) })
	}) {
		return false
	}
	next := h.next()
	if next == nil || next.booking.Kind != model.Take {
		return false
	}
	if next.job.Needs.Role == model.Worker && h.makeRoom(next, "gave its place to a smaller group", func(c *claim) bool {
		return c.spare() && c.priority <= next.priority && model.Outbids(next.worth, c.worth)
	}) {
		return true
	}
	// A service's callers are waiting, and the one that gives way loses nothing, so this wait is short.
	if next.job.Service.Enabled() && h.now.Sub(next.askedAt) >= Turn/4*time.Duration(next.id.Serial%4) &&
		h.makeRoom(next, "gave its place to another service", func(c *claim) bool { return h.givesWay(c, next) }) {
		return true
	}
	if next.job.Gang.Vacant {
		return h.makeRoom(next, "gave its place to a grant", func(c *claim) bool { return c.spare() && c.priority <= next.priority })
	}
	// A claim first waits a turn or two, in which short tasks end by themselves. Each host waits for a different
	// time, so a job that is queued at several seldom evicts guests on more than one.
	if _, here := h.held(next); next.spare() || here == 0 && h.now.Sub(next.askedAt) < Turn/2+Turn*time.Duration(next.id.Serial%4)/2 {
		return false
	}
	return h.makeRoom(next, "gave its place to a job of higher priority", func(c *claim) bool { return displaces(next, c) })
}

// alike reports whether no claim here could ever displace another.
func (h *Host) alike() bool {
	return !slices.ContainsFunc(h.claims, func(c *claim) bool {
		return c.priority != h.claims[0].priority || c.job.Priority != h.claims[0].job.Priority || c.endless() || c.spare()
	})
}

// displaces reports whether the first in the queue may have a guest evicted.
func displaces(next, c *claim) bool {
	switch {
	case c.spare() && c.priority <= next.priority:
		return true
	case c.lender != nil, precedence(next, c) <= 0, c.booking.Ticket != 0 && next.booking.Ticket != 0 && seniority(next, c) > 0, c.size.Workers > 0 && next.job.Needs.Role == model.Worker:
		return false
	}
	// Users' own priorities never cost them a task that can't be run again.
	return (c.ran >= Turn/2 || c.job.Gang.Vacant || c.gathering()) && (next.priority > c.priority || !c.job.AtMostOnce())
}

// afterEvictions returns the host as it will be when those that are being evicted have gone.
func (h *Host) afterEvictions() model.Ad {
	then := h.shortTerm()
	for _, c := range h.guests {
		if c.evicted != "" {
			then.Claimed = then.Claimed.Minus(c.size)
		}
	}
	return then
}

// makeRoom evicts as few as it takes of the guests that yield, if that makes room for a claim.
func (h *Host) makeRoom(next *claim, why string, yields func(*claim) bool) (evicted bool) {
	if !slices.ContainsFunc(h.guests, yields) {
		return false
	}
	then, needs, own := h.afterEvictions(), &next.job.Needs, h.own(next)
	var victims []*claim
	for _, c := range h.evictionOrder() {
		if then.Refuses(needs, own) != model.Full {
			break
		}
		useful := c.size.GPUs > 0 || c.size.Workers > 0 && needs.Role == model.Worker ||
			then.Room(&model.Needs{CPUs: needs.CPUs, Memory: needs.Memory, Exclusive: needs.Exclusive}, own) == 0
		if useful && yields(c) {
			victims, then.Claimed = append(victims, c), then.Claimed.Minus(c.size)
		}
	}
	if then.Refuses(needs, own) != model.Accepted {
		return false
	}
	for _, c := range victims {
		if c.terms == model.Passing && c.passed(next) {
			h.squeeze(c)
			continue
		}
		text := why
		if c.spare() && needs.Role != model.Worker {
			text = "needed its place for another job"
		}
		h.evict(c, model.Refusal{Reason: model.Displaced, Text: text}, h.terms.Policy.Grace)
		h.advance(c)
	}
	return len(victims) > 0
}

// squeeze takes a run's room without ending it, since it can't be run again. It goes on beside the job that it had passed.
func (h *Host) squeeze(c *claim) {
	h.claimed = h.claimed.Minus(c.size)
	c.size, c.borrowed = model.Resources{}, c.size
}

// squeezed reports whether a run goes on without the room that it had.
func (c *claim) squeezed() bool { return c.holding && c.lender == nil && c.borrowed.CPUs > 0 }

// unsqueeze gives a run its room back if that is free, before any claim is admitted to a host that would look emptier than it is.
func (h *Host) unsqueeze(c *claim) {
	if with := h.claimed.Plus(c.borrowed); with.CPUs <= h.offer.Lent.CPUs && with.Memory <= h.offer.Lent.Memory || h.claimed.CPUs == 0 {
		h.claimed, c.size, c.borrowed = with, c.borrowed, model.Resources{}
	}
}
