//go:build linux

package test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// host runs a task, and returns where it ran.
func (n *node) host(flags ...string) string {
	n.t.Helper()
	return n.run(append(flags, "-c", "echo $LULL_NODE")...).ok()
}

func TestBadTokens(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	bob, cy := newNode(t, "bob"), newNode(t, "cy")
	token := ada.lull("invite").ok()
	cy.tryUp("--join", token[:len(token)-3]).fails(1, "mistyped", "lull invite")
	cy.tryUp("--join", ada.lull("invite", "--ttl", "1ns").ok()).fails(1, "expired", "lull invite")
	cy.tryUp("--join", token, "--name", "ada").fails(1, "--name")

	bob.write("token", "\xef\xbb\xbf"+token+"\r\n")
	bob.up("--join", "token").up("--join", token)
	cy.tryUp("--join", token).fails(1, "used", "lull invite")
	equal(t, "a daemon after a failed join", cy.pid(), 0)

	bob.tryUp("--join", cy.up().lull("invite").ok()).fails(1, "another pool", "lull leave")
	equal(t, "members", len(ada.nodes()), 2)
}

func TestRevoke(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "bob", "cy")
	bob, cy := hosts[0], hosts[1]
	cy.sees(bob, "available")
	guest := cy.startFamily("--on", "bob")
	bob.lull("revoke", "cy").fails(1, "authority")
	ada.lull("revoke", "cy").ok()
	contains(t, guest.wait().exits(125).stderr, "outcome unknown")
	cy.awaitNoGuests()
	bob.sees(cy, "")
	eventually(t, "cy knows", func() bool { return strings.Contains(cy.lull("nodes").stderr, "revoked") })
	cy.run("--on", "bob", "true").fails(125, "revoked")
	ada.run("--on", "cy", "true").fails(125, "cy")
	equal(t, "after a new invitation", cy.join(ada).host("--on", "bob"), "bob")
}

func TestLeave(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	ada.lull("leave").fails(1, "authority")
	bob.lull("fetch").fails(2, "the usage is `lull fetch JOB`")
	bob.lull("leave").ok()
	ada.sees(bob, "")
	ada.run("true").fails(125, "lends nothing")
}

func TestPoolWorksWithoutItsFounder(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "bob", "cy")
	bob, cy := hosts[0], hosts[1]
	bob.sees(cy, "available")
	ada.lull("down").ok()
	bob.sees(ada, "down")
	cy.kill()
	equal(t, "host", cy.up().host("--on", "bob"), "bob")
	equal(t, "host", bob.host("--on", "cy"), "cy")
}

func TestRunWaitsAndSaysWhy(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	first := ada.start("run", "--cpus", "all", "-c", "echo ready; cat").await("ready")
	ada.write("input", "old")
	second := ada.start("run", "cat", "input").await("waiting").await("bob")
	third := ada.start("run", "touch", "never").await("waiting")
	third.signal(syscall.SIGINT)
	third.wait().exits(130)
	ada.write("input", "new")
	first.finish().ok()
	contains(t, "old new", second.wait().ok())
	equal(t, "files", ada.list(), "input")

	bob.lull("down").ok()
	ada.sees(bob, "down")
	patient := ada.start("run", "true").await("down")
	bob.up()
	patient.wait().ok()
}

func TestThreeMachines(t *testing.T) {
	t.Parallel()
	lan := newLAN(t)
	ada := lan.node("ada").up("--lend", "never")
	bob := lan.node("bob").join(ada, "--cpus", "6")
	lan.node("cy").join(ada, "--cpus", "6")

	ada.write("corpus.txt", "a corpus\n")
	contains(t, ada.run("-v", "--not-on", "bob", "--", "gzip", "-9", "corpus.txt").exits(0).stderr, "running on cy")
	equal(t, "files", ada.list(), "corpus.txt.gz")
	equal(t, "contents", ada.sh("zcat corpus.txt.gz").ok(), "a corpus")
	ada.lull("doctor").ok()

	var runs []*process
	for range 10 {
		runs = append(runs, ada.start("run", "-c", "echo $LULL_NODE ready; cat"))
	}
	for _, p := range runs {
		p.await("ready")
	}
	counts := map[string]int{}
	for _, p := range runs {
		counts[p.finish().ok()]++
	}
	if counts["bob ready"] < 4 || counts["cy ready"] < 4 {
		t.Errorf("ten runs at once went to %v", counts)
	}

	bob.sh("ip address flush dev eth0 && ip address add 10.9.0.99/24 dev eth0").ok()
	eventually(t, "ada has bob's new address", func() bool { return ada.nodes()["bob"].Address == "10.9.0.99:7465" })
	equal(t, "host", ada.host("--on", "bob"), "bob")
}

