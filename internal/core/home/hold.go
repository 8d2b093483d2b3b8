package home

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// setHold stops a job from starting tasks, or lets it go on. Those that are running go on, and those that were sent ahead come back.
func (h *Home) setHold(j *job, on bool) {
	j.onHold = on
	h.reconsider(j)
	if !on {
		return
	}
	j.movers = nil
	for _, c := range j.claims {
		for _, a := range c.attempts {
			if a.state == sent && a != c.head() {
				a.recalled, c.changed = true, true
			}
		}
	}
}

// SentAhead reports whether some host has a task of the job that waits behind another.
func (h *Home) SentAhead(id model.JobID) bool {
	j := h.jobs[id]
	return j != nil && slices.ContainsFunc(j.claims, func(c *claim) bool { return c.unfinished > 1 })
}

// mayNotStart reports whether a job's tasks must wait, whatever room there is.
func (j *job) mayNotStart() bool { return j.onHold || j.suspended || j.heldUntil != 0 || j.asleep() }
