package home

import (
	"github.com/lullpool/lull/internal/core/model"
)

func (h *Home) advertised(ad model.Ad) {
	delete(h.found, ad.Node)
	h.putAd(ad)
	h.reconsiderAll()
}

func (h *Home) putAd(ad model.Ad) {
	ad.Down, ad.Ends, ad.Heard = false, h.now.Add(ad.Left), h.now
	if ad.Node == h.self {
		h.cluster = ad.Cluster
	}
	old := h.view.Get(ad.Node)
	// The host has changed, so forget its earlier refusals and ask it again.
	renewed := old == nil || old.Down || old.Draining || old.Lent != ad.Lent || old.Lend != ad.Lend || old.Closed != ad.Closed || old.Terms != ad.Terms
	h.view.Put(ad)
	concerned := h.observers
	if renewed {
		concerned = h.ranked
	}
	for _, j := range concerned {
		if s := j.hosts[ad.Node]; s != nil && renewed && s.refusal.Reason != model.Quarantined {
			s.until = 0
		}
		if renewed && j.constrained || j.volatile && j.on(ad.Node) != nil {
			h.closeUnsuitable(j)
		}
	}
}

func (h *Home) vanished(e Vanished) {
	h.unreachable(e.Host)
	if e.ForGood {
		if len(h.onHost[e.Host]) > 0 { // its results and losses have yet to be recorded
			h.keepName(e.Host)
		}
		h.view.Forget(e.Host)
		delete(h.learnt.links, e.Host)
		for _, priorities := range h.learnt.priority {
			delete(priorities, e.Host)
		}
	} else {
		delete(h.found, e.Host)
		h.view.MarkDown(e.Host, e.Name)
	}
	h.reconsiderAll()
}

// unreachable gives up the claims on a host that have no tasks. Those with tasks get their full lease: the host
// may be fine, and only the way to it broken.
func (h *Home) unreachable(host model.NodeID) {
	for _, c := range h.onHost[host] {
		if c.open() && c.unfinished == 0 {
			h.giveUp(c)
		}
	}
}

// believed returns a host's ad with this home's claims as they are now.
func (h *Home) believed(ad *model.Ad) model.Ad {
	now := *ad
	now.Load = ad.Without(h.self)
	for _, c := range h.onHost[ad.Node] {
		if c.holds() {
			now.Claimed = now.Claimed.Plus(c.size)
		}
	}
	return now
}
