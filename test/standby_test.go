//go:build linux

package test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"
)

func (n *node) awaitCopies(job string, copies int) {
	n.t.Helper()
	eventually(n.t, fmt.Sprint(job, " has ", copies, " copies"), func() bool { return n.status(job).Copies == copies })
}

// awaitHome asks, until a job lives elsewhere than it did, and says where.
func (n *node) awaitHome(job, old string) (home string) {
	n.t.Helper()
	eventually(n.t, job+" has left "+old, func() bool {
		r := n.lull("status", "--json", job)
		if r.code == 0 {
			home = decode[jobStatus](r).Home
		}
		return r.code == 0 && home != old
	})
	return home
}

// counted is a task that says that it has begun, in a file of its own that all hosts share, and then waits at the gate.
func (g gate) counted(flags ...string) []string {
	return append(flags, "--mount", g.dir+":rw", "-c",
		"mktemp "+g.dir+"/start-{}-XXXXXX >/dev/null; echo waiting >&2; test {} -le 2 || until test -e "+g.dir+"/open; do sleep 0.05; done; echo {} >>all; echo {} >out{}")
}

func (g gate) starts() int {
	found, _ := filepath.Glob(g.dir + "/start-*")
	return len(found)
}

func sequence(n int) string {
	var lines []string
	for i := range n {
		lines = append(lines, fmt.Sprint(i+1))
	}
	return strings.Join(lines, "\n")
}

func TestAHomeHandsOverInAPoolOfTwo(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	ada, _ := newPool(t)
	bob := newNode(t, "bob").configure(g.config()).join(ada)
	ada.write("all", "")
	submitted := ada.lull(append([]string{"submit", "-v"}, g.counted("--array", "1-8", "--append", "all")...)...).exits(0)
	contains(t, submitted.stderr, "can be shut down or put to sleep, but not unplugged: it hands over to bob")
	job := strings.TrimSpace(submitted.stdout)
	// Its PATH leads through a directory that was not stored, and that no task has looked at before ada goes.
	ada.write("../tools/bin/unused", "")
	last := strings.TrimSpace(ada.sh(`PATH=$HOME/tools/bin:$PATH lull submit --after ` + job + ` -c 'sort -n all >sorted'`).ok())
	held := ada.submit("--hold", "true")
	ada.awaitGate(job, 4)
	contains(t, ada.lull("status", job).ok(), "copies     2, on ada and bob")

	contains(t, ada.lull("down").exits(0).stderr, "bob is now the home of 3 jobs")
	g.open()
	bob.lull("wait", job, last).exits(0)
	equal(t, "starts", g.starts(), 8)
	equal(t, "the job that was held", bob.status(held).State, "queued")
	bob.lull("cancel", held).ok()
	bob.lull("fetch", last, "--to", "copy").exits(0)
	equal(t, "what the dependent saw", bob.read("copy/sorted"), sequence(8)+"\n")

	ada.up().lull("wait", job, last).exits(0)
	equal(t, "each line, once", ada.sh("sort -n all").ok(), sequence(8))
	equal(t, "the home", ada.status(job).Home+" "+ada.status(held).State, "bob cancelled")
	ada.lull("rm", last, job).ok()
	bob.lull("status", job).fails(1, "no job")
}

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"killed", "unplugged", "stopped"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			g, l := newGate(t), newLAN(t)
			ada, _ := l.pool(0)
			bob := l.node("bob").configure(g.config()).join(ada)
			cy := l.node("cy").configure(g.config()).join(ada)
			bob.sees(cy, "available")
			job := ada.submit(g.counted("--array", "1-10", "--append", "all", "--once")...)
			ada.awaitGate(job, 6)
			ada.awaitCopies(job, 3)
			eventually(t, "two results are delivered", func() bool { return exists(ada.path("out1")) && exists(ada.path("out2")) })

			waiting, following := cy.start("wait", job), bob.start("logs", "-f", "--stderr", "--label", job).await("3: waiting")
			began, mend := time.Now(), func() { ada.up() }
			switch pid := ada.pid(); fault {
			case "killed":
				ada.kill()
			case "unplugged":
				l.cut(ada)
				mend = func() { l.mend(ada) }
			case "stopped":
				must(t, syscall.Kill(pid, syscall.SIGSTOP))
				mend = func() { must(t, syscall.Kill(pid, syscall.SIGCONT)) }
			}
			if r := bob.lull("status", job); r.code != 0 {
				contains(t, r.stderr, "can't be reached")
			}
			t.Log(bob.awaitHome(job, "ada"), "took over after", time.Since(began))
			cy.awaitCopies(job, 2)
			g.open()
			waiting.wait().exits(0)
			equal(t, "the log that was followed", strings.ReplaceAll(following.wait().ok(), ": waiting", ""), sequence(10))
			equal(t, "starts", g.starts(), 10)

			mend()
			ada.awaitHome(job, "ada")
			ada.lull("wait", job).exits(0)
			equal(t, "each line, once", ada.sh("sort -n all").ok(), sequence(10))
			equal(t, "files", len(strings.Fields(ada.list())), 11)
		})
	}
}

