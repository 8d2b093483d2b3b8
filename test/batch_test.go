//go:build linux

package test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

type jobStatus struct {
	ID, Name, State, Reason, Home, Trouble string
	Copies                                 int
	Uncopied                               string
	Counts                                 counts
	Delivered                              bool
}

type counts struct{ Queued, Running, Succeeded, Failed, Cancelled int }

type taskStatus struct {
	Index, Attempts           int
	Item, State, Node, Ending string
	Reason                    string
	ExitCode                  *int `json:"exit_code"`
	Started, Ended            time.Time
	CPU                       float64 `json:"cpu_seconds"`
	PeakMemory                int64   `json:"peak_memory"`
}

// submit returns the new job's ID.
func (n *node) submit(args ...string) string {
	n.t.Helper()
	return n.lull(append([]string{"submit"}, args...)...).ok()
}

// batch runs a job to its successful end, and returns its ID.
func (n *node) batch(args ...string) string {
	n.t.Helper()
	return n.submit(append([]string{"--wait"}, args...)...)
}

func (n *node) logs(args ...string) string {
	n.t.Helper()
	return n.lull(append([]string{"logs"}, args...)...).exits(0).stdout
}

func (n *node) status(job string) jobStatus {
	n.t.Helper()
	return decode[jobStatus](n.lull("status", "--json", job))
}

func (n *node) tasks(job string) []taskStatus {
	n.t.Helper()
	return decode[[]taskStatus](n.lull("tasks", "--json", job))
}

func (n *node) awaitCounts(job, what string, holds func(counts) bool) {
	n.t.Helper()
	eventually(n.t, what, func() bool { return holds(n.status(job).Counts) })
}

func (n *node) awaitRunning(job string, tasks int) {
	n.t.Helper()
	n.awaitCounts(job, fmt.Sprint(tasks, " tasks run"), func(c counts) bool { return c.Running == tasks })
}

// numbers returns the lines from 1 to last.
func numbers(last int) string {
	var b strings.Builder
	for i := 1; i <= last; i++ {
		fmt.Fprintln(&b, i)
	}
	return b.String()
}

// inOrder sorts lines of numbers.
func inOrder(text string) string {
	lines := strings.Fields(text)
	slices.SortFunc(lines, func(a, b string) int {
		x, _ := strconv.Atoi(a)
		y, _ := strconv.Atoi(b)
		return x - y
	})
	return strings.Join(lines, "\n") + "\n"
}

func TestBatchArrays(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t, "bob", "cy")
	job := ada.batch("--name", "sweep", "--array", "1-200", "-c", "echo {}; echo e$LULL_TASK >&2; echo $(({} * 2)) >out{}")
	equal(t, "logs", ada.logs(job), numbers(200))
	equal(t, "one task's stderr", ada.logs("--task", "17", "--stderr", "sweep"), "e17\n")
	equal(t, "output", ada.read("out200"), "400\n")
	equal(t, "counts", ada.status(job[:5]).Counts, counts{Succeeded: 200})
	last := ada.tasks(job)[199]
	if last.Index != 200 || last.Attempts != 1 || *last.ExitCode != 0 || last.Ending != "exited" || last.Node == "" ||
		last.PeakMemory == 0 || !last.Ended.After(last.Started) {
		t.Errorf("the last task: %+v", last)
	}
	equal(t, "jobs", decode[[]jobStatus](ada.lull("jobs", "--json"))[0], ada.status(job))

	equal(t, "steps and widths", ada.logs(ada.batch("--array", "008-20:6,3", "echo", "f{}")), "f3\nf008\nf014\nf020\n")
	ada.lull("logs", "--task", "201", job).fails(1, "no task 201", "1 to 200")
}

func TestBatchItemsStayOneArgument(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	items := []string{"two words", "it's", `"quoted"`, "$(touch pwned)", "a;b|c", "-n", "*", "{}", "café", "tab\tbed", "\xe9t\xe9", `back\slash`}
	ada.write("list", strings.Join(items, "\n")+"\n")
	want := "[" + strings.Join(items, "]\n[") + "]\n"
	for _, command := range [][]string{
		{"printf", `[%s]\n`, "{}"}, {"printf", `[%s]\n`},
		{"-c", `printf '[%s]\n' {}`}, {"-c", `printf '%s\n' "[{}]"`}, {"-c", `printf '%s\n' '[{}]'`},
	} {
		equal(t, fmt.Sprint(command), ada.logs(ada.batch(append([]string{"--each-line", "list"}, command...)...)), want)
	}
	equal(t, "files", ada.list(), "list")

	ada.write("saved", "\ufeffecho one | tr o 0\r\n\r\n  \r\necho two")
	equal(t, "shell lines", ada.logs(ada.batch("--each-line", "saved")), "0ne\ntwo\n")

	ada.write("padded", "one\n\ntwo \n")
	contains(t, ada.lull("submit", "--each-line", "padded", "echo").exits(0).stderr, "spaces around a line of the list are part of its item, first in line 3")

	ada.sh(`mkdir ../data; echo a >"../data/x y.txt"; echo b >../data/z.txt; echo c >../data/.hidden.txt`).ok()
	equal(t, "files outside", ada.logs(ada.batch("--each-file", "../data/*.txt", "cat")), "a\nb\n")
}

