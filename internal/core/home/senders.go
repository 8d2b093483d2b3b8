package home

import "github.com/lullpool/lull/internal/core/model"

// Sender is the attempt for which a host says that it speaks.
type Sender struct {
	Job     model.JobID
	Host    model.NodeID
	LeaseID model.Serial
	N       uint64
}

func (h *Home) attemptOf(s Sender) *attempt {
	for _, c := range h.onHost[s.Host] {
		if a := c.attempt(s.N); a != nil && a.state == sent && c.leaseID == s.LeaseID && c.job.ID == s.Job && !c.job.mute() {
			return a
		}
	}
	return nil
}

// TaskOf returns a sender's task, if its host has been given that attempt and has not said that it has ended.
func (h *Home) TaskOf(s Sender) (task int, running bool) {
	if a := h.attemptOf(s); a != nil {
		return a.Task, true
	}
	return 0, false
}

func (h *Home) shared(e Shared) {
	if a := h.attemptOf(e.Sender); a != nil && a.claim.job.wantsOutcomes() {
		record := h.record(a, model.Running)
		a.recorded, record.Outcome.Changes = true, e.Changes
		h.save(record, func() {})
	}
}
