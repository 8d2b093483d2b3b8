package sim

import (
	"maps"
	"slices"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/standby"
)

// standing is a node's part in take-overs.
type standing struct {
	term        standby.Term
	votes       map[model.NodeID]standby.Vote
	successions map[model.JobID]*model.Succession
	stale       map[model.JobID]*jobCopy // its jobs that have been taken over, until it hears of that

	// Lost in a crash, and by home.
	seats  map[model.NodeID]*standby.Seat
	copies map[model.NodeID]map[model.JobID]*jobCopy
}

func (n *Node) seat(of model.NodeID) *standby.Seat {
	if n.seats[of] == nil {
		n.seats[of] = standby.Restore(standby.Vote{})
	}
	return n.seats[of]
}

func (n *Node) follow(of model.NodeID, term standby.Term, copies []*jobCopy) bool {
	if n.seat(of).Join(n.ID, term, n.clock()) {
		n.copies[of] = map[model.JobID]*jobCopy{}
	}
	if !n.seat(of).Heard(term.N, n.clock()) {
		return false
	}
	for _, c := range copies {
		// One that has yet to hear that it was replaced takes no copy.
		if had := n.copies[of][c.job.ID]; (had == nil || had.version <= c.version) && !slices.Contains(n.jobs, c.job) {
			n.copies[of][c.job.ID] = c
		}
	}
	return true
}

func (n *Node) cast(of model.NodeID, term model.Serial) bool {
	return n.seat(of).Cast(term, n.clock(), slices.Sorted(maps.Keys(n.copies[of])), func(v standby.Vote) error {
		n.votes[of] = v
		return nil
	})
}

func (n *Node) tendSeats(woke bool) {
	for _, of := range n.w.nodes {
		seat := n.seats[of.ID]
		if seat != nil && woke {
			seat.Woke(n.clock())
		}
		if seat == nil || !seat.Due(n.clock()) || len(n.copies[of.ID]) == 0 || !n.cast(of.ID, seat.Term()) || !n.survives() {
			continue
		}
		other, term := n.w.node(seat.Other()), seat.Term()
		n.roundTrip(other, other.starts, func() func() {
			if !other.cast(of.ID, term) {
				return nil
			}
			theirs := other.votes[of.ID]
			return func() {
				for _, id := range seat.Takes(theirs) {
					n.take(n.copies[of.ID][id])
				}
			}
		}, nil)
	}
}

func (n *Node) endTerm(of model.NodeID, term model.Serial, offered []*jobCopy) (voted bool) {
	voted, takes := n.seat(of).End(term)
	for _, c := range offered {
		if mine := n.copies[of][c.job.ID]; takes && mine != nil {
			n.take(mine)
		}
	}
	return voted
}

// take makes this node a job's home.
func (n *Node) take(c *jobCopy) {
	j, old := c.job, c.job.home
	if !n.up {
		return
	}
	n.w.checkTakeOver(n, c)
	n.w.TakeOvers++
	old.stale[j.ID] = &jobCopy{j, j.Job, j.State, j.Records, 0}
	if !slices.Contains(old.jobs, j) { // it has ended there
		delete(old.stale, j.ID)
	}
	spec := c.spec // the old home's core still has the last
	spec.Succession = &model.Succession{Job: j.ID, Key: j.Key, Epoch: epochOf(&c.spec) + 1, Home: n.ID}
	j.Succession, j.home, j.State, j.Records, j.cancelledIn = spec.Succession, n, c.state, maps.Clone(c.records), min(j.cancelledIn, 1)<<30
	j.Tasks = spec.Tasks // an elastic job may have grown since
	for task, r := range j.Records {
		r.Attempt.Claim = model.ClaimID{Home: n.ID, Serial: model.Inherited(r.Host, r.LeaseID)}
		j.Records[task] = r
	}
	n.jobs, n.successions[j.ID] = append(n.jobs, j), spec.Succession
	if past := pastOf(j.Records); !j.ended() {
		past.Taken = true
		n.stepHome(home.Submitted{Job: &spec, Past: past})
	}
}

// storeStale commits a save of a home that has been replaced, and reports whether it was one.
func (n *Node) storeStale(save home.Effect) bool {
	id := save.(home.JobEffect).JobID()
	stale := n.stale[id]
	if s, is := save.(home.SaveTask); is && stale != nil {
		stale.records[s.Record.Task] = s.Record
	} else if stale != nil {
		stale.state = save.(home.SaveJob).State
	}
	return n.w.job(id).home != n
}

// reported passes a report to the home, or tells its host of the job's new one.
func (n *Node) reported(from *Node, r model.Report) {
	if s := n.successions[r.Job]; s != nil && s.Home != n.ID {
		n.w.send(n, from, &n.w.Claims, func() { from.stepHost(host.Ordered{Order: model.Order{Succession: s}}) })
	} else {
		n.stepHome(home.Reported{Host: from.ID, Report: r})
	}
}
