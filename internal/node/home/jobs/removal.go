package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/mesh/rpc"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Remove implements pb.JobsServer.
func (q *Queue) Remove(ctx context.Context, ref *pb.JobRef) (*pb.Empty, error) {
	if ref.GetForce() {
		q.turnAway(handover{rpc.Caller(ctx).ID, model.JobID(ref.GetId())})
		if _, err := q.Cancel(ctx, ref); err != nil {
			return nil, err
		}
	}
	j, err := q.authorised(ctx, ref)
	if err != nil {
		return nil, err
	}
	if j.Key == 0 {
		return nil, fmt.Errorf("job %s is a `lull run` that hasn't ended; add --force to stop it", j.ID)
	}
	if j.Origin != rpc.Caller(ctx).ID && !ref.GetForce() {
		return nil, fmt.Errorf("job %s was submitted on another node, which may not have its outputs yet; remove it there, or add --force", j.ID)
	}
	if !ref.GetForce() && q.Store.HasHeldWrites(j.Key) {
		return nil, fmt.Errorf("job %s has writes that were not delivered; `lull status %[1]s` says how to get them, or add --force to lose them", j.ID)
	}
	had, err := q.Store.NeededBy(j.Key)
	if err != nil {
		return nil, err
	}
	if err := q.remove(j.ID); err != nil {
		return nil, err
	}
	q.standbys.Await(j.Key)
	q.Contents.SweepAmong(slices.Collect(maps.Keys(had)))
	if j.State != model.Succeeded && j.Started != 0 { // a transfer that broke off leaves files that are not recorded as its
		q.Contents.SweepSoon()
	}
	return &pb.Empty{}, nil
}

func (q *Queue) remove(id model.JobID) error {
	q.control.Lock()
	defer q.control.Unlock()
	j, err := q.Store.Job(id)
	if err != nil {
		return err
	}
	// To walk through the descendants of each job of a chain that has ended would find nothing, at great length.
	if graph := q.Store.Graph(); !j.State.Final() || graph.AnyWaits() {
		if err := depend.CheckRemovable(graph, j.InGraph()); err != nil {
			return err
		}
	}
	q.Contents.ForgetReceipt(id)
	return q.Store.Remove(j.Key)
}

// Expire removes the runs that ended longer ago than keep, and any job that ended longer ago than last, delivered or not.
// One with held writes stays, since those may be the only copy of a file that it moved.
func (q *Queue) Expire(keep, last time.Duration) error {
	jobs, err := q.Store.Jobs()
	for _, j := range jobs {
		age := time.Since(time.Unix(0, j.Ended))
		if !j.State.Final() || age <= keep || q.Store.HasHeldWrites(j.Key) {
			continue
		}
		if _, absent := q.Store.Submission(j.ID); age > last || j.Run && errors.Is(absent, store.ErrNotFound) {
			err = errors.Join(err, q.remove(j.ID))
		}
	}
	q.Contents.Sweep()
	return errors.Join(err, q.Store.ExpireSuccessions())
}
