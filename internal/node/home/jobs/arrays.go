package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// An array of gangs never reaches the core, and stores no task. What is asked of it is answered from its elements.

func elementsOf(j store.Job) []model.JobID { return model.Elements(j.ID, j.After) }

// liveElements returns those that have not ended.
func (q *Queue) liveElements(j store.Job) (live []*job) {
	for _, id := range elementsOf(j) {
		if e := q.find(id); e != nil {
			live = append(live, e)
		}
	}
	return live
}

// controlElements passes a request on to some of an array's elements, or with nil to all. It returns how many were in a state for it.
func (q *Queue) controlElements(ctx context.Context, array store.Job, tasks []int, r *pb.TaskControl) (n int, err error) {
	for task, id := range slices.Backward(elementsOf(array)) { // so that none gets its turn only to be cancelled
		if _, named := slices.BinarySearch(tasks, task); named || tasks == nil {
			ref := &pb.JobRef{Id: string(id), User: r.GetJob().GetUser(), Root: r.GetJob().GetRoot()}
			done, wrong := q.Control(ctx, &pb.TaskControl{Job: ref, Action: r.GetAction()})
			n, err = n+min(int(done.GetTasks()), 1), cmp.Or(wrong, err)
		}
	}
	return n, err
}

// tallyElements counts an array's elements as its tasks.
func (q *Queue) tallyElements(st *pb.JobStatus, array store.Job) {
	for _, id := range elementsOf(array) {
		stored, err := q.Store.Job(id)
		if err != nil { // it counts as cancelled, if the array has ended
			continue
		}
		e := q.status(stored)
		switch model.State(e.GetState()) {
		case model.Running:
			st.Running++
		case model.Succeeded:
			st.Succeeded++
		case model.Failed:
			st.Failed++
		case model.Cancelled:
			st.Cancelled++
		}
		if began := e.GetStarted(); began != 0 {
			st.Started = min(cmp.Or(st.Started, began), began)
		}
		if !stored.State.Final() {
			st.Reason, st.Held = cmp.Or(st.Reason, e.GetReason()), st.Held || e.GetHeld()
		}
	}
	if array.State.Final() {
		st.Cancelled = 0 // as for any job, those are then all the rest
	} else if st.Running > 0 || st.Succeeded+st.Failed+st.Cancelled == st.Tasks && st.Started != 0 {
		st.State = uint32(model.Running)
	}
}

// elementTasks returns some of an array's elements, each as the task that runs its script, but with all its hosts.
func (rd *Reader) elementTasks(array store.Job, first, end int) (tasks []task, err error) {
	for i, id := range elementsOf(array)[first:end] {
		some := []task{{}}
		e, err := rd.queue.Store.Job(id)
		if errors.Is(err, store.ErrNotFound) {
			e.State, err = model.Cancelled, nil
		} else if err == nil {
			some, err = rd.tasks(e, 0, e.Tasks)
		}
		if err != nil {
			return nil, err
		}
		t := some[0]
		if t.HostName != "" {
			t.HostName = strings.Join(wire.Each(some, func(t task) string { return t.HostName }), ",")
		}
		if t.TaskRecord.Task = first + i; e.State.Final() {
			t.State = e.State
		}
		tasks = append(tasks, t)
	}
	return tasks, nil
}
