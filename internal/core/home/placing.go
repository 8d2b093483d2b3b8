package home

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/policy"
)

const (
	// minQueues is at how many hosts even a job of one task waits, since it
	// can't know which will be free first.
	minQueues = 3
	// maxQueued is how many of one user's batch jobs wait at one host. The rest
	// wait here, where they cost no renewals.
	maxQueued = 8
)

func (h *Home) reconsider(j *job) {
	j.stale, h.stale = true, true
	h.touch(j)
}

func (h *Home) reconsiderAll() {
	for _, j := range h.ranked {
		j.stale = true
	}
	h.stale = true
}

func (h *Home) advertised(ad model.Ad) {
	delete(h.found, ad.Node)
	h.putAd(ad)
	h.reconsiderAll()
}

func (h *Home) putAd(ad model.Ad) {
	if ad.Down, ad.Ends = false, h.now.Add(ad.Left); ad.Node == h.self {
		h.cluster = ad.Cluster
	}
	old := h.view.Get(ad.Node)
	// Refusals that rested on what the host was no longer hold.
	renewed := old == nil || old.Down || old.Draining || old.Lent != ad.Lent || old.Lend != ad.Lend || old.Closed != ad.Closed || old.Terms != ad.Terms
	h.view.Put(ad)
	for _, j := range h.ranked {
		if s := j.hosts[ad.Node]; s != nil && renewed && s.refusal.Reason != model.Quarantined {
			s.until = 0
		}
		if renewed && j.constrained || j.volatile && j.on(ad.Node) != nil {
			h.evade(j)
		}
	}
}

func (h *Home) vanished(e Vanished) {
	h.unreachable(e.Host)
	if e.ForGood {
		if len(h.onHost[e.Host]) > 0 { // its results and losses have yet to be recorded
			h.formerly[e.Host] = h.Name(e.Host)
		}
		h.view.Forget(e.Host)
		delete(h.learnt.links, e.Host)
	} else {
		h.view.MarkDown(e.Host, e.Name)
	}
	h.reconsiderAll()
}

// unreachable leaves a host where that costs nothing. Claims with tasks get
// their full lease: the host may be fine, and only the way to it broken.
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

