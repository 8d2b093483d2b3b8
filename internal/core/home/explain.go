package home

import (
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// Running is an attempt that a host has started, or is about to.
type Running struct {
	model.Assignment
	Host     model.NodeID
	HostName string
	LeaseID  model.Serial
	For      time.Duration // about
	Silent   time.Duration // its host has been
	Adopted  bool          // from an earlier home
	model.Headway
	Saved *model.Checkpoint // its task's latest
}

// Running lists a job's running attempts.
func (h *Home) Running(id model.JobID) (running []Running) {
	if j := h.jobs[id]; j != nil {
		for _, c := range j.claims {
			if a := c.head(); a != nil {
				running = append(running, Running{a.Assignment, c.host, h.Name(c.host), c.leaseID, h.now.Sub(c.headSince), h.awake.Sub(c.heard), c.adopted(), c.headway, a.task.checkpoint})
			}
		}
	}
	return running
}

// Has reports whether the home has a job.
func (h *Home) Has(id model.JobID) bool { return h.jobs[id] != nil }

// Serves reports whether a host has a claim for a job, and so may have its files.
func (h *Home) Serves(host model.NodeID, id model.JobID) bool {
	return slices.ContainsFunc(h.onHost[host], func(c *claim) bool { return c.job.ID == id })
}

// Entrusts reports whether a host has been sent that task of a job.
func (h *Home) Entrusts(host model.NodeID, id model.JobID, task int) bool {
	return slices.ContainsFunc(h.onHost[host], func(c *claim) bool {
		return c.job.ID == id && slices.ContainsFunc(c.attempts, func(a *attempt) bool { return a.Task == task })
	})
}

// Waiting reports whether every host has turned a job down, or queued it.
func (h *Home) Waiting(id model.JobID) bool {
	j := h.jobs[id]
	return j != nil && (!j.placing || j.mapped != nil) && (!j.asking || !h.needsAnotherSearch(j)) && !slices.ContainsFunc(j.claims, func(c *claim) bool {
		return c.phase != model.Pending && (!j.Gang.Enabled() || j.underWay() || j.short() <= 0)
	})
}

// Why says what a job is waiting for, if the home has it.
func (h *Home) Why(id model.JobID) (model.Why, bool) {
	j := h.jobs[id]
	if j == nil {
		return model.Why{}, false
	}
	return h.why(j), true
}

// Obstacles returns each host's reason, if no host could ever run a job that the home has yet to be given.
func (h *Home) Obstacles(spec *model.Job) []model.HostReason {
	j := newJob(spec)
	if why := (model.Why{Hosts: h.refusals(j)}); why.Hopeless() {
		return why.Hosts
	}
	return nil
}

func (h *Home) why(j *job) model.Why {
	frozen := model.Why{Summary: "some of its tasks are frozen; they go on when their hosts allow it, or are evicted and start elsewhere"}
	for _, c := range j.claims {
		if r := (model.HostReason{Host: h.Name(c.host), Refusal: c.headway.Frozen}); r.Reason != model.Accepted && c.unfinished > 0 && !slices.Contains(frozen.Hosts, r) {
			frozen.Hosts = append(frozen.Hosts, r)
		}
	}
	why := model.Why{Summary: "it is waiting for hosts"}
	switch short := j.short(); {
	case j.ending != nil:
		return model.Why{Summary: "it has been stopped, and its hosts are returning what its tasks had written"}
	case j.finished:
		return model.Why{Summary: "its last results are being stored"}
	case j.suspended:
		return model.Why{Summary: "its home has lost touch with its standbys, which may have taken it over; it waits until one of them answers, or is revoked"}
	case j.unheardOf():
		return model.Why{Summary: "it has a new home, which has heard from none of its hosts; it may still be running there, so it waits until one answers, or is revoked"}
	case j.heldUntil != 0 && !j.Fenced():
		return model.Why{Summary: "it has a new home, which is asking hosts for its tasks"}
	case j.heldUntil != 0:
		return model.Why{Summary: fmt.Sprintf("it writes to a mount, so it waits %s more for any earlier attempt's lease to end",
			max(j.heldUntil.Sub(h.now), time.Second).Round(time.Second))}
	case j.waiting() == 0 && len(frozen.Hosts) > 0:
		return frozen
	case j.Service.Enabled():
		return h.whyService(j)
	case j.Gang.Enabled():
		var hosts bool
		why.Summary, hosts = h.gangWaits(j)
		if !hosts {
			return why
		}
		why.TooFew = h.prospects(j, &survey{ads: h.Ads()}).ever < j.Gang.Least && !j.underWay() && !h.hopeful(j)
	case j.begins > h.now:
		why.Summary = "it reserves hosts for its time, and starts in " + roughly(j.begins.Sub(h.now))
	case short > 0 && (j.waiting() > 0 || len(j.movers) == 0):
	case j.waiting() > 0 && j.Limit > 0:
		return model.Why{Summary: fmt.Sprintf("it may run only %s at once", model.Count(j.Limit, "task"))}
	case j.waiting() > 0:
		return model.Why{Summary: "its hosts are getting its files"}
	case len(j.resting) > 0:
		return model.Why{Summary: model.Count(len(j.resting), "failed task") + " will be retried after a pause"}
	default:
		return model.Why{Summary: "all its remaining tasks are on hosts"}
	}
	why.Hosts = h.refusals(j)
	return why
}

func (h *Home) refusals(j *job) (hosts []model.HostReason) {
	ads := h.view.Ads()
	for i := range ads {
		refusal := h.refusal(j, &ads[i])
		// Leave out a far host that was found for another job: its cluster's summary covers it.
		if !j.searched || !h.found[ads[i].Node].far || !refusal.Reason.Lasting() || j.hosts[ads[i].Node] != nil || len(j.elsewhere) == 0 {
			hosts = append(hosts, model.HostReason{Host: ads[i].Name, Refusal: refusal})
		}
	}
	viewed := len(hosts)
	// If both the view and the search know a host, prefer the view's reason, unless the host didn't answer.
	for _, said := range j.elsewhere {
		if i := slices.IndexFunc(hosts[:viewed], func(r model.HostReason) bool { return r.Host == said.Host }); i < 0 {
			hosts = append(hosts, said)
		} else if hosts[i].Reason == model.Unreachable {
			hosts[i] = said
		}
	}
	if h.unsearched(j) {
		hosts = append(hosts, model.HostReason{Host: model.Manager, Refusal: model.BeingAsked})
	}
	if j.Needs.Overflow {
		hosts = append(hosts, model.HostReason{Host: "Slurm", Refusal: h.pilotProspect(j)})
	}
	return hosts
}

// refusal prefers the host's own words to what its ad suggests.
func (h *Home) refusal(j *job, known *model.Ad) model.Refusal {
	ad := h.believed(known)
	reason := h.filter(j, &ad)
	own, behind := h.queued(j, &ad, reason)
	s := j.hosts[ad.Node]
	switch {
	case slices.ContainsFunc(j.claims, func(c *claim) bool { return c.host == ad.Node && c.phase == model.Asked }):
		return model.BeingAsked
	case own != nil && own.refusal.Reason != model.Accepted:
		return own.refusal
	case behind && (reason == model.Accepted || reason.Crowded()):
		return model.Refusal{Reason: model.Behind, Text: "has this user's earlier jobs in its queue"}
	case s != nil && h.now < s.until && s.refusal.Reason == reason:
		return s.refusal
	case reason == model.FailedHere:
		return model.Refusal{Reason: reason, Text: "is where the remaining tasks failed, so others are tried first"}
	case reason == model.Excluded || reason == model.Unmet:
		return h.constrain(j, &ad)
	case reason == model.Accepted && j.Gang.Enabled() && len(j.claims) == 0:
		return model.Refusal{Text: "could take its part"}
	case reason == model.Accepted && !j.chose(ad.Node):
		return ad.Explain(model.NotMapped, nil)
	case reason == model.Accepted && j.begins > h.now:
		return model.Refusal{Text: "could take it too"}
	case reason == model.Accepted:
		return model.BeingAsked
	}
	return ad.Explain(reason, &j.Needs)
}

// Settling returns how many of a job's tasks have ended, with results that are not yet on disk.
func (h *Home) Settling(id model.JobID) (n int) {
	if j := h.jobs[id]; j != nil {
		for _, c := range j.claims {
			n += len(c.attempts) - c.unfinished
		}
	}
	return n
}
