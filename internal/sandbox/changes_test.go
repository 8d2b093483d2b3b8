//go:build linux

package sandbox

import (
	"os"
	"strings"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
)

func TestChangesAndCleanState(t *testing.T) {
	inputs := files{"./": "", "a": "A", "twin": "A", "empty": "", "link": "->a", "d/": "", "d/x": "X", "d/e/": "", "d/e/y": "Y", "../in": "I"}
	const look = `find . ../in -printf '%p %y %m %T@\n' | sort; cat a twin d/x d/e/y ../in; ls -A .. "${TMPDIR:-/tmp}"; stat -c %a .. "${TMPDIR:-/tmp}"`
	cases := []struct {
		script string
		want   files
	}{
		{script: "cat a d/x"},
		{script: "echo 1 > new", want: files{"new": "644 1"}},
		{script: `echo 2 > new; echo 3 > "d/é -\377"`, want: files{"new": "644 2", `d/é -\377`: "644 3"}},
		{script: "mkdir -p n/m; ln -s /etc/passwd n/l; mkfifo n/f", want: files{"n": "dir 755", "n/m": "dir 755", "n/l": "->/etc/passwd"}},
		{script: "printf B > a", want: files{"a": "644 B"}},
		{script: "echo B >> a; echo E > empty", want: files{"a": "644 AB", "empty": "644 E"}},
		{script: "rm a link; rm -r d", want: files{"a": "deleted", "link": "deleted", "d": "deleted"}},
		{script: "rm -r d; mkdir -p d/e; echo Z > d/z", want: files{"d/x": "deleted", "d/e/y": "deleted", "d/z": "644 Z"}},
		{script: "mv a b; mv d/x x; mv empty d/none", want: files{"a": "deleted", "b": "644 A", "d/x": "deleted", "x": "644 X", "empty": "deleted", "d/none": "644 "}},
		{script: "mv d r; rm r/x; chmod 600 r/e/y", want: files{"d": "deleted", "r": "dir 755", "r/e": "dir 755", "r/e/y": "600 Y"}},
		{script: "mkdir n; mv d n/r; mv n/r/x n/r/w", want: files{"d": "deleted", "n": "dir 755", "n/r": "dir 755", "n/r/w": "644 X", "n/r/e": "dir 755", "n/r/e/y": "644 Y"}},
		{script: "mv d/e e; rm -r d; mv e d", want: files{"d/x": "deleted", "d/e": "deleted", "d/y": "644 Y"}},
		{script: "chmod 755 a; chmod 700 d", want: files{"a": "755 A", "d": "dir 700"}},
		{script: "rm a; mkdir a; rm -r d; echo D > d; rm twin; mkfifo twin", want: files{"a": "dir 755", "d": "644 D", "twin": "deleted"}},
		{script: "mkdir n; echo S > n/s; chmod 0 n/s n .", want: files{".": "dir 0", "n": "dir 0", "n/s": "0 S"}},
		{script: "gzip a; gunzip -c a.gz > b; rm a.gz", want: files{"a": "deleted", "b": "644 A"}},
		{script: "mkdir build; echo 1 > build/x; echo 1 > d/x.log"},
		{script: `mv d/e "$HOME/r"`, want: files{"d/e": "deleted", "../r": "dir 755", "../r/y": "644 Y"}},
		{script: `mv a "${TMPDIR:-/tmp}/r"`, want: files{"a": "deleted", "../../../tmp/r": "644 A"}},
		{script: `mkdir "${TMPDIR:-/tmp}/t"; mv d/e "${TMPDIR:-/tmp}/t"`, want: files{"d/e": "deleted", "../../../tmp/t/e/y": "644 Y"}},
		{script: `mv d/x "${TMPDIR:-/tmp}/r"; echo N > d/x`, want: files{"d/x": "644 N", "../../../tmp/r": "644 X"}},
		{script: `cp d/x "${TMPDIR:-/tmp}/r"; echo N >> d/x`, want: files{"d/x": "644 XN"}},
		{script: "mv d/x x.log", want: files{"d/x": "deleted", "x.log": "644 X"}},
		{script: `rm a; printf J > "${TMPDIR:-/tmp}/junk"; printf J > junk.log`, want: files{"a": "deleted"}},
		{script: `echo 1 > "$HOME/s"; echo 1 > "${TMPDIR:-/tmp}/s"`, want: files{"../s": "644 1"}},
		{script: `cd; mkdir -p .cache/x go/pkg/mod .config/tool empty; echo 1 > .cache/x/y`, want: files{"../empty": "dir 755"}},
		{script: `chmod 700 "$HOME" "${TMPDIR:-/tmp}"`},
		{script: "echo 1 > ../in; mkdir ../../eve; echo 1 > ../../eve/x", want: files{"../in": "644 1", "../../eve": "dir 755", "../../eve/x": "644 1"}},
		{script: "rm -r ../../ada", want: files{".": "deleted", "../in": "deleted"}},
	}
	inTiers(t, func(t *testing.T, h *host) {
		spec := specAt(project)
		spec.Scratch = func(path string, dir bool) bool {
			return model.Within(path, project+"/build") || strings.HasSuffix(path, ".log")
		}
		c := h.claim(spec, inputs)
		clean := c.sh(look)
		if !strings.Contains(clean, "./d/e/y f 644 1600000000.0") || !strings.Contains(clean, "./d d 755 1600000000.0") {
			t.Fatalf("inputs lost their modes or times:\n%s", clean)
		}
		for _, tc := range cases {
			t.Log(tc.script)
			c.sh(tc.script)
			c.expectChanges(tc.want)
			c.expect(look, clean)
			c.expectChanges(nil)
		}
	})
}

