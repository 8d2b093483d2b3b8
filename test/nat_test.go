//go:build linux

package test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// hide puts an isolated node behind a router of its own on the LAN, which does NAT and lets nothing in. All such nodes have one address.
func (l *lan) hide(n *node) *node {
	l.t.Helper()
	needProgram(l.t, "nft")
	l.node(n.name + "-nat").sh(fmt.Sprintf(`set -e
		ip link add lan up type veth peer name eth0 netns %s; ip address add 192.168.0.254/24 dev lan
		echo 1 >/proc/sys/net/ipv4/ip_forward
		nft 'table ip nat {
			chain out { type nat hook postrouting priority 100; oifname eth0 masquerade random; }
			chain closed { type filter hook input priority 0; iifname eth0 drop; }
		}'`, n.networkFile())).ok()
	n.sh("ip address add 192.168.0.1/24 dev eth0 && ip link set eth0 up && ip route add default via 192.168.0.254").ok()
	return n
}

func (l *lan) behindNAT(name string) *node { return l.hide(isolatedNode(l.t, name)) }

func (n *node) awaitRelays(other *node, want ...string) {
	n.t.Helper()
	eventually(n.t, fmt.Sprint(n.name, " reaches ", other.name, " through ", want), func() bool {
		return slices.Equal(slices.Sorted(slices.Values(n.nodes()[other.name].Relays)), want)
	})
}

func TestNodesThatCanOnlyCallOut(t *testing.T) {
	t.Parallel()
	lan := newLAN(t)
	ada := lan.node("ada").up(dedicated...)
	hal, ivy := lan.behindNAT("hal"), lan.behindNAT("ivy").configure("[lend]\nnetwork = \"host\"\n")
	said := hal.tryUp(append([]string{"--join", ada.lull("invite", "--mine").ok()}, dedicated...)...).exits(0).stderr
	contains(t, said, "can only call out", "behind NAT", "through ada")
	ivy.join(ada)
	hal.sees(ivy, "available")
	contains(t, ada.lull("nodes").ok(), "via ada")

	t.Run("runs and files", func(t *testing.T) {
		for i, pair := range [][2]*node{{ada, hal}, {hal, ada}, {hal, ivy}, {ivy, hal}} {
			from, host := pair[0].in(t), pair[1].name
			data := noise(3<<20 + i)
			from.write("in", data)
			equal(t, "the host", from.sh("echo said | lull run --on "+host+" -c 'cp in out; echo $LULL_NODE $(cat)'").ok(), host+" said")
			equal(t, "the copy is right", from.read("out") == data, true)
		}
	})
	t.Run("a batch", func(t *testing.T) {
		hal := hal.in(t)
		hal.batch("--require", "host.outbound_only && !host.local", "--array", "1-20", "-c", "echo $LULL_NODE >{}.txt")
		equal(t, "results", hal.sh("cat *.txt | uniq -c | xargs").ok(), "20 ivy")
	})
	t.Run("a service", func(t *testing.T) {
		ivy.in(t).addEcho("/echo", "--on", "ivy", "--allow", "*")
		for _, n := range []*node{ada, hal} {
			p := n.in(t).start("connect", "/echo", "--listen", "127.0.0.1:8000").await("8000")
			equal(t, "its answer", n.greet("127.0.0.1", p.stdout.String()), "ivy hi")
		}
		ivy.lull("service", "rm", "/echo").ok()
	})
	t.Run("a gang", func(t *testing.T) {
		needProgram(t, "python3")
		ivy := ivy.in(t)
		ivy.write("sum", sum)
		equal(t, "output", ivy.sh("echo input | lull run --nodes 3 ./sum").ok(), "sum 3 input")
	})
	t.Run("the owner's bound", func(t *testing.T) {
		hal := hal.in(t)
		passed := func() float64 { return ada.metrics()["lull_relay_bytes_total"] }
		ada.configure("[lend]\nrelay_rate = \"1M\"\n").up()
		contains(t, ada.lull("policy").ok(), "at most 1 MiB a second")
		hal.write("in", noise(2<<20))
		before, began := passed(), time.Now()
		equal(t, "size", hal.run("--on", "ivy", "-c", "wc -c <in; cksum in >/dev/null").ok(), "2097152")
		// A busy machine can only make it slower.
		if bytes, allowed := passed()-before, (time.Since(began).Seconds()+0.3)*(1<<20); bytes < 2<<20 || bytes > allowed {
			t.Errorf("the relay passed on %.0f bytes, and may have passed on %.0f", bytes, allowed)
		}

		// A run gets through beside one that fills the way, and whose connection outlives its pings.
		ada.configure("[lend]\nrelay_rate = \"256K\"\n").up()
		flood := launch(t, hal.command("sh", "-c", "exec lull run --on ivy cat /dev/urandom >/dev/null"))
		before = passed()
		eventually(t, "it floods", func() bool { return passed() > before+1<<19 })
		equal(t, "a run beside it", hal.run("--on", "ivy", "printenv", "LULL_NODE").ok(), "ivy")
		if log := ivy.log(); strings.Contains(log, "could not prepare") {
			t.Errorf("that run had to be tried again:\n%s", log)
		}
		flood.signal(syscall.SIGKILL)

		ada.configure("[lend]\nrelay_rate = \"off\"\n").up()
		contains(t, hal.lull("doctor").exits(1).stdout, "through ada: the owner of that node has turned relaying off", "no member that it can call relays")
		contains(t, ada.doctor("relay"), "relays nothing")
		equal(t, "the relay's own run", ada.run("--on", "ivy", "printenv", "LULL_NODE").ok(), "ivy")
	})
}

