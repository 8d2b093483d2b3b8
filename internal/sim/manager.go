package sim

import (
	"slices"
	"sort"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
	"github.com/lullpool/lull/internal/core/policy"
)

// managing drives a node's core/manager. A crash loses it.
type managing struct {
	gossip
	manager        *manager.Node
	managerTick    model.Time
	tending        bool // an early Tend is arranged
	settings       settings
	sendPolicy     policy.Send // that the home has been told
	listing, known int         // which contacts, and how many members, the core has been told of

	lastRequest manager.Request
	requests    map[manager.Request]func(manager.Done)
}

// settings is what the core was last configured from.
type settings struct {
	bounds manager.Bounds
	mode   manager.Mode
	lan    model.Bytes
	terms  uint32
}

func (n *Node) newManaging() managing {
	return managing{manager: manager.New(n.clock(), n.w.random), managerTick: model.Never, requests: map[manager.Request]func(manager.Done){}}
}

// perCluster is how many contacts each cluster or part has.
const perCluster = 3

// addContact makes a new node one of its cluster's contacts, if that has too few. All nodes share the list.
func (w *World) addContact(n *Node) {
	if len(w.members[n.path]) > perCluster {
		return
	}
	if w.now > 0 { // until then no node has used its list, and each will survey again before it does
		w.contacts = slices.Clone(w.contacts)
	}
	after := sort.Search(len(w.contacts), func(i int) bool { return w.contacts[i].Path() > n.path })
	w.contacts = slices.Insert(w.contacts, after, n.peer())
	w.listings++
}

// survey tells the cores what has changed in the world or the node's settings.
func (n *Node) survey() {
	w := n.w
	known := 0
	if w.Sizes {
		known = len(w.members[n.path])
	}
	if n.listing != w.listings || n.known != known {
		n.listing, n.known = w.listings, known
		n.stepManager(manager.Surveyed{Self: n.peer(), Known: known, Contacts: w.contacts})
	}
	if n.sendPolicy != w.Send {
		n.sendPolicy = w.Send
		n.stepHome(home.Configured{Send: w.Send})
	}
	if now := (settings{n.Bounds, w.Mode, w.LAN, n.offer.Terms}); now != n.settings {
		n.settings = now
		n.stepManager(manager.Configured{Terms: manager.Terms{Bounds: n.Bounds, Mode: w.Mode, LAN: w.LAN, Rules: n.policy.Rules(), Fixed: !w.Sizes}})
	}
}

func (n *Node) horizon() home.Horizon {
	n.survey()
	return n.manager.Horizon()
}

// tend does what is due each second.
func (n *Node) tend() {
	n.advertise(false)
	n.stepManager(manager.Tend{})
	n.stepManager(manager.Spread{})
}

func (n *Node) stepManager(event manager.Event) {
	if !n.up {
		return
	}
	for _, effect := range n.manager.Step(n.clock(), n.w.Wall().Add(n.skew), event) {
		switch e := effect.(type) {
		case manager.Gossip:
			n.publish(e.Ad.Member)
		case manager.Call:
			n.call(e)
		case manager.Sign:
			e.Summary.Size = manager.HostBytes
			n.stepManager(manager.Answered{ID: e.ID, Reply: e.Summary})
		case manager.Regroup:
			n.after(0, func() { n.regroup(e) })
		case manager.Done:
			done := n.requests[e.Request]
			delete(n.requests, e.Request)
			done(e)
		case manager.HorizonChanged:
			n.stepHome(e.Horizon)
		case manager.TendSoon:
			n.tendSoon()
		}
	}
	if wake := n.manager.Wake(); wake < n.managerTick {
		n.tick(&n.managerTick, wake, func() { n.stepManager(manager.Tick{}) })
	}
}

func (n *Node) tendSoon() {
	if !n.tending {
		n.tending = true
		n.after(time.Millisecond, func() {
			n.tending = false
			n.tend()
		})
	}
}

// request returns a number for the core, whose answer goes to done.
func (n *Node) request(done func(manager.Done)) manager.Request {
	n.lastRequest++
	n.requests[n.lastRequest] = done
	return n.lastRequest
}

// search finds hosts for this node's home.
func (n *Node) search(e home.Search) {
	n.w.Searches++
	request := n.request(func(done manager.Done) {
		answer, _ := done.Reply.(manager.Answer)
		n.after(0, func() { n.stepHome(answer.Found(e.Job.ID)) })
	})
	n.stepManager(manager.Find{Request: request, Search: manager.Search{Job: e.Job, Claims: e.Claims, Wide: e.Wide, PassedOver: e.PassedOver}})
}

// call carries a message to another node's core, and the reply back.
func (n *Node) call(c manager.Call) {
	w, to, starts, from := n.w, n.w.node(c.To), n.starts, n.path
	answer := func(a manager.Answered) {
		if n.starts == starts {
			n.measure()
			n.stepManager(a)
		}
	}
	reply := func(done manager.Done) {
		w.upkeep(to, n, hostsIn(done.Reply), func() { answer(manager.Answered{ID: c.ID, Reply: done.Reply, RetryAfter: done.RetryAfter}) })
	}
	w.upkeep(n, to, hostsIn(c.Message), func() {
		to.measure()
		if c.Cluster != "" && c.Cluster != from && c.Cluster != to.path {
			w.upkeep(to, n, 0, func() { answer(manager.Answered{ID: c.ID, Moved: true}) })
			return
		}
		switch message := c.Message.(type) {
		case manager.Ping:
			reply(manager.Done{Reply: n.measureTrip(to)})
		case manager.Measure:
			var trips parts.Trips
			for _, id := range message.Nodes {
				trips = append(trips, to.measureTrip(w.node(id)))
			}
			reply(manager.Done{Reply: trips})
		case manager.Gauge:
			to.stepManager(manager.GaugeAsked{Request: to.request(reply), Gauge: message})
		case manager.Tell:
			to.stepManager(manager.Told{Ad: &message.Ad.Member.Ad})
			reply(manager.Done{Reply: true})
		case manager.PollLoad:
			reply(manager.Done{Reply: new(to.host.Ad())})
		case manager.Search:
			to.stepManager(manager.SearchAsked{Request: to.request(reply), Own: to == n, Search: message})
		case manager.Swap:
			to.stepManager(manager.SwapAsked{Request: to.request(reply), Swap: message})
		}
	})
}

// hostsIn returns the size of a message. A summary costs as much as a host, and versions go by their bytes.
func hostsIn(message any) int {
	switch m := message.(type) {
	case manager.Answer:
		return len(m.Hosts)
	case manager.SwapReply:
		return len(m.Summaries)
	case manager.Swap:
		if m.Own != nil {
			return 1
		}
		return len(m.Versions) * manager.VersionBytes / int(2*UsualCosts.Bytes)
	}
	return 0
}
