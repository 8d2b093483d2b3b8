package manager

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/parts"
)

const (
	// measurePatience is how long a landmark has for its round trips.
	measurePatience = 20 * time.Second
	// A small part that fits nowhere looks again twice as late each time, up to maxMergeGap.
	maxMergeGap = 10 * time.Minute
	// expectFor is how long a part keeps room for one that it has agreed to take in.
	expectFor = 20 * time.Second
	// A node checks its place between placeAfter and twice that after it starts, wakes or is reconnected.
	placeAfter = 10 * time.Second
	// It does so up to placeTries times more, while some part doesn't answer.
	placeTries = 3
	// sleptFor is the gap between two Tends that shows that the machine was asleep.
	sleptFor = 30 * time.Second
)

// trend is what a part's size calls for.
type trend uint8

const (
	steady trend = iota
	splitting
	merging
)

// sizing is a node's share in keeping its cluster's parts the right size. core/parts has the rules.
type sizing struct {
	busy bool // with a split, a merge, or finding its own place

	// A manager's.
	trend       trend
	dueAt       model.Time
	mergeGap    time.Duration
	offering    bool         // it has asked another part to take this one in
	expected    parts.Census // those that it has agreed to take in
	expectUntil model.Time

	// Any node's.
	tendedAt, placeAt model.Time
	placeTries        int
	subnet            string
	alone             bool
}

// Census returns the size of this node's part. Pilots don't count, as they can't be split from their node.
func (n *Node) Census() parts.Census {
	c := parts.Census{Known: n.pool.Known, Limit: parts.Most}
	for _, m := range n.Cluster.order {
		if m.Temporary {
			continue
		}
		c.Up++
		if m.Largest > 0 {
			c.Limit = min(c.Limit, max(m.Largest, Least.Largest()))
		}
	}
	return c
}

// Siblings returns the other parts of this node's cluster.
func (n *Node) Siblings() (siblings []string) {
	for _, path := range n.others().paths {
		if cluster, _ := model.SplitPath(path); cluster == n.pool.Self.Cluster {
			siblings = append(siblings, path)
		}
	}
	return siblings
}

// Divided reports whether this node's cluster has, or may have, other parts.
func (n *Node) Divided() bool {
	if n.pool.Self.Part != "" {
		return true
	}
	labelled := n.pool.Self.Cluster + model.PartMark
	contacts := n.contacts(labelled)
	return len(contacts) > 0 && contacts[0].Cluster == n.pool.Self.Cluster || n.Manages() && len(n.Siblings()) > 0
}

// resize is due at each Tend.
func (n *Node) resize() {
	s := &n.sizing
	if n.Terms.Fixed || n.latest == nil || n.latest.Member.Temporary {
		return
	}
	n.noticeReturn()
	if s.busy {
		return
	}
	if s.placeAt != 0 && n.now >= s.placeAt {
		n.findPlace(func() {})
		return
	}
	now, hold := steady, time.Duration(0)
	if n.Manages() {
		if census := n.Census(); census.TooLarge() {
			now, hold = splitting, parts.SplitAfter
		} else if census.Small() && n.now >= s.expectUntil && n.Divided() {
			now, hold = merging, parts.MergeAfter
		}
	}
	switch {
	case now != s.trend:
		s.trend, s.dueAt, s.mergeGap = now, n.now.Add(hold), parts.MergeAfter/4
	case now == steady || n.now < s.dueAt:
	case now == splitting:
		n.split()
	default:
		n.merge()
	}
}

// noticeReturn has the node check its place if it may have missed a split, or been carried elsewhere.
// That is not done regularly, so that no noise in the round trips can keep nodes moving.
func (n *Node) noticeReturn() {
	s := &n.sizing
	subnet, alone := n.latest.Member.Subnet, n.Cluster.Size() == 1
	if s.tendedAt == 0 || n.now.Sub(s.tendedAt) > sleptFor || subnet != s.subnet || s.alone && !alone {
		s.placeAt, s.placeTries, s.trend = n.now.Add(placeAfter+n.upTo(placeAfter)), 0, steady
	}
	s.tendedAt, s.subnet, s.alone = n.now, subnet, alone
}

func (n *Node) upTo(d time.Duration) time.Duration { return time.Duration(n.random.Int64N(int64(d))) }

// regroup gives out a plan, unless another's has moved this node since it began on it, in that part.
func (n *Node) regroup(from string, plan Regroup, then func()) {
	end := func(Answered) {
		n.sizing.busy, n.sizing.offering, n.sizing.trend = false, false, steady
		then()
	}
	if from != n.pool.Self.Path() {
		end(Answered{})
		return
	}
	plan.ID = n.await(wait{deadline: model.Never, then: end})
	n.emit(plan)
}

