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
// So has a claim whose home has named a time: one for all the hosts of a gang, or that of --begin. Until then the host
// lets in whatever can't delay them, on one of the terms of model.Fill.

// reservation is worked out afresh whenever it is needed.
type reservation struct {
	*claim
	here    model.Opening // when this host has room for it
	opens   model.Opening // and when it starts
	awaited *claim        // the last that it is expected to wait for
	then    model.Ad      // the host when it starts, without it
}

// fill is the terms on which a claim went ahead of reservations.
type fill struct {
	terms    model.Fill
	filledAt model.Time
}

// passed reports whether a claim went ahead of another, on terms that have it give way.
func (c *claim) passed(head *claim) bool {
	givesWay := c.terms == model.Evictable || c.terms == model.Passing && !c.squeezed() && head.patience() != model.Forever && !head.job.Needs.Exclusive
	return givesWay && c.lender == nil && c.job.ID != head.job.ID && head.askedAt <= c.filledAt
}

// ends returns when a claim's task is over. Its first is taken to start now, and any later one has to ask.
func (c *claim) ends() (latest, expected time.Duration) {
	if c.running == nil && c.started > 0 && !c.endless() {
		return 1, 1
	}
	return c.job.Lasts(c.pace, c.ran)
}

func latestEnd(c *claim) time.Duration   { latest, _ := c.ends(); return latest }
func expectedEnd(c *claim) time.Duration { _, expected := c.ends(); return expected }

// reserve works out a claim's reservation. Only the first in the queue may count on displacing guests, and only until
// enough of them have notice: a claim that was let in on the strength of one more eviction would put off the start by one more grace.
func (h *Host) reserve(head *claim, first bool) reservation {
	soon, others := h.afterEvictions(), make([]*claim, 0, len(h.guests))
	mayDisplace := first && soon.Room(&head.job.Needs, h.own(head)) == 0
	for _, c := range h.guests {
		if c.evicted == "" && (c.passed(head) || mayDisplace && displaces(head, c)) {
			soon.Claimed = soon.Claimed.Minus(c.size)
		} else if c.evicted == "" {
			others = append(others, c)
		}
	}
	// when lets the others go, in the order of some end, until there is room and that much time has passed.
	when := func(end func(*claim) time.Duration, least time.Duration) (in time.Duration, last *claim, claimed model.Resources) {
		slices.SortStableFunc(others, func(a, b *claim) int { return cmp.Compare(end(a), end(b)) })
		then := soon
		for _, c := range others {
			if then.Room(&head.job.Needs, h.own(head)) == 0 {
				in, last = end(c), c
			} else if end(c) > least || least == model.Forever {
				break
			}
			then.Claimed = then.Claimed.Minus(c.size)
		}
		return in, last, then.Claimed
	}
	r, from := reservation{claim: head, then: soon}, head.booking.From.After(h.now.Sub(head.bookedAt))
	if head.booking.Ticket != 0 && h.now < h.newsUntil { // the gang's other hosts may have room now too, and its home is yet to say so
		from = model.Imminent
	}
	r.here.Latest, _, r.then.Claimed = when(latestEnd, from.Latest)
	r.here.Expected, r.awaited, _ = when(expectedEnd, 0)
	// barredBy reports whether some of the others would be in the way, if only they stayed.
	barredBy := func(stays func(*claim) bool) bool {
		in, _, _ := when(func(c *claim) time.Duration { return time.Duration(flag(stays(c))) }, 0)
		return in > 0
	}
	if r.here.Latest == model.Forever {
		r.here.Never = barredBy((*claim).endless)
		r.here.Stuck = head.waited >= Overdue && barredBy(func(c *claim) bool { return latestEnd(c) == model.Forever })
	}
	r.opens = r.here.Both(from)
	return r
}

// beside reports whether a reservation needs none of what a claim of that size has, or would have.
func (h *Host) beside(size model.Resources, c *claim, r *reservation) bool {
	then, wanted := r.then, r.job.Needs
	if r.here.Latest == model.Forever { // any of the others may end first, so it must need nothing of what this takes
		if size.GPUs > 0 {
			return false
		}
		then, wanted.GPUs = h.shortTerm(), 0
		then.Claimed = then.Claimed.Minus(c.size)
	}
	then.Claimed = then.Claimed.Plus(size)
	return then.Room(&wanted, h.own(r.claim)) > 0
}

// mayFill returns the terms on which a claim may start a task ahead of some reservations.
func (h *Host) mayFill(c *claim, ahead []reservation) (terms model.Fill) {
	for i := range ahead {
		switch r := &ahead[i]; {
		case r.job.Gang.Vacant || r.spare(): // these wait only for guests that are leaving
			return model.NoFill
		case !h.beside(h.offer.Size(&c.job.Needs), c, r):
			fill := r.opens.Lets(c.job, c.pace)
			if fill == model.Passing && r.job.Needs.Exclusive {
				return model.NoFill
			}
			terms = max(terms, fill)
		}
	}
	return terms
}

// cutsIn reports whether a run is about to have idle room that a wide claim is waiting to use. A run goes first in
// the line, but that must not put off the other's start.
func (h *Host) cutsIn(c *claim, now *model.Ad) bool {
	return c.job.MayPass() && slices.ContainsFunc(h.claims, func(w *claim) bool {
		return w.phase == model.Pending && w.patience() != model.Forever && precedence(c, w) <= 0 && now.Room(&w.job.Needs, h.own(w)) == 0
	})
}

