//go:build linux

package test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestDeliveryKeepsAndMerges(t *testing.T) {
	t.Parallel()
	origin, _ := newPair(t)

	t.Run("a file that the task never saw stays", func(t *testing.T) {
		ada := origin.in(t)
		ada.sh("echo history >log; echo same >same; echo 'echo new >>log; echo same >same' >s.sh").ok()
		contains(t, ada.run("--only", "sh", "s.sh").exits(125).stderr, "log.lull-")
		equal(t, "files", ada.sh("cat log log.lull-* same*").ok(), "history\nnew\nsame")
	})

	t.Run("what the task can't see of a file stays", func(t *testing.T) {
		needRoot(t)
		ada := origin.in(t)
		ada.sh("echo 1 >f; chown 54321:54322 f; mkdir -m 3777 d; mkdir -m 1777 e").ok()
		attributes := unix.Setxattr(ada.path("f"), "user.tag", []byte("mine"), 0) == nil
		ada.run("-c", "echo 2 >f; touch d/x; chmod o-r d; mv e moved; mkdir -m 1770 new").ok()
		equal(t, "owner", ada.sh("stat -c %u:%g f; cat f").ok(), "54321:54322\n2")
		equal(t, "modes", ada.sh("stat -c %a d moved new").ok(), "3773\n1777\n1770")
		_, err := unix.Getxattr(ada.path("f"), "user.tag", nil)
		equal(t, "has its attribute", err == nil, attributes)
	})

	t.Run("each part is added once", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("log", "0\n")
		ada.write("same", "hit\n")
		job := ada.submit("--array", "1-30", "-c", "echo {} >>log; echo hit >>same; test {} -gt 3 -o $LULL_ATTEMPT = 2 || { echo failed >>log; exit 1; }")
		ada.lull("wait", job).exits(1)
		equal(t, "the failures' parts", strings.Count(ada.read("log"), "failed"), 3)
		ada.lull("retry", job).exits(0)
		equal(t, "notices", ada.lull("wait", job).exits(0).stderr, "")
		equal(t, "files", ada.list(), "log same")
		equal(t, "log", ada.sh("sort -n log").ok()+"\n", "0\n"+numbers(30))
		equal(t, "same", ada.read("same"), strings.Repeat("hit\n", 31))

		ada.sh("for i in 1 2 3 4; do lull run -c 'echo hit >>same' & done; wait").ok()
		equal(t, "after four runs at once", ada.read("same"), strings.Repeat("hit\n", 35))
	})

	t.Run("wait says how many wrote what can't be merged", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("empty", "")
		ada.write("db", "head\x00")
		for line, want := range map[string]string{
			"echo hit >empty": `9 tasks wrote "empty", all the same`, "echo {} >new": `9 tasks wrote "new", and the versions`, "printf 'head\\0row\\n' >db": `9 tasks wrote "db"`,
		} {
			notices := ada.lull("wait", ada.submit("--array", "1-9", "-c", line)).exits(0).stderr
			contains(t, notices, want)
			equal(t, "advises --append in "+notices, strings.Contains(notices, "--append"), !strings.HasSuffix(line, "db"))
			equal(t, "lines in "+notices, strings.Count(notices, "\n"), 1)
		}
		equal(t, "the binary file", ada.read("db"), "head\x00row\n")
		equal(t, "all versions", ada.sh("sort -n new*").ok()+"\n", numbers(9))
	})
}

func TestDependentSeesWhatTheUserHas(t *testing.T) {
	t.Parallel()
	origin, bob := newPair(t)
	const show = "grep -r . | sort"

	t.Run("submitted before and after", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("log", "head\n")
		ada.write("gone", "x\n")
		first := ada.submit("--hold", "--limit", "1", "--array", "1-3", "-c", "echo {} >f; echo {} >>log; rm gone")
		before := ada.submit("--after", first, "-c", show)
		ada.lull("start", first).exits(0)
		ada.lull("wait", before).exits(0)
		after := ada.batch("--after", first, "-c", show)
		has := ada.sh(show).ok() + "\n"
		contains(t, has, "f:1\n", "log:head\n", "log:3\n")
		equal(t, "the earlier saw", ada.logs(before), has)
		equal(t, "the later saw", ada.logs(after), has)
	})

	t.Run("edited since", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("show", show)
		ada.write(".private", "never sent\n")
		first := ada.submit("--only", "-c", "mkdir d; echo made | tee d/edited d/deleted d/kept >.priv$(echo ate)")
		ada.lull("wait", first).exits(1) // for the file that it never saw
		ada.sh("echo mine >d/edited; rm d/deleted .private.lull-*").ok()
		equal(t, "with the whole directory", ada.logs(ada.batch("--after", first, "-c", "grep -r . d | sort")), "d/edited:mine\nd/kept:made\n")
		equal(t, "with none of it", ada.logs(ada.batch("--after", first, "--only", "sh", "show")), "d/edited:mine\nd/kept:made\nshow:"+show+"\n")
	})

	t.Log("two ancestors, while the origin is away")
	ada := origin
	ada.write("log", "head\n")
	bob.up("--lend", "never")
	var jobs []string
	for _, name := range []string{"a", "b"} {
		jobs = append(jobs, ada.submit("--home", "bob", "--array", "1-8", "-c", fmt.Sprintf("echo %s{} | tee f{} >>log", name)))
	}
	last := ada.submit("--after", strings.Join(jobs, ","), "-c", "cat log f?; echo end >>log")
	ada.lull("down").ok()
	bob.up("--lend", "always").lull("wait", last).exits(0)
	ada.up()
	ada.lull("wait", last).exits(0)
	equal(t, "it saw", ada.logs(last), ada.sh("grep -v end log; cat f?").ok()+"\n")
	equal(t, "the log's lines", strings.Count(ada.read("log"), "\n"), 18)
}

func TestKilledDeliveryLeavesNoTemporaryFiles(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	temporary := func() []string {
		names, _ := filepath.Glob(ada.path(".lull-tmp-*"))
		return names
	}
	// The link's temporary name is there for as long as the large file is written, which a busy test may sleep through.
	for range 30 {
		run := ada.start("run", "--only", "-c", "ln -s x a; yes | head -c 48M >large")
		for len(temporary()) == 0 && !run.ended() {
			time.Sleep(time.Millisecond)
		}
		if run.ended() {
			ada.sh("rm -f a large").ok()
			continue
		}
		ada.kill()
		left := len(temporary())
		run.wait()
		ada.up()
		eventually(t, "the temporary files are gone", func() bool { return len(temporary()) == 0 })
		if left > 0 {
			return
		}
		ada.sh("rm -f a large").ok()
	}
	t.Fatal("no kill landed within a delivery")
}
