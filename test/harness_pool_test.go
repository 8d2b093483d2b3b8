//go:build linux

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// dedicated is how a host lends unless a test says otherwise. The load of the
// machine that the nodes share then makes no difference.
var dedicated = []string{"--lend", "always", "--cpus", "2"}

// newPool starts nodes on loopback: ada, who lends nothing, and the named hosts.
func newPool(t testing.TB, names ...string) (ada *node, hosts []*node) {
	t.Helper()
	ada = newNode(t, "ada").up("--lend", "never")
	for _, name := range names {
		hosts = append(hosts, newNode(t, name).join(ada))
	}
	return ada, hosts
}

// newPoolFor is a pool of ada alone, in which she may use a host of that tier. A basic one serves only its own user.
func newPoolFor(t testing.TB, tier string) (ada *node) {
	t.Helper()
	if ada = newNode(t, "ada"); tier == "basic" {
		ada.ordinary()
	}
	return ada.up("--lend", "never")
}

// newPair is a pool in which all of ada's work goes to bob.
func newPair(t testing.TB) (ada, bob *node) {
	t.Helper()
	ada, hosts := newPool(t, "bob")
	return ada, hosts[0]
}

// join starts the node as another machine of the inviter's owner, and waits until the inviter has its ad.
func (n *node) join(inviter *node, flags ...string) *node {
	n.t.Helper()
	whose := "--mine"
	if inviter.program != "" { // an earlier release lacks that flag
		whose = "--owner=" + inviter.nodes()[inviter.name].Owner
	}
	n.up(append(append([]string{"--join", inviter.lull("invite", whose).ok()}, dedicated...), flags...)...)
	inviter.sees(n, "available", "busy")
	return n
}

// joinAsStranger starts the node as a machine of someone whom the inviter's user has not trusted.
func (n *node) joinAsStranger(inviter *node, flags ...string) *node {
	n.t.Helper()
	n.up(slices.Concat([]string{"--join", inviter.lull("invite", "--owner", n.name).ok()}, dedicated, flags)...)
	inviter.sees(n, "available", "busy")
	return n
}

// newStrangers is a pool in which all of ada's work goes to bob, whom she has not trusted.
func newStrangers(t testing.TB) (ada, bob *node) {
	t.Helper()
	ada, _ = newPool(t)
	return ada, newNode(t, "bob").joinAsStranger(ada).needView()
}

// listed is an element of `lull nodes --json`.
type listed struct {
	Name, State, Cluster, Part, Lend, Tier, Owner, Address, ID string

	CPUs      int
	FreeCPUs  float64 `json:"free_cpus"`
	OwnerLoad float64 `json:"owner_load"`
	GuestCPUs int     `json:"guest_cpus"`
	Power     float64
	Labels    map[string]string
	Relays    []string

	Exclusive, Kept, Manager bool
}

// nodes returns the node's view, by name.
func (n *node) nodes() map[string]listed {
	n.t.Helper()
	view := map[string]listed{}
	for _, l := range decode[[]listed](n.lull("nodes", "--json").exits(0)) {
		view[l.Name] = l
	}
	return view
}

// sees waits until the node lists another in one of those states. "" is not listed.
func (n *node) sees(other *node, states ...string) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("%s lists %s as %q", n.name, other.name, states), func() bool {
		return strings.Contains("|"+strings.Join(states, "|")+"|", "|"+n.nodes()[other.name].State+"|")
	})
}

// doctor returns what `lull doctor` says on a topic, remedies included.
func (n *node) doctor(topic string) (text string) {
	n.t.Helper()
	for _, c := range decode[[]struct{ Topic, Text, Remedy string }](n.lull("doctor", "--json")) {
		if c.Topic == topic {
			text += c.Text + "; " + c.Remedy + "\n"
		}
	}
	return text
}

// needNamespaces skips unless the host's tasks see their files at the same paths.
func (n *node) needNamespaces() {
	n.t.Helper()
	if tier := n.nodes()[n.name].Tier; tier != "system" && tier != "user" {
		lacking(n.t, "root or unprivileged user namespaces")
	}
}

// smallDisk mounts a file system of that size, such as "8m", on a directory.
func smallDisk(t testing.TB, dir, size string) {
	t.Helper()
	needRoot(t)
	must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755,size="+size))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

// lan is a bridge in a network namespace, to which nodes in their own are wired.
type lan struct {
	t     testing.TB
	hub   *node // never up; only runs commands beside the bridge
	count int
}

func newLAN(t testing.TB) *lan {
	t.Helper()
	needRoot(t)
	needProgram(t, "ip")
	l := &lan{t: t, hub: isolatedNode(t, "hub")}
	l.hub.sh("ip link add name hub type bridge mcast_snooping 0 && ip link set hub up").ok()
	return l
}

// isolatedNode is a node in a new network namespace, where it uses the default port.
func isolatedNode(t testing.TB, name string) *node {
	t.Helper()
	namespace := filepath.Join(tempDir(t), "net")
	must(t, os.WriteFile(namespace, nil, 0o600))
	n := newNode(t, name)
	n.sh(needProgram(t, "unshare") + " --net=" + namespace + " ip link set lo up").ok()
	t.Cleanup(func() { must(t, unix.Unmount(namespace, unix.MNT_DETACH)) })
	n.listen, n.wrap = "", []string{needProgram(t, "nsenter"), "--net=" + namespace}
	return n
}

// node wires in a new node. The Nth has the address 10.9.0.N on eth0.
func (l *lan) node(name string) *node {
	l.t.Helper()
	n := isolatedNode(l.t, name)
	l.count++
	l.hub.sh(fmt.Sprintf("ip link add name %[1]s type veth peer name eth0 netns %[2]s && ip link set dev %[1]s master hub up",
		name, strings.TrimPrefix(n.wrap[1], "--net="))).ok()
	n.sh(fmt.Sprintf("ip address add 10.9.0.%d/24 dev eth0 && ip link set eth0 up", l.count)).ok()
	return n
}

// cut drops all of a node's traffic, and mend lets it pass again.
func (l *lan) cut(n *node)  { l.hub.sh("ip link set dev " + n.name + " nomaster").ok() }
func (l *lan) mend(n *node) { l.hub.sh("ip link set dev " + n.name + " master hub").ok() }

// pool returns ada, who lends nothing, and that many hosts: h1, h2 and so on.
func (l *lan) pool(hosts int) (ada *node, joined []*node) {
	l.t.Helper()
	ada = l.node("ada").up("--lend", "never")
	for i := range hosts {
		joined = append(joined, l.node(fmt.Sprint("h", i+1)).join(ada))
	}
	return ada, joined
}

// leftNothing waits until none of this user's processes runs, and none of those hosts has a claim.
func (n *node) leftNothing(hosts ...*node) {
	n.t.Helper()
	eventually(n.t, "no process is left", func() bool { return len(n.guests()) == 0 })
	for _, host := range hosts {
		host.hosts()
	}
}
