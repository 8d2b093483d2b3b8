package origin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/authz"
	"github.com/lullpool/lull/internal/node/local"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// namedChanges is how many of a job's changed files a retry names.
const namedChanges = 10

// Requested returns a job as it was last submitted. It is empty if this node doesn't know that.
func (s *Origin) Requested(ctx context.Context, ref *pb.JobRef) (*pb.BatchRequest, error) {
	t, err := s.Forwarder.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	r, err := s.Store.Request(model.JobID(t.ref.GetId()))
	if t.delivery == nil || errors.Is(err, store.ErrNotFound) {
		return &pb.BatchRequest{}, nil
	}
	return r, err
}

// Retry serves `lull retry`. Each job that it revives is first captured again, and revised on its home.
func (s *Origin) Retry(ctx context.Context, r *pb.RetryRequest) (*pb.Retried, error) {
	t, err := s.Forwarder.find(ctx, r.GetJob())
	if err != nil {
		return nil, err
	}
	if t.afar {
		return nil, fmt.Errorf("job %s was submitted on another node, and its outputs go there; run `lull retry` on that one", t.ref.GetId())
	}
	home := pb.NewHomeClient(s.Pool.Conn(t.home, rpc.Bulk))
	plan, err := home.Retry(ctx, &pb.Revival{Job: t.ref, Preview: true})
	if closing := model.FinallyOf(model.JobID(t.ref.GetId())); err == nil && len(plan.GetJobs()) == 0 && s.Deliveries.Find(closing) != nil {
		t.ref.Id = string(closing)
		plan, err = home.Retry(ctx, &pb.Revival{Job: t.ref, Preview: true})
	}
	if err != nil || len(plan.GetJobs()) == 0 || r.GetPreview() {
		return plan, s.Deliveries.Explain(t.home, err)
	}
	var changed, notices []string
	for i, id := range plan.GetJobs() {
		v := revision{submission: &submission{Origin: s, home: t.home}, same: r.GetSame()}
		if err := v.find(ctx, model.JobID(id), r.GetAmended()); err != nil {
			return nil, err
		}
		if err := v.carryOut(ctx); err != nil {
			return nil, fmt.Errorf("job %s was not retried: %s", t.ref.GetId(), delivery.Message(s.Deliveries.Explain(t.home, err)))
		}
		notices = append(notices, v.notices...)
		if i == 0 { // the others' would include this one's outputs
			changed = v.changed
		}
	}
	retried, err := home.Retry(ctx, &pb.Revival{Job: t.ref})
	if err != nil {
		return nil, s.Deliveries.Explain(t.home, err)
	}
	// A pass learns of the new round and stores that, so it outlasts a restart.
	for _, id := range retried.GetJobs() {
		if job := s.Deliveries.Find(model.JobID(id)); job != nil {
			job.Kick()
		}
	}
	notices = append(notices, s.doubts(ctx, t)...)
	named := min(len(changed), namedChanges)
	retried.Changed, retried.MoreChanged, retried.Notices = wire.Raw(changed[:named]), uint32(len(changed)-named), wire.Each(notices, wire.Text)
	return retried, nil
}

// doubts says what will keep a job that has just been retried from starting.
func (s *Origin) doubts(ctx context.Context, t target) []string {
	home := s.Forwarder.jobsOn(t.home)
	if st, _ := home.Status(ctx, t.ref); st.GetHeld() { // advice can be done without
		return []string{fmt.Sprintf("job %s is held until `lull start %[1]s`", st.GetId())}
	}
	reply, _ := home.Why(ctx, t.ref)
	if why := wire.Why(reply); why.Hopeless() {
		return []string{"no known host can run it: " + why.Line()}
	}
	return nil
}

// revision is one job on its way to a retry.
type revision struct {
	*submission // with no request if there is nothing to revise
	job         *delivery.Job
	same        bool // files
	tookBack    bool
	left        []deliver.Conflict // files that keep a failure's part

	changed []string // relative to the job's directory, if they are in it
	notices []string
}

