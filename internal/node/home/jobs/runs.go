package jobs

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/shellsyntax"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A run never waits for the disk. While it lasts it is known only in memory, and soon after its end it is stored as a job that has ended.

// runsGather is how long ended runs are gathered for one commit, unless someone asks about them.
const runsGather = time.Second

// Run is a `lull run` on this node, as the commands about jobs see it.
type Run struct {
	spec   *model.Job
	began  time.Time
	cancel func()
	over   chan struct{}
}

type runHistory struct {
	storing sync.Mutex // before mu
	mu      sync.Mutex
	live    map[model.JobID]*Run
	ended   []endedRun
}

type endedRun struct {
	*Run
	changes []store.Change
}

// BeginRun lists a run until EndRun, KeepRun or DropRun. `lull cancel` calls cancel.
func (q *Queue) BeginRun(spec *model.Job, cancel func()) *Run {
	r := &Run{spec, time.Now(), cancel, make(chan struct{})}
	q.history.mu.Lock()
	defer q.history.mu.Unlock()
	q.history.live[spec.ID] = r
	return r
}

// DropRun leaves a run out of the history.
func (q *Queue) DropRun(r *Run) { q.endRun(r, nil) }

// EndRun adds a run to the history, unless it has been kept or dropped. One whose end says Succeeded has failed if a task has.
func (q *Queue) EndRun(r *Run, tasks []model.TaskRecord, end store.End) {
	for i := range tasks {
		tasks[i].Outcome.Changes = model.Blob{}
	}
	q.endRun(r, changesOf(tasks, end))
}

func (q *Queue) endRun(r *Run, changes []store.Change) {
	h := &q.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.live[r.spec.ID] != r {
		return
	}
	delete(h.live, r.spec.ID)
	close(r.over)
	if changes == nil {
		return
	}
	h.ended = append(h.ended, endedRun{r, changes})
	if len(h.ended) == 1 {
		time.AfterFunc(runsGather, q.StoreRuns)
	}
}

func changesOf(tasks []model.TaskRecord, end store.End) (changes []store.Change) {
	now := time.Now().UnixNano()
	for i := range tasks {
		changes = append(changes, store.Change{Task: &tasks[i], At: now})
		if end.State == model.Succeeded && tasks[i].State != model.Succeeded {
			end.State = model.Failed
		}
	}
	return append(changes, store.Change{End: end, At: now})
}

// StoreRuns returns when all runs that have ended are in the store. If that fails, only their record is lost.
func (q *Queue) StoreRuns() {
	h := &q.history
	h.storing.Lock()
	defer h.storing.Unlock()
	h.mu.Lock()
	ended := h.ended
	h.ended = nil
	h.mu.Unlock()
	if len(ended) == 0 {
		return
	}
	err := q.Store.AddRuns(q.pool.Self(), wire.Each(ended, func(r endedRun) store.New {
		return store.New{Batch: r.Batch(), Submitted: r.began, Changes: r.changes}
	}))
	if err != nil {
		q.log.Warn("some runs are missing from the history", "runs", len(ended), "error", err)
	}
}

// Batch returns what is stored of a run, which is neither its environment nor its inputs.
func (r *Run) Batch() *pb.Batch {
	j := r.spec
	return &pb.Batch{
		Title: wire.Text(shellsyntax.Line(j.Command.Argv[:min(len(j.Command.Argv), 200)])), Tasks: uint32(j.Tasks), Merges: j.Merges(),
		Steering: &pb.Steering{Require: j.Steering.Require},
		Job: &pb.Job{
			Id: string(j.ID), User: j.User.Name, Workspace: &pb.Workspace{Dir: []byte(j.Workspace.Dir)}, Needs: wire.FromNeeds(&j.Needs),
			Command: &pb.Command{Time: int64(j.Command.Time)}, Priority: int32(j.Priority), Attached: true,
		},
	}
}

func (q *Queue) liveRun(id model.JobID) *Run {
	q.history.mu.Lock()
	defer q.history.mu.Unlock()
	return q.history.live[id]
}

// LiveRuns returns those that have not ended, as if they were stored, but with no Key.
func (q *Queue) LiveRuns() []store.Job {
	q.history.mu.Lock()
	live := slices.Collect(maps.Values(q.history.live))
	q.history.mu.Unlock()
	return wire.Each(live, q.asStored)
}

func (q *Queue) asStored(r *Run) store.Job {
	j, self := r.spec, q.pool.Self()
	return store.Job{
		ID: j.ID, Origin: self.ID, Owner: self.Owner, User: j.User.Name, Title: r.Batch().GetTitle(), Dir: wire.Text(j.Workspace.Dir),
		Priority: j.Priority, Run: true, Tasks: j.Tasks, Round: 1, Submitted: r.began.UnixNano(),
	}
}

// RunsBeginning returns the IDs with that prefix of the runs that are not stored yet.
func (q *Queue) RunsBeginning(prefix string) (ids []model.JobID) {
	h := &q.history
	h.storing.Lock()
	defer h.storing.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	ids = slices.AppendSeq(wire.Each(h.ended, func(r endedRun) model.JobID { return r.spec.ID }), maps.Keys(h.live))
	return slices.DeleteFunc(ids, func(id model.JobID) bool { return !strings.HasPrefix(string(id), prefix) })
}

// lookUp returns a stored job or a run.
func (q *Queue) lookUp(id model.JobID) (store.Job, error) {
	if r := q.liveRun(id); r != nil {
		return q.asStored(r), nil
	}
	j, err := q.Store.Job(id)
	if errors.Is(err, store.ErrNotFound) {
		q.StoreRuns()
		return q.Store.Job(id)
	}
	return j, err
}

// batchOf returns such a job as it was submitted.
func (q *Queue) batchOf(j *store.Job) (*pb.Batch, error) {
	if r := q.liveRun(j.ID); r != nil {
		return r.Batch(), nil
	} else if j.Key == 0 { // it has just ended
		ended, err := q.lookUp(j.ID)
		if err != nil {
			return nil, err
		}
		j = &ended
	}
	b, _, err := q.Store.Spec(j.Key)
	return b, err
}
