package host

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// gathering reports whether a claim is of a gang that may yet fail to get its other hosts.
func (c *claim) gathering() bool {
	return c.job.Gang.Enabled() && !c.job.Gang.Vacant && !c.spare() && c.started == 0 && len(c.queue) == 0
}

// spare reports whether a claim is for a worker that its group can do without. Such workers get only the room
// that no other kind of claim wants.
func (c *claim) spare() bool { return c.job.Needs.Role == model.Worker && c.worth < model.Vital }

// worker returns the claim of the host's one elastic worker, if it has one.
func (h *Host) worker() *claim {
	if h.claimed.Workers == 0 {
		return nil
	}
	return h.guests[slices.IndexFunc(h.guests, func(c *claim) bool { return c.size.Workers > 0 })]
}

// worth returns what another group must bid for the worker's place, and what the worker yields to other jobs.
func (h *Host) worth() (worth float64, yields model.Resources) {
	w := h.worker()
	switch {
	case w == nil || w.gathering():
		return 0, yields
	case w.spare():
		yields = w.size
	}
	return w.worth, yields
}

// full returns the refusal for a lack of room, with any cause that the user might not guess.
func (h *Host) full(now *model.Ad, c *claim) model.Refusal {
	refusal := now.Explain(model.Full, &c.job.Needs)
	if slices.ContainsFunc(h.guests, func(g *claim) bool { return g.evicted != "" }) && now.Room(&c.job.Needs, h.own(c)) == 0 && new(h.afterEvictions()).Room(&c.job.Needs, h.own(c)) > 0 {
		refusal.Text = "has given a guest notice, and has room once that has left"
	} else if i := slices.IndexFunc(h.guests, func(o *claim) bool { return o.job.Gang.Vacant }); i >= 0 {
		refusal.Text = "is reserved by another user's grant"
		if h.guests[i].job.User == c.job.User {
			refusal = model.ReservedBy(h.guests[i].job.ID)
		}
	}
	return refusal
}

// turnAway ends the pending claims that are of no use in a queue: a grant or
// a spare worker takes only a place that is about to be free.
func (h *Host) turnAway() {
	for _, c := range h.claims {
		if c.phase != model.Pending || !c.job.Gang.Vacant && c.job.Needs.Role != model.Worker {
			continue
		}
		switch soon, w := h.afterEvictions(), h.worker(); {
		case c.job.Gang.Vacant:
			if soon.Refuses(&c.job.Needs, h.own(c)) != model.Accepted || h.next() != c {
				h.end(c, c.refusal)
			}
		case c.spare() && soon.Refuses(&c.job.Needs, h.own(c)) != model.Accepted, !c.spare() && soon.Claimed.Workers > 0 && !w.gathering() && !w.spare():
			h.end(c, soon.Explain(model.Outbid, nil))
		}
	}
}

// regroup takes what an order says of a claim's gang.
func (h *Host) regroup(c *claim, o *model.Order) {
	h.unsettled = h.unsettled || c.worth != o.Worth || c.phase == model.Pending && (o.Booking.Kind != c.booking.Kind || o.Booking.From.Differs(c.booking.From.After(h.now.Sub(c.bookedAt))))
	if c.phase == model.Pending && c.booking.Kind == model.Watch && o.Booking.Kind != model.Watch {
		c.reportAt = h.now
	}
	c.booked = c.booked || o.Booking != model.Booking{}
	c.worth, c.booking, c.bookedAt, h.ticket = o.Worth, o.Booking, h.now, max(h.ticket, o.Booking.Ticket)
	if o.HostList != nil && o.HostList.Version > c.hostList && c.holding {
		c.hostList = o.HostList.Version
		h.emit(Regroup{c.leaseID, o.HostList})
	}
}
