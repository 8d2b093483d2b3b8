//go:build linux

package test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// open shows a dashboard in a new browser.
func (d *dashboard) open() *browser {
	d.t.Helper()
	b := newBrowser(d.t)
	b.do(chromedp.Navigate(d.link))
	b.shows("h1", "Pool")
	return b
}

func TestWebMendsAJob(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	b := ada.web().open()
	ada.write("fit", "#!/bin/sh\necho \"fine $1\"; case $1 in 2|3) echo \"broke $1 $NOTE\" >&2; exit 1; esac\n")
	job := ada.lull("submit", "--name", "sweep", "--array", "1-4", "--memory", "100M", "./fit", "{}").ok()
	ada.lull("wait", job).exits(1)

	b.visit("jobs/" + job)
	b.shows("pre", "broke 2")
	b.shows(".copyable code", "lull submit --name sweep --array 1-4 --memory 100M -- ./fit")
	b.shows("[aria-label=Details] dd", "--memory 100MiB")
	b.click(".copyable button", "Copy")
	b.shows("#toast", "Copied")
	b.click(".output a", "All tasks")
	b.shows("pre", "1: fine 1\n2: fine 2\n3: fine 3\n4: fine 4\n")
	b.click("[aria-label=State] a", "failed")
	b.shows("pre", "2: broke 2 \n3: broke 3 \n")

	// A refusal leaves the flags there to be corrected.
	ada.write("fit", "#!/bin/sh\necho \"half $1\" >part$1; echo ready; sleep 600\n")
	b.click("main button", "Retry")
	b.press("--memory lots" + kb.Enter)
	b.shows("dialog [role=alert]", "--memory")
	b.press(strings.Repeat(kb.Backspace, 4) + "200M --env 'NOTE=a b/$(id)'" + kb.Tab + " ")
	b.click("dialog button", "Retry")
	b.shows("#toast", "Queued 2 tasks again")
	b.shows("pre", "2: broke 2 a b/$(id)\n")
	b.shows("[aria-label=Details] dd", "--memory 200MiB")
	ada.lull("wait", job).exits(1)
	b.shows(".title", "failed")

	b.click("main button", "Retry")
	b.press("--limit 1" + kb.Enter)
	b.shows("#toast", "fit has changed")
	b.focusIs(".heading button", "")
	b.visit("jobs/" + job + "?task=2")
	b.shows("pre", "ready")
	b.shows(".output .caption", "using ")
	b.shows("[aria-label=Tasks] th", "CPUs", "Memory")
	equal(t, "time left is guessed from before the retry", strings.Contains(b.text(".figures"), "left"), false)

	b.click("main button", "Hold")
	b.shows(".title", "held")
	b.focusIs("button", "Start")
	b.press(kb.Enter)
	b.shows(".title", "running")
	b.focusIs("button", "Hold")

	b.click("main button", "Fetch")
	b.press("so far/copy" + kb.Enter)
	b.shows("#toast", "Wrote 1 file")
	equal(t, "a running task's file", ada.read("so far/copy/part2"), "half 2\n")
	ada.lull("cancel", job).ok()

	b.click("header a", "Usage")
	b.click(".choices a", "1 week")
	b.shows("[aria-label='By host'] td", "ada")
	b.shows(".figures div", "Tasks7")
}

func TestWebByKeyboard(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	d := ada.web()
	b := d.open()
	job := ada.lull("submit", "--name", "many", "--array", "1-100000", "-c", `i=0; while sleep 0.2; do seq -f %060g $i $((i+=1200)); done`).ok()

	b.visit("jobs/" + job)
	b.shows(".output .caption", "are left out")
	b.click("pre", "")
	b.press(kb.Home)
	b.until("document.querySelector('.behind').checkVisibility()")
	b.click(".behind", "Show the newest output")
	b.until("!document.querySelector('.behind').checkVisibility()")

	b.click("input.index", "")
	b.press("777779" + kb.Enter)
	b.shows(".output .notice", "777779")
	b.press(kb.Backspace + kb.Enter)
	b.shows("tbody tr:first-child.chosen", "77777")
	b.press(kb.Tab)
	b.focusIs("[aria-label=State] a", "All")
	b.click(".pager a", "Next")
	b.shows("tbody tr:first-child", "77827")
	b.click(".pager a", "First")
	b.shows("tbody tr:first-child", "running")

	b.click("main button", "Cancel job")
	b.press(kb.Tab + kb.Enter)
	b.shows(".title", "cancelled")
	b.focusIs("button", "Retry")
	b.shows(".bars a[data-state=cancelled]", "1", "2")

	// Runs are apart from batches.
	run := ada.start("run", "-c", "echo a run; sleep 600").await("a run")
	b.click("header a", "Timeline")
	b.shows(".bars a[data-state=cancelled]", "many 1", "many 2")
	equal(t, "bars", b.eval("document.querySelectorAll('.bars a').length"), "2")
	b.click("input", "")
	b.press(kb.Tab)
	b.focusIs(".bars a:first-child", "many")
	b.press(kb.ArrowRight)
	b.focusIs(".bars a:last-child", "many")
	b.press(kb.Enter)
	b.shows("h2", "Log of task")
	b.click("header a", "Jobs")
	b.shows("[aria-label=Kind] a", "Batches 1", "Runs 1")
	equal(t, "a run is among the batches", strings.Contains(b.text("tbody"), "a run"), false)
	b.click("[aria-label=Kind] a", "Runs")
	b.shows("td", "a run")
	b.click("td a", "")
	b.shows("[aria-label=Tasks] td", "On ada")
	equal(t, "a run's buttons", b.text(".heading .tools"), "Cancel job")
	b.click("main button", "Cancel job")
	b.click("dialog button", "Cancel job")
	b.shows(".title", "cancelled")
	contains(t, run.wait().stderr, "cancel")
	equal(t, "a run's log and buttons", b.eval("document.querySelectorAll('.output, .heading button').length"), "0")

	b.eval("location.hash = '#token=OLD'")
	b.shows("h1", "Pool")
	equal(t, "the token that tabs share", b.eval("localStorage.token"), d.token)
}

