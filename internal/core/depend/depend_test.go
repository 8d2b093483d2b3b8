package depend

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
)

type node struct {
	Job
	terms      Terms
	heldWrites bool
	tasks      []model.State
}

// graph has its jobs at the index of their Order.
type graph []*node

func (g graph) Job(id model.JobID) (Job, error) {
	if i := slices.IndexFunc(g, func(n *node) bool { return n.ID == id }); i >= 0 {
		return g[i].Job, nil
	}
	return Job{}, ErrRemoved
}

func (g graph) Dependents(j Job) (dependents []Job, err error) {
	for _, n := range g {
		if slices.Contains(n.After, j.ID) {
			dependents = append(dependents, n.Job)
		}
	}
	return dependents, nil
}

func (g graph) Terms(j Job) (Terms, error) { return g[j.Order].terms, nil }
func (g graph) HasHeldWrites(j Job) bool   { return g[j.Order].heldWrites }

func (g graph) Started(j Job) (bool, error) {
	return !slices.Contains(g[j.Order].tasks, model.Queued), nil
}

func (g graph) Task(j Job, task int) (model.State, error) { return g[j.Order].tasks[task], nil }

func (g graph) Namesakes(j Job) (others []Job, err error) {
	for _, n := range g {
		if n.Name == j.Name && n.User == j.User && n.ID != j.ID && !n.State.Final() {
			others = append(others, n.Job)
		}
	}
	return others, nil
}

func randomGraph(random *rand.Rand) (g graph) {
	for i := range 2 + random.IntN(8) {
		n := &node{Job: Job{ID: model.JobID(fmt.Sprint("job", i)), Order: int64(i)}}
		for _, a := range random.Perm(i)[:min(i, random.IntN(4))] {
			n.After = append(n.After, g[a].ID)
		}
		n.terms = Terms{After: n.After, Any: random.IntN(2), Finally: len(n.After) == 1 && random.IntN(3) == 0}
		g = append(g, n)
	}
	return g
}

// step takes a job one step on, and checks the verdict against the job's ancestors.
func (g graph) step(t *testing.T, n *node, end model.State) {
	if n.State == model.Running {
		n.State = end
	}
	if n.State != model.Queued {
		return
	}
	var unfinished, bad bool
	for i, id := range n.After {
		a, _ := g.Job(id)
		unfinished = unfinished || !a.State.Final()
		if i < len(n.After)-n.terms.Any {
			spoilt := a.State == model.Failed || a.State == model.Succeeded && g.HasHeldWrites(a)
			bad = bad || a.State == model.Cancelled || spoilt && !n.terms.Finally
		}
	}
	switch v, err := Decide(g, n.terms); {
	case n.terms.Released, v.Action == Release && !bad && !unfinished && n.terms.Finally == (v.Env != nil):
		n.State, n.terms.Released = model.Running, true
	case v.Action == Cancel && bad:
		n.State, n.Cause = model.Cancelled, v.Cause
	case v.Action != Wait || bad || !unfinished || err != nil:
		t.Fatalf("%+v got %+v, %v", n, v, err)
	}
}

func TestVerdictsAndRemovalFollowTheAncestors(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		g := randomGraph(random)
		for range 40 {
			n := g[random.IntN(len(g))]
			if !n.State.Final() {
				n.heldWrites = random.IntN(6) == 0
			}
			g.step(t, n, []model.State{model.Succeeded, model.Succeeded, model.Failed, model.Cancelled}[random.IntN(4)])
			needed := slices.ContainsFunc(g, func(d *node) bool {
				lineage, _ := Lineage(g, []model.JobID{d.ID})
				return !d.State.Final() && slices.ContainsFunc(lineage, func(a Job) bool { return a.ID == n.ID })
			})
			if err := CheckRemovable(g, n.Job); needed != (err != nil) {
				t.Fatalf("seed %d: %s is needed: %v, but its removal says %v", seed, n.ID, needed, err)
			}
		}
	}
}

func TestRetryingOneFailureFinishesTheGraph(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		g := randomGraph(random)
		failing := g[random.IntN(len(g))]
		runAll := func(end model.State) {
			for _, n := range g {
				g.step(t, n, 0)
				if n == failing {
					g.step(t, n, end)
				}
				g.step(t, n, model.Succeeded)
			}
		}
		runAll(model.Failed)
		r, err := Retry(g, failing.Job)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for _, j := range r.Jobs {
			if n := g[j.Order]; n.State == model.Succeeded && !n.terms.Finally {
				t.Fatalf("seed %d: %s is revived, but had succeeded", seed, j.ID)
			}
			g[j.Order].State, g[j.Order].Cause = model.Queued, ""
		}
		for _, j := range r.Afresh {
			g[j.Order].terms.Released = false
		}
		runAll(model.Succeeded)
		for _, n := range g {
			if n.State != model.Succeeded {
				t.Fatalf("seed %d: %s is %s after the retry of %s", seed, n.ID, n.State, failing.ID)
			}
		}
	}
}

func TestOutputsAreAwaitedWhileADescendantMayRun(t *testing.T) {
	job := func(id model.JobID, state model.State, after ...model.JobID) Job {
		return Job{ID: id, State: state, After: after}
	}
	_, awaited := Prospects([]Job{
		job("done", model.Succeeded), job("done-child", model.Succeeded, "done"),
		job("far", model.Succeeded), job("near", model.Succeeded, "far"), job("retriable", model.Failed, "near"),
		job("failed", model.Failed), job("failed-finally", model.Succeeded, "failed"),
		job("alone", model.Running),
	})
	for id, want := range map[model.JobID]bool{"done": false, "far": true, "near": true, "retriable": false, "failed": true, "alone": false} {
		if awaited[id] != want {
			t.Errorf("the outputs of %s are awaited: %v", id, awaited[id])
		}
	}
}
