//go:build linux

package test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// parts returns who is in each part, as the node lists them, such as "[e1 e2] [w1]".
func (n *node) parts() string {
	n.t.Helper()
	byPart := map[string][]string{}
	listing := n.lull("nodes", "--json").exits(0)
	for _, l := range decode[[]listed](listing) {
		if l.Cluster == "/uni" {
			byPart[l.Part] = append(byPart[l.Part], l.Name)
		}
	}
	var all []string
	for _, names := range byPart {
		all = append(all, fmt.Sprint(names))
	}
	slices.Sort(all)
	return strings.Join(all, " ") + listing.stderr
}

func partOf(nodes ...*node) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.name)
	}
	slices.Sort(names)
	return fmt.Sprint(names)
}

const lastingClient = `import socket, sys
s = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
print("connected", flush=True)
for line in sys.stdin.buffer:
    s.sendall(line)
s.shutdown(socket.SHUT_WR)
sys.stdout.buffer.write(s.makefile("rb").read())
`

// The least bound allows 25 nodes, so no smaller cluster splits. The timing, and splits that conflict, are tested in internal/sim.
func TestClusterSplitsAndMerges(t *testing.T) {
	t.Parallel()
	needRoot(t)
	needProgram(t, "ip")
	ada := isolatedNode(t, "ada")
	ada.sh("ip address add 10.1.0.1/24 dev lo && ip address add 10.2.0.1/24 dev lo").ok()
	ada.listen = "10.1.0.1:0"
	ada.up("--cluster", "/admin", "--lend", "never")
	ada.lull("cluster", "set", "/uni", "--accept", `"banned" not in job.facts`).ok()
	var east, west []*node
	join := func(side *[]*node, name string, subnet int) *node {
		n := newNode(t, fmt.Sprint(name, len(*side)+1)).configure(ampleOverhead)
		n.wrap, n.listen = ada.wrap, fmt.Sprintf("10.%d.0.1:0", subnet)
		*side = append(*side, n.joinCluster(ada, "/uni"))
		return n
	}
	for range 13 {
		join(&east, "e", 1)
		join(&west, "w", 2)
	}
	sleepers := []*node{join(&east, "e", 1), join(&west, "w", 2)}
	for _, n := range sleepers {
		n.lull("down").ok()
	}
	e, w, frugal := east[0], west[0], east[5]
	job := e.submit("--on", "e2,w2", "--array", "1-2", "sleep", "1000")
	e.awaitRunning(job, 2)
	w.addEcho("/lab/echo", "--on", "w3")
	_, port, _ := strings.Cut(e.connect("/lab/echo").address, ":")
	// One connection lasts throughout. The service answers when it ends.
	e.write("client.py", lastingClient)
	command := e.command("python3", "client.py", port)
	connection, err := command.StdinPipe()
	must(t, err)
	client := launch(t, command).await("connected")
	eventually(t, "the service runs", func() bool { return strings.Contains(e.lull("resolve", "--json", "/lab/echo").ok(), `"w3"`) })
	run := w.start("run", "--on", "e3", "cat")
	echoes := func(line string) {
		t.Helper()
		_, err := fmt.Fprintln(io.MultiWriter(run.stdin, connection), line)
		must(t, err)
		run.await(line)
	}
	echoes("before")
	ada.lull("down").ok() // it takes no authority

	frugal.lull("pause").ok() // so that it is no manager, which at that bound would keep callers waiting
	frugal.configure(ampleOverhead + "overhead_network = \"2K\"\n")
	eventually(t, "it has split", func() bool { return strings.Contains(e.doctor("cluster"), "/uni is in 2 parts") })
	for _, n := range append(sleepers, ada) {
		n.up()
	}
	divided := func() string { return partOf(east...) + " " + partOf(west...) }
	for _, n := range []*node{e, w, ada} {
		eventually(t, n.name+" lists a part for each subnet, with those that were down", func() bool { return n.parts() == divided() })
	}
	echoes("between")
	for _, joiner := range []*node{join(&east, "e", 1), join(&west, "w", 2)} {
		equal(t, "the parts, once "+joiner.name+" has joined", joiner.parts(), divided())
	}
	for _, n := range []*node{east[7], west[7]} {
		n.kill()
		contains(t, n.tryUp().exits(0).stderr, "its cluster /uni has 30 nodes, and the pool has 1 other cluster")
		equal(t, "the parts after a restart", n.parts(), divided())
	}

	// All that is said of /uni holds for both parts.
	contains(t, e.where("--cluster", "/uni", "--require", "host.cluster == '/uni' and host.name == 'w5'"), "w5")
	contains(t, ada.where("--cluster", "/uni", "--on", "w5"), "w5")
	ada.run("--fact", "banned=yes", "--on", "e5,w5", "true").fails(125, "each of e5, w5 does not accept this job, by the rule of cluster /uni;")
	ada.run("--cpus", "2", "true").fails(125, "ada lends nothing; cluster /uni lends at most 1 CPU")
	e.lull("service", "add", "/lab/echo", "true").fails(1, "there is a service /lab/echo already")
	contains(t, east[9].lull("resolve", "/lab/echo").ok(), "w1")
	contains(t, west[9].lull("resolve", "/jobs").ok(), job)
	// Two homes take one name, each while the other is down.
	first, second := west[10], east[10]
	first.addService("/lab/twice", "true")
	first.lull("down", "--keep-jobs").ok()
	second.addService("/lab/twice", "true")
	second.lull("down", "--keep-jobs").ok()
	first.up()
	second.up()
	eventually(t, "the later has given it up", func() bool { return strings.Contains(second.lull("resolve", "/lab/").exits(0).stdout, "/lab/twice.") })
	ada.lull("revoke", "w15").ok()
	for _, n := range []*node{e, w} {
		eventually(t, n.name+" has dropped the revoked node", func() bool { return !strings.Contains(n.parts(), "w15") })
	}
	west = west[:14]

	for _, n := range sleepers {
		n.lull("down").ok()
	}
	frugal.configure(ampleOverhead)
	whole := partOf(slices.Concat(east, west)...)
	for _, n := range []*node{e, w, ada} {
		eventually(t, n.name+" lists one part, with those that are down", func() bool { return n.parts() == whole })
	}
	for _, n := range sleepers {
		n.up()
		eventually(t, n.name+" is back with the rest", func() bool { return strings.Contains(n.doctor("cluster"), "/uni has ") && n.parts() == whole })
	}
	echoes("after")
	equal(t, "the run", run.finish().ok(), "before\nbetween\nafter")
	must(t, connection.Close())
	equal(t, "the service", client.wait().ok(), "connected\nw3 before\nbetween\nafter")
	for _, task := range e.tasks(job) {
		equal(t, "state", task.State, "running")
		equal(t, "attempts", task.Attempts, 1)
	}
	e.lull("cancel", job).ok()
}
