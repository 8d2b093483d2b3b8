//go:build linux

package test

import (
	"strings"
	"testing"
)

func TestMakeSeesAnEditMadeWhileABatchWaited(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("Makefile", "a.out b.out: %.out: %.in\n\tcp $< $@\nb.end: b.out\n\tcp $< $@\n")
	ada.sh("echo old | tee a.in >b.in").ok()
	first := ada.submit("--hold", "make", "a.out", "b.out")
	second := ada.submit("--after", first, "make", "b.end")
	ada.write("a.in", "new\n")
	ada.lull("start", first).exits(0)
	ada.lull("wait", second).exits(0)
	equal(t, "what the batch made", ada.read("a.out"), "old\n")
	contains(t, ada.sh("make a.out").ok(), "cp a.in a.out")
	ada.sh("make -q b.out").exits(0)

	t.Log("a source that is read on demand, and edited before the task uses it")
	ada.write("../c.in", "old\n")
	ada.write("s.sh", "cat ../c.in; "+untilTold+"; cp ../c.in c.out")
	job := ada.submit("sh", "s.sh")
	eventually(t, "the task has read it", func() bool { return ada.logs(job) == "old\n" })
	ada.write("../c.in", "new\n")
	ada.tell(job, 0)
	ada.lull("wait", job).exits(0)
	equal(t, "what the batch made", ada.read("c.out"), "old\n")
	ada.sh("test ../c.in -nt c.out").exits(0)
}

func TestRewritesAreToldFromAdditions(t *testing.T) {
	t.Parallel()
	origin, _ := newPair(t)
	// The lines are in a script, so that the command line gives nothing away.
	for name, c := range map[string]struct {
		given, script, flags string
		code                 int
		says, holds          string
		versions             int
	}{
		"rewritten alike":     {"1\n", "cat f; seq 3 >f", "", 0, "all the same", "1 2 3", 1},
		"replaced":            {"1\n", "seq 3 >g$LULL_TASK; mv g$LULL_TASK f", "", 0, "all the same", "1 2 3", 1},
		"rewritten, each its": {"1\n", "seq $((LULL_TASK+1)) >f", "", 0, "beside it", "1 2", 3},
		"added to":            {"0\n", "echo $LULL_TASK >>f", "", 0, "", "0 1 2 3", 1},
		"touched first":       {"1\n", "touch f; seq 2 >f", "", 1, "can't tell", "1 2 2 2", 1},
		"in a copy":           {"1\n", "seq 2 >f", "--only --in f", 1, "can't tell", "1 2 2 2", 1},
		"a new log":           {"", "echo hit >>f", "", 1, "those of 2 tasks are missing", "hit", 1},
		"a named log":         {"", "echo hit >>f", "--append f", 0, "", "hit hit hit", 1},
	} {
		t.Run(name, func(t *testing.T) {
			ada := origin.in(t)
			if c.given != "" {
				ada.write("f", c.given)
			}
			ada.write("s.sh", c.script)
			job := ada.submit(strings.Fields(c.flags + " --limit 1 --array 1-3 sh s.sh")...)
			contains(t, ada.lull("wait", job).exits(c.code).stderr, c.says)
			equal(t, "f", ada.sh("xargs <f").ok(), c.holds)
			equal(t, "files", len(strings.Fields(ada.list())), c.versions+1)
		})
	}

	t.Run("the command line tells", func(t *testing.T) {
		ada := origin.in(t)
		ada.sh("echo 1 | tee ids >log").ok()
		ada.batch("--only", "--in", "ids", "--array", "1-3", "-c", "seq 2 >ids; echo {} >>log; echo ok > new")
		equal(t, "files", ada.sh("sort ids log new | xargs").ok(), "1 1 1 2 2 3 ok")
	})

	t.Run("on a host without root", func(t *testing.T) {
		ada := newNode(t, "ada").ordinary().up("--lend", "always")
		ada.sh("echo 1 | tee ids >log; echo 'seq 2 >ids; echo $LULL_TASK >>log' >s.sh").ok()
		ada.batch("--array", "1-3", "sh", "s.sh")
		equal(t, "files", ada.sh("sort ids log | xargs").ok(), "1 1 1 2 2 3")
	})

	t.Run("runs", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("ids", "1\n")
		ada.write("s.sh", "seq 2 >ids; echo hit >>log; echo ready; read go")
		const meanwhile = "{ until grep -q ready ../said; do sleep 0.05; done; seq 2 >ids; echo hit >log; echo; } | lull run sh s.sh >../said"
		contains(t, ada.sh(": >../said; "+meanwhile).exits(125).stderr, "can't tell", "log.lull-")
		equal(t, "files", ada.sh("cat ids* log* | xargs").ok(), "1 2 hit hit")
	})
}

func TestFifosThatStayBehindAreNamed(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	const line = "mkfifo a b $(mktemp -u); echo 1 >f"
	said := ada.run("-c", line).exits(0).stderr
	contains(t, said, `/a" and 1 more, but fifos don't come back`)
	equal(t, "lines in "+said, strings.Count(said, "\n"), 1)
	equal(t, "files", ada.list(), "f")
	contains(t, ada.lull("logs", "--stderr", ada.batch("-c", line)).ok(), "fifos don't come back")
	equal(t, "about one that it removed", ada.run("-c", "mkfifo a; rm a").exits(0).stderr, "")
}
