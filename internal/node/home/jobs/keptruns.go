package jobs

import (
	"bytes"
	"io"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// EndedRun is what there is to keep of a run that has writes to deliver.
type EndedRun struct {
	Inputs model.Manifest
	From   *cas.Cache // has the contents of the tasks' changes
	Tasks  []EndedTask
}

// EndedTask is one of its tasks.
type EndedTask struct {
	Record  model.TaskRecord
	Changes model.Manifest // still to be delivered
}

// KeepRun stores a run as a job that has ended, with the writes that it has yet to deliver.
func (q *Queue) KeepRun(r *Run, b *pb.Batch, run *EndedRun) error {
	k := keeping{cache: q.Contents.Cache}
	defer func() {
		for _, release := range k.releases {
			q.Contents.Unpin(release)
		}
	}()
	inputs, err := k.putManifest(run.Inputs)
	if err != nil {
		return err
	}
	b.Job.Workspace.Inputs = wire.FromBlob(inputs)
	var records []model.TaskRecord
	for _, task := range run.Tasks {
		if task.Record.Outcome.Changes, err = k.putChanges(task.Changes, run.From); err != nil {
			return err
		}
		records = append(records, task.Record)
	}
	changes := changesOf(records, store.End{State: model.Succeeded})
	for i, record := range records {
		changes[i].HeldWrites = q.Contents.HeldWrites(&r.spec.Workspace, record.Outcome.Changes)
	}
	err = q.Store.Add(q.pool.Self(), store.New{Batch: b, Submitted: r.began, Contents: k.contents, Changes: changes})
	if err == nil {
		q.DropRun(r)
	}
	return err
}

// keeping is the contents of a run, pinned on their way into the store.
type keeping struct {
	cache    *cas.Cache
	contents []model.Blob
	releases []func()
}

func (k *keeping) put(r io.Reader) (model.Blob, error) {
	b, release, err := k.cache.PutPinned(r)
	k.contents, k.releases = append(k.contents, b), append(k.releases, release)
	return b, err
}

func (k *keeping) putManifest(m model.Manifest) (model.Blob, error) {
	data, err := manifest.Encode(m)
	if err != nil || len(m.Entries) == 0 {
		return model.Blob{}, err
	}
	return k.put(bytes.NewReader(data))
}

func (k *keeping) putChanges(m model.Manifest, from *cas.Cache) (model.Blob, error) {
	for _, b := range manifest.Contents(m) {
		r, err := from.Read(b)
		if err != nil {
			return model.Blob{}, err
		}
		_, err = k.put(r)
		r.Close()
		if err != nil {
			return model.Blob{}, err
		}
	}
	return k.putManifest(m)
}
