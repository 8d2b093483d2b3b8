package manager

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// repairGap is how often a manager compares summaries with one other, in case it has missed any.
	repairGap = 10 * time.Second
	// round is how long the budget's Greetings must last, however often a Spread comes. It is under a second so that each regular one starts a round.
	round = 900 * time.Millisecond
	// signGap is the least time between a cluster's summaries.
	signGap = 500 * time.Millisecond
	// A cluster that has been silent this many times is left to the repairs, which cost the same however many there are.
	maxGreetings = 5
	// maxGreeted is how many of the nearest clusters a manager tells of its news. The rest get it from the repairs.
	// If all told all, the cost of a change in every cluster would grow with the square of the pool.
	maxGreeted = 256
	// maxSwaps bounds the calls of one comparison.
	maxSwaps = 64
	// A pull lists the version of every summary, at about VersionBytes each. Those that follow a second's
	// greetings list at most maxListed together, so in a large pool only the repairs pull.
	VersionBytes, maxListed = 32, 256
)

// greeting is what a manager has to tell the others.
type greeting struct {
	version int64
	trust   uint64
}

// Spreads reports whether a Spread has anything to do.
func (n *Node) Spreads() bool { return n.Manages() && n.Horizon().Wider }

// Settled reports whether a manager has told the others of its summary, or has given up for now.
func (n *Node) Settled(now model.Time) bool {
	own := n.Summaries.Get(n.pool.Self.Path())
	return own == nil || !n.Manages() || !slices.ContainsFunc(n.others().paths, func(cluster string) bool {
		r := n.route(cluster)
		return r.greeted.version != own.Version && (r.swapping || r.failures == 0 && r.quiet <= now)
	})
}

// summarise has the cluster's summary signed again if this node manages and it has changed.
func (n *Node) summarise(request Request, then func()) {
	summary := n.dueSummary()
	if summary == nil {
		then()
		return
	}
	n.signedAt = n.now
	id := n.await(wait{request: request, deadline: model.Never, then: func(a Answered) {
		if signed, ok := a.Reply.(*Summary); ok {
			n.learn(signed)
		}
		then()
	}})
	n.emit(Sign{id, summary})
}

func (n *Node) dueSummary() *Summary {
	self := n.pool.Self
	if !n.Manages() || n.Cluster.Manager() == "" {
		return nil
	}
	if n.kinds == nil {
		n.kinds = n.Cluster.Kinds(n.absentAds())
	}
	summary := &Summary{
		Cluster: self.Path(), Version: n.wall.UnixNano(), Ranking: n.Cluster.Ranking(), Kinds: n.kinds,
		Withdrawn: n.Budget.Strained(), Dissolved: n.leaving,
	}
	if n.Terms.LAN > 0 && n.Divided() {
		summary.Members = roundUp(n.Cluster.Size())
	}
	old, gap := n.Summaries.Get(self.Path()), signGap
	if old == nil {
		return summary
	}
	if old.Ranking[0] != self.ID {
		gap = repairGap / 2 // in a cluster that is split, two managers would outbid each other
	}
	if old.Same(summary) && n.wall.Sub(time.Unix(0, old.Version)) <= Renewal || n.now.Sub(n.signedAt) < gap && !n.leaving {
		return nil
	}
	summary.Version = max(summary.Version, old.Version+1)
	return summary
}

func (n *Node) learn(summary *Summary) {
	old, signer := n.Summaries.Get(summary.Cluster), summary.Ranking[0]
	if !n.Summaries.Learn(n.wall, summary) {
		return
	}
	n.relist(summary.Cluster)
	if r := n.routes[summary.Cluster]; r != nil && (r.failures > 0 || !summary.Withdrawn) { // it answers again, or takes requests again
		r.failures, r.quiet = 0, 0
	}
	// There may be someone new to greet, unless this round has had its greetings.
	if spent := n.now < n.roundEnds && n.greetings >= max(n.Budget.Greetings(), 1); !spent && (old == nil || old.Ranking[0] != signer) {
		n.emit(TendSoon{})
	}
	if summary.Cluster == n.pool.Self.Path() && !summary.Dissolved && n.Cluster.Member(signer) == nil {
		n.emit(Rejoin{summary})
	}
}

// spread is a manager's upkeep: it tells the others what is new, and now and then compares with one.
func (n *Node) spread(trust uint64) {
	if n.Spreads() {
		n.summarise(0, func() { n.greet(trust) })
	}
}

func (n *Node) greet(trust uint64) {
	own := n.Summaries.Get(n.pool.Self.Path())
	if own == nil || len(n.others().paths) == 0 {
		return
	}
	if n.now >= n.roundEnds {
		n.roundEnds, n.greetings = n.now.Add(round), 0
	}
	news, pulls := greeting{own.Version, trust}, maxListed/len(n.others().paths)-n.greetings
	repair := n.nextRepair(n.others().paths)
	clusters := n.dueGreetings(news)
	n.greetings += len(clusters)
	if repair != "" && n.route(repair).free(n.now) && !slices.Contains(clusters, repair) {
		clusters = append(clusters, repair)
	}
	for i, cluster := range clusters {
		r := n.route(cluster)
		r.swapping = true
		n.swap(swapping{cluster: cluster, via: n.via(cluster), greet: r.greeted != news, brief: i >= pulls && cluster != repair}, func(err error) {
			r.swapping = false
			if err == nil {
				r.greeted = news
			}
		})
	}
}

// free reports whether a comparison with the cluster can start.
func (r *route) free(now model.Time) bool { return !r.swapping && now >= r.quiet }

