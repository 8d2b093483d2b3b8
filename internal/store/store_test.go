package store

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withJob returns a store that has a job of three tasks, in a directory with an awkward name.
func withJob(t *testing.T) (*Store, Job) {
	s := must(Open(t.TempDir() + "/a b?c#d%"))
	t.Cleanup(func() { s.Close() })
	check(t, s.Add(model.Peer{ID: "ada"}, &pb.Batch{Job: &pb.Job{Id: "job"}, Tasks: 3}, []model.Blob{{Hash: model.Hash{1}, Size: 9}}))
	return s, must(s.Job("job"))
}

func result(j Job, task int, state model.State, changes string) Change {
	blob := model.Blob{Size: int64(len(changes)), Data: []byte(changes)}
	return Change{Key: j.Key, At: 1, Task: &model.TaskRecord{Task: task, State: state, Tries: 1, Outcome: model.Outcome{Changes: blob}}}
}

func TestCommitsAreSynced(t *testing.T) {
	s, _ := withJob(t)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "user_version": "1", "auto_vacuum": "2"} {
		if got := must(one(s.writer, column[string], "PRAGMA "+pragma)); got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
}

func TestATaskHasOneResult(t *testing.T) {
	s, j := withJob(t)
	check(t, s.Commit([]Change{result(j, 0, model.Running, ""), result(j, 0, model.Succeeded, "first"), result(j, 0, model.Failed, "second")}))
	results := must(s.Results(j.Key, 0, 0))
	if j = must(s.Job(j.ID)); j.Succeeded != 1 || j.Failed != 0 || len(results) != 1 || string(results[0].GetChanges().GetData()) != "first" {
		t.Errorf("%+v has the results %v", j, results)
	}
}

func TestReopenQueuesOnlyFailures(t *testing.T) {
	s, j := withJob(t)
	check(t, s.Commit([]Change{result(j, 0, model.Succeeded, ""), result(j, 1, model.Failed, "half"), {Key: j.Key, End: End{State: model.Failed}}}))
	check(t, s.Reopen([]Key{j.Key}, nil))
	var done []int
	begun := must(s.Progress(j.Key, func(task int) { done = append(done, task) }))
	if j = must(s.Job(j.ID)); j.State != model.Queued || j.Failed != 0 || j.Round != 2 || !slices.Equal(done, []int{0}) || len(begun) != 1 {
		t.Errorf("%+v: done %v, begun %+v", j, done, begun)
	}
	check(t, s.Commit([]Change{result(j, 1, model.Succeeded, "whole")}))
	if results := must(s.Results(j.Key, 0, 0)); string(results[1].GetEarlier().GetData()) != "half" {
		t.Errorf("the retry's result doesn't name the failure's files: %v", results)
	}
}

func TestRemoveLeavesNothing(t *testing.T) {
	s, j := withJob(t)
	check(t, s.Commit([]Change{result(j, 0, model.Succeeded, strings.Repeat("x", 1<<20))}))
	check(t, s.Remove(j.Key))
	if _, err := s.Job(j.ID); !errors.Is(err, ErrNotFound) || len(must(s.Needed())) > 0 {
		t.Errorf("the job or its contents are still there: %v", err)
	}
	if pages := must(one(s.writer, column[int], "PRAGMA page_count")); pages > 32 {
		t.Errorf("the database still has %d pages", pages)
	}
}

func TestMigrations(t *testing.T) {
	s, j := withJob(t)
	later := append(slices.Clone(migrations), `ALTER TABLE jobs ADD COLUMN extra INTEGER DEFAULT 7`)
	if err := s.migrate(append(slices.Clone(later), `ALTER TABLE jobs ADD COLUMN half INTEGER; nonsense`)); err == nil {
		t.Error("a bad migration went through")
	}
	check(t, s.migrate(later)) // the good one was kept, and none of the bad
	if extra := must(one(s.reader, column[int], `SELECT extra FROM jobs WHERE id = ?`, j.ID)); extra != 7 {
		t.Errorf("the job's new column is %d", extra)
	}
	if _, err := one(s.reader, column[int], `SELECT half IS NULL FROM jobs`); err == nil {
		t.Error("half a migration was kept")
	}
	if _, err := Open(s.dir); err == nil || !strings.Contains(err.Error(), "upgrade Lull") {
		t.Errorf("opening a later version's store: %v", err)
	}
}
