//go:build linux

package test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// family is a task with children that try to outlive it. It ends with its input.
const family = `(setsid sh -c 'trap "" HUP TERM; exec sleep 600' &); sleep 600 & echo part >half; echo ready; cat`

func (n *node) awaitNoGuests() {
	n.t.Helper()
	eventually(n.t, "the task's processes are gone", func() bool { return len(n.guests()) == 0 })
}

func (n *node) startFamily(flags ...string) *process {
	n.t.Helper()
	p := n.start(slices.Concat([]string{"run"}, flags, []string{"-c", family})...).await("ready")
	eventually(n.t, "the task has children", func() bool { return len(n.guests()) >= 3 })
	return p
}

func TestSignalsReachTheTask(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1} {
		p := ada.start("run", "-c", fmt.Sprintf("trap 'echo %d >caught; exit 7' %[1]d; sleep 600 & echo ready; wait", s)).await("ready")
		p.signal(s)
		p.wait().exits(7)
		equal(t, "the handler's file", ada.read("caught"), fmt.Sprintf("%d\n", s))

		p = ada.start("run", "cat")
		fmt.Fprintln(p.stdin, "ready")
		p.await("ready").signal(s)
		p.wait().exits(128 + int(s))
	}
}

func TestSignalPassesUnreadInput(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	p := ada.start("run", "-c", "echo ready; exec sleep 600").await("ready")
	_, err := p.stdin.Write(make([]byte, 1<<20))
	must(t, err)
	p.signal(syscall.SIGTERM)
	p.wait().exits(143)
}

func TestTaskEndsWithItsMainProcess(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.startFamily().finish().ok()
	ada.awaitNoGuests()
	equal(t, "with stdin still open", ada.start("run", "echo", "done").wait().ok(), "done")
}

func TestTimeLimit(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.run("--time", "100ms", "-c", "trap '' TERM; sleep 600").fails(124, "time limit", "--time")
	ada.awaitNoGuests()
}

func TestClientKilled(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	ada.startFamily("--cpus", "all").signal(syscall.SIGKILL)
	ada.awaitNoGuests()
	ada.run("--cpus", "all", "true").ok()
	equal(t, "files", ada.list(), "")
}

func TestHomeKilled(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	p := ada.startFamily("--cpus", "all")
	ada.kill()
	p.wait().fails(125, "node on this machine stopped", "lull up")
	ada.awaitNoGuests()
	ada.up().run("--cpus", "all", "true").ok()
	equal(t, "files", ada.list(), "")
}

func TestHostKilled(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	p := ada.startFamily()
	bob.kill()
	p.wait().fails(125, "bob", "again")
	ada.awaitNoGuests()
	equal(t, "files", ada.list(), "")
	bob.up()
	equal(t, "host", ada.run("-c", "echo $LULL_NODE").ok(), "bob")
}

func TestHostShutDown(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	p := ada.startFamily()
	bob.lull("down").ok()
	p.wait().fails(125, "bob", "shut down")
	ada.awaitNoGuests()
	equal(t, "files", ada.list(), "")
}

func TestDrainLetsTasksFinish(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	p := ada.startFamily()
	down := bob.start("down", "--drain")
	ada.sees(bob, "busy")
	p.finish().ok()
	down.wait().ok()
	equal(t, "the task's file", ada.read("half"), "part\n")
}

func TestTaskAvoidsHostThatJustDied(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t, "bob")
	cy := newNode(t, "cy").join(ada, "--cpus", "64")
	ada.run("--on", "cy", "true").ok()
	cy.kill()
	equal(t, "host", ada.run("-c", "echo $LULL_NODE").ok(), "bob")
}

func TestStalledReaderHoldsUpNobodyElse(t *testing.T) {
	t.Parallel()
	ada, _ := newPair(t)
	stalled := ada.start("run", "-c", "echo ready; read go; head -c 40000000 /dev/zero").await("ready")
	fmt.Fprintln(stalled.stdin)
	stalled.await("\x00").signal(syscall.SIGSTOP)
	ada.write("noise", noise(4<<20))
	equal(t, "size", ada.run("-c", "wc -c <noise").ok(), "4194304")
	stalled.signal(syscall.SIGCONT)
	equal(t, "bytes", strings.Count(stalled.wait().ok(), "\x00"), 40000000)
}
