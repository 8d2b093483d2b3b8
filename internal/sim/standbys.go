package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/standby"
)

// This file is a home's side of its standbys, and takeovers.go is theirs. A copy is sent whole after each commit.

// jobCopy is what one node has stored of a job.
type jobCopy struct {
	job     *Job
	spec    model.Job
	state   model.State
	records map[int]model.TaskRecord
	version uint64
}

// leading is what a home loses in a crash.
type leading struct {
	lead     *standby.Home // nil between terms
	serial   model.Serial
	seatedIn map[model.NodeID]uint32 // each member's start: a term's calls reach no later one
	copied   bool
	unacked  int
	awaiting func() // tells the core of the commit that is being copied
	tenure   home.Tenure
}

// roundTrip is a call and its answer, over a connection: they are late or lost only with it.
func (n *Node) roundTrip(to *Node, starts uint32, serve func() (reply func()), failed func()) {
	w, mine, over := n.w, n.starts, false
	delay := func() time.Duration {
		if w.chance(w.Network.Straggle / 4) {
			return w.upTo(20 * time.Second)
		}
		return w.upTo(w.Network.Delay)
	}
	w.After(delay(), func() {
		if !to.hears(n) || to.starts != starts {
			return
		}
		if reply := serve(); reply != nil {
			w.After(delay(), func() {
				if !over && n.starts == mine && n.hears(to) {
					over = true
					reply()
				}
			})
		}
	})
	n.after(standby.Patience, func() {
		if !over && failed != nil {
			failed()
		}
		over = true
	})
}

// own returns what the node has stored of the jobs that it takes for its own, and that can have copies.
func (n *Node) own() (copies []*jobCopy) {
	for _, j := range n.jobs {
		if j.home == n && !j.Attached {
			copies = append(copies, &jobCopy{j, j.Job, j.State, maps.Clone(j.Records), n.w.serial})
		} else if stale := n.stale[j.ID]; stale != nil {
			copies = append(copies, stale)
		}
	}
	return copies
}

// resumeTerm comes before a node that has started is given its jobs.
func (n *Node) resumeTerm() {
	n.leading, n.seats, n.copies = leading{serial: model.FirstSerial(n.starts)}, map[model.NodeID]*standby.Seat{}, map[model.NodeID]map[model.JobID]*jobCopy{}
	for id, vote := range n.votes {
		n.seats[id] = standby.Restore(vote)
	}
	if n.term.N != 0 {
		n.lead = standby.Resume(n.term, n.clock())
		n.markCopied(true)
		n.tellTenure()
	}
	second, last := 0, n.clock()
	n.every(time.Second, func() {
		second++
		n.tendTerm(second%int(standby.Beat/time.Second) == 0)
		n.tendSeats(n.clock().Sub(last) > standby.Patience)
		last = n.clock()
	})
}

func (n *Node) markCopied(on bool) {
	n.copied = on
	for _, c := range n.own() {
		n.stepHome(home.Copied{Job: c.job.ID, On: on})
	}
}

func (n *Node) tellTenure() {
	if !n.w.Standbys {
		return
	}
	t := home.Tenure{Strict: model.Never, Others: model.Never}
	if n.lead != nil && !n.w.Sabotage.NoLease {
		t.Strict, t.Others = n.lead.Tenure(n.clock())
	}
	if t != n.tenure {
		n.tenure = t
		n.stepHome(t)
	}
}

func (n *Node) tendTerm(beat bool) {
	w := n.w
	switch {
	case n.lead == nil && slices.ContainsFunc(n.jobs, func(j *Job) bool { return !j.Attached && !j.ended() }):
		n.term, n.seatedIn = standby.Term{N: n.serial.Next()}, map[model.NodeID]uint32{}
		for _, i := range w.random.Perm(len(w.nodes)) {
			if other := w.nodes[i]; other != n && other.hears(n) && len(n.term.Members) < standby.Most {
				n.term.Members, n.seatedIn[other.ID] = append(n.term.Members, other.ID), other.starts
			}
		}
		n.lead = standby.Begin(n.term)
		if len(n.term.Members) == 0 {
			n.lead.Close(n.clock())
		}
		n.send(nil)
	case n.lead == nil:
	case n.lead.Closing():
		for _, id := range n.lead.Members {
			n.askToEnd(w.node(id), nil)
		}
	case !n.copied && n.lead.Leased(n.clock()):
		n.markCopied(true)
		n.send(n.own())
	case beat:
		n.send(nil)
	}
	n.reviewTerm()
}

