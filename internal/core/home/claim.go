package home

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// repeat is how long an order goes unanswered before it is sent again.
	repeat = time.Second
	// patience is how long a host has to answer a request for a claim.
	patience = 4 * time.Second
)

type claim struct {
	id   model.ClaimID
	host model.NodeID
	job  *job
	size model.Resources
	// unfinished counts the attempts with no outcome. It is beside size since each placing reads both, of every claim.
	unfinished int
	ask        model.Ask

	leaseID   model.Serial
	phase     model.Phase
	refusal   model.Refusal // why it is pending
	report    model.Serial  // the latest
	renewal   model.Serial  // the latest of those that listed all its attempts
	stamp     model.Time    // of that report, on the host's clock
	heard     model.Time    // by Home.awake
	sent      model.Time    // likewise
	headSince model.Time    // when its present task reached the head of its queue

	attempts       []*attempt // by N, until they are acknowledged
	issued         uint64
	seen           uint64
	inherited      bool // from before a restart or a lapse: it may hold attempts not known here
	attemptsListed bool // inherited, and a renewal has since listed its attempts
	closed         bool
	headway        model.Headway
	facts          map[string]string // as last reported
	changed        bool              // an order is due

	// While it waits.
	booking   model.Booking
	bookedAt  model.Time
	opening   model.Opening
	watching  bool // as its host last said
	openingAt model.Time

	// Of a parallel job.
	ranks    int     // if they are not the job's
	power    float64 // of a vacant claim
	worth    float64
	port     int
	hostList model.Serial // the version that its host has
}

type attempt struct {
	model.Assignment
	task   *task
	claim  *claim
	state  attemptState
	listed model.Serial // the latest report that had it

	recalled bool
	recorded bool // stored as running
	fetching bool // an interim checkpoint
	listened bool // of a service

	moving     bool    // another claim is ready for its task, or its gang has failed
	leastPower float64 // of a host that it would move to
}

type attemptState uint8

const (
	recording  attemptState = iota // not sent until its start is on disk
	sent                           // no outcome yet
	collecting                     // its files are being fetched
	withheld                       // until the rest of its gang has ended
	saving                         // not acknowledged until its result is on disk
)

// open reports whether the claim may yet be given tasks.
func (c *claim) open() bool { return !c.closed && c.phase < model.Ended }

// holds reports whether the claim has part of its host, or is about to.
func (c *claim) holds() bool { return c.unfinished > 0 || c.open() && !c.waiting() }

// waiting reports whether the claim is in its host's queue, or on its way there.
func (c *claim) waiting() bool {
	return c.phase == model.Pending || c.phase == model.Asked && c.ask.Wait
}

// head returns the attempt that is running, or about to.
func (c *claim) head() (first *attempt) {
	// From the end, since hundreds of attempts before it may be waiting for a commit.
	left := c.unfinished
	for i := len(c.attempts) - 1; i >= 0 && left > 0; i-- {
		if a := c.attempts[i]; a.state <= sent {
			first, left = a, left-1
		}
	}
	return first
}

func (c *claim) search(n uint64) (int, bool) {
	return slices.BinarySearchFunc(c.attempts, n, func(a *attempt, n uint64) int { return cmp.Compare(a.N, n) })
}

func (c *claim) attempt(n uint64) *attempt {
	if i, found := c.search(n); found {
		return c.attempts[i]
	}
	return nil
}

// adopt records a new attempt in both the claim and the task.
func (c *claim) adopt(t *task, as model.Assignment) *attempt {
	a := &attempt{Assignment: as, task: t, claim: c, state: sent}
	i, _ := c.search(as.N)
	c.attempts = slices.Insert(c.attempts, i, a)
	c.unfinished++
	c.issued, c.changed = max(c.issued, as.N), true
	t.live, t.tries = append(t.live, a), max(t.tries, as.Try)
	return a
}

func (a *attempt) become(state attemptState) {
	if a.state <= sent {
		a.claim.unfinished--
	}
	a.state = state
	if state <= sent {
		a.claim.unfinished++
	}
}

// detach removes an attempt from its task, which has no more use for it.
func (a *attempt) detach() {
	a.become(saving)
	is, j := func(other *attempt) bool { return other == a }, a.claim.job
	a.task.live, j.movers = slices.DeleteFunc(a.task.live, is), slices.DeleteFunc(j.movers, is)
}

// acknowledge lets the host forget an attempt, or stop it if it still runs. An open claim gets no extra order
// for this: its next one, a renewal at the latest, is soon enough.
func (h *Home) acknowledge(a *attempt) {
	c := a.claim
	if i, found := c.search(a.N); found && i == 0 { // as most are, and then the rest need not move
		c.attempts[0], c.attempts = nil, c.attempts[1:]
	} else if found {
		c.attempts = slices.Delete(c.attempts, i, i+1)
	}
	c.changed = c.changed || !c.open()
	h.touch(c.job)
}

func (h *Home) add(c *claim) *claim {
	c.heard, c.headSince, c.changed = h.awake, h.now, true
	h.claims[c.id] = c
	h.onHost[c.host] = append(h.onHost[c.host], c)
	c.job.claims = append(c.job.claims, c)
	h.touch(c.job)
	return c
}

