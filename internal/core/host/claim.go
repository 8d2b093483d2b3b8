package host

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// resultDelay is how long a result waits for others to share its report,
// while the claim has tasks enough to go on with.
const resultDelay = 25 * time.Millisecond

// firstLook is how long a task runs before what it uses is worth a report.
const firstLook = 500 * time.Millisecond

type claim struct {
	id      model.ClaimID
	leaseID model.Serial
	job     *model.Job
	service bool   // as its job says, which is too far away in memory for each step's walks
	epoch   uint32 // of its job's home
	size    model.Resources
	gpus    []string

	account  *Account
	priority float64 // the owner's
	askedAt  model.Time
	pace     time.Duration // of its job's tasks so far, or 0
	endsIn   time.Duration // probably, as of the latest Host.foresee
	fill
	lender   *claim          // the grant in whose room it runs, with no size of its own
	borrowed model.Resources // what it uses, if it has no size

	// While it waits.
	waited   time.Duration
	booking  model.Booking
	bookedAt model.Time
	booked   bool          // it has had a booking, and keeps its place when the time comes
	opens    model.Opening // as its home was told
	toldAt   model.Time
	// As of the latest Host.line.
	userHas, jobHas int  // CPUs here
	overdue         bool // it goes before the claims that came after a large one which has waited too long

	phase   model.Phase
	refusal model.Refusal
	arrival model.Serial // orders the queue
	holding bool         // its size counts as claimed
	since   model.Time   // when it became ready
	closed  bool         // by its home

	lease  model.Time
	lapsed bool
	parted bool // its home has left the pool

	order     model.Serial // the latest applied
	seen      uint64
	started   int
	queue     []model.Assignment
	running   *model.Assignment
	taskState // of that task

	// Of a parallel job.
	worth    float64
	hostList model.Serial
	port     int

	staged      model.Transfer
	facts       map[string]string
	unsentFacts bool

	usage     Usage
	spreads   bool // over more cores than it claimed, while the owner needs some
	frozen    model.Refusal
	frozenAt  model.Time
	stalledAt model.Time // since when the owner has been using its place; 0 if not

	outcomes []model.Outcome // until acknowledged
	unsent   int             // of those, at the end
	reportAt model.Time
	renewAt  model.Time
}

// taskState is the part of a claim's state that is reset for each task.
type taskState struct {
	startedAt    model.Time
	using        model.Using
	ran, savedAt time.Duration // its unfrozen time, now and at its latest checkpoint
	checkpoint   *model.Outcome
	unsentSave   bool
	unsaved      string // why there is no later checkpoint
	restless     bool
	instance

	evicted       string     // why it has to leave
	killAt        model.Time // the end of its grace; else Never
	outgrown      bool
	warnedInPause bool // so the pause doesn't hold up its checkpoint
	stopped       bool // the home wants what it has written so far
	unwanted      bool // the home has dropped it
}

func (h *Host) prepared(e Prepared) {
	c := h.byLease(e.LeaseID)
	switch {
	case c == nil || c.phase != model.Staging:
	case e.Refusal.Reason != model.Accepted:
		h.end(c, e.Refusal)
	default:
		c.phase, c.since, c.reportAt = model.Ready, h.now, h.now
		c.staged, c.port = e.Staged, e.Port
	}
}

// advance does what is due between a claim's tasks.
func (h *Host) advance(c *claim) {
	if c.running != nil {
		return
	}
	if c.phase == model.Ready {
		if refusal := h.mustLeave(c); refusal.Reason != model.Accepted {
			h.end(c, refusal)
		} else if len(c.queue) > 0 {
			h.start(c)
		}
	}
	if c.phase == model.Ended && c.holding {
		c.holding, h.claimed = false, h.claimed.Minus(c.size)
		h.guests = slices.DeleteFunc(h.guests, func(g *claim) bool { return g == c })
		h.emit(Free{c.leaseID})
	}
}

func (h *Host) start(c *claim) {
	task := c.queue[0]
	c.queue, c.running = c.queue[1:], &task
	c.started, h.unsettled = c.started+1, true
	c.startedAt = h.now
	c.account.Tasks++
	c.account.unbilled.Tasks++
	start := Start{LeaseID: c.leaseID, Task: task}
	if c.job.Fenced() {
		start.Deadline = c.lease
	}
	h.emit(start)
}

