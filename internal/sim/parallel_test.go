package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
)

// lab returns two homes that lend nothing, and a host of two CPUs for each power.
func lab(t *testing.T, seed uint64, powers ...float64) (w *World, ada, eve *Node, hosts []*Node) {
	w = New(seed)
	ada, eve = w.AddNode("ada", 2, 100, model.LendNever), w.AddNode("eve", 2, 100, model.LendNever)
	for i, power := range powers {
		hosts = append(hosts, w.AddNode(fmt.Sprint("host", i), 2, power, model.LendSpare))
	}
	pass(t, w, 11*time.Second)
	return w, ada, eve, hosts
}

func equals(n int) []float64 { return slices.Repeat([]float64{100}, n) }

func gang(hosts int, length time.Duration) *Job {
	return &Job{Job: model.Job{Needs: model.Needs{CPUs: 2}, Gang: model.Gang{Least: hosts, Most: hosts}}, Length: length}
}

func group(least, most int) *Job {
	return &Job{Job: model.Job{Gang: model.Gang{Least: least, Most: most, Elastic: true}}, Length: 24 * time.Hour, Lingers: time.Second}
}

func grant(power float64, exclusive bool) *Job {
	return &Job{Job: model.Job{Attached: true, Needs: model.Needs{Exclusive: exclusive}, Gang: model.Gang{Least: 1, Most: model.MaxHosts, Vacant: true, Power: power, TTL: time.Minute}}}
}

// within lets time pass until something holds.
func within(t *testing.T, w *World, d time.Duration, what string, holds func() bool) {
	t.Helper()
	if err := w.Run(d, holds); err != nil || !holds() {
		t.Fatalf("after %v it is not so that %s: %v", d, what, err)
	}
}

func TestGangsThatWantTheSameHostsTakeTurns(t *testing.T) {
	for seed := range uint64(40) {
		w, ada, eve, _ := lab(t, seed, equals(5)...)
		w.Network = Network{Delay: 50 * time.Millisecond, Loss: 0.1 * float64(seed%2)}
		jobs := []*Job{ada.Submit(gang(4, time.Second)), eve.Submit(gang(4, time.Second)), ada.Submit(gang(3, time.Second)), eve.Submit(gang(5, time.Second))}
		within(t, w, 30*time.Second*time.Duration(1+2*(seed%2))-time.Second, fmt.Sprint("all have ended, with seed ", seed), func() bool {
			return !slices.ContainsFunc(jobs, func(j *Job) bool { return j.State != model.Succeeded })
		})
		for _, j := range jobs {
			if starts := total(j.Starts()); starts != j.Tasks {
				t.Errorf("seed %d: a gang of %d started %d tasks", seed, j.Tasks, starts)
			}
		}
	}
}

func TestWaitingGangsGoByPriorityThenAge(t *testing.T) {
	for seed := range uint64(10) {
		w, ada, eve, _ := lab(t, seed, equals(3)...)
		blocker := gang(3, 20*time.Second)
		blocker.Priority = 5
		ada.Submit(blocker)
		var jobs []*Job
		for i, from := range []*Node{ada, eve, ada, eve} {
			pass(t, w, 2*time.Second)
			j := gang(3, time.Second)
			j.Priority = i / 3
			jobs = append(jobs, from.Submit(j))
		}
		finish(t, w, jobs...)
		if ends := []time.Duration{jobs[3].EndedAt, jobs[0].EndedAt, jobs[1].EndedAt, jobs[2].EndedAt}; !slices.IsSorted(ends) {
			t.Errorf("seed %d: the urgent one and then the others by age ended at %v", seed, ends)
		}
	}
}

func TestSmallTasksDoNotStarveAGang(t *testing.T) {
	for name, length := range map[string]time.Duration{"short": time.Second, "long": 100 * time.Second} {
		for _, sameUser := range []bool{true, false} {
			w, ada, eve, _ := lab(t, 1, equals(6)...)
			finish(t, w, ada.Submit(gang(6, time.Hour))) // so that fair share is against it
			from := map[bool]*Node{true: ada, false: eve}[sameUser]
			stream := batch(1_000_000, length)
			stream.Scales = true
			from.Submit(stream)
			var runs func()
			runs = func() { from.Submit(run(time.Second)); w.After(length/2, runs) }
			runs()
			pass(t, w, 10*time.Second)
			j := ada.Submit(gang(6, time.Second))
			within(t, w, host.Overdue+5*time.Second+5*length, fmt.Sprintf("the gang has run (%s, same user %v)", name, sameUser), func() bool { return j.State == model.Succeeded })
		}
	}
}

