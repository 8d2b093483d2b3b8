package home

import (
	"cmp"
	"math"
	"path"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

// want lists a job's candidates among the believed ads: every one, or only those that are worth asking
// now. It is hopeless if no host could ever do, and full if no host takes any
// more of this user's jobs.
func (h *Home) want(j *job, ads []model.Ad, claims int, every, facts bool) (w place.Want, hopeless, full bool) {
	w = place.Want{ID: j.ID, Claims: claims, Tasks: j.Tasks - j.succeeded - j.failed}
	hopeless, full = true, !j.Awaited()
	queues := j.queues(claims)
	someCutOff := false
	for i := range ads {
		ad := &ads[i]
		someCutOff = someCutOff || ad.NoPrivate
		reason := h.filter(j, ad)
		if hopeless = hopeless && reason.Lasting(); !full && !every && reason != model.Accepted && queues <= 0 {
			continue
		}
		own, behind := h.queued(j, ad, reason)
		full = full && (behind || ad.Down || ad.Lend == model.LendNever)
		if queued := own != nil || behind; reason == model.Accepted && !queued {
			w.Hosts = append(w.Hosts, h.candidate(j, ad, ad.Room(&j.Needs, j.Own(h.self, ad.Node)), facts))
		} else if (reason == model.Accepted || reason.Crowded()) && (every && (own == nil || !j.gathering()) || !queued && queues > 0) {
			w.Hosts = append(w.Hosts, h.candidate(j, ad, 0, facts))
		}
	}
	if h.horizon.Blind {
		for i := range w.Hosts {
			if host := &w.Hosts[i]; host.Distance == 0 && h.loadIsStale(host.Node) {
				host.Room = 0
			}
		}
	}
	if someCutOff {
		h.passOverCutOff(j, w.Hosts)
	}
	if shares, priority := h.learnt.shares(j), h.learnt.priority[j.User]; len(shares)+len(priority) > 0 {
		for i := range w.Hosts {
			host := &w.Hosts[i]
			host.Cached, host.Priority = shares[host.Node], priority[host.Node]
		}
	}
	if j.Needs.Exclusive {
		for i := range w.Hosts {
			// Ranks in lock step gain nothing from a host's other cores.
			host := &w.Hosts[i]
			host.Free = min(host.Free, float64(host.CPUs))
		}
	}
	if facts {
		w.Facts, w.Runtime = j.facts(), j.Command.Time
		if runtime, err := model.ParseDuration(j.Facts["runtime"]); err == nil {
			w.Runtime = runtime
		}
		for _, c := range j.claims {
			if c.holds() {
				w.On = append(w.On, c.host)
			}
		}
	}
	return w, hopeless, full
}

// passOverCutOff leaves no room at the hosts that would run a job offline for lack of a private network, while another has some.
func (h *Home) passOverCutOff(j *job, hosts []place.Host) {
	cutOff := func(host place.Host) bool {
		ad := h.view.Get(host.Node)
		return ad.Network == model.PrivateNetwork && ad.NetworkFor(j.Job, j.Own(h.self, host.Node)) == model.NoNetwork
	}
	if j.Workspace.Offline || !slices.ContainsFunc(hosts, func(host place.Host) bool { return host.Room > 0 && !cutOff(host) }) {
		return
	}
	for i := range hosts {
		if cutOff(hosts[i]) {
			hosts[i].Room = 0
		}
	}
}

func (h *Home) candidate(j *job, ad *model.Ad, room int, facts bool) place.Host {
	host := place.Host{Node: ad.Node, Name: ad.Name, Power: ad.Power, Free: ad.FreeCPUs(), CPUs: ad.Size(&j.Needs).CPUs, Room: room}
	if room == 0 {
		host.FreeIn = model.Countdown(ad.FreeIn(&j.Needs), h.now.Sub(ad.Heard))
		if ad.Reserved && host.FreeIn == 0 { // the room that it has is another's
			host.FreeIn = ad.Opening.After(h.now.Sub(ad.Heard)).Expected
		}
	}
	if ad.Cluster != h.cluster {
		host.Distance = model.Distance(h.cluster, h.terms.Order, ad.Cluster)
	}
	if j.rank == nil && j.Service.Wanted != (model.Resources{}) {
		_, host.Rank = j.widest(ad, j.Own(h.self, ad.Node))
	}
	if !facts && j.rank == nil {
		return host
	}
	host.Facts = h.hostFacts(j, ad)
	if j.rank != nil {
		host.Rank = h.rankOf(j, host.Facts)
	}
	empty := *ad
	empty.Claimed = model.Resources{}
	host.Capacity = empty.Room(&j.Needs, j.Own(h.self, ad.Node))
	for _, c := range h.onHost[ad.Node] {
		if c.job == j && c.holds() {
			host.Held++
		}
	}
	return host
}

// request narrows a want to the nearest cluster that has room, and then widens it
// by that many levels.
func (h *Home) request(j *job, want place.Want, wider int) *place.Request {
	r := &place.Request{
		Home: h.self, Turn: h.turn, Weights: h.terms.Weights, Scope: "/", Widest: true, Crowded: !j.Awaited() && h.gangWaitedAt != 0 && h.now.Sub(h.gangWaitedAt) < crowding,
		Caller: place.Caller{User: j.User.Name, Owner: cmp.Or(j.HandedBy, j.User.Owner), Node: j.Home.Name, Groups: j.Home.Groups},
	}
	if j.HandedBy != "" {
		r.Caller.Groups = j.HandedGroups
	}
	if c := j.caller; c != nil && j.callers > 0 {
		r.Caller = place.Caller{User: c.User, Owner: c.Owner, Node: c.Name, Groups: c.Groups, Hints: c.Hints}
	}
	// A rank is the user's own idea of what is near, and a list is complete as it is.
	if h.cluster != "" && j.rank == nil && len(j.Steering.Order) == 0 {
		if reach, narrowed := reach(want.Hosts, wider); narrowed {
			r.Widest, want.Hosts = false, slices.DeleteFunc(slices.Clone(want.Hosts), func(host place.Host) bool { return host.Distance > reach })
		}
		r.Scope = h.cluster
		for i := range want.Hosts {
			for want.Hosts[i].Distance > 0 && r.Scope != "/" && !model.Within(h.view.Get(want.Hosts[i].Node).Cluster, r.Scope) {
				r.Scope = path.Dir(r.Scope)
			}
		}
	}
	r.Wants = []place.Want{want}
	return r
}

// reach returns the least distance at which some host has room, widened by that many levels. narrowed says that
// there are hosts beyond it.
func reach(hosts []place.Host, wider int) (distance int, narrowed bool) {
	var distances []int
	least := math.MaxInt
	for i := range hosts {
		if d := hosts[i].Distance; !slices.Contains(distances, d) {
			distances = append(distances, d)
		}
		if hosts[i].Room > 0 {
			least = min(least, hosts[i].Distance)
		}
	}
	slices.Sort(distances)
	if i := slices.Index(distances, least); i >= 0 && wider < len(distances)-1-i {
		return distances[i+wider], true
	}
	return 0, false
}

// described returns the job with that spec, which the home need not have.
func (h *Home) described(spec *model.Job) (j *job, claims int) {
	if j = h.jobs[spec.ID]; j == nil {
		j = newJob(spec)
	}
	return j, max(j.short(), 1)
}

// Request returns what a job's mapper would be asked now, with the scope that many levels wider.
func (h *Home) Request(spec *model.Job, wider int) *place.Request {
	j, claims := h.described(spec)
	want, _, _ := h.want(j, h.Ads(), claims, true, true)
	return h.request(j, want, wider)
}

// Want describes another job of a graph.
func (h *Home) Want(spec *model.Job) place.Want { return h.Request(spec, math.MaxInt).Wants[0] }

// Refusals says why each host that isn't taking a job's claims isn't.
func (h *Home) Refusals(spec *model.Job) map[model.NodeID]model.Refusal {
	j, _ := h.described(spec)
	refusals := map[model.NodeID]model.Refusal{}
	for _, ad := range h.view.Ads() {
		if refusal := h.refusal(j, &ad); refusal.Reason != model.Accepted && refusal.Reason != model.NotMapped {
			refusals[ad.Node] = refusal
		}
	}
	return refusals
}
