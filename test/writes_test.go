//go:build linux

package test

import (
	"fmt"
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
	contains(t, ada.lull("wait", job).exits(0).stderr, `c.in" changed while the job ran with its old version`)
	equal(t, "what the batch made", ada.read("c.out"), "old\n")
	ada.sh("test ../c.in -nt c.out").exits(0)
}

func TestMakeRebuildsWhatWasBuiltWhileABatchRan(t *testing.T) {
	t.Parallel()
	origin, _ := newPair(t)
	origin.needView()
	// Each task has written its output by the time the user builds sum from the outputs so far.
	for name, c := range map[string]struct{ before, meanwhile string }{
		"a new file":               {"echo old >b.out", ":"},
		"one that the batch has":   {"echo old | tee b.out >sum", "touch a.out"},
		"after an unrelated edit":  {"echo old >b.out; : >plot.sh", "echo : >plot.sh"},
		"before the output is due": {"echo old >sum", "touch a.out"},
	} {
		t.Run(name, func(t *testing.T) {
			ada := origin.in(t)
			ada.write("Makefile", "sum: $(wildcard *.out)\n\tcat $^ >$@\n")
			ada.sh("echo first >a.out; echo new >b.in; " + c.before + "; touch -d '1 hour ago' *").ok()
			job := ada.submit("-c", "cat b.in >b.out; echo written; "+untilTold)
			eventually(t, "the task has written", func() bool { return ada.logs(job) == "written\n" })
			ada.sh(c.meanwhile + "; make").ok()
			ada.tell(job, 0)
			equal(t, "what wait says", ada.lull("wait", job).exits(0).stderr, "")
			equal(t, "after the next make", ada.sh("make -s; cat sum").ok(), "first\nnew")
		})
	}

	t.Run("an edit of the makefile still counts", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("Makefile", "out: Makefile\n\tlull submit --hold -c 'echo old >out'\n")
		job := ada.sh("make -s").ok()
		ada.write("Makefile", "out: Makefile\n\techo new >out\n")
		ada.lull("start", job).exits(0)
		ada.lull("wait", job).exits(0)
		equal(t, "after the next make", ada.sh("make -s; cat out").ok(), "new")
	})
}

