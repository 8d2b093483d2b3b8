package jobs

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
)

const (
	// gather is the least time between commits that nothing waits for. Hosts work
	// ahead meanwhile, and a sync costs as much CPU as a short task.
	gather = 50 * time.Millisecond
	// commitRetry is the time between commits while the store fails.
	commitRetry = time.Second
)

type change struct {
	store.Change
	job    *job
	serial uint64 // the core's; 0 for a change that it didn't ask for
	due    bool   // it is an end that has waited for the standbys
}

// pending is the changes that are yet to be committed. It is under the Queue's mu.
type pending struct {
	changes       []change
	urgent        bool   // something waits for one of them
	partial       bool   // the last must not be committed without the next
	committing    bool   // some have been taken
	commits       uint64 // so far
	added, stored uint64 // counts of changes
	trouble       error  // why the latest commit failed
	wake          chan struct{}
}

func (p *pending) add(c change) {
	c.Key = c.job.Key
	p.changes, p.added = append(p.changes, c), p.added+1
	if len(p.changes) == 1 || p.urgent || c.job.spec != nil && c.job.spec.Gang.Enabled() {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// take returns the changes if their commit is due, and else how long to wait.
func (p *pending) take(sinceCommit time.Duration) (changes []change, pause time.Duration) {
	switch {
	case p.partial:
		pause = gather // the rest will wake the loop sooner
	case p.trouble != nil:
		pause = commitRetry - sinceCommit
	case !p.urgent:
		pause = gather - sinceCommit
	}
	if pause > 0 {
		return nil, pause
	}
	changes, p.changes, p.urgent, p.committing = p.changes, nil, false, len(p.changes) > 0
	return changes, 0
}

func (q *Queue) saveTask(j *job, e corehome.SaveTask) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := &e.Record
	if r.State == model.Running && (j.spec.Once || j.spec.Gang.Enabled() || j.spec.Workspace.InTurn) || j.Service {
		q.pending.urgent = true
	}
	q.pending.partial = e.More
	q.pending.add(change{Change: store.Change{
		Task: r, At: time.Now().Add(-r.Outcome.Age).UnixNano(), Repeats: j.finally, Retried: j.Round > 1, Service: j.Service,
		Checkpoints: j.spec.Command.Checkpoint.Enabled() || j.spec.RequeuesByCheckpoint() && (r.Tries > 1 || r.State == model.Cancelled),
	}, job: j, serial: e.Serial})
}

func (q *Queue) saveFacts(j *job, facts map[string]string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	j.Facts = facts
	q.pending.add(change{Change: store.Change{Facts: facts}, job: j})
}

func (q *Queue) saveEnd(j *job, end store.End, serial uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending.urgent, q.pending.partial = true, false
	q.pending.add(change{Change: store.Change{End: end, At: time.Now().UnixNano()}, job: j, serial: serial})
}

// commitLoop is the one place where tasks' results reach the disk. While it
// can't commit, the core acknowledges nothing, and hosts keep their results.
func (q *Queue) commitLoop() {
	var last time.Time
	for timer := time.NewTimer(time.Hour); ; {
		select {
		case <-q.ctx.Done():
			return
		case <-q.pending.wake:
		case <-timer.C:
		}
		timer.Stop()
		q.mu.Lock()
		changes, pause := q.pending.take(time.Since(last))
		q.mu.Unlock()
		if pause > 0 {
			timer.Reset(pause)
		} else if len(changes) > 0 {
			last = time.Now()
			if !q.commit(changes) {
				timer.Reset(commitRetry)
			}
		}
	}
}

func (q *Queue) commit(taken []change) (ok bool) {
	changes, ends := splitEnds(taken)
	rows := make([]store.Change, len(changes))
	var through uint64
	var keys []store.Key
	for i, c := range changes {
		rows[i], through = c.Change, max(through, c.serial)
		if i == 0 || c.Key != changes[i-1].Key {
			keys = append(keys, c.Key)
		}
		if c.HasResult() {
			rows[i].HeldWrites = q.Contents.HeldWrites(&c.job.spec.Workspace, c.Task.Outcome.Changes)
		}
	}
	q.markUncopied(changes, true)
	err := q.Store.Commit(rows)
	if err == nil && !q.standbys.Await(keys...) {
		q.markUncopied(changes, false)
	}
	q.mu.Lock()
	if err != nil {
		if q.pending.trouble == nil && q.ctx.Err() == nil {
			q.log.Error("can't store results; hosts keep them meanwhile", "error", err)
		}
		q.pending.changes = slices.Concat(taken, q.pending.changes)
	} else {
		q.pending.stored += uint64(len(taken))
	}
	q.pending.trouble, q.pending.committing = err, false
	q.mu.Unlock()
	if err != nil || q.ctx.Err() != nil { // then the standbys may not have it
		return false
	}
	q.home.Step(corehome.Saved{Through: through})
	for _, c := range changes {
		if c.Ends() && c.job.kept && q.find(c.job.ID) == c.job {
			q.home.Forget(c.job.ID)
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending.commits++
	for i := range changes {
		q.wake(changes[i].job)
		q.committed(&changes[i])
	}
	for _, end := range ends {
		go q.endOnceCopied(end)
	}
	return true
}

// committed does what follows from a change that is now on disk. The caller holds mu.
func (q *Queue) committed(c *change) {
	j := c.job
	switch {
	case j.replaced:
	case c.Ends():
		q.endedJobs[c.End.State]++
		q.log.Info("job ended", "job", j.ID, "name", j.Name, "user", j.User, "state", c.End.State.String(), "reason", c.End.Reason)
		q.retire(j)
		go q.Review(j.ID)
	case c.Task != nil && c.Task.State.Final():
		q.endedTasks[c.Task.State]++
		j.files.Committed(c.Task.Task)
		if c.Task.State == model.Cancelled {
			j.cancelled++
		}
	case c.HasResult():
		j.files.Committed(c.Task.Task)
	}
	if c.Supersedes() {
		q.Contents.SweepSoon()
	}
	if c.Ends() || c.HasResult() {
		q.feed.announce(j.Origin, j.ID)
	}
}

// retire is for a job that is no longer live. The caller holds mu.
func (q *Queue) retire(j *job) {
	delete(q.live, j.ID)
	q.wake(j)
	j.files.Ended()
	if j.view != nil {
		j.view.Close()
	}
	close(j.ended)
	if j.Service {
		delete(q.Services.named, j.Name)
		go q.Services.tree.Renamed()
	}
}

// awaitCommit returns when all that has been saved so far is on disk.
func (q *Queue) awaitCommit(ctx context.Context) error {
	for added := uint64(math.MaxUint64); ; time.Sleep(5 * time.Millisecond) {
		q.mu.Lock()
		added = min(added, q.pending.added)
		done, trouble := q.pending.stored >= added, q.pending.trouble
		q.mu.Unlock()
		if done {
			return nil
		} else if err := cmp.Or(trouble, ctx.Err()); err != nil {
			return err
		}
	}
}

func (q *Queue) storeTrouble() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.pending.trouble
}