func TestAHomeDiesWhileItsStandbysFetchAResult(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	bob := newNode(t, "bob").join(ada, "--lend", "never")
	newNode(t, "cy").join(ada, "--lend", "never")
	job := ada.submit("--hold", "-c", "head -c 100M /dev/urandom >out")
	ada.awaitCopies(job, 3)
	ada.lull("start", job).ok()
	bob.sh(`until test "$(du -sm $LULL_DIR 2>/dev/null | cut -f1)" -gt 10; do :; done`).ok()
	ada.kill()
	bob.awaitHome(job, "ada")
}

// The new home knows only a few nodes of another cluster, and they don't know it.
func TestTasksInAnotherClusterAreAdopted(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	ada := newNode(t, "ada").up("--cluster", "/near", "--lend", "never")
	newNode(t, "bob").configure(g.config()).joinCluster(ada, "/near", dedicated...)
	newNode(t, "cy").configure(g.config()).joinCluster(ada, "/near", dedicated...)
	for i := range 6 {
		newNode(t, fmt.Sprint("far", i)).configure(g.config()).joinCluster(ada, "/far", dedicated...)
	}
	origin := newNode(t, "origin").joinCluster(ada, "/far", "--lend", "never")
	job := origin.submit(g.counted("--home", "ada", "--array", "3-10", "--cpus", "2", "--once")...)
	ada.awaitGate(job, 8)
	ada.awaitCopies(job, 3)
	ada.kill()
	origin.awaitHome(job, "ada")
	g.open()
	origin.lull("wait", job).exits(0)
	equal(t, "starts", g.starts(), 8)
}

// Both sides run the job, as neither can know of the other. Its user still gets each task's output once.
func TestAHomeThatWentOnAloneDeliversNothingTwice(t *testing.T) {
	t.Parallel()
	g, l := newGate(t), newLAN(t)
	ada := l.node("ada").configure(g.config()).up(dedicated...)
	bob := l.node("bob").configure(g.config()).join(ada)
	l.node("cy").configure(g.config()).join(ada)
	job := ada.submit(append([]string{"--array", "1-12", "--append", "all"}, g.then("echo {} >>all; echo $LULL_NODE >out{}")...)...)
	unwanted, once := ada.submit("--hold", "true"), ada.submit("--hold", "--once", "touch", "once")
	ada.awaitGate(job, 6)
	ada.awaitCopies(once, 3)
	l.cut(ada)
	g.open()
	eventually(t, "ada goes on alone", func() bool { return len(strings.Fields(ada.list())) >= 9 })
	ada.lull("cancel", unwanted).ok()
	ada.lull("start", once).ok()
	contains(t, ada.lull("why", once).ok(), "lost touch with its standbys")
	bob.awaitHome(job, "ada")
	bob.lull("wait", job).exits(0)

	l.mend(ada)
	ada.awaitHome(job, "ada")
	ada.lull("wait", job).exits(0)
	equal(t, "each line, once", ada.sh("sort -n all").ok(), sequence(12))
	equal(t, "files", len(strings.Fields(ada.list())), 13)
	eventually(t, "the cancel has followed its job", func() bool { return bob.status(unwanted).State == "cancelled" })
}

func TestAHomeThatIsCutOffListsNoResultThatItsNextMayLack(t *testing.T) {
	t.Parallel()
	g, l := newGate(t), newLAN(t)
	ada := l.node("ada").configure(g.config()).up(dedicated...)
	l.node("bob").configure(g.config()).join(ada)
	l.node("cy").configure(g.config()).join(ada)
	job := ada.submit(g.counted("--array", "3-8", "--once")...)
	ada.awaitGate(job, 6)
	ada.awaitCopies(job, 3)
	l.cut(ada)
	g.open()
	ada.awaitWhy(job, "lost touch with its standbys")
	for _, task := range ada.tasks(job) {
		if task.State == "succeeded" {
			t.Errorf("task %d on %s is listed as a success, which no standby knows of", task.Index, task.Node)
		}
	}
	l.mend(ada)
	ada.lull("wait", job).exits(0)
	equal(t, "starts", g.starts(), 6)
}

