//go:build linux

package test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// untilTold is a task's wait for tell.
const untilTold = `until test -e "${TMPDIR:-/tmp}/told"; do sleep 0.05; done`

func (n *node) tell(job string, task int) {
	n.t.Helper()
	// The task may end, and take the command with it, before that has said how it went.
	n.lull("exec", job, "--task", fmt.Sprint(task), "sh", "-c", `touch "${TMPDIR:-/tmp}/told"`)
}

func TestExec(t *testing.T) {
	t.Parallel()
	for _, tier := range []string{"system", "user", "basic"} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			needRoot(t)
			ada, bob := newPoolFor(t, tier), newNode(t, "bob")
			if tier != "system" {
				bob.ordinary().configure(fmt.Sprintf("[lend]\nsandbox = %q\n", tier))
			}
			bob.join(ada)
			job := ada.submit("--array", "7-9", "--limit", "2", "-c", "echo task {} >mine{}; echo up; "+untilTold)
			eventually(t, "two tasks are up", func() bool { return ada.logs(job) == "up\nup\n" })

			ada.lull("exec", job, "true").fails(125, "2 running tasks", "--task 7")
			ada.lull("exec", job, "--task", "9", "true").fails(125, "task 9", "not running")
			ada.lull("exec", job, "--task", "1", "true").fails(125, "no task 1")
			ada.lull("exec", job).fails(125, "give a job and a command")
			ada.lull("exec", "nosuchjob", "true").fails(125, "no job")
			ada.lull("exec", job, "--task", "8", "nosuchprogram").fails(127, "command not found")
			seen := ada.sh("echo typed | lull exec " + job + ` --task 8 -- sh -c 'cat - mine*; echo $LULL_TASK >&2; echo x >left; sleep 600 & exit 3'`).exits(3)
			equal(t, "stdout", seen.stdout, "typed\ntask 8\n")
			equal(t, "stderr", seen.stderr, "8\n")
			equal(t, "much output", ada.sh("lull exec "+job+" --task 7 head -c 20000000 /dev/zero | wc -c").ok(), "20000000")

			term := ada.terminal()
			term.press("lull exec "+job+" --task 7 -t env PS1='in$((6*7))>' bash --norc\n", "in42>")
			term.press("stty size; cat mine7\n", "31 97", "task 7")
			term.press("exit 5\n", "<5>")

			dropped := ada.start("exec", job, "--task", "7", "env", "DROPPED=1", "sh", "-c", "echo here; exec sleep 600").await("here")
			equal(t, "commands", len(processesWith("DROPPED=1", ada.mark())), 1)
			must(t, dropped.command.Process.Kill())
			eventually(t, "the command goes with its client", func() bool { return len(processesWith("DROPPED=1", ada.mark())) == 0 })
			staying := ada.start("exec", job, "--task", "7", "sh", "-c", "echo here; sleep 600").await("here")
			ada.tell(job, 7)
			contains(t, staying.wait().exits(125).stderr, "the task has ended")
			ada.tell(job, 8)
			eventually(t, "the last is up", func() bool { return ada.logs(job) == "up\nup\nup\n" })
			ada.tell(job, 9)
			ada.lull("wait", job).ok()
			equal(t, "files", ada.list(), "left mine7 mine8 mine9")
			ada.lull("exec", job, "true").fails(125, "has ended")
			ada.leftNothing(bob)
		})
	}
}