// withPilots adds the pilots of some nodes, which are of use only in the same part.
func (n *Node) withPilots(nodes []model.NodeID) []model.NodeID {
	for _, m := range n.Cluster.order {
		if m.Temporary && slices.Contains(nodes, m.Anchor) {
			nodes = append(nodes, m.Node)
		}
	}
	return nodes
}

// split has a few members measure the rest, and sends the half that is farther from this node to a new part.
// Members that are down stay, and find their place when they return.
func (n *Node) split() {
	n.sizing.busy = true
	var (
		from     = n.pool.Self.Path()
		nodes    []model.NodeID
		subnets  []string
		largests []int
	)
	for _, m := range n.Cluster.lasting(nil) {
		nodes, subnets, largests = append(nodes, m.Node), append(subnets, m.Subnet), append(largests, m.Largest)
	}
	// Measuring costs a landmark much more than the rest, so it is left to those with the wider bounds.
	median, eligible := slices.Sorted(slices.Values(largests))[len(nodes)/2], make([]bool, len(nodes))
	for i := range eligible {
		eligible[i] = largests[i] >= median
	}
	self := slices.Index(nodes, n.pool.Self.ID)
	n.measure(nodes, eligible, nil, parts.Landmarks, func(measured []parts.Trips) {
		if !n.Manages() || !n.Census().TooLarge() {
			n.sizing.busy = false
			return
		}
		stay, leave := parts.Halve(subnets, measured)
		if !slices.Contains(stay, self) {
			leave = stay
		}
		plan := Regroup{Part: parts.NewLabel(n.random)}
		for _, i := range leave {
			if n.Cluster.Member(nodes[i]) != nil {
				plan.Nodes = append(plan.Nodes, nodes[i])
			}
		}
		plan.Nodes = n.withPilots(plan.Nodes)
		n.regroup(from, plan, func() {})
	})
}

// measure asks that many more landmarks, in turn, for their round trips to some nodes.
func (n *Node) measure(nodes []model.NodeID, eligible []bool, measured []parts.Trips, more int, then func([]parts.Trips)) {
	landmark := parts.Farthest(measured, eligible)
	if more == 0 || landmark < 0 {
		then(measured)
		return
	}
	eligible[landmark] = false
	n.call(0, Call{To: nodes[landmark], Patience: measurePatience, Message: Measure{nodes}}, func(a Answered) {
		if trips, _ := a.Reply.(parts.Trips); len(trips) == len(nodes) {
			measured = append(measured, trips)
		}
		n.measure(nodes, eligible, measured, more-1, then)
	})
}

// merge moves this whole part into the nearest that agrees to take it.
func (n *Node) merge() {
	s, from := &n.sizing, n.pool.Self.Path()
	s.busy = true
	giveUp := func() {
		s.busy, s.offering = false, false
		s.dueAt, s.mergeGap = n.now.Add(s.mergeGap/2+n.upTo(s.mergeGap)), min(2*s.mergeGap, maxMergeGap)
	}
	n.gaugeSiblings(func(siblings []parts.Neighbour, _ map[string]model.NodeID) {
		own := n.Census()
		partner, found := parts.Partner(own, siblings)
		if !found || !own.Small() || !n.Manages() || n.now < s.expectUntil {
			giveUp()
			return
		}
		s.offering = true
		n.gauge(partner.Path, Gauge{Bringing: own}, func(reply GaugeReply, by model.NodeID) {
			if !reply.Welcome {
				giveUp()
				return
			}
			_, label := model.SplitPath(partner.Path)
			n.regroup(from, Regroup{Part: label, Whole: true, Through: by}, func() {})
		})
	})
}

// findPlace moves this node to another part, if one is clearly nearer than its own.
func (n *Node) findPlace(then func()) {
	s, from := &n.sizing, n.pool.Self.Path()
	s.placeAt = 0
	if s.busy || !n.Divided() {
		then()
		return
	}
	s.busy = true
	n.gaugeSiblings(func(siblings []parts.Neighbour, through map[string]model.NodeID) {
		mates, member := n.mates(n.ownSubnet(), n.pool.Self.ID)
		n.ping(member, func(trip time.Duration) {
			own := parts.Neighbour{Census: parts.Census{Up: n.Cluster.Size() - 1, Known: max(n.pool.Known-1, 0)}, Mates: mates, RoundTrip: trip}
			better, found := parts.Better(own, siblings)
			if !found {
				if len(siblings) < len(n.Siblings()) && s.placeTries < placeTries { // its own may be one that didn't answer
					s.placeTries++
					s.placeAt = n.now.Add(placeAfter + n.upTo(placeAfter))
				}
				s.busy = false
				then()
				return
			}
			_, label := model.SplitPath(better.Path)
			n.regroup(from, Regroup{Part: label, Nodes: n.withPilots([]model.NodeID{n.pool.Self.ID}), Through: through[better.Path]}, then)
		})
	})
}