func TestAHomeThatIsCutOffEndsNoJobThatItsNextMayEndOtherwise(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"the home is unplugged", "its standbys are stopped"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			g, l := newGate(t), newLAN(t)
			ada := l.node("ada").configure(g.config()).up(dedicated...)
			bob, cy := l.node("bob").join(ada), l.node("cy").join(ada)
			var jobs []string
			for range 2 {
				job := ada.submit(append([]string{"--once", "--on", "ada"}, g.then("true")...)...)
				ada.awaitGate(job, 1)
				ada.awaitCopies(job, 3)
				jobs = append(jobs, job)
			}
			job, unwanted, unplugged := jobs[0], jobs[1], fault == "the home is unplugged"
			mend := func() { l.mend(ada) }
			if unplugged {
				l.cut(ada)
			} else { // so they can't take over
				one, other := bob.signal(syscall.SIGSTOP), cy.signal(syscall.SIGSTOP)
				mend = func() { _, _ = syscall.Kill(one, syscall.SIGCONT), syscall.Kill(other, syscall.SIGCONT) }
				t.Cleanup(mend)
			}
			g.open()
			eventually(t, "ada knows that it is alone", func() bool { return strings.Contains(ada.status(job).Uncopied, "lost touch") })
			if state := ada.status(job).State; state != "running" {
				t.Fatalf("the job is %s, which no standby knows of", state)
			}
			ada.awaitWhy(job, "lost touch with its standbys")
			ada.lull("cancel", unwanted).ok()
			equal(t, "the job that was cancelled", ada.status(unwanted).State, "cancelled")
			if unplugged {
				bob.awaitHome(job, "ada")
				mend()
				ada.awaitHome(job, "ada")
			} else {
				mend()
				ada.lull("wait", job).exits(0)
			}
		})
	}
}

func TestAHomeGoesOnWithoutItsStandbys(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up(dedicated...)
	bob, cy := newNode(t, "bob").join(ada), newNode(t, "cy").join(ada)
	first, second := ada.submit("--hold", "--once", "--on", "ada", "true"), ada.submit("--hold", "--once", "--on", "ada", "true") // so only trust lets others have them
	ada.awaitCopies(second, 3)
	bob.kill()
	ada.lull("start", first).ok()
	ada.lull("wait", first).ok()
	ada.awaitCopies(second, 2)
	cy.kill()
	ada.lull("start", second).ok()
	ada.lull("wait", second).ok()

	waiting := ada.submit("--hold", "true")
	contains(t, ada.lull("status", waiting).ok(), "copies     1: no other node")
	bob.up()
	ada.awaitCopies(waiting, 2)
	ada.lull("restart").exits(0)
	equal(t, "the home after a restart", ada.status(waiting).Home, "ada")
	ada.awaitCopies(waiting, 2)
	ada.lull("down", "--keep-jobs").ok()
	equal(t, "and with --keep-jobs", ada.up().status(waiting).Home, "ada")
}

const counterService = `import os, socket
server = socket.create_server((os.environ["HOST"], int(os.environ["PORT"])))
while True:
    with server.accept()[0] as caller, open("data/count", "a") as count:
        if caller.recv(1):
            count.write("x")
            caller.sendall(b"%d %s" % (count.tell(), os.environ["LULL_ATTEMPT"].encode()))
`

func TestAServiceOutlivesItsHomesDisk(t *testing.T) {
	t.Parallel()
	python := needProgram(t, "python3")
	ada, hosts := newPool(t, "bob", "cy")
	bob, cy := hosts[0], hosts[1]
	bob.sees(cy, "available")
	ada.write("serve.py", counterService)
	ada.write("data/count", "")
	ada.addService("/lab/count", "--state", "data", "--idle", "10m", python, "serve.py")
	door, job := cy.connect("/lab/count"), ada.service("/lab/count").Job
	equal(t, "the first answer", door.ask("+"), "1 1")
	ada.lull("service", "stop", "/lab/count").exits(0)
	equal(t, "the second", door.ask("+"), "2 2")
	ada.awaitCopies(job, 3)

	ada.kill()
	removeAll(ada.state)
	home := bob.awaitHome(job, "ada")
	cy.awaitService("/lab/count", "running")
	equal(t, "from the same instance", door.ask("+"), "3 2")
	cy.lull("service", "stop", "/lab/count").exits(0)
	equal(t, "from the next", door.ask("+"), "4 3")

	// The other is then alone, with the service's state if it ran on the one that goes.
	if hosts[0].name != home {
		slices.Reverse(hosts)
	}
	hosts[0].awaitCopies(job, 2)
	hosts[0].lull("down").exits(0)
	contains(t, hosts[1].connect("/lab/count").ask("+"), "5 ")
}

