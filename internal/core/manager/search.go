package manager

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
)

const (
	// MaxHosts is how many one search finds, and MaxOthers how many reasons it gives.
	MaxHosts, MaxOthers = 256, 256
	// MaxPolls is how many clusters, or hosts, are asked at once.
	MaxPolls = 32
)

var unasked = model.Refusal{Reason: model.Withdrawn, Text: "was not asked, to keep the manager within its bounds"}

// Offered is a host that a search has found.
type Offered struct {
	model.Ad
	Record []byte // with which the home can call it; nil for a member of this cluster
}

// Answer is what one cluster, or a whole search, has for a query.
type Answer struct {
	Hosts  []Offered // nearest first; of one cluster, those with room before those with a queue
	Room   int       // for claims, on those hosts
	Others []model.HostReason
	// RetryAfter is set if the search's leader was at its bounds.
	RetryAfter time.Duration
}

// Add appends a farther cluster's answer.
func (a *Answer) Add(b Answer) {
	a.Hosts = append(a.Hosts, b.Hosts...)
	a.Others = append(a.Others, b.Others...)
	a.Room += b.Room
}

// Found returns the answer as the job's home takes it.
func (a *Answer) Found(job model.JobID) home.Found {
	found := home.Found{Job: job, Room: a.Room, Others: a.Others, RetryAfter: a.RetryAfter}
	for _, offered := range a.Hosts {
		found.Ads = append(found.Ads, offered.Ad)
	}
	return found
}

// Hosts returns how many are worth offering.
func (q *Query) Hosts() int {
	if q.Wide {
		return MaxHosts
	}
	return min(q.Claims+spare, MaxHosts)
}

// Met reports whether a search can end with that answer.
func (q *Query) Met(a *Answer) bool { return a.Room >= q.Claims && !q.Wide }

// lead is a search that a manager is leading through the other clusters.
type lead struct {
	query   *Query
	most    int
	width   int // of the last round of polls
	tiers   [][]string
	sum     Answer
	doubted []string // skipped because their summaries rule the job out
	skipped []model.HostReason
}

// newLead starts a search for at most that many hosts.
func newLead(q *Query, most int, tiers [][]string, random *rand.Rand) *lead {
	for _, tier := range tiers { // or the first of equals would get all the work
		random.Shuffle(len(tier), func(i, j int) { tier[i], tier[j] = tier[j], tier[i] })
	}
	return &lead{query: q, most: most, tiers: tiers}
}

// next returns the clusters to poll now, all at once, and for how many claims. With none, the search is over.
// Their answers are the leader's cost too, so it asks only as many as its budget has room for.
func (l *lead) next(summaries *Summaries, budget *Budget) (clusters []string, claims int) {
	if l.query.Met(&l.sum) {
		return nil, 0
	}
	claims = max(l.query.Claims-l.sum.Room, 1)
	room := budget.Appetite()
	if !l.query.Wide {
		claims = max(min(claims, l.most, room-spare), 1)
	}
	// Each round is twice as wide as the last, so that even a long search takes few rounds.
	l.width = min(max(2*l.width, 2), MaxPolls)
	most := min(l.width, max(room/(claims+spare+1), 1))
	if len(l.tiers) > 0 && !budget.Solvent() {
		l.tiers, l.doubted, l.sum.Others = nil, nil, append(l.sum.Others, model.HostReason{Host: "part of the pool", Refusal: unasked})
	}
	for len(l.tiers) > 0 && len(clusters) == 0 {
		for len(l.tiers[0]) > 0 && len(clusters) < most {
			cluster := l.tiers[0][0]
			l.tiers[0] = l.tiers[0][1:]
			switch reason := (model.HostReason{Host: whole + cluster, Refusal: summaries.Refusal(cluster, l.query.Job)}); {
			case reason.Reason == model.Accepted:
				clusters = append(clusters, cluster)
			case reason.Reason.Lasting() && reason.Reason != model.Excluded:
				l.doubted, l.skipped = append(l.doubted, cluster), append(l.skipped, reason)
			default:
				l.sum.Others = append(l.sum.Others, reason)
			}
		}
		if len(l.tiers[0]) == 0 {
			l.tiers = l.tiers[1:]
		}
	}
	// A run fails if it finds too few hosts. Summaries may be out of date, so first ask the clusters that they ruled out.
	if len(clusters) == 0 && l.query.Job.Attached && len(l.sum.Hosts) < l.query.Claims && len(l.doubted) <= MaxPolls {
		clusters, l.doubted, l.skipped = l.doubted, nil, nil
	}
	return clusters, claims
}

