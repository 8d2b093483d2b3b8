package home

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// part is how one task of a rigid gang ended. It is neither stored nor acknowledged
// until all have, since the gang has one result.
type part struct {
	*attempt
	outcome model.Outcome
	stopped bool // only because another had failed
}

// withhold takes the outcome of a rigid gang's task, and holds it until the whole gang has ended.
func (h *Home) withhold(a *attempt, outcome model.Outcome) {
	j := a.claim.job
	a.detach()
	a.become(withheld)
	stopped := a.moving && (outcome.Ending == model.Returned || outcome.Ending == model.Evicted && cmp.Or(a.claim.refusal.Reason, model.Moved) == model.Moved)
	j.parts = append(j.parts, part{a, outcome, stopped})
	h.touch(j)
}

// rejoins reports whether an attempt that the home had lost track of still belongs to the running gang. That
// happens when it was the home that was away.
func (j *job) rejoins(t *task, as model.Assignment) bool {
	return as.Try == t.tries && as.Try > t.counted && len(t.live) == 0 && !slices.ContainsFunc(j.parts, func(p part) bool { return p.task == t })
}

// judgeGang stops a gang that has lost a task, and gives its result when all have ended.
func (h *Home) judgeGang(j *job) {
	if !j.underWay() {
		return
	}
	var live []*attempt
	for _, c := range j.claims {
		live = append(live, slices.DeleteFunc(slices.Clone(c.attempts), func(a *attempt) bool { return a.state > collecting })...)
	}
	broken := slices.ContainsFunc(j.parts, func(p part) bool { return !p.outcome.Success() })
	whole := len(live)+len(j.parts) == j.Tasks
	if !whole {
		j.wholeBy = cmp.Or(j.wholeBy, h.now.Add(model.Lease+model.Margin))
		j.dueAt, broken = min(j.dueAt, j.wholeBy), broken || h.now >= j.wholeBy
	}
	for _, a := range live {
		if broken && !a.moving {
			a.moving, a.claim.changed = true, true
		}
	}
	if len(live) == 0 && (whole || broken) {
		h.concludeGang(j)
	}
}

// endedFromOutside reports whether a gang's tasks are stopped by its user or its time limit. Then each one's files come
// back, as if it had been first to end.
func (j *job) endedFromOutside() bool {
	return j.interrupted || slices.ContainsFunc(j.parts, func(p part) bool { return p.outcome.Ending == model.TimedOut })
}

// cause returns the part that decides for a gang. When a host goes, the other ranks
// often fail before the news arrives, so the host is blamed first.
func (j *job) cause() part {
	blame := func(p part) int {
		switch ending := p.outcome.Ending; {
		case p.stopped:
			return 1
		case p.outcome.Success():
			return 0
		case ending == model.Requeued:
			return 5
		case ending == model.Lost:
			return 4
		case ending == model.Evicted || ending == model.Returned:
			return 3
		}
		return 2
	}
	cause := slices.MaxFunc(j.parts, func(a, b part) int { return blame(a) - blame(b) })
	if len(j.parts) < j.Tasks && blame(cause) < 2 {
		cause.outcome = model.Outcome{Ending: model.Lost, Code: model.CodeLull, Text: "outlasted the rest of its gang"}
	}
	return cause
}

func (h *Home) concludeGang(j *job) {
	cause, parts := j.cause(), j.parts
	j.parts, j.wholeBy = nil, 0
	all := func(ending model.Ending) bool {
		return !slices.ContainsFunc(parts, func(p part) bool { return p.outcome.Ending != ending })
	}
	state, host, o, lead := model.Queued, cause.claim.host, &cause.outcome, *cause.task
	failure, again := false, !j.AtMostOnce()
	lead.stopsUnsaved++
	switch {
	case o.Success():
		state = model.Succeeded
	case all(model.Returned) && j.Gang.From == "": // a spawn has no other hosts to go to
		again = true
	case o.Ending == model.Requeued:
		lead.stopsUnsaved = 0
	case o.Ending == model.Lost:
		lead.losses++
		again, o.Text = again && lead.losses < MaxLosses, h.lostText(j, &lead, host, o.Text)
	case o.Ending == model.Evicted || o.Ending == model.Returned:
		why := cmp.Or(o.Text, cause.claim.refusal.Text, "took its place back")
		again = again && lead.stopsUnsaved < MaxTries
		o.Ending, o.Code, o.Text = model.Evicted, model.CodeLull, fmt.Sprintf("the gang was evicted because %s %s", h.Name(host), why)
	default:
		lead.failures++
		failure, again = true, lead.failures <= j.Retries
	}
	if state != model.Succeeded && !again {
		state = model.Failed
	}
	answer := Answer{Job: j.ID, Host: host, Outcome: *o}
	for index := range j.Tasks {
		t := j.unfinished(index)
		t.tries, t.failures, t.losses, t.stopsUnsaved = lead.tries, lead.failures, lead.losses, lead.stopsUnsaved
		if !all(model.Lost) {
			t.counted = t.tries
		}
		j.dequeue(t)
		switch {
		case state.Final():
			h.finishTask(j, t, state)
		case failure:
			j.rest(t, h.now.Add(backOff(t.failures)))
		case o.Ending == model.Requeued:
			j.rest(t, h.now.Add(requeuePause))
		default:
			j.enqueue(t)
		}
		record, then := model.TaskRecord{Job: j.ID, Task: index, State: state, Tries: t.tries, Failures: t.failures, Losses: t.losses, Outcome: *o}, func() {}
		if i := slices.IndexFunc(parts, func(p part) bool { return p.task == t }); i >= 0 {
			p := parts[i]
			p.become(saving)
			record, then = h.record(p.attempt, state), func() { h.acknowledge(p.attempt) }
			record.Outcome = p.outcome
			if p.task == cause.task {
				record.Outcome = *o
				if o.Ending == model.Requeued && o.Saved {
					record.Checkpoint = t.keep(o.Checkpoint())
				}
			} else if !o.Success() {
				record.Outcome.Text = fmt.Sprintf("its gang ended with task %d on %s", cause.Task, h.Name(host))
			}
			answer.Parts = append(answer.Parts, Part{p.claim.host, record.Outcome})
		}
		if j.Attached {
			then()
		} else {
			h.emit(SaveTask{h.whenSaved(then), record, index < j.Tasks-1})
		}
	}
	if j.Attached && state.Final() {
		h.emit(answer)
	}
	h.reconsider(j)
	h.finishIfDone(j)
}
