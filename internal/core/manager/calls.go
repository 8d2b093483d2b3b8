package manager

import (
	"errors"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// CallPatience is how long a cluster has to answer for itself.
	CallPatience = 3 * time.Second
	// A silent cluster is left alone for a second, and twice as long each time, up to maxSilence.
	maxSilence = 8 * time.Second
	// maxVia is how many nodes of a cluster one call tries.
	maxVia = 5
)

// timing is how long a call may take in all, and after how long the next node is asked too.
type timing struct{ patience, stagger time.Duration }

var (
	toCluster = timing{CallPatience, 900 * time.Millisecond}
	// One who leads a search may wait for a silent cluster in each of a few tiers.
	toPeerPool = timing{4 * CallPatience, CallPatience}
	toLeader   = timing{8 * CallPatience, CallPatience + time.Second}
)

// ErrSilent says that no node of a cluster answered.
var ErrSilent = errors.New(Silent.Text)

// ErrMerged says that all who were asked for a part have moved on to others, so nothing is missed with it.
var ErrMerged = errors.New("has merged into another part")

// BusyError says that a cluster wants no call for a while.
type BusyError struct{ Wait time.Duration }

func (BusyError) Error() string { return "is at its bounds" }

// Failed returns the answer of a cluster or pool that could not be asked. who names it for `lull why`.
func Failed(who string, err error) Answer {
	if errors.Is(err, ErrMerged) {
		return Answer{}
	}
	refusal := Silent
	busy, isBusy := errors.AsType[BusyError](err)
	if isBusy {
		refusal = AtBound
	}
	return Answer{Others: []model.HostReason{{Host: who, Refusal: refusal}}, RetryAfter: busy.Wait}
}

// wait is work that goes on when an answer comes, or at a deadline with none.
type wait struct {
	id       WaitID
	request  Request // that it is part of; 0 for the node's own upkeep
	deadline model.Time
	timer    bool // no effect is under way for it
	then     func(Answered)
}

func (n *Node) await(w wait) WaitID {
	n.lastWait++
	w.id = n.lastWait
	n.waits = append(n.waits, w)
	return w.id
}

func (n *Node) answered(a Answered) {
	if i := slices.IndexFunc(n.waits, func(w wait) bool { return w.id == a.ID }); i >= 0 {
		then := n.waits[i].then
		n.waits = slices.Delete(n.waits, i, i+1)
		then(a)
	}
}

// abandon drops some waits, whose work never goes on.
func (n *Node) abandon(match func(wait) bool) {
	n.waits = slices.DeleteFunc(n.waits, func(w wait) bool {
		drop := match(w)
		if drop && !w.timer {
			n.emit(Cancel{w.id})
		}
		return drop
	})
}

func (n *Node) expire() {
	for {
		i := slices.IndexFunc(n.waits, func(w wait) bool { return w.deadline <= n.now })
		if i < 0 {
			return
		}
		n.answered(Answered{ID: n.waits[i].id})
	}
}

// Wake returns when the next Tick is due.
func (n *Node) Wake() model.Time {
	wake := model.Never
	for _, w := range n.waits {
		wake = min(wake, w.deadline)
	}
	return wake
}

// call sends a message to one node.
func (n *Node) call(request Request, c Call, then func(Answered)) WaitID {
	c.ID = n.await(wait{request: request, deadline: n.now.Add(c.Patience), then: then})
	n.emit(c)
	return c.ID
}

// route is how calls to one cluster have fared.
type route struct {
	first    model.NodeID // who was asked first, the last time that there was an answer
	at       model.Time   // of that answer
	failures int
	quiet    model.Time // no call before then: it is silent if there are failures, and else busy

	greeted  greeting // what its manager was last told by this one
	swapping bool
	outdated *Summary // that of a part which has turned out to be merged
}

func (n *Node) route(cluster string) *route {
	if n.routes[cluster] == nil {
		n.routes[cluster] = &route{}
	}
	return n.routes[cluster]
}

func (n *Node) insist(cluster string) {
	if r := n.route(cluster); r.failures == 0 {
		r.quiet = min(r.quiet, r.at.Add(Window))
	}
}

