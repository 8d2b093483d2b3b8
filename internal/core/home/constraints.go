package home

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/rule"
)

// steering is a job's model.Steering, made ready for use.
type steering struct {
	constrained   bool // it has some constraint beyond its Needs
	require, rank *rule.Expr
	volatile      bool  // require reads what changes by itself
	private       bool  // require reads what the job's outline lacks, so managers don't get it
	ruleErr       error // from compiling require or rank
	seen          *rule.Job

	shares   map[model.NodeID]float64 // of its input, that hosts have
	sharesOf int                      // the version of what was learnt then

	mapper   string
	mapped   []place.Choice                 // the latest answer, unless the mapper is the default
	partners map[model.JobID][]model.NodeID // where the jobs that it goes with ran, once they have ended
}

func steeringOf(spec *model.Job) (s steering) {
	how := &spec.Steering
	s.constrained = how.Require != "" || len(how.Clusters)+len(how.NotClusters)+len(how.With)+len(how.Programs) > 0
	if s.mapper = how.Mapper; s.mapper == "" {
		s.mapper = place.Default
	}
	if how.Require != "" {
		s.require, s.ruleErr = rule.Condition(how.Require)
		s.volatile = s.ruleErr == nil && s.require.Volatile()
		s.private = s.ruleErr == nil && s.require.Private()
	}
	if how.Rank != "" && s.ruleErr == nil {
		s.rank, s.ruleErr = rule.Number(how.Rank)
	}
	return s
}

// facts returns the job as expressions and mappers see it.
func (j *job) facts() *rule.Job {
	if j.seen == nil {
		j.seen = new(rule.JobOf(j.Job))
	}
	return j.seen
}

// hostFacts returns a believed host as a job's expressions and mapper see it.
func (h *Home) hostFacts(j *job, ad *model.Ad) *rule.Host {
	host := rule.HostOf(ad)
	host.Learn(h.learnt.links[ad.Node], h.learnt.shares(j)[ad.Node], ad.Node == h.self)
	return &host
}

// constrain says which of a job's own constraints a believed host fails.
func (h *Home) constrain(j *job, ad *model.Ad) model.Refusal {
	if pool := model.Via(ad.Name); !j.Steering.Allows(pool) {
		return model.NotAllowed(pool)
	}
	if ad.CopyOnly || model.Via(ad.Name) != "" {
		if refusal := h.copyWontDo(j, ad); refusal.Reason != model.Accepted {
			return refusal
		}
	}
	// Unless the user has named it, and so knows what can reach it.
	if ad.OutboundOnly && j.Gang.Elastic && ad.Node != h.self && len(j.Needs.On) == 0 {
		return model.Refusal{Reason: model.Excluded, Text: "can only call out, and an elastic group's workers are called at their hosts' addresses"}
	}
	if !j.constrained || ad.Down && ad.Platform == "" { // never heard from: it might do
		return model.Refusal{}
	}
	how := &j.Steering
	excluded := func(format string, args ...any) model.Refusal {
		return model.Refusal{Reason: model.Excluded, Text: fmt.Sprintf(format, args...)}
	}
	if refusal := how.Excludes(ad.Cluster, ad.Platform); refusal.Reason != model.Accepted {
		return refusal
	}
	if j.require != nil {
		job := *j.facts()
		job.Local = ad.Node == h.self
		if met, err := j.require.True(h.learnt.guess(h.hostFacts(j, ad)), &job); !met || err != nil {
			refusal := model.Refusal{Reason: model.Excluded, Text: "does not meet --require"}
			if err != nil {
				refusal.Text += fmt.Sprintf(" (%v)", err)
			}
			if j.volatile {
				refusal.Reason = model.Unmet
			}
			return refusal
		}
	}
	for _, id := range how.With {
		hosts, ended := j.partners[id]
		if ended && !slices.Contains(hosts, ad.Node) {
			return excluded("is not where job %s ran", id)
		} else if !ended && !h.runs(ad.Node, func(other *job) bool { return other.ID == id }) {
			return model.Refusal{Reason: model.Alone, Text: fmt.Sprintf("is not running job %s, which this one goes with", id)}
		}
	}
	return model.Refusal{}
}