func TestAGangHoldsNothingInVain(t *testing.T) {
	w, ada, eve, hosts := lab(t, 1, equals(3)...)
	hosts[0].Pause(true)
	j := ada.Submit(gang(3, time.Second))
	if pass(t, w, 5*time.Second); hosts[1].host.Claims() > 0 || !strings.Contains(j.Why().Summary, "only 2 can take it now") {
		t.Errorf("with a host paused, another has %d claims, and %+v", hosts[1].host.Claims(), j.Why())
	}
	hosts[0].Pause(false)
	finish(t, w, j)

	long := eve.Submit(run(time.Hour))
	pass(t, w, time.Second)
	j = ada.Submit(gang(3, time.Second))
	pass(t, w, time.Second)
	small := eve.Submit(gang(2, time.Second))
	within(t, w, host.Overdue+5*time.Second, "a smaller gang has used the gap", func() bool { return small.State == model.Succeeded })
	if finish(t, w, long, j); j.EndedAt > long.EndedAt+15*time.Second {
		t.Errorf("the gang ended %v after its last host was free", j.EndedAt-long.EndedAt)
	}
}

func TestAGangFailsAndIsEvictedAsOne(t *testing.T) {
	w, ada, _, hosts := lab(t, 1, equals(3)...)
	j := ada.Submit(gang(3, time.Minute))
	pass(t, w, 10*time.Second)
	hosts[1].Evict()
	pass(t, w, 10*time.Second)
	hosts[2].Crash()
	within(t, w, model.Lease+2*model.Margin+time.Second, "the other ranks are stopped", func() bool { return j.Running() == 0 })
	hosts[2].Boot()
	if finish(t, w, j); j.State != model.Succeeded || total(j.Starts()) != 9 || j.Records[0].Failures != 0 {
		t.Errorf("it has %s after %v starts, with %+v", j.State, j.Starts(), j.Records[0])
	}

	j = gang(3, time.Second)
	j.Retries, j.Fails = 2, func(task int, _ model.NodeID) bool { return task == 1 }
	if finish(t, w, ada.Submit(j)); j.State != model.Failed || total(j.Starts()) != 9 || j.Records[1].Outcome.Code != 1 {
		t.Errorf("it has %s after %v starts, with %+v", j.State, j.Starts(), j.Records[1])
	}
}

func TestAGangOutlastsItsHomesAbsence(t *testing.T) {
	for name, away := range map[string]func(*World, *Node){
		"restart": func(w *World, n *Node) { n.Crash(); w.After(5*time.Second, n.Boot) },
		"sleep":   func(_ *World, n *Node) { n.Sleep(time.Hour) },
		"travel":  func(w *World, n *Node) { n.Cut = true; w.After(time.Hour, func() { n.Cut = false }) },
	} {
		w, ada, _, _ := lab(t, 1, equals(3)...)
		j := ada.Submit(gang(3, time.Minute))
		pass(t, w, time.Second)
		away(w, ada)
		if finish(t, w, j); j.State != model.Succeeded || total(j.Starts()) != 3 {
			t.Errorf("%s: it has %s after %v starts", name, j.State, j.Starts())
		}
	}
}

func TestElasticGroupsLevel(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Job)
		want   [2]int
	}{
		"equals":         {func(*Job) {}, [2]int{4, 4}},
		"by priority":    {func(j *Job) { j.Priority = 2 }, [2]int{2, 6}},
		"by speed-up":    {func(j *Job) { j.Gang.Speedup.Table = []float64{1, 1.9, 2} }, [2]int{6, 2}},
		"no boasting":    {func(j *Job) { j.Gang.Speedup.Table = []float64{1, 10, 100} }, [2]int{4, 4}},
		"up to its most": {func(j *Job) { j.Gang.Most = 3 }, [2]int{5, 3}},
		"its least":      {func(j *Job) { j.Gang.Least = 6 }, [2]int{2, 6}},
	} {
		for seed := range uint64(10) {
			w, ada, eve, _ := lab(t, seed, equals(8)...)
			w.Network = Network{Delay: 20 * time.Millisecond, Loss: 0.1 * float64(seed%2)}
			patience := 10 * time.Second * time.Duration(1+5*(seed%2))
			first, second := ada.Submit(group(1, 8)), group(1, 8)
			within(t, w, patience, "the first has all hosts", func() bool { return first.Running() == 8 })
			c.change(second)
			eve.Submit(second)
			level := func() bool { return [2]int{first.Running(), second.Running()} == c.want }
			pass(t, w, patience)
			before := total(first.Starts()) + total(second.Starts())
			if pass(t, w, time.Minute); !level() || seed%2 == 0 && before != total(first.Starts())+total(second.Starts()) {
				t.Fatalf("%s, seed %d: %d and %d workers, after %v and %v", name, seed, first.Running(), second.Running(), first.Starts(), second.Starts())
			}
			second.Cancel()
			within(t, w, patience, "the survivor has grown back", func() bool { return first.Running() == 8 && second.Running() == 0 })
		}
	}
}