// via returns whom to ask in a cluster, in turn: its manager and deputies, and then its contacts.
// In this node's own cluster, the last is this node.
func (n *Node) via(cluster string) (via []model.NodeID) {
	if self := n.pool.Self; cluster == self.Path() {
		ranking := n.Cluster.Ranking()
		if i := slices.Index(ranking, self.ID); i >= 0 {
			ranking = ranking[:i]
		}
		return append(slices.Clone(ranking), self.ID)
	}
	if summary := n.Summaries.Get(cluster); summary != nil {
		via = slices.Clone(summary.Ranking)
	}
	for _, contact := range n.contacts(cluster) {
		if contact.Path() != cluster {
			break
		}
		if !slices.Contains(via, contact.ID) {
			via = append(via, contact.ID)
		}
	}
	return via[:min(len(via), maxVia)]
}

func (n *Node) serveAsk(e Ask) {
	t := toPeerPool
	if !e.Peer {
		e.Via, t = n.via(e.Cluster), toCluster
	}
	n.ask(e, t, func(reply any, _ model.NodeID, err error) { n.finish(Done{Request: e.Request, Reply: reply, Err: err}) })
}

// ask calls a cluster, unless it is known to be silent or busy, and remembers if it turns out to be.
func (n *Node) ask(a Ask, t timing, done func(reply any, by model.NodeID, err error)) {
	r := n.route(a.Cluster)
	switch rest := r.quiet.Sub(n.now); {
	case rest > 0 && r.failures > 0:
		done(nil, "", ErrSilent)
		return
	case rest > 0 && slices.Index(a.Via, r.first) == 0: // a new manager has its own budget
		done(nil, "", BusyError{rest})
		return
	}
	n.firstAnswer(a, t, func(answer Answered, by model.NodeID) {
		if answer.Moved {
			r.outdated, n.listed = n.Summaries.Get(a.Cluster), nil
			done(nil, "", ErrMerged)
			return
		}
		if by == "" {
			r.quiet = n.now.Add(min(time.Second<<min(r.failures, 8), maxSilence))
			r.failures++
			done(nil, "", ErrSilent)
			return
		}
		rest := min(max(answer.RetryAfter, 0), maxRetry)
		r.first, r.at, r.failures, r.quiet = a.Via[0], n.now, 0, n.now.Add(rest)
		if rest > 0 {
			done(nil, by, BusyError{rest})
			return
		}
		done(answer.Reply, by, nil)
	})
}

// firstAnswer asks each node when the one before it has failed or is slow. by is empty if none answers in time.
func (n *Node) firstAnswer(a Ask, t timing, done func(answer Answered, by model.NodeID)) {
	var (
		deadline, left = n.now.Add(t.patience), a.Via
		calls          []WaitID // that are open
		timer          WaitID
		next           func()
		moved          int
		own            = a.Cluster == n.pool.Self.Path() // then it may be only this node that has moved
	)
	end := func(answer Answered, by model.NodeID) {
		n.abandon(func(w wait) bool { return w.id == timer || slices.Contains(calls, w.id) })
		done(answer, by)
	}
	next = func() {
		if n.now >= deadline || len(left)+len(calls) == 0 {
			end(Answered{Moved: !own && moved > 0 && moved == len(a.Via)}, "")
			return
		} else if len(left) == 0 {
			return
		}
		c := Call{To: left[0], Cluster: a.Cluster, Patience: deadline.Sub(n.now), Message: a.Message}
		if a.Cluster != n.pool.Self.Path() {
			c.Summary = n.Summaries.Get(a.Cluster)
		}
		left = left[1:]
		calls = append(calls, n.call(a.Request, c, func(answer Answered) {
			calls = slices.DeleteFunc(calls, func(id WaitID) bool { return id == answer.ID })
			if answer.Moved {
				moved++
			}
			if answer.Reply == nil && answer.RetryAfter <= 0 {
				next()
			} else {
				end(answer, c.To)
			}
		}))
		n.abandon(func(w wait) bool { return w.id == timer })
		if len(left) > 0 {
			timer = n.await(wait{request: a.Request, deadline: n.now.Add(t.stagger), timer: true, then: func(Answered) { next() }})
		}
	}
	next()
}

// countdown returns a function that calls done the count'th time. With a count of 0, done is called now.
func countdown(count int, done func()) func() {
	if count == 0 {
		done()
	}
	return func() {
		count--
		if count == 0 {
			done()
		}
	}
}
