// Package manager owns the protocol between a cluster's members and between clusters: when
// ads go out and to whom, which member manages, how managers exchange their summaries, whom
// a search asks and in what order, when a call is tried again, and how much of all that the
// owner's bounds allow. All that it holds is hints.
//
// A cluster that has outgrown one gossip group is divided into parts, each with its own manager and
// summary. Here a "cluster" is one such group, named by model.Peer.Path, but where a job or a person names one.
//
// A Node takes the time and an Event, and returns Effects. The daemon and the simulators
// carry those out, and report back with more events. The package has no goroutine, clock,
// socket or file. Encoding and signatures are the driver's: a field named Wire carries the
// driver's form of a message through the Node, which never looks at it.
package manager

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
)

// Terms is what the node's owner and its cluster's admin have set.
type Terms struct {
	Bounds Bounds
	Order  []string                  // of other clusters
	Rules  []string                  // that guests must meet here
	Peers  map[string]policy.Lending // the pools that this cluster lends to
	Mode   Mode
	LAN    model.Bytes // the bound of all members together; 0 for none
	Fixed  bool        // the cluster is never divided, for a simulation of one of a given size
}

// Node is one node's part in its cluster, and in the pool of clusters. The driver may read
// the exported fields, which change only in a Step.
type Node struct {
	Terms     Terms
	Cluster   *Cluster
	Summaries Summaries
	Budget    *Budget
	// Served and TurnedAway count the requests that the budget has had to decide on.
	Served, TurnedAway uint64

	// Of the step that is under way.
	now     model.Time
	wall    time.Time
	effects []Effect

	random   *rand.Rand
	pool     Surveyed
	absent   map[model.NodeID]model.Ad // the last ads of the members that are down
	manager  model.NodeID              // at the last Tend
	horizon  home.Horizon              // likewise
	promised map[Request]int           // hosts' worth of the budget, to each request under way

	latest *Advertise
	pacer  Pacer
	sizing sizing

	listed   *clusterList // nil if it must be worked out again
	routes   map[string]*route
	waits    []wait
	lastWait WaitID

	signedAt, repairAt model.Time
	repaired           string // the last cluster compared with
	leaving            bool
	kinds              []Kind // of this cluster; nil if they must be worked out again
	greetings          int    // in this round
	roundEnds          model.Time
}

// New returns a Node with the default terms, which knows of no other.
func New(now model.Time, random *rand.Rand) *Node {
	return &Node{
		Terms: Terms{Bounds: Default, Mode: Publish}, Cluster: NewCluster(), Budget: NewBudget(now, Default), random: random,
		absent: map[model.NodeID]model.Ad{}, promised: map[Request]int{}, routes: map[string]*route{},
	}
}

// Step applies an event. wall is the time of day, which dates summaries.
func (n *Node) Step(now model.Time, wall time.Time, event Event) []Effect {
	n.now, n.wall, n.effects = now, wall, nil
	switch e := event.(type) {
	case Configured:
		n.configure(e.Terms)
	case Surveyed:
		n.survey(e)
	case Spent:
		n.spend(e)
	case Tend:
		n.tend()
	case Tick:
		n.expire()
	case Advertise:
		n.advertise(&e)
	case Heard:
		n.hear(e.Member)
	case Told:
		n.Cluster.Loaded(now, e.Ad)
	case Gone:
		n.gone(e)
	case Revoked:
		n.Summaries.Disown(e.Node)
	case Leaving:
		n.leaving = e.Last
	case Spread:
		n.spread(e.Trust)
	case Learnt:
		n.learn(e.Summary)
	case CatchUp:
		n.catchUp(e.Request, func() { n.finish(Done{Request: e.Request}) })
	case SwapAsked:
		n.serveSwap(e)
	case Find:
		n.find(e)
	case SearchAsked:
		n.serveSearch(e)
	case FindPlace:
		n.findPlace(func() { n.finish(Done{Request: e.Request}) })
	case GaugeAsked:
		n.serveGauge(e)
	case Admit:
		if hosts, admitted := n.admit(e.Request, e.Own, MaxHosts); admitted {
			n.emit(Done{Request: e.Request, Reply: hosts})
		}
	case PollMembers:
		n.pollMembers(e.Request, e.Members, func() { n.finish(Done{Request: e.Request}) })
	case Ask:
		n.serveAsk(e)
	case Insist:
		n.insist(e.Cluster)
	case Answered:
		n.answered(e)
	case Ended:
		delete(n.promised, e.Request)
		n.abandon(func(w wait) bool { return w.request == e.Request })
	}
	return n.effects
}

