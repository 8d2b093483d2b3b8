package home

import (
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// MaxLosses is how many hosts may vanish under a task before it is taken
	// for the cause, and MaxTries how often in a row it may be stopped with nothing saved.
	MaxLosses = 5
	MaxTries  = 1000

	firstBackOff = 500 * time.Millisecond
	lastBackOff  = time.Minute
	// requeuePause keeps a script that requeues itself at once from spinning.
	requeuePause = 500 * time.Millisecond
	// retryElsewhereFor is how long, after its back-off, a retry waits for a host other than the one where it failed.
	retryElsewhereFor = 30 * time.Second
)

// conclude decides what an attempt's outcome means for its task.
func (h *Home) conclude(a *attempt, outcome model.Outcome) {
	j, t, host := a.claim.job, a.task, a.claim.host
	if outcome.Ending == model.Aborted && j.Command.Script != nil && !j.Command.HasItems() {
		h.stop(j, model.Cancelled, "")
	}
	if j.ending != nil {
		h.stopped(a, outcome)
		return
	} else if j.Gang.Rigid() {
		h.withhold(a, outcome)
		return
	} else if j.Service.Enabled() {
		h.concludeInstance(a, outcome)
		return
	}
	a.detach()
	h.touch(j)
	state, again := model.Queued, true
	var saved *model.Checkpoint
	t.stopsUnsaved++
	if outcome.Saved {
		saved = t.keep(outcome.Checkpoint())
		if outcome.Ending != model.TimedOut { // which may be its result too
			outcome.Changes, outcome.Stdout, outcome.Stderr = model.Blob{}, model.Blob{}, model.Blob{}
		}
	}
	blameless := outcome.Ending == model.Outgrown && h.grow(j, t, a.claim, &outcome)
	switch outcome.Ending {
	case model.Checkpointed:
		t.counted, again = max(t.counted, a.Try), !j.AtMostOnce() && t.stopsUnsaved < MaxTries
		t.unprompted = t.unprompted || outcome.Unvouched
		if !again && !outcome.Unvouched {
			outcome.Text = fmt.Sprintf("the task asked to be started again %d times without changing its checkpoint", t.stopsUnsaved)
		}
	case model.Requeued:
		t.counted, t.stopsUnsaved, again = max(t.counted, a.Try), 0, !j.AtMostOnce()
	case model.Aborted:
		t.counted, t.withdrawn = max(t.counted, a.Try), true
	case model.Returned:
		t.stopsUnsaved--
		// After a restart, an attempt that did start may have the same number.
		if t.tries == a.Try && t.counted < a.Try && !slices.ContainsFunc(t.live, func(other *attempt) bool { return other.Try == a.Try }) {
			t.tries--
		}
	case model.Lost:
		t.losses++
		again = !j.AtMostOnce() && t.losses < MaxLosses
		outcome.Text = h.lostText(j, t, host, outcome.Text)
	case model.Evicted:
		h.noteCutShort(a.claim, outcome.Ran)
		t.counted = max(t.counted, a.Try)
		again = !j.AtMostOnce() && t.stopsUnsaved < MaxTries
		outcome.Text = fmt.Sprintf("the task was evicted because %s %s", h.Name(host), outcome.Text)
	default:
		if blameless {
			t.counted = max(t.counted, a.Try)
			break
		}
		j.pace += (outcome.Ran - j.pace) / 4
		if j.succeeded+j.failed == 0 || outcome.Ran > 4*j.pace {
			j.pace = outcome.Ran // pipelining too deep costs more than too shallow
		}
		j.pace = max(j.pace, time.Microsecond)
		h.judge(j, t, host, outcome.Success())
		t.counted = max(t.counted, a.Try)
		if !outcome.Success() {
			t.failures = min(t.failures+1, t.tries) // a new home may hear again of one that the last had counted
			again = t.failures <= j.Retries
		}
	}
	switch {
	case outcome.Success():
		state = model.Succeeded
	case len(t.live) > 0: // another attempt may yet succeed
	case t.withdrawn:
		state = model.Cancelled
		j.asWithdrawn(t, &outcome)
	case !again:
		state = model.Failed
	case outcome.Ending == model.Requeued:
		j.rest(t, h.now.Add(requeuePause))
	case blameless || slices.Contains([]model.Ending{model.Returned, model.Lost, model.Evicted, model.Checkpointed}, outcome.Ending):
		j.enqueue(t)
		h.reconsider(j)
	default:
		h.backOff(j, t, host)
	}
	if outcome.Dismissed {
		outcome.Text = fmt.Sprintf("the worker left on notice, because %s %s", h.Name(host), outcome.Text)
	}
	if state.Final() {
		j.windingDown = j.windingDown || j.Gang.Elastic && !outcome.Dismissed
		h.finishTask(j, t, state)
	}
	switch {
	case j.Attached:
		h.acknowledge(a)
		if state.Final() {
			h.emit(Answer{Job: j.ID, Host: host, Outcome: outcome})
		}
	case state == model.Queued && (outcome.Ending == model.Returned && !a.recorded || len(t.live) > 0 && saved == nil):
		h.acknowledge(a)
	default:
		record := h.record(a, state)
		record.Outcome, record.Checkpoint = outcome, saved
		h.save(record, func() { h.acknowledge(a) })
	}
	h.finishIfDone(j)
}

