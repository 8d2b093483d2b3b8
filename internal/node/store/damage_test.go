package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/wire/pb"
)

const (
	pageSize    = 4096
	sampleJobs  = 30
	sampleTasks = 12
)

func sampleHash(job int) model.Hash { return model.Hash{byte(job), 1} }

// fill adds finished jobs, with rows that are long enough to overflow and numerous enough for interior pages.
func fill(t *testing.T, s *Store) {
	for i := range sampleJobs {
		id := fmt.Sprint("job", i)
		b := &pb.Batch{Job: &pb.Job{Id: id, Name: strings.Repeat("n", i*i*7)}, Title: strings.Repeat("t", 400), Tasks: sampleTasks}
		check(t, s.Add(model.Peer{ID: "ada"}, New{Batch: b, Submitted: time.Now(), Contents: []model.Blob{{Hash: sampleHash(i), Size: 9}}}))
		j := must(s.Job(model.JobID(id)))
		var changes []Change
		for task := range sampleTasks {
			c := result(j, task, model.Succeeded, strings.Repeat("c", 90))
			c.Task.Outcome.Text = strings.Repeat("o", task*task*9)
			changes = append(changes, c)
		}
		check(t, s.Commit(append(changes, Change{Key: j.Key, At: 2, End: End{State: model.Succeeded}})))
		check(t, s.PutSubmission(&pb.Submission{Id: id}, nil, Synced))
	}
}

// sample returns a closed store's database, and what dump says of it.
func sample(t *testing.T) (db []byte, rows []string) {
	s := must(Open(t.TempDir(), Options{}))
	fill(t, s)
	rows = dump(s)
	check(t, s.Close())
	return must(os.ReadFile(s.path())), rows
}

func dump(s *Store) (rows []string) {
	for _, t := range must(tablesOf(s.reader)) {
		var quoted []string
		for _, c := range t.columns {
			quoted = append(quoted, `quote("`+c.name+`")`)
		}
		rows = append(rows, must(all(s.reader, column[string], `SELECT '`+t.name+` ' || concat_ws(',', `+strings.Join(quoted, ",")+`) FROM `+t.name))...)
	}
	slices.Sort(rows)
	return rows
}

