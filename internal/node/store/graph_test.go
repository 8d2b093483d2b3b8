package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/depend"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire"
	"github.com/lullpool/lull/internal/wire/pb"
)

func addAfter(t *testing.T, s *Store, id string, after ...string) Job {
	check(t, s.Add(model.Peer{ID: "ada"}, New{Batch: &pb.Batch{Job: &pb.Job{Id: id}, Tasks: 3, After: after}, Submitted: time.Now()}))
	return must(s.Job(model.JobID(id)))
}

func checkGraph(t *testing.T, s *Store) {
	t.Helper()
	g, jobs := s.Graph(), must(s.Jobs())
	for _, j := range jobs {
		dependents := slices.DeleteFunc(slices.Clone(jobs), func(d Job) bool { return !slices.Contains(d.After, j.ID) })
		got := fmt.Sprint(must(g.Job(j.ID)), must(g.Dependents(j.InGraph())), must(g.Outputs(j.ID)).Last, g.HasHeldWrites(j.InGraph()))
		if want := fmt.Sprint(j.InGraph(), wire.Each(dependents, Job.InGraph), must(s.LastResult(j.Key)), s.HasHeldWrites(j.Key)); got != want {
			t.Fatalf("the graph has %s, and the database %s", got, want)
		}
		checkLineage(t, g, j.ID)
	}
	waits := slices.ContainsFunc(jobs, func(j Job) bool { return len(j.After) > 0 && !j.State.Final() })
	if g.AnyWaits() != waits || len(g.byID) != len(jobs) {
		t.Fatalf("the graph has %d jobs of %d; some wait: %v, and should: %v", len(g.byID), len(jobs), g.AnyWaits(), waits)
	}
}

// checkLineage compares what the graph has kept of a job's ancestors with a visit to each.
func checkLineage(t *testing.T, g *Graph, id model.JobID) {
	t.Helper()
	whole, ids := true, []model.JobID{id}
	var producers []model.JobID
	for _, a := range must(depend.Lineage(g, ids)) {
		whole = whole && !slices.ContainsFunc(a.After, func(id model.JobID) bool { return g.byID[id] == nil })
		if must(g.Outputs(a.ID)).Last > 0 {
			producers = append(producers, a.ID)
		}
	}
	kept := wire.Each(must(g.Producers(ids)), func(p Producer) model.JobID { return p.ID })
	if must(g.Whole(ids)) != whole || !slices.Equal(kept, producers) {
		t.Fatalf("the lineage of %s is whole: %v, with results in %v; the graph says %v and %v", id, whole, producers, must(g.Whole(ids)), kept)
	}
}

func TestTheGraphFollowsTheDatabase(t *testing.T) {
	s, _ := withJob(t)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		jobs := must(s.Jobs())
		pick := func() Job { return jobs[random.IntN(len(jobs))] }
		switch j, what := pick(), random.IntN(9); {
		case what < 2 || len(jobs) == 1:
			addAfter(t, s, fmt.Sprint("job", i), string(j.ID), string(pick().ID))
		case what == 2:
			c := result(j, random.IntN(3), model.Failed, "changes")
			c.HeldWrites = []model.HeldWrite{{Path: "/held", Hidden: random.IntN(3) == 0}}
			check(t, s.Commit([]Change{c}))
		case what == 3:
			check(t, s.Take(j.Key, []string{"/held"}, 1000))
		case what == 4:
			check(t, s.Reopen([]Key{j.Key}, nil))
		case what == 5:
			check(t, s.Remove(j.Key))
		case what == 6:
			check(t, s.GiveUp([]Succeeded{{Job: j, By: &pb.Succession{Signature: []byte{1}}}}))
		default:
			check(t, s.Commit([]Change{{Key: j.Key, End: End{State: model.Cancelled, Reason: "why", Cause: pick().ID}}}))
		}
		checkGraph(t, s)
	}
}

func TestTheGraphFollowsRunsAndRebuilds(t *testing.T) {
	s, _ := withJob(t)
	run := func(i int) New { return New{Batch: &pb.Batch{Job: &pb.Job{Id: fmt.Sprint("run", i), Attached: true}}} }
	checkGraph(t, s)
	var runs []New
	for i := range KeptRuns {
		runs = append(runs, run(i))
	}
	check(t, s.AddRuns(model.Peer{}, runs))
	must(s.Graph().Job("run0"))
	check(t, s.AddRuns(model.Peer{}, []New{run(KeptRuns)}))
	if _, err := s.Graph().Job("run0"); !errors.Is(err, ErrNotFound) {
		t.Errorf("looking for a run that was forgotten: %v", err)
	}
	must(s.writer.Exec(`DELETE FROM specs WHERE job = 1`)) // so that a rebuild loses the job
	check(t, os.Remove(s.path()))
	check(t, s.Check())
	if _, err := s.Graph().Job("job"); !errors.Is(err, ErrNotFound) {
		t.Errorf("looking for a job that was lost: %v", err)
	}
}

func TestAChainReadsEachJobOncePerChange(t *testing.T) {
	const length = 50
	s, last := withJob(t)
	for i := range length {
		if lineage := must(depend.Lineage(s.Graph(), []model.JobID{last.ID})); len(lineage) != i+1 {
			t.Fatalf("job %d has %d ancestors", i+1, len(lineage))
		}
		check(t, s.Commit([]Change{{Key: last.Key, End: End{State: model.Succeeded}}}))
		last = addAfter(t, s, fmt.Sprint("job", i), string(last.ID))
	}
	if s.graph.reads > 2*length {
		t.Errorf("%d rows were read for %d jobs", s.graph.reads, length)
	}
}

func TestARemovalFindsWhatOtherJobsNeed(t *testing.T) {
	s, j := withJob(t)
	other := addAfter(t, s, "other")
	var blobs []model.Blob
	for i := range 500 {
		blobs = append(blobs, model.Blob{Hash: model.Hash{2, byte(i), byte(i >> 8)}, Size: 9})
	}
	check(t, s.Need(j.Key, blobs[1:]))
	check(t, s.NeedFor(j.Key, 0, &model.Checkpoint{}, blobs[:1]))
	check(t, s.Need(other.Key, blobs[499:]))
	check(t, s.NeedFor(other.Key, 0, &model.Checkpoint{}, blobs[7:8]))
	had := must(s.NeededBy(j.Key))
	check(t, s.Remove(j.Key))
	left := must(s.NeededOf(wire.Each(blobs, func(b model.Blob) model.Hash { return b.Hash })))
	if len(had) != 501 || len(left) != 2 || !left[blobs[7].Hash] || !left[blobs[499].Hash] {
		t.Errorf("it had %d contents, and others need %v", len(had), left)
	}
}

func TestARemovalScansNoTable(t *testing.T) {
	s, _ := withJob(t)
	for _, query := range []string{selectNamed, fmt.Sprintf(selectNeededOf, "(?), (?)"), selectGraphJob + `WHERE key = ?2`} {
		steps := must(all(s.reader, func(row scanner) (step string, err error) {
			err = row.Scan(new(int), new(int), new(int), &step)
			return step, err
		}, `EXPLAIN QUERY PLAN `+query, "a", "b"))
		for _, table := range must(tablesOf(s.reader)) {
			if slices.ContainsFunc(steps, func(step string) bool { return strings.HasPrefix(step, "SCAN "+table.name) }) {
				t.Errorf("%s\ntakes the steps %q", query, steps)
			}
		}
	}
}
