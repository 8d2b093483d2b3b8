package contents

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/node/store"
	"github.com/lullpool/lull/internal/wire"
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

func newStore(t *testing.T) *Store {
	db := must(store.Open(t.TempDir(), store.Options{}))
	t.Cleanup(func() { db.Close() })
	return New(t.Context(), must(cas.Open(t.TempDir(), cas.Options{})), db, slog.New(slog.DiscardHandler))
}

func (s *Store) file(path, text string) model.Entry {
	return model.Entry{Path: path, Kind: model.File, Mode: 0o644, Content: must(s.Put(strings.NewReader(text)))}
}

// submit stores a job of two tasks that works in /w.
func (s *Store) submit(t *testing.T, id string, delivered map[string]uint64, inputs []model.Entry, after ...string) (store.Key, *pb.Batch) {
	ws := model.Workspace{Dir: "/w", Returns: []string{"/w"}, Inputs: must(s.PutManifest(model.Manifest{Entries: inputs}))}
	b := &pb.Batch{Job: wire.FromJob(&model.Job{ID: model.JobID(id), Workspace: ws}), Tasks: 2, After: after, Delivered: delivered, Merges: true}
	check(t, s.db.Add(model.Peer{}, store.New{Batch: b}))
	return must(s.db.Job(model.JobID(id))).Key, b
}

// release returns a job's inputs.
func (s *Store) release(t *testing.T, key store.Key, b *pb.Batch) model.Manifest {
	b = proto.CloneOf(b)
	check(t, s.Release(key, b))
	return must(s.Manifest(wire.Blob(b.GetJob().GetWorkspace().GetInputs())))
}

func (s *Store) finish(t *testing.T, key store.Key, task int, changes ...model.Entry) model.Blob {
	blob := must(s.PutManifest(model.Manifest{Entries: changes}))
	check(t, s.db.Commit([]store.Change{{Key: key, Task: &model.TaskRecord{Task: task, State: model.Succeeded, Outcome: model.Outcome{Changes: blob}}}}))
	return blob
}

func TestAChainAppliesEachResultOnce(t *testing.T) {
	s := newStore(t)
	var after []string
	var applied model.Blob
	for i := range 10 {
		id := fmt.Sprint("job", i)
		key, b := s.submit(t, id, nil, nil, after...)
		if inputs := s.release(t, key, b); len(inputs.Entries) != i {
			t.Fatalf("job %d has the inputs %v", i, inputs)
		}
		if i > 0 { // so that a release which reads it again fails
			check(t, os.Remove(s.Path(applied.Hash)))
		}
		// The deletion keeps this list from being the same content as the next job's inputs.
		applied, after = s.finish(t, key, 0, s.file("/w/"+id, id), model.Entry{Path: "/w/none", Kind: model.Deleted}), []string{id}
	}
}

// releaseBothWays checks that a job has the same inputs as on a home that remembers no precedent.
func (s *Store) releaseBothWays(t *testing.T, key store.Key, b *pb.Batch) {
	t.Helper()
	want := New(t.Context(), s.Cache, s.db, s.log).release(t, key, b)
	if got := s.release(t, key, b); string(must(manifest.Encode(got))) != string(must(manifest.Encode(want))) {
		t.Fatalf("%s has the inputs\n%v, and not\n%v", b.GetJob().GetId(), got, want)
	}
}

// run takes a job from its submission to its one result.
func (s *Store) run(t *testing.T, id string, change model.Entry, after ...string) {
	key, b := s.submit(t, id, nil, nil, after...)
	s.releaseBothWays(t, key, b)
	s.finish(t, key, 0, change)
}

func TestAnEarlierResultComesBeforeAPrecedent(t *testing.T) {
	s := newStore(t)
	s.run(t, "early", s.file("/w/a", "early"))
	s.run(t, "late", s.file("/w/a", "late"))
	s.run(t, "next", s.file("/w/b", "next"), "late")
	s.run(t, "both", s.file("/w/c", "both"), "next", "early")
}

func TestAnEmptiedDirectoryIsNotForgotten(t *testing.T) {
	s := newStore(t)
	s.run(t, "fill", s.file("/w/d/c", "text"))
	s.run(t, "empty", model.Entry{Path: "/w/d/c", Kind: model.Deleted}, "fill")
	s.run(t, "clash", s.file("/w/d", "text"), "empty")
	s.run(t, "look", s.file("/w/e", "text"), "clash")
}

func TestAPrecedentChangesNoJobsInputs(t *testing.T) {
	for seed := range uint64(12) {
		s, random := newStore(t), rand.New(rand.NewPCG(seed, 0))
		change := func() model.Entry {
			path := []string{"/w/a", "/w/b", "/w/d", "/w/d/c"}[random.IntN(4)]
			if random.IntN(4) == 0 {
				return model.Entry{Path: path, Kind: model.Deleted}
			}
			return s.file(path, strings.Repeat("line\n", 1+random.IntN(4)))
		}
		var keys []store.Key
		var inputs []model.Entry
		delivered := map[string]uint64{}
		for i := range 15 {
			var after []string
			for range min(i, 1+random.IntN(2)) {
				after = append(after, fmt.Sprint("job", max(0, i-1-random.IntN(2))))
			}
			switch earlier, what := random.IntN(max(i, 1)), random.IntN(10); {
			case i == 0:
			case what == 0:
				inputs = []model.Entry{s.file("/w/a", fmt.Sprintln("edit", i))}
			case what == 1:
				delivered[fmt.Sprint("job", earlier)] = must(s.db.LastResult(keys[earlier]))
			case what < 4: // as after a retry
				s.finish(t, keys[earlier], 1, change())
			}
			key, b := s.submit(t, fmt.Sprint("job", i), delivered, inputs, after...)
			s.releaseBothWays(t, key, b)
			s.finish(t, key, 0, change())
			keys = append(keys, key)
		}
	}
}

func TestSweepAmongDeletesOnlyWhatNobodyNeeds(t *testing.T) {
	s := newStore(t)
	key, _ := s.submit(t, "job", nil, nil)
	blobs, among := map[string]model.Blob{}, []model.Hash{}
	for _, name := range []string{"spare", "needed", "pinned", "another's"} {
		blobs[name] = must(s.Put(strings.NewReader(name)))
		among = append(among, blobs[name].Hash)
	}
	check(t, s.db.Need(key, []model.Blob{blobs["needed"]}))
	defer s.Pin([]model.Blob{blobs["pinned"]})()
	s.SweepAmong(among[:3])
	for name, b := range blobs {
		if s.Has(b) == (name == "spare") {
			t.Errorf("the %s content is there: %v", name, s.Has(b))
		}
	}
}
