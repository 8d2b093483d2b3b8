package origin

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/node/home/jobs"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// endedRun is a run's results on their way to the user.
type endedRun struct {
	jobs.EndedRun
	inReach, held []model.Manifest // for each task
	unseen        bool             // a task's version of a file is beside one that it was not sent
}

// deliver brings a run's writes to the user's files, and stores any
// that are held or can't be written now. missing says that some are not where the task put them.
func (r *run) deliver(parts []corehome.Part) (missing bool, err error) {
	ended, err := r.ended(parts)
	if err != nil {
		return false, err
	}
	// A held write may be the only copy of a file that the task moved, so it is stored before anything is deleted.
	storeFirst := slices.ContainsFunc(ended.held, func(held model.Manifest) bool {
		return slices.ContainsFunc(held.Entries, func(e model.Entry) bool { return r.job.Workspace.HiddenRoot(e.Path) == "" })
	})
	if !storeFirst {
		err = r.deliverNow(ended, manifest.Lookup(ended.Inputs))
		if errors.Is(err, deliver.ErrRefused) {
			return false, err
		}
	}
	if !slices.ContainsFunc(ended.Tasks, func(t jobs.EndedTask) bool { return len(t.Changes.Entries) > 0 }) {
		return ended.unseen, err
	}
	st, keepErr := r.store(&ended.EndedRun)
	switch {
	case keepErr != nil && storeFirst:
		// As if the task had seen nothing, so that nothing is replaced or deleted.
		return true, errors.Join(r.deliverNow(ended, nil),
			fmt.Errorf("the task wrote outside what comes back, and that could not be kept, so none of your files was replaced or deleted: %w", keepErr))
	case keepErr != nil && err == nil:
		r.client.Notice("the hidden files that the task wrote in $HOME could not be kept: %v", keepErr)
		return ended.unseen, nil
	case keepErr != nil:
		return true, err
	}
	for _, note := range st.GetNotes() {
		r.client.Notice("%s", note)
	}
	if !st.GetDelivered() {
		return true, fmt.Errorf("%s; they are kept, and `lull fetch %s` tries again", cmp.Or(st.GetTrouble(), "the task's files are not here yet"), st.GetId())
	}
	return storeFirst || ended.unseen || st.GetUnseen(), nil
}

func (r *run) ended(parts []corehome.Part) (*endedRun, error) {
	ended := &endedRun{EndedRun: jobs.EndedRun{Inputs: r.captured().Manifest, From: r.s.Cache}}
	for _, part := range parts {
		t := jobs.EndedTask{Record: r.recordOf(part)}
		var err error
		if t.Changes, err = r.s.Cache.Manifest(part.Outcome.Changes); err != nil {
			return nil, blame(&t, deliver.Refused(err))
		}
		inReach, held, err := deliver.SplitHeld(r.job.Workspace, t.Changes)
		if err != nil {
			return nil, err
		}
		ended.Tasks = append(ended.Tasks, t)
		ended.inReach, ended.held = append(ended.inReach, inReach), append(ended.held, held)
	}
	return ended, nil
}

func blame(t *jobs.EndedTask, err error) error {
	return fmt.Errorf("the task ended with code %d on %s, but Lull %w", t.Record.Outcome.Code, t.Record.HostName, err)
}

// deliverNow writes what is within reach, and takes it off each task's changes.
func (r *run) deliverNow(ended *endedRun, saw func(string) (model.Entry, bool)) (failures error) {
	for i := range ended.Tasks {
		t := &ended.Tasks[i]
		o := &t.Record.Outcome
		tag, where := string(r.job.ID), ""
		if r.job.Tasks > 1 {
			tag, where = fmt.Sprint(tag, "-", o.Task), t.Record.HostName+": "
		}
		changes := ended.inReach[i]
		if saw == nil {
			changes.Saw = nil
		}
		report, err := deliver.Apply(deliver.Delivery{
			Actor: r.user.Actor, Workspace: r.job.Workspace, Private: r.s.Private, Base: saw,
			Changes: changes, From: r.s.Cache, Tag: tag, Since: r.snapshot.Since, Once: r.job.Merges(),
		})
		if err != nil {
			failures = errors.Join(failures, blame(t, err))
			continue
		}
		t.Changes = ended.held[i]
		for _, conflict := range report.Conflicts {
			r.client.Notice("%s", conflict)
			ended.unseen = ended.unseen || conflict.Fails()
		}
		if r.request.GetVerbose() {
			r.client.Notice("%s%s with code %d after %v, using %v of CPU and %s of memory; %s of files sent, %s brought back, %d removed",
				where, o.Ending, o.Code, o.Ran.Round(time.Millisecond), o.CPU.Round(time.Millisecond), o.PeakMemory,
				model.Bytes(r.sent.Load()), model.Count(report.Written, "file"), report.Removed)
		}
	}
	return failures
}

// keepProduct is deliver for a build. What a failed one wrote is dropped.
func (r *run) keepProduct(outcome *model.Outcome) error {
	if r.request.GetVerbose() {
		r.client.Notice("%s with code %d on %s after %v", outcome.Ending, outcome.Code, r.hostOf(outcome.Task), outcome.Ran.Round(time.Millisecond))
	}
	if outcome.Code != 0 {
		return nil
	}
	changes, err := r.s.Cache.Manifest(outcome.Changes)
	if err != nil {
		return deliver.Refused(err)
	}
	return deliver.KeepProduct(r.snapshot.Product, deliver.Delivery{
		Actor: r.user.Actor, Workspace: r.job.Workspace, Private: r.s.Private, Changes: changes, From: r.s.Cache, Tag: string(r.job.ID),
	}, string(r.request.GetProduct().GetKeep()))
}

// store turns a run that has undelivered writes into a stored job, and tries
// once to deliver those that it may.
func (r *run) store(ended *jobs.EndedRun) (*pb.JobStatus, error) {
	s := r.s
	self := s.Pool.Self().ID
	b := r.listed.Batch()
	b.Job.Workspace = wire.FromJob(r.job).GetWorkspace()
	record := s.recordOf(b, r.user, self, r.snapshot.Since)
	if err := s.Store.PutSubmission(record, nil, store.Synced); err != nil {
		return nil, err
	}
	if err := s.Jobs.KeepRun(r.listed, b, ended); err != nil {
		return nil, errors.Join(err, s.Store.RemoveSubmission(r.job.ID))
	}
	d := s.Deliveries.Track(record)
	err := d.AwaitPass(s.ctx)
	return d.Status(), err
}
