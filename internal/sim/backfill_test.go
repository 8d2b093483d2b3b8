package sim

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// crowded is a host of four CPUs with a task of ten minutes, and a job that waits for all four.
func crowded(t *testing.T, limit time.Duration) (w *World, ada *Node, long, wide *Job) {
	w = New(1)
	ada = w.AddNode("ada", 1, 100, model.LendNever)
	w.AddNode("bob", 4, 100, model.LendAlways)
	long = ada.Submit(&Job{Job: model.Job{Command: model.Command{Time: limit}}, Length: 10 * time.Minute})
	pass(t, w, 15*time.Second)
	wide = ada.Submit(&Job{Job: model.Job{Needs: model.Needs{CPUs: 4}}, Length: time.Minute})
	pass(t, w, 5*time.Second)
	return w, ada, long, wide
}

func TestWhatGoesAheadOfAReservation(t *testing.T) {
	short, tooLong := model.Command{Time: time.Minute}, model.Command{Time: time.Hour}
	for name, c := range map[string]struct {
		limit time.Duration // of the task in the wide job's way
		job   model.Job
		ahead bool
	}{
		"a batch":                        {0, model.Job{Tasks: 6}, true},
		"one with a limit":               {0, model.Job{Tasks: 6, Command: short}, true},
		"one that would only be evicted": {11 * time.Minute, model.Job{Command: tooLong}, false},
		"--once, if it ends in time":     {11 * time.Minute, model.Job{Tasks: 6, Once: true, Command: short}, true},
		"--once, if nobody can tell":     {0, model.Job{Once: true, Command: short}, false},
		"--once, with no limit":          {11 * time.Minute, model.Job{Once: true}, false},
		"a checkpoint, which takes time": {0, model.Job{Command: model.Command{Checkpoint: model.Checkpointing{Path: "/state"}}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w, ada, long, wide := crowded(t, c.limit)
			j := ada.Submit(&Job{Job: c.job, Length: 5 * time.Second})
			if pass(t, w, time.Minute); j.ended() != c.ahead {
				t.Errorf("it is %s: %+v", j.State, j.Why())
			}
			if why := j.Why().Line(); !c.ahead && !strings.Contains(why, "keeps its room for job "+string(wide.ID)) {
				t.Error(why)
			}
			if pass(t, w, time.Hour); !j.ended() || wide.StartedAt > long.EndedAt+time.Second {
				t.Errorf("it is %s, and the wide job started %v after its way was clear", j.State, wide.StartedAt-long.EndedAt)
			}
		})
	}
}

func TestAReservationSaysWhatItWaitsFor(t *testing.T) {
	for limit, want := range map[time.Duration]string{0: "for lack of a --time", 20 * time.Minute: "at about 12:20"} {
		_, _, long, wide := crowded(t, limit)
		if why := wide.Why().Line(); !strings.Contains(why, "has no room until job "+string(long.ID)+" ends") || !strings.Contains(why, want) {
			t.Error(why)
		}
	}
}

func TestAJobsFinishedTasksSayThatMoreWouldBeEvicted(t *testing.T) {
	w, ada, _, _ := crowded(t, 10*time.Minute+time.Second)
	j := ada.Submit(&Job{Job: model.Job{Tasks: 30}, Length: 4 * time.Minute})
	if pass(t, w, 10*time.Minute); j.Wasted > 0 || pastOf(j.Records).Succeeded != 6 {
		t.Errorf("%d tasks went ahead, and %v were lost", pastOf(j.Records).Succeeded, j.Wasted)
	}
}

func TestNothingThatGoesAheadDelaysAReservation(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		limit := time.Duration(random.IntN(2)) * (10*time.Minute + time.Second)
		w, ada, long, wide := crowded(t, limit)
		w.Lean = true
		for range 1 + random.IntN(5) {
			j := &Job{Length: time.Duration(1+random.IntN(400)) * time.Second}
			j.Tasks, j.Needs.CPUs, j.Once = 1+random.IntN(20), 1+random.IntN(3), random.IntN(3) == 0
			j.Command.Time = time.Duration(random.IntN(3)) * j.Length
			w.After(time.Duration(random.IntN(500))*time.Second, func() { ada.Submit(j) })
		}
		if pass(t, w, 11*time.Minute); wide.StartedAt == 0 || wide.StartedAt > long.EndedAt+2*time.Second {
			t.Errorf("seed %d: it started at %v, and its way was clear at %v", seed, wide.StartedAt, long.EndedAt)
		}
	}
}