func (h *Host) finished(e Finished) {
	c := h.byLease(e.LeaseID)
	if c == nil || c.running == nil {
		return
	}
	outcome := e.Outcome
	outcome.Assignment, c.running = *c.running, nil
	c.account.Used += outcome.CPU
	c.account.unbilled.CPU += (outcome.CPU - c.using.CPU).Seconds()
	c.staged = cmp.Or(e.Staged, c.staged)
	switch stopped := outcome.Ending == model.Signalled || outcome.Ending == model.Evicted; {
	case stopped && c.outgrown:
		outcome.Outgrow(c.usage.Memory)
	case c.size.Workers > 0 && c.evicted != "" && outcome.Success():
		outcome.Dismissed, outcome.Text = true, c.evicted
	case (stopped || c.size.Workers > 0 && outcome.Ending == model.Exited) && c.evicted != "":
		outcome.Ending, outcome.Code, outcome.Text = model.Evicted, model.CodeLull, c.evicted
		if c.unsaved != "" && !outcome.Saved {
			outcome.Text += "; no last checkpoint was taken, as " + c.unsaved
		}
	}
	if c.job.Service.Enabled() {
		c.finishService(&outcome)
	}
	if save := c.checkpoint; save != nil && outcome.Ending == model.Evicted && !outcome.Saved && (!c.stopped || outcome.Changes.Size == 0) {
		outcome.Carry(save.Checkpoint())
		outcome.Remote, outcome.Saved = save.Remote, true
	}
	unwanted := c.unwanted
	if c.evicted == "" {
		h.newsUntil = max(h.newsUntil, h.now.Add(min(c.ran/16, time.Second)))
	}
	c.taskState = (taskState{killAt: model.Never})
	if unwanted {
		h.emit(Discard{c.leaseID, outcome.N})
	} else {
		h.keep(c, outcome)
	}
	// An attached job's one task is done: the next in the queue need not wait
	// for the home to say so.
	if e.Refusal.Reason != model.Accepted || c.job.Attached {
		h.end(c, e.Refusal)
	}
}

// measured takes what a claim's task is using. Its home hears the first figures at once, and later ones with each renewal.
func (h *Host) measured(c *claim, u Usage) {
	c.usage = u
	if c.running == nil || h.now.Sub(c.startedAt) < firstLook {
		return
	}
	if c.using == (model.Using{}) && u.CPU > 0 {
		c.reportAt = h.now
	}
	c.account.unbilled.CPU += (u.CPU - c.using.CPU).Seconds()
	c.using = model.Using{CPU: u.CPU, Cores: u.Cores, Memory: u.Memory}
}

func (h *Host) checkpointed(e Checkpointed) {
	if c := h.byLease(e.LeaseID); c != nil && c.running != nil {
		e.Outcome.Assignment = bare(*c.running)
		c.checkpoint, c.savedAt, c.unsentSave, c.unsaved, c.reportAt = &e.Outcome, c.ran, true, "", h.now
	}
}

func (h *Host) stated(e Stated) {
	c := h.byLease(e.LeaseID)
	if c == nil {
		return
	}
	facts := map[string]string{} // a new map: the old one may be in a report
	maps.Copy(facts, c.facts)
	for _, name := range slices.Sorted(maps.Keys(e.Facts)) {
		if _, has := facts[name]; has || len(facts) < model.MaxFacts {
			facts[name] = e.Facts[name]
		}
	}
	c.facts, c.unsentFacts, c.reportAt = facts, true, min(c.reportAt, h.now.Add(resultDelay))
}

// bare returns an assignment without what its home need not be told again.
func bare(a model.Assignment) model.Assignment {
	return model.Assignment{N: a.N, Task: a.Task, Try: a.Try}
}

// keep holds an outcome for the home, and schedules a report for before the claim runs out of tasks.
func (h *Host) keep(c *claim, outcome model.Outcome) {
	outcome.Assignment, outcome.Age = bare(outcome.Assignment), -time.Duration(h.now) // each report adds its own time
	c.outcomes = append(c.outcomes, outcome)
	c.unsent++
	c.reportAt = min(c.reportAt, h.now.Add(resultDelay))
	switch {
	case !outcome.Success() || c.job.Service.Enabled():
		c.reportAt = h.now
	case c.unsent >= len(c.queue):
		// Not quite at once, if there is work left: reporting would take the CPU
		// from the next task just as it starts.
		c.reportAt = min(c.reportAt, h.now.Add(outcome.Ran*time.Duration(len(c.queue))/8))
	}
}

