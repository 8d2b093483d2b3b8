package home

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// A claim is sent this much work ahead, and at most maxAhead tasks, so that
	// it never waits for the home and its results can travel in batches.
	workAhead = 60 * time.Millisecond
	maxAhead  = 48
)

// feed gives a job's tasks to its claims, and gives back the claims that it
// has no use for.
func (h *Home) feed(j *job) {
	working, awaitingTask, awaitingMove := 0, 0, 0
	for _, c := range j.claims {
		if c.unfinished > 0 {
			working++
		}
	}
	// Every claim gets one task before any gets a second.
	for _, c := range j.claims {
		switch {
		case !c.open() || c.waiting() || c.unfinished > 0:
		case c.phase != model.Ready:
			awaitingTask++
		case h.shunned(j, c.host), h.outlastsHost(c):
			h.close(c)
		case len(c.attempts) >= model.MaxAttempts, j.Workspace.InTurn && j.collecting():
		case (j.Limit == 0 || working < j.Limit) && h.assign(c):
			working++
		case h.moveTaskTo(c, awaitingMove):
			awaitingMove++
		case (j.Limit == 0 || working < j.Limit) && j.waiting() == 0 && h.recall(j, awaitingTask):
			awaitingTask++
		default:
			h.close(c)
		}
	}
	// An order costs nearly as much for one task as for many, so a deep pipeline is topped up only once a third of it is free.
	depth := j.depth()
	least := max(depth/3, 1)
	for _, c := range j.claims {
		room := min(depth-c.unfinished, model.MaxAttempts-len(c.attempts))
		if room < least || !h.mayWorkAhead(c) {
			continue
		}
		for ; room > 0 && j.waiting() > awaitingTask; room-- {
			if !h.assign(c) {
				break
			}
		}
	}
	h.shed(j)
}

// depth returns how many tasks a claim should have, the running one included.
func (j *job) depth() int {
	if j.pace == 0 || j.AtMostOnce() || j.Fenced() || j.Workspace.InTurn || j.Command.Checkpoint.Enabled() || j.grown {
		return 1
	}
	return 1 + min(max(int(workAhead/j.pace), 1), maxAhead)
}

// mayWorkAhead reports whether a claim has a task, and may be sent more to follow it.
func (h *Home) mayWorkAhead(c *claim) bool {
	return c.open() && c.unfinished > 0 && c.headway.Frozen.Reason == model.Accepted && !h.outlastsHost(c) &&
		c.head().task.losses == 0 && !h.doubted(c.job, c.host)
}

func (h *Home) assign(c *claim) bool {
	j := c.job
	memory := c.ask.Job.Needs.Memory
	if j.Service.Enabled() { // its claims vary in size within its range
		memory = j.named
	}
	t := j.take(c.host, memory, c.unfinished == 0, h.now)
	if t == nil {
		return false
	}
	h.startAttempt(c, t, false)
	return true
}

// startAttempt makes an attempt at a task. more says that another of its gang follows.
func (h *Home) startAttempt(c *claim, t *task, more bool) {
	j := c.job
	if c.unfinished == 0 {
		c.headSince = h.now
	}
	a := c.adopt(t, model.Assignment{N: c.issued + 1, Task: t.index, Try: t.tries + 1, Resume: t.checkpoint, Unprompted: t.unprompted})
	// In a live job, a later attempt must find what the last one has sent home.
	if j.recordsStarts() || j.Workspace.Live && j.Command.Script != nil && t.tries > 1 {
		a.become(recording)
		a.recorded = true
		h.emit(SaveTask{h.whenSaved(func() {
			if a.state == recording {
				a.become(sent)
				c.changed = true
				h.touch(j)
			}
		}), h.record(a, model.Running), more})
	}
}

// recall asks the claim with the longest queue to give half of it back, unless more tasks are already coming
// back than other idle claims wait for. It reports whether an idle claim can expect a task.
func (h *Home) recall(j *job, others int) bool {
	var longest []*attempt
	coming := 0
	for _, c := range j.claims {
		var queued []*attempt
		for _, a := range c.attempts {
			if a.state != sent || a == c.head() {
				continue
			}
			if a.recalled {
				coming++
			} else {
				queued = append(queued, a)
			}
		}
		if len(queued) > len(longest) {
			longest = queued
		}
	}
	if coming > others {
		return true
	}
	for _, a := range longest[len(longest)/2:] {
		a.recalled, a.claim.changed = true, true
	}
	return len(longest) > 0
}

// shed closes claims that are not yet ready, once the job has enough: first
// those in queues, then the latest.
func (h *Home) shed(j *job) {
	short := j.short()
	// A host that seemed to have room may only queue the claim, so the job keeps its other places until it has heard.
	unanswered := slices.ContainsFunc(j.claims, func(c *claim) bool { return c.open() && c.phase == model.Asked && !c.waiting() })
	for _, c := range slices.Backward(j.claims) {
		switch {
		case short > 0:
			return
		case !c.open(), c.waiting() && unanswered:
		case c.waiting():
			h.close(c)
		case short < 0 && c.phase < model.Ready:
			h.close(c)
			short++
		}
	}
}
