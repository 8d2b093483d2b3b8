package home

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

// A gang holds no host idle. If the ads show room for all of it, it asks for that. If not, it watches more hosts than it
// needs, which say when they have room, and reserves the soonest of them from when the last has. A gang that can't do
// that without the hosts that an earlier one of this home has reserved waits here, for a gap.

// Lead is how long before its --begin a job should reach its home's core, which then reserves room for it.
const Lead = 2 * time.Minute

// credit bounds how much of the time that a gang has waited here counts in hosts' queues, as a multiple of its --time. With no
// bound, a user's hundred gangs would all go before another's later job. With no credit, each would wait for a new drain.
const credit = 12

// crowding is for how long after a gang has had to wait a home packs its batches onto few hosts.
const crowding = 24 * time.Hour

// firstRetry is how long a gang waits after its first setback. That doubles each time, to about a minute.
const firstRetry = 200 * time.Millisecond

// minWatched is the least number of hosts that a gang watches, beyond those that it needs.
const minWatched = 8

// early returns how long it is until a job may start.
func (h *Home) early(j *job) model.Opening {
	wait := max(j.begins.Sub(h.now), 0)
	if wait > 0 {
		j.dueAt = min(j.dueAt, h.now.Add(wait))
	}
	return model.Opening{Latest: wait, Expected: wait}
}

// gathering reports whether a job has yet to find room on several hosts at once.
func (j *job) gathering() bool {
	return j.Gang.Least > 1 && !j.Gang.Vacant && j.Gang.From == "" && !j.underWay()
}

// fitsGap reports whether a host that has room for a job would let it go ahead of the host's reservations.
func (h *Home) fitsGap(j *job, ad *model.Ad) bool {
	return !ad.Reserved || j.Gang.Vacant || ad.Size(&j.Needs).CPUs <= ad.Beside && !j.Needs.Exclusive ||
		ad.Opening.After(h.now.Sub(ad.Heard)).Lets(j.Job, j.pace) != model.NoFill
}

// gatherAt carries out a mapper's choices for a gang.
func (h *Home) gatherAt(j *job, choices []place.Choice) {
	waits := map[model.NodeID]time.Duration{}
	roomy := map[model.NodeID]bool{}
	for _, choice := range choices {
		if ad, ok := h.mayAsk(j, choice.Node, true); ok && h.filter(j, &ad) == model.Accepted {
			roomy[ad.Node] = true
		} else if ok {
			waits[ad.Node] = max(model.Countdown(ad.FreeIn(&j.Needs), h.now.Sub(ad.Heard)), 1)
		}
	}
	if j.count((*claim).bidding) == 0 && j.count((*claim).member)+len(roomy) >= j.Gang.Least && h.early(j).Latest == 0 {
		place.Walk(choices, j.short(), func(node model.NodeID) bool { return h.ask(j, node, false) })
		return
	}
	if !j.books {
		return
	}
	for _, choice := range slices.SortedStableFunc(slices.Values(choices), func(a, b place.Choice) int { return cmp.Compare(waits[a.Node], waits[b.Node]) }) {
		if waits[choice.Node] == 0 || j.queues(j.Gang.Least) > 0 {
			h.ask(j, choice.Node, true)
		}
	}
}

// opens returns when a gang's claim could start, as far as its host has said.
func (h *Home) opens(c *claim) model.Opening {
	switch {
	case c.phase == model.Pending:
		return c.opening.After(h.now.Sub(c.openingAt))
	case c.waiting():
		return model.Opening{Latest: model.Forever, Expected: model.Forever}
	}
	return model.Opening{}
}

// soonest returns a gang's claims, the best first, and when enough of them have room.
func (h *Home) soonest(j *job) (claims []*claim, from model.Opening) {
	claims = j.pick((*claim).open)
	// Those that are chosen have a head start, or hosts would change places for the sake of a message's delay.
	rank := func(c *claim) model.Opening {
		o := h.opens(c)
		if c.booking.Kind != model.Watch {
			o = o.After(2*time.Second + o.Expected/32)
		}
		return o
	}
	slices.SortStableFunc(claims, func(a, b *claim) int {
		x, y := rank(a), rank(b)
		if x.Never && !y.Never {
			return 1
		} else if y.Never && !x.Never {
			return -1
		}
		return cmp.Or(cmp.Compare(x.Latest, y.Latest), cmp.Compare(x.Expected, y.Expected), cmp.Compare(a.booking.Kind, b.booking.Kind))
	})
	if from = h.early(j); len(claims) < j.Gang.Least {
		return claims, model.NoOpening
	}
	for _, c := range claims[:j.Gang.Least] {
		from = from.Both(h.opens(c))
	}
	return claims, from
}

