package slurmcli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/client"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/spec"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// deliveryPatience is how long a command waits for the files of an array's ended tasks, before it calls those COMPLETING.
const deliveryPatience = 3 * time.Second

// queue reads the user's jobs from their node.
type queue struct {
	ctx      context.Context
	node     *client.Client
	statuses map[string]*pb.JobStatus // that it has read
	lent     map[string]int           // each host's CPUs, once a row has needed them
}

// withQueue runs do with the user's node.
func (c *call) withQueue(do func(*queue) error) error {
	return c.lull.Connect(func(ctx context.Context, node *client.Client) error { return do(&queue{ctx: ctx, node: node}) })
}

// status returns nil for a job that is not there. The node would also take the word for a name, or for the start of an ID.
func (q *queue) status(id string) *pb.JobStatus {
	st, known := q.statuses[id]
	if !known {
		st, _ = q.node.Jobs().Status(q.ctx, &pb.JobRef{Id: id}) // where an error matters, the list has it too
		if st.GetId() != id {
			st = nil
		}
		q.remember(id, st)
	}
	return st
}

func (q *queue) remember(id string, st *pb.JobStatus) {
	if q.statuses == nil {
		q.statuses = map[string]*pb.JobStatus{}
	}
	q.statuses[id] = st
}

// jobs returns those that the IDs name, or with none all scripts, oldest first.
func (q *queue) jobs(ids []jobID) (jobs []*pb.JobStatus, err error) {
	// The whole list may be long, and is needed only to find a task by its own number.
	for _, id := range ids {
		job := id.job()
		if job == os.Getenv("SLURM_JOB_ID") { // a script may have no right to the list
			job = cmp.Or(os.Getenv("SLURM_ARRAY_JOB_ID"), job)
		}
		if !spec.IsScriptID(job) || q.status(job) == nil {
			return q.list(ids)
		} else if st := q.status(job); !slices.Contains(jobs, st) {
			jobs = append(jobs, st)
		}
	}
	if jobs == nil {
		return q.list(nil)
	}
	return jobs, nil
}

func (q *queue) list(ids []jobID) (jobs []*pb.JobStatus, err error) {
	stream, err := q.node.Jobs().List(q.ctx, &pb.JobRef{})
	err = wire.Receive(stream, err, func(st *pb.JobStatus) error {
		q.remember(st.GetId(), st)
		if spec.IsScriptID(st.GetId()) && (ids == nil || slices.ContainsFunc(ids, func(id jobID) bool { return id.mayBeIn(st) })) {
			jobs = append(jobs, st)
		}
		return nil
	})
	return jobs, err
}

// rows returns those that pass a filter, of the jobs that are wanted.
func (q *queue) rows(f *filter, wanted func(*pb.JobStatus) bool) (all []*row, err error) {
	jobs, err := q.jobs(f.ids)
	if err != nil {
		return nil, err
	}
	for _, st := range jobs {
		f.found = true
		if !wanted(st) || f.names != nil && !slices.Contains(f.names, st.GetName()) {
			continue
		}
		rows, err := q.rowsOf(st)
		if err != nil {
			if still, failure := q.list([]jobID{{number: numberOf(st)}}); failure != nil || len(still) > 0 { // else it has just been removed
				return nil, err
			}
		}
		all = append(all, slices.DeleteFunc(rows, func(r *row) bool { return !f.passes(r) })...)
	}
	return all, nil
}

// rowsOf returns a row for a job, or one for each task of an array.
func (q *queue) rowsOf(st *pb.JobStatus) (rows []*row, err error) {
	request, err := q.node.Work.Requested(q.ctx, &pb.JobRef{Id: st.GetId()})
	if err != nil {
		return nil, err
	}
	j := newJob(st, request)
	if elements := model.Elements(model.JobID(st.GetId()), wire.IDs(st.GetAfter())); elements != nil {
		first, _ := q.node.Work.Requested(q.ctx, &pb.JobRef{Id: string(elements[0])}) // it may have been removed
		j.gangs, j.nodes = true, newJob(st, first).nodes
		j.JobStatus = proto.CloneOf(st)
		j.After = first.GetBatch().GetAfter() // it waits for what they do
	}
	var tasks []*pb.TaskInfo
	if !st.GetAway() {
		stream, failure := q.node.Jobs().Tasks(q.ctx, &pb.TasksRequest{Job: &pb.JobRef{Id: st.GetId()}})
		err = wire.Receive(stream, failure, func(page *pb.TaskPage) error {
			tasks = append(tasks, page.GetTasks()...)
			return nil
		})
	}
	if err != nil && (!st.GetDelivered() || model.State(st.GetState()) != model.Succeeded && j.isArray) {
		return nil, err
	} else if err != nil || st.GetAway() {
		tasks = j.lastHeard()
	}
	rows = j.rows(tasks)
	delivered := st.GetDelivered()
	if !delivered && j.isArray && slices.ContainsFunc(rows, (*row).hasEnded) {
		delivered = q.catchUp(st.GetId())
	}
	waiting := ""
	if slices.ContainsFunc(rows, func(r *row) bool { return model.State(r.task.GetState()) == model.Queued }) {
		waiting = q.whyWaiting(j)
	}
	for _, r := range rows {
		r.settle(delivered, waiting)
		if j.needs().GetWhole() {
			r.lent = q.cpusOf(r.hosts)
		}
	}
	return rows, nil
}

// cpusOf adds up the CPUs that some hosts lend now. A task's record doesn't say how many they lent when it ran.
func (q *queue) cpusOf(names []string) (sum int) {
	if q.lent == nil {
		q.lent = map[string]int{}
		hosts, _ := q.hosts("") // a script may have no right to the list
		for _, h := range hosts {
			q.lent[h.Name] = h.CPUs
		}
	}
	for _, name := range names {
		sum += q.lent[name]
	}
	return sum
}

// catchUp reports whether the files of the tasks that have ended so far are here.
func (q *queue) catchUp(id string) bool {
	ctx, cancel := context.WithTimeout(q.ctx, deliveryPatience)
	defer cancel()
	st, err := q.node.Work.Await(ctx, &pb.AwaitRequest{Job: &pb.JobRef{Id: id}, SoFar: true})
	return err == nil && st.GetTrouble() == ""
}

// whyWaiting returns Slurm's word for what keeps a job's queued tasks from starting.
func (q *queue) whyWaiting(j *job) string {
	batch := j.request.GetBatch()
	switch {
	case j.GetAway():
		return homeAway
	case j.GetHeld():
		return "JobHeldUser"
	case j.GetRunning() == 0 && slices.ContainsFunc(j.GetAfter(), func(id string) bool { return q.status(id) != nil && !q.status(id).GetDelivered() }):
		return "Dependency"
	case batch.GetBegin() > time.Now().Unix():
		return "BeginTime"
	case j.isArray && batch.GetLimit() > 0 && j.GetRunning() >= batch.GetLimit():
		return "JobArrayTaskLimit"
	}
	return "Resources"
}