func TestWebWhenNodesFail(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "bob")
	bob := hosts[0]
	d := ada.web()
	b := d.open()

	// The times of a task and its job go on through a restart of their home.
	job := ada.lull("submit", "--array", "1-2", "-c", "echo ready; test {} = 2 || sleep 600").ok()
	b.visit("jobs/" + job)
	b.shows("pre", "ready")
	b.shows(".figures", "left")
	b.click("header a", "Owner")
	b.shows(".standing .badge", "not lending")
	pid := ada.signal(syscall.SIGSTOP)
	b.click("main button", "Pause lending")
	b.shows("#toast", "waiting for the node")
	b.shows("#banner", "slow to answer")
	must(t, syscall.Kill(pid, syscall.SIGCONT))
	b.shows(".standing .badge", "paused")
	b.focusIs("button", "Resume lending")
	killed := time.Now()
	ada.kill()
	ada.up()
	eventually(t, "the task's time counts from before the restart", func() bool {
		task := fetched[struct{ Tasks []struct{ Started time.Time } }](d, "jobs/"+job+"/tasks").Tasks[0]
		whole := fetched[struct{ Job struct{ Started time.Time } }](d, "jobs/"+job).Job
		return !task.Started.IsZero() && task.Started.Before(killed) && !whole.Started.IsZero() && whole.Started.Before(killed)
	})
	ada.lull("cancel", job).ok()

	job = ada.lull("submit", "--home", "bob", "--cpus", "64", "true").ok()
	bob.lull("down", "--keep-jobs").ok()
	ada.sees(bob, "down")
	b.visit("jobs?state=unknown")
	b.shows("td", job, "unknown", "its home is down")
	b.click("td a", job)
	b.shows(".title", "unknown")
	b.shows(".notice", "bob")
	b.click("header a", "Pool")
	b.click("td a", "bob")
	b.shows("aside", "down")
	equal(t, "a down node has readings", strings.Contains(b.text("aside"), "Load"), false)
}

func TestWebShowsAUserWhatIsTheirs(t *testing.T) {
	t.Parallel()
	needRoot(t)
	root := newNode(t, "ada")
	must(t, os.Remove(root.state))
	root.sh("lull up --name ada --listen 127.0.0.1:0 --lend always").ok()
	user := newNode(t, "unused").ordinary()
	user.env = []string{"LULL_DIR=" + root.state}
	job := root.lull("submit", "--hold", "true").ok()
	root.lull("service", "add", "/theirs", "--", "sleep", "600").ok()
	user.lull("service", "add", "/mine", "--always", "--cpus", "999", "--", "sleep", "600").ok()

	d := user.web()
	for _, request := range []string{"GET logs", "POST hold", "POST start", "POST retry?flags=--cpus+2", "POST fetch?to=/copy"} {
		method, path, _ := strings.Cut(request, " ")
		code, body, _ := d.ask(method, "/api/jobs/"+job+"/"+path)
		equal(t, request, code, http.StatusConflict)
		contains(t, body, "another user")
	}
	b := d.open()
	b.click("header a", "Services")
	b.shows("td", "/theirs", "waiting for hosts", "999")
	equal(t, "links", b.eval("[...document.querySelectorAll('td a')].map(a => a.textContent)"), "/mine")

	// This machine has neither a GPU nor a busy owner, so the page is given such a node.
	b.eval(`(real => window.fetch = async (...args) => {
		const reply = await (await real(...args)).json();
		reply.nodes?.forEach(n => Object.assign(n, {cpus: 2, owner_load: 3.9, gpus: 2, gpu_memory: 2 ** 33, devices: ['kvm', 'gpu', 'T4']}));
		return Response.json(reply);
	})(fetch)`)
	b.click("header a", "Pool")
	b.shows(".figures div", "Used by owners2 CPUs")
	b.click("td a", "ada")
	b.shows("aside", "GPUs2 × T4, 8 GiB", "Deviceskvm")
}
