package delivery

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/deliver"
	"github.com/lullpool/lull/internal/files/manifest"
)

// Retake returns one of a job's inputs for its home, which has lost its copy, or nil.
// The home must know the file's hash, and gets only a path that the job was given or may write.
func (t *Tracker) Retake(home model.NodeID, id model.JobID, path string) cas.Source {
	t.mu.Lock()
	j := t.jobs[id]
	if j == nil || j.Home() != home {
		t.mu.Unlock()
		return nil
	}
	ws := j.sub.workspace()
	t.mu.Unlock()
	if !t.mayReturn(ws, path) && !j.wasGiven(ws, path) {
		return nil
	}
	return cas.UserFile(j.Actor, path)
}

// mayReturn reports whether a job may write a path. Its ancestors' outputs lie there, and are among its inputs too.
func (t *Tracker) mayReturn(ws model.Workspace, path string) bool {
	private := slices.ContainsFunc(t.Private, func(dir string) bool { return model.Within(path, dir) })
	return !private && deliver.Check(ws, model.Manifest{Entries: []model.Entry{{Path: path, Mode: 0o644}}}) == nil
}

// wasGiven goes by the list of inputs whose hash this node has recorded.
func (j *Job) wasGiven(ws model.Workspace, path string) bool {
	list := []model.Blob{ws.Inputs}
	defer j.tracker.Contents.Pin(list)()
	if j.fetch(list) != nil {
		return false
	}
	inputs, _ := j.tracker.Contents.Manifest(ws.Inputs) // an empty list has no path
	_, given := manifest.Lookup(inputs)(path)
	return given
}