// runs reports whether a host has, or is being given, a task of some job that which picks.
func (h *Home) runs(host model.NodeID, which func(*job) bool) bool {
	for _, c := range h.onHost[host] {
		if c.holds() && which(c.job) {
			return true
		}
	}
	return false
}

// rankOf puts a host on which the expression fails below all others.
func (h *Home) rankOf(j *job, host *rule.Host) float64 {
	job := *j.facts()
	job.Local = host.Local
	rank, err := j.rank.Value(h.learnt.guess(host), &job)
	if err != nil {
		return place.Unranked
	}
	return rank
}

// misplaced reports whether a claim's host has stopped meeting its job's
// constraints. Load that the job makes itself is no reason to leave.
func (h *Home) misplaced(c *claim) bool {
	known := h.view.Get(c.host)
	if known == nil || !c.job.constrained {
		return false
	}
	reason := h.constrain(c.job, known).Reason
	return reason == model.Excluded || reason == model.Alone && slices.ContainsFunc(h.view.Ads(), func(ad model.Ad) bool {
		return h.constrain(c.job, &ad).Reason == model.Accepted
	})
}

// lapsed reports whether a claim's host fails a requirement that changes by itself, such as one on load. The
// running task may be the cause, so it stays; the next one is placed afresh.
func (h *Home) lapsed(c *claim) bool {
	known := h.view.Get(c.host)
	if known == nil || !c.job.volatile || c.job.Gang.Enabled() {
		return false
	}
	ad := *known
	ad.Load = known.Without(h.self)
	return h.constrain(c.job, &ad).Reason == model.Unmet
}

// closeUnsuitable lets no more tasks start in the claims whose hosts no longer suit a job.
func (h *Home) closeUnsuitable(j *job) {
	for _, c := range j.claims {
		if c.open() && (h.misplaced(c) || h.lapsed(c)) {
			h.close(c)
			h.reconsider(j)
		}
	}
}

// updateFacts takes the facts that a claim's tasks have changed since its last report.
func (h *Home) updateFacts(c *claim, reported map[string]string) {
	j := c.job
	if len(reported) == 0 || maps.Equal(reported, c.facts) {
		return
	}
	facts := map[string]string{}
	maps.Copy(facts, j.Facts)
	for _, name := range slices.Sorted(maps.Keys(reported)) {
		_, has := facts[name]
		if old, told := c.facts[name]; (!told || old != reported[name]) && (has || len(facts) < model.MaxFacts) {
			facts[name] = reported[name]
		}
	}
	c.facts = reported
	if maps.Equal(facts, j.Facts) {
		return
	}
	restated := *j.Job
	restated.Facts, j.Job, j.seen = facts, &restated, nil
	h.closeUnsuitable(j)
	if !j.Attached {
		h.emit(SaveFacts{j.ID, facts})
	}
	h.reconsider(j)
}

// Follows reports whether some job goes with that one.
func (h *Home) Follows(id model.JobID) bool {
	return slices.ContainsFunc(h.observers, func(j *job) bool { return slices.Contains(j.Steering.With, id) })
}

func (h *Home) partnerEnded(e Ended) {
	for _, j := range slices.Clone(h.observers) {
		if !slices.Contains(j.Steering.With, e.Job) {
			continue
		}
		if j.partners == nil {
			j.partners = map[model.JobID][]model.NodeID{}
		}
		j.partners[e.Job] = e.Hosts
		h.reconsider(j)
		if len(e.Hosts) == 0 {
			h.fail(j, fmt.Sprintf("job %s, which it was to run together with, never ran", e.Job))
		}
	}
}
