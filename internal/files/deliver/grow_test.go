package deliver

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/manifest"
	"github.com/lullpool/lull/internal/files/userfs"
)

// growing returns a delivery to a project that has one file, and how a task would have seen that.
func growing(t *testing.T, text string) (Delivery, model.Growth) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	path := filepath.Join(dir, "project", "out")
	check(t, os.Mkdir(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
	st, err := userfs.Lstat(path)
	check(t, err)
	d := Delivery{Actor: self(), Workspace: model.Workspace{Dir: filepath.Dir(path), Returns: []string{filepath.Dir(path)}}}
	return d, model.Growth{Path: path, Mode: 0o644, Version: st.Version()}
}

func TestGrowAddsEachByteOnceAndReplacesOnlyWhatWasSeen(t *testing.T) {
	for name, c := range map[string]struct {
		there                         string
		appends, begun, unseen, again bool
		size                          int64
		want                          string // "" if it is refused
	}{
		"the version that was seen is emptied": {there: "old\n", want: "new\n"},
		"another version is not":               {there: "old\n", unseen: true},
		"the first addition is repeated":       {there: "new\n", unseen: true, again: true, want: "new\n"},
		"the same text of another task's":      {there: "new\n", unseen: true},
		"an addition":                          {there: "one\n", begun: true, size: 4, want: "one\nnew\n"},
		"one that was cut short":               {there: "one\nne", begun: true, size: 4, again: true, want: "one\nnew\n"},
		"one that never arrived":               {there: "one\n", begun: true, size: 4, again: true, want: "one\nnew\n"},
		"after the user's own":                 {there: "one\nmine\n", begun: true, size: 4, again: true},
		"shared, after the same text":          {there: "one\nnew\n", appends: true, begun: true, size: 4, want: "one\nnew\nnew\n"},
		"shared, and repeated":                 {there: "one\na\nnew\nb\n", appends: true, begun: true, size: 4, again: true, want: "one\na\nnew\nb\n"},
		"shared, but emptied since":            {there: "a\n", appends: true, begun: true, size: 4},
	} {
		d, g := growing(t, c.there)
		if g.Appends, g.Begun, g.Size = c.appends, c.begun, c.size; c.unseen {
			g.Version++
		}
		_, err := Grow(d, g, []byte("new\n"), c.again)
		got, _ := os.ReadFile(g.Path)
		if c.want == "" && (!errors.Is(err, ErrNotGrowing) || string(got) != c.there) || c.want != "" && (err != nil || string(got) != c.want) {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestOnlyAFileInReachGrows(t *testing.T) {
	d, g := growing(t, "")
	outside := filepath.Join(filepath.Dir(d.Workspace.Dir), "notes")
	check(t, os.WriteFile(outside, nil, 0o644))
	check(t, os.Symlink(outside, d.Workspace.Dir+"/link"))
	check(t, os.Symlink(filepath.Dir(outside), d.Workspace.Dir+"/above"))
	for _, path := range []string{outside, d.Workspace.Dir + "/../notes", d.Workspace.Dir + "/link", d.Workspace.Dir + "/above/notes", "out"} {
		g.Path, g.Appends = path, true
		_, err := Grow(d, g, []byte("new\n"), false)
		if got, _ := os.ReadFile(outside); err == nil || len(got) > 0 {
			t.Errorf("%s: %q, %v", path, got, err)
		}
	}
}

func TestAResultFinishesAFileThatHasGrown(t *testing.T) {
	for _, there := range []string{"one\n", "one\ntw", "one\ntwo\n"} { // the answer about "two" was lost
		d, g := growing(t, there)
		g.Begun, g.Size, g.Unsure, g.Rest = true, 4, 4, 6
		whole := model.Entry{Path: g.Path, Kind: model.File, Mode: 0o644, Content: manifest.InlineBlob([]byte("one\ntwo\nthree\n"))}
		for range 2 {
			r, parts, err := SettleGrown(d, Result{Changes: model.Manifest{Entries: []model.Entry{whole}}, Grown: []model.Growth{g}})
			got, _ := os.ReadFile(g.Path)
			if err != nil || string(got) != "one\ntwo\n" || len(r.Changes.Entries) != 0 || len(parts) != 1 || parts[0].From != 8 {
				t.Errorf("with %q: %q, %v, %v", there, got, parts, err)
			}
		}
	}
}
