package home

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// withdraw cancels some tasks, and lets the job's others go on.
func (h *Home) withdraw(j *job, tasks []int) {
	if j.finished || j.Attached || j.Gang.Enabled() || j.Service.Enabled() {
		return
	}
	for _, index := range tasks {
		t := j.unfinished(index)
		if t == nil {
			continue
		}
		if t.withdrawn = true; slices.ContainsFunc(t.live, func(a *attempt) bool { return a.state != recording }) {
			for _, a := range t.live {
				h.close(a.claim) // so that the order to stop can't hit a task that is sent later
				a.claim.changed = true
			}
			continue
		}
		record := model.TaskRecord{Job: j.ID, Task: index, State: model.Cancelled, Tries: t.tries, Failures: t.failures, Losses: t.losses}
		j.asWithdrawn(t, &record.Outcome)
		h.finishTask(j, t, model.Cancelled)
		h.save(record, func() {})
	}
	h.touch(j)
	h.reconsider(j)
	h.finishIfDone(j)
}

// asWithdrawn makes o the result of a task that was cancelled by itself.
func (j *job) asWithdrawn(t *task, o *model.Outcome) {
	if o.Ending != model.Lost {
		o.Ending, o.Code, o.Text = model.Aborted, model.CodeLull, "the task was cancelled"
	}
	if o.Changes.Size == 0 && t.checkpoint != nil && j.Command.ReturnsCheckpoint() {
		o.Carry(t.checkpoint)
	}
}

// reopen queues tasks again that had ended.
func (h *Home) reopen(j *job, records []model.TaskRecord) {
	if j.finished {
		return
	}
	for _, r := range records {
		if !j.taken.Has(r.Task) || j.begun[r.Task] != nil {
			continue
		}
		switch r.State {
		case model.Succeeded:
			j.succeeded--
		case model.Cancelled:
			j.cancelled--
		default:
			j.failed--
		}
		j.begun[r.Task] = &task{index: r.Task, tries: r.Tries, counted: r.Tries, checkpoint: r.Checkpoint}
		j.enqueue(j.begun[r.Task])
	}
	h.reconsider(j)
}

// GoesOn reports whether the home has a job that may yet start tasks.
func (h *Home) GoesOn(id model.JobID) bool { return h.jobs[id] != nil && !h.jobs[id].finished }
