package home

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

// A grant is a job of vacant claims. It takes what there is at once, and waits only for spare workers to leave.

// grantShort returns how many more hosts a grant could use, once those that it has asked have answered.
func (j *job) grantShort() int {
	if j.expires != 0 || slices.ContainsFunc(j.claims, func(c *claim) bool { return c.open() && c.phase != model.Ready }) ||
		j.Gang.Power > 0 && j.granted() >= j.Gang.Power {
		return 0
	}
	return j.Gang.Most - j.count((*claim).open)
}

func (j *job) granted() (power float64) {
	for _, c := range j.pick((*claim).open) {
		power += c.power
	}
	return power
}

// reserve asks a mapper's choices for as much as a grant still lacks.
func (h *Home) reserve(j *job, choices []place.Choice) {
	var ads []model.Ad
	for _, choice := range choices {
		if known := h.view.Get(choice.Node); known != nil {
			ads = append(ads, h.believed(known))
		}
	}
	slices.SortStableFunc(ads, func(a, b model.Ad) int { return a.Yields.Workers - b.Yields.Workers })
	if j.Needs.Exclusive && j.rank == nil && j.mapper == place.Default {
		slices.SortStableFunc(ads, func(a, b model.Ad) int { return cmp.Compare(b.Power, a.Power) })
	}
	asked, hosts := false, j.grantShort()
	for i := range ads {
		ad, lacking := &ads[i], j.Gang.Power-j.granted()
		if hosts <= 0 || j.Gang.Power > 0 && lacking <= 0 {
			break
		}
		if h.filter(j, ad) != model.Accepted || j.on(ad.Node) != nil {
			continue
		}
		one := j.Needs
		one.Exclusive, one.Role = false, model.Ordinary
		each, ranks := ad.Power*float64(ad.Size(&one).CPUs), min(ad.Yielded().Room(&one, j.Own(h.self, ad.Node)), model.MaxRanks)
		if ranks < j.Gang.Ranks || each == 0 {
			h.hold(j, ad.Node, model.Refusal{Reason: model.Excluded, Text: fmt.Sprintf("has room for only %s, not %d", model.Count(ranks, "task"), max(j.Gang.Ranks, 1))})
			continue
		}
		ranks = cmp.Or(j.Gang.Ranks, ranks)
		if j.Gang.Power > 0 && j.Gang.Ranks == 0 {
			ranks = int(min(float64(ranks), math.Ceil(lacking/each)))
		}
		if j.Gang.Power > 0 && j.Needs.Exclusive && j.slowedBy(each, ranks) {
			h.hold(j, ad.Node, model.Refusal{Reason: model.Excluded, Text: "is so slow that a program in lock step is faster without it"})
			continue
		}
		c := h.askSlot(j, ad, ranks)
		c.power, hosts, asked = each*float64(ranks), hosts-1, true
	}
	if !asked {
		h.settleGrant(j)
	}
}

// slowedBy reports whether ranks in lock step, which all go at the pace of the slowest,
// would do less with that many more of that power.
func (j *job) slowedBy(each float64, more int) bool {
	ranks, slowest := 0, math.Inf(1)
	for _, c := range j.pick((*claim).open) {
		ranks, slowest = ranks+c.ranks, min(slowest, c.power/float64(c.ranks))
	}
	return ranks > 0 && float64(ranks+more)*min(slowest, each) <= float64(ranks)*slowest
}

// askSlot asks a host for a claim for that many ranks.
func (h *Home) askSlot(j *job, ad *model.Ad, ranks int) *claim {
	spec := *j.On(ad.Platform)
	spec.Needs = spec.Needs.Times(ranks)
	c := h.open(j, &spec, ad, j.Gang.Vacant && ad.Yields.Workers > 0)
	c.ranks = ranks
	return c
}

func (h *Home) settleGrant(j *job) {
	if j.expires != 0 || slices.ContainsFunc(j.claims, func(c *claim) bool { return c.open() && c.phase != model.Ready }) {
		return
	}
	j.expires = h.now.Add(j.Gang.TTL)
	j.dueAt = min(j.dueAt, j.expires)
	e := Granted{Job: j.ID, Why: h.why(j)}
	for i, r := range e.Why.Hosts {
		if r.Reason == model.Full {
			e.Why.Hosts[i].Refusal = h.reservedBy(j, r)
		}
	}
	e.Why.Hosts = slices.DeleteFunc(e.Why.Hosts, func(r model.HostReason) bool { return r.Reason == model.Beside || r.Reason == model.Accepted })
	for _, c := range j.pick((*claim).open) {
		e.Slots = append(e.Slots, model.Slot{Node: c.host, Name: h.Name(c.host), Ranks: c.ranks, Power: c.power})
	}
	j.slots = e.Slots
	h.emit(e)
	h.touch(j)
}

// reservedBy names the user's own grant, if that is what fills a host.
func (h *Home) reservedBy(j *job, r model.HostReason) model.Refusal {
	for _, other := range h.ranked {
		if other != j && other.User == j.User && slices.ContainsFunc(other.slots, func(s model.Slot) bool { return s.Name == r.Host && other.on(s.Node) != nil }) {
			return model.ReservedBy(other.ID)
		}
	}
	return r.Refusal
}

