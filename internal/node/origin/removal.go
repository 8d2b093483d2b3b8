package origin

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Remove implements pb.JobsServer. A job's elements and closing command go with it.
func (f *Forwarder) Remove(ctx context.Context, ref *pb.JobRef) (*pb.Empty, error) {
	t, err := f.find(ctx, ref)
	if err != nil {
		return nil, err
	}
	if t.afar {
		return nil, fmt.Errorf("job %s was submitted on another node, which may not have its outputs yet; run `lull rm` on that one, or on its home", t.ref.GetId())
	}
	stored, _ := f.store.Job(model.JobID(t.ref.GetId())) // it is there unless the job has a delivery
	if t.delivery != nil {
		stored.ID, stored.After = t.delivery.ID, wire.IDs(t.delivery.Status().GetAfter())
	}
	if err := f.remove(ctx, t); err != nil {
		return nil, err
	}
	for _, id := range model.Elements(stored.ID, stored.After) {
		if e, err := f.findHere(ctx, &pb.JobRef{Id: string(id), Force: ref.GetForce()}); err == nil && e.ref.GetId() == string(id) {
			if err := f.remove(ctx, e); err != nil {
				return nil, err
			}
		}
	}
	if t, err = f.findHere(ctx, &pb.JobRef{Id: string(model.FinallyOf(model.JobID(t.ref.GetId()))), Force: ref.GetForce()}); err != nil {
		return &pb.Empty{}, nil // it has none
	}
	return &pb.Empty{}, f.remove(ctx, t)
}

func (f *Forwarder) remove(ctx context.Context, t target) error {
	job := t.delivery
	if job != nil && !t.ref.GetForce() {
		if err := job.AwaitPass(ctx); err != nil {
			return err
		}
		if st := job.Status(); st.GetTrouble() != "" && st.GetTrouble() != delivery.ErrGone.Error() {
			return fmt.Errorf("job %s may have outputs that are not here yet (%s); mend that, or add --force to lose them", job.ID, st.GetTrouble())
		}
	}
	_, err := f.jobsOn(t.home).Remove(ctx, t.ref)
	if job != nil && (err == nil || status.Code(err) == codes.NotFound || t.ref.GetForce() && status.Code(err) == codes.Unavailable && f.safeToForget(job)) {
		job.Forget()
		return nil
	}
	return f.deliveries.Explain(t.home, err)
}

// safeToForget reports whether a job has ended, or its home has left the pool. Then
// forgetting it leaves nothing running that its user could still stop.
func (f *Forwarder) safeToForget(job *delivery.Job) bool {
	_, member := f.pool.Member(job.Home())
	return model.State(job.Status().GetState()).Final() || !member && f.pool.CutOff() == nil
}

// Expire removes the delivered jobs that ended longer ago than that.
func (f *Forwarder) Expire(ctx context.Context, age time.Duration) {
	for _, job := range f.deliveries.Jobs() {
		if st := job.Status(); st.GetDelivered() && time.Since(time.Unix(0, st.GetEnded())) > age {
			// One that a dependent still needs, or whose home is away, goes another time.
			_ = f.remove(ctx, target{ref: &pb.JobRef{Id: string(job.ID), User: job.User}, home: job.Home(), delivery: job})
		}
	}
}
