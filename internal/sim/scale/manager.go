package scale

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
)

// group is the nodes that share a manager, which is where the designs differ. Only the manager has a core.
type group struct {
	core     *manager.Node
	manager  *node
	tick     model.Time // the earliest that is arranged
	requests map[manager.Request]func(manager.Done)
	last     manager.Request
}

// bounded reports whether a design's managers have bounds and summaries.
func (d design) bounded() bool { return d == clusters || d == polled }

// organise gives each node its group, and lets the core choose the managers.
func (p *pool) organise() {
	terms := manager.Terms{Bounds: manager.Bounds{CPU: 1, Network: model.GiB}, Mode: manager.ToManager}
	if p.design.bounded() {
		terms.Bounds = manager.Bounds{CPU: p.bound / float64(slowdown), Network: manager.Default.Network}
	}
	if p.design == polled {
		terms.Mode = manager.Poll
	}
	var groups []*group
	for _, l := range p.lans {
		for _, n := range l.nodes {
			switch p.design {
			case central:
				n.ad.Cluster = "/all"
			case distributed:
				n.ad.Cluster = path.Join(l.path, n.ad.Name)
			default:
				n.ad.Cluster = l.path
			}
			if n.group = p.groups[n.ad.Cluster]; n.group == nil {
				n.group = &group{core: manager.New(p.clock(), p.random), tick: model.Never, requests: map[manager.Request]func(manager.Done){}}
				p.groups[n.ad.Cluster], groups = n.group, append(groups, n.group)
				p.step(n.group, manager.Configured{Terms: terms})
			}
			p.step(n.group, manager.Heard{Member: n.group.core.Describe(&n.ad)})
		}
	}
	contacts := make([]model.Peer, len(groups))
	for i, g := range groups {
		g.manager = p.hosts[g.core.Cluster.Manager()]
		contacts[i] = model.Peer{ID: g.manager.ad.Node, Cluster: g.manager.ad.Cluster}
	}
	byPath := slices.SortedFunc(slices.Values(contacts), func(a, b model.Peer) int { return cmp.Compare(a.Cluster, b.Cluster) })
	for i, g := range groups {
		p.step(g, manager.Surveyed{Self: contacts[i], Contacts: byPath})
		if p.design.bounded() { // summaries never change here, so all managers start with all of them
			summary := &manager.Summary{Cluster: contacts[i].Cluster, Version: p.world.Wall().UnixNano(), Ranking: []model.NodeID{contacts[i].ID}, Kinds: g.core.Cluster.Kinds(nil)}
			for _, other := range groups {
				p.step(other, manager.Learnt{Summary: summary})
			}
		}
	}
}

// step drives a group's core. Its calls are only searches and polls, since it is never told to Tend or Spread.
func (p *pool) step(g *group, event manager.Event) {
	for _, effect := range g.core.Step(p.clock(), p.world.Wall(), event) {
		switch e := effect.(type) {
		case manager.Call:
			p.call(g, e)
		case manager.Done:
			done := g.requests[e.Request]
			delete(g.requests, e.Request)
			done(e)
		}
	}
	if wake := g.core.Wake(); wake < g.tick {
		g.tick = wake
		p.world.After(wake.Sub(p.clock()), func() {
			if g.tick == wake {
				g.tick = model.Never
				p.step(g, manager.Tick{})
			}
		})
	}
}

func (p *pool) spend(n *node, cpu time.Duration, bytes int64) {
	if p.design.bounded() && n == n.group.manager {
		p.step(n.group, manager.Spent{CPU: cpu, Bytes: bytes})
	}
}

func (p *pool) call(from *group, c manager.Call) {
	to := p.hosts[c.To]
	reply := func(done manager.Done) {
		p.send(to, from.manager, func() { p.step(from, manager.Answered{ID: c.ID, Reply: done.Reply, RetryAfter: done.RetryAfter}) })
	}
	switch message := c.Message.(type) {
	case manager.PollLoad:
		p.send(from.manager, to, func() { reply(manager.Done{Reply: new(to.ad)}) })
	case manager.Search:
		p.search(from.manager, to.group, message, reply)
	}
}

// search sends a search to a group's manager.
func (p *pool) search(from *node, g *group, s manager.Search, done func(manager.Done)) {
	p.send(from, g.manager, func() {
		g.last++
		g.requests[g.last] = func(d manager.Done) {
			if d.RetryAfter > 0 && p.measuring() {
				p.turned++
			}
			done(d)
		}
		p.step(g, manager.SearchAsked{Request: g.last, Own: from == g.manager, Search: s})
	})
}

// change is an owner's coming or going.
func (p *pool) change(n *node) {
	p.drawLoad(n)
	told := manager.Told{Ad: new(n.ad)}
	switch p.design {
	case distributed: // a node knows its own load for nothing
		p.step(n.group, told)
	case central, clusters:
		p.send(n, n.group.manager, func() { p.step(n.group, told) })
	}
}

// request asks a node's manager for one host, until it is answered.
func (p *pool) request(n *node) {
	began, counts, g := p.world.Now(), p.measuring(), n.group
	if counts {
		p.asked++
	}
	s := manager.Search{Job: p.job, Claims: 1, Own: true, Forwarded: true, Order: p.order(n.lan)}
	var answered func(manager.Done)
	answered = func(done manager.Done) {
		if n != g.manager {
			p.send(g.manager, n, nil)
		}
		if done.RetryAfter > 0 {
			p.world.After(done.RetryAfter, func() { p.search(n, g, s, answered) })
		} else if answer, ok := done.Reply.(manager.Answer); ok && counts {
			p.answered++
			p.waited += p.world.Now() - began
			if p.rightAbout(answer) {
				p.free++
			}
		}
	}
	p.search(n, g, s, answered)
}

// order returns the paper's location policy for distributed polling: all the nodes of one LAN
// before any of the next, and near LANs first.
func (p *pool) order(own *lan) []string {
	if p.design != distributed {
		return nil
	}
	var lans []string
	for _, l := range p.lans {
		lans = append(lans, l.path)
	}
	tiers := manager.Tiers(own.path, nil, lans)
	for _, tier := range tiers {
		p.random.Shuffle(len(tier), func(i, j int) { tier[i], tier[j] = tier[j], tier[i] })
	}
	return slices.Concat(tiers...)
}

// rightAbout reports whether the first host that an answer says has room does have it.
func (p *pool) rightAbout(a manager.Answer) bool {
	needs := &p.job.Needs
	i := slices.IndexFunc(a.Hosts, func(o manager.Offered) bool { return o.Room(needs, false) > 0 })
	return i >= 0 && p.hosts[a.Hosts[i].Node].ad.Room(needs, false) > 0
}