// tendGrant answers a grant once it has all its hosts, and ends it when it is over.
func (h *Home) tendGrant(j *job) {
	for _, slot := range j.slots {
		if leaseID, ad := j.regain[slot.Node], h.view.Get(slot.Node); leaseID != 0 && ad != nil && !ad.Down && ad.Lend != model.LendNever {
			c := h.askSlot(j, ad, slot.Ranks)
			c.power, c.ask.Succeeds = slot.Power, leaseID
			delete(j.regain, slot.Node)
		}
	}
	switch {
	case j.expires == 0 && j.grantShort() <= 0:
		h.settleGrant(j)
	case j.expires == 0:
	case j.filler == nil && h.now >= j.expires, j.count((*claim).open)+len(j.regain) == 0, j.filler != nil && j.filler.finished:
		h.finish(j, model.Cancelled, "")
	case len(j.regain) > 0:
		j.dueAt = h.now
	case j.filler == nil:
		j.dueAt = min(j.dueAt, j.expires)
	}
}

// Redeem checks the slots that a user wants of a grant. It returns them with their
// nodes, and what one rank needs.
func (h *Home) Redeem(id model.JobID, wanted []model.Slot) (slots []model.Slot, needs model.Needs, err error) {
	j := h.jobs[id]
	if j == nil || !j.Gang.Vacant || j.filler != nil {
		return nil, needs, errors.New("the grant is over")
	}
	for _, want := range wanted {
		named := func(s model.Slot) bool { return s.Name == want.Name }
		i := slices.IndexFunc(j.slots, named)
		switch {
		case i < 0:
			return nil, needs, fmt.Errorf("the grant has been enlarged: it has no host %q; hosts may only be dropped", want.Name)
		case slices.ContainsFunc(slots, named):
			return nil, needs, fmt.Errorf("the grant has been enlarged: it lists %s twice; give each host once", want.Name)
		case want.Ranks > j.slots[i].Ranks:
			return nil, needs, fmt.Errorf("the grant has been enlarged: %s holds room for %s, not %d; lower it, or ask for a new grant",
				want.Name, model.Count(j.slots[i].Ranks, "task"), want.Ranks)
		case want.Power > j.slots[i].Power+1: // it is printed rounded
			return nil, needs, fmt.Errorf("the grant has been enlarged: %s gave a power of %.1f, not %.1f; change only \"tasks\"", want.Name, j.slots[i].Power, want.Power)
		case want.Ranks < 1:
			return nil, needs, fmt.Errorf("%s has no tasks; drop it from the grant", want.Name)
		case j.on(j.slots[i].Node) == nil:
			return nil, needs, fmt.Errorf("the grant has lost %s, which %s; drop it from the file, or ask for a new grant",
				want.Name, cmp.Or(j.standing(j.slots[i].Node).refusal.Text, "lost touch"))
		}
		want.Node = j.slots[i].Node
		slots = append(slots, want)
	}
	return slots, j.Needs, nil
}

// Grant returns what must be stored of a grant that can still be used, or nil. settled says that all its hosts have answered.
func (h *Home) Grant(id model.JobID) (g *HeldGrant, settled bool) {
	j := h.jobs[id]
	if h.Left(id) == 0 {
		return nil, true
	}
	g = &HeldGrant{Slots: j.slots, Leases: map[model.NodeID]model.Serial{}, Left: h.Left(id)}
	maps.Copy(g.Leases, j.regain)
	for _, c := range j.pick((*claim).open) {
		g.Leases[c.host] = cmp.Or(c.leaseID, c.ask.Succeeds)
	}
	return g, len(j.regain) == 0 && j.count(func(c *claim) bool { return c.open() && c.phase != model.Ready }) == 0
}

// Left returns how much longer a grant lasts, or 0.
func (h *Home) Left(id model.JobID) time.Duration {
	if j := h.jobs[id]; j != nil && j.Gang.Vacant && j.filler == nil {
		return max(j.expires.Sub(h.now), 0)
	}
	return 0
}

// on returns a job's open claim on a host, or nil.
func (j *job) on(host model.NodeID) *claim {
	if i := slices.IndexFunc(j.claims, func(c *claim) bool { return c.host == host && c.open() }); i >= 0 {
		return j.claims[i]
	}
	return nil
}

// fill gives a job the slots of its grant. Each host ends the vacant claim as it admits
// the new one, so nothing can come between. The slots that are left are freed.
func (h *Home) fill(j *job) {
	grant := h.jobs[j.Gang.From]
	if grant == nil || !grant.Gang.Vacant || grant.filler != nil {
		return
	}
	grant.filler = j
	for _, slot := range j.Gang.Slots {
		if held, ad := grant.on(slot.Node), h.view.Get(slot.Node); held != nil && ad != nil {
			c := h.askSlot(j, ad, slot.Ranks)
			c.ask.Succeeds = held.leaseID
		}
	}
	for _, c := range grant.claims {
		if j.on(c.host) == nil {
			h.close(c)
		}
	}
}

// failSpawn fails a job that can't have all the slots of its grant.
func (h *Home) failSpawn(j *job) {
	var why model.Why
	for _, slot := range j.Gang.Slots {
		if j.on(slot.Node) == nil {
			why.Hosts = append(why.Hosts, model.HostReason{Host: slot.Name, Refusal: cmp.Or(j.standing(slot.Node).refusal, noAnswer)})
		}
	}
	h.refuse(j, "the grant can't be used, and is over: ", why)
}