func TestLookingAtRunningTasks(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	ada.write("all", "header\n")
	job := ada.submit("--home", "bob", "--array", "1-3", "-c", `echo {} >>all; echo first >out{}; printf 'one\ntwo of {}'; test {} != 1 || exit 1
		head -c 300000 /dev/urandom >large{}; x=$(head -c 20M /dev/zero | tr '\0' x); echo up >&2; `+untilTold)
	eventually(t, "two tasks are up", func() bool { return ada.logs("--stderr", job) == "up\nup\n" })
	equal(t, "labels", ada.logs("--label", "--state", "running", job), "2: one\n2: two of 2\n3: one\n3: two of 3\n")
	equal(t, "failed tasks", ada.logs("--state", "failed", job), "one\ntwo of 1")
	ada.lull("logs", "--state", "broken", job).fails(2, "choose queued")

	type using struct {
		CPU     float64 `json:"cpu_seconds"`
		Memory  int64   `json:"used_memory"`
		Started time.Time
	}
	now := func() using { return decode[[]using](ada.lull("tasks", "--json", "--state", "running", job))[0] }
	eventually(t, "a task shows what it uses", func() bool { u := now(); return u.CPU > 0 && u.Memory >= 20<<20 })
	if table := ada.lull("tasks", "--state", "running", job).ok(); !strings.Contains(table, " MiB ") {
		t.Errorf("no memory in %s", table)
	}

	copied := func() string {
		ada.lull("fetch", job, "--to", "../copy").ok()
		return ada.sh("cd ../copy; echo *; sort all; cat out2; cat large* | wc -c").ok()
	}
	const files = "all large2 large3 out1 out2 out3\n1\n2\n3\nheader\n"
	equal(t, "the copy", copied(), files+"first\n600000")
	ada.lull("exec", job, "--task", "2", "sh", "-c", "echo second >out2").ok()
	equal(t, "the next copy", copied(), files+"second\n600000")
	equal(t, "the user's own files", ada.list(), "all out1")

	bob.lull("pause").ok()
	other := ada.submit("--hold", "true")
	ada.lull("exec", other, "true").fails(125, "no task", "is running")
	ada.lull("exec", job, "--task", "2", "true").fails(125, "frozen")
}

func TestHold(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	// The first two end at once, so that hosts are sent tasks ahead.
	job := ada.submit("--array", "1-12", "-c", "test {} -le 2 || { echo up; "+untilTold+"; }")
	eventually(t, "two tasks are up", func() bool { return ada.logs(job) == "up\nup\n" })
	contains(t, ada.lull("hold", job).exits(0).stderr, "starts no task until")
	before, running := ada.status(job).Counts, decode[[]taskStatus](ada.lull("tasks", "--json", "--state", "running", job))
	ada.tell(job, running[0].Index)
	ada.batch("true") // which has the free slot, and leaves it free again

	eventually(t, "the other has run for a while", func() bool { return time.Since(running[1].Started) > 2*time.Second })
	ada.lull("down", "--keep-jobs").ok()
	ada.up()
	ada.awaitRunning(job, 1)
	equal(t, "its start stays after the home's restart", ada.tasks(job)[running[1].Index-1].Started.Sub(running[1].Started).Abs() < time.Second, true)
	ada.tell(job, running[1].Index)
	ada.awaitCounts(job, "both have ended", func(c counts) bool { return c.Succeeded == before.Succeeded+2 })
	ada.batch("true")
	equal(t, "counts", ada.status(job).Counts, counts{Succeeded: before.Succeeded + 2, Queued: before.Queued})
	contains(t, ada.lull("why", job).ok(), "lull start")
	contains(t, ada.lull("jobs").ok(), " held ")

	ada.lull("start", job).ok()
	eventually(t, "two more are up", func() bool { return strings.Count(ada.logs(job), "up") == 4 })
	ada.lull("cancel", job).ok()
	ada.lull("hold", job).fails(1, "has ended")
}

func TestUsage(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "bob")
	cy := newNode(t, "cy").joinAsStranger(ada)
	type used struct {
		User, Host string
		Tasks      int
		CPU        float64 `json:"cpu_seconds"`
	}
	sums := func(flags ...string) (text string) {
		for _, u := range decode[[]used](hosts[0].lull(append([]string{"usage", "--json"}, flags...)...)) {
			text += fmt.Sprintln(strings.HasSuffix(u.User, "@cy"), u.Host, u.Tasks, u.CPU > 0)
		}
		return text
	}
	ada.batch("--on", "bob", "--array", "1-5", "awk", "BEGIN { while (i++ < 50000); }")
	ada.run("--on", "cy", "awk", "BEGIN { while (i++ < 50000); }").ok()
	cy.run("--on", "bob", "awk", "BEGIN { while (i++ < 50000); }").ok()
	all := sums()
	contains(t, all, "false bob 5 true\n", "false cy 1 true\n", "true bob 1 true\n")
	contains(t, strings.Join(strings.Fields(ada.lull("usage").ok()), " "), "(all) bob 6", "(all) (all) 7")
	eventually(t, "it is all over a second ago", func() bool { return sums("--since", "1s") == "" })
	cy.lull("down").ok()
	contains(t, ada.lull("usage").exits(0).stderr, "lacks", "cy")
	hosts[0].sees(cy.up(), "available")
	equal(t, "after a restart", sums("--since", "1h"), all)
	ada.lull("usage", "--since", "yesterday").fails(2, "--since")
}
