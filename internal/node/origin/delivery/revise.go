package delivery

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/wire/pb"
)

// Edits is how a user's files differ from those that a job was given, leaving aside what the job itself has done to them.
type Edits struct {
	Inputs    model.Manifest // for its retry
	Changed   []string       // the files that the user has changed, added or removed
	TakenOver []string       // those of them that the job had written
}

// EditsSince compares a job's inputs with the user's files as they are now. The job's delivery must be complete.
func (j *Job) EditsSince(ctx context.Context, now model.Manifest) (Edits, error) {
	f := &fetching{tracker: j.tracker, ref: &pb.JobRef{Id: string(j.ID), User: j.User}, home: j.Home(), ctx: ctx, actor: j.Actor}
	var pinned pins
	defer pinned.release()
	page, err := f.homeClient().Results(ctx, &pb.ResultsRequest{Job: f.ref, After: math.MaxInt64, Describe: true})
	if err == nil {
		err = f.eachOf(page, nil) // for the inputs
	}
	if err != nil {
		return Edits{}, err
	}
	own, err := f.outputsThrough(math.MaxUint64, &pinned)
	return edits(f.inputs, own, now), err
}

// TakeBackFailures takes what failed tasks have added out of the files that the user has taken over, and reports whether any changed, and where a part stays.
// A retry's delivery does that for other files, but these are about to become its inputs.
func (j *Job) TakeBackFailures(ctx context.Context, takenOver []string) (changed bool, left []deliver.Conflict, err error) {
	f := &fetching{tracker: j.tracker, ref: &pb.JobRef{Id: string(j.ID), User: j.User}, home: j.Home(), ctx: ctx, actor: j.Actor}
	var pinned pins
	defer pinned.release()
	failures := map[int64][]deliver.Part{}
	err = f.eachResult(func(r storedResult) error {
		if delete(failures, r.GetIndex()); r.GetSucceeded() {
			return nil
		}
		changes := manifest.Part(r.changes, slices.DeleteFunc(slices.Clone(r.changes.Entries), func(e model.Entry) bool {
			_, taken := slices.BinarySearch(takenOver, e.Path)
			return !taken
		}))
		merger := deliver.NewMerger(j.tracker.Contents.Cache, &r.ws, r.inputs, r.merges)
		release, err := f.bring(merger.Joins(changes))
		if pinned = append(pinned, release); err == nil {
			failures[r.GetIndex()], err = merger.Additions(changes)
		}
		return err
	})
	if err != nil {
		return false, nil, err
	}
	var all additions
	for _, index := range slices.Sorted(maps.Keys(failures)) {
		all.add(0, deliver.Split{Undone: failures[index]})
	}
	j.tracker.mu.Lock()
	to := j.deliveryTo(j.sub, string(j.ID))
	j.tracker.mu.Unlock()
	to.Sync = true
	j.tracker.appending.Lock()
	defer j.tracker.appending.Unlock()
	for _, file := range all.byPath {
		report, err := deliver.TakeBack(to, file.undone)
		left = append(left, report.Conflicts...)
		if changed = changed || report.Written > 0; err != nil {
			return changed, left, err
		}
	}
	return changed, left, nil
}

// edits undoes in now what the job has done, and nobody has changed since. So a retry sees neither other tasks' outputs nor its own failure's.
func edits(given model.Manifest, own outputs, now model.Manifest) (e Edits) {
	was, left, is := manifest.Lookup(given), manifest.Lookup(own.files), manifest.Lookup(now)
	same := func(a, b model.Entry) bool {
		return a.Kind == b.Kind && (a.Kind == model.Dir || manifest.SameLeaf(a, b) && a.Mode == b.Mode)
	}
	var entries []model.Entry
	for _, entry := range now.Entries {
		if output, ok := left(entry.Path); !ok || !same(output, entry) {
			entries = append(entries, entry)
		} else if input, ok := was(entry.Path); ok && same(input, entry) {
			entries = append(entries, entry)
		} else if ok {
			entries = append(entries, input)
		}
	}
	for _, input := range given.Entries {
		_, there := is(input.Path)
		if _, replaced := left(input.Path); !there && !replaced && own.deleted(input.Path) {
			entries = append(entries, input)
		}
	}
	manifest.Sort(entries)
	var leaves manifest.LeafStack
	e.Inputs.Entries = slices.DeleteFunc(entries, func(entry model.Entry) bool { return leaves.Above(entry) != "" })

	for _, entry := range e.Inputs.Entries {
		if input, ok := was(entry.Path); entry.Kind != model.Dir && (!ok || !same(input, entry)) {
			e.Changed = append(e.Changed, entry.Path)
		}
	}
	for _, input := range given.Entries {
		if _, stays := manifest.Search(e.Inputs, input.Path); !stays && input.Kind != model.Dir {
			e.Changed = append(e.Changed, input.Path)
		}
	}
	slices.Sort(e.Changed)
	e.TakenOver = slices.DeleteFunc(slices.Clone(e.Changed), func(path string) bool { return !own.delivered[path] })
	return e
}

// deleted reports, of an input that is not among the files, whether that is because the job deleted it or a directory above it.
func (o *outputs) deleted(path string) bool {
	for ; path != "/"; path = userfs.Parent(path) {
		if _, stays := manifest.Search(o.files, path); o.delivered[path] && !stays {
			return true
		}
	}
	return false
}

// Revised records what a job's retry will be made from, and what TakeBackFailures left. Passes are held off meanwhile, since each works on a copy of the record.
func (j *Job) Revised(record *pb.Submission, request *pb.BatchRequest, left []deliver.Conflict) error {
	t := j.tracker
	for t.mu.Lock(); j.busy; t.mu.Lock() {
		t.mu.Unlock()
		time.Sleep(time.Millisecond)
	}
	j.busy = true
	sub := j.sub.clone()
	t.mu.Unlock()
	sub.Job, sub.Scope = record.GetJob(), record.GetScope()
	noteLeft(sub, left)
	err := j.saveWith(sub, request)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil {
		j.sub = sub
	}
	j.busy = false
	j.kick()
	return err
}
