package sim

import (
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
)

func batch(tasks int, length time.Duration) *Job {
	return &Job{Job: model.Job{Tasks: tasks}, Length: length}
}

func total(starts map[model.NodeID]int) (n int) {
	for _, count := range starts {
		n += count
	}
	return n
}

func TestLostMessagesAloneRunNothingTwice(t *testing.T) {
	for seed := range uint64(20) {
		w, ada, _, _ := pool(t, seed, 2)
		w.Network = Network{Loss: 0.05, Repeat: 0.2, Delay: 20 * time.Millisecond}
		j := ada.Submit(batch(500, 5*time.Millisecond))
		if finish(t, w, j); j.State != model.Succeeded || total(j.Starts()) != 500 {
			t.Errorf("seed %d: %v after %v starts", seed, j.State, j.Starts())
		}
	}
}

func TestPipeliningHidesTheNetwork(t *testing.T) {
	w, ada, _, _ := pool(t, 1, 2)
	w.Network.Delay = 10 * time.Millisecond
	start := w.Now()
	j := ada.Submit(batch(1000, 100*time.Millisecond))
	if finish(t, w, j); j.EndedAt-start > 25*time.Second*101/100 {
		t.Errorf("25 s of work for each slot took %v", j.EndedAt-start)
	}
}

func TestQueuedTaskIsTakenBackForAHostThatJoins(t *testing.T) {
	w := New(1)
	j := w.AddNode("ada", 1, 100, model.LendAlways).Submit(batch(3, time.Hour))
	pass(t, w, 61*time.Minute) // the second is running, and the third is behind it
	w.AddNode("bob", 1, 100, model.LendAlways)
	if pass(t, w, time.Second); j.Running() != 2 {
		t.Errorf("%d running; starts: %v", j.Running(), j.Starts())
	}
}

func TestClosedLaptopCostsNoWork(t *testing.T) {
	for name, closeLid := range map[string]func(*World, *Node){
		"asleep":    func(_ *World, n *Node) { n.Sleep(2 * time.Hour) },
		"shut down": func(w *World, n *Node) { n.Crash(); w.After(2*time.Hour, n.Boot) },
		"restarted": func(w *World, n *Node) { n.Crash(); w.After(time.Minute, n.Boot) },
	} {
		w, ada, _, _ := pool(t, 1, 2)
		j := ada.Submit(batch(6, time.Hour))
		pass(t, w, time.Minute)
		closeLid(w, ada)
		if finish(t, w, j); j.State != model.Succeeded || total(j.Starts()) != 6 {
			t.Errorf("%s: %v after %v starts", name, j.State, j.Starts())
		}
	}
}

func TestDeadHostsTasksRestartSoon(t *testing.T) {
	w, ada, bob, cy := pool(t, 1, 2)
	cy.SetLend(model.LendNever)
	j := ada.Submit(batch(2, time.Hour))
	pass(t, w, time.Minute)
	cy.SetLend(model.LendSpare)
	bob.Crash()
	if pass(t, w, 20*time.Second); j.Starts()["cy"] != 2 {
		t.Errorf("starts: %v", j.Starts())
	}
}

func TestTaskThatKillsItsHostsIsGivenUp(t *testing.T) {
	w, ada, _, _ := pool(t, 1, 1)
	j := batch(200, 10*time.Millisecond)
	kills := 0
	j.Fails = func(task int, on model.NodeID) bool {
		if n := w.node(on); task == 50 && n.up && len(j.runs[50]) > kills {
			kills++
			w.After(0, n.Crash)
			w.After(time.Minute, n.Boot)
		}
		return false
	}
	finish(t, w, ada.Submit(j))
	if past := pastOf(j.Records); past.Succeeded != 199 || j.Records[50].State != model.Failed || kills != home.MaxLosses {
		t.Errorf("%d succeeded, %d hosts killed, and the killer: %+v", past.Succeeded, kills, j.Records[50])
	}
}

func TestBrokenHostDoesNotEatTheQueue(t *testing.T) {
	for retries, mostFailed := range map[int]int{0: 60, 1: 0} {
		w, ada, _, _ := pool(t, 1, 2)
		j := batch(2000, 20*time.Millisecond)
		j.Retries, j.Fails = retries, func(_ int, on model.NodeID) bool { return on == "bob" }
		finish(t, w, ada.Submit(j))
		if failed := pastOf(j.Records).Failed; failed > mostFailed || j.Starts()["bob"] > 60 {
			t.Errorf("with %d retries %d failed; starts: %v", retries, failed, j.Starts())
		}
	}
}

func TestLimitHolds(t *testing.T) {
	w, ada, _, _ := pool(t, 1, 4)
	j := batch(100, 50*time.Millisecond)
	j.Limit = 3
	ada.Submit(j)
	most := 0
	if err := w.Run(time.Hour, func() bool { most = max(most, j.Running()); return j.State.Final() }); err != nil || most != 3 {
		t.Errorf("at most %d ran at once; %v", most, err)
	}
}

func TestJobsShareAHostAtTaskBoundaries(t *testing.T) {
	for _, slots := range []int{1, 2, 3} {
		for _, sameHome := range []bool{true, false} {
			w, ada, _, cy := pool(t, 1, slots)
			cy.SetLend(model.LendNever)
			if sameHome {
				cy = ada
			}
			first := ada.Submit(batch(100000, 100*time.Millisecond))
			pass(t, w, time.Minute)
			second := cy.Submit(batch(100000, 100*time.Millisecond))
			over := func(d time.Duration) (a, b int) {
				a, b = total(first.Starts()), total(second.Starts())
				pass(t, w, d)
				return total(first.Starts()) - a, total(second.Starts()) - b
			}
			over(time.Second)
			if a, b := over(4 * time.Second); b < a*9/10 {
				t.Errorf("%d slots, same home %v: the newcomer has %d tasks to %d", slots, sameHome, b, a)
			}
			over(3 * time.Minute)
			a, b := over(time.Minute)
			if a+b < slots*570 || min(a, b)*10 < max(a, b)*8 {
				t.Errorf("%d slots, same home %v: %d and %d tasks in a minute", slots, sameHome, a, b)
			}
		}
	}
}

func TestPriorityAndRunsGoFirst(t *testing.T) {
	w, ada, _, _ := pool(t, 1, 1)
	for range 30 {
		ada.Submit(batch(1000, time.Second))
	}
	pass(t, w, time.Minute)
	urgent := batch(10, time.Second)
	urgent.Priority = 1
	for want, j := range map[time.Duration]*Job{7 * time.Second: urgent, 2100 * time.Millisecond: run(time.Second)} {
		start := w.Now()
		if finish(t, w, ada.Submit(j)); j.EndedAt-start > want {
			t.Errorf("took %v, want under %v", j.EndedAt-start, want)
		}
	}
}
