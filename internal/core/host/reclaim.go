package host

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// shortGrace is all that a guest gets when the owner needs what it holds.
	shortGrace = 5 * time.Second
	// shedGap lets one eviction show in the free memory before the next.
	shedGap = time.Second
	// leastShed is the least memory that is worth an eviction.
	leastShed = 16 * model.MiB
)

var ownerNeedsIt = model.Refusal{Reason: model.OwnerBusy, Text: "is busy with its owner's work"}

// reclaim takes back what the owner needs. Admission has already stopped; the
// next step is to freeze, and the last to evict.
func (h *Host) reclaim() {
	o := &h.owner
	if until := o.calendar.Until; !until.IsZero() && !h.wall().Before(until) {
		h.decide()
	}
	if o.changed {
		o.changed = false
		h.shedMemory()
		h.shedGPUs()
		h.freeze()
	}
	for _, c := range h.claims {
		if h.now >= c.killAt {
			h.evict(c, c.refusal, 0)
		} else if h.offer.Draining && c.endless() && c.evicted == "" {
			h.evict(c, model.Refusal{Reason: model.Draining, Text: "is shutting down"}, h.terms.Policy.Grace)
		}
		h.passivate(c)
	}
}

// evictionOrder lists the guests, the first to give way first: those whose home is
// silent, then by priority, attached ones last among equals, then by the work
// that would be lost.
func (h *Host) evictionOrder() []*claim {
	guests := slices.DeleteFunc(slices.Clone(h.guests), func(c *claim) bool { return c.evicted != "" })
	slices.SortFunc(guests, func(a, b *claim) int {
		return cmp.Or(flag(b.lapsed)-flag(a.lapsed), cmp.Compare(a.priority, b.priority), flag(b.spare())-flag(a.spare()),
			flag(a.job.Attached)-flag(b.job.Attached), flag(a.job.Once)-flag(b.job.Once),
			flag(b.stalledAt != 0)-flag(a.stalledAt != 0), // a stalled guest stays first, or two would be frozen by turns
			cmp.Compare(a.atRisk(), b.atRisk()), cmp.Compare(b.leaseID, a.leaseID))
	})
	return guests
}

// atRisk returns the work that the running task would lose by leaving.
func (c *claim) atRisk() time.Duration {
	if c.job.Command.Checkpoint.Signal != "" {
		return 0
	}
	return c.ran - c.savedAt
}

// freeze leaves the CPUs that the owner doesn't need to the guests that have
// most to lose, and evicts those that have been frozen for too long.
func (h *Host) freeze() {
	o, guests := &h.owner, h.evictionOrder()
	left := h.offer.Lent.CPUs - o.cpus.level
	for _, c := range guests {
		left -= flag(h.own(c)) * c.size.CPUs
	}
	overloaded := left < 0
	o.frozenFor = 0
	for _, c := range slices.Backward(guests) {
		why, own := model.Refusal{}, h.own(c)
		// Without an idle cgroup, a guest that spreads over more cores than it claimed competes with the owner.
		spreads := !h.terms.IdleCgroup && o.cpus.level > 0 &&
			(o.latest.Saturated && c.usage.Cores > float64(c.size.CPUs)+0.5 || c.spreads)
		switch closed := o.verdict.Refusal; {
		case closed.Reason.Binds(own) && closed.Reason != model.Pressed:
			why = closed
		case own:
		case h.offer.Lend == model.LendNever:
			why = model.Refusal{Reason: model.NotLending, Text: "has stopped lending"}
		case o.disk.level > 0:
			why = ownerNeedsIt
		case c.size.CPUs > max(left, 0) || spreads || c.size.CPUs == 0 && left < 0:
			why, o.frozenFor = ownerNeedsIt, float64(o.cpus.level)
		default:
			left -= c.size.CPUs
		}
		c.spreads = spreads
		if why.Reason == model.Accepted && (!own || !overloaded) {
			c.stalledAt = 0
		} else if c.stalledAt == 0 {
			c.stalledAt = h.now
		}
		h.setFrozen(c, why)
		// A guest stays frozen only while the owner may soon be done.
		patience := h.terms.Policy.EvictAfter
		if c.job.Service.Enabled() {
			patience = min(patience, serviceStall)
		}
		if why.Reason != model.Accepted && (why.Reason == model.AfterHours || why.Reason == model.NotLending || h.now.Sub(c.frozenAt) >= patience) {
			h.evict(c, why, h.terms.Policy.Grace)
		}
	}
	// A pause freezes even a task that is saving its checkpoint. That goes on after the pause, or is killed.
	for _, c := range h.claims {
		if paused := o.verdict.Reason == model.Paused; c.killAt != model.Never && (!paused || !c.warnedInPause) {
			h.setFrozen(c, [...]model.Refusal{{}, o.verdict.Refusal}[flag(paused)])
		}
	}
}