func TestNewFilesNeedNoRemount(t *testing.T) {
	inTiers(t, func(t *testing.T, h *host) {
		c := h.claim(specAt(project), files{"./": "", "a": "A"})
		layer := c.layer
		for range 3 {
			c.sh("test ! -e out; test ! -e /tmp/t; echo 1 > out; mkdir /tmp/t")
		}
		if c.layer != layer {
			t.Error("the overlay was mounted again")
		}
	}, System, User)
}

func TestWritesAreFoundInDirectoriesWhoseListingsWereKept(t *testing.T) {
	inTiers(t, func(t *testing.T, h *host) {
		c := h.claim(specAt(project), files{"./": "", "d/": "", "d/x": "X"})
		c.sh("touch d/first")
		for _, tc := range []struct {
			script string
			want   files
		}{
			{"echo 1 > ../new", files{"../new": "644 1"}},
			{"echo 1 > new; touch -r d .", files{"new": "644 1"}},
			{"echo 1 > d/new", files{"d/new": "644 1"}},
			{"rm -r d; mkdir d", files{"d/x": "deleted"}},
		} {
			c.sh("test ! -e new; test ! -e ../new; test ! -e d/new; sleep 0.02") // in which the file clock ticks
			c.expectChanges(nil)
			if len(c.listings) == 0 {
				t.Fatal("no listing was kept")
			}
			c.sh(tc.script)
			c.expectChanges(tc.want)
		}
	}, System, User)
}

func TestWorkingDirectories(t *testing.T) {
	inTiers(t, func(t *testing.T, h *host) {
		for _, dir := range []string{"/", "/tmp", "/tmp/a b/c", home, "/opt/lull-project", "/usr/local/src/p", "/usr/local", "/etc", "/lib/p", "/srv/a,b:c"} {
			c := h.claim(specAt(dir), files{"in": "I"})
			for range 2 {
				c.sh("test ! -e out; cp in out; rm in; test -s /etc/passwd")
				c.expectChanges(files{"in": "deleted", "out": "644 I"})
			}
			if h.Info().Isolated {
				c.expect("pwd; whoami", dir+"\nada")
			}
			check(t, c.Close())
		}
	})
}

func TestInputsInSystemDirsAndOutPaths(t *testing.T) {
	inTiers(t, func(t *testing.T, h *host) {
		spec := specAt(project)
		spec.Workspace.Returns = []string{project, "/data/out/file", "/usr/local/results"}
		c := h.claim(spec, files{"/usr/local/lull-in": "I", "/opt/lull/lib/x": "X"})
		c.sh("cat /usr/local/lull-in /opt/lull/lib/x > /data/out/file; mkdir /usr/local/results; echo 1 > /data/out/other; ls /usr/local/bin /usr/share")
		c.expectChanges(files{"../../../data/out/file": "644 IX", "../../../usr/local/results": "dir 755", "../../../data/out/other": "644 1"})
		c.refuses("touch /usr/share/lull-test", "touch /usr/local/bin/lull-test")
	}, System, User)
}

func TestCopiedTrees(t *testing.T) {
	inTiers(t, func(t *testing.T, h *host) {
		h.stubs = false // as on an older kernel
		c := h.claim(specAt(project), files{"a": "A"})
		c.sh("mv a b")
		c.expectChanges(files{"a": "deleted", "b": "644 A"})
	}, System, User)
}

func TestTreesAreKeptAndBounded(t *testing.T) {
	inTiers(t, func(t *testing.T, h *host) {
		kept := func(tree *Tree) bool {
			again, ok := h.Tree(tree.key)
			if ok {
				again.Release()
			}
			return ok
		}
		spec := specAt(project)
		spec.Tree = h.tree(project, files{"a": "A"})
		check(t, os.Remove(h.Path(spec.Tree.Manifest().Entries[0].Content.Hash)))
		c := h.claim(spec, nil)
		spec.Tree.Release()

		var trees []*Tree
		for i := range maxTrees + 1 {
			trees = append(trees, h.tree(project, files{strings.Repeat("x", i+1): ""}))
			trees[i].Release()
		}
		if kept(trees[0]) || !kept(trees[maxTrees]) {
			t.Error("the least recently used tree should go first")
		}
		h.DropTrees(func(tree *Tree) bool { return tree == trees[5] })
		if kept(trees[maxTrees]) || !kept(trees[5]) || !kept(spec.Tree) {
			t.Error("DropTrees should keep just the spared and the pinned")
		}
		c.expect("cat a", "A")

		missing := model.Manifest{Entries: []model.Entry{{Path: "/a", Content: model.Blob{Size: 1}}}}
		if _, err := h.BuildTree(model.Hash{1}, missing, h); err == nil {
			t.Error("built a tree without its blob")
		}
	})
}