func TestPartition(t *testing.T) {
	t.Parallel()
	lan := newLAN(t)
	ada := lan.node("ada").up("--lend", "never")
	bob := lan.node("bob").join(ada, "--cpus", "64")
	lan.node("cy").join(ada)
	p := ada.startFamily("-v", "--on", "bob")
	lan.cut(bob)
	equal(t, "host of a task that never started", ada.in(t).host(), "cy")
	p.await("bob is out of touch")
	ada.sees(bob, "down")
	lan.mend(bob)
	p.finish().exits(0)
	equal(t, "files", ada.list(), "half")
	equal(t, "host", ada.host("--on", "bob"), "bob")
}

func TestHostSleepsAndWakes(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	shared := newGate(t)
	bob := newNode(t, "bob").configure(shared.config()).join(ada)
	p := ada.startFamily("--mount", shared.dir+":rw")
	pid := bob.signal(syscall.SIGSTOP)
	p.wait().fails(125, "bob")
	ada.awaitNoGuests() // the runner holds them to their lease, as they could write to the mount
	ada.sees(bob, "down")
	must(t, unix.Kill(pid, unix.SIGCONT))
	equal(t, "host", ada.host(), "bob")
	equal(t, "files", ada.list(), "")
}

func TestSlowTransferShowsProgressAndOutlivesItsHost(t *testing.T) {
	t.Parallel()
	lan := newLAN(t)
	ada := lan.node("ada").up("--lend", "never")
	bob := lan.node("bob").join(ada, "--cpus", "64")
	lan.node("cy").join(ada)
	lan.hub.sh("tc qdisc add dev bob root tbf rate 4mbit burst 32k latency 100ms").ok()
	ada.write("input", noise(40<<20))
	term := ada.terminal()
	term.press("lull run --only -c 'echo $LULL_NODE $(wc -c <input)'\n", "sending files to bob", "of 40 MiB")
	bob.kill()
	term.await("cy 41943040")
}

func TestFirewallsAreFound(t *testing.T) {
	t.Parallel()
	lan := newLAN(t)
	ada, bob := lan.node("ada").up(), lan.node("bob")
	token := ada.lull("invite").ok()
	ada.sh("ip rule add ipproto 6 blackhole").ok()
	bob.tryUp("--join", token).fails(1, "TCP", "7465")
	ada.sh("ip rule del ipproto 6 blackhole; ip rule add ipproto 17 blackhole").ok()
	contains(t, bob.tryUp(append([]string{"--join", token}, dedicated...)...).exits(0).stderr, "can only call out", "UDP from ada", "reach it through ada")
	equal(t, "a run", ada.run("--on", "bob", "printenv", "LULL_NODE").ok(), "bob")
	contains(t, bob.doctor("relay"), "open UDP port 7465")
}

// Other programs may load any core, so the idle host is a dedicated one. It has
// half the other's power, and wins only because of that one's load. That load
// would starve other tests' guests, so this one runs alone.
func TestWorkAvoidsALoadedHost(t *testing.T) {
	var allowed unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &allowed))
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	ada, _ := newPool(t)
	newNode(t, "cy").join(ada, "--cpus", "1")
	bob := newNode(t, "bob")
	bob.wrap = []string{needProgram(t, "taskset"), "-c", fmt.Sprint(core)}
	bob.join(ada, "--lend", "spare")

	launch(t, bob.command("timeout", "120", "nice", "sh", "-c", "while :; do :; done"))
	eventually(t, "ada sees bob's load", func() bool { return ada.nodes()["bob"].OwnerLoad >= 1.6 })
	for range 5 {
		equal(t, "host", ada.host(), "cy")
	}
	ada.start("run", "--on", "bob", "true").await("owner")
}
