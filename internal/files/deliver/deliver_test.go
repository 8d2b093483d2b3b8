package deliver

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
	"github.com/lullpool/lull/internal/files/view"
)

func TestDeliver(t *testing.T) {
	long := strings.Repeat("n", manifest.MaxName)
	for name, c := range map[string]struct {
		before, meanwhile, changes, want tree
		only                             bool
		conflicts                        int
	}{
		"gzip": {before: tree{"x": "1"}, changes: tree{"x": "", "x.gz": "2"}, want: tree{"x.gz": "2"}},
		"odd names": {
			changes: tree{"-a b/é\xff": "1", "l": "-> /etc"}, want: tree{"-a b": "/", "-a b/é\xff": "1", "l": "-> /etc"},
		},
		"swaps": {
			before:  tree{"f": "1", "d/e/x": "2", "l": "-> d"},
			changes: tree{"f": "/", "f/s/y": "3", "d": "4", "l": "/", "l/z": "5"},
			want:    tree{"f": "/", "f/s": "/", "f/s/y": "3", "d": "4", "l": "/", "l/z": "5"},
		},
		"both changed": {
			before: tree{"x": "1", long: "1"}, meanwhile: tree{"x": "2", long: "2", "new": "2"}, changes: tree{"x": "3", long: "3", "new": "3"},
			want: tree{"x": "2", "x.lull-j1": "3", long: "2", long[8:] + ".lull-j1": "3", "new": "2", "new.lull-j1": "3"}, conflicts: 3,
		},
		"both changed alike": {before: tree{"x": "1"}, meanwhile: tree{"x": "2"}, changes: tree{"x": "2"}, want: tree{"x": "2"}},
		"deleted but changed": {
			before: tree{"x": "1", "d/old": "1"}, meanwhile: tree{"x": "2", "d/new": "2"}, changes: tree{"x": "", "d": ""},
			want: tree{"x": "2", "d": "/", "d/new": "2"}, conflicts: 2,
		},
		"ignored files outlive their directory": {
			before: tree{"d/.git/HEAD": "1", "d/x": "1"}, changes: tree{"d": ""}, want: tree{"d": "/", "d/.git": "/", "d/.git/HEAD": "1"}, conflicts: 1,
		},
		"a file over a directory with news": {
			before: tree{"d/old": "1"}, meanwhile: tree{"d/new": "2"}, changes: tree{"d": "3"},
			want: tree{"d": "/", "d/old": "1", "d/new": "2", "d.lull-j1": "3"}, conflicts: 1,
		},
		"files that the task never saw": {
			only: true, before: tree{"prog": "1", "same": "1", ".rc": "1", "unseen": "1"}, changes: tree{"prog": "2", "same": "1", ".rc": "2", "unseen": ""},
			want: tree{"prog": "1", "prog.lull-j1": "2", "same": "1", ".rc": "1", ".rc.lull-j1": "2", "unseen": "1"}, conflicts: 2,
		},
		"a directory over a link that the task never saw": {
			only: true, before: tree{"l": "-> d", "d": "/"}, changes: tree{"l": "/", "l/x": "1"},
			want: tree{"l": "-> d", "d": "/", "l.lull-j1": "/", "l.lull-j1/x": "1"}, conflicts: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := scratch(t)
			c.before.Write(t, dir)
			s := capture(t, view.Request{Dir: dir, Only: c.only})
			for userfs.FileClock() <= s.Since.UnixNano() {
				time.Sleep(time.Millisecond)
			}
			c.meanwhile.Write(t, dir)
			d := deliveryOf(s, c.changes)
			d.Sync = c.only
			if report := deliver(t, d); len(report.Conflicts) != c.conflicts {
				t.Errorf("report is %+v", report)
			}
			wantTree(t, dir, c.want)
		})
	}
}

func TestDeliverTimesAndModes(t *testing.T) {
	dir := scratch(t)
	tree{"touched": "1", "chmodded": "1"}.Write(t, dir)
	s := capture(t, view.Request{Dir: dir})
	was, _ := manifest.Lookup(s.Manifest)(dir + "/chmodded")
	d := deliveryOf(s, tree{"a.out": "1", "chmodded": "1", "touched": "1", "z.o": "1"})
	e := d.Changes.Entries
	e[0].MTime, e[0].Mode = 30, 0o6777
	e[1].MTime, e[1].Mode = was.MTime, 0o700
	e[2].MTime, e[3].MTime = 10, 20
	deliver(t, d)
	last := s.Since.UnixNano() - 1
	for _, name := range []string{"touched", "z.o", "a.out"} {
		st, _ := userfs.Lstat(dir + "/" + name)
		if st.MTime <= last || st.MTime > time.Now().UnixNano() {
			t.Errorf("%s has mtime %d, after %d", name, st.MTime, last)
		}
		last = st.MTime
	}
	if st, _ := userfs.Lstat(dir + "/a.out"); st.Mode&0o7777 != 0o777 {
		t.Errorf("a.out has mode %o", st.Mode)
	}
	if st, _ := userfs.Lstat(dir + "/chmodded"); st.Perm() != 0o700 || st.MTime != was.MTime {
		t.Errorf("chmodded is %+v", st)
	}
}