func (h *Host) setFrozen(c *claim, why model.Refusal) {
	frozen := why.Reason != model.Accepted
	if frozen != (c.frozen.Reason != model.Accepted) {
		c.frozenAt, c.reportAt = h.now, h.now
		h.emit(Freeze{c.leaseID, frozen})
	}
	c.frozen = why
	if frozen {
		h.giveBack(c, func(model.Assignment) bool { return true })
	}
}

// shedMemory evicts one guest if memory is short. Freezing would give none back.
func (h *Host) shedMemory() {
	if !h.shortOfMemory() || h.now.Sub(h.owner.shedAt) < shedGap ||
		slices.ContainsFunc(h.claims, func(c *claim) bool { return c.running != nil && c.evicted != "" && c.usage.Memory >= leastShed }) {
		return
	}
	guests := slices.DeleteFunc(h.evictionOrder(), func(c *claim) bool { return c.running == nil || c.usage.Memory < leastShed })
	if len(guests) == 0 {
		return
	}
	h.owner.shedAt = h.now
	why := model.Refusal{Reason: model.Pressed, Text: "ran short of memory"}
	over := func(c *claim) model.Bytes { return c.usage.Memory - h.offer.Size(&c.job.Needs).Memory }
	if worst := slices.MaxFunc(guests, func(a, b *claim) int { return cmp.Compare(over(a), over(b)) }); over(worst) > 0 {
		worst.outgrown = true
		h.evict(worst, why, 0)
	} else if i := slices.IndexFunc(guests, func(c *claim) bool { return !h.own(c) }); !h.stopServiceForMemory(guests) && i >= 0 && h.offer.Lend != model.LendAlways {
		h.evict(guests[i], why, shortGrace)
	}
}

// shedGPUs evicts just the guests whose GPUs the owner wants.
func (h *Host) shedGPUs() {
	for _, c := range h.claims {
		if c.holding && slices.ContainsFunc(c.gpus, func(gpu string) bool {
			return slices.Contains(h.owner.gpus, gpu) || !slices.Contains(h.terms.GPUs, gpu)
		}) {
			h.evict(c, model.Refusal{Reason: model.OwnerBusy, Text: "needs the GPU for its owner"}, shortGrace)
		}
	}
}

// evict ends a claim and its running task. One that has checkpoints, or is a
// worker or a service, first gets that much notice, if the owner allows it.
func (h *Host) evict(c *claim, why model.Refusal, grace time.Duration) {
	h.end(c, why)
	if c.running == nil || c.evicted != "" && c.killAt == model.Never {
		return
	}
	warned := c.evicted != ""
	c.evicted, grace = cmp.Or(c.evicted, why.Text), min(grace, h.terms.Policy.Grace)
	if grace == 0 || c.unwanted || !c.job.Command.Checkpoint.Enabled() && !c.endless() {
		c.killAt = model.Never
		h.emit(Kill{LeaseID: c.leaseID, Keep: c.stopped && !c.unwanted})
		return
	}
	c.killAt = min(c.killAt, h.now.Add(grace))
	if !warned {
		c.warnedInPause = h.owner.verdict.Reason == model.Paused
		h.setFrozen(c, model.Refusal{})
		h.emit(Warn{c.leaseID, grace})
	}
}

func (h *Host) headway(c *claim) model.Headway {
	headway := model.Headway{
		Age: h.now.Sub(c.startedAt), Using: c.using, Ran: c.ran, AtRisk: c.atRisk(), Frozen: c.frozen, Unsaved: c.unsaved,
		Leaving: c.restless || h.offer.Draining && c.job.Command.Checkpoint.Enabled(),
	}
	if c.size.Workers > 0 {
		headway.Leaving = c.evicted != ""
	}
	headway.Listening, headway.Connections = c.listening && c.evicted == "", c.connections
	if c.stalledAt != 0 {
		headway.Stalled = h.now.Sub(c.stalledAt)
	}
	return headway
}

// Guest is one claim, as the owner sees it.
type Guest struct {
	Usage
	Job      *model.Job
	Size     model.Resources
	GPUs     []string
	Priority float64
	Phase    model.Phase
	Task     *model.Assignment // nil between tasks
	Ran      time.Duration
	Frozen   model.Refusal
	Leaving  string // why, if it is being evicted
	Squeezed bool   // its Size has gone to a job that had reserved it
}

// Guests lists the claims that hold part of the host, oldest first.
func (h *Host) Guests() (guests []Guest) {
	for _, c := range h.claims {
		if c.holding {
			c.usage.LeaseID = c.leaseID
			guests = append(guests, Guest{c.usage, c.job, cmp.Or(c.size, c.borrowed), c.gpus, c.priority, c.phase, c.running, c.ran, c.frozen, c.evicted, c.squeezed()})
		}
	}
	return guests
}