// book has a gang take its hosts if enough are keeping room for it, and else gives back any that it has and reserves the soonest.
// A host is let go only when enough better ones have confirmed, since another job may get to those first.
func (h *Home) book(j *job) {
	claims, from := h.soonest(j)
	sure := slices.DeleteFunc(slices.Clone(claims), func(c *claim) bool {
		return c.booking.Kind == model.Watch || c.waiting() && (c.watching || c.phase == model.Asked)
	})
	sure = sure[:min(len(sure), j.Gang.Least)]
	takes := len(sure) == j.Gang.Least && from.Latest == 0 && h.opens(sure[len(sure)-1]).Latest == 0
	from, failed := from.Both(model.Imminent), false
	for i, c := range claims {
		switch needed := slices.Contains(sure, c); {
		case takes && (needed || !c.waiting()):
			h.rebook(c, model.Booking{})
		case takes, c.waiting() && j.books && (from.Never || i >= j.Gang.Least && !needed):
			h.rebook(c, model.Booking{Kind: model.Watch})
		case c.waiting() && j.books:
			h.rebook(c, model.Booking{Kind: model.Reserve, From: from})
		case c.phase == model.Pending:
			h.refused(j, c.host, c.refusal)
			fallthrough
		default:
			h.close(c)
			failed = true
		}
	}
	if failed && h.early(j).Latest == 0 {
		j.begins = h.now.Add(h.setback(j))
	}
	if failed {
		h.reconsider(j)
	}
}

// setback returns how long a gang waits after it has had to give something back. Those that get in each other's way must not try again in step.
func (h *Home) setback(j *job) time.Duration {
	pause := firstRetry << min(j.setbacks, 8)
	j.setbacks++
	return pause + pause*time.Duration(h.serial.Next()%8)/8
}

// rebook tells a claim's host of a booking, if that is news.
func (h *Home) rebook(c *claim, b model.Booking) {
	if b.Kind != model.Take && c.job.gathering() && c.job.ticket == 0 {
		for _, ad := range h.view.Ads() {
			h.ticket = max(h.ticket, ad.Ticket)
		}
		h.ticket++
		c.job.ticket = h.ticket
		c.job.waitsFrom = max(c.job.submittedAt, h.now.Add(-min(c.job.Command.Time, time.Hour*24*365)*credit))
	}
	for i := 0; i < len(h.wanting) && (b.Kind == model.Watch) != (c.booking.Kind == model.Watch); i++ {
		if other := h.wanting[i]; other.gathering() && c.job.before(other) { // it may now reserve hosts, or no longer
			other.stale, h.stale = true, true
		}
	}
	if b.Ticket = c.job.ticket; b.Ticket != 0 {
		h.gangWaitedAt = h.now
	}
	c.changed = c.changed || c.waiting() && (b.Kind != c.booking.Kind || b.From.Differs(h.booked(c).From))
	if c.changed || b.Kind != c.booking.Kind {
		c.booking, c.bookedAt = b, h.now
	}
}

// bookingUnconfirmed reports whether a gang has told a host to take or to reserve room, and has yet to hear that it has.
func (c *claim) bookingUnconfirmed() bool {
	return c.open() && c.phase == model.Pending && c.booking.Ticket != 0 && (c.booking.Kind == model.Take || c.booking.Kind == model.Reserve && c.watching)
}

// booked returns a claim's booking as it is now.
func (h *Home) booked(c *claim) model.Booking {
	b := c.booking
	b.From = b.From.After(h.now.Sub(c.bookedAt))
	return b
}

// appoint takes the time from which a job's mapper reserves hosts. Mappers are asked again and again, so a later
// answer can't put that off, nor hold back a job that has started.
func (h *Home) appoint(j *job, after time.Duration) {
	if after <= 0 || j.appointed || j.fresh < j.Tasks {
		return
	}
	j.appointed, j.begins = true, max(j.begins, h.now.Add(after))
	h.touch(j)
}

// keepAppointment has the claims of a job that needs no other host wait for its --begin or its mapper's time, and no longer.
func (h *Home) keepAppointment(j *job) {
	if j.begins == 0 || j.gathering() {
		return
	}
	b := model.Booking{From: h.early(j)}
	if b.From.Latest > 0 {
		b.Kind = model.Reserve
	} else {
		j.begins = 0
		h.reconsider(j)
	}
	for _, c := range j.claims {
		h.rebook(c, b)
	}
}