func TestBatchBadInputIsRefusedAtOnce(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.write("a.txt", "\n")
	ada.write("b.txt", "")
	ada.lull("submit", "--array", "9-1", "true").fails(2, "reversed", "1-9")
	ada.lull("submit", "--array", "1-10000001", "true").fails(2, "10 million")
	ada.lull("submit", "--array", "1-2").fails(2, "no command")
	ada.lull("submit", "--each-file", "*.tif", "true").fails(1, "*.tif", "matches nothing")
	ada.lull("submit", "--each-file", "a.txt", "b.txt", "--", "wc").fails(2, "quotes")
	ada.lull("submit", "--each-line", "a.txt", "true").fails(1, "a.txt", "blank")
	ada.lull("submit", "--after", "nosuch", "true").fails(1, "--after", "nosuch")
	ada.lull("submit", "--home", "nosuch", "true").fails(1, "nosuch", "ada, bob")
	ada.lull("submit", "--in", "missing", "true").fails(1, "missing")
	ada.lull("wait", "nosuch").fails(1, "nosuch", "lull jobs")
	equal(t, "jobs", ada.lull("jobs", "--json").ok(), "[]")
}

func TestBatchInputsAreCapturedAndOutputsChain(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	bob.up("--lend", "never")
	ada.write("input", "early\n")
	ada.write("all", "head\n")
	build := ada.submit("-c", `printf '#!/bin/sh\ncat input all' >prog; chmod +x prog`)
	parts := ada.submit("--after", build, "--array", "1-3%1", "--append", "all", "-c", "echo {} >>all")
	last := ada.submit("--after", parts, "./prog")
	ada.write("input", "late\n")
	contains(t, ada.lull("why", last).ok(), "waits for job "+parts)
	ada.lull("rm", build).fails(1, "hasn't ended")
	bob.up("--lend", "always")
	ada.lull("wait", last, parts).ok()
	equal(t, "what the last saw", ada.logs(last), "early\nhead\n1\n2\n3\n")
	equal(t, "at home", ada.read("all")+ada.read("input"), "head\n1\n2\n3\nlate\n")
}

func TestBatchCollisionsKeepBothAndSuggestAppend(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	r := ada.lull("submit", "--wait", "--array", "1-3", "-c", "echo {} >results").exits(0)
	contains(t, r.stderr, "--append results")
	equal(t, "all versions", ada.sh("sort results*").ok(), "1\n2\n3")
}

func TestBatchFailuresAndRetry(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	job := ada.submit("--array", "1-6", "--append", "done", "--finally", "echo $LULL_AFTER_STATE $(wc -l <done) >summary",
		"-c", "echo {} >>done; echo try $LULL_ATTEMPT >out{}; test {} -gt 2 -o $LULL_ATTEMPT = 2")
	child := ada.submit("--after", job, "true")
	grandchild := ada.submit("--after", child, "cat", "out1")
	contains(t, ada.lull("wait", job).exits(1).stderr, "4 succeeded, 2 failed", "lull retry")
	contains(t, ada.lull("wait", grandchild).exits(1).stderr, "cancelled", child)
	equal(t, "summary", ada.read("summary"), "failed 4\n")
	equal(t, "a failure's file", ada.read("out1"), "try 1\n")
	ada.lull("retry", child).fails(1, "lull retry "+job)

	ada.lull("retry", job).exits(0)
	equal(t, "notices", ada.lull("wait", job, grandchild).exits(0).stderr, "")
	for _, task := range ada.tasks(job) {
		equal(t, fmt.Sprint("attempts of ", task.Index), task.Attempts > 1, task.Index <= 2)
	}
	equal(t, "appended", inOrder(ada.read("done")), numbers(6))
	equal(t, "files", ada.read("out1")+ada.read("summary"), "try 2\nsucceeded 6\n")
	equal(t, "the grandchild saw", ada.logs(grandchild), "try 2\n")
}