// find takes a job's request from those that the user has amended, or else from the store.
func (v *revision) find(ctx context.Context, id model.JobID, amended []*pb.BatchRequest) error {
	caller, err := local.Caller(ctx)
	if err != nil {
		return err
	}
	if v.job = v.Deliveries.Find(id); v.job == nil || v.job.Home() != v.home || !authz.MayUseSubmission(caller, v.job.Actor.UID) {
		if !v.same {
			v.notices = append(v.notices, fmt.Sprintf("job %s keeps its old files, as it was submitted on another node; retry it there to use them as they are now", id))
		}
		return nil
	}
	stored, err := v.Store.Request(id)
	if errors.Is(err, store.ErrNotFound) {
		if !v.same {
			v.notices = append(v.notices, fmt.Sprintf("job %s keeps its old files, as an earlier version of Lull stored it; submit it again to use them as they are now", id))
		}
		return nil
	} else if err != nil {
		return err
	}
	if i := slices.IndexFunc(amended, func(r *pb.BatchRequest) bool { return r.GetRequest().GetId() == string(id) }); i >= 0 && amended[i].GetBatch() != nil && amended[i].GetRequest().GetCommand() != nil {
		v.BatchRequest = amended[i]
		v.Request.Command.Ulimits = stored.GetRequest().GetCommand().GetUlimits()
		store.KeepTerms(v.Batch, stored.GetBatch())
	} else if !v.same {
		v.BatchRequest = stored
	}
	v.user = local.User{Actor: v.job.Actor, Name: v.job.User}
	v.client = local.NewReplies(func(*pb.RunOutput) error { return nil })
	return nil
}

func (v *revision) carryOut(ctx context.Context) (err error) {
	if v.BatchRequest == nil {
		return nil
	}
	// Only then can the job's own writes be told from the user's.
	for _, id := range append(slices.Clone(v.Batch.GetAfter()), string(v.job.ID)) {
		if job := v.Deliveries.Find(model.JobID(id)); job != nil {
			err = cmp.Or(err, job.AwaitPass(ctx))
		}
	}
	if trouble := v.job.Status().GetTrouble(); err == nil && trouble != "" && !v.same {
		return fmt.Errorf("its outputs so far are not all here (%s); mend that, or add --same", trouble)
	}
	for try, again := 0, true; again && try < 4; try++ {
		again, err = v.handOver(ctx)
	}
	return err
}

// handOver is as for a new job.
func (v *revision) handOver(ctx context.Context) (again bool, err error) {
	job, snapshot, err := v.captureAfter(ctx)
	if err != nil {
		return false, err
	}
	defer snapshot.Close()
	v.Batch.Revision = &pb.Revision{SameFiles: v.same}
	if !v.same && !job.Workspace.Live {
		edits, err := v.job.EditsSince(ctx, snapshot.Manifest)
		if err == nil && len(edits.TakenOver) > 0 && !v.tookBack {
			v.tookBack = true // only once, as a task that succeeded may have added the same line
			if again, v.left, err = v.job.TakeBackFailures(ctx, edits.TakenOver); again {
				return err == nil, err
			}
		}
		if err == nil {
			err = snapshot.Use(edits.Inputs)
		}
		if err != nil {
			return false, err
		}
		job.Workspace.Inputs, job.Workspace.InputBytes = snapshot.Workspace.Inputs, snapshot.Workspace.InputBytes
		v.Batch.Revision.TakenOver = wire.Raw(edits.TakenOver)
		v.changed = wire.Each(edits.Changed, func(path string) string { return strings.TrimPrefix(path, job.Workspace.Dir+"/") })
	}
	record := v.complete(job, snapshot)
	if err := v.offer(ctx, record, snapshot, func() {}); err != nil {
		return snapshot.Changed(), err
	}
	v.closeExport(job.ID)
	return false, v.job.Revised(record, v.requested(job), v.left)
}
