package host

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// A grant is a reservation whose time may come at any moment. So it counts as claimed, and lends its room to tasks that can be evicted.

var grantIsOver = model.Refusal{Reason: model.Lapsed, Text: "no longer holds its part of the grant"}

// grantOf returns the vacant claim with that lease ID, if c may have its place.
func (h *Host) grantOf(c *claim, leaseID model.Serial) *claim {
	held := h.byLease(leaseID)
	// A grant gets a new lease with each restart of its home, which may have stored only an earlier one.
	if i := slices.IndexFunc(h.claims, func(o *claim) bool { return o.job.ID == c.job.ID && o.holding }); i >= 0 && c.job.Gang.Vacant {
		held = h.claims[i]
	}
	if held == nil || !held.job.Gang.Vacant || held.phase == model.Ended || !held.holding || held.id.Home != c.id.Home || held.job.User != c.job.User {
		return nil
	}
	return held
}

// vacate ends the vacant claim whose place c is to have, or says why c can't have it.
func (h *Host) vacate(c *claim, leaseID model.Serial) model.Refusal {
	held := h.grantOf(c, leaseID)
	if held == nil {
		return grantIsOver
	}
	if left := held.size.Minus(h.offer.Size(&c.job.Needs)); min(left.CPUs, left.GPUs, left.Exclusive, left.Workers) < 0 || left.Memory < 0 {
		return model.Refusal{Reason: model.Excluded, Text: "granted less than the job asks for"}
	}
	h.end(held, model.Refusal{})
	h.advance(held)
	return h.refusal(c)
}

// borrow admits a claim into the room of a grant, if one has enough and the claim could leave at once.
func (h *Host) borrow(c *claim) bool {
	size := h.offer.Size(&c.job.Needs)
	i := slices.IndexFunc(h.guests, func(grant *claim) bool {
		if !grant.job.Gang.Vacant || grant.phase != model.Ready || grant.frozen.Reason != model.Accepted {
			return false
		}
		left := grant.size.Minus(size)
		for _, other := range h.guests {
			if other.lender == grant {
				left = left.Minus(other.borrowed)
			}
		}
		return left.CPUs >= 0 && left.Memory >= 0
	})
	anyMoment := model.Opening{Latest: 1, Expected: model.Forever}
	if i < 0 || size.GPUs+size.Exclusive > 0 || c.endless() || anyMoment.Lets(c.job, c.pace) != model.Evictable || h.barred(c).Reason != model.Accepted {
		return false
	}
	c.lender, c.borrowed = h.guests[i], size
	h.grant(c, model.Resources{})
	return true
}

// repay settles what claims have borrowed from grants that are over. One that has merely run out or been released leaves them its room.
func (h *Host) repay() {
	for _, c := range h.claims {
		switch grant := c.lender; {
		case c.squeezed():
			h.unsqueeze(c)
		case grant == nil || grant.phase != model.Ended && grant.frozen.Reason == model.Accepted:
		case c.holding && !grant.holding && (grant.closed || grant.lapsed) && h.claimed.Exclusive == 0 && new(h.shortTerm()).Room(&c.job.Needs, h.own(c)) > 0:
			h.claimed = h.claimed.Plus(c.borrowed)
			c.size, c.borrowed, c.lender, c.fill = c.borrowed, model.Resources{}, nil, fill{model.Evictable, h.now}
		default:
			h.evict(c, model.Refusal{Reason: model.Displaced, Text: "had let it use the room of a grant"}, 0)
		}
	}
}