func TestBatchLimitsOnFailuresAndTime(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	job := ada.submit("--array", "1-100000", "--max-failures", "3", "false")
	contains(t, ada.lull("wait", job).exits(1).stderr, "stopped after 3 failed tasks")
	equal(t, "counts", ada.status(job).Counts, counts{Failed: 3, Cancelled: 99997})

	job = ada.submit("--time", "0.2s", "sleep", "1000")
	ada.lull("wait", job).exits(1)
	equal(t, "ending", ada.tasks(job)[0].Ending, "timed out")
}

func TestBatchRetriesGoToAnotherHost(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t, "bob", "cy")
	job := ada.batch("--array", "1-40", "--retries", "1", "-c", "test $LULL_NODE = cy")
	for _, task := range ada.tasks(job) {
		equal(t, "host", task.Node, "cy")
	}
}

func TestBatchCancelWhyAndLiveLogs(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	job := ada.submit("--array", "1-9", "-c", "echo start {}; exec sleep 1000")
	contains(t, ada.lull("why", job).ok(), "ada lends nothing", "lull invite")
	newNode(t, "bob").join(ada, "--cpus", "1")
	newNode(t, "cy").join(ada, "--cpus", "1")
	ada.awaitRunning(job, 2)
	eventually(t, "why groups the hosts", func() bool { return strings.Contains(ada.lull("why", job).ok(), "each of bob, cy has no room") })
	follow := ada.start("logs", "--follow", job).await("start 1")
	eventually(t, "both have written", func() bool { return ada.logs(job) == "start 1\nstart 2\n" })

	ada.lull("cancel", job).ok()
	equal(t, "counts", ada.status(job).Counts, counts{Cancelled: 9})
	equal(t, "logs of cancelled tasks", ada.logs(job), "start 1\nstart 2\n")
	contains(t, follow.wait().ok(), "start 1")
	ada.awaitNoGuests()
	ada.lull("wait", job).fails(1, "cancelled")
}

func TestBatchesShareAHostAtTaskBoundaries(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	bob := newNode(t, "bob").join(ada, "--cpus", "1")
	long := ada.submit("--array", "1-1000000", "sleep", "0.05")
	ada.awaitRunning(long, 1)
	bob.batch("--array", "1-3", "true")
	ada.batch("--array", "1-3", "--priority", "1", "true")
	ada.run("true").ok()
	equal(t, "the long job", ada.status(long).Counts.Queued > 0, true)
	ada.lull("cancel", long).ok()
}

func TestBatchRemovalAndRetention(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	stored := func() string { return ada.sh("find " + ada.state + "/jobs/contents -type f -size +500k | wc -l").ok() }
	ada.write("input", noise(1<<20))
	job := ada.batch("cp", "input", "output")
	equal(t, "stored", stored(), "1")
	ada.lull("rm", job).ok()
	equal(t, "stored", stored(), "0")
	ada.lull("status", job).fails(1, "no job")
	equal(t, "files", ada.list(), "input output")

	ada.configure("[jobs]\nkeep = \"1s\"\n").up()
	ada.submit("true")
	eventually(t, "the job has expired", func() bool { return ada.lull("jobs", "--json").ok() == "[]" && stored() == "0" })
}

func TestBatchesBelongToTheirUsers(t *testing.T) {
	t.Parallel()
	needRoot(t)
	root := newNode(t, "ada")
	must(t, os.Remove(root.state))
	root.sh("lull up --name ada --listen 127.0.0.1:0 --lend always").ok()
	user := newNode(t, "unused").ordinary()
	user.env = []string{"LULL_DIR=" + root.state}

	mine, roots := user.batch("--append", "all", "-c", "echo x | tee out >>all"), root.batch("echo", "hush")
	equal(t, "owners", user.sh("stat -c %u out all | uniq").ok(), strconv.Itoa(nobody))
	for _, command := range []string{"status", "tasks", "logs", "why", "wait", "cancel", "retry", "fetch", "rm", "hold", "start"} {
		user.lull(command, roots).fails(1, "another user")
	}
	user.lull("exec", roots, "true").fails(125, "another user")
	root.lull("exec", mine, "true").fails(125, "only its user")
	user.lull("submit", "--after", roots, "true").fails(1, "another user")
	equal(t, "the user's jobs", len(decode[[]jobStatus](user.lull("jobs", "--json"))), 1)
	equal(t, "root sees", root.status(mine).State, "succeeded")
}

func TestBatchOnAPrivateNodeShowsProgress(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").ordinary()
	job := ada.sh("echo $(lull submit --array 1-100000 sleep 0.05)").ok()
	ada.terminal().press("lull wait "+job+"\n", "/100000, ", " left")
	ada.lull("cancel", job).ok()
}