// inherit takes up a claim that the home had lost track of, for as long as it
// takes to finish the task that it is running.
func (h *Home) inherit(j *job, id model.ClaimID, host model.NodeID, leaseID model.Serial) *claim {
	c := &claim{id: id, host: host, job: j, leaseID: leaseID, phase: model.Ready, inherited: true, closed: true}
	if ad := h.view.Get(host); ad != nil {
		c.size = ad.Size(&j.Needs)
	}
	return h.add(c)
}

func (h *Home) close(c *claim) {
	if !c.closed {
		c.closed, c.changed = true, true
		h.touch(c.job)
	}
}

func (h *Home) remove(c *claim) {
	is := func(other *claim) bool { return other == c }
	delete(h.claims, c.id)
	c.job.claims = slices.DeleteFunc(c.job.claims, is)
	if h.onHost[c.host] = slices.DeleteFunc(h.onHost[c.host], is); len(h.onHost[c.host]) == 0 {
		delete(h.onHost, c.host)
	}
	h.reconsiderAll() // there is room, or a place in the queue
}

// lose gives up on a claim, and on the attempts that it hadn't brought home.
func (h *Home) lose(c *claim, what string) {
	h.remove(c)
	for _, a := range slices.Clone(c.attempts) {
		switch {
		case a.state >= withheld || !c.job.wantsOutcomes():
		case a.state == recording:
			h.conclude(a, model.Outcome{Assignment: a.Assignment, Ending: model.Returned})
		default:
			h.conclude(a, model.Outcome{Assignment: a.Assignment, Ending: model.Lost, Code: model.CodeLull, Text: what})
		}
	}
	h.touch(c.job)
}

func (h *Home) checkSilence(c *claim) {
	if c.job.mute() && !c.job.Fenced() { // its task goes on, and is heard of when the home listens again
		c.heard = h.awake
	}
	silence := h.awake.Sub(c.heard)
	switch {
	case c.phase == model.Asked && silence >= patience:
		h.giveUp(c)
	case silence >= model.Lease+model.Margin && silence >= model.Lease+model.Margin+h.absence(c), c.job.ending != nil && c.unfinished > 0 && silence >= StopPatience:
		h.refused(c.job, c.host, noAnswer)
		h.lose(c, "stopped answering")
	case (c.report == 0 || silence > model.Renewal+repeat || c.bookingUnconfirmed() || c.job.ending != nil && c.unfinished > 0) && h.awake.Sub(c.sent) >= repeat:
		c.changed = true
		h.touch(c.job)
	}
}

// absence returns how much longer than a lease a claim is waited for. An attached task can't be
// run again, so its host is given up only when it has surely stopped the task, or has left the pool.
func (h *Home) absence(c *claim) time.Duration {
	if c.job.unheardOf() && !c.job.Fenced() && h.view.Get(c.host) != nil {
		return c.job.Outlasts()
	}
	if !c.job.Attached || h.view.Get(c.host) == nil || !c.live() || c.head() != nil && c.head().moving {
		return 0
	}
	return c.job.Outlasts()
}

var noAnswer = model.Refusal{Reason: model.Unreachable, Text: "does not answer"}

// giveUp leaves a host that is silent, where no task is at stake.
func (h *Home) giveUp(c *claim) {
	h.refused(c.job, c.host, noAnswer)
	h.close(c)
}

func (h *Home) sendOrders(j *job) {
	for i := 0; i < len(j.claims) && !j.mute(); i++ {
		c := j.claims[i]
		if c.phase == model.Ended {
			h.close(c)
		}
		if c.changed {
			h.emit(Send{c.host, j.ID, h.order(c)})
		}
		// Forgetting is safe even if that order is lost: the host reports
		// again, and is told the same.
		if c.closed && len(c.attempts) == 0 {
			h.remove(c)
			i--
		}
	}
}

func (h *Home) order(c *claim) model.Order {
	c.changed, c.sent = false, h.awake
	o := model.Order{Claim: c.id, Serial: h.serial.Next(), LeaseID: c.leaseID, Renews: c.stamp, Known: c.issued, Close: c.closed, Booking: h.booked(c), Worth: c.worth, Pace: c.job.pace}
	if r := c.job.hostList; r != nil && r.Version > c.hostList && c.unfinished > 0 {
		o.HostList = r
	}
	if c.report == 0 {
		o.Succession = c.job.Succession
	}
	if c.leaseID == 0 && !c.closed {
		o.Ask = &c.ask
	}
	if len(c.attempts) > maxAhead {
		o.Add, o.Keep = make([]model.Assignment, 0, c.unfinished), make([]uint64, 0, len(c.attempts))
	}
	for _, a := range c.attempts {
		switch {
		case a.state == recording:
		case a.N > c.seen && a.state == sent:
			o.Add = append(o.Add, a.Assignment)
		default:
			o.Keep = append(o.Keep, a.N)
		}
		o.Move = o.Move || a.moving && a.state == sent
		o.Stop = o.Stop || a.state == sent && (c.job.ending != nil || a.moving && c.job.endedFromOutside() || a.task.withdrawn && a == c.head())
		if a.recalled && a.state == sent {
			o.Recall = append(o.Recall, a.N)
		}
	}
	return o
}
