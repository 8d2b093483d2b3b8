package home

import (
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/core/rule"
)

// This file decides what a node learns of a job. A host that the job may run on is
// sent all of it with the request for a claim, and most of it with a probe. Managers,
// which may be any node, get its outline. Every other host gets nothing.

// Outline returns all that a node may learn of a job that might not be allowed there:
// who asks, how large it is, and which hosts would do. A new field of Job stays private
// unless it is added here. Expressions' fields that are kept here are tagged in rule.Job.
func Outline(j *model.Job) *model.Job {
	needs, gang, how := &j.Needs, &j.Gang, &j.Steering
	outline := &model.Job{
		User: j.User, HandedBy: j.HandedBy, HandedGroups: j.HandedGroups, Home: j.Home, Relays: j.Relays,
		Priority: j.Priority, Attached: j.Attached, Tasks: j.Tasks,
		Needs: model.Needs{
			CPUs: needs.CPUs, Memory: needs.Memory, GPUs: needs.GPUs, Platform: needs.Platform, On: needs.On, NotOn: needs.NotOn,
			Exclusive: needs.Exclusive, Whole: needs.Whole, Role: needs.Role, Overflow: needs.Overflow,
		},
		Gang:      model.Gang{Least: gang.Least, Most: gang.Most, Elastic: gang.Elastic, Vacant: gang.Vacant, Ranks: gang.Ranks},
		Command:   model.Command{Time: j.Command.Time},
		Workspace: model.Workspace{InputBytes: j.Workspace.InputBytes},
		Steering:  model.Steering{Clusters: how.Clusters, NotClusters: how.NotClusters},
	}
	// The text of a requirement on the job's facts or name would give those away.
	if require, err := rule.Condition(how.Require); err == nil && !require.Private() {
		outline.Steering.Require = how.Require
	}
	if len(how.Programs) > 0 {
		outline.Steering.Programs = map[string]string{}
		for platform := range how.Programs {
			outline.Steering.Programs[platform] = "some program"
		}
	}
	return outline
}

// Prober returns a function that gives what to send a host when asking about a job, or
// nil if the job may not run there. It goes by the view as it is at each call.
func (h *Home) Prober(spec *model.Job) func(host model.NodeID) *model.Job {
	j, _ := h.described(spec)
	return func(host model.NodeID) *model.Job {
		ad := h.view.Get(host)
		if ad == nil || !h.permits(j, ad) {
			return nil
		}
		// Most hosts that are asked never run the job, and none needs its secrets to answer.
		probe := *spec.On(ad.Platform).In(model.Via(ad.Name))
		probe.Command.Script, probe.Command.Condor, probe.Workspace.Outline = nil, "", nil
		probe.Command.Env = slices.DeleteFunc(slices.Clone(probe.Command.Env), func(pair string) bool { return !strings.HasPrefix(pair, "PATH=") })
		return &probe
	}
}

// MayCopy reports whether a node may have all of a job, as its standby: if the job could run there, or its user trusts that node.
func (h *Home) MayCopy(spec *model.Job, node model.NodeID, trusted bool) bool {
	j, _ := h.described(spec)
	ad := h.view.Get(node)
	return ad != nil && (trusted && h.terms.Send != policy.SendNever || h.permits(j, ad))
}

// permits reports whether a job may run on a host, given room.
func (h *Home) permits(j *job, known *model.Ad) bool {
	ad := h.believed(known)
	if listed := j.Steering.Order; len(listed) > 0 && !slices.Contains(listed, ad.Name) {
		return false
	}
	return !ad.Down && !ad.Refuses(&j.Needs, j.Own(h.self, ad.Node)).Lasting() &&
		h.constrain(j, &ad).Reason == model.Accepted && !h.sending(j, &ad).Lasting()
}

// neverAsked reports whether a host's certificate shows that it can't have had a claim for
// a job. If it reports one all the same, adopting that would send it the job's items.
func (h *Home) neverAsked(j *job, host model.NodeID) bool {
	ad := h.view.Get(host)
	if ad == nil || ad.Cluster == "" {
		return false
	}
	return ad.Refuses(&j.Needs, false) == model.NotChosen || j.Steering.Excludes(ad.Cluster, "").Reason != model.Accepted
}
