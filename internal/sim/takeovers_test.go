package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

func TestPromisesHoldThroughTakeOvers(t *testing.T) {
	failures, takeOvers := 0, 0
	for seed := *first; seed < *first+*seeds && failures < 10; seed++ {
		n, err := SearchTakeOvers(seed, Sabotage{}, tracer())
		if takeOvers += n; err != nil {
			t.Error(err)
			failures++
		}
	}
	if t.Logf("%d seeds, %d take-overs", *seeds, takeOvers); *seeds >= 100 && takeOvers < int(*seeds)/2 {
		t.Error("that is too few to show anything")
	}
}

func TestTakeOverSeedsThatFailed(t *testing.T) {
	for _, seed := range []uint64{188636, 40813, 62820, 79448, 207568, 357892, 557311, 570898, 757105, 798603, 855536} {
		if _, err := SearchTakeOvers(seed, Sabotage{}, nil); err != nil {
			t.Error(err)
		}
	}
}

func TestTheSearchCatchesABrokenTakeOver(t *testing.T) {
	for name, sabotage := range map[string]struct {
		Sabotage
		want string
	}{
		"no epoch":   {Sabotage{NoEpoch: true}, "twice"},
		"no lease":   {Sabotage{NoLease: true}, "twice"},
		"early copy": {Sabotage{EarlyCopy: true}, "without a result that had been accepted"},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(2000) {
				if _, err := SearchTakeOvers(seed, sabotage.Sabotage, nil); err != nil && strings.Contains(err.Error(), sabotage.want) {
					t.Log(err)
					return
				}
			}
			t.Error("no seed noticed")
		})
	}
}

// withStandbys returns a home that lends nothing, and a job of its that is under way on the other nodes.
func withStandbys(t *testing.T, others int, j *Job) (*World, *Node) {
	w := New(1)
	w.Standbys = true
	ada := w.AddNode("ada", 2, 100, model.LendNever)
	for _, name := range []string{"bob", "cy", "di", "eve", "fay", "gus"}[:others] {
		w.AddNode(name, 2, 100, model.LendAlways)
	}
	ada.Submit(j)
	if err := w.Run(20*time.Second, nil); err != nil || j.Running() == 0 {
		t.Fatal("it has not started:", err)
	}
	return w, ada
}

func starts(j *Job) (n int) {
	for _, on := range j.Starts() {
		n += on
	}
	return n
}

func TestRunningTasksAreAdopted(t *testing.T) {
	for name, spec := range map[string]model.Job{
		"plain": {Tasks: 12}, "once": {Tasks: 12, Once: true}, "gang": {Gang: model.Gang{Least: 2, Most: 2}},
		"fenced": {Tasks: 12, Workspace: model.Workspace{Mounts: []model.Mount{{Path: "/data", Writable: true}}}},
	} {
		t.Run(name, func(t *testing.T) {
			j := &Job{Job: spec, Length: time.Minute}
			w, ada := withStandbys(t, 2, j)
			ada.Crash()
			if err := w.Run(12*time.Second, nil); err != nil || j.home == ada {
				t.Fatal("no standby has taken over:", err)
			}
			if err := w.Run(time.Hour, j.ended); err != nil || j.State != model.Succeeded || starts(j) != j.Tasks {
				t.Errorf("it is %s after %d starts: %v", j.State, starts(j), err)
			}
		})
	}
}

func TestAGangBesideItsOldHomeIsNotStartedAgain(t *testing.T) {
	j := &Job{Job: model.Job{Gang: model.Gang{Least: 1, Most: 1}}, Length: 10 * time.Minute}
	w, ada := withStandbys(t, 6, j)
	ada.Side = 1
	for host := range j.Starts() {
		w.node(host).Side = 1
	}
	if err := w.Run(5*time.Minute, nil); err != nil || j.home == ada || starts(j) != 1 {
		t.Fatalf("its home is %s, and it has had %d starts: %v", j.home.ID, starts(j), err)
	}
	for _, n := range w.nodes {
		n.Side = 0
	}
	if err := w.Run(time.Hour, j.ended); err != nil || j.State != model.Succeeded || starts(j) != 1 {
		t.Errorf("it is %s after %d starts: %v", j.State, starts(j), err)
	}
}