func TestWhoGetsACopy(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	newNode(t, "di").configure("[lend]\nstandby_disk = '0'\n").join(ada)
	contains(t, ada.status(ada.submit("--hold", "true")).Uncopied, "no other node")

	eve := newNode(t, "eve").configure("[lend]\nstandby_disk = '8M'\n").joinAsStranger(ada)
	const secret = "only-for-the-standby"
	open := ada.submit("--hold", "--env", "WORD="+secret, "true")
	ada.awaitCopies(open, 2)
	hasSecret := func() bool {
		return eve.sh("grep -rqa "+secret+"-not-eve "+eve.state).code == 0
	}
	barred := ada.submit("--hold", "--not-on", "eve", "--env", "WORD="+secret+"-not-eve", "true")
	equal(t, "copies of a job that can't run there", ada.status(barred).Copies, 1)
	equal(t, "a trace of it", hasSecret(), false)
	ada.lull("trust", "eve").exits(0)
	ada.awaitCopies(barred, 2)
	equal(t, "a trace once eve is trusted", hasSecret(), true)
	ada.lull("trust", "--rm", "eve").exits(0)
	eventually(t, "the copy is gone again", func() bool { return !hasSecret() })

	ada.write("large", noise(12<<20))
	large := ada.submit("--hold", "cat", "large")
	eventually(t, "eve has refused", func() bool {
		return strings.Contains(ada.status(large).Uncopied, "eve has no room for it, within the 8 MiB")
	})
	must(t, os.Remove(ada.path("large")))

	running := ada.submit("-c", "echo waiting >&2; sleep 600")
	ada.awaitGate(running, 1)
	ada.awaitCopies(running, 2)
	contains(t, ada.lull("down").exits(0).stderr, "eve is now the home of 3 jobs", "job "+barred+" stays here until `lull up`: no other node", "job "+large+" stays here until `lull up`: eve has no room")
	eve.lull("status", open).fails(1, "another user")
	equal(t, "what eve's owner is shown", eve.lull("jobs", "--json").ok(), "[]")
	ada.up().lull("start", open).ok()
	ada.lull("wait", open).ok()
	ada.lull("exec", running, "true").fails(125, "another owner's node")
}

func TestAJobWhoseDeliveredFilesGaveWayIsStillHandedOver(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	ada := nodeOnSmallDisk(t, "ada").up("--lend", "never")
	newNode(t, "cy").configure(g.config() + "\nstandby_disk = '0'\n").join(ada)
	job := ada.submit("--array", "1-9", "--limit", "1", "--mount", g.dir, "-c",
		"test {} != 9 || until test -e "+g.dir+"/open; do sleep 0.05; done; head -c 3M /dev/urandom >out{}")
	eventually(t, "more is delivered than the home has room for", func() bool { return exists(ada.path("out8")) })
	contains(t, ada.log(), "gave way")
	bob := newNode(t, "bob").join(ada, "--lend", "never")
	ada.awaitCopies(job, 2)
	contains(t, ada.lull("down").exits(0).stderr, "bob is now the home of 1 job")
	g.open()
	bob.lull("wait", job).exits(0)
}

func TestAGangGoesOnThroughAHandOver(t *testing.T) {
	t.Parallel()
	g, l := newGate(t), newLAN(t)
	ada, _ := l.pool(0)
	bob := l.node("bob").configure(g.config()).join(ada)
	l.node("cy").configure(g.config()).join(ada)
	job := ada.submit(append([]string{"--nodes", "2"}, g.then("echo $LULL_ATTEMPT >rank$LULL_RANK")...)...)
	ada.awaitGate(job, 2)
	ada.signal(syscall.SIGTERM) // as at a shutdown
	bob.awaitHome(job, "ada")
	eventually(t, "the new home has its logs", func() bool { return strings.Count(bob.lull("logs", "--stderr", job).stdout, "waiting") == 2 })
	equal(t, "inside a task", bob.lull("exec", job, "--task", "1", "printenv", "LULL_RANK").ok(), "1")
	g.open()
	bob.lull("wait", job).exits(0)
	ada.up().lull("wait", job).exits(0)
	equal(t, "its attempts", ada.read("rank0")+ada.read("rank1"), "1\n1\n")
}