// filter says why a believed host shouldn't be asked for a claim right now.
func (h *Home) filter(j *job, ad *model.Ad) model.Reason {
	if j.Gang.Enabled() && h.runs(ad.Node, func(other *job) bool { return other == j }) {
		return model.Beside
	} else if j.Gang.Vacant {
		ad = ad.Yielded()
	}
	if j.diverted(ad) {
		return model.NotChosen
	}
	reason := ad.Refuses(&j.Needs, j.Own(h.self, ad.Node))
	if (j.constrained || model.Via(ad.Name) != "") && (!reason.Lasting() || reason == model.NotLending && len(j.Steering.Clusters) > 0) {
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
	if len(h.onHost) > 0 && h.runs(ad.Node, func(other *job) bool { return other.Avoids(j.Job) }) {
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
	return reason
}

// sending applies the owner's policy on where the node's own work goes.
func (h *Home) sending(j *job, ad *model.Ad) model.Reason {
	switch here := ad.Node == h.self; {
	case h.terms.Send == "" || h.terms.Send == policy.SendBetter:
	case len(j.Needs.On) > 0 || !j.Own(h.self, h.self):
	case h.terms.Send == policy.SendAlways && here, h.terms.Send == policy.SendNever && !here:
		return model.SentAway
	case h.terms.Send == policy.SendBusy && !here && len(j.movers) == 0:
		if own := h.view.Get(h.self); own != nil {
			if now := h.believed(own); now.Refuses(&j.Needs, false) == model.Accepted && h.filter(j, &now) == model.Accepted {
				return model.KeptHome
			}
		}
	}
	return model.Accepted
}

// queued returns a job's claim in a host's queue, and whether the user's
// earlier jobs have taken all the places there.
func (h *Home) queued(j *job, host model.NodeID) (own *claim, behind bool) {
	ahead := 0
	for _, c := range h.onHost[host] {
		switch {
		case !c.open() || !c.waiting():
		case c.job == j:
			own = c
		case c.job.User == j.User && !c.job.Awaited() && c.job.compare(j) <= 0:
			ahead++
		}
	}
	return own, ahead >= maxQueued && !j.Awaited()
}

// queues returns at how many more hosts a job should wait.
func (j *job) queues(short int) int {
	n := max(short, minQueues)
	if j.Gang.Elastic { // a bid costs another group its worker
		n = short
	} else if j.Gang.Enabled() { // or the last few would decide how long it waits
		n += short
	}
	for _, c := range j.claims {
		if c.open() && c.waiting() {
			n--
		}
	}
	return n
}

// place asks for hosts for the first job that could use some. The next job's
// turn comes with the next step, and so sees the claims that this one took.
func (h *Home) place() {
	if !h.stale {
		return
	}
	var shutOut []model.User
	for _, j := range h.ranked {
		if !j.stale || j.placing || j.finished || slices.Contains(shutOut, j.User) {
			continue
		}
		j.stale = false
		short := j.short()
		if short <= 0 || h.search(j, short) {
			continue
		}
		if j.Gang.Enabled() && !h.gathers(j) {
			if j.finished {
				return
			}
			continue
		}
		want, hopeless, full := h.want(j, short, j.mapper != place.Default, place.NeedsFacts(j.mapper))
		switch {
		case j.Gang.Vacant && len(want.Hosts) == 0:
			h.settleGrant(j)
		case hopeless && j.Attached && !h.hopeful(j) && !h.awaitsPilot(j):
			h.turnAway(j)
			return
		case full: // for this user's later jobs too
			shutOut = append(shutOut, j.User)
		case len(want.Hosts) > 0:
			j.placing = true
			h.emit(Place{j.Job, h.request(j, want, 0)})
			return
		}
	}
	h.stale = false
}

// placed carries out a mapper's choices, as far as they still hold.
func (h *Home) placed(e Placed) {
	j := h.jobs[e.Job]
	if j == nil || j.finished {
		return
	}
	j.placing, h.stale = false, true
	if e.Failure != "" {
		h.fail(j, e.Failure)
		return
	}
	if j.mapper != place.Default {
		j.mapped = append([]place.Choice{}, e.Hosts...)
		for _, c := range j.claims {
			if c.open() && c.waiting() && !j.chose(c.host) {
				h.close(c)
			}
		}
	}
	if j.Gang.Vacant {
		h.reserve(j, e.Hosts)
		return
	}
	short := place.Walk(e.Hosts, j.short(), func(node model.NodeID) bool { return h.ask(j, node, false) })
	if j.Gang.Elastic {
		e.Hosts = h.cheapestFirst(e.Hosts)
	}
	for _, choice := range e.Hosts {
		if short <= 0 || j.queues(short) <= 0 {
			break
		}
		h.ask(j, choice.Node, true)
	}
}

func (j *job) chose(host model.NodeID) bool {
	return j.mapped == nil || slices.ContainsFunc(j.mapped, func(c place.Choice) bool { return c.Node == host })
}

// ask asks a host for a claim, or with wait for a place in its queue, unless a
// filter says no. So no mapper can place against a constraint.
func (h *Home) ask(j *job, node model.NodeID, wait bool) (asked bool) {
	known := h.view.Get(node)
	if known == nil {
		return false
	}
	ad := h.believed(known)
	reason := h.filter(j, &ad)
	if own, behind := h.queued(j, node); own != nil || behind || reason != model.Accepted && (!wait || !reason.Crowded()) {
		return false
	}
	spec := j.On(ad.Platform)
	if j.Service.Wanted != (model.Resources{}) && !wait {
		spec = new(*spec)
		spec.Needs, _ = j.widest(&ad, j.Own(h.self, node))
	}
	if h.open(j, spec, &ad, wait); j.Needs.Overflow && !wait {
		h.reconsider(j) // that may have been the last room that kept it from pilots
	}
	return true
}

func (h *Home) open(j *job, spec *model.Job, ad *model.Ad, wait bool) *claim {
	h.turn++
	spec = spec.In(model.Via(ad.Name))
	return h.add(&claim{
		id: model.ClaimID{Home: h.self, Serial: h.serial.Next()}, host: ad.Node, job: j, size: ad.Size(&spec.Needs),
		ask: model.Ask{Job: spec, Believed: h.view.Get(ad.Node).Without(h.self).Busy(), Wait: wait, Ticket: j.ticket},
	})
}

// fail ends a job that can't be placed.
func (h *Home) fail(j *job, why string) {
	if j.Attached && !j.finished {
		h.emit(Answer{Job: j.ID, Outcome: model.Outcome{Ending: model.Faulted, Code: model.CodeLull, Text: why}})
	}
	h.finish(j, model.Failed, why)
}

// turnAway fails a run that no known host could ever meet.
func (h *Home) turnAway(j *job) {
	why := h.why(j)
	if j.Gang.Least > 1 {
		why.Hosts = slices.DeleteFunc(why.Hosts, func(r model.HostReason) bool { return !r.Reason.Lasting() })
		if len(why.Hosts) == 0 {
			h.fail(j, why.Summary+"; ask for fewer --nodes, or add some with `lull invite`")
		} else {
			h.refuse(j, why.Summary+": ", why)
		}
		return
	}
	h.refuse(j, "no host can run this: ", why)
}

func (h *Home) refuse(j *job, lead string, why model.Why) {
	outcome := model.Outcome{Ending: model.Faulted, Code: model.CodeLull, Text: lead + why.Line()}
	if slices.ContainsFunc(why.Hosts, func(r model.HostReason) bool { return r.Reason == model.NoProgram }) {
		outcome.Code, outcome.Text = model.CodeNotFound, j.Workspace.Program+": command not found: "+why.Line()
		if j.Gang.From != "" {
			outcome.Text += "; the grant is over"
		}
	}
	h.emit(Answer{Job: j.ID, Outcome: outcome})
	h.finish(j, model.Failed, "")
}
