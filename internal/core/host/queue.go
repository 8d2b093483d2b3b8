package host

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// Turn is how long a claim keeps its place while an equal waits for it.
const Turn = 2 * time.Second

func (h *Host) refusal(c *claim) model.Refusal {
	now := h.shortTerm()
	return now.Explain(now.Refuses(&c.job.Needs, h.own(c)), &c.job.Needs)
}

func (h *Host) own(c *claim) bool { return c.job.Own(c.id.Home, h.offer.Node) }

func (h *Host) waiting() (n int) {
	for _, c := range h.claims {
		if c.phase == model.Pending {
			n++
		}
	}
	return n
}

// queueAges reports whether time alone could let a claim in. It can't where equal claims of one CPU wait at a full host.
func (h *Host) queueAges() bool {
	return h.waiting() > 0 && (h.claimed.CPUs < h.offer.Lent.CPUs || !h.alike() ||
		slices.ContainsFunc(h.claims, func(c *claim) bool { return c.phase == model.Pending && c.patience() != model.Forever }))
}

// admit grants pending claims in order, and gives the rest their reasons.
func (h *Host) admit() {
	now := h.shortTerm()
	for _, c := range h.claims {
		if c.phase != model.Pending {
			continue
		}
		reason := now.Refuses(&c.job.Needs, h.own(c))
		if reason != model.Accepted && !reason.Crowded() {
			h.end(c, now.Explain(reason, &c.job.Needs))
		} else if barred := h.barred(c); barred.Reason != model.Accepted {
			h.end(c, barred)
		} else if reason != model.Accepted && reason != model.Full {
			h.excuse(c, now.Explain(reason, &c.job.Needs), model.NoOpening)
		}
	}
	for h.admitOne() {
	}
}

// fits reports whether a claim has room now. The sums alone don't show a guest that has no room of
// its own, such as a squeezed run or a stage of a pipeline, which an exclusive claim must wait for too.
func (h *Host) fits(c *claim, now *model.Ad) bool {
	return now.Room(&c.job.Needs, h.own(c)) > 0 && (!c.job.Needs.Exclusive || len(h.guests) == 0)
}

// admitOne goes down the line until it has granted a claim or made room for one, and reports whether it did.
func (h *Host) admitOne() bool {
	type stay struct {
		*claim
		opens model.Opening
		by    *reservation // its own, or the one in its way
	}
	var ahead []reservation
	var stays []stay
	now, blocked := h.shortTerm(), false
	for _, c := range h.line() {
		fits, takes := h.fits(c, &now), c.booking.Kind == model.Take
		s, terms := stay{claim: c}, model.NoFill
		if gang := c.gathering() && c.job.Gang.Least > 1; fits || gang || !blocked {
			terms = h.mayFill(c, ahead)
		}
		if fits && takes && terms != model.NoFill {
			if barred := h.barred(c); barred.Reason != model.Accepted { // by a claim that was granted just now
				h.end(c, barred)
			} else {
				if h.cutsIn(c, &now) {
					terms = model.Passing
				}
				c.fill = fill{terms, h.now}
				h.grant(c, h.offer.Size(&c.job.Needs))
			}
			return true
		}
		if takes && h.borrow(c) {
			return true
		}
		if !takes || !blocked || c.gathering() {
			r := h.reserve(c, len(ahead) == 0)
			if takes && (terms < model.Evictable || terms == model.Evictable && c.gathering()) &&
				h.makeRoom(c, "had let it go ahead of a job that now has room", func(g *claim) bool { return g.passed(c) }) {
				return true
			}
			s.opens, s.by = h.opening(&r, ahead), &r
			if r.opens = r.opens.Both(s.opens); !r.opens.Never && c.reserves(blocked) {
				ahead, blocked = append(ahead, r), blocked || takes
			}
		}
		if fits && terms == model.NoFill {
			s.by = &ahead[slices.IndexFunc(ahead, func(r reservation) bool { return h.mayFill(c, []reservation{r}) == model.NoFill })]
		}
		stays = append(stays, s)
	}
	for _, s := range stays {
		refusal := h.full(&now, s.claim)
		// A reservation changes with every task in a queue that moves, so only a claim that has waited a while is told of it.
		if s.by != nil && s.by.waited >= Turn && (!s.job.Attached || s.by.patience() != model.Forever) && refusal == now.Explain(model.Full, &s.job.Needs) {
			refusal.Text = cmp.Or(h.explain(s.claim, s.by), refusal.Text)
		}
		h.excuse(s.claim, refusal, s.opens)
	}
	h.foresee(ahead)
	return false
}

// excuse tells the home of a claim that waits why, and for a gang's how long, if that is news.
func (h *Host) excuse(c *claim, refusal model.Refusal, opens model.Opening) {
	if refusal != c.refusal || c.gathering() && opens.Differs(c.opens.After(h.now.Sub(c.toldAt))) {
		c.reportAt = h.now
	}
	if c.reportAt <= h.now || c.renewAt <= h.now {
		c.refusal, c.opens, c.toldAt = refusal, opens, h.now
	}
}