func TestAGrantOutlastsARestart(t *testing.T) {
	t.Parallel()
	ada, hosts := newLAN(t).pool(2)
	kept, released := ada.grant("--nodes", "1"), ada.grant("--nodes", "1")
	ada.lull("release", released.ID).ok()
	ada.kill()
	ada.up().spawn(released, "true").fails(125, "no grant")
	ada.lull("restart").exits(0)
	eventually(t, "its host has given it again", func() bool { return strings.Count(hosts[0].log()+hosts[1].log(), "job="+kept.ID) > 1 })
	ada.kill()
	contains(t, ada.up().spawn(kept, "printenv LULL_NODE").ok(), "h")
	ada.leftNothing(hosts...)
	ada.kill()
	ada.up().spawn(kept, "true").fails(125, "no grant")
}

func TestJobsStayInThePoolWhenTheirHomeLeavesIt(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "bob", "cy", "di")
	bob, cy := hosts[0], hosts[1]
	left, revoked := ada.submit("--hold", "--home", "bob", "echo", "left"), ada.submit("--hold", "--home", "cy", "echo", "revoked")
	own := cy.submit("--hold", "true")
	ada.awaitCopies(left, 3)
	bob.lull("leave").ok()
	ada.awaitHome(left, "bob")
	ada.awaitCopies(revoked, 3)
	cy.awaitCopies(own, 3)
	ada.awaitCopies(left, 3)
	ada.lull("revoke", "cy").ok()
	ada.awaitHome(revoked, "cy")
	ada.awaitHome(left, "cy")
	ada.lull("start", left, revoked).ok()
	ada.lull("wait", left, revoked).exits(0)
	equal(t, "their logs", ada.logs(left)+ada.logs(revoked), "left\nrevoked\n")
	ada.lull("status", own).fails(1, "no job")
}

// sleepyLogind gives out locks as logind does.
type sleepyLogind struct{ locks chan [2]*os.File }

func (l sleepyLogind) Inhibit(_, _, _, _ string) (dbus.UnixFD, *dbus.Error) {
	r, w, err := os.Pipe()
	if err != nil {
		return 0, dbus.MakeFailedError(err)
	}
	l.locks <- [2]*os.File{r, w}
	return dbus.UnixFD(w.Fd()), nil
}

func TestAHomeHandsOverBeforeItSleeps(t *testing.T) {
	t.Parallel()
	python, ada := needProgram(t, "python3"), newNode(t, "ada")
	address := "unix:path=" + tempDir(t) + "/bus"
	ada.write("../bus.conf", `<busconfig><listen>`+address+`</listen><auth>EXTERNAL</auth><policy context="default">
		<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>`)
	launch(t, ada.command(needProgram(t, "dbus-daemon"), "--nofork", "--print-address", "--config-file", ada.path("../bus.conf"))).await("unix:")
	bus, err := dbus.Connect(address)
	must(t, err)
	defer bus.Close()
	logind := sleepyLogind{make(chan [2]*os.File, 4)}
	must(t, bus.Export(logind, "/org/freedesktop/login1", "org.freedesktop.login1.Manager"))
	_, err = bus.RequestName("org.freedesktop.login1", 0)
	must(t, err)
	ada.env = append(ada.env, "DBUS_SYSTEM_BUS_ADDRESS="+address)
	ada.up(dedicated...)
	bob := newNode(t, "bob").join(ada)

	ada.write("serve.py", counterService)
	ada.write("data/count", "")
	ada.addService("/count", "--state", "data", "--idle", "10m", python, "serve.py")
	ada.lull("service", "move", "/count", "--to", "ada").exits(0)
	door, job := bob.connect("/count"), ada.service("/count").Job
	contains(t, door.ask("+"), "1 ")
	ada.awaitCopies(job, 2)

	eventually(t, "ada has asked to hear of sleep", func() bool { return len(logind.locks) > 0 })
	lock := <-logind.locks
	must(t, bus.Emit("/org/freedesktop/login1", "org.freedesktop.login1.Manager.PrepareForSleep", true))
	bob.awaitHome(job, "ada")
	must(t, errors.Join(lock[1].Close(), lock[0].SetReadDeadline(time.Now().Add(patience))))
	_, err = io.ReadAll(lock[0])
	must(t, err)
	ada.kill()
	contains(t, door.ask("+"), "2 ")
}
