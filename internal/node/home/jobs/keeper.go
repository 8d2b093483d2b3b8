package jobs

import (
	corehome "github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire/pb"
)

// keeper is the home.Keeper and the home.Graph of one stored job.
type keeper struct {
	q *Queue
	j *job
}

func (k keeper) Inputs(string) (cas.Source, cas.Progress) {
	k.q.mu.Lock()
	defer k.q.mu.Unlock()
	if k.j.spec == nil { // there is nothing to mend from yet
		return k.q.Contents.Source(k.j.Key), nil
	}
	return k.j.files.Inputs(k.j.spec.Workspace.Inputs), nil
}

func (k keeper) Item(task int) string {
	k.q.mu.Lock()
	defer k.q.mu.Unlock()
	return k.j.items.At(task)
}

func (k keeper) Apply(effect corehome.JobEffect) {
	switch e := effect.(type) {
	case corehome.Collect:
		go k.collect(e)
	case corehome.SaveTask:
		k.q.saveTask(k.j, e)
	case corehome.SaveFacts:
		k.q.saveFacts(k.j, e.Facts)
	case corehome.SaveJob:
		k.q.saveEnd(k.j, store.End{State: e.State, Reason: e.Reason}, e.Serial)
	}
}

func (k keeper) Stages() ([]corehome.Stage, error) { return k.q.graph(k.j.ID) }

func (k keeper) collect(e corehome.Collect) {
	done, stall := k.j.files.Collect(e, func(need *pb.StoredNeed) { k.q.standbys.Stage(k.j.Key, need) })
	k.q.mu.Lock()
	k.j.stall = stall
	k.q.mu.Unlock()
	k.q.home.Step(done)
}
