package jobs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Cancel implements pb.JobsServer. It returns when the job's end is on disk, and with it what
// its running tasks had written.
func (q *Queue) Cancel(ctx context.Context, ref *pb.JobRef) (*pb.JobStatus, error) {
	if _, err := q.authorised(ctx, ref); err != nil {
		return nil, err
	}
	if r := q.liveRun(model.JobID(ref.GetId())); r != nil {
		r.cancel()
		select {
		case <-r.over:
		case <-ctx.Done():
		}
	} else if j := q.find(model.JobID(ref.GetId())); j != nil {
		q.control.Lock()
		all := append(q.liveElements(j.Job), j)
		for _, each := range all {
			q.cancel(each, ref.GetForce())
		}
		q.control.Unlock()
		for _, each := range all {
			if err := q.awaitEnd(ctx, each, ref.GetForce()); err != nil {
				return nil, err
			}
		}
	}
	return q.Status(ctx, ref)
}

// cancel begins a job's end. discard is for one that is about to be removed. The caller holds control.
func (q *Queue) cancel(j *job, discard bool) {
	switch {
	case elementsOf(j.Job) != nil: // it ends when they have
	case j.stage == running && j.Service: // it is stopped cleanly, and its state is its result
		q.home.Step(corehome.Steered{Job: j.ID, To: corehome.Away})
	case j.stage == running:
		q.overrule(j, store.End{State: model.Cancelled})
		q.home.Step(corehome.Cancelled{Job: j.ID, Discard: discard})
	case j.stage != ending:
		q.end(j, store.End{State: model.Cancelled})
	}
}

func (q *Queue) awaitEnd(ctx context.Context, j *job, discarding bool) error {
	for {
		select {
		case <-j.ended:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(200 * time.Millisecond):
		}
		if err := q.storeTrouble(); err != nil {
			return fmt.Errorf("job %s is stopped, but that can't be stored yet: %w", j.ID, err)
		}
		q.mu.Lock()
		stall := j.stall
		q.mu.Unlock()
		if errors.Is(stall, cas.ErrNoSpace) && !discarding {
			return fmt.Errorf("job %s is stopped, but its hosts must keep what it wrote until its home has room, or until `lull rm --force %[1]s`: %w", j.ID, stall)
		}
	}
}

// Hold implements pb.JobsServer. It returns when the tasks that hosts were sent ahead are back, unless one is silent.
func (q *Queue) Hold(ctx context.Context, ref *pb.JobRef) (*pb.JobStatus, error) {
	if err := q.setHold(ctx, ref, true); err != nil {
		return nil, err
	}
	for began := time.Now(); q.home.SentAhead(model.JobID(ref.GetId())) && time.Since(began) < model.Renewal; {
		time.Sleep(2 * time.Millisecond)
	}
	return q.Status(ctx, ref)
}

// Start implements pb.JobsServer.
func (q *Queue) Start(ctx context.Context, ref *pb.JobRef) (*pb.JobStatus, error) {
	if err := q.setHold(ctx, ref, false); err != nil {
		return nil, err
	}
	stored, _ := q.Store.Job(model.JobID(ref.GetId())) // Status tells of any trouble
	for _, id := range slices.Concat(elementsOf(stored), []model.JobID{stored.ID}) {
		if view := q.viewOf(id); view != nil {
			view.Release()
		}
	}
	return q.Status(ctx, ref)
}

func (q *Queue) setHold(ctx context.Context, ref *pb.JobRef, on bool) error {
	var changed []store.Key
	defer func() { q.standbys.Await(changed...) }()
	q.control.Lock()
	defer q.control.Unlock()
	stored, err := q.authorised(ctx, ref)
	switch {
	case err != nil:
		return err
	case on && stored.Service:
		return fmt.Errorf("%s is a service, which has no tasks to hold; `lull service stop` stops it", stored.Name)
	case on && stored.State.Final():
		return fmt.Errorf("job %s has ended, so there is nothing to hold", stored.ID)
	case on && stored.Run:
		return fmt.Errorf("job %s is a `lull run`, which has no more tasks to start; Ctrl-Z stops it for a while", stored.ID)
	}
	for _, e := range q.liveElements(stored) {
		if changed = append(changed, e.Key); e.onHold != on {
			if err := q.hold(e.Job, on); err != nil {
				return err
			}
		}
	}
	if changed = append(changed, stored.Key); on == stored.OnHold {
		return nil
	}
	return q.hold(stored, on)
}

// hold holds a job, or lets it go. The caller holds control.
func (q *Queue) hold(stored store.Job, on bool) error {
	if err := q.Store.SetHold(stored.Key, on); err != nil {
		return err
	}
	if j := q.find(stored.ID); j != nil {
		j.onHold = on
		q.home.Step(corehome.Held{Job: j.ID, On: on})
		q.advance(j)
	}
	return nil
}
