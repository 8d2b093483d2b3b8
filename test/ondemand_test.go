//go:build linux

package test

import (
	"net"
	"strings"
	"testing"
)

// saysOnce checks that a command has told of something, and not repeated itself.
func (r result) saysOnce(text string) result {
	r.t.Helper()
	if strings.Count(r.stdout+r.stderr, text) != 1 {
		r.t.Errorf("%s: want %q once, got:\n%s%s", r.command, text, r.stdout, r.stderr)
	}
	return r
}

func TestACommandStartsAMemberAsAMember(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	job := ada.submit("--hold", "-c", "echo $LULL_NODE >out")
	ada.kill()
	ada.lull("jobs").exits(0).saysOnce("lull up")
	ada.lull("start", job).ok()
	equal(t, "what a later command says", ada.lull("wait", job).exits(0).stderr, "")
	equal(t, "host", ada.read("out"), "bob\n")

	bob.lull("down").ok()
	ada.sees(bob, "down")
	contains(t, bob.lull("doctor").exits(1).stdout, "this node is down", "lull up")
	equal(t, "a daemon after doctor", bob.pid(), 0)

	// It works for its own users, and for nobody else until its owner says so.
	equal(t, "host", bob.host(), "bob")
	lendsNothing := func() {
		t.Helper()
		eventually(t, "ada knows that bob lends nothing", func() bool {
			seen := ada.nodes()["bob"]
			return seen.State != "down" && seen.Lend == "never"
		})
		contains(t, bob.lull("policy").ok(), "until `lull up`")
	}
	lendsNothing()
	ada.run("true").fails(125, "lends nothing")
	bob.lull("up", "--join", "lull1mangled").fails(1, "mistyped")
	bob.lull("restart").ok()
	lendsNothing()
	ada.sees(bob.up(), "available")
	equal(t, "host", ada.host(), "bob")

	bob.lull("down").ok()
	bob.lull("leave").ok()
	ada.sees(bob, "")
}

func TestAMemberThatIsCutOffSaysSoOnce(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	ada, bob := newNode(t, "ada").configure(gate.config()), newNode(t, "bob")
	// An address of its own, so that no other test takes the port while it is free.
	bob.listen = "127.0.13.1:0"
	bob.join(ada.up(dedicated...))
	bob.up() // remembers the port's number
	needsAda := bob.submit("--hold", "--on", "ada", "true")
	atAda := bob.submit("--hold", "--home", "ada", "true")
	everyCommandSays := func(trouble string) {
		t.Helper()
		for _, line := range []string{"jobs", "nodes", "status " + needsAda, "why " + needsAda, "logs " + needsAda, "service ls", "guests", "run true", "submit --wait true"} {
			bob.lull(strings.Fields(line)...).exits(0).saysOnce(trouble)
		}
		bob.lull("doctor").exits(1).saysOnce(trouble)
		bob.run("--on", "ada", "true").saysOnce(trouble).fails(125)
		bob.lull("wait", needsAda).saysOnce(trouble).fails(1, "stays queued")
		bob.lull("wait", atAda).saysOnce(trouble).fails(1, "can't be reached")
	}

	running := bob.submit(append([]string{"--on", "ada", "--once"}, gate.then("echo done")...)...)
	bob.awaitGate(running, 1)
	bob.lull("down", "--keep-jobs").ok()
	taken, err := net.Listen("tcp", bob.listen)
	must(t, err)
	defer taken.Close()
	bob.lull("start", needsAda).exits(0).saysOnce("already in use")
	everyCommandSays("already in use")
	bob.lull("wait", running).saysOnce("already in use").fails(1, "tasks on other hosts")
	must(t, taken.Close())
	gate.open()
	equal(t, "once the port is free", strings.Contains(bob.lull("wait", needsAda, running).exits(0).stderr, "cut off"), false)
	equal(t, "the task that ran on", bob.logs(running), "done\n")

	needsAda = bob.submit("--hold", "--on", "ada", "true")
	ada.lull("revoke", "bob").ok()
	eventually(t, "bob knows", func() bool { return strings.Contains(bob.lull("nodes").stderr, "revoked") })
	bob.lull("down").ok()
	bob.lull("start", needsAda).saysOnce("revoked").fails(0)
	everyCommandSays("revoked")
}

func TestForegroundTakesOverFromANodeOnDemand(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	ada := newNode(t, "ada").configure(gate.config() + "cpus = 2\n")
	job := ada.submit(gate.then("echo done >>out")...)
	ada.awaitGate(job, 1)
	waiter := ada.start("wait", job)
	run := ada.start("run", "-c", "echo ready; cat").await("ready")

	daemon := ada.start("up", "--foreground", "--name", "ada", "--listen", ada.listen, "--lend", "always").await("waiting")
	run.finish().ok()
	daemon.await("is up")
	equal(t, "the daemon", ada.pid(), daemon.command.Process.Pid)
	gate.open()
	waiter.wait().ok()
	equal(t, "the job's output", ada.read("out"), "done\n")
	ada.lull("down").ok()
	daemon.wait().ok()
}
