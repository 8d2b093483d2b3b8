package home

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// A job that has copies may be taken over. The home runs it only while core/standby says that this can't have happened.

// tenure is what the home knows of that.
type tenure struct {
	Tenure
	copied map[model.JobID]bool
	lapsed [2]bool // of the two times, as the jobs last saw them
}

// proclaimPause is how long a new home lets hosts tell of the tasks that they have, before it starts any.
const proclaimPause = 4 * pulse

// checkTenure comes before all else in a step, since the machine may have slept.
func (h *Home) checkTenure(event Event) {
	t := &h.tenure
	switch e := event.(type) {
	case Tenure:
		t.Tenure = e
	case Copied:
		if delete(t.copied, e.Job); e.On {
			t.copied[e.Job] = true
		}
		if j := h.jobs[e.Job]; j != nil {
			defer h.judgeTenure(j)
		}
	}
	if lapsed := [2]bool{h.now >= t.Strict, h.now >= t.Others}; lapsed != t.lapsed {
		t.lapsed = lapsed
		for _, j := range h.ranked {
			h.judgeTenure(j)
		}
	}
}

func (h *Home) judgeTenure(j *job) {
	t := &h.tenure
	suspended := t.copied[j.ID] && (t.lapsed[1] || t.lapsed[0] && j.OneHomeOnly())
	if suspended == j.suspended {
		return
	}
	j.suspended = suspended
	for _, c := range j.claims {
		c.changed = true
	}
	h.reconsider(j)
}

// mute reports whether the home must neither send nor believe anything about a job.
func (j *job) mute() bool { return j.suspended && !j.finished }

// proclaim tells all hosts that a job is now this home's. They have tasks of it that were never recorded.
func (h *Home) proclaim(j *job) {
	j.heldUntil = max(j.heldUntil, h.now.Add(proclaimPause))
	if j.Service.Enabled() || j.recordsStarts() {
		return
	}
	for _, ad := range h.view.Ads() {
		if !ad.Down && !h.neverAsked(j, ad.Node) {
			h.emit(Send{ad.Node, j.ID, model.Order{Succession: j.Succession}})
		}
	}
}

// unheardOf reports whether a gang was taken over, and none of its hosts has answered since. It may be running
// whole beside its old home, so it must not be started again.
func (j *job) unheardOf() bool {
	return j.Succession != nil && j.Gang.Rigid() && len(j.parts) == 0 && len(j.claims) > 0 &&
		!slices.ContainsFunc(j.claims, func(c *claim) bool { return !c.inherited || c.report != 0 })
}

// adopted reports whether an earlier home asked for the claim.
func (c *claim) adopted() bool { return c.id.Serial == model.Inherited(c.host, c.leaseID) }

// loseUnlisted gives up the attempts that a claim's last renewal lacked. Its last home went on alone, and had their results.
// It waits for the next renewal, as one may come in parts.
func (h *Home) loseUnlisted(c *claim) {
	for _, a := range slices.Clone(c.attempts) {
		if a.state == sent && a.listed < c.renewal && a.N <= c.seen && c.job.wantsOutcomes() {
			h.conclude(a, model.Outcome{Assignment: a.Assignment, Ending: model.Lost, Code: model.CodeLull, Text: "gave its result to the job's last home"})
		}
	}
}

// replaced forgets a job, and tells its hosts where it has gone.
func (h *Home) replaced(e Replaced) {
	delete(h.tenure.copied, e.Succession.Job)
	j := h.jobs[e.Succession.Job]
	if j == nil {
		return
	}
	for _, c := range slices.Clone(j.claims) {
		h.emit(Send{c.host, j.ID, model.Order{Succession: e.Succession}})
		h.remove(c)
	}
	j.finished, j.ending = true, nil
	h.forget(j)
}
