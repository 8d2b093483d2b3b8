package jobs

import (
	"cmp"
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// authorised returns a job to someone who may read and change it.
func (q *Queue) authorised(ctx context.Context, ref *pb.JobRef) (store.Job, error) {
	j, err := q.lookUp(model.JobID(ref.GetId()))
	if errors.Is(err, store.ErrNotFound) {
		if s := q.WentTo(model.JobID(ref.GetId())); s != nil {
			return j, q.errMoved(s)
		}
		return j, status.Errorf(codes.NotFound, "%s has no job %q; `lull jobs` lists yours%s", q.pool.Self().Name, ref.GetId(), q.Store.DamageNote())
	}
	if err == nil && ctx.Value(ownJobKey{}) != j.ID && !authz.MayUseJob(q.pool.Self(), rpc.Caller(ctx), ref, &j) {
		return j, wire.NotYours(j.ID, j.Name, j.Service)
	}
	return j, err
}

func (q *Queue) status(j store.Job) *pb.JobStatus {
	var running map[int]corehome.Running
	active := 0
	if !j.State.Final() {
		// A task goes from running to settling to stored, and must not seem queued between.
		running = q.running(j.ID)
		active = cmp.Or(len(running), min(q.home.Settling(j.ID), 1))
	}
	st := &pb.JobStatus{
		Id: string(j.ID), Name: j.Name, User: j.User, Title: j.Title, Dir: j.Dir, Home: q.pool.Self().Name, Priority: int32(j.Priority),
		State: uint32(j.State), Reason: j.Reason, Tasks: uint32(j.Tasks), Succeeded: uint32(j.Succeeded), Failed: uint32(j.Failed),
		After: wire.FromIDs(j.After), Round: uint32(j.Round),
		Submitted: j.Submitted, Started: j.Started, Ended: j.Ended, Facts: j.Facts, Held: j.OnHold, Service: j.Service,
		CutLogs: uint32(j.CutLogs), Unvouched: uint32(j.Unvouched), Run: j.Run, Resumed: j.Resumed, DoneBefore: uint32(j.DoneBefore),
	}
	st.HeldWrites, _ = q.Store.HeldWrites(j.Key) // the store has just given j
	q.standbys.Describe(j.Key, st)
	if elementsOf(j) != nil {
		q.tallyElements(st, j)
		return st
	}
	if j.State.Final() {
		return st
	}
	cancelled := min(q.cancelledOf(j.ID), j.Tasks-j.Succeeded-j.Failed)
	st.Cancelled, st.Running = uint32(cancelled), uint32(min(active, j.Tasks-j.Succeeded-j.Failed-cancelled))
	for _, r := range running {
		if began := time.Now().Add(-r.For).UnixNano(); st.Started == 0 || began < st.Started {
			st.Started = began
		}
	}
	if active > 0 || j.Succeeded+j.Failed+cancelled == j.Tasks && j.Started != 0 {
		st.State = uint32(model.Running)
	}
	if why, held := q.viewTrouble(j.ID, active > 0); why != "" {
		st.Reason, st.Held = why, st.Held || held
	}
	if err := cmp.Or(q.storeTrouble(), q.lackOfRoom(j.ID)); err != nil {
		st.Reason = "its results can't be stored: " + err.Error()
	}
	return st
}

// lackOfRoom says why a job waits, if that is for room on this node's disk.
func (q *Queue) lackOfRoom(id model.JobID) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if j := q.live[id]; j != nil && errors.Is(j.stall, cas.ErrNoSpace) {
		return j.stall
	}
	return nil
}

// Status implements pb.JobsServer.
func (q *Queue) Status(ctx context.Context, ref *pb.JobRef) (*pb.JobStatus, error) {
	j, err := q.authorised(ctx, ref)
	if err != nil {
		return nil, err
	}
	st := q.status(j)
	if model.State(st.GetState()) == model.Queued { // its last result may have been stored meanwhile
		if j, err = q.lookUp(j.ID); err == nil {
			st = q.status(j)
		}
	}
	return q.detail(st, &j), err
}

// detail adds to a status what would be too much for a list.
func (q *Queue) detail(st *pb.JobStatus, j *store.Job) *pb.JobStatus {
	b, err := q.batchOf(j)
	if err != nil { // the rest holds without it
		return st
	}
	st.CommandLine, st.Requires = b.GetCommandLine(), wire.Batch(q.pool.Self(), b).Requires()
	if begins := beginOf(*j, b); begins.Unix() > 0 {
		st.Requires = append(st.Requires, "--begin "+begins.Format(time.RFC3339))
	}
	if j.State.Final() && j.Failed > 0 {
		st.Withheld = b.GetWithheld()
	}
	return st
}

// running returns a job's running attempts by task.
func (q *Queue) running(id model.JobID) map[int]corehome.Running {
	running := map[int]corehome.Running{}
	for _, r := range q.home.Running(id) {
		running[r.Task] = r
	}
	return running
}
