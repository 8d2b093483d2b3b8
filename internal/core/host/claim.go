package host

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// resultDelay is how long a result waits for others to share its report,
// while the claim has tasks enough to go on with.
const resultDelay = 25 * time.Millisecond

type claim struct {
	id    model.ClaimID
	grant model.Serial
	job   *model.Job
	size  model.Resources

	phase   model.Phase
	refusal model.Refusal
	ticket  model.Serial // its age in the queue
	holding bool         // its size counts as claimed
	since   model.Time   // when it became ready
	closed  bool         // by its home

	lease  model.Time
	lapsed bool

	order    model.Serial // the latest applied
	seen     uint64
	started  int
	queue    []model.Assignment
	running  *model.Assignment
	evicted  string // why the running task is being killed
	unwanted bool   // the home has dropped the running task

	outcomes []model.Outcome // until acknowledged
	unsent   int             // of those, at the end
	reportAt model.Time
	renewAt  model.Time
}

func (h *Host) prepared(e Prepared) {
	c := h.granted(e.Grant)
	switch {
	case c == nil || c.phase != model.Staging:
	case e.Refusal.Reason != model.Accepted:
		h.end(c, e.Refusal)
	default:
		c.phase, c.since, c.reportAt = model.Ready, h.now, h.now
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
		h.emit(Free{c.grant})
	}
}

func (h *Host) start(c *claim) {
	task := c.queue[0]
	c.queue, c.running, c.evicted, c.unwanted = c.queue[1:], &task, "", false
	c.started++
	start := Start{Grant: c.grant, Task: task}
	if c.job.Fenced() {
		start.Deadline = c.lease
	}
	h.emit(start)
}

func (h *Host) finished(e Finished) {
	c := h.granted(e.Grant)
	if c == nil || c.running == nil {
		return
	}
	outcome := e.Outcome
	outcome.Assignment, c.running = *c.running, nil
	if c.evicted != "" && (outcome.Ending == model.Signalled || outcome.Ending == model.Evicted) {
		outcome = model.Outcome{Assignment: outcome.Assignment, Ending: model.Evicted, Code: model.CodeLull,
			Text: c.evicted, Ran: outcome.Ran, CPU: outcome.CPU}
	}
	if c.unwanted {
		h.emit(Discard{c.grant, outcome.N})
	} else {
		h.keep(c, outcome)
	}
	// An attached job's one task is done: the next in the queue need not wait
	// for the home to say so.
	if e.Refusal.Reason != model.Accepted || c.job.Attached {
		h.end(c, e.Refusal)
	}
}

// keep holds an outcome for the home, and tells it before the claim runs dry.
func (h *Host) keep(c *claim, outcome model.Outcome) {
	outcome.Item, outcome.Age = "", -time.Duration(h.now) // each report adds its own time
	c.outcomes = append(c.outcomes, outcome)
	c.unsent++
	c.reportAt = min(c.reportAt, h.now.Add(resultDelay))
	switch {
	case !outcome.Success():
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
		c.phase, c.refusal, c.reportAt = model.Ended, why, h.now
	}
	h.giveBack(c, func(model.Assignment) bool { return true })
}

// evict ends a claim and its running task.
func (h *Host) evict(c *claim, why model.Refusal) {
	h.end(c, why)
	if c.running != nil && c.evicted == "" {
		c.evicted = why.Text
		h.emit(Kill{c.grant})
	}
}

func (h *Host) checkLease(c *claim) {
	if c.lapsed = h.now >= c.lease; !c.lapsed {
		return
	}
	why := model.Refusal{Reason: model.Lapsed, Text: "lost touch with the job's home"}
	if c.job.Fenced() || h.now.Sub(c.lease) >= model.Orphaned {
		h.evict(c, why)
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
	if c.job.Attached {
		patience = model.Lease // its client has given up by then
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
		h.emit(Kill{c.grant})
	}
	firstUnsent := len(c.outcomes) - c.unsent
	kept := c.outcomes[:0]
	for i, outcome := range c.outcomes {
		if !which(outcome.N) {
			kept = append(kept, outcome)
			continue
		}
		if i >= firstUnsent {
			c.unsent--
		}
		h.emit(Discard{c.grant, outcome.N})
	}
	clear(c.outcomes[len(kept):])
	c.outcomes = kept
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
		Claim: c.id, Job: c.job.ID, Grant: c.grant, Serial: h.serial.Next(), Stamp: h.now, Renewal: renewal,
		Phase: c.phase, Refusal: c.refusal, Seen: c.seen,
		Outcomes: slices.Clone(c.outcomes[len(c.outcomes)-c.unsent:]),
	}
	for i := range report.Outcomes {
		report.Outcomes[i].Age += time.Duration(h.now)
	}
	if !c.unwanted {
		report.Running = c.running
	}
	c.unsent, c.reportAt = 0, model.Never
	h.emit(Send{report})
}
