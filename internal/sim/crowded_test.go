package sim

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

func limited(j *Job, limit time.Duration) *Job {
	j.Command.Time = limit
	return j
}

func TestAGangHasOneTimeOnAllItsHosts(t *testing.T) {
	for name, c := range map[string]struct {
		job   *Job
		ahead bool
	}{
		"a task that ends in time": {limited(&Job{Job: model.Job{Once: true}, Length: time.Minute}, 50*time.Minute), true},
		"a gang that does":         {limited(gang(2, time.Minute), 50*time.Minute), true},
		"a run that does":          {limited(run(time.Minute), 50*time.Minute), true},
		"a batch with no limit":    {batch(4, time.Minute), true},
		"a task that may not":      {limited(&Job{Length: time.Minute}, 2*time.Hour), false},
		"a gang that may not":      {limited(gang(2, time.Minute), 2*time.Hour), false},
		"a run with no limit":      {run(time.Minute), false},
	} {
		t.Run(name, func(t *testing.T) {
			w, ada, eve, _ := lab(t, 1, equals(3)...)
			w.Lean = true
			long := limited(&Job{Job: model.Job{Needs: model.Needs{CPUs: 2}}, Length: 5 * time.Minute}, time.Hour)
			eve.Submit(long)
			pass(t, w, 2*time.Second)
			wide := ada.Submit(gang(3, time.Second))
			pass(t, w, 15*time.Second)
			if why := wide.Why(); !strings.Contains(why.Summary, "should start in about 1h") || !strings.Contains(why.Line(), "until another user's job ends, at about 13:00") {
				t.Errorf("%s: %s", why.Summary, why.Line())
			}
			eve.Submit(c.job)
			if pass(t, w, 2*time.Minute); c.job.ended() != c.ahead {
				t.Errorf("it is %s: %+v", c.job.State, c.job.Why())
			}
			if finish(t, w, wide, c.job); wide.StartedAt > long.EndedAt+time.Second {
				t.Errorf("the gang started %v after its way was clear", wide.StartedAt-long.EndedAt)
			}
		})
	}
}

func TestNothingIsReservedBehindAService(t *testing.T) {
	w, ada, eve, _ := lab(t, 1, equals(2)...)
	server := &Job{Length: 24 * time.Hour}
	server.Service = model.Service{Always: true, Patience: time.Minute, Idle: time.Minute}
	eve.Submit(server)
	pass(t, w, 5*time.Second)
	wide := ada.Submit(gang(2, time.Second))
	pass(t, w, time.Minute)
	once := eve.Submit(&Job{Job: model.Job{Once: true, Needs: model.Needs{CPUs: 2}}, Length: time.Second})
	if pass(t, w, 5*time.Second); !once.ended() || server.Running() != 1 || !strings.Contains(wide.Why().Summary, "reserves none") {
		t.Errorf("the task is %s, and the gang says %+v", once.State, wide.Why())
	}
}

func TestRunsDoNotStarveAWideTask(t *testing.T) {
	w, ada, _, _ := lab(t, 1, 100)
	w.Lean = true
	var runs func()
	runs = func() { ada.Submit(run(9 * time.Second)); w.After(5*time.Second, runs) }
	runs()
	pass(t, w, time.Second)
	wide := ada.Submit(&Job{Job: model.Job{Needs: model.Needs{CPUs: 2}}, Length: time.Second})
	within(t, w, 11*time.Minute, "it has run", wide.ended)
}

func TestRoomIsThereWhenAJobBegins(t *testing.T) {
	for _, j := range []*Job{gang(3, time.Second), {Job: model.Job{Needs: model.Needs{CPUs: 2}}, Length: time.Second}} {
		w, ada, eve, _ := lab(t, 1, equals(3)...)
		stream := eve.Submit(batch(1000, 50*time.Second))
		pass(t, w, 5*time.Second)
		j.BeginsIn = home.Lead
		ada.Submit(j)
		if pass(t, w, j.BeginsIn-time.Minute); stream.Running() != 6 {
			t.Errorf("only %d tasks run meanwhile", stream.Running())
		}
		// Clocks run up to 2% apart.
		if finish(t, w, j); (j.StartedAt - j.SubmittedAt - j.BeginsIn).Abs() > 6*time.Second {
			t.Errorf("with %d tasks it began after %v", j.Tasks, j.StartedAt-j.SubmittedAt)
		}
	}
}

func TestABeginIsKeptAgainstRunsAndLaterBeginsOnOneHost(t *testing.T) {
	w, ada, eve, _ := lab(t, 1, equals(2)...)
	late, wide := &Job{Length: time.Second, BeginsIn: 100 * time.Second}, gang(2, time.Second)
	wide.BeginsIn = 20 * time.Second
	ada.Submit(late)
	pass(t, w, time.Second)
	ada.Submit(wide)
	pass(t, w, 3*time.Second)
	long := eve.Submit(run(45 * time.Second))
	if pass(t, w, 22*time.Second); !wide.ended() {
		t.Errorf("the gang is late: %+v", wide.Why())
	}
	if finish(t, w, late, long); late.StartedAt-late.SubmittedAt > 103*time.Second {
		t.Errorf("the task began after %v", late.StartedAt-late.SubmittedAt)
	}

	ada.Submit(&Job{Job: model.Job{Needs: model.Needs{CPUs: 2}}, Length: time.Second, BeginsIn: 100 * time.Second})
	pass(t, w, 3*time.Second)
	within(t, w, 3*time.Second, "another task has had the other host", eve.Submit(&Job{Job: model.Job{Once: true}, Length: time.Second}).ended)
}

