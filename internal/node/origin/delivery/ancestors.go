package delivery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/view"
)

// Ancestors is the deliveries of a new job's ancestors, paused while its inputs are captured.
type Ancestors []*Job

// HaveDelivered reports whether those jobs or their ancestors may have put something in the user's files, or have
// --append files there. It visits none of the ancestors, and never turns false again.
func (t *Tracker) HaveDelivered(ids []string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(ids, func(id string) bool {
		j := t.jobs[model.JobID(id)]
		return j != nil && j.fed
	})
}

// feed must come before a job's outputs are put in the user's files.
func (j *Job) feed() {
	t := j.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for next := []string{string(j.ID)}; len(next) > 0; next = next[1:] {
		if d := t.jobs[model.JobID(next[0])]; d != nil && !d.fed {
			d.fed, next = true, append(next, d.dependents...)
		}
	}
}

// PauseAncestors pauses those jobs' deliveries and their own ancestors', each between two whole results, until Resume.
func (t *Tracker) PauseAncestors(ctx context.Context, ids []string) (Ancestors, error) {
	t.mu.Lock()
	all := Ancestors(oldestFirst(t.reachable(ids, ancestorsOf)))
	t.mu.Unlock()
	for i, j := range all { // in one order, so that two submissions can't deadlock
		if err := j.pause(ctx); err != nil {
			all[:i].Resume()
			return nil, err
		}
	}
	return all, nil
}

// Resume lets the deliveries go on.
func (all Ancestors) Resume() {
	for _, j := range all {
		j.placed.RUnlock()
	}
}

// Delivered returns the last result of each that is in the user's files. It is stored with the job, so it
// leaves out those that have none there, unless their --append files are among the job's inputs.
func (all Ancestors) Delivered() map[string]uint64 {
	through := map[string]uint64{}
	for _, j := range all {
		if j.placed.through > 0 || j.appends() {
			through[string(j.ID)] = j.placed.through
		}
	}
	return through
}

func (j *Job) appends() bool {
	j.tracker.mu.Lock()
	defer j.tracker.mu.Unlock()
	return len(j.sub.GetJob().GetWorkspace().GetAppend()) > 0
}

// AddOutputs adds to a snapshot their delivered outputs, wherever those lie. There must be an ancestor.
func (all Ancestors) AddOutputs(ctx context.Context, snapshot *view.Snapshot, progress cas.Progress) error {
	more := snapshot.Additions(all[0].tracker.Private)
	for _, j := range all {
		if err := j.addDelivered(ctx, snapshot, more); err != nil {
			return err
		}
	}
	return more.Seal(ctx, progress)
}

// pause takes placed for reading, between two whole results.
func (j *Job) pause(ctx context.Context) error {
	for try := 1; ; try++ {
		j.placed.RLock()
		if !j.placed.midway {
			return nil
		}
		j.placed.RUnlock()
		if try == 2 {
			return fmt.Errorf("--after: the outputs of job %s are only partly here (%s); mend that, and run `lull fetch %[1]s`", j.ID, j.Status().GetTrouble())
		}
		select {
		case <-j.Kick():
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(maxTurn):
		}
	}
}

// addDelivered adds those of an ancestor's outputs that the capture may have passed over.
func (j *Job) addDelivered(ctx context.Context, snapshot *view.Snapshot, more *view.Additions) error {
	if j.placed.through == 0 && !j.appends() {
		return nil
	}
	j.tracker.mu.Lock()
	ws, since := j.sub.workspace(), time.Unix(0, j.sub.GetSince())
	j.tracker.mu.Unlock()
	if err := more.AddNamed(ws.Append); err != nil {
		return err
	}
	if j.placed.through == 0 || !slices.ContainsFunc(ws.Returns, func(root string) bool { return !snapshot.Covers(root) }) {
		return nil
	}
	return j.eachResult(ctx, 0, func(r storedResult) error {
		if r.GetSerial() > j.placed.through {
			return errEnough
		}
		changes, _, err := deliver.Narrow(ws, r.changes)
		if err != nil {
			return err
		}
		return more.Add(changes, r.inputs, deliver.Tag(j.ID, r.GetIndex()), since)
	})
}