func TestRewritesAreToldFromAdditions(t *testing.T) {
	t.Parallel()
	origin, _ := newPair(t)
	basic := newNode(t, "di").ordinary().configure("[lend]\nsandbox = \"basic\"\n").up("--lend", "always")
	hosts := map[string]struct {
		origin *node
		flags  string
	}{
		"on demand":    {origin, ""},
		"in a copy":    {origin, "--only --in ."},
		"without root": {newNode(t, "cy").ordinary().up("--lend", "always"), ""},
		"basic":        {basic, ""},
	}
	const absent = "-"
	// The lines are in a script, so that the command line gives nothing away.
	for name, c := range map[string]struct {
		given, script, flags string
		says, holds          string
		versions             int
	}{
		"rewritten alike":       {"1\n", "cat f; seq 3 >f", "", "all the same", "1 2 3", 1},
		"replaced":              {"1\n", "seq 3 >g$LULL_TASK; mv g$LULL_TASK f", "", "all the same", "1 2 3", 1},
		"rewritten, each its":   {"1\n", "seq $((LULL_TASK+1)) >f", "", "beside it", "1 2", 3},
		"touched and rewritten": {"1\n", "touch f; seq 2 >f", "", "all the same", "1 2", 1},
		"added and rewritten":   {"1\n", "echo 9 >>f; seq 2 >f", "", "all the same", "1 2", 1},
		"added and sorted":      {"1\n", "echo 2 >>f; sort -o f f", "", "all the same", "1 2", 1},
		"added and replaced":    {"1\n", "echo 9 >>f; seq 2 >>g; mv g f", "", "all the same", "1 2", 1},
		"rewritten and added":   {"1\n", "echo 1 >f; echo 2 >>f", "", "all the same", "1 2", 1},
		"removed and added":     {"1\n", "rm f; seq 2 >>f", "", "all the same", "1 2", 1},
		"new, and rewritten":    {absent, "echo 9 >>f; echo 1 >f", "", "all the same", "1", 1},
		"new, emptied, added":   {absent, ": >f; echo 1 >>f", "", "all the same", "1", 1},
		"added to":              {"0\n", "echo $LULL_TASK >>f", "", "", "0 1 2 3", 1},
		"touched and added to":  {"0\n", "touch f; echo hit >>f; touch f", "", "", "0 hit hit hit", 1},
		"added by seeking":      {"0\n", "exec 3<>f; read -r first <&3; echo hit >&3", "", "", "0 hit hit hit", 1},
		"rewritten in place":    {"1\n", "exec 3<>f; echo 1 >&3; truncate -s 2 f; echo 2 >&3", "", "all the same", "1 2", 1},
		"a new log":             {absent, "echo hit >>f", "", "", "hit hit hit", 1},
		"an empty log":          {"", "echo hit | tee -a $PWD/f", "", "", "hit hit hit", 1},
		"a locked log":          {absent, "flock f sh -c 'echo hit >>f'", "", "", "hit hit hit", 1},
		"through a link":        {absent, "mkdir d; ln -s ../f d/l; echo a >>d/l; cd d; echo b >>../f; rm -r ../d", "", "", "a b a b a b", 1},
		"a named log":           {absent, "echo hit >>f", "--append f", "", "hit hit hit", 1},
	} {
		for where, host := range hosts {
			t.Run(name+" "+where, func(t *testing.T) {
				ada := host.origin.in(t)
				if c.given != absent {
					ada.write("f", c.given)
				}
				ada.write("s.sh", c.script)
				job := ada.submit(strings.Fields(host.flags + " " + c.flags + " --limit 1 --array 1-3 sh s.sh")...)
				said := ada.lull("wait", job).exits(0).stderr
				contains(t, said, c.says)
				equal(t, "names the file in "+said, strings.Contains(said, `"f"`), c.says != "")
				equal(t, "f", ada.sh("xargs <f").ok(), c.holds)
				equal(t, "files", len(strings.Fields(ada.list())), c.versions+1)
			})
		}
	}

	t.Run("two batches and a new log", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("s.sh", "mkdir -p logs; umask 027; echo hit >>logs/f")
		first, second := ada.submit("--hold", "sh", "s.sh"), ada.submit("--hold", "sh", "s.sh")
		last := ada.submit("--after", first+","+second, "cat", "logs/f")
		ada.lull("start", first, second).exits(0)
		ada.lull("wait", first, second, last).exits(0)
		equal(t, "the log", ada.sh("stat -c %a logs/*; cat logs/*").ok(), "640\nhit\nhit")
		equal(t, "what a dependent saw", ada.logs(last), "hit\nhit\n")
	})

	t.Run("a retry takes its failure's lines out of a new log", func(t *testing.T) {
		ada := origin.in(t)
		job := ada.submit("--array", "1-3", "-c", "echo {} >>log; test {} != 2 -o $LULL_ATTEMPT = 2 || { echo failed | tee -a log >>errors; exit 1; }")
		ada.lull("wait", job).exits(1)
		ada.lull("retry", "--wait", job).exits(0)
		equal(t, "files", ada.list(), "log")
		equal(t, "the log", ada.sh("sort log").ok(), "1\n2\n3")
	})

	t.Run("binary parts", func(t *testing.T) {
		ada := origin.in(t)
		ada.sh("echo head | gzip >old.gz").ok()
		ada.write("s.sh", "echo hit | gzip | tee -a new.gz >>old.gz")
		equal(t, "notices", ada.lull("wait", ada.submit("--array", "1-3", "sh", "s.sh")).exits(0).stderr, "")
		equal(t, "what they hold", ada.sh("zcat old* new* | xargs").ok(), "head hit hit hit hit hit hit")
		ada.sh("for i in 1 2 3; do lull run sh s.sh & done; wait").ok()
		equal(t, "after three runs at once", ada.sh("zcat new* | wc -l").ok(), "6")
	})

	t.Run("a retry takes out a binary part, or says that it can't", func(t *testing.T) {
		ada := origin.in(t)
		const failsOnce = "; test {} != 2 -o $LULL_ATTEMPT = 2"
		job := ada.submit("--limit", "1", "--array", "1-3", "-c", `printf '\000{}\n\0' >>f; printf '\000{}\n' >>g; printf '\0' >>h`+failsOnce)
		ada.lull("wait", job).exits(1)
		ada.lull("retry", "--wait", job).exits(0)
		equal(t, "the files", ada.read("f")+ada.read("g")+ada.read("h"), "\x001\n\x00\x003\n\x00\x002\n\x00"+"\x001\n\x003\n\x002\n"+"\x00\x00\x00")

		// The failure's bytes also lie across the end of the first record.
		job = ada.submit("--limit", "1", "--array", "1-2", "-c", `if test {} = 1; then printf 'a\0b\0c'; else printf '\0b'; fi >>records`+failsOnce)
		ada.lull("wait", job).exits(1)
		contains(t, ada.lull("retry", "--wait", job).exits(1).stderr, "still has what a failed task added")
		equal(t, "the records", ada.read("records"), "a\x00b\x00c\x00b\x00b")
	})

	t.Run("a binary file that is written in place is not merged", func(t *testing.T) {
		ada := origin.in(t)
		said := ada.lull("wait", ada.submit("--array", "1-3", "-c", `: >>db; printf 'page\000{}' 1<>db`)).exits(0).stderr
		contains(t, said, `3 tasks wrote "db", and the versions`)
		equal(t, "their sizes", ada.sh("stat -c %s db* | xargs").ok(), "6 6 6")

		ada.write("f", "\x00\n")
		ada.write("s.sh", "exec 3<>f; cat <&3 >/dev/null; echo hit >&3")
		first, second := ada.submit("--hold", "sh", "s.sh"), ada.submit("--hold", "sh", "s.sh")
		ada.lull("start", first).exits(0)
		ada.lull("wait", first).exits(0)
		ada.lull("start", second).exits(0)
		contains(t, ada.lull("wait", second).exits(1).stderr, "can't tell", "--append")
	})

	t.Run("across a checkpoint", func(t *testing.T) {
		ada := origin.in(t)
		ada.batch("--array", "1-2", "--checkpoint", "saved", "-c",
			"echo hit >>log; test -e saved && { rm saved; seq 2 >ids; exit; }; echo hit >>first; echo 1 >>ids; echo >saved; exit 85")
		equal(t, "files", ada.sh("cat first* ids* log* | xargs").ok(), "hit hit 1 2 hit hit hit hit")
	})

	t.Run("a log that the batch never saw stays", func(t *testing.T) {
		ada := origin.in(t)
		ada.sh("echo mine >log; echo 'echo hit >>log' >s.sh").ok()
		ada.lull("submit", "--wait", "--only", "sh", "s.sh").fails(1, "never saw")
		equal(t, "files", ada.sh("cat log log.lull-*").ok(), "mine\nhit")
	})

	t.Run("a new log is dated as any output", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("in", "old\n")
		job := ada.submit("--hold", "-c", "cat in >>out")
		ada.write("in", "new\n")
		ada.lull("start", job).exits(0)
		ada.lull("wait", job).exits(0)
		ada.sh("grep old out && test in -nt out").exits(0)
	})

	t.Run("a host that can't watch a task says so", func(t *testing.T) {
		ada := basic.in(t)
		// Only root may look into a program that its user can't read.
		ada.write("s.sh", "install -m 111 /bin/sh $TMPDIR/sh; $TMPDIR/sh -c 'echo hit >>f'")
		contains(t, ada.lull("submit", "--wait", "--array", "1-3", "sh", "s.sh").exits(1).stderr, "can't tell", "--append f")
		ada.sh("rm f").ok()
		ada.batch("--append", "f", "--array", "1-3", "sh", "s.sh")
		equal(t, "f", ada.read("f"), "hit\nhit\nhit\n")
	})

	t.Run("runs", func(t *testing.T) {
		ada := origin.in(t)
		ada.write("ids", "1\n")
		ada.write("s.sh", "seq 2 >ids; echo hit >>log; echo ready; read go")
		const meanwhile = "{ until grep -q ready ../said; do sleep 0.05; done; seq 2 >ids; echo hit >log; echo; } | lull run sh s.sh >../said"
		ada.sh(": >../said; " + meanwhile).ok()
		equal(t, "files", ada.list(), "ids log s.sh")
		equal(t, "what they hold", ada.sh("cat ids log | xargs").ok(), "1 2 hit hit")
	})
}

// A Python executor's worker asks this between calls.
func TestARunLearnsThatItsCopyIsOutdated(t *testing.T) {
	t.Parallel()
	basic := newNode(t, "di").ordinary().configure("[lend]\nsandbox = \"basic\"\n").up("--lend", "always")
	ada, _ := newPair(t)
	for origin, flags := range map[*node]string{ada: "--only --in d", basic: "--in d"} {
		origin.write("d/f", "old")
		const ask = `while read -r turn; do printf . >$LULL_CONTROL-renew; echo "$turn: $(head -c 1 $LULL_CONTROL-renewed)"; done`
		run := origin.start(append(strings.Fields("run "+flags), "-c", ask)...)
		fmt.Fprintln(run.stdin, "before")
		run.await("before: y")
		origin.write("d/f", "new")
		fmt.Fprintln(run.stdin, "after")
		run.await("after: n").finish().ok()
	}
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
