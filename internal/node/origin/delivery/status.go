package delivery

import (
	"cmp"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Describe adds the state of a job's delivery to the status that its home gave. j is nil for
// a job that was submitted elsewhere. If st is nil, the last one heard is used, and away may say why.
func (t *Tracker) Describe(j *Job, st *pb.JobStatus, away error) *pb.JobStatus {
	if st != nil {
		st = wire.CleanStatus(st)
	}
	if j == nil {
		st.Delivered = model.State(st.GetState()).Final() // as far as this node is concerned
		st.Notes = heldNotes(st)
		return st
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if st == nil {
		st = proto.CloneOf(j.sub.GetStatus())
	}
	st.Delivered = model.State(st.GetState()).Final() && j.sub.progress.DeliveredRound == st.GetRound()
	st.Notes, st.Unseen = append(notesOf(j.sub), heldNotes(st)...), j.sub.GetUnseen()
	if trouble := cmp.Or(away, j.trouble); trouble != nil && !st.Delivered {
		st.Trouble, st.Stuck = wire.Text(Message(trouble)), !troubleOf(trouble).Transient()
	}
	if away != nil && !st.Delivered {
		st.Away = true
		st.Trouble += "; the state and counts are the last that it gave"
	}
	if finally := model.FinallyOf(j.ID); t.jobs[finally] != nil {
		st.Finally = string(finally)
	}
	return st
}

// Status returns the last status that was heard from the job's home, with the state of its delivery.
func (j *Job) Status() *pb.JobStatus { return j.tracker.Describe(j, nil, nil) }

// Delivered reports whether all the job's outputs were here when its home was last heard.
func (j *Job) Delivered() bool {
	j.tracker.mu.Lock()
	defer j.tracker.mu.Unlock()
	return j.sub.progress.Delivered() && j.trouble == nil
}

// CheckDelivered fails for a job that was submitted here, but whose submission
// a damaged store has lost. Describe takes such a job for another node's, and so for delivered.
func (t *Tracker) CheckDelivered(st *pb.JobStatus) error {
	id := model.JobID(st.GetId())
	if t.Find(id) != nil || !st.GetDelivered() {
		return nil
	}
	if _, err := t.Store.Submission(id); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if j, err := t.Store.Job(id); err == nil && !j.Run && j.Origin == t.Pool.Self().ID {
		return fmt.Errorf("job %s has ended, but the job store was damaged, and no longer says whether its outputs were delivered; `lull fetch %[1]s --to DIR` gets them", id)
	}
	return nil
}
