package jobs

import (
	"context"
	"errors"
	"slices"

	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

// maxGraph bounds the jobs that a mapper is shown: the nearest to the one being placed.
const maxGraph = 200

// graph returns the unfinished jobs that --after
// joins to this one, and the finished ones that they wait for.
func (q *Queue) graph(id model.JobID) (stages []corehome.Stage, err error) {
	dependents := map[model.JobID][]model.JobID{}
	q.mu.Lock()
	for _, j := range q.live {
		for _, ancestor := range j.After {
			dependents[ancestor] = append(dependents[ancestor], j.ID)
		}
	}
	q.mu.Unlock()
	seen := map[model.JobID]bool{}
	for next := []model.JobID{id}; len(next) > 0 && len(stages) < maxGraph; next = next[1:] {
		if seen[next[0]] {
			continue
		}
		seen[next[0]] = true
		j, err := q.Store.Job(next[0])
		if errors.Is(err, store.ErrNotFound) { // a run, a preview, or removed since
			continue
		}
		stage := corehome.Stage{After: j.After, Left: j.Tasks - j.Succeeded - j.Failed}
		if err == nil {
			stage.Spec, err = q.SpecOf(j)
		}
		if err == nil && j.State.Final() {
			stage.After, stage.Left = nil, 0
			stage.RanOn, err = q.Store.Hosts(j.Key)
		}
		if err != nil {
			return nil, err
		}
		stages, next = append(stages, stage), slices.Concat(next, stage.After, slices.Sorted(slices.Values(dependents[j.ID])))
	}
	return stages, nil
}

// SpecOf returns a stored job as the core has it, or would.
func (q *Queue) SpecOf(j store.Job) (*model.Job, error) {
	b, released, err := q.Store.Spec(j.Key)
	if err != nil {
		return nil, err
	}
	if released != nil {
		b.Job = released
	}
	return q.decode(j, b), nil
}

func (q *Queue) decode(j store.Job, b *pb.Batch) *model.Job {
	q.inherit(j, b.GetJob())
	spec := wire.Batch(q.pool.Self(), b)
	spec.Succession = wire.Succession(j.Succession)
	spec.Name, spec.Tasks = j.Name, j.Tasks // a service may have been renamed since, and an elastic group have had more
	spec.Facts = j.Facts
	if spec.Workspace.InputBytes >= model.Bulky {
		inputs, _ := q.Contents.Manifest(spec.Workspace.Inputs) // only a hint is lost; its hosts will tell of the trouble
		spec.Bulk = inputs.Bulk()
	}
	return spec
}

// RanOn returns where a job ran, if it has ended or is unknown here.
func (q *Queue) RanOn(id model.JobID) (hosts []model.NodeID, ended bool) {
	j, err := q.Store.Job(id)
	if err != nil || !j.State.Final() {
		return nil, errors.Is(err, store.ErrNotFound)
	}
	hosts, err = q.Store.Hosts(j.Key)
	return hosts, err == nil
}

// Follow tells the core where each of these jobs ran, if it has ended and another is to run there.
func (q *Queue) Follow(ids ...model.JobID) {
	for _, id := range ids {
		if !q.home.Follows(id) {
			continue
		}
		if hosts, ended := q.RanOn(id); ended {
			q.home.Step(corehome.Ended{Job: id, Hosts: hosts})
		}
	}
}

// Place implements pb.HomeServer.
func (q *Queue) Place(ctx context.Context, ref *pb.JobRef) (*pb.Placement, error) {
	j, err := q.authorised(ctx, ref)
	if err != nil {
		return nil, err
	}
	spec, err := q.SpecOf(j)
	if err != nil {
		return nil, err
	}
	return q.home.Preview(ctx, spec, keeper{q, &job{Job: j}})
}