func (h *Host) grant(c *claim, size model.Resources) {
	c.phase, c.refusal, c.reportAt = model.Staging, model.Refusal{}, h.now
	c.size, c.holding = size, true
	h.claimed, h.guests = h.claimed.Plus(size), append(h.guests, c)
	c.gpus = h.freeGPUs()[:size.GPUs]
	h.emit(Prepare{LeaseID: c.leaseID, Claim: c.id, Job: c.job, Size: size.Plus(c.borrowed), Borrows: c.lender != nil, GPUs: c.gpus})
}

func (h *Host) freeGPUs() []string {
	return slices.DeleteFunc(slices.Clone(h.terms.GPUs), func(gpu string) bool {
		return slices.Contains(h.owner.gpus, gpu) ||
			slices.ContainsFunc(h.claims, func(c *claim) bool { return c.holding && slices.Contains(c.gpus, gpu) })
	})
}

// barred says why a claim can't be granted, though there may be room.
func (h *Host) barred(c *claim) model.Refusal {
	if (h.apart || len(c.job.Needs.Apart) > 0) && slices.ContainsFunc(h.guests, func(other *claim) bool { return other.job.Avoids(c.job) }) {
		return new(model.Ad).Explain(model.Apart, nil)
	}
	return cmp.Or(h.rationed(c), h.overruns(c))
}

// admitNeighbours lets a waiting stage of a shell pipeline share the room of the
// stage next to it, which can't finish without it. One that names a size waits
// for room of its own.
func (h *Host) admitNeighbours() {
	for i := 0; i < len(h.claims); i++ {
		c := h.claims[i]
		if c.phase != model.Pending || !c.job.Attached || c.job.Needs.CPUs != 1 || c.job.Needs.Memory != 0 || c.job.Needs.GPUs != 0 ||
			c.job.Needs.Exclusive || c.job.Gang.Enabled() || h.claimed.Exclusive > 0 {
			continue
		}
		mine := &c.job.Command.Streams
		if slices.ContainsFunc(h.claims, func(other *claim) bool {
			theirs := &other.job.Command.Streams
			return other.holding && other.id.Home == c.id.Home && other.job.User == c.job.User && (mine.Feeds(theirs) || theirs.Feeds(mine))
		}) && h.refusal(c).Reason == model.Full && h.barred(c).Reason == model.Accepted {
			h.grant(c, model.Resources{})
			i = -1 // the stage beyond it may have come earlier
		}
	}
}

// mustLeave says why a claim may not start another task. The owner's refusal is checked before every task. The
// other checks skip a claim's first task, since the claim was admitted a moment ago and must make some progress.
func (h *Host) mustLeave(c *claim) model.Refusal {
	now := h.shortTerm()
	now.Claimed = now.Claimed.Minus(cmp.Or(c.lender, c).size)
	now.Owner = max(0, now.Owner-0.25) // so that a load on the edge doesn't let it in and out
	reason := now.Refuses(&c.job.Needs, h.own(c))
	if reason == model.MemoryBusy || reason.Crowded() && c.started == 0 {
		reason = model.Accepted
	}
	if overruns := h.overruns(c); reason == model.Accepted && overruns.Reason != model.Accepted {
		return overruns
	}
	if reason == model.Accepted && c.frozen.Reason != model.Accepted && !c.job.Gang.Vacant {
		return c.frozen
	}
	if reason == model.Accepted && c.started > 0 && (h.outranked(c) || len(c.queue) > 0 && !h.fillsOn(c)) {
		h.moveToBack(c.job, h.next())
		return model.Refusal{Reason: model.Yielded, Text: "gave another job its turn"}
	}
	return now.Explain(reason, &c.job.Needs)
}

// outranked reports whether the head of the queue should have c's place.
func (h *Host) outranked(c *claim) bool {
	if !slices.ContainsFunc(h.claims, func(w *claim) bool { return w.phase == model.Pending && w.job.ID != c.job.ID }) {
		return false
	}
	next := h.next()
	if next == nil || next.booking.Kind == model.Reserve || next.job.ID == c.job.ID || next.spare() || h.refusal(next).Reason != model.Full {
		return false
	}
	has, hasJob := h.held(c)
	other, otherJob := h.held(next)
	wants, hadTurn := h.offer.Size(&next.job.Needs).CPUs, h.now.Sub(c.since) >= Turn
	switch order := precedence(next, c); {
	case order != 0:
		return order > 0
	case next.overdue:
		return true
	case next.job.User != c.job.User:
		// Just as next would order the two, once c had left.
		return next.weight(other) < c.account.weight(has-c.size.CPUs) && (hadTurn || other+wants <= has-c.size.CPUs)
	}
	return next.job.Awaited() || otherJob+wants <= hasJob-c.size.CPUs || otherJob < hasJob && hadTurn
}

// moveToBack keeps a job that has had its turn from taking the place again with
// a claim that it queued earlier.
func (h *Host) moveToBack(job *model.Job, next *claim) {
	for _, c := range h.claims {
		if c.phase == model.Pending && (c.job.ID == job.ID || c.job.User == job.User && next != nil && next.job.User != job.User) {
			c.arrival = h.serial.Next()
			if c.job.ID == job.ID {
				c.waited = 0
			}
		}
	}
}
