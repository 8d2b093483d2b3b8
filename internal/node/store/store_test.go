package store

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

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
	s := must(Open(t.TempDir()+"/a b?c#d%", Options{}))
	t.Cleanup(func() { s.Close() })
	check(t, s.Add(model.Peer{ID: "ada"}, New{Batch: &pb.Batch{Job: &pb.Job{Id: "job"}, Tasks: 3}, Submitted: time.Now(), Contents: []model.Blob{{Hash: model.Hash{1}, Size: 9}}}))
	return s, must(s.Job("job"))
}

func result(j Job, task int, state model.State, changes string) Change {
	blob := model.Blob{Size: int64(len(changes)), Data: []byte(changes)}
	return Change{Key: j.Key, At: 1, Task: &model.TaskRecord{Task: task, State: state, Tries: 1, Outcome: model.Outcome{Changes: blob}}}
}

func TestCommitsAreSynced(t *testing.T) {
	s, _ := withJob(t)
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "user_version": "6", "auto_vacuum": "2"} {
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

func TestCheckpointsKeepOnlyTheContentsThatCanBeUsed(t *testing.T) {
	s, j := withJob(t)
	save := func(n int) Change {
		c := result(j, 0, model.Running, "")
		c.Task.Checkpoint = &model.Checkpoint{Try: 1, Ran: time.Duration(n), Changes: model.Blob{Hash: model.Hash{byte(n)}, Size: 9}}
		check(t, s.NeedFor(j.Key, 0, c.Task.Checkpoint, []model.Blob{c.Task.Checkpoint.Changes}))
		return c
	}
	needs := func(n byte) bool { return must(s.Needs(j.Key, model.Hash{n})) && must(s.Needed())[model.Hash{n}] }
	first, second, _ := save(2), save(3), save(4) // the last is still on its way
	check(t, s.Commit([]Change{first, second, result(j, 0, model.Queued, "")}))
	begun := must(s.Progress(j.Key, func(int) {}))
	if needs(2) || !needs(3) || !needs(4) || begun[0].Checkpoint.Ran != 3 {
		t.Errorf("needs %v; the task has %+v", must(s.Needed()), begun[0].Checkpoint)
	}
	success := result(j, 0, model.Succeeded, "")
	success.Checkpoints = true
	if check(t, s.Commit([]Change{success})); needs(3) || needs(4) || !needs(1) {
		t.Errorf("after the success it needs %v", must(s.Needed()))
	}
}

func TestStoreOfSchemaOneOpensWhole(t *testing.T) {
	all := migrations
	migrations = all[:1]
	old := must(Open(t.TempDir(), Options{}))
	migrations = all
	must(old.writer.Exec(`INSERT INTO jobs (id, origin, owner, user, name, title, dir, priority, after, tasks, submitted) VALUES ('job', 'ada', '', '', '', '', '', 0, '', 3, 1)`))
	j := Job{Key: 1, ID: "job"}
	check(t, old.Need(j.Key, []model.Blob{{Hash: model.Hash{1}, Size: 9}}))
	kept := must(proto.Marshal(&pb.Result{Succeeded: true, Changes: &pb.Content{Size: 4, Data: []byte("kept")}}))
	must(old.writer.Exec(`INSERT INTO tasks VALUES (1, 0, 2, 1, 0, 0, '', '', 0, 0, 0, 1, NULL, NULL), (1, 1, 1, 1, 0, 0, '', '', 0, 0, 0, 1, NULL, NULL);
		UPDATE jobs SET succeeded = 1; INSERT INTO results (job, task, result) VALUES (1, 0, ?)`, kept))
	old.Close()
	s := must(Open(old.dir, Options{Existed: true}))
	defer s.Close()
	begun, results := must(s.Progress(j.Key, func(int) {})), must(s.Results(j.Key, 0, 0))
	if len(begun) != 1 || string(results[0].GetChanges().GetData()) != "kept" || must(s.Job(j.ID)).Succeeded != 1 || !must(s.Needs(j.Key, model.Hash{1})) {
		t.Errorf("begun %+v, results %v", begun, results)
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
	if _, err := Open(s.dir, Options{Existed: true}); err == nil || !strings.Contains(err.Error(), "upgrade Lull") {
		t.Errorf("opening a later version's store: %v", err)
	}
}
