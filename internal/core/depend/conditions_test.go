package depend

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
)

func (g *graph) add(id model.JobID, state model.State, tasks ...model.State) *node {
	n := &node{Job: Job{ID: id, Order: int64(len(*g)), State: state}, terms: Terms{Job: id}, tasks: tasks}
	*g = append(*g, n)
	return n
}

func TestConditions(t *testing.T) {
	var g graph
	g.add("good", model.Succeeded, model.Succeeded)
	g.add("bad", model.Failed, model.Succeeded, model.Failed)
	g.add("stopped", model.Cancelled, model.Queued)
	g.add("begun", model.Queued, model.Succeeded, model.Failed, model.Running, model.Queued)
	g.add("running", model.Queued, model.Running)
	const good, bad, stopped, begun, running = 0, 1, 2, 3, 4
	whole := func(on Event, job int) Condition { return Condition{Ancestor: job, On: on, Task: WholeJob} }
	task := func(on Event, job, task int) Condition { return Condition{Ancestor: job, On: on, Task: task} }
	for i, c := range []struct {
		conditions  []Condition
		all, either Action
	}{
		{[]Condition{whole(Failure, good)}, Cancel, Cancel},
		{[]Condition{whole(Failure, bad), whole(Failure, stopped)}, Release, Release},
		{[]Condition{whole(Failure, begun)}, Wait, Wait},
		{[]Condition{whole(Start, running), whole(Start, stopped)}, Release, Release},
		{[]Condition{whole(Start, begun), task(Start, begun, 3)}, Wait, Wait},
		{[]Condition{task(Success, begun, 0), task(Failure, begun, 1), task(Start, begun, 2), task(Success, bad, 0), task(End, stopped, 0)}, Release, Release},
		{[]Condition{task(Success, begun, 1), task(Success, stopped, 0), task(Failure, bad, 0)}, Cancel, Cancel},
		{[]Condition{task(End, begun, 2), whole(Success, good)}, Wait, Release},
		{[]Condition{whole(Success, bad), whole(End, running)}, Cancel, Wait},
		{[]Condition{whole(Success, bad), whole(Success, good)}, Cancel, Release},
	} {
		terms := Terms{Any: len(c.conditions)}
		for place, condition := range c.conditions {
			terms.After, condition.Ancestor = append(terms.After, g[condition.Ancestor].ID), place
			terms.Conditions = append(terms.Conditions, condition)
		}
		for either, want := range map[bool]Action{false: c.all, true: c.either} {
			terms.Either = either
			if v, err := Decide(g, terms); v.Action != want || err != nil || want == Wait && v.For == nil {
				t.Errorf("case %d, either %t: got %+v, %v; want %d", i, either, v, err, want)
			}
		}
	}
}

// start starts a job if its home would.
func (g graph) start(t *testing.T, n *node) {
	if n.State != model.Queued {
		return
	}
	if !n.terms.Released && n.After != nil {
		v, err := Decide(g, n.terms)
		if err != nil {
			t.Fatal(err)
		} else if v.Action == Conclude {
			n.State = v.State
		}
		if n.terms.Released = v.Action == Release; !n.terms.Released {
			return
		}
	}
	if ahead, _ := Ahead(g, n.terms); ahead == nil {
		n.State = model.Running
	}
}

// shake makes random things happen to the jobs, and calls between after each. Then all must be able to end.
func (g *graph) shake(t *testing.T, random *rand.Rand, between func()) {
	for range 200 {
		between()
		switch n := (*g)[random.IntN(len(*g))]; {
		case n.State.Final():
			r, _ := Retry(*g, n.Job) // a refusal revives none
			for _, j := range r.Jobs {
				(*g)[j.Order].State = model.Queued
			}
		case n.State == model.Running:
			n.State = model.Succeeded + model.State(random.IntN(3))
		case random.IntN(6) == 0 && n.Elements() == nil:
			n.State = model.Cancelled
		default:
			g.start(t, n)
		}
	}
	for _, n := range *g {
		if n.State == model.Running {
			n.State = model.Succeeded
		}
	}
	for _, n := range *g {
		if g.start(t, n); n.State == model.Queued {
			t.Fatalf("%s never starts", n.ID)
		}
		n.State = max(n.State, model.Succeeded)
	}
}

func TestSingletonsRunOneAtATime(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var g graph
		g.shake(t, random, func() {
			running := map[string]bool{}
			for _, n := range g {
				if n.State == model.Running && running[n.Name+n.User] {
					t.Fatalf("seed %d: %s runs beside another of its name", seed, n.ID)
				}
				running[n.Name+n.User] = running[n.Name+n.User] || n.State == model.Running
			}
			if len(g) == 0 || random.IntN(15) == 0 {
				n := g.add(model.JobID(fmt.Sprint("job", len(g))), model.Queued)
				n.Name, n.User = fmt.Sprint(random.IntN(2)), fmt.Sprint(random.IntN(5)/4)
				rivals, _ := Rivals(g, n.Job)
				n.After = Latest(rivals)
				n.terms.After, n.terms.Any, n.terms.Singleton = n.After, len(n.After), true
			}
		})
	}
}

func TestAnArrayOfGangsKeepsItsLimit(t *testing.T) {
	const id = "1234567890"
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var g graph
		var elements []model.JobID
		for index := range int64(6) {
			e := g.add(model.ElementOf(id, index), model.Queued)
			e.terms.Singleton, elements = seed%2 == 0, append(elements, e.ID)
		}
		array := g.add(id, model.Queued)
		array.After, array.terms.After, array.terms.Any, array.terms.Limit = elements, elements, 6, 2
		for _, e := range g {
			g.start(t, e)
		}
		if g[1].State != model.Running {
			t.Fatalf("seed %d: the second element waits for the first", seed)
		}
		g.shake(t, random, func() {
			count := map[model.State]int{}
			for _, e := range g[:6] {
				count[e.State]++
			}
			ended := count[model.Running]+count[model.Queued] == 0
			if count[model.Running] > 2 || array.State.Final() && (!ended || (array.State == model.Succeeded) != (count[model.Succeeded] == 6)) {
				t.Fatalf("seed %d: the array is %s, and its elements are %v", seed, array.State, count)
			}
		})
	}
}