// answer returns the nearest hosts. If there are too many, those with room come first.
func (l *lead) answer() Answer {
	a := l.sum
	if len(a.Hosts) > l.most {
		room := func(o *Offered) int { return min(o.Room(&l.query.Job.Needs, false), 1) }
		slices.SortStableFunc(a.Hosts, func(a, b Offered) int { return room(&b) - room(&a) })
		a.Hosts = a.Hosts[:l.most]
		if l.most < l.query.Claims {
			a.Others = append(a.Others, model.HostReason{Host: "the pool", Refusal: leftOut})
		}
	}
	slices.SortStableFunc(a.Others, func(a, b model.HostReason) int { return byHope(a.Reason, b.Reason) })
	a.Others = a.Others[:min(len(a.Others), MaxOthers)]
	return a
}

func (n *Node) find(e Find) {
	e.Search.Order, e.Search.Own = n.Terms.Order, n.Terms.Mode != Publish
	if e.Search.Own || n.knowsOthers() {
		n.forward(e.Request, e.Search)
	} else {
		n.finish(Done{Request: e.Request})
	}
}

// forward has this cluster's manager lead a search.
func (n *Node) forward(request Request, s Search) {
	own := n.pool.Self.Path()
	s.Forwarded = true
	n.ask(Ask{Request: request, Cluster: own, Via: n.via(own), Message: s}, toLeader, func(reply any, _ model.NodeID, err error) {
		if err != nil {
			reply = Failed(n.Title(own), err)
		}
		n.finish(Done{Request: request, Reply: reply})
	})
}

func (n *Node) serveSearch(e SearchAsked) {
	q := NewQuery(e.Search.Job, e.Search.Claims, e.Search.Wide)
	q.PassedOver = e.Search.PassedOver
	most, admitted := n.admit(e.Request, e.Own, q.Hosts())
	reply := func(a Answer) { n.finish(Done{Request: e.Request, Reply: a}) }
	switch {
	case !admitted:
	case e.Search.Here:
		n.match(e.Request, q, most, reply)
	case !e.Search.Forwarded:
		n.forward(e.Request, e.Search)
	case !e.Search.Own:
		n.lead(e, q, most, Answer{}, reply)
	default:
		n.match(e.Request, q, most, func(own Answer) {
			if self := n.pool.Self; q.Job.Home.Cluster == self.Cluster && q.Job.Home.Pool == self.Pool {
				own.Others = nil // the home knows all but the loads
			}
			n.lead(e, q, most, own, reply)
		})
	}
}

// match answers for this cluster alone.
func (n *Node) match(request Request, q *Query, most int, reply func(Answer)) {
	if !q.Limit(n.Terms.Peers) {
		reply(Answer{})
		return
	}
	var members []model.NodeID
	if n.Polls() {
		members = n.Cluster.Polls(n.now, q, min(2*most, MaxPolls))
	}
	n.pollMembers(request, members, func() { reply(n.Cluster.Match(q, n.pool.Self.Path(), n.absentAds(), most, n.random)) })
}

// lead adds to this cluster's own answer from the others, in the home's order, until there is room.
func (n *Node) lead(e SearchAsked, q *Query, most int, own Answer, reply func(Answer)) {
	if q.Met(&own) {
		own.Others = n.retitle(own.Others)
		reply(own)
		return
	}
	n.catchUp(e.Request, func() {
		l := newLead(q, most, n.tiers(e.Search.Order), n.random)
		l.sum.Add(own)
		n.pollClusters(e, l, reply)
	})
}

// pollClusters asks a search's next clusters at once, and goes on when all have answered.
func (n *Node) pollClusters(e SearchAsked, l *lead, reply func(Answer)) {
	clusters, claims := l.next(&n.Summaries, n.Budget)
	if len(clusters) == 0 {
		l.sum.Others = n.retitle(append(l.sum.Others, l.skipped...))
		reply(l.answer())
		return
	}
	s := e.Search
	s.Here, s.Order, s.Claims = true, nil, claims
	answers := make([]Answer, len(clusters))
	heard := countdown(len(clusters), func() {
		for _, a := range answers {
			l.sum.Add(a)
		}
		n.pollClusters(e, l, reply)
	})
	for i, cluster := range clusters {
		n.ask(Ask{Request: e.Request, Cluster: cluster, Via: n.via(cluster), Message: s}, toCluster, func(answer any, _ model.NodeID, err error) {
			answers[i], _ = answer.(Answer)
			if err != nil {
				answers[i] = Failed(whole+cluster, err)
			}
			heard()
		})
	}
}