// A service, a run and a --once task are the kinds of work that a lapsed lease would end.
func TestALostRelayCostsNoWork(t *testing.T) {
	t.Parallel()
	lan := newLAN(t)
	ada := lan.node("ada").up("--lend", "never")
	bob := lan.node("bob").up("--lend", "never", "--join", ada.lull("invite", "--mine").ok())
	hal := lan.behindNAT("hal").up("--lend", "never", "--join", ada.lull("invite", "--mine").ok())
	gate := newGate(t)
	ivy := lan.behindNAT("ivy").configure(gate.config()).join(ada, "--cpus", "2")
	hal.awaitRelays(ivy, "ada", "bob")
	hal.sees(ivy, "available")

	wait := fmt.Sprintf("until test -e %s/open; do sleep 0.1; done", gate.dir)
	job := hal.submit("--once", "--mount", gate.dir+":rw", "-c", "echo began >&2; "+wait+"; echo whole >result")
	run := hal.start("run", "--mount", gate.dir+":rw", "-c", "i=0; until test -e "+gate.dir+"/open; do i=$((i+1)); echo $i; sleep 0.1; done")
	run.await("1\n")
	hal.awaitLog(job, "began")

	if bob.metrics()["lull_relay_connections"] > ada.metrics()["lull_relay_connections"] {
		ada, bob = bob, ada
	}
	lan.cut(ada)
	hal.awaitRelays(ivy, bob.name)
	run.await("\n200\n") // which takes longer than a lease
	gate.open()

	for i, line := range strings.Fields(run.wait().ok()) {
		equal(t, "a line of the run's", line, fmt.Sprint(i+1))
	}
	hal.lull("wait", job).ok()
	equal(t, "the result", hal.read("result"), "whole\n")
	equal(t, "its log", strings.Count(hal.logs("--stderr", job), "began"), 1)
}

// lastWords has the second rank say its piece and exit when the gate opens, and the first wait for that.
const lastWords = `#!/usr/bin/python3
import os, socket, sys, time
host, port = os.environ["LULL_FIRST"].split(":")
if os.environ["LULL_RANK"] == "0":
    c = socket.create_server(("", int(port))).accept()[0]
    print("connected", flush=True)
    print("heard", c.makefile().read())
    sys.exit()
while (c := socket.socket()).connect_ex((host, int(port))): time.sleep(0.02)
while not os.path.exists(sys.argv[1]): time.sleep(0.02)
c.sendall(b"goodbye")
`

func TestARankEndsWhileItsRelayIsAway(t *testing.T) {
	t.Parallel()
	needProgram(t, "python3")
	lan, gate := newLAN(t), newGate(t)
	ada := lan.node("ada").up("--lend", "never")
	hal, ivy := lan.behindNAT("hal").configure(gate.config()).join(ada), lan.behindNAT("ivy").configure(gate.config()).join(ada)
	hal.sees(ivy, "available")
	ada.write("rank", lastWords)
	run := ada.start("run", "--nodes", "2", "--mount", gate.dir+":rw", "./rank", gate.dir+"/open").await("connected")
	ada.configure("[lend]\nrelay_rate = \"off\"\n").up() // which leaves its own calls alone
	gate.open()
	eventually(t, "one rank has ended, with its claim", func() bool {
		nodes := ada.nodes()
		return nodes["hal"].GuestCPUs+nodes["ivy"].GuestCPUs == 1
	})
	ada.configure("").up()
	contains(t, run.wait().ok(), "heard goodbye")
}

func TestPilotsBehindNAT(t *testing.T) {
	t.Parallel()
	s, lan := newSlurm(t), newLAN(t)
	ada := lan.node("ada")
	lan.hide(s.node)
	ada.env = s.env
	through := fmt.Sprintf("[%q, %q, \"env\"", s.wrap[0], s.wrap[1]) // as ssh to a login node would
	ada.configure(strings.Replace(s.table("main", "user = \"root\"\npilots = 1\nidle = \"1s\"\ntime = \"10m\""), `["env"`, through, 1)).up("--lend", "never")
	ada.write("in", "sent")
	ada.batch("--overflow", "-c", "echo $LULL_NODE $(cat in) >out")
	contains(t, ada.read("out"), "pilot-", " sent")
	s.awaitQueue(0)
	ada.awaitAlone()
}
