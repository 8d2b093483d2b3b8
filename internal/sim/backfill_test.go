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
			if random.IntN(3) == 0 {
				j.Attached, j.Once, j.Tasks = true, false, 1
			}
			w.After(time.Duration(random.IntN(500))*time.Second, func() {
				if ada.Submit(j); j.Attached { // one that is still in the queue would go first, which is no going ahead
					w.After(10*time.Second, func() {
						if j.Waits() {
							j.Cancel()
						}
					})
				}
			})
		}
		if pass(t, w, 11*time.Minute); wide.StartedAt == 0 || wide.StartedAt > long.EndedAt+2*time.Second {
			t.Errorf("seed %d: it started at %v, and its way was clear at %v", seed, wide.StartedAt, long.EndedAt)
		}
	}
}

func TestARunThatWentAheadGoesOnBesideTheReservedJob(t *testing.T) {
	w, ada, long, wide := crowded(t, 0)
	pass(t, w, 10*time.Second)
	shell := ada.Submit(run(time.Hour))
	within(t, w, 3*time.Second, "the run has started", func() bool { return shell.Running() == 1 })
	if finish(t, w, wide); wide.StartedAt > long.EndedAt+time.Second || shell.Running() != 1 {
		t.Errorf("the wide job started %v after its way was clear, and the run is %s", wide.StartedAt-long.EndedAt, shell.State)
	}
	if pass(t, w, time.Hour); shell.State != model.Succeeded || shell.Starts()["bob"] != 1 {
		t.Errorf("the run is %s, after %v", shell.State, shell.Starts())
	}
}

func TestNoRunGoesAheadOfAJobThatNeedsTheHostToItself(t *testing.T) {
	w, ada, long, wide := crowded(t, 0)
	wide.Cancel()
	alone := ada.Submit(&Job{Job: model.Job{Needs: model.Needs{Exclusive: true}}, Length: time.Minute})
	pass(t, w, 30*time.Second)
	shell := ada.Submit(run(20 * time.Minute))
	if pass(t, w, time.Hour); alone.StartedAt > long.EndedAt+time.Second || shell.StartedAt < alone.EndedAt-time.Second {
		t.Errorf("it started %v after its way was clear, and the run at %v", alone.StartedAt-long.EndedAt, shell.StartedAt)
	}
}

// The home keeps most of these jobs in backlogs, and must take them out again in order.
func TestALongQueueIsServedInOrder(t *testing.T) {
	w := New(1)
	ada := w.AddNode("ada", 1, 100, model.LendNever)
	w.AddNode("bob", 1, 100, model.LendAlways)
	pass(t, w, 15*time.Second)
	var jobs []*Job
	for i := range 120 {
		j := &Job{Length: time.Second}
		j.User.Name = []string{"una", "vic"}[i%2]
		if i%7 == 3 { // one that fits nowhere must hold up nobody
			j.Needs.GPUs = 1
		}
		jobs = append(jobs, ada.Submit(j))
		pass(t, w, 5*time.Millisecond) // or its claim might be overtaken
	}
	for i := 20; i < len(jobs); i += 9 {
		w.After(time.Duration(i)*time.Second/4, jobs[i].Cancel)
	}
	pass(t, w, 130*time.Second)
	latest := map[string]time.Duration{}
	for i, j := range jobs {
		if j.Needs.GPUs > 0 || j.State == model.Cancelled {
			continue
		}
		if j.State != model.Succeeded || j.StartedAt < latest[j.User.Name] {
			t.Fatalf("job %d is %s, and started at %v, against %v for the one before", i, j.State, j.StartedAt, latest[j.User.Name])
		}
		latest[j.User.Name] = j.StartedAt
	}
}

func TestAGapIsFilledFromFarBackInTheQueue(t *testing.T) {
	w, ada, _, _ := crowded(t, 11*time.Minute)
	for range 80 {
		ada.Submit(&Job{Job: model.Job{Needs: model.Needs{CPUs: 4}}, Length: time.Minute})
	}
	small := ada.Submit(limited(&Job{Length: time.Second}, time.Minute))
	within(t, w, 5*time.Second, "the small job has run", small.ended)
}

func TestJobsThatAreNotDueHoldUpNone(t *testing.T) {
	w, ada, _, _ := lab(t, 1, 100)
	for range 30 {
		ada.Submit(&Job{Length: time.Second, BeginsIn: 100 * time.Second})
	}
	pass(t, w, 3*time.Second)
	small := ada.Submit(limited(&Job{Length: time.Second}, 5*time.Second))
	within(t, w, 5*time.Second, "the small job has run", small.ended)
}

func TestARunThatWaitedDoesNotTakeTheRoomWhenItsTimeComes(t *testing.T) {
	w, ada, _, _ := lab(t, 1, 100)
	wide := ada.Submit(&Job{Job: model.Job{Needs: model.Needs{CPUs: 2}}, Length: time.Second, BeginsIn: 20 * time.Second})
	pass(t, w, 2*time.Second)
	if why := wide.Why().Summary; !strings.Contains(why, "starts in under a minute") {
		t.Error(why)
	}
	shell := ada.Submit(run(time.Minute))
	if finish(t, w, wide, shell); wide.StartedAt-wide.SubmittedAt > 22*time.Second {
		t.Errorf("it began after %v", wide.StartedAt-wide.SubmittedAt)
	}
}

func TestARunThatHasGivenUpItsRoomStillKeepsAnExclusiveTaskOut(t *testing.T) {
	w, ada, _, wide := crowded(t, 0)
	shell := ada.Submit(run(20 * time.Minute))
	finish(t, w, wide)
	alone := ada.Submit(&Job{Job: model.Job{Needs: model.Needs{Exclusive: true}}, Length: time.Second})
	if pass(t, w, 15*time.Minute); !alone.ended() || alone.StartedAt < shell.StartedAt+shell.Length {
		t.Errorf("it is %s, and started at %v, beside a run from %v", alone.State, alone.StartedAt, shell.StartedAt)
	}
}

// Guests that have notice leave at different times. Whoever took the first one's room would only cause one more eviction, for ever.
func TestRoomThatIsBeingClearedStaysClear(t *testing.T) {
	w := New(1)
	ada := w.AddNode("ada", 1, 100, model.LendNever)
	w.AddNode("bob", 3, 100, model.LendAlways)
	quick := batch(10, time.Hour)
	quick.Limit = 2
	ada.Submit(quick)
	pass(t, w, 15*time.Second)
	slow := batch(1, time.Hour)
	slow.Command.Checkpoint = model.Checkpointing{Path: "/state"}
	ada.Submit(slow)
	pass(t, w, 15*time.Second)
	urgent := ada.Submit(&Job{Job: model.Job{Priority: 1, Needs: model.Needs{CPUs: 2}}, Length: time.Hour})
	if pass(t, w, 2*time.Minute); urgent.Running() != 1 || quick.Running() != 1 || total(quick.Starts()) != 2 {
		t.Errorf("%d of the urgent job's tasks run, and %d of the batch's, which were started %v times", urgent.Running(), quick.Running(), quick.Starts())
	}
}
