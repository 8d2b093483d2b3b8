package delivery

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	coredelivery "github.com/lullpool/lull/internal/core/delivery"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Job is the delivery of one job. Each pass brings all its results so far.
type Job struct {
	ID    model.JobID
	User  string
	Actor userfs.Actor

	tracker *Tracker
	home    atomic.Pointer[model.NodeID]

	// Under the Tracker's mu.
	sub        *record // never changed, only replaced
	trouble    error   // of the latest pass
	backoff    coredelivery.Backoff
	next       chan struct{} // closed after the next pass to begin; nil if none is due
	passed     chan struct{} // closed after any pass
	busy       bool
	removed    bool
	fed        bool        // it or an ancestor may have outputs in the user's files
	dependents []string    // the jobs that wait for it
	move       *pb.Lineage // to a new home, until that is stored
	former     []*pb.FormerHome
	interrupt  context.CancelFunc // ends the wait for a page

	placed placement

	saved   atomic.Uint64 // the cursor that is on disk
	saveDue atomic.Bool   // the home has asked for a receipt

	caughtUpIn atomic.Uint32 // one more than the round in which its ancestors were found delivered

	// For the pass alone.
	base    model.Manifest // the job's inputs
	baseOf  model.Hash
	sources *deliver.Sources // of base; nil until a page is delivered
	saver   coredelivery.Saver
	// elsewhere has the directories of what was delivered since the last save, if that may be on other disks than the workspace.
	elsewhere []string
}

const maxFlushed = 16

// Kick asks for a pass, and returns a channel that is closed after it.
func (j *Job) Kick() <-chan struct{} {
	j.tracker.mu.Lock()
	defer j.tracker.mu.Unlock()
	return j.kick()
}

// kick is Kick for the holder of mu.
func (j *Job) kick() <-chan struct{} {
	if j.next == nil {
		j.next = make(chan struct{})
	}
	if !j.busy && j.tracker.ctx.Err() == nil {
		j.busy = true
		j.tracker.active.Go(j.work)
	}
	return j.next
}

// AwaitPass returns when the results that there are now have been delivered, or can't be.
func (j *Job) AwaitPass(ctx context.Context) error {
	select {
	case <-j.Kick():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Await returns when the job is delivered, stuck or removed, or after patience.
func (j *Job) Await(ctx context.Context, patience time.Duration) error {
	passed, timeout := j.Kick(), time.After(patience)
	for done := false; !done; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout:
			done = true
		case <-passed:
			j.tracker.mu.Lock()
			passed = j.passed
			done = j.removed || j.sub.progress.Delivered() || j.trouble != nil && !troubleOf(j.trouble).Transient()
			j.tracker.mu.Unlock()
		}
	}
	return nil
}

// work makes passes for as long as one is due.
func (j *Job) work() {
	t := j.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	for j.next != nil && t.ctx.Err() == nil {
		next, before := j.next, j.sub
		j.next = nil
		t.mu.Unlock()
		after := before.clone()
		err := j.pass(after)
		t.mu.Lock()
		j.endPass(after, err)
		close(next)
		t.mu.Unlock()
		// Those who wait have their files now, and need not wait for the flush.
		if j.saveDue.Swap(false) || j.saver.Due(sensor.Now(), before.progress, after.progress) {
			if err := j.save(after); err != nil {
				t.Log.Warn("could not record a delivery, so it may be repeated", "job", j.ID, "error", err)
			}
		}
		if after.progress.Delivered() && !before.progress.Delivered() && after.progress.Cursor > 0 && j.Home() != t.Pool.Self().ID {
			t.Contents.Sweep()
		}
		time.Sleep(coredelivery.Pause(before.progress, after.progress))
		t.mu.Lock()
	}
	j.busy = false
}

// endPass records how a pass went, and arranges the next. The caller holds mu.
func (j *Job) endPass(sub *record, err error) {
	t := j.tracker
	j.sub, j.trouble = sub, err
	close(j.passed)
	j.passed = make(chan struct{})
	switch next := j.backoff.After(sub.progress, troubleOf(err)); {
	case next.Forget:
		go j.Forget()
	case next.Watch:
		t.watch(j.Home())
	case next.Retry > 0:
		if next.Warn && t.ctx.Err() == nil {
			t.Log.Warn("can't deliver a job's outputs yet", "job", j.ID, "error", err)
		}
		time.AfterFunc(next.Retry, func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			if j.trouble != nil && !j.removed {
				j.kick()
			}
		})
	}
}

// save flushes what was delivered, and then stores the record that says so.
func (j *Job) save(sub *record) error { return j.saveWith(sub, nil) }

func (j *Job) saveWith(sub *record, request *pb.BatchRequest) error {
	if j.saver.Unsynced {
		if err := deliver.Flush(j.Actor, append(sub.workspace().Returns, j.elsewhere...)); err != nil {
			return err
		}
	}
	j.saver, j.elsewhere = coredelivery.Saver{SavedAt: sensor.Now()}, nil
	j.tracker.recording.Lock()
	defer j.tracker.recording.Unlock()
	if j.removed {
		return nil
	}
	when := store.Synced
	if request == nil && sub.progress.Cursor == 0 && sub.progress.Delivered() && j.Home() == j.tracker.Pool.Self().ID { // the store itself says that there was nothing to deliver
		when = store.WithNext
	}
	if err := j.tracker.Store.PutSubmission(sub.encode(), request, when); err != nil {
		return err
	}
	j.saved.Store(sub.progress.Cursor)
	return nil
}

// Forget ends the job's delivery, and deletes its submission.
func (j *Job) Forget() {
	t := j.tracker
	t.recording.Lock()
	defer t.recording.Unlock()
	t.mu.Lock()
	j.removed = true
	delete(t.jobs, j.ID)
	t.mu.Unlock()
	if err := t.Store.RemoveSubmission(j.ID); err != nil && t.ctx.Err() == nil {
		t.Log.Warn("could not forget a job", "job", j.ID, "error", err)
	}
}

// Unfinished returns the job's submission, unless it is known to have ended.
func (j *Job) Unfinished() *pb.Submission {
	j.tracker.mu.Lock()
	defer j.tracker.mu.Unlock()
	if j.removed || j.sub.progress.Ended {
		return nil
	}
	return j.sub.Submission
}

// CatchUp returns when the user's files are as the job's tasks should find them: with the
// outputs of the jobs that it waited for and, for a task that is starting again or in its turn, with the job's own.
// A job that seems to have ended may have been retried.
func (j *Job) CatchUp(ctx context.Context, starting, again bool) error {
	unfinished := j.Unfinished()
	inTurn := starting && (again || unfinished.GetJob().GetWorkspace().GetInTurn())
	if starting && again { // delivered a second time after a crash, an earlier attempt's files would clash with this one's
		j.saveDue.Store(true)
	}
	if unfinished == nil || inTurn {
		if err := j.AwaitPass(ctx); err != nil {
			return err
		}
	}
	j.tracker.mu.Lock()
	sub, trouble := j.sub, j.trouble
	j.tracker.mu.Unlock()
	if inTurn && trouble != nil {
		return fmt.Errorf("the earlier tasks' outputs must come first: %w", trouble)
	}
	if j.caughtUpIn.Load() == sub.progress.Round+1 {
		return nil
	}
	err := j.awaitAncestors(sub)
	if err == nil {
		j.caughtUpIn.Store(sub.progress.Round + 1)
	}
	return err
}