// send gives the members some copies, or only a sign of life.
func (n *Node) send(copies []*jobCopy) {
	lead, term, sent := n.lead, n.term, n.clock()
	for _, id := range term.Members {
		to := n.w.node(id)
		n.unacked += min(len(copies), 1)
		n.roundTrip(to, n.seatedIn[id], func() func() {
			if !to.follow(n.ID, term, copies) {
				return nil
			}
			return func() {
				if lead.Acknowledged(sent); lead == n.lead {
					n.unacked -= min(len(copies), 1)
					n.reviewTerm()
				}
			}
		}, func() {
			lead.Close(n.clock())
			n.reviewTerm()
		})
	}
}

// replicate copies what has just been committed, and then calls done.
func (n *Node) replicate(done func()) {
	if n.awaiting = done; n.copied && !n.lead.Closing() {
		n.markCopied(true)
		n.send(n.own())
	}
	n.reviewTerm()
}

func (n *Node) reviewTerm() {
	if !n.up {
		return
	}
	if n.lead != nil && n.lead.Over() {
		n.lead, n.term, n.unacked = nil, standby.Term{}, 0
		n.markCopied(false)
	}
	n.tellTenure()
	alone := n.lead != nil && n.lead.Alone(n.clock())
	if done := n.awaiting; done != nil && n.up && (!n.copied || alone || n.unacked == 0 && !n.lead.Closing() || n.w.Sabotage.EarlyCopy) {
		for i := 0; i < len(n.jobs) && !alone && n.w.Standbys; i++ {
			if j := n.jobs[i]; j.home == n {
				j.accepted = maps.Clone(j.Records)
			}
		}
		n.awaiting = nil
		done()
	}
}

func (n *Node) askToEnd(to *Node, offered []*jobCopy) {
	lead, term := n.lead, n.term.N
	given := slices.Contains(lead.Given, to.ID)
	n.roundTrip(to, to.starts, func() func() {
		voted := to.endTerm(n.ID, term, offered)
		known := maps.Clone(to.successions)
		return func() {
			for _, c := range n.own() {
				if s := known[c.job.ID]; s != nil && s.Epoch > epochOf(&c.spec) && !n.w.Sabotage.NoEpoch {
					n.giveWay(c.job, s)
				}
			}
			if given == slices.Contains(lead.Given, to.ID) { // or it was asked before the offer
				lead.Answered(to.ID, voted, n.clock())
			}
			n.reviewTerm()
		}
	}, nil)
}

func epochOf(j *model.Job) uint32 {
	if j.Succession == nil {
		return 0
	}
	return j.Succession.Epoch
}

// giveWay drops a job that has another home.
func (n *Node) giveWay(j *Job, s *model.Succession) {
	n.successions[j.ID] = s
	delete(n.stale, j.ID)
	for i, save := range n.saves {
		if save != nil && save.(home.JobEffect).JobID() == j.ID {
			n.saves[i] = nil // as in the store, where a job that comes back has a new key
		}
	}
	n.jobs = slices.DeleteFunc(n.jobs, func(other *Job) bool { return other == j })
	n.stepHome(home.Replaced{Succession: s})
}

// HandOver gives a home's jobs to its first standby, as before it sleeps or stops.
func (n *Node) HandOver() {
	n.after(0, func() {
		if !n.copied || n.lead.Closing() || len(n.saves) > 0 || n.awaiting != nil || n.unacked > 0 {
			return // a daemon waits for that
		}
		to := n.w.node(n.term.Members[0])
		n.lead.Give(to.ID, n.clock())
		n.term = n.lead.Term
		if n.tellTenure(); n.up {
			n.askToEnd(to, n.own())
		}
	})
}