// Several homes' gangs and tasks compete, with all kinds of limits and priorities. A quarrel over reservations would show as messages.
func TestACrowdedPoolSettles(t *testing.T) {
	for seed := *first; seed < *first+*seeds/20; seed++ {
		w, random := New(seed), rand.New(rand.NewPCG(seed, 1))
		w.Skips, w.Lean, w.Trace = true, true, tracer()
		var jobs []*Job
		for i := range 9 {
			w.AddNode(fmt.Sprint("node", i), 4, 100, []model.Lend{model.LendNever, model.LendAlways, model.LendAlways}[i%3])
		}
		for range 60 {
			j, from := &Job{Length: time.Duration(1+random.IntN(3600)) * time.Second}, w.nodes[3*random.IntN(3)]
			j.Needs.CPUs, j.Command.Time, j.Priority = 1+random.IntN(4), time.Duration(random.IntN(4))*j.Length, random.IntN(8)/7
			if hosts := 1 + random.IntN(6); random.IntN(2) == 0 {
				j.Gang = model.Gang{Least: hosts, Most: hosts}
			} else {
				j.Tasks, j.Once = hosts, random.IntN(4) == 0
			}
			jobs = append(jobs, j)
			w.Later(time.Minute+time.Duration(random.IntN(6*3600))*time.Second, func() { from.Submit(j) })
		}
		err := w.Run(60*6*time.Hour, func() bool { return w.Claims > 100_000 || len(w.jobs) == len(jobs) && w.allEnded() })
		if err != nil || w.Claims > 100_000 || !w.allEnded() {
			t.Errorf("seed %d, after %v and %d messages: %v; %s", seed, w.Now(), w.Claims, err, w.Unfinished())
		}
	}
}

func (w *World) allEnded() bool {
	for i := len(w.jobs) - 1; i >= 0; i-- {
		if !w.jobs[i].ended() {
			return false
		}
	}
	return true
}

func TestAMapperSeesWhenHostsHaveRoom(t *testing.T) {
	w, ada, eve, hosts := lab(t, 1, equals(5)...)
	w.Lean = true
	for i, host := range hosts {
		limit := time.Duration(5-i) * time.Hour
		eve.Submit(limited(&Job{Job: model.Job{Needs: model.Needs{CPUs: 2, On: []string{string(host.ID)}}}, Length: limit}, limit))
	}
	pass(t, w, 10*time.Minute)
	seen := map[string]time.Duration{}
	j := &Job{Length: time.Second, Mapper: func(r *place.Request) (place.Plan, error) {
		for _, h := range r.Wants[0].Hosts {
			seen[h.Name] = h.FreeIn.Round(10 * time.Minute)
		}
		return place.Builtin(place.Default)(r)
	}}
	if finish(t, w, ada.Submit(j)); seen["host4"] != 50*time.Minute || seen["host2"] != 170*time.Minute || j.Starts()["host4"] != 1 {
		t.Errorf("it saw %v, and ran on %v", seen, j.Starts())
	}
}

func TestAMapperReservesHostsFromItsOwnTime(t *testing.T) {
	for _, j := range []*Job{gang(2, time.Second), {Job: model.Job{Needs: model.Needs{CPUs: 2}}, Length: time.Second}} {
		w, ada, eve, hosts := lab(t, 1, equals(4)...)
		w.Lean = true
		hosts[3].SetLend(model.LendNever) // so the list's next entry has to stand in
		pass(t, w, 2*time.Second)
		j.Mapper, j.Steering.Mapper = func(*place.Request) (place.Plan, error) {
			return place.Plan{Hosts: [][]place.Choice{{{Node: "host3"}, {Node: "host2"}, {Node: "host1"}}}, After: 10 * time.Minute}, nil
		}, "mine"
		ada.Submit(j)
		pass(t, w, 5*time.Second)
		long := eve.Submit(&Job{Job: model.Job{Once: true, Needs: model.Needs{On: []string{"host2"}}}, Length: 20 * time.Minute})
		brief := eve.Submit(limited(&Job{Job: model.Job{Once: true, Needs: model.Needs{On: []string{"host2"}}}, Length: time.Minute}, 2*time.Minute))
		// Clocks run up to 2% apart.
		if pass(t, w, 11*time.Minute); (j.StartedAt-j.SubmittedAt-10*time.Minute).Abs() > 25*time.Second || j.Starts()["host2"] != 1 {
			t.Errorf("with %d tasks it began after %v, on %v", j.Tasks, j.StartedAt-j.SubmittedAt, j.Starts())
		}
		if brief.EndedAt > j.StartedAt || long.StartedAt < j.StartedAt {
			t.Errorf("it started at %v; the brief task ended at %v, and the long one started at %v", j.StartedAt, brief.EndedAt, long.StartedAt)
		}
	}
}
