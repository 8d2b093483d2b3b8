package sim

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/hours"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/core/rule"
)

// pair is a pool in which all of ada's work goes to bob.
func pair(t *testing.T, cpus int) (w *World, ada, bob, cy *Node) {
	t.Helper()
	w, ada, bob, cy = pool(t, 1, cpus)
	w.Attentive = true
	cy.SetLend(model.LendNever)
	return w, ada, bob, cy
}

func saving(length time.Duration) *Job {
	j := batch(1, length)
	j.Command.Checkpoint = model.Checkpointing{Path: "/state", Signal: "SIGUSR1"}
	return j
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEverySensorFreezesWithinASecondAndThawsAfterACalm(t *testing.T) {
	blind := errors.New("no")
	for name, set := range map[string]func(*Node){
		"load":          func(n *Node) { n.Owner = 2 },
		"input":         func(n *Node) { n.Presence.Idle.Value = 0 },
		"battery":       func(n *Node) { n.Presence.Battery.Value = true },
		"program":       func(n *Node) { n.Presence.Program.Value = "zoom" },
		"blind input":   func(n *Node) { n.Presence.Idle.Err = blind },
		"blind battery": func(n *Node) { n.Presence.Battery.Err = blind },
		"blind program": func(n *Node) { n.Presence.Program.Err = blind },
	} {
		w, ada, bob, _ := pair(t, 2)
		away := policy.Presence{Idle: policy.Reading[time.Duration]{Value: time.Hour}}
		bob.Presence = away
		bob.Configure(func(p *policy.Policy) { p.YieldTo = []string{"zoom"} })
		bob.SetLend(model.LendIdle)
		j := ada.Submit(batch(2, time.Minute))
		pass(t, w, 20*time.Second)
		running := []int{j.Running()}
		set(bob)
		pass(t, w, 800*time.Millisecond)
		running = append(running, j.Running())
		bob.Owner, bob.Presence = 0, away
		pass(t, w, time.Second)
		running = append(running, j.Running())
		pass(t, w, 2*time.Second)
		if running = append(running, j.Running()); [4]int(running) != [4]int{2, 0, 0, 2} {
			t.Errorf("%s: running before, after, during the calm and after it: %v", name, running)
		}
		if finish(t, w, j); total(j.Starts()) != 2 {
			t.Errorf("%s: starts %v", name, j.Starts())
		}
	}
}

func TestFitfulOwnerDoesNotMakeGuestsFlap(t *testing.T) {
	w, ada, bob, _ := pair(t, 1)
	j := ada.Submit(batch(1, time.Hour))
	pass(t, w, 10*time.Second)
	thaws, was := 0, 1
	for tick := range 4 * 240 {
		bob.Owner = float64(min(max(4-tick%16, 0), 1)) // one second in four
		pass(t, w, 250*time.Millisecond)
		thaws, was = thaws+max(j.Running()-was, 0), j.Running()
	}
	if thaws > 3 {
		t.Errorf("60 bursts brought %d thaws", thaws)
	}
}

func TestWhoGivesWayFirst(t *testing.T) {
	w, ada, bob, _ := pair(t, 4)
	bob.Configure(func(p *policy.Policy) { p.Priority = must(rule.Number(`job.time > 0 ? 1 : 0`)) })
	favoured, old, young, attached := batch(1, time.Hour), batch(1, time.Hour), batch(1, time.Hour), batch(1, time.Hour)
	favoured.Command.Time, attached.Attached = 2*time.Hour, true
	for _, j := range []*Job{old, young, attached, favoured} {
		ada.Submit(j)
		pass(t, w, 10*time.Second)
	}
	order := []*Job{young, old, attached, favoured}
	for taken := 1; taken <= 4; taken++ {
		bob.Owner = float64(taken)
		pass(t, w, 2*time.Second)
		for i, j := range order {
			if frozen := j.Running() == 0; frozen != (i < taken) {
				t.Errorf("with %d cores taken, guest %d frozen: %v", taken, i, frozen)
			}
		}
	}
	pass(t, w, policy.EvictAfter+10*time.Second)
	if o := attached.Answer.Outcome; o.Code != model.CodeLull || !strings.Contains(o.Text, "busy with its owner's work") {
		t.Errorf("the attached run: %+v", o)
	}
}

func TestEvictionsLoseNoSavedWork(t *testing.T) {
	w, ada, bob, _ := pair(t, 1)
	start := w.Now()
	j := ada.Submit(saving(10 * time.Minute))
	for range 5 {
		pass(t, w, 100*time.Second)
		bob.Evict()
	}
	if finish(t, w, j); j.State != model.Succeeded || j.Starts()["bob"] != 6 || j.EndedAt-start > 10*time.Minute+30*time.Second {
		t.Errorf("%v after %v and %v", j.State, j.EndedAt-start, j.Starts())
	}
}

func TestPeriodicCheckpointOutlastsItsHostAndARestartOfTheHome(t *testing.T) {
	w, ada, bob, cy := pair(t, 1)
	j := saving(time.Hour)
	j.Command.Checkpoint.Every, j.Outputs = time.Minute, true
	start := w.Now()
	ada.Submit(j)
	pass(t, w, 50*time.Minute+30*time.Second)
	bob.Crash()
	ada.Crash()
	ada.Boot()
	cy.SetLend(model.LendSpare)
	if finish(t, w, j); j.State != model.Succeeded || j.EndedAt-start > 62*time.Minute {
		t.Errorf("%v after %v", j.State, j.EndedAt-start)
	}
}

func TestFrozenTaskMovesWhenWaitingHasCostAsMuchAsMoving(t *testing.T) {
	for name, c := range map[string]struct {
		job   *Job
		moves time.Duration // after the pause
	}{
		"with checkpoints": {saving(time.Hour), home.Stall},
		"without":          {batch(1, time.Hour), 2 * time.Minute},
		"pinned":           {&Job{Job: model.Job{Pinned: true}, Length: time.Hour}, policy.EvictAfter},
	} {
		w, ada, bob, cy := pair(t, 1)
		j := ada.Submit(c.job)
		pass(t, w, 2*time.Minute)
		cy.SetLend(model.LendSpare)
		bob.Pause(true)
		pass(t, w, c.moves*95/100)
		early := j.Starts()["cy"]
		if why := j.Why().Line(); !strings.Contains(why, "bob is paused") {
			t.Errorf("%s: why: %s", name, why)
		}
		if pass(t, w, c.moves/10+10*time.Second); early != 0 || j.Starts()["cy"] != 1 || j.Running() != 1 {
			t.Errorf("%s: %d early, then %v", name, early, j.Starts())
		}
	}
}

func TestTaskMovesOnlyToAClearlyBetterHostAndStaysThere(t *testing.T) {
	for power, want := range map[float64]int{130: 0, 300: 1} {
		w, ada, _, _ := pair(t, 1)
		j := saving(2 * time.Hour)
		j.Scales = true
		ada.Submit(j)
		pass(t, w, 5*time.Minute)
		w.AddNode("di", 1, power, model.LendSpare)
		w.AddNode("ed", 1, power, model.LendSpare)
		if finish(t, w, j); total(j.Starts()) != 1+want {
			t.Errorf("at a power of %v: starts %v", power, j.Starts())
		}
	}
}

func TestMoveMustRepayItself(t *testing.T) {
	w, ada, _, _ := pair(t, 1)
	j := saving(10 * time.Minute)
	j.Scales, j.Workspace.InputBytes = true, int64(50*model.GiB)
	ada.Submit(j)
	pass(t, w, time.Minute)
	w.AddNode("di", 1, 300, model.LendSpare)
	if finish(t, w, j); total(j.Starts()) != 1 {
		t.Errorf("starts %v", j.Starts())
	}
}

func TestOwnersWhoTakeTurnsDoNotKeepATaskMoving(t *testing.T) {
	w, ada, bob, cy := pair(t, 1)
	j := ada.Submit(saving(10 * time.Hour))
	pass(t, w, time.Minute)
	cy.SetLend(model.LendSpare)
	for turn := range 60 {
		bob.Owner, cy.Owner = float64(1-turn%2), float64(turn%2)
		pass(t, w, time.Minute)
	}
	if n := total(j.Starts()); n < 2 || n > 5 {
		t.Errorf("starts %v", j.Starts())
	}
}

func TestHigherPriorityDisplacesLower(t *testing.T) {
	w, ada, bob, cy := pair(t, 2)
	bob.Configure(func(p *policy.Policy) { p.Priority = must(rule.Number(`job.owner == "cy" ? 10 : 0`)) })
	low := ada.Submit(batch(2, time.Hour))
	pass(t, w, time.Minute)
	high := cy.Submit(batch(1, time.Minute))
	if pass(t, w, 6*time.Second); high.Running() != 1 || low.Running() != 1 {
		t.Errorf("%d of the higher and %d of the lower are running", high.Running(), low.Running())
	}
	// A user's own --priority counts for nothing against another's job.
	pushy := batch(2, time.Minute)
	pushy.Priority, pushy.User.Name = 99, "eve"
	ada.Submit(pushy)
	if pass(t, w, 20*time.Second); pushy.Running() != 0 {
		t.Error("--priority displaced another user")
	}
	if finish(t, w, low); low.State != model.Succeeded || total(low.Starts()) != 3 {
		t.Errorf("the lower: %v after %v", low.State, low.Starts())
	}
}

func TestHours(t *testing.T) {
	w, ada, bob, _ := pair(t, 2)
	w.Attentive = false
	bob.Configure(func(p *policy.Policy) { p.Hours = hours.Week{must(hours.Parse("13:00-15:00"))} })
	timed := func(limit time.Duration) *Job {
		j := batch(1, limit-time.Minute)
		j.Command.Time = limit
		return ada.Submit(j)
	}
	endless, tooLong := ada.Submit(batch(1, 3*time.Hour)), timed(3*time.Hour)
	if pass(t, w, 50*time.Minute); endless.Running() != 0 || !strings.Contains(endless.Why().Line(), "lends again at 13:00") {
		t.Errorf("before the hours: %s", endless.Why().Line())
	}
	pass(t, w, 70*time.Minute) // 14:00
	fits, overruns := timed(50*time.Minute), timed(90*time.Minute)
	if pass(t, w, 55*time.Minute); endless.Running() != 1 || fits.State != model.Succeeded || total(overruns.Starts()) != 0 || !tooLong.Why().Hopeless() {
		t.Errorf("%d running; %v; %v; %s", endless.Running(), fits.State, overruns.Starts(), tooLong.Why().Line())
	}
	if pass(t, w, 6*time.Minute); len(bob.runners) != 0 {
		t.Error("a guest stayed past the hours")
	}
	if pass(t, w, 24*time.Hour); overruns.State != model.Succeeded {
		t.Errorf("the next day: %s", overruns.Why().Line())
	}
}

func TestAcceptRule(t *testing.T) {
	for text, want := range map[string]string{
		`job.owner != "ada"`:  "bob does not accept this job",
		`job.facts.size < 10`: "accept rule failed",
	} {
		w, ada, bob, _ := pair(t, 1)
		j := ada.Submit(batch(1, time.Hour))
		pass(t, w, time.Minute)
		bob.Configure(func(p *policy.Policy) { p.Accept = must(rule.Condition(text)) })
		if pass(t, w, time.Second); j.Running() != 0 || !strings.Contains(j.Why().Line(), want) {
			t.Errorf("%s: %d running; %s", text, j.Running(), j.Why().Line())
		}
		bob.Configure(func(p *policy.Policy) { p.Accept = nil })
		if pass(t, w, time.Second); j.Running() != 1 {
			t.Errorf("%s, taken back: %s", text, j.Why().Line())
		}
	}
}

func TestOnlyTheTaskThatOutgrewItsShareGetsMore(t *testing.T) {
	w, ada, _, _ := pair(t, 8) // 2 GiB each
	j := batch(400, time.Second)
	j.Uses = func(task int) model.Bytes { return map[int]model.Bytes{3: 7 * model.GiB, 4: 99 * model.GiB}[task] }
	start := w.Now()
	finish(t, w, ada.Submit(j))
	big, huge := j.Records[3], j.Records[4]
	if pastOf(j.Records).Succeeded != 399 || big.Tries != 3 || big.Failures != 0 || !strings.Contains(huge.Outcome.Text, "no host has more than") || j.EndedAt-start > 70*time.Second {
		t.Errorf("%d succeeded in %v; %+v; %+v", pastOf(j.Records).Succeeded, j.EndedAt-start, big, huge)
	}
}

func TestShortMemoryEvictsOneGuestAtATime(t *testing.T) {
	w, ada, bob, _ := pair(t, 2)
	j := batch(2, time.Hour)
	j.Uses = func(int) model.Bytes { return model.GiB }
	ada.Submit(j)
	pass(t, w, time.Minute)
	bob.Others = 2 * model.GiB
	if pass(t, w, 900*time.Millisecond); len(bob.runners) != 1 || j.Running() != 1 {
		t.Errorf("%d guests are left", len(bob.runners))
	}
}

func TestGPUsAreYieldedOneByOne(t *testing.T) {
	w, ada, bob, _ := pair(t, 4)
	bob.AddGPUs("one", "two")
	j := batch(3, time.Hour)
	j.Needs.GPUs = 1
	ada.Submit(j)
	pass(t, w, time.Minute)
	before := j.Running()
	bob.OwnerGPUs = []string{"two"}
	pass(t, w, time.Minute)
	for _, r := range bob.runners {
		if r.gpus[0] != "one" {
			t.Errorf("a guest has %v", r.gpus)
		}
	}
	if before != 2 || j.Running() != 1 || total(j.Starts()) != 2 {
		t.Errorf("%d ran, then %d; starts %v", before, j.Running(), j.Starts())
	}
}

func TestSendingPolicy(t *testing.T) {
	for send, want := range map[policy.Send][2]int{policy.SendBetter: {0, 3}, policy.SendBusy: {2, 1}, policy.SendAlways: {0, 3}, policy.SendNever: {2, 0}} {
		w := New(1)
		w.Network.Delay = 0 // a request that is overtaken finds the home full
		ada := w.AddNode("ada", 2, 100, model.LendSpare)
		w.AddNode("bob", 8, 200, model.LendSpare)
		ada.stepHome(home.Configured{Send: send})
		pass(t, w, 15*time.Second)
		j := ada.Submit(batch(3, time.Hour))
		if pass(t, w, time.Minute); [2]int{j.Starts()["ada"], j.Starts()["bob"]} != want {
			t.Errorf("%s: starts %v", send, j.Starts())
		}
	}
}
