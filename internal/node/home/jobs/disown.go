package jobs

import (
	"context"
	"errors"
	"slices"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
)

// othersJobs returns the jobs that other owners' nodes have handed to this one.
func (q *Queue) othersJobs() ([]store.Job, error) {
	jobs, err := q.Store.Jobs()
	self := q.pool.Self()
	return slices.DeleteFunc(jobs, func(j store.Job) bool {
		if j.Origin == self.ID || j.Owner == self.Owner {
			return true
		}
		_, err := q.Store.Submission(j.ID) // it may have been submitted here, under an earlier key
		return !errors.Is(err, store.ErrNotFound)
	}), err
}

// Entrusted returns other owners' jobs that haven't ended, or whose results only this node has.
func (q *Queue) Entrusted() ([]store.Job, error) {
	jobs, err := q.othersJobs()
	receipts := q.Contents.Receipts(jobs)
	return slices.DeleteFunc(jobs, func(j store.Job) bool {
		last, err := q.Store.LastResult(j.Key)
		return err == nil && j.State.Final() && last <= receipts[j.ID]
	}), err
}

// Disown ends and removes other owners' jobs, with their files and logs.
func (q *Queue) Disown(ctx context.Context) error {
	jobs, err := q.othersJobs()
	for _, stored := range slices.Backward(jobs) { // dependents first
		err = errors.Join(err, q.disown(ctx, stored))
	}
	q.Contents.Sweep()
	return err
}

func (q *Queue) disown(ctx context.Context, stored store.Job) error {
	if j := q.find(stored.ID); j != nil {
		q.Abandon(j.ID, "its home is no longer in the pool")
		if err := q.awaitEnd(ctx, j, true); err != nil {
			return err
		}
	}
	q.control.Lock()
	defer q.control.Unlock()
	return q.Store.Remove(stored.Key)
}

// Abandon fails a job at once, unless it has ended.
func (q *Queue) Abandon(id model.JobID, why string) {
	q.control.Lock()
	defer q.control.Unlock()
	if j := q.find(id); j != nil && j.stage == running {
		q.overrule(j, store.End{State: model.Failed, Reason: why})
		q.home.Step(corehome.Abandoned{Job: id, Reason: why})
	} else if j != nil && j.stage != ending {
		q.end(j, store.End{State: model.Failed, Reason: why})
	}
}