func TestPathsCannotLeaveTheirPlace(t *testing.T) {
	root := scratch(t)
	tree{"w/out": "-> ../victim", "w/state/key": "k", "w/x": "1", "victim/f": "1"}.Write(t, root)
	s := capture(t, view.Request{Dir: root + "/w"})
	before := readTree(t, root)
	for _, changes := range []tree{
		{"../x": "1"}, {"out/f": "2"}, {"out/new/f": "2"}, {"out/f": ""}, {"l": "-> ../victim", "l.x": "1", "l/f": "2"},
		{"state/key": "2"}, {"state": ""}, {".git/hooks/pre-commit": "2"}, {"nul\x00": "2"}, {manifest.TempPrefix + "0": "2"}, {strings.Repeat("d/", manifest.MaxDepth) + "f": "2"},
	} {
		changes["a/first"], changes["x"] = "1", ""
		d := deliveryOf(s, changes)
		d.Private = []string{root + "/w/state"}
		if _, err := Apply(d); !errors.Is(err, ErrRefused) {
			t.Errorf("%q gave %v", changes, err)
		}
		wantTree(t, root, before)
	}
	wantError(t, Check(s.Workspace, tree{"w2/x": "1"}.Changes(root)), "outside the project")
}

func TestSymlinkedWorkingDirectoryAndOutput(t *testing.T) {
	root := scratch(t)
	tree{"alias": "-> w", "w/out": "-> ../disk", "disk": "/"}.Write(t, root)
	s := capture(t, view.Request{Dir: root + "/alias", Out: []string{"out", "../new/deep"}})
	wantShipped(t, s, root, "alias", "w/out")
	d := deliveryOf(s, nil)
	d.Changes = tree{"w/a": "1", "disk/b": "2", "new/deep/c": "3"}.Changes(root)
	if report := deliver(t, d); report.Written != 3 {
		t.Fatalf("report is %+v", report)
	}
}

func TestTasksThatCollideAreAllKept(t *testing.T) {
	dir := scratch(t)
	s := capture(t, view.Request{Dir: dir})
	var wg sync.WaitGroup
	for task := range 8 {
		wg.Go(func() {
			if _, err := Apply(deliveryOf(s, tree{"result": fmt.Sprint(task)})); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if got := readTree(t, dir); len(got) != 8 {
		t.Fatalf("kept %q", got)
	}
}

func TestDeliveryResumesAfterACrash(t *testing.T) {
	dir := scratch(t)
	tree{"x": "old"}.Write(t, dir)
	d := deliveryOf(capture(t, view.Request{Dir: dir}), tree{"x": "whole"})
	check(t, os.WriteFile((&plan{Delivery: d}).tempName(dir+"/x"), []byte("wh"), 0o600))
	deliver(t, d)
	wantTree(t, dir, tree{"x": "whole"})
}

func drawTree(t *rapid.T, into tree, dir string, depth int) tree {
	for _, name := range []string{"a", "a.b", "c"} {
		content := rapid.SampledFrom([]string{"", "/", "/", "1", "2", "-> a", "-> .."}).Draw(t, dir+name)
		if content != "" {
			into[dir+name] = content
		}
		if content == "/" && depth > 0 {
			drawTree(t, into, dir+name+"/", depth-1)
		}
	}
	return into
}

// Whatever a task makes of a tree, packing and delivering it makes the same at home.
func TestAnyTreeComesHome(t *testing.T) {
	root, c := scratch(t), newCache(t)
	rapid.Check(t, func(t *rapid.T) {
		before, after := drawTree(t, tree{}, "", 2), drawTree(t, tree{}, "", 2)
		home, host := root+"/home", root+"/host"
		check(t, errors.Join(os.RemoveAll(home), os.RemoveAll(host), os.Mkdir(home, 0o755)))
		before.Write(t, home)
		after.Write(t, host)
		s := capture(t, view.Request{Dir: home})
		p := NewPacker(c, s.Manifest)
		for name := range before {
			if !strings.Contains(name, "/") { // as if it began with rm -r *
				check(t, p.Add(model.Entry{Path: home + "/" + name, Kind: model.Deleted}, nil))
			}
		}
		for _, e := range after.Changes(home).Entries {
			e.Content = model.Blob{}
			check(t, p.Add(e, func() (*os.File, error) { return os.Open(host + e.Path[len(home):]) }))
		}
		blob, _, release, err := p.Finish()
		check(t, err)
		defer release()
		d := deliveryOf(s, nil)
		d.Changes, err = c.Manifest(blob)
		check(t, err)
		d.Changes.Reach = model.FullReach // for links that lead out
		if report := deliver(t, d); len(report.Conflicts) > 0 {
			t.Fatalf("report is %+v", report)
		}
		wantTree(t, home, after)
		overlaid := tree{}
		for _, e := range manifest.Overlay(s.Manifest, d.Changes).Entries[1:] {
			overlaid[e.Path[len(home)+1:]] = map[model.Kind]string{model.File: string(e.Content.Data), model.Dir: "/", model.Symlink: "-> " + e.Target}[e.Kind]
		}
		if !maps.Equal(overlaid, after) {
			t.Fatalf("the overlay is %q", overlaid)
		}
	})
}

func TestCapturesAndDeliveriesShareADirectory(t *testing.T) {
	dir, c := scratch(t), view.NewCapturer(nil)
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			for i := range 25 {
				s, err := c.Capture(context.Background(), self(), view.Request{Dir: dir}, nil)
				if err != nil || len(s.Notices) > 0 || strings.Contains(fmt.Sprint(s.Manifest), manifest.TempPrefix) {
					t.Errorf("capture: %v, %+v", err, s)
					return
				}
				report, err := Apply(deliveryOf(s, tree{
					"obj": "/", fmt.Sprintf("obj/%d.%d", worker, i): "code", fmt.Sprintf("obj/%d.%d", worker, i-1): "",
				}))
				if err != nil || len(report.Conflicts) > 0 {
					t.Errorf("delivery: %v, %+v", err, report)
				}
			}
		})
	}
	wg.Wait()
	wantTree(t, dir+"/obj", tree{"0.24": "code", "1.24": "code", "2.24": "code", "3.24": "code"})
}

