package home

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
)

// filter says why a believed host shouldn't be asked for a claim right now.
func (h *Home) filter(j *job, ad *model.Ad) model.Reason {
	if j.Gang.Enabled() && slices.ContainsFunc(j.claims, func(c *claim) bool { return c.host == ad.Node && c.holds() }) {
		return model.Beside
	} else if j.Gang.Vacant {
		ad = ad.Yielded()
	}
	if j.diverted(ad) {
		return model.NotChosen
	}
	reason := ad.Refuses(&j.Needs, j.Own(h.self, ad.Node))
	if (j.constrained || ad.CopyOnly || ad.OutboundOnly || model.Via(ad.Name) != "") && (!reason.Lasting() || reason == model.NotLending && len(j.Steering.Clusters) > 0) {
		if unmet := h.constrain(j, ad).Reason; unmet != model.Accepted {
			return unmet
		}
	}
	if reason != model.Accepted && !reason.Crowded() {
		return reason
	}
	if ad.Temporary {
		if spared := h.sparesPilot(j, ad); spared != model.Accepted {
			return spared
		}
	}
	if (h.apart || len(j.Needs.Apart) > 0) && h.runs(ad.Node, func(other *job) bool { return other.Avoids(j.Job) }) {
		return model.Apart
	}
	if sending := h.sending(j, ad); sending != model.Accepted {
		return sending
	}
	if len(j.movers) > 0 && j.waiting() == 0 && !slices.ContainsFunc(j.movers, func(a *attempt) bool { return a.suitedBy(ad) }) {
		return model.NoBetter
	}
	if s := j.hosts[ad.Node]; s != nil && h.now < s.until {
		j.dueAt = min(j.dueAt, s.until)
		if !s.refusal.Reason.Crowded() || reason == model.Accepted {
			reason = s.refusal.Reason
		}
		if !reason.Crowded() {
			return reason
		}
	}
	if j.Gang.Elastic && reason != model.Accepted && j.outbid(ad) {
		return model.Outbid
	}
	if j.fresh == 0 && len(j.ready) > 0 && j.suiting(ad.Node, j.Needs.Memory, true, h.now) < 0 {
		return model.FailedHere
	}
	if reason == model.Accepted && !h.fitsGap(j, ad) {
		return model.Full
	}
	return reason
}

// sending applies the owner's policy on where the node's own work goes.
func (h *Home) sending(j *job, ad *model.Ad) model.Reason {
	switch {
	case h.sentAway(j, ad):
		return model.SentAway
	case h.terms.Send == policy.SendBusy && h.obeysSend(j) && ad.Node != h.self && len(j.movers) == 0:
		if own := h.view.Get(h.self); own != nil {
			if now := h.believed(own); now.Refuses(&j.Needs, false) == model.Accepted && h.filter(j, &now) == model.Accepted {
				return model.KeptHome
			}
		}
	}
	return model.Accepted
}

// sentAway reports whether that policy rules a host out for good.
func (h *Home) sentAway(j *job, ad *model.Ad) bool {
	here := ad.Node == h.self
	return (h.terms.Send == policy.SendAlways && here || h.terms.Send == policy.SendNever && !here) && h.obeysSend(j)
}

func (h *Home) obeysSend(j *job) bool { return len(j.Needs.On) == 0 && j.Own(h.self, h.self) }
