package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

func run(length time.Duration) *Job { return &Job{Job: model.Job{Attached: true}, Length: length} }

func pass(t *testing.T, w *World, d time.Duration) {
	t.Helper()
	if err := w.Run(d, nil); err != nil {
		t.Fatal(err)
	}
}

func finish(t *testing.T, w *World, jobs ...*Job) {
	t.Helper()
	for _, j := range jobs {
		if err := w.Run(24*time.Hour, func() bool { return j.State.Final() }); err != nil || !j.State.Final() {
			t.Fatalf("%s has not ended: %v %+v", j.ID, err, j.Why())
		}
	}
}

// pool returns a world with a home that lends nothing, and two hosts.
func pool(t *testing.T, seed uint64, cpus int) (w *World, ada, bob, cy *Node) {
	w = New(seed)
	ada = w.AddNode("ada", 2, 100, model.LendNever)
	bob, cy = w.AddNode("bob", cpus, 100, model.LendSpare), w.AddNode("cy", cpus, 100, model.LendSpare)
	pass(t, w, time.Second)
	return w, ada, bob, cy
}

func TestOwnNodeIsPreferredOnlyWithinTheBand(t *testing.T) {
	for power, want := range map[float64]model.NodeID{120: "ada", 130: "bob"} {
		w := New(1)
		ada := w.AddNode("ada", 4, 100, model.LendSpare)
		w.AddNode("bob", 4, power, model.LendSpare)
		pass(t, w, time.Second)
		j := ada.Submit(run(time.Second))
		if finish(t, w, j); j.Answer.Host != want {
			t.Errorf("with bob at %v it ran on %s, want %s", power, j.Answer.Host, want)
		}
	}
}

func TestSimultaneousRunsSpreadOut(t *testing.T) {
	for seed := range uint64(20) {
		w, ada, _, _ := pool(t, seed, 8)
		var jobs []*Job
		for range 10 {
			jobs = append(jobs, ada.Submit(run(time.Minute)))
		}
		finish(t, w, jobs...)
		onBob := 0
		for _, j := range jobs {
			onBob += j.Starts()["bob"]
		}
		if onBob < 4 || onBob > 6 {
			t.Errorf("seed %d: %d of 10 ran on bob", seed, onBob)
		}
	}
}

func TestHostRefusesWhenMuchBusierThanBelieved(t *testing.T) {
	for seed := range uint64(20) {
		w, ada, bob, _ := pool(t, seed, 8)
		w.Network.Loss, bob.Owner = 1, 4 // ada misses the news
		pass(t, w, 5*time.Second)
		w.Network.Loss = 0
		j := ada.Submit(run(time.Second))
		if finish(t, w, j); j.Answer.Host != "cy" {
			t.Fatalf("seed %d: ran on %s", seed, j.Answer.Host)
		}
	}
}

func TestSmallChangesAreNotPublished(t *testing.T) {
	w, _, bob, _ := pool(t, 1, 10)
	before := w.Ads
	bob.Owner = 0.9
	if pass(t, w, 10*time.Minute); w.Ads != before {
		t.Errorf("a change of 9%% caused %d ads", w.Ads-before)
	}
	bob.Owner = 1.5
	if pass(t, w, 10*time.Minute); w.Ads != before+1 {
		t.Errorf("a change of 15%% caused %d ads, want 1", w.Ads-before)
	}
}

func TestRunWaitsForRoomAndSaysWhy(t *testing.T) {
	w, ada, bob, cy := pool(t, 1, 1)
	bob.Owner = 1
	pass(t, w, time.Minute)
	first := ada.Submit(run(time.Minute))
	pass(t, w, time.Second) // or the second's claim might overtake it
	second := ada.Submit(run(time.Second))
	pass(t, w, 10*time.Second)
	want := "bob is busy with its owner's work; cy has no room beside its other tasks; ada lends nothing"
	if got := second.Why().Line(); got != want {
		t.Errorf("why: %s", got)
	}
	finish(t, w, first, second)
	if second.Answer.Host != cy.ID || second.EndedAt-first.EndedAt > 1100*time.Millisecond {
		t.Errorf("ran on %s, ending %v after the first", second.Answer.Host, second.EndedAt-first.EndedAt)
	}
}

func TestHopelessRunFailsAtOnce(t *testing.T) {
	_, ada, _, _ := pool(t, 1, 2)
	j := run(time.Second)
	j.Needs.CPUs = 64
	if ada.Submit(j); j.Answer.Outcome.Code != 125 || !strings.Contains(j.Answer.Outcome.Text, "at most 2 CPUs, not 64") {
		t.Errorf("answer: %+v", j.Answer)
	}
}

func TestRunThatNeverStartedGoesElsewhere(t *testing.T) {
	for seed := range uint64(10) {
		w, ada, bob, _ := pool(t, seed, 2)
		bob.Crash()
		j := ada.Submit(run(time.Second))
		if finish(t, w, j); j.State != model.Succeeded || j.Answer.Host != "cy" {
			t.Errorf("seed %d: %+v", seed, j.Answer)
		}
	}
}

func TestRunOnAHostThatDiesHasAnUnknownOutcome(t *testing.T) {
	w, ada, bob, _ := pool(t, 1, 2)
	j := run(time.Hour)
	j.Needs.On = []string{"bob"}
	ada.Submit(j)
	pass(t, w, time.Minute)
	bob.Crash()
	if finish(t, w, j); j.Answer.Outcome.Code != 125 || !strings.HasPrefix(j.Answer.Outcome.Text, "outcome unknown: bob") {
		t.Errorf("answer: %+v", j.Answer)
	}
}