// openFiles opens a store that has those files, and the contents of the sample's jobs.
func openFiles(t *testing.T, files map[string][]byte) *Store {
	dir := t.TempDir()
	contents := filepath.Join(dir, "blobs")
	check(t, os.Mkdir(contents, 0o700))
	for i := range sampleJobs {
		check(t, os.WriteFile(filepath.Join(contents, sampleHash(i).String()), nil, 0o600))
	}
	for name, data := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	s, err := Open(dir, Options{Existed: true, Contents: contents})
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func says(t *testing.T, s *Store, parts ...string) {
	t.Helper()
	notices := s.Damage()
	for _, part := range parts {
		if len(notices) != 1 || !strings.Contains(notices[0], part) {
			t.Errorf("it says %q, want %q", notices, part)
		}
	}
}

func setAside(s *Store, name string) []byte {
	return must(os.ReadFile(must(filepath.Glob(filepath.Join(s.dir, "damaged-*", name)))[0]))
}

func rootOf(t *testing.T, db []byte, name string) int {
	return must(one(openFiles(t, map[string][]byte{dbName: db}).reader, column[int], `SELECT rootpage FROM sqlite_schema WHERE name = ?`, name))
}

func zeroed(db []byte, page int) []byte {
	db = slices.Clone(db)
	clear(db[(page-1)*pageSize:][:pageSize])
	return db
}

func TestNoRowIsLostWithAPageThatHoldsNone(t *testing.T) {
	db, rows := sample(t)
	if s := openFiles(t, map[string][]byte{dbName: db}); s.Check() != nil || s.Damage() != nil {
		t.Fatalf("a whole store: %v, %v", s.Check(), s.Damage())
	}
	for what, page := range map[string]int{
		"the header": 1, "a pointer map": 2, "an index": rootOf(t, db, "sqlite_autoindex_jobs_1"),
		"the root of jobs": rootOf(t, db, "jobs"), "the root of specs": rootOf(t, db, "specs"), "the root of results": rootOf(t, db, "results"),
	} {
		damaged := zeroed(db, page)
		s := openFiles(t, map[string][]byte{dbName: damaged})
		says(t, s, "was damaged", "with 30 jobs")
		if got := dump(s); !slices.Equal(got, rows) || !bytes.Equal(setAside(s, dbName), damaged) {
			t.Errorf("without %s, %d of %d rows came through, or the file was changed", what, len(got), len(rows))
		}
	}
}

// Whatever is damaged, a job is gone, or failed, or has all that it had.
func TestNoJobPassesForWholeThatIsNot(t *testing.T) {
	db, _ := sample(t)
	pages, seen := len(db)/pageSize, map[string]int{}
	for seed := range uint64(33) {
		random := rand.New(rand.NewPCG(seed, 0))
		page := 1 + random.IntN(pages)
		if seed < 15 {
			page = 3 + int(seed) // the roots
		}
		damaged, least := zeroed(db, page), 1
		switch {
		case seed < 15:
		case seed%3 == 0:
			damaged, least = db[:1+random.IntN(len(db)-pageSize)], 0
		case seed%3 == 1:
			for i := range pageSize {
				damaged[(page-1)*pageSize+i] = byte(random.Uint32())
			}
		}
		s := openFiles(t, map[string][]byte{dbName: damaged})
		jobs, needed := must(s.Jobs()), must(s.Needed())
		if check(t, s.Check()); len(s.Damage()) > 1 || len(jobs) < least*sampleJobs/2 {
			t.Errorf("seed %d: %d jobs, %q", seed, len(jobs), s.Damage())
		}
		seen["lost"] += sampleJobs - len(jobs)
		for _, j := range jobs {
			seen[j.State.String()]++
			tasks, _, err := s.Tasks(j.Key, 0, sampleTasks)
			_, _, noSpec := s.Spec(j.Key)
			check(t, errors.Join(err, noSpec))
			whole := len(tasks) == sampleTasks && len(must(s.Results(j.Key, 0, 0))) == sampleTasks
			succeeded := slices.DeleteFunc(tasks, func(t Task) bool { return t.State != model.Succeeded })
			if whole != (j.State == model.Succeeded) || j.Succeeded != len(succeeded) || !needed[sampleHash(int(j.Key)-1)] {
				t.Errorf("seed %d: %s is %s with %d of %d tasks; whole: %v", seed, j.ID, j.State, len(succeeded), j.Succeeded, whole)
			}
		}
		s.Close()
	}
	if seen["lost"] == 0 || seen["failed"] == 0 || seen["succeeded"] == 0 {
		t.Errorf("not every case came up: %v", seen)
	}
}

func TestTheLogIsSalvagedAndLeftUntouched(t *testing.T) {
	live := must(Open(t.TempDir(), Options{}))
	defer live.Close()
	must(live.writer.Exec(`PRAGMA wal_autocheckpoint = 0`))
	fill(t, live)
	rows, log := dump(live), must(os.ReadFile(live.path()+"-wal"))
	check(t, live.PutSubmission(&pb.Submission{Id: "torn"}, nil, Synced))
	torn := must(os.ReadFile(live.path() + "-wal"))
	torn[len(torn)-1]++
	for want, files := range map[string]map[string][]byte{
		"was empty": {dbName: nil, dbName + "-wal": log}, "was missing": {dbName + "-wal": torn},
	} {
		s := openFiles(t, files)
		says(t, s, want, "with 30 jobs")
		if !slices.Equal(dump(s), rows) || !bytes.Equal(setAside(s, dbName+"-wal"), files[dbName+"-wal"]) {
			t.Errorf("one that %s lost rows, or its log was changed", want)
		}
	}
}

func TestARowThatCannotBeDecodedIsDamage(t *testing.T) {
	db, _ := sample(t)
	s := openFiles(t, map[string][]byte{dbName: db})
	must(s.writer.Exec(`UPDATE submissions SET submission = x'ff' WHERE id = 'job3'`))
	if subs := must(s.Submissions()); len(subs) != sampleJobs-1 {
		t.Errorf("%d submissions are left", len(subs))
	}
	says(t, s, "a bad row in its table submissions", "outputs may no longer come home")
}

func TestDamageToAStoreInUse(t *testing.T) {
	db, rows := sample(t)
	t.Run("deleted", func(t *testing.T) {
		s := openFiles(t, map[string][]byte{dbName: db})
		check(t, s.RemoveSubmission("job1"))
		check(t, remove(s.path(), s.path()+"-wal", s.path()+"-shm"))
		check(t, s.Close())
		s = must(Open(s.dir, Options{Existed: true}))
		defer s.Close()
		if says(t, s, "was missing", "nothing was lost"); len(dump(s)) != len(rows)-1 {
			t.Errorf("it has %d of %d rows", len(dump(s)), len(rows)-1)
		}
	})
	t.Run("a bad page", func(t *testing.T) {
		s := openFiles(t, map[string][]byte{dbName: db})
		check(t, s.RemoveSubmission("job1"))
		damaged, log := zeroed(db, rootOf(t, db, "specs")), must(os.ReadFile(s.path()+"-wal"))
		check(t, os.WriteFile(s.path(), damaged, 0o600))
		var users sync.WaitGroup
		for i := range 6 {
			users.Go(func() {
				if _, _, err := s.Spec(Key(i + 1)); err != nil {
					t.Error(err)
				}
				if err := s.Check(); err != nil {
					t.Error(err)
				}
			})
		}
		users.Wait()
		says(t, s, "bad page")
		if len(dump(s)) != len(rows)-1 || !bytes.Equal(setAside(s, dbName), damaged) || !bytes.Equal(setAside(s, dbName+"-wal"), log) {
			t.Error("rows were lost, or the files were changed")
		}
	})
	t.Run("emptied", func(t *testing.T) {
		s := openFiles(t, map[string][]byte{dbName: db})
		lost := must(s.Job("job0"))
		last := must(one(s.reader, column[uint64], `SELECT max(serial) FROM results`))
		check(t, os.Truncate(s.path(), 0))
		check(t, s.Check())
		says(t, s, "was empty", "with 0 jobs", "lost")
		check(t, s.Add(model.Peer{}, New{Batch: &pb.Batch{Job: &pb.Job{Id: "new"}, Tasks: 1}, Submitted: time.Now()}))
		j := must(s.Job("new"))
		check(t, s.Commit([]Change{result(lost, 0, model.Succeeded, "of the lost job"), result(j, 0, model.Succeeded, "new")}))
		if results := must(s.Results(j.Key, last, 0)); len(results) != 1 || string(results[0].GetChanges().GetData()) != "new" {
			t.Errorf("after an origin's cursor come %v", results)
		}
	})
}

func TestEachReleasesStoreIsSalvagedWhole(t *testing.T) {
	paths := must(filepath.Glob("../../../test/testdata/state/*/ada/jobs/jobs.db"))
	if len(paths) == 0 {
		t.Fatal("there is none")
	}
	for _, path := range paths {
		db := must(os.ReadFile(path))
		whole := openFiles(t, map[string][]byte{dbName: db})
		for _, page := range []int{1, 2} { // with its version unknown, and known
			if s := openFiles(t, map[string][]byte{dbName: zeroed(db, page)}); whole.Damage() != nil || s.Damage() == nil || !slices.Equal(dump(s), dump(whole)) {
				t.Errorf("%s without page %d: %q, %q", path, page, whole.Damage(), s.Damage())
			}
		}
	}
}

func TestARebuildThatFailsChangesNothing(t *testing.T) {
	db, rows := sample(t)
	s := openFiles(t, map[string][]byte{dbName: db})
	check(t, s.Close())
	check(t, os.WriteFile(s.path(), zeroed(db, 1), 0o600))
	check(t, os.MkdirAll(filepath.Join(s.dir, writingName, "in the way"), 0o700))
	s = must(Open(s.dir, s.options))
	says(t, s, "could not be rebuilt", "lull restart")
	if _, err := s.Needed(); !errors.Is(err, ErrDamaged) { // or the sweep would delete every job's files
		t.Errorf("got %v", err)
	}
	check(t, errors.Join(s.Close(), os.RemoveAll(filepath.Join(s.dir, writingName))))
	s = must(Open(s.dir, s.options))
	defer s.Close()
	if !slices.Equal(dump(s), rows) {
		t.Error("rows were lost")
	}
}
