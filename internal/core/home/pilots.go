package home

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/overflow"
)

// Piloted says what a new pilot would offer, and how asking for them goes.
type Piloted struct {
	Offer  model.Offer // not Temporary if this home asks for none
	Status string      // follows "Slurm"
}

func (Piloted) event() {}

func (h *Home) piloted(e Piloted) {
	if was := h.pilots.Offer; was.Lent != e.Offer.Lent || was.Left != e.Offer.Left {
		h.reconsiderAll() // a run may now have no host that could ever take it
	}
	h.pilots = e
}

// expected returns how long a task is taken to run, or 0 if nothing is known.
func (j *job) expected() time.Duration {
	return cmp.Or(j.Command.Time, max(j.pace, j.cutShort+j.cutShort/2))
}

// noteCutShort keeps a job whose tasks outlast pilots from going through one after another.
func (h *Home) noteCutShort(c *claim, ran time.Duration) {
	if ad := h.view.Get(c.host); ad != nil && ad.Temporary && !c.job.Command.Checkpoint.Enabled() {
		c.job.cutShort = max(c.job.cutShort, ran)
	}
}

func (h *Home) outlasts(j *job, ad *model.Ad) bool {
	return ad.Temporary && h.now.Add(j.expected()) >= ad.Ends
}

func (h *Home) outlastsHost(c *claim) bool {
	if !c.job.Needs.Overflow {
		return false
	}
	ad := h.view.Get(c.host)
	return ad != nil && h.outlasts(c.job, ad)
}

// sparesPilot says why a temporary host that would take a job shouldn't be asked.
func (h *Home) sparesPilot(j *job, pilot *model.Ad) model.Reason {
	if h.outlasts(j, pilot) {
		return model.EndsSoon
	} else if h.unsearched(j) {
		return model.LastResort
	}
	ads := h.view.Ads()
	for i := range ads {
		if ads[i].Temporary {
			continue
		}
		ad := h.believed(&ads[i])
		if own, behind := h.queued(j, &ad, model.Accepted); own == nil && !behind && j.chose(ad.Node) && h.filter(j, &ad) == model.Accepted {
			return model.LastResort
		}
	}
	return model.Accepted
}

// pilotRoom returns how many of a job's tasks a new pilot would run at once, or why none.
func (h *Home) pilotRoom(j *job) (room int, whyNot string) {
	ad := &model.Ad{Offer: h.pilots.Offer}
	if !ad.Temporary {
		return 0, "is not set up: the job's home has no [overflow] in its config.toml"
	}
	// What --require reads isn't known until a pilot is there.
	bare := *j
	bare.require = nil
	refusal := cmp.Or(ad.Explain(ad.Refuses(&j.Needs, false), &j.Needs), h.constrain(&bare, ad), ad.Explain(h.sending(j, ad), nil))
	switch {
	case refusal.Reason != model.Accepted:
		return 0, "is not asked, as a pilot " + refusal.Text
	case len(j.Workspace.Mounts) > 0:
		return 0, "is not asked, as a pilot lends no --mount"
	case j.expected() >= ad.Left:
		return 0, fmt.Sprintf("is not asked, as a pilot lends for %s, and a task may take %s", model.Brief(ad.Left), model.Brief(j.expected()))
	}
	return ad.Room(&j.Needs, false), ""
}

func (h *Home) awaitsPilot(j *job) bool {
	return j.Needs.Overflow && h.pilotProspect(j).Reason == model.NoPilotYet
}

func (h *Home) pilotProspect(j *job) model.Refusal {
	if room, whyNot := h.pilotRoom(j); room == 0 {
		return model.Refusal{Reason: model.NoPilot, Text: whyNot}
	}
	return model.Refusal{Reason: model.NoPilotYet, Text: h.pilots.Status}
}

// Backlog lists the jobs that have tasks with no host, which a new pilot could run.
func (h *Home) Backlog() (backlog []overflow.Demand) {
	for _, j := range h.ranked {
		if !j.Needs.Overflow || j.finished {
			continue
		}
		// A claim that is only being asked for may yet be refused, and the wait goes on meanwhile.
		tasks := j.short() - len(j.movers)
		for _, c := range j.claims {
			if c.open() && c.phase == model.Asked && !c.waiting() {
				tasks++
			}
		}
		if room, _ := h.pilotRoom(j); room > 0 && tasks > 0 {
			backlog = append(backlog, overflow.Demand{Job: j.ID, Tasks: tasks, Room: room})
		}
	}
	return backlog
}