// dueGreetings returns the nearest clusters that have yet to get the news, as many as the budget allows.
func (n *Node) dueGreetings(news greeting) (due []string) {
	list := n.others()
	if list.news != news {
		list.news, list.ungreeted = news, nil
		for _, tier := range list.tiers {
			// Each manager starts after its own path. A new setting is news to all at once, and they would all call the same few.
			next, _ := slices.BinarySearch(tier, n.pool.Self.Path())
			list.ungreeted = slices.Concat(list.ungreeted, tier[next:], tier[:next])
		}
		list.ungreeted = slices.Clone(list.ungreeted[:min(len(list.ungreeted), maxGreeted)])
	}
	affordable := n.Budget.Greetings() - n.greetings
	for _, cluster := range list.ungreeted {
		switch r := n.route(cluster); {
		case len(due) >= affordable:
			return due
		case !r.free(n.now):
		case r.greeted == news && cluster == list.ungreeted[0]:
			list.ungreeted = list.ungreeted[1:]
		case r.greeted != news && r.failures < maxGreetings:
			due = append(due, cluster)
		}
	}
	return due
}

// nextRepair returns the cluster whose turn it is to be compared with, if a repair is due.
func (n *Node) nextRepair(clusters []string) string {
	if n.now < n.repairAt || n.Budget.Near() {
		return ""
	}
	// Starting from its own path keeps each manager at another cluster than the rest.
	next, found := slices.BinarySearch(clusters, cmp.Or(n.repaired, n.pool.Self.Path()))
	if found {
		next++
	}
	if len(clusters) > maxGreeted { // news has to travel by repairs, which is far quicker among random pairs
		next = n.random.IntN(len(clusters))
	}
	n.repaired, n.repairAt = clusters[next%len(clusters)], n.now.Add(repairGap)
	n.Summaries.Expire(n.wall)
	return n.repaired
}

// catchUp takes the manager's summaries. If that fails, the node has its contacts to go on with.
func (n *Node) catchUp(request Request, then func()) {
	if own := n.pool.Self.Path(); n.Manages() {
		then()
	} else {
		n.swap(swapping{request: request, cluster: own, via: n.via(own)}, func(error) { then() })
	}
}

// swapping is how far a comparison with a cluster has got.
type swapping struct {
	request Request
	cluster string
	via     []model.NodeID
	greet   bool // give it this cluster's summary
	brief   bool // and take nothing in return
	pull    bool // the digests differ, so take what it has
	round   int
}

// swap takes the summaries that a cluster's manager has and this node lacks.
func (n *Node) swap(s swapping, done func(error)) {
	if s.round == maxSwaps {
		done(nil)
		return
	}
	message := Swap{Digest: n.Summaries.Digest(), Pull: s.pull}
	if s.greet {
		message.Own = n.Summaries.Get(n.pool.Self.Path())
	}
	if s.pull {
		message.Versions, message.Most = n.Summaries.Versions(), n.Budget.Appetite()
	}
	n.ask(Ask{Request: s.request, Cluster: s.cluster, Via: s.via, Message: message}, toCluster, func(answer any, by model.NodeID, err error) {
		if err != nil {
			done(err)
			return
		}
		reply, _ := answer.(SwapReply)
		for _, summary := range reply.Summaries {
			n.learn(summary)
		}
		s.round++
		goOn := func(Answered) {
			level := s.pull && !reply.More || !s.pull && reply.Digest == message.Digest
			if level || s.brief || !n.Budget.AffordsPull(len(n.Summaries.byCluster)) {
				done(nil)
				return
			}
			s.pull, s.greet, s.via = true, false, []model.NodeID{by}
			n.swap(s, done)
		}
		switch {
		case s.round == 1 && reply.Manager != "" && reply.Manager != s.via[0]:
			s.via = []model.NodeID{reply.Manager, by}
			n.swap(s, done)
		case reply.OtherTrust && !s.pull && s.cluster != n.pool.Self.Path():
			n.emit(Reconcile{With: by, ID: n.await(wait{request: s.request, deadline: model.Never, then: goOn})})
		default:
			goOn(Answered{})
		}
	})
}

func (n *Node) serveSwap(e SwapAsked) {
	if e.Swap.Own != nil { // even at the bound, since it has been paid for
		n.learn(e.Swap.Own)
	}
	n.summarise(e.Request, func() {
		reply := SwapReply{Digest: n.Summaries.Digest()}
		if !n.Manages() {
			reply.Manager = n.Cluster.Manager()
		}
		if e.Swap.Pull && n.Budget.AffordsPull(len(e.Swap.Versions)) {
			hosts, admitted := n.admit(e.Request, false, min(max(e.Swap.Most, 1), MaxHosts))
			if !admitted {
				return
			}
			reply.Summaries, reply.More = n.Summaries.newer(e.Swap.Versions, hosts*HostBytes)
		}
		n.finish(Done{Request: e.Request, Reply: reply})
	})
}

// newer returns about that many bytes of the summaries that are later than the given versions.
func (all *Summaries) newer(versions map[string]int64, bytes int) (newer []*Summary, more bool) {
	for cluster, summary := range all.byCluster {
		if summary.Version > versions[cluster] {
			newer = append(newer, summary)
		}
	}
	slices.SortFunc(newer, func(a, b *Summary) int { return cmp.Compare(a.Cluster, b.Cluster) })
	for i, summary := range newer {
		if bytes <= 0 {
			return newer[:i], true
		}
		bytes -= summary.Size
	}
	return newer, false
}
