package jobs

import (
	"errors"
	"syscall"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// awaitAncestors cancels a dependent job, leaves it waiting, or starts to put its
// inputs together. The caller holds control.
func (q *Queue) awaitAncestors(j *job, b *pb.Batch) error {
	verdict, err := depend.Decide(q.Store.Graph(), store.TermsOf(b))
	switch verdict.Action {
	case depend.Cancel:
		q.end(j, store.End{State: model.Cancelled, Cause: verdict.Cause, Reason: verdict.Reason})
	case depend.Release:
		if verdict.Env != nil {
			b.Job.Command.Env = append(b.Job.Command.Env, wire.Raw(verdict.Env)...)
		}
		j.stage = preparing
		go q.prepare(j, b)
	}
	return err
}

func (q *Queue) prepare(j *job, b *pb.Batch) {
	err := q.Contents.Release(j.Key, b)
	q.control.Lock()
	defer q.control.Unlock()
	switch {
	case j.stage != preparing || q.ctx.Err() != nil:
	case err == nil:
		j.stage = waiting
		q.advance(j)
	case errors.Is(err, cas.ErrNoSpace) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, store.ErrFull):
		j.stage = waiting
		q.setStall(j, err)
	default:
		q.end(j, store.End{State: model.Failed, Reason: wire.Text("its ancestors' outputs can't be its inputs: " + err.Error())})
	}
}