func (h *Home) lostText(j *job, t *task, host model.NodeID, what string) string {
	text := h.Name(host) + " " + what
	switch {
	case j.AtMostOnce():
		return "outcome unknown: " + text + " while it had the task; no file came back, so run it again if that is safe"
	case t.losses >= MaxLosses:
		return fmt.Sprintf("%s, and that makes %d hosts lost under this task; it may be what brings them down", text, t.losses)
	}
	return text
}

func backOff(failures int) time.Duration { return min(firstBackOff<<min(failures-1, 16), lastBackOff) }

func (h *Home) backOff(j *job, t *task, failedOn model.NodeID) {
	j.rest(t, h.now.Add(backOff(t.failures)))
	t.avoid, t.avoidUntil = failedOn, 0
	if !j.Gang.Elastic && h.hasAlternative(j, failedOn) {
		t.avoidUntil = t.restUntil.Add(retryElsewhereFor)
	}
}

func (h *Home) finishTask(j *job, t *task, state model.State) {
	for _, other := range slices.Clone(t.live) {
		other.detach()
		other.claim.changed = true
		h.acknowledge(other)
	}
	j.dequeue(t)
	delete(j.begun, t.index)
	switch state {
	case model.Succeeded:
		j.succeeded++
	case model.Cancelled:
		j.cancelled++
	default:
		j.failed++
	}
}

func (h *Home) finishIfDone(j *job) {
	switch {
	case j.finished:
	case j.Gang.Elastic && (j.MaxFailures == 0 || j.failed < j.MaxFailures):
		h.finishGroup(j)
	case j.succeeded == j.Tasks:
		h.finish(j, model.Succeeded, "")
	case j.succeeded+j.cancelled == j.Tasks:
		h.finish(j, model.Cancelled, "")
	case j.succeeded+j.failed+j.cancelled == j.Tasks:
		h.finish(j, model.Failed, "")
	case j.MaxFailures > 0 && j.failed >= j.MaxFailures:
		h.stop(j, model.Failed, "stopped after "+model.Count(j.failed, "failed task"))
	}
}

// finish ends a job at once, and drops its running tasks. Its claims last until their results are on disk.
func (h *Home) finish(j *job, state model.State, reason string) {
	if !j.wantsOutcomes() {
		return
	}
	j.finished, j.ending = true, nil
	for _, c := range j.claims {
		for _, a := range slices.Clone(c.attempts) {
			if a.state != saving {
				a.detach()
				h.acknowledge(a)
			}
		}
		c.changed = true
		h.close(c)
	}
	h.touch(j)
	if h.jobs[j.Gang.From] != nil {
		h.touch(h.jobs[j.Gang.From])
	}
	if j.Attached {
		h.forget(j)
		return
	}
	h.saveEnd(j, state, reason, nil)
}

// saveEnd stores a job's end, and then acknowledges the parts that were stored with it.
func (h *Home) saveEnd(j *job, state model.State, reason string, parts []part) {
	for _, p := range parts {
		p.become(saving)
	}
	serial := h.whenSaved(func() {
		for _, p := range parts {
			h.acknowledge(p.attempt)
		}
		h.forget(j)
	})
	h.emit(SaveJob{serial, j.ID, state, reason})
}

func (h *Home) record(a *attempt, state model.State) model.TaskRecord {
	c, t := a.claim, a.task
	record := model.TaskRecord{
		Job: c.job.ID, Task: t.index, State: state, Tries: t.tries, Failures: t.failures, Losses: t.losses,
		Host: c.host, HostName: h.Name(c.host), Attempt: model.AttemptID{Claim: c.id, N: a.N}, LeaseID: c.leaseID,
	}
	if state == model.Running {
		record.Outcome.Age = h.now.Sub(c.headSince)
	}
	return record
}

func (h *Home) recordStart(a *attempt) {
	a.recorded = true
	h.save(h.record(a, model.Running), func() {})
}

func (h *Home) save(record model.TaskRecord, then func()) {
	h.emit(SaveTask{Serial: h.whenSaved(then), Record: record})
}

func (h *Home) whenSaved(then func()) (serial uint64) {
	h.saves++
	h.unsaved = append(h.unsaved, unsaved{h.saves, then})
	return h.saves
}
