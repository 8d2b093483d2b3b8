package origin

import (
	"context"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/origin/delivery"
	"github.com/lullpool/lull/internal/wire"
)

// namesake is a job's name, with its user.
type namesake struct {
	uid  uint32
	name string
}

// joinNamesakes makes a singleton's ancestors of the jobs of its name whose outputs are yet to come, so that it shares their
// home and sees their files. Until done, no other such singleton is submitted: it could come and go while this one is captured.
func (s *submission) joinNamesakes(ctx context.Context) (done func(), err error) {
	if !s.Batch.GetSingleton() {
		return func() {}, nil
	}
	if done, err = s.takeTurn(ctx, namesake{s.user.UID, s.Batch.GetName()}); err != nil {
		return nil, err
	}
	var earlier []depend.Job
	for _, job := range s.Deliveries.Jobs() {
		if job.Actor.UID != s.user.UID || depend.SameArray(job.ID, model.JobID(s.GetRequest().GetId())) {
			continue
		}
		if st := job.Status(); st.GetName() == s.Batch.GetName() && !st.GetDelivered() && !st.GetService() && !st.GetRun() && st.GetTrouble() != delivery.ErrGone.Error() {
			earlier = append(earlier, depend.Job{ID: job.ID, After: wire.IDs(st.GetAfter())})
		}
	}
	latest := wire.FromIDs(depend.Latest(earlier))
	s.Batch.After, s.Batch.AfterAny = append(s.Batch.After, latest...), s.Batch.GetAfterAny()+uint32(len(latest))
	return done, nil
}

func (s *Origin) takeTurn(ctx context.Context, key namesake) (done func(), err error) {
	mine := make(chan struct{})
	for {
		other, taken := s.singletons.LoadOrStore(key, mine)
		if !taken {
			return func() { s.singletons.Delete(key); close(mine) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
