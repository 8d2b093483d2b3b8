package home

import (
	"math"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

func (h *Home) reported(host model.NodeID, r *model.Report) {
	if r.Correction != nil && r.Correction.Node == host {
		h.advertised(*r.Correction)
	}
	c := h.claims[r.Claim]
	if j := h.jobs[r.Job]; j != nil && j.mute() || c != nil && c.job.mute() {
		return
	}
	if j := h.jobs[r.Job]; c == nil && j != nil && !j.Attached && r.LeaseID != 0 && !h.neverAsked(j, host) {
		holds := r.Running != nil || len(r.Outcomes) > 0
		if !r.Renewal && (holds || r.Phase == model.Ended) {
			return // only a renewal lists all that the claim holds
		}
		if holds {
			c = h.inherit(j, r.Claim, host, r.LeaseID)
		}
	}
	if c != nil && c.host == host && c.leaseID == 0 {
		c.leaseID = r.LeaseID
	}
	switch {
	case c == nil || c.host != host || c.leaseID != r.LeaseID:
		if r.LeaseID != 0 && r.Phase != model.Gone {
			h.emit(Send{host, r.Job, model.Order{
				Claim: r.Claim, Serial: h.serial.Next(), LeaseID: r.LeaseID, Known: math.MaxUint64, Close: true}})
		}
	case r.LeaseID == 0:
		h.refused(c.job, host, r.Refusal)
		h.remove(c)
	case r.Phase == model.Gone:
		h.lose(c, "restarted or lost the claim")
	case r.Job == c.job.ID: // the driver has checked the outcomes against that job
		h.heard(c, r)
	}
}

func (h *Home) heard(c *claim, r *model.Report) {
	j := c.job
	h.touch(j)
	if r.Renewal && r.Serial > c.report && c.adopted() {
		h.loseUnlisted(c)
		c.renewal = r.Serial
	}
	if r.Serial > c.report {
		h.learn(c, r)
		h.updateFacts(c, r.Facts)
		c.report, c.stamp, c.heard, c.seen = r.Serial, r.Stamp, h.awake, r.Seen
		c.headway, c.port, c.hostList, c.opening, c.openingAt = r.Headway, r.Port, r.HostList, r.Opening, h.now
		c.changed, c.watching = c.changed || r.Renewal, r.Watching
		c.refusal = r.Refusal
		if r.Phase != c.phase {
			h.entered(c, r)
		}
	}
	known := c.issued
	c.attemptsListed = c.attemptsListed || c.inherited && r.Renewal
	for _, outcome := range r.Outcomes {
		a := c.attempt(outcome.N)
		if c.attemptsListed && outcome.N > known {
			a = h.adopt(c, outcome.Assignment, outcome.Success())
		}
		if a != nil {
			a.listed = max(a.listed, r.Serial)
		}
		if a != nil && a.state == sent && j.wantsOutcomes() {
			outcome.Assignment = a.Assignment // trust our own record of the assignment, not the host's
			h.ended(a, outcome)
		}
	}
	if r.Running == nil {
		return
	}
	a := c.attempt(r.Running.N)
	if a != nil {
		a.listed = max(a.listed, r.Serial)
	}
	if j.finished {
		return
	}
	if c.attemptsListed && r.Running.N > known {
		a = h.adopt(c, *r.Running, false)
	}
	if a != nil {
		a.listed = max(a.listed, r.Serial) // it may have been adopted just now
	}
	if a != nil && a == c.head() && r.Serial == c.report {
		c.headSince = h.now.Add(-r.Headway.Age)
	}
	// A task that lasts until a renewal is worth waiting for after a restart.
	if a != nil && a.state == sent && !a.recorded && !j.Attached && (r.Renewal || c.inherited) {
		h.recordStart(a)
	}
	if a == nil || a.state != sent {
		return
	}
	if r.Checkpoint != nil {
		h.offered(a, *r.Checkpoint)
	}
	if r.Serial == c.report {
		h.weighMove(a)
	}
}

func (h *Home) entered(c *claim, r *model.Report) {
	if r.Phase == model.Ended && !c.closed {
		h.refused(c.job, c.host, r.Refusal)
	}
	if c.phase <= model.Pending {
		h.reconsiderAll() // its place in the queue is free, for this job or the next
	}
	for _, other := range h.observers {
		if slices.Contains(other.Steering.With, c.job.ID) {
			h.reconsider(other)
		}
	}
	c.phase = r.Phase
	h.reconsider(c.job)
}

// adopt takes up an attempt that the home had lost track of. It returns nil if
// the task has no use for it, and the next order then drops it.
func (h *Home) adopt(c *claim, as model.Assignment, success bool) *attempt {
	j := c.job
	c.issued, c.changed = max(c.issued, as.N), true
	if j.Service.Enabled() {
		success = false // its exit is no result, and must not go before a later instance
	}
	if j.finished || j.AtMostOnce() { // an at-most-once job has all its attempts on record
		return nil
	}
	t := j.unfinished(as.Task)
	if t == nil {
		return nil
	}
	if j.Gang.Rigid() && !j.rejoins(t, as) || !success && (as.Try <= t.counted || j.Fenced() && len(t.live) > 0 || j.Service.Enabled() && as.Try < t.tries) {
		if !t.queued && len(t.live) == 0 {
			j.enqueue(t)
		}
		return nil
	}
	j.dequeue(t)
	return c.adopt(t, as)
}

// ended takes an outcome, once what it refers to is here.
func (h *Home) ended(a *attempt, outcome model.Outcome) {
	if outcome.Ending != model.Returned {
		a.claim.headSince = h.now.Add(-outcome.Age)
	}
	if !outcome.Remote {
		h.conclude(a, outcome)
		return
	}
	a.become(collecting)
	c := a.claim
	h.emit(Collect{Host: c.host, Job: c.job.ID, Claim: c.id, LeaseID: c.leaseID, Outcome: outcome})
}

func (h *Home) collected(e Collected) {
	c := h.claims[e.Claim]
	if c == nil {
		return
	}
	a := c.attempt(e.Outcome.N)
	if a != nil && e.Interim {
		h.fetched(a, e)
	}
	if a == nil || e.Interim || a.state != collecting {
		return
	}
	h.touch(c.job)
	if e.Failed {
		a.become(sent)
	} else {
		h.conclude(a, e.Outcome)
	}
}
