package delivery

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// A job's next home has its results under the same serials, up to one that the succession names. It lacks any that the
// last home accepted while it was alone, and runs those tasks again. So the origin remembers which of them it has delivered.

// Home returns the job's, as far as this node knows.
func (j *Job) Home() model.NodeID { return *j.home.Load() }

// Moved takes a node's word that a job has a new home, and returns the job if it was submitted here.
func (t *Tracker) Moved(signed *pb.Succession, teller model.Peer) *Job {
	s, l := wire.Succession(signed), wire.Lineage(signed)
	t.mu.Lock()
	defer t.mu.Unlock()
	j := t.jobs[model.JobID(l.GetJob())]
	if j == nil || s == nil || !bytes.Equal(l.GetKey(), j.sub.GetKey()) && (len(j.sub.GetKey()) > 0 || teller.ID != j.Home()) { // 0.2 stored no key
		return j
	}
	if teller.ID != s.Home { // it may have left itself out
		l.Former = wire.AddFormer(l.GetFormer(), wire.FromFormer(teller))
	}
	j.former = wire.AddFormer(j.former, l.GetFormer()...)
	if s.Epoch > max(j.sub.GetEpoch(), uint32(len(j.move.GetKept()))) {
		j.move = l
		j.home.Store(&s.Home)
		j.interrupt()
	}
	j.kick()
	return j
}

// AwaitMove returns when the job's new home is on disk.
func (j *Job) AwaitMove(ctx context.Context) error {
	for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		j.tracker.mu.Lock()
		done := j.move == nil || j.removed
		j.tracker.mu.Unlock()
		if done {
			return nil
		}
	}
	return ctx.Err()
}

// follow brings a record up to date with the job's homes. It returns a context that ends if the job moves again.
func (j *Job) follow(sub *record) (context.Context, error) {
	t := j.tracker
	t.mu.Lock()
	j.interrupt()
	ctx, interrupt := context.WithCancel(t.ctx)
	move, former := j.move, j.former
	j.interrupt = interrupt
	t.mu.Unlock()
	if move == nil && len(former) == len(sub.GetFormer()) {
		return ctx, nil
	}
	if sub.Former = former; int(sub.GetEpoch()) < len(move.GetKept()) {
		sub.rewind(move.GetKept()[sub.GetEpoch()])
		sub.Home, sub.Epoch, sub.Status.Home = move.GetHome(), uint32(len(move.GetKept())), t.Nodes.Name(model.NodeID(move.GetHome()))
		sub.Status.Standbys = nil
		j.placed.Lock()
		j.placed.set(sub.progress)
		j.placed.Unlock()
	}
	if err := j.save(sub); err != nil {
		return ctx, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if j.sub = sub.clone(); j.move == move {
		j.move = nil
	}
	t.watch(j.Home())
	return ctx, nil
}

// rewind takes a delivery back to the last result that the job's next home has.
func (r *record) rewind(kept uint64) {
	if r.Had == nil {
		r.Had = &pb.ResultList{}
	}
	for i, serial := range r.GetUnsure().GetSerials() {
		if serial > kept && serial <= r.progress.Cursor && !r.GetStatus().GetService() {
			r.Had.Indexes, r.Had.Succeeded = append(r.Had.Indexes, r.Unsure.Indexes[i]), append(r.Had.Succeeded, r.Unsure.Succeeded[i])
		}
	}
	r.Unsure = nil
	r.progress.Rewind(kept)
}

// noteUnsure is told of each page before it is delivered.
func (r *record) noteUnsure(page *pb.ResultPage) {
	if !page.GetAlone() {
		r.Unsure = nil
		return
	} else if r.Unsure == nil {
		r.Unsure = &pb.ResultList{}
	}
	for u, i := r.Unsure, 0; i < len(page.GetResults()); i++ {
		if next := page.GetResults()[i]; len(u.Serials) == 0 || next.GetSerial() > u.Serials[len(u.Serials)-1] {
			u.Serials, u.Indexes, u.Succeeded = append(u.Serials, next.GetSerial()), append(u.Indexes, next.GetIndex()), append(u.Succeeded, next.GetSucceeded())
		}
	}
}

// emptyRepeats takes the files out of the results of tasks whose outputs the user has from an earlier home. A success still comes after a failure.
func (r *record) emptyRepeats(page *pb.ResultPage) {
	had := map[int64]bool{}
	for i, index := range r.GetHad().GetIndexes() {
		had[index] = had[index] || r.Had.Succeeded[i]
	}
	for _, result := range page.GetResults() {
		if succeeded, ok := had[result.GetIndex()]; ok && (succeeded || !result.GetSucceeded()) {
			result.Changes, result.Earlier = nil, nil
		}
	}
}

// Untrusted returns a former home of the job that its user doesn't trust, if there is one. It could have changed the job's command.
func (j *Job) Untrusted() (home model.Peer, is bool) {
	t := j.tracker
	t.mu.Lock()
	former := wire.Each(j.former, wire.Former)
	t.mu.Unlock()
	if i := slices.IndexFunc(former, func(home model.Peer) bool { return !t.Consent.Trusts(j.Actor.UID, home) }); i >= 0 {
		return former[i], true
	}
	return home, false
}