func (n *Node) emit(e Effect) { n.effects = append(n.effects, e) }

// finish answers a request, and frees its share of the budget.
func (n *Node) finish(done Done) {
	delete(n.promised, done.Request)
	n.emit(done)
}

func (n *Node) survey(e Surveyed) {
	before := n.pool.Self
	n.pool, n.listed = e, nil
	if before.Part != e.Self.Part && before.Cluster == e.Self.Cluster {
		delete(n.routes, e.Self.Path())
		n.dissolve(before.Path())
	}
}

// bounds returns the node's own, as one of that many members. The cluster's bound is for all its parts together.
func (n *Node) bounds(members int, manages bool) Bounds {
	lan := n.Terms.LAN
	if lan == 0 {
		return n.Terms.Bounds
	}
	if manager := n.Cluster.Member(n.Cluster.Manager()); manager != nil && manager.Outside > 0 {
		lan = max(lan/model.Bytes(members+manager.Outside)*model.Bytes(members), 1)
	}
	return n.Terms.Bounds.Within(lan, members, manages)
}

func (n *Node) configure(terms Terms) {
	if terms.Bounds != n.Terms.Bounds || terms.LAN != n.Terms.LAN { // debts to the old bounds are void
		n.Budget = NewBudget(n.now, terms.Bounds)
	}
	n.Terms = terms
	n.Budget.Bounds = n.bounds(n.Cluster.Size(), false)
	n.emit(TendSoon{})
}

func (n *Node) spend(e Spent) {
	near, strained := n.Budget.Near(), n.Budget.Strained()
	n.Budget.Spend(n.now, e.CPU, e.Bytes)
	if near != n.Budget.Near() || strained != n.Budget.Strained() {
		n.emit(TendSoon{})
	}
}

// admit lets a request have up to that many hosts' worth of the budget, or ends it with a
// time to come back. The node's own requests are never turned away.
func (n *Node) admit(request Request, own bool, want int) (hosts int, admitted bool) {
	hosts = want
	if !own {
		promised := 0
		for _, hosts := range n.promised {
			promised += hosts
		}
		var retryAfter time.Duration
		if hosts, retryAfter = n.Budget.Admit(n.now, want, promised); retryAfter > 0 {
			n.TurnedAway++
			n.finish(Done{Request: request, RetryAfter: retryAfter})
			return 0, false
		}
	}
	n.Served++
	n.promised[request] = min(hosts, n.Cluster.Size())
	return hosts, true
}

func (n *Node) tend() {
	manager, horizon := n.Cluster.Manager(), n.Horizon()
	n.Budget.Bounds = n.bounds(n.Cluster.Size(), n.Manages())
	if manager != n.manager && n.Spreads() {
		n.emit(TookOver{})
	}
	if horizon != n.horizon {
		n.emit(HorizonChanged{horizon})
	}
	n.manager, n.horizon = manager, horizon
	n.resize()
}

func (n *Node) gone(e Gone) {
	if e.ForGood {
		delete(n.absent, e.Node)
	} else if m := n.Cluster.Member(e.Node); m != nil {
		n.absent[e.Node] = model.Ad{Offer: m.Offer, Down: true}
	}
	n.Cluster.Gone(e.Node)
	n.kinds = nil
	n.emit(TendSoon{})
}

// Manages reports whether this node manages its cluster.
func (n *Node) Manages() bool { return n.Cluster.Manager() == n.pool.Self.ID }

// Horizon says whether a search can find more than the home is told by ads.
func (n *Node) Horizon() home.Horizon {
	return home.Horizon{Wider: n.pool.Borrows || n.knowsOthers(), Blind: n.Terms.Mode != Publish}
}

// LastAd returns a member's ad, or what is kept of it while the member is down.
func (n *Node) LastAd(id model.NodeID) (ad model.Ad, up bool) {
	if m := n.Cluster.Member(id); m != nil {
		return m.Ad, true
	}
	return n.absent[id], false
}

func (n *Node) absentAds() (ads []model.Ad) {
	for _, id := range slices.Sorted(maps.Keys(n.absent)) {
		ads = append(ads, n.absent[id])
	}
	return ads
}
