package batch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files"
	"github.com/lullpool/lull/internal/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// awaitAncestors cancels a dependent job, leaves it waiting, or sets about its
// inputs. The caller holds control.
func (s *Service) awaitAncestors(j *job, b *pb.Batch) error {
	var ancestors []store.Job
	for _, id := range j.After {
		a, err := s.Store.Job(id)
		if errors.Is(err, store.ErrNotFound) {
			s.end(j, store.End{State: model.Cancelled, Reason: fmt.Sprintf("job %s, which it needs, was removed", id)})
			return nil
		} else if err != nil {
			return err
		}
		if (a.State == model.Cancelled || a.State == model.Failed && !j.finally) && !wire.Tolerates(b, id) {
			s.end(j, store.End{State: model.Cancelled, Cause: id, Reason: fmt.Sprintf("job %s, which it waited for, %s", id, pastTense(a.State))})
			return nil
		}
		ancestors = append(ancestors, a)
	}
	if slices.ContainsFunc(ancestors, func(a store.Job) bool { return !a.State.Final() }) {
		return nil
	}
	if j.finally {
		a := ancestors[0]
		b.Job.Command.Env = append(b.Job.Command.Env, wire.Raw([]string{
			"LULL_AFTER=" + string(a.ID), "LULL_AFTER_STATE=" + a.State.String(),
			fmt.Sprint("LULL_AFTER_SUCCEEDED=", a.Succeeded), fmt.Sprint("LULL_AFTER_FAILED=", a.Failed)})...)
	}
	j.stage = preparing
	go s.prepare(j, b)
	return nil
}

func pastTense(state model.State) string {
	if state == model.Cancelled {
		return "was cancelled"
	}
	return state.String()
}

func (s *Service) prepare(j *job, b *pb.Batch) {
	err := s.release(j, b)
	s.control.Lock()
	defer s.control.Unlock()
	switch {
	case j.stage != preparing || s.ctx.Err() != nil:
	case err == nil:
		j.stage = waiting
		s.advance(j)
	case errors.Is(err, files.ErrNoSpace) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, store.ErrFull):
		j.stage = waiting
		s.hold(j, err)
	default:
		s.end(j, store.End{State: model.Failed, Reason: wire.Text("its ancestors' outputs can't be its inputs: " + err.Error())})
	}
}

// release lays the outputs of all a job's ancestors over its inputs, oldest first.
func (s *Service) release(j *job, b *pb.Batch) error {
	spec := b.GetJob()
	s.sweeping.RLock()
	defer s.sweeping.RUnlock()
	inputs, err := s.Contents.Manifest(wire.Blob(spec.GetWorkspace().GetInputs()))
	if err != nil {
		return err
	}
	ancestors, err := s.lineage(j.After)
	if err != nil {
		return err
	}
	if len(ancestors) < int(b.GetAncestors()) {
		return errors.New("one of those jobs has been removed since; submit this one again")
	}
	l := layers{contents: s.Contents, own: files.Lookup(inputs), included: b.GetAppended(), added: map[string][]model.Entry{}, replaced: map[string]bool{}}
	for _, a := range ancestors {
		if err := s.addOutputs(&l, a, j.finally || wire.Tolerates(b, a.ID)); err != nil {
			return err
		}
	}
	if inputs, err = l.over(inputs); err != nil {
		return err
	}
	blob, err := s.Contents.PutManifest(inputs)
	if err != nil {
		return err
	}
	if inputs, err = s.Contents.Manifest(blob); err != nil { // as stored, with nothing inline
		return err
	}
	spec.Workspace.Inputs, spec.Workspace.InputBytes = wire.FromBlob(blob), 0
	for _, e := range inputs.Entries {
		spec.Workspace.InputBytes += e.Content.Size
	}
	return s.Store.Release(j.Key, spec, append(files.Contents(inputs), blob))
}

// lineage returns those jobs and their ancestors, each after all that it waited for.
func (s *Service) lineage(ids []model.JobID) ([]store.Job, error) {
	found := map[model.JobID]store.Job{}
	for ids = slices.Clone(ids); len(ids) > 0; ids = ids[1:] {
		if _, seen := found[ids[0]]; seen {
			continue
		}
		a, err := s.Store.Job(ids[0])
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		found[a.ID], ids = a, append(ids, a.After...)
	}
	return slices.SortedFunc(maps.Values(found), func(a, b store.Job) int { return int(a.Key - b.Key) }), nil
}

// layers is ancestors' outputs.
type layers struct {
	contents *files.Cache
	own      func(path string) (model.Entry, bool) // the dependent's inputs
	included map[string]uint64                     // by ancestor, the last result that those have been added
	replaced map[string]bool                       // the paths that ancestors wrote whole
	changes  []model.Manifest
	added    map[string][]model.Entry // the parts of each --append file
}

func (s *Service) addOutputs(l *layers, a store.Job, failuresToo bool) error {
	ws, err := s.workspaceOf(a.Key)
	if err != nil {
		return err
	}
	appended := wire.Strings(ws.GetAppend())
	if len(appended) > 0 {
		saw, err := s.Contents.Manifest(wire.Blob(ws.GetInputs()))
		if err != nil {
			return err
		}
		for _, path := range appended {
			before, ok := files.Lookup(saw)(path)
			if l.fromOwn(path) {
				before, ok = l.own(path)
			}
			if ok && before.Kind == model.File && l.added[path] == nil {
				l.added[path] = []model.Entry{before}
			}
		}
	}
	for after := uint64(0); ; {
		results, err := s.Store.Results(a.Key, after, 0)
		if err != nil || len(results) == 0 {
			return err
		}
		for _, r := range results {
			if after = r.GetSerial(); !r.GetSucceeded() && !failuresToo {
				continue
			}
			changes, err := s.Contents.Manifest(wire.Blob(r.GetChanges()))
			if err != nil {
				return err
			}
			l.add(changes, appended, r.GetSucceeded(), r.GetSerial() <= l.included[string(a.ID)])
		}
	}
}

// fromOwn reports whether an --append file goes on from the dependent's own
// copy, which has all that was added before it was submitted, by anyone.
func (l *layers) fromOwn(path string) bool {
	e, ok := l.own(path)
	return ok && e.Kind == model.File && !l.replaced[path]
}

func (l *layers) add(changes model.Manifest, appended []string, succeeded, included bool) {
	rest, additions := files.SplitAdditions(changes, appended)
	l.changes = append(l.changes, rest)
	for _, e := range rest.Entries {
		delete(l.added, e.Path)
		l.replaced[e.Path] = true
	}
	for _, e := range additions {
		if succeeded && (!included || !l.fromOwn(e.Path)) {
			l.added[e.Path] = append(l.added[e.Path], e)
		}
	}
}

func (l *layers) over(inputs model.Manifest) (model.Manifest, error) {
	for _, parts := range l.added {
		joined := l.contents.Join(wire.Each(parts, func(e model.Entry) model.Blob { return e.Content }))
		whole, err := l.contents.Put(joined)
		if joined.Close(); err != nil {
			return inputs, err
		}
		file := parts[len(parts)-1]
		file.Content = whole
		l.changes = append(l.changes, model.Manifest{Entries: []model.Entry{file}})
	}
	return files.Overlay(inputs, l.changes...), nil
}

// workspaceOf returns what a job's tasks see.
func (s *Service) workspaceOf(key store.Key) (*pb.Workspace, error) {
	b, released, err := s.Store.Spec(key)
	if released != nil {
		return released.GetWorkspace(), err
	}
	return b.GetJob().GetWorkspace(), err
}