// opening returns when a claim could start, behind some reservations.
func (h *Host) opening(r *reservation, ahead []reservation) model.Opening {
	if r.here.Latest == 0 && h.mayFill(r.claim, ahead) <= model.Evictable {
		return r.here
	}
	plus := func(a, b time.Duration) time.Duration { return min(a, model.Forever-b) + b }
	opens := r.here
	for i := range ahead {
		a := &ahead[i]
		if inTime := plus(opens.Latest, latestEnd(r.claim)); (inTime > a.opens.Latest || inTime == model.Forever) && !h.beside(h.offer.Size(&r.job.Needs), r.claim, a) {
			opens = opens.Both(model.Opening{Latest: plus(a.opens.Latest, latestEnd(a.claim)), Expected: plus(a.opens.Expected, expectedEnd(a.claim)), Stuck: a.opens.Stuck})
		}
	}
	return opens.Both(model.Imminent)
}

// fillsOn renews the terms on which a claim has its room, for its next task. It reports whether that may start.
// A claim that passed nobody keeps its turn, except against a gang that is overdue or a job whose time is set.
func (h *Host) fillsOn(c *claim) bool {
	filled := c.terms != model.Aside
	if !filled && !slices.ContainsFunc(h.claims, func(w *claim) bool { return w.phase == model.Pending && w.booking != model.Booking{} }) {
		return true
	}
	c.fill = fill{model.Evictable, h.now} // so that no reservation waits for it
	var ahead []reservation
	blocked := false
	for i, w := range h.line() {
		if w.job.ID == c.job.ID || !w.reserves(blocked) || !filled && (w.booking == model.Booking{} || w.booking.Ticket != 0 && !w.overdue) {
			continue
		} else if r := h.reserve(w, i == 0); !r.opens.Never {
			ahead, blocked = append(ahead, r), blocked || w.booking.Kind == model.Take
		}
	}
	c.terms = h.mayFill(c, ahead)
	return c.terms != model.NoFill
}

// reserves reports whether a claim that waits has a reservation. blocked says that one before it is waiting for room.
func (c *claim) reserves(blocked bool) bool {
	return c.booking.Kind == model.Reserve || c.booking.Kind == model.Take && (!blocked || c.booking.Ticket != 0)
}

// foresee notes what the host's ads say of its future.
func (h *Host) foresee(reservations []reservation) {
	o, lent := model.Outlook{}, h.offer.Lent.CPUs
	free := lent - h.claimed.CPUs
	if free > 0 && len(reservations) > 0 {
		o.Reserved, o.Beside, o.Opening = true, free, model.Opening{Latest: model.Forever, Expected: model.Forever, Stuck: true}
		for i := range reservations {
			r := &reservations[i]
			for o.Beside > 0 && !h.beside(h.offer.Size(&model.Needs{CPUs: o.Beside}), &claim{}, r) {
				o.Beside--
			}
			o.Opening = model.Opening{Latest: min(o.Opening.Latest, r.opens.Latest), Expected: min(o.Opening.Expected, r.opens.Expected), Stuck: o.Opening.Stuck && r.opens.Stuck}
		}
	}
	for _, c := range h.guests {
		c.endsIn = expectedEnd(c)
	}
	slices.SortStableFunc(h.guests, func(a, b *claim) int { return cmp.Compare(a.endsIn, b.endsIn) }) // they are nearly so from the last time
	for _, c := range h.guests {
		for i := range o.Frees {
			if 4*free < (i+1)*lent && 4*(free+c.size.CPUs) >= (i+1)*lent {
				o.Frees[i] = c.endsIn
			}
		}
		free += c.size.CPUs
	}
	h.outlook, h.foreseenAt = o, h.now
}

// explain says what keeps a claim in the queue, in words that follow the host's name.
func (h *Host) explain(c *claim, r *reservation) string {
	whose := func(other *claim) string {
		if other.job.User != c.job.User {
			return "another user's job"
		}
		return "job " + string(other.job.ID)
	}
	when := func(in time.Duration) string {
		if in == model.Forever {
			return "at a time that nobody can tell, for lack of a --time"
		}
		return strings.Replace(" "+policy.At(h.wall().Add(in+time.Minute/2), h.wall()), " at ", " at about ", 1)[1:]
	}
	switch {
	case r.here.Never:
		return "has no room beside its services and workers"
	case c != r.claim && c.job.Command.Time == 0 && r.opens.Latest != model.Forever:
		return "keeps its room for " + whose(r.claim) + ", which starts " + when(r.opens.Expected) + "; a task whose --time ends by then may go first"
	case c != r.claim:
		return "keeps its room for " + whose(r.claim) + ", which starts " + when(r.opens.Expected)
	case r.awaited != nil && r.awaited.job.Command.HasItems():
		return "has no room until a task of " + whose(r.awaited) + " ends, " + when(r.here.Expected)
	case r.awaited != nil:
		return "has no room until " + whose(r.awaited) + " ends, " + when(r.here.Expected)
	case c.booking.Kind == model.Reserve:
		return "keeps room for it"
	case c.booking.Kind == model.Watch:
		return "could take its part"
	}
	return ""
}
