package home

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// A task moves only when another claim is ready for it, so a move never leaves it worse off. Each move doubles
// the waits before the next.
const (
	// Stall is how long a task waits for its host's owner before it looks elsewhere.
	Stall = 10 * time.Second
	// Stay is how long it runs before a faster host tempts it.
	Stay = 30 * time.Second
	// fasterBy is how much faster that host must be.
	fasterBy = 1.5

	// What a move is taken to cost, beyond the work that is lost.
	moveTime = 3 * time.Second
	moveRate = 50 * model.MiB // a second
)

// weighMove decides whether a running task would be better off on another host.
func (h *Home) weighMove(a *attempt) {
	j := a.claim.job
	if a.moving || j.onHold || j.Pinned || j.AtMostOnce() || j.Gang.Enabled() {
		return
	}
	leastPower, worth := h.worthMoving(a)
	if i := slices.Index(j.movers, a); worth && i < 0 {
		j.movers = append(j.movers, a)
		h.reconsider(j)
	} else if !worth && i >= 0 {
		j.movers = slices.Delete(j.movers, i, i+1)
	}
	a.leastPower = leastPower
}

func (h *Home) worthMoving(a *attempt) (leastPower float64, worth bool) {
	c, j, doublings := a.claim, a.claim.job, min(a.task.moves, 6)
	w := &c.headway
	cost := w.AtRisk + moveTime + time.Duration(j.Workspace.InputBytes/int64(moveRate))*time.Second
	switch {
	case j.detour != nil && j.detour.From == c.host:
		return 0, true
	case (w.Leaving || h.misplaced(c)) && (a.task.moves == 0 || w.Ran >= time.Second<<doublings):
		return 0, true
	case w.Stalled > 0:
		// Nobody knows when the owner will be done. Waiting as long as the move
		// costs is never worse than twice the best choice.
		return 0, w.Stalled >= max(Stall<<doublings, cost)
	case !j.Command.Checkpoint.Enabled() || j.Service.Enabled() || w.Ran < Stay<<doublings || j.waiting() > 0:
		return 0, false
	}
	known := h.view.Get(c.host)
	if known == nil {
		return 0, false
	}
	// With nothing better to go by, a task has as long to go as it has run.
	left := w.Ran
	if j.pace > w.Ran {
		left = j.pace - w.Ran
	}
	if left <= 2*cost {
		return 0, false
	}
	// The time saved, left × (1 − here/there), must be twice the cost.
	here := h.believed(known)
	here.Claimed = here.Claimed.Minus(c.size)
	speed := here.Power * min(1, (float64(here.Lent.CPUs)-here.Busy())/float64(max(c.size.CPUs, 1)))
	leastPower = max(speed, 0) * max(fasterBy, 1/(1-2*cost.Seconds()/left.Seconds()))
	return leastPower, slices.ContainsFunc(h.view.Ads(), func(ad model.Ad) bool {
		if ad.Power < leastPower || ad.Node == c.host {
			return false
		}
		there := h.believed(&ad)
		return there.Refuses(&j.Needs, false) == model.Accepted && h.constrain(j, &there).Reason == model.Accepted ||
			slices.ContainsFunc(j.claims, func(c *claim) bool { return c.host == ad.Node && c.open() && c.unfinished == 0 })
	})
}

func (a *attempt) suitedBy(ad *model.Ad) bool {
	return ad.Node != a.claim.host && ad.Power >= a.leastPower
}

// moveTaskTo moves a running task to an idle claim, unless more tasks are already moving than other idle claims wait
// for. It reports whether the claim can expect a task.
func (h *Home) moveTaskTo(c *claim, others int) bool {
	j, ad := c.job, h.view.Get(c.host)
	coming := 0
	for _, a := range j.movers {
		if a.moving {
			coming++
		}
	}
	if coming > others {
		return true
	}
	for _, a := range j.movers {
		if !a.moving && a.state == sent && ad != nil && a.suitedBy(ad) && a.task.memory <= c.ask.Job.Needs.Memory {
			a.moving, a.claim.changed = true, true
			a.task.moves++
			return true
		}
	}
	return false
}
