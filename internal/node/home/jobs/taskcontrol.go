package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/depend"
	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	// maxControlled bounds the tasks that one call names or requeues.
	maxControlled = 100_000
	// interruptsAtOnce bounds its calls to hosts, and interruptPatience the wait for each.
	interruptsAtOnce  = 32
	interruptPatience = 15 * time.Second
)

// Control implements pb.JobsServer.
func (q *Queue) Control(ctx context.Context, r *pb.TaskControl) (*pb.Controlled, error) {
	j, err := q.authorised(ctx, r.GetJob())
	if err != nil {
		return nil, err
	} else if j.Run || j.Service {
		return nil, fmt.Errorf("job %s is no batch, so its tasks can't be steered; `lull cancel %[1]s` ends it", j.ID)
	}
	b, err := q.batchOf(&j)
	if err != nil {
		return nil, err
	}
	spec := wire.Batch(q.pool.Self(), b)
	tasks, err := positions(&j, spec, r.GetIndexes())
	var n int
	switch {
	case err != nil:
	case elementsOf(j) != nil && (tasks != nil || r.GetCancel() == nil):
		n, err = q.controlElements(ctx, j, tasks, r)
	case r.GetSignal() != nil:
		n, err = q.interrupt(ctx, spec, tasks, r.GetSignal())
	case r.GetRequeue() != nil:
		n, err = q.requeue(ctx, spec, tasks)
	case r.GetCancel() == nil:
		err = errors.New("the request has no action")
	case tasks == nil:
		counts := wire.Counts(q.status(j))
		_, err = q.Cancel(ctx, r.GetJob())
		n = counts.Queued + counts.Running
	default:
		n, err = q.withdraw(ctx, j, tasks)
	}
	return &pb.Controlled{Tasks: uint32(n)}, err
}

// positions finds the tasks with those indexes, in order. It returns nil for all of a job's, and so for any of a gang's.
func positions(j *store.Job, spec *model.Job, indexes []int64) (tasks []int, err error) {
	if len(indexes) > maxControlled {
		return nil, fmt.Errorf("that is %d tasks, and the limit for one command is %d; name fewer, or the whole job", len(indexes), maxControlled)
	}
	for _, index := range indexes {
		at, err := position(j, spec.Command.Array, index)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, at)
	}
	if tasks = slices.Compact(slices.Sorted(slices.Values(tasks))); spec.Gang.Enabled() || len(tasks) == j.Tasks {
		return nil, nil
	}
	return tasks, nil
}

// interrupt sends a signal to those of the tasks that are running, or with none requeues them.
func (q *Queue) interrupt(ctx context.Context, spec *model.Job, tasks []int, signal *pb.Signal) (int, error) {
	running := q.running(spec.ID)
	if spec.Gang.Enabled() && spec.Command.Script != nil {
		tasks = []int{0} // which runs the script
	} else if tasks == nil {
		tasks = slices.Collect(maps.Keys(running))
	}
	var reached atomic.Int64
	var calls errgroup.Group
	calls.SetLimit(interruptsAtOnce)
	for _, task := range tasks {
		at, is := running[task]
		if !is {
			continue
		}
		calls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, interruptPatience)
			defer cancel()
			_, err := pb.NewNodeClient(q.pool.Conn(at.Host, rpc.Control)).Interrupt(ctx, &pb.Interruption{LeaseId: uint64(at.LeaseID), Attempt: at.N, Signal: signal})
			switch status.Code(err) {
			case codes.OK:
				reached.Add(1)
			case codes.FailedPrecondition: // it has just ended
				return nil
			case codes.Unavailable, codes.DeadlineExceeded:
				index, _ := spec.Command.Array.At(task)
				return fmt.Errorf("%s, the host of task %d, can't be reached; try again later", at.HostName, index)
			}
			return err
		})
	}
	err := calls.Wait()
	return int(reached.Load()), err
}

// records returns those of some tasks, or with nil of all, in the states that they have in the store.
func (q *Queue) records(j store.Job, tasks []int) (records []model.TaskRecord, err error) {
	first, end := 0, j.Tasks
	for all := tasks == nil; first < end && (all || len(tasks) > 0); {
		if !all {
			first, end = tasks[0], tasks[len(tasks)-1]+1
		}
		some, err := q.Reader.tasksBeside(nil, j, first, end)
		if err != nil {
			return nil, err
		}
		for _, t := range some {
			if all || len(tasks) > 0 && t.TaskRecord.Task == tasks[0] {
				t.Outcome = model.Outcome{}
				records, tasks = append(records, t.TaskRecord), tasks[min(1, len(tasks)):]
			}
		}
		first += len(some)
	}
	return records, nil
}

func hasEnded(r model.TaskRecord) bool { return r.State.Final() }

// requeue starts running and ended tasks again.
func (q *Queue) requeue(ctx context.Context, spec *model.Job, tasks []int) (int, error) {
	if err := spec.CheckRequeue(); err != nil {
		return 0, err
	} else if tasks == nil && spec.Tasks > maxControlled {
		return 0, fmt.Errorf("job %s has more than %d tasks; name those to requeue", spec.ID, maxControlled)
	}
	running, err := q.interrupt(ctx, spec, tasks, nil)
	if err != nil {
		return running, err
	}
	ended, key, err := q.reopen(spec, tasks)
	q.standbys.Await(key)
	if spec.Gang.Enabled() {
		ended = min(ended, 1)
	}
	return running + ended, err
}