func (n *Node) ownSubnet() string {
	if n.latest == nil {
		return ""
	}
	return n.latest.Member.Subnet
}

// mates counts the members in a subnet, but for one, and picks a member to measure: one of those if there is any.
func (n *Node) mates(subnet string, but model.NodeID) (count int, member model.NodeID) {
	others := slices.DeleteFunc(n.Cluster.lasting(nil), func(m *known) bool { return m.Node == but })
	mates := slices.DeleteFunc(slices.Clone(others), func(m *known) bool { return subnet == "" || m.Subnet != subnet })
	if len(mates) > 0 {
		others = mates
	}
	if len(others) > 0 {
		member = others[n.random.IntN(len(others))].Node
	}
	return len(mates), member
}

// ping measures the round trip to a node, which is 0 if there is none or it doesn't answer.
func (n *Node) ping(to model.NodeID, then func(time.Duration)) {
	if to == "" {
		then(0)
		return
	}
	n.call(0, Call{To: to, Patience: CallPatience, Message: Ping{}}, func(a Answered) {
		trip, _ := a.Reply.(time.Duration)
		then(trip)
	})
}

// gauge asks a part also if that has asked for a rest from searches, as it is rare and small. The reply is empty if none comes.
func (n *Node) gauge(path string, g Gauge, then func(reply GaugeReply, by model.NodeID)) {
	n.firstAnswer(Ask{Cluster: path, Via: n.via(path), Message: g}, toCluster, func(a Answered, by model.NodeID) {
		reply, _ := a.Reply.(GaugeReply)
		then(reply, by)
	})
}

// gaugeSiblings measures the other parts that answer. through has a member of each.
func (n *Node) gaugeSiblings(then func(siblings []parts.Neighbour, through map[string]model.NodeID)) {
	n.catchUp(0, func() {
		paths, through := n.Siblings(), map[string]model.NodeID{}
		var siblings []parts.Neighbour
		heard := countdown(len(paths), func() { then(siblings, through) })
		for _, path := range paths {
			n.gauge(path, Gauge{Subnet: n.ownSubnet()}, func(reply GaugeReply, by model.NodeID) {
				n.ping(reply.Member, func(trip time.Duration) {
					if trip > 0 {
						siblings, through[path] = append(siblings, parts.Neighbour{Path: path, Census: reply.Census, Mates: reply.Mates, RoundTrip: trip}), by
					}
					heard()
				})
			})
		}
	})
}

// serveGauge describes this part. Its manager keeps room for those that it welcomes, so that many small parts don't all crowd into one.
func (n *Node) serveGauge(e GaugeAsked) {
	s, reply := &n.sizing, GaugeReply{Census: n.Census()}
	if n.now < s.expectUntil {
		reply.Census = reply.Plus(s.expected)
	}
	reply.Mates, reply.Member = n.mates(e.Gauge.Subnet, "")
	if bringing := e.Gauge.Bringing; bringing.Up > 0 && n.Manages() && !s.offering && reply.Fits(bringing) {
		if n.now < s.expectUntil {
			bringing = bringing.Plus(s.expected)
		}
		reply.Welcome, s.expected, s.expectUntil = true, bringing, n.now.Add(expectFor)
	}
	n.finish(Done{Request: e.Request, Reply: reply})
}

// dissolve tells of the end of the part that this node has left, if it was the last to speak for it and nobody is known to remain.
func (n *Node) dissolve(former string) {
	old, contacts := n.Summaries.Get(former), n.contacts(former)
	if old == nil || old.Dissolved || old.Ranking[0] != n.pool.Self.ID || len(contacts) > 0 && contacts[0].Path() == former {
		return
	}
	last := &Summary{Cluster: former, Version: max(n.wall.UnixNano(), old.Version+1), Ranking: old.Ranking[:1], Dissolved: true}
	id := n.await(wait{deadline: model.Never, then: func(a Answered) {
		signed, ok := a.Reply.(*Summary)
		if !ok {
			return
		}
		n.learn(signed)
		// The other managers get it from these, and a caller that hasn't yet is told by the former members that they have moved.
		for _, path := range append(n.Siblings(), n.pool.Self.Path()) {
			n.ask(Ask{Cluster: path, Via: n.via(path), Message: Swap{Own: signed}}, toCluster, func(any, model.NodeID, error) {})
		}
	}})
	n.emit(Sign{id, last})
}