func TestSpareWorkersGiveWayToOtherWork(t *testing.T) {
	w, ada, eve, _ := lab(t, 1, equals(3)...)
	g := group(2, 3)
	g.Needs.CPUs = 2
	ada.Submit(g)
	pass(t, w, 2*time.Second)
	small, large := eve.Submit(run(time.Second)), eve.Submit(gang(2, time.Second))
	within(t, w, 20*time.Second, "the run has had a worker's place", func() bool { return small.State == model.Succeeded })
	if pass(t, w, 10*time.Minute); large.State.Final() || g.Running() < 2 {
		t.Errorf("the group has %d workers, and the gang is %s", g.Running(), large.State)
	}
	large.Cancel()
	pass(t, w, 10*time.Second)
	reserved := grant(5000, false)
	if finish(t, w, eve.Submit(reserved)); len(reserved.Slots) != 1 || g.Running() != 2 {
		t.Errorf("beside %d workers, a grant has %+v", g.Running(), reserved.Slots)
	}
	reserved.Cancel()
	within(t, w, 10*time.Second, "the group has grown back", func() bool { return g.Running() == 3 })
}

func TestAGroupEndsWithItsWorkers(t *testing.T) {
	w, ada, _, _ := lab(t, 1, equals(3)...)
	good, bad := group(1, 8), group(1, 8)
	good.Length, bad.Length, bad.Fails = time.Minute, time.Second, func(int, model.NodeID) bool { return true }
	if finish(t, w, ada.Submit(good)); good.State != model.Succeeded || total(good.Starts()) != 3 {
		t.Errorf("it has %s after %v", good.State, good.Starts())
	}
	if finish(t, w, ada.Submit(bad)); bad.State != model.Failed || total(bad.Starts()) != 3 {
		t.Errorf("it has %s after %v", bad.State, bad.Starts())
	}
}

func TestGrants(t *testing.T) {
	for _, c := range []struct {
		ask, want float64
		exclusive bool
	}{{150, 200, false}, {350, 400, false}, {820, 820, false}, {5000, 940, false}, {5000, 800, true}} {
		w, ada, eve, hosts := lab(t, 1, 100, 100, 100, 100, 70)
		g := grant(c.ask, c.exclusive)
		finish(t, w, ada.Submit(g))
		var power float64
		for _, slot := range g.Slots {
			power += slot.Power
		}
		if power < c.want || power >= c.want+70 {
			t.Errorf("%+v: granted %+v", c, g.Slots)
		}
		all := eve.Submit(gang(len(hosts), time.Second))
		if pass(t, w, 58*time.Second); all.State.Final() {
			t.Errorf("%+v: another job had the reserved hosts", c)
		}
		within(t, w, 4*time.Second, "its time is up", func() bool { return ada.home.Left(g.ID) == 0 })
		within(t, w, 300*time.Millisecond, "the grant has expired", func() bool { return !ada.home.Has(g.ID) })
		finish(t, w, all)
		if _, err := g.Spawn(&Job{}, g.Slots); err == nil {
			t.Errorf("%+v: an expired grant was used", c)
		}
	}
}

func TestSpawnKeepsItsSlotsAndFreesTheRest(t *testing.T) {
	w, ada, eve, _ := lab(t, 1, equals(3)...)
	g := grant(600, false)
	finish(t, w, ada.Submit(g))
	rivals := eve.Submit(batch(100, time.Hour))
	if pass(t, w, 20*time.Second); rivals.Running() != 6 {
		t.Errorf("only %d tasks use the room of the grant meanwhile", rivals.Running())
	}
	slots := slices.Clone(g.Slots[:2])
	slots[1].Ranks = 1
	j := must(g.Spawn(&Job{Length: time.Minute}, slots))
	if pass(t, w, 5*time.Second); j.Running() != 2 || rivals.Running() != 3 {
		t.Errorf("the spawn runs on %d hosts, beside %d other tasks", j.Running(), rivals.Running())
	}
}

func TestAGrantThatRunsOutCostsItsBorrowersNothing(t *testing.T) {
	w, ada, eve, _ := lab(t, 1, 100)
	finish(t, w, ada.Submit(grant(200, false)))
	once, borrowers := eve.Submit(&Job{Job: model.Job{Once: true}, Length: time.Second}), eve.Submit(batch(3, 2*time.Minute))
	if pass(t, w, 50*time.Second); borrowers.Running() != 2 || once.StartedAt != 0 {
		t.Errorf("%d tasks run, and one that can't be evicted started at %v", borrowers.Running(), once.StartedAt)
	}
	once.Cancel() // or it would have its place back
	if finish(t, w, borrowers); borrowers.Wasted > 0 {
		t.Errorf("%v of work was lost", borrowers.Wasted)
	}
}