// reopen queues again those of the tasks that have ended.
func (q *Queue) reopen(spec *model.Job, tasks []int) (n int, key store.Key, err error) {
	q.control.Lock()
	defer q.control.Unlock()
	j, err := q.Store.Job(spec.ID)
	if err != nil {
		return 0, 0, err
	}
	live := q.find(j.ID)
	records, err := q.records(j, tasks)
	records = slices.DeleteFunc(records, func(r model.TaskRecord) bool { return !hasEnded(r) })
	if err != nil || len(records) == 0 {
		return 0, j.Key, err
	}
	if array := model.ArrayOf(j.ID); array != "" {
		return 0, j.Key, fmt.Errorf("job %s has ended, and is part of an array on several hosts; `lull retry %s` runs again those that did not succeed", j.ID, array)
	} else if j.State.Final() {
		if err := depend.CheckTurn(q.Store.Graph(), j.InGraph()); err != nil {
			return 0, j.Key, err
		}
	}
	if !spec.Workspace.Live && slices.ContainsFunc(records, func(r model.TaskRecord) bool { return r.State == model.Succeeded }) {
		return 0, j.Key, fmt.Errorf("job %s has its files fixed at submission, so a task that has succeeded can't be requeued; submit it again", j.ID)
	}
	if live != nil && !j.State.Final() && live.stage != ending && !q.endWaits(j.ID) {
		if err := q.Store.Requeue(j, records, spec.Workspace.Live); err != nil {
			return 0, j.Key, err
		}
		q.mu.Lock()
		for _, r := range records {
			if r.State == model.Cancelled {
				live.cancelled--
			} else if r.State == model.Succeeded && live.stage != running {
				live.Succeeded--
			} else if live.stage != running {
				live.Failed--
			}
		}
		q.mu.Unlock()
		if live.stage != running || q.home.Reopen(corehome.Reopened{Job: j.ID, Tasks: records}) {
			return len(records), j.Key, nil
		}
	}
	if live != nil { // it is ending
		select {
		case <-live.ended:
		case <-time.After(corehome.StopPatience + model.Renewal):
			return 0, j.Key, fmt.Errorf("job %s is still ending; try again", j.ID)
		}
	}
	if j, err = q.Store.Job(j.ID); err == nil {
		err = q.Store.Requeue(j, records, spec.Workspace.Live)
	}
	if err == nil {
		j, err = q.Store.Job(j.ID)
	}
	if err == nil {
		q.admit(j, false)
	}
	return len(records), j.Key, err
}

// withdraw cancels some tasks. It returns when they have ended, and what they had written is on disk.
func (q *Queue) withdraw(ctx context.Context, j store.Job, tasks []int) (n int, err error) {
	if n, err = q.beginWithdrawal(j.ID, tasks); err != nil {
		return 0, err
	}
	for pause := 5 * time.Millisecond; n > 0; pause = min(2*pause, 200*time.Millisecond) {
		if j, err = q.Store.Job(j.ID); err != nil {
			return n, err
		}
		records, err := q.records(j, tasks)
		if records = slices.DeleteFunc(records, hasEnded); err != nil || len(records) == 0 {
			return n, err
		} else if err := q.storeTrouble(); err != nil {
			return n, fmt.Errorf("the tasks are stopped, but that can't be stored yet: %w", err)
		}
		tasks = wire.Each(records, func(r model.TaskRecord) int { return r.Task })
		select {
		case <-ctx.Done():
			return n, ctx.Err()
		case <-time.After(pause):
		}
	}
	return 0, nil
}

func (q *Queue) beginWithdrawal(id model.JobID, tasks []int) (int, error) {
	q.control.Lock()
	defer q.control.Unlock()
	live := q.find(id)
	if live == nil || live.stage == ending {
		return 0, nil
	}
	records, err := q.records(live.Job, tasks)
	if records = slices.DeleteFunc(records, hasEnded); err != nil || len(records) == 0 {
		return 0, err
	}
	if live.stage == running {
		q.home.Step(corehome.Withdrawn{Job: id, Tasks: tasks})
		return len(records), nil
	}
	// The core doesn't have the job yet, and will read these with its past.
	changes := wire.Each(records, func(r model.TaskRecord) store.Change {
		r.State, r.Outcome = model.Cancelled, model.Outcome{Ending: model.Aborted, Code: model.CodeLull, Text: "the task was cancelled"}
		return store.Change{Key: live.Key, At: time.Now().UnixNano(), Task: &r}
	})
	if err := q.Store.Commit(changes); err != nil {
		return 0, err
	}
	q.mu.Lock()
	live.cancelled += len(records)
	none := live.cancelled == live.Tasks
	q.mu.Unlock()
	if none {
		q.end(live, store.End{State: model.Cancelled})
	}
	return len(records), nil
}

func (q *Queue) cancelledOf(id model.JobID) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if j := q.live[id]; j != nil {
		return j.cancelled
	}
	return 0
}