// giveBack returns the queued tasks that which picks.
func (h *Host) giveBack(c *claim, which func(model.Assignment) bool) {
	var kept []model.Assignment
	for _, task := range c.queue {
		if which(task) {
			h.keep(c, model.Outcome{Assignment: task, Ending: model.Returned})
		} else {
			kept = append(kept, task)
		}
	}
	c.queue = kept
}

// end lets a claim start nothing more. Its running task goes on.
func (h *Host) end(c *claim, why model.Refusal) {
	if c.phase != model.Ended {
		c.phase, c.refusal, c.reportAt, h.unsettled = model.Ended, why, h.now, true
	}
	h.giveBack(c, func(model.Assignment) bool { return true })
}

func (h *Host) checkLease(c *claim) {
	if c.lapsed = h.now >= c.lease; !c.lapsed {
		return
	}
	why := model.Refusal{Reason: model.Lapsed, Text: "lost touch with the job's home"}
	if h.now.Sub(c.lease) >= c.job.Outlasts() {
		h.evict(c, why, 0)
	} else {
		h.end(c, why)
	}
}

// forget reports whether nothing is left of a claim that its home could want.
func (h *Host) forget(c *claim) bool {
	if c.phase != model.Ended || c.holding {
		return false
	}
	patience := model.Orphaned
	if c.parted {
		patience = 2 * model.Lease // a standby has asked by then
	} else if c.job.Attached {
		patience = model.Lease + c.job.Outlasts() // its client has given up by then
	}
	if h.now.Sub(c.lease) >= patience {
		h.drop(c, func(uint64) bool { return true })
	}
	return len(c.outcomes) == 0 && (c.closed || c.lapsed)
}

// drop forgets the attempts that which picks, in whatever state they are.
func (h *Host) drop(c *claim, which func(n uint64) bool) {
	c.queue = slices.DeleteFunc(c.queue, func(task model.Assignment) bool { return which(task.N) })
	if c.running != nil && !c.unwanted && which(c.running.N) {
		c.unwanted = true
		h.emit(Kill{LeaseID: c.leaseID})
	}
	firstUnsent := len(c.outcomes) - c.unsent
	kept := c.outcomes[:0]
	for i := range c.outcomes {
		outcome := &c.outcomes[i]
		if !which(outcome.N) {
			if len(kept) < i {
				c.outcomes[len(kept)] = *outcome
			}
			kept = kept[:len(kept)+1]
			continue
		}
		if i >= firstUnsent {
			c.unsent--
		}
		h.emit(Discard{c.leaseID, outcome.N})
	}
	clear(c.outcomes[len(kept):])
	c.outcomes = kept
}

// wake returns when something is next due for a claim.
func (c *claim) wake() model.Time {
	if c.lapsed {
		return min(c.reportAt, c.renewAt, c.killAt)
	}
	return min(c.reportAt, c.renewAt, c.killAt, c.lease)
}

func (h *Host) report(c *claim) {
	renewal := h.now >= c.renewAt
	if !renewal && h.now < c.reportAt {
		return
	}
	if renewal {
		c.unsent, c.renewAt = len(c.outcomes), h.now.Add(model.Renewal)
	}
	report := model.Report{
		Claim: c.id, Job: c.job.ID, LeaseID: c.leaseID, Serial: h.serial.Next(), Stamp: h.now, Renewal: renewal,
		Phase: c.phase, Refusal: c.refusal, Seen: c.seen, Priority: c.priority, Staged: c.staged,
		Port: c.port, Watching: c.booking.Kind == model.Watch, Opening: c.opens.After(h.now.Sub(c.toldAt)), HostList: c.hostList,
		Outcomes: slices.Clone(c.outcomes[len(c.outcomes)-c.unsent:]),
	}
	for i := range report.Outcomes {
		report.Outcomes[i].Age += time.Duration(h.now)
	}
	if !c.unwanted {
		report.Running = c.running
	}
	if report.Running != nil {
		report.Headway = h.headway(c)
		if renewal || c.unsentSave {
			report.Checkpoint = c.checkpoint
		}
	}
	if renewal || c.unsentFacts {
		report.Facts = c.facts
	}
	c.unsent, c.unsentSave, c.unsentFacts, c.reportAt = 0, false, false, model.Never
	h.emit(Send{report})
}