// What a home accepts from a host lies where the task may write.
func FuzzReturnedPaths(f *testing.F) {
	ws := model.Workspace{Dir: "/w", Returns: []string{"/w", "/out/x"}, Ignore: []string{".git", "*.o"}, Caches: []string{"/w/cache"}}
	for _, changes := range []tree{{"w/a": "1", "w/d": "/", "w/l": "-> ../x", "out/x/y": ""}, {"w/.git/config": "1"}, {"w2/a": "1"}, {"w/cache/a": "1"}} {
		data, err := manifest.Encode(changes.Changes(""))
		check(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := manifest.Decode(data)
		if err != nil || Check(ws, m) != nil {
			return
		}
		for _, e := range m.Entries {
			p := path.Clean(e.Path) + "/"
			inDir := strings.HasPrefix(p, "/w/") && !strings.Contains(p, "/.git/") && (e.Kind == model.Dir || !strings.HasPrefix(p, "/w/cache/"))
			if !inDir && !strings.HasPrefix(p, "/out/x/") || e.Mode&0o6000 != 0 {
				t.Errorf("accepted %+v", e)
			}
		}
	})
}

func TestAnOutputIsNoOlderThanAnAncestorsThatCameLate(t *testing.T) {
	dir := scratch(t)
	d := deliveryOf(capture(t, view.Request{Dir: dir}), tree{"first": "1"})
	deliver(t, d)
	began := time.Now().Add(-time.Hour)
	sources := NewSources(d.Changes, began)

	d = deliveryOf(capture(t, view.Request{Dir: dir}), tree{"second": "2"})
	d.Since, d.Ended = began, began.Add(time.Minute)
	d.Changes.Ran = model.Period{From: began.UnixNano(), To: d.Ended.UnixNano()}
	d.Changes.Entries[0].MTime = d.Changes.Ran.To
	d.Dates = sources.Dates(d.Actor, nil, []manifest.Opened{nil})[0]
	deliver(t, d)
	first, _ := userfs.Lstat(dir + "/first")
	if second, _ := userfs.Lstat(dir + "/second"); second.MTime < first.MTime {
		t.Errorf("the output is %v older than its source", time.Duration(first.MTime-second.MTime))
	}
}

func TestFilesAreDatedWhenTheTaskWroteThem(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		dir := scratch(t)
		d := deliveryOf(capture(t, view.Request{Dir: dir}), tree{"copied": "1", "early": "1", "late": "1"})
		began := time.Now().Add(-10 * time.Minute)
		onHost := func(after time.Duration) int64 { return began.Add(skew + after).UnixNano() }
		d.Since, d.Ended = began, began.Add(5*time.Minute)
		d.Changes.Ran = model.Period{From: onHost(0), To: onHost(5 * time.Minute)}
		e := d.Changes.Entries
		e[0].MTime, e[1].MTime, e[2].MTime = 1e18, onHost(time.Minute), onHost(4*time.Minute)
		encoded, err := manifest.Encode(d.Changes)
		if err == nil {
			d.Changes, err = manifest.Decode(encoded)
		}
		if err != nil {
			t.Fatal(err)
		}
		deliver(t, d)
		for name, want := range map[string]int64{"copied": 1e18, "early": began.Add(time.Minute).UnixNano(), "late": began.Add(4 * time.Minute).UnixNano()} {
			if st, _ := userfs.Lstat(dir + "/" + name); st.MTime != want {
				t.Errorf("with the host's clock off by %v, %s is dated %v, not %v", skew, name, time.Unix(0, st.MTime), time.Unix(0, want))
			}
		}
	}
}
