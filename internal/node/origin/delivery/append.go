package delivery

import (
	"slices"

	coredelivery "github.com/lullpool/lull/internal/core/delivery"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/node/store"
)

// additions is what some results add to files.
type additions struct {
	files  []*coredelivery.File // the plan, which is stored
	byPath map[string]*addition
}

type addition struct {
	plan          *coredelivery.File
	undone, added []deliver.Part
}

func (a *additions) of(path string) *addition {
	if a.byPath == nil {
		a.byPath = map[string]*addition{}
	}
	if a.byPath[path] == nil {
		a.byPath[path] = &addition{plan: &coredelivery.File{Path: path}}
		a.files = append(a.files, a.byPath[path].plan)
	}
	return a.byPath[path]
}

func (a *additions) add(serial uint64, split deliver.Split) {
	for _, part := range split.Undone {
		f := a.of(part.Path)
		f.undone, f.plan.Undone = append(f.undone, part), append(f.plan.Undone, serial)
	}
	for _, part := range split.Added {
		f := a.of(part.Path)
		f.added, f.plan.Results = append(f.added, part), append(f.plan.Results, serial)
	}
}

// precede reports whether these must be made before a later result, for the files to be as if each came alone.
func (a *additions) precede(later deliver.Split) bool {
	for path := range a.byPath {
		if manifest.Touches(later.Rest, path) {
			return true
		}
	}
	return slices.ContainsFunc(later.Undone, func(part deliver.Part) bool { return a.byPath[part.Path] != nil && len(a.byPath[part.Path].added) > 0 })
}

// holdUp reports whether these must be made before an output file is looked at.
func (a *additions) holdUp(g model.Growth) bool { return a.byPath[g.Path] != nil && !g.Appends }

// resumed finds in a page the parts that a stored plan names. It completes a plan
// that 0.1 stored, which doesn't name the results that add to an --append file.
func resumed(plan *coredelivery.Plan, m deliver.Merger, results []result) *additions {
	a := &additions{byPath: map[string]*addition{}}
	for _, file := range plan.Files {
		f := &addition{plan: file}
		a.byPath[file.Path] = f
		named := slices.Contains(m.Append, file.Path)
		from := func(changes model.Manifest) int64 {
			if base, _ := manifest.Seen(m.Inputs, changes, file.Path); !named {
				return base.Content.Size
			}
			return 0
		}
		var adding, undoing []uint64
		for _, r := range results {
			e, ok := manifest.Lookup(r.Changes)(file.Path)
			if ok && (named && r.Succeeded && e.Kind == model.File || slices.Contains(file.Results, r.serial)) {
				part := deliver.Part{Entry: e, From: from(r.Changes)}
				if i := slices.IndexFunc(r.Grown, func(g model.Growth) bool { return g.Path == e.Path && g.BackTo == nil }); i >= 0 {
					part = deliver.RestOf(e, r.Grown[i])
				}
				f.added, adding = append(f.added, part), append(adding, r.serial)
			}
			if e, ok := manifest.Lookup(r.Earlier)(file.Path); ok && slices.Contains(file.Undone, r.serial) {
				f.undone, undoing = append(f.undone, deliver.Part{Entry: e, From: from(r.Earlier)}), append(undoing, r.serial)
			}
		}
		file.Results, file.Undone = adding, undoing
	}
	return a
}

// noteCrash measures the files that the last daemon was changing, before anything else can add to them.
func (t *Tracker) noteCrash(sub *record) {
	interrupted := sub.progress.Interrupted()
	if len(interrupted) == 0 {
		return
	}
	for _, file := range interrupted {
		size, err := deliver.SizeOf(sub.actor(), file.Path)
		if err != nil {
			size = manifest.MaxBytes // so all of it is looked at, once it can be read
		}
		file.SizeAfterCrash = &size
	}
	if err := t.Store.PutSubmission(sub.encode(), nil, store.Synced); err != nil {
		t.Log.Warn("could not record how far a delivery had come", "job", sub.GetId(), "error", err)
	}
}

// addToFiles carries out sub's plan, whose parts are in a.
func (j *Job) addToFiles(sub *record, a *additions) error {
	j.tracker.appending.Lock()
	defer j.tracker.appending.Unlock()
	return sub.progress.Append(disk{j, sub, a.byPath})
}

// disk is the coredelivery.Disk of one page.
type disk struct {
	job    *Job
	sub    *record
	byPath map[string]*addition
}

func (d disk) appending(f *coredelivery.File, sync bool) deliver.Appending {
	return deliver.Appending{Actor: d.job.Actor, From: d.job.tracker.Contents.Cache, Parts: d.byPath[f.Path].added, Done: f.Added, Sync: sync}
}

func (d disk) Size(path string) (int64, error) { return deliver.SizeOf(d.job.Actor, path) }

func (d disk) Found(f *coredelivery.File, start, end int64) (int64, error) {
	return d.appending(f, false).Found(start, end)
}

func (d disk) TakeBack(f *coredelivery.File) error {
	report, err := deliver.TakeBack(d.job.deliveryTo(d.sub, string(d.job.ID)), d.byPath[f.Path].undone)
	if err == nil {
		d.job.saver.Unsynced = true
	}
	noteLeft(d.sub, report.Conflicts)
	return err
}

func (d disk) Add(f *coredelivery.File, sync bool) (int64, error) {
	if !sync {
		d.job.saver.Unsynced = true
	}
	return deliver.Append(d.appending(f, sync))
}

func (d disk) Save() error { return d.job.save(d.sub) }
