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

// held returns the CPUs that c's user and c's job have here.
func (h *Host) held(c *claim) (user, job int) {
	for _, other := range h.claims {
		if other.holding && other.job.User == c.job.User {
			user += other.size.CPUs
			if other.job.ID == c.job.ID {
				job += other.size.CPUs
			}
		}
	}
	return user, job
}

// next returns the pending claim that goes first, of those that only other
// guests keep out. The owner's priority comes first. A user's priorities order
// that user's claims alone; between users, the lightest goes first.
func (h *Host) next() *claim { return h.first(func(*claim) bool { return true }) }

// first is next among some of them.
func (h *Host) first(among func(*claim) bool) *claim {
	type ranked struct {
		*claim
		user, job int
	}
	batch := func(r ranked) int {
		if r.claim.job.Awaited() {
			return 0
		}
		return 1
	}
	// Spare workers go last, and an overdue claim first among equal priorities.
	class := func(a, b ranked) int {
		if a.spare() && b.spare() {
			return cmp.Compare(b.worth, a.worth)
		}
		return cmp.Or(flag(a.spare())-flag(b.spare()), -precedence(a.claim, b.claim), flag(b.overdue())-flag(a.overdue()))
	}
	now, gang := h.shortTerm(), h.firstGang()
	var firsts []ranked // one for each user
	for _, c := range h.claims {
		if c.phase != model.Pending || c.gathering() && c != gang || !among(c) {
			continue
		}
		if reason := now.Refuses(&c.job.Needs, h.own(c)); reason != model.Accepted && reason != model.Full {
			continue
		}
		r := ranked{claim: c}
		r.user, r.job = h.held(c)
		i := slices.IndexFunc(firsts, func(first ranked) bool { return first.claim.job.User == c.job.User })
		if i < 0 {
			firsts = append(firsts, r)
		} else if first := firsts[i]; cmp.Or(class(r, first), cmp.Compare(batch(r), batch(first)), cmp.Compare(r.job, first.job), cmp.Compare(c.arrival, first.arrival)) < 0 {
			firsts[i] = r
		}
	}
	if len(firsts) == 0 {
		return nil
	}
	return slices.MinFunc(firsts, func(a, b ranked) int {
		return cmp.Or(class(a, b), cmp.Compare(a.weight(a.user), b.weight(b.user)),
			cmp.Compare(batch(a), batch(b)), cmp.Compare(a.arrival, b.arrival))
	}).claim
}

// admit grants pending claims in order. One that doesn't fit has a reservation, or small claims would starve it.
func (h *Host) admit() {
	now := h.shortTerm()
	fits := false
	for _, c := range h.claims {
		if c.phase != model.Pending {
			continue
		}
		reason := now.Refuses(&c.job.Needs, h.own(c))
		if reason != model.Accepted && !reason.Crowded() {
			h.end(c, now.Explain(reason, &c.job.Needs))
		} else if barred := h.barred(c); barred.Reason != model.Accepted {
			h.end(c, barred)
		} else {
			fits = fits || reason == model.Accepted
		}
	}
	for fits {
		c := h.next()
		if c == nil {
			break
		} else if h.refusal(c).Reason != model.Accepted {
			h.backfill(c)
			break
		} else if barred := h.barred(c); barred.Reason != model.Accepted { // by a claim that was granted just now
			h.end(c, barred)
		} else {
			h.grant(c, h.offer.Size(&c.job.Needs))
		}
	}
	h.excuse()
}

// excuse gives each claim that still waits its reason. Only a batch that has waited a while is told of the reservation,
// which changes with every task in a queue that moves.
func (h *Host) excuse() {
	now := h.shortTerm()
	var r *reservation
	for _, c := range h.claims {
		if c.phase != model.Pending {
			continue
		}
		reason := now.Refuses(&c.job.Needs, h.own(c))
		refusal := h.full(&now, cmp.Or(reason, model.Full), c)
		if !c.job.Attached && h.now.Sub(c.askedAt) >= Turn && refusal == now.Explain(model.Full, &c.job.Needs) {
			if r == nil {
				if r = new(reservation); h.next() != nil {
					*r = h.reserve(h.next())
				}
			}
			if r.claim != nil && (c == r.claim || reason == model.Accepted) {
				refusal.Text = cmp.Or(h.explain(c, r), refusal.Text)
			}
		}
		if refusal != c.refusal {
			c.refusal, c.reportAt = refusal, h.now
		}
	}
}

func (h *Host) grant(c *claim, size model.Resources) {
	c.phase, c.refusal, c.reportAt = model.Staging, model.Refusal{}, h.now
	c.size, c.holding = size, true
	h.claimed = h.claimed.Plus(size)
	c.gpus = h.freeGPUs()[:size.GPUs]
	h.emit(Prepare{LeaseID: c.leaseID, Claim: c.id, Job: c.job, Size: size, GPUs: c.gpus})
}

func (h *Host) freeGPUs() []string {
	return slices.DeleteFunc(slices.Clone(h.terms.GPUs), func(gpu string) bool {
		return slices.Contains(h.owner.gpus, gpu) ||
			slices.ContainsFunc(h.claims, func(c *claim) bool { return c.holding && slices.Contains(c.gpus, gpu) })
	})
}

// barred says why a claim can't be granted, though there may be room.
func (h *Host) barred(c *claim) model.Refusal {
	if slices.ContainsFunc(h.claims, func(other *claim) bool { return other.holding && other.job.Avoids(c.job) }) {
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
	now.Claimed = now.Claimed.Minus(c.size)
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
	if next == nil || next.job.ID == c.job.ID || next.spare() || h.refusal(next).Reason != model.Full {
		return false
	}
	has, hasJob := h.held(c)
	other, otherJob := h.held(next)
	wants, hadTurn := h.offer.Size(&next.job.Needs).CPUs, h.now.Sub(c.since) >= Turn
	switch order := precedence(next, c); {
	case order != 0:
		return order > 0
	case next.overdue():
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
		if c.phase == model.Pending && (c.job.ID == job.ID || c.job.User == job.User && next.job.User != job.User) {
			c.arrival = h.serial.Next()
		}
	}
}
