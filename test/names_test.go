//go:build linux

package test

import (
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
)

// treeEntry is `lull resolve --json`.
type treeEntry struct {
	Name, Kind, State, Home, Job, Note string
	HomeAddress                        string `json:"home_address"`
	Allowed                            bool
}

// takeName adds a service that nobody will call.
func (n *node) takeName(name string, flags ...string) {
	n.t.Helper()
	n.lull(append(append([]string{"service", "add", name}, flags...), "--", "true")...).ok()
}

func (n *node) lookUp(name string) treeEntry {
	n.t.Helper()
	return decode[treeEntry](n.lull("resolve", "--json", name).exits(0))
}

// subtree returns what a listing has, as NAME@HOME with spaces between.
func (n *node) subtree(args ...string) string {
	n.t.Helper()
	var words []string
	for _, e := range decode[[]treeEntry](n.lull(append([]string{"resolve", "--json"}, args...)...).exits(0)) {
		words = append(words, e.Name+"@"+e.Home)
	}
	return strings.Join(words, " ")
}

func TestNamesResolveFromAnyNode(t *testing.T) {
	t.Parallel()
	ada, hosts := newPool(t, "bob", "cy")
	bob, cy := hosts[0], hosts[1]
	bob.sees(cy, "available", "busy")
	bob.takeName("/lab/wiki", "--fact", "kind=web")
	bob.takeName("/lab/cache", "--fact", "kind=cache")
	cy.takeName("/home/cy/wiki", "--fact", "kind=web")

	wiki := ada.lookUp("LAB//wiki")
	equal(t, "entry", wiki, treeEntry{Name: "/lab/wiki", Kind: "service", State: "asleep", Home: "bob", Job: wiki.Job, HomeAddress: bob.listen, Allowed: true})
	equal(t, "home", ada.lookUp("/lab/cache").Home, "bob")
	contains(t, ada.doctor("names"), "names: 2, cache hits: 1,") // bob's reply was for all of /lab
	contains(t, cy.doctor("names"), "queries answered: 0")
	contains(t, ada.lull("resolve", "/lab/wiki").ok(), "asleep", "bob "+bob.listen, "kind=web")

	equal(t, "all", ada.subtree("/"), "/home/cy/wiki@cy /lab/cache@bob /lab/wiki@bob")
	equal(t, "a prefix", ada.subtree("/lab"), "/lab/cache@bob /lab/wiki@bob")
	equal(t, "by a fact", ada.subtree("/", "--fact", "kind=web"), "/home/cy/wiki@cy /lab/wiki@bob")
	equal(t, "by two", ada.subtree("/", "--fact", "kind=web", "--fact", "size=big"), "")
	equal(t, "jobs", bob.lull("jobs", "--json").ok(), "[]")

	ada.lull("resolve", "/lab/wiky").fails(1, "nothing is named /lab/wiky", "did you mean /lab/wiki?")
	ada.lull("resolve", "wiki").fails(1, "/home/cy/wiki", "/lab/wiki")
	ada.lull("resolve", "/a b").fails(2, "not a name")
	cy.lull("service", "add", "/lab/wiki", "true").fails(1, "already", "on bob")

	// The name goes to another home, behind the back of ada's cache and of bob's records.
	cy.lull("cancel", wiki.Job).ok()
	eventually(t, "the name is free", func() bool { return ada.subtree("/lab/") == "/lab/cache@bob" })
	cy.takeName("/lab/wiki")
	equal(t, "the new home", ada.lookUp("/lab/wiki").Home, "cy")
	equal(t, "by name on the old home", decode[struct{ Home string }](bob.lull("status", "--json", "/lab/wiki")).Home, "cy")

	bob.signal(syscall.SIGSTOP)
	contains(t, ada.lull("resolve", "/").exits(0).stderr, "names may be missing, as bob")
	bob.kill()
	ada.lull("resolve", "/lab/cache").fails(1, "last known home, bob")
	equal(t, "the others' names", ada.subtree("/"), "/home/cy/wiki@cy /lab/wiki@cy")
	equal(t, "under the same prefix", ada.lookUp("/lab/wiki").Home, "cy")
	ada.sees(bob.up(), "available", "busy")
	eventually(t, "its names are back", func() bool { return ada.lull("resolve", "/lab/cache").code == 0 })
}

func TestJobsAreFoundFromTheirOwnersNodes(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	eve := newNode(t, "eve").up("--lend", "never", "--join", ada.lull("invite", "--owner", "eve").ok())
	job := ada.batch("--name", "/old/style", "echo", "hello")
	equal(t, "a job's name with a slash", ada.status("/old/style").State, "succeeded")

	for _, word := range []string{job, "/jobs/" + job} {
		equal(t, "state", bob.status(word).State, "succeeded")
		equal(t, "output", bob.lull("logs", word).ok(), "hello")
		eve.lull("logs", word).fails(1, "another user") // even if she is root
	}
	for _, command := range []string{"tasks", "why", "wait"} {
		bob.lull(command, job).ok()
	}
	for _, command := range []string{"rm", "retry", "fetch"} {
		bob.lull(command, job).fails(1, "submitted on another node")
	}
	bob.lull("status", job[:5]).fails(1, "no job")
	bob.lull("status", "0000000000").fails(1, "no job")
	equal(t, "the owner's", bob.subtree("/jobs"), "/jobs/"+job+"@ada")
	equal(t, "another's", eve.subtree("/jobs"), "")
	equal(t, "the services", bob.subtree("/"), "")

	ada.takeName("/private", "--allow", "me")
	equal(t, "who may connect", fmt.Sprint(bob.lookUp("/private").Allowed, eve.lookUp("/private").Allowed), "true false")
	eve.lull("logs", "/private").fails(1, "another user")

	held := ada.lull("submit", "--hold", "true").ok()
	eve.lull("cancel", held).fails(1, "another user")
	bob.lull("cancel", held).ok()
	eventually(t, "it is cancelled", func() bool { return ada.status(held).State == "cancelled" })

	if os.Geteuid() == 0 { // only root's nodes have several users
		user := newNode(t, "unused").ordinary()
		user.env = []string{"LULL_DIR=" + bob.state}
		user.lull("status", job).fails(1, "another user")
	}
}

func TestAddsAtOneInstantLeaveOneHolder(t *testing.T) {
	t.Parallel()
	ada, bob := newPair(t)
	for i := range 4 {
		name := fmt.Sprint("/race/n", i)
		one, other := ada.start("service", "add", name, "true"), bob.start("service", "add", name, "true")
		if one.wait().code != 0 && other.wait().code != 0 {
			t.Fatalf("both adds of %s failed", name)
		}
		other.wait()
		eventually(t, "one home holds "+name, func() bool { return strings.Count(ada.subtree("/"), name+"@") == 1 })
		equal(t, "home", ada.lookUp(name).Home, bob.lookUp(name).Home)
	}
}

func TestANameTakenTwiceInAPartition(t *testing.T) {
	t.Parallel()
	lan := newLAN(t)
	ada, hosts := lan.pool(2)
	first, second := hosts[0], hosts[1]
	lan.cut(first)
	first.takeName("/lab/wiki")
	second.takeName("/lab/wiki")
	lost := ada.lookUp("/lab/wiki")
	equal(t, "home in the partition", lost.Home, "h2")
	ada.sees(first, "down")
	lan.mend(first)

	renamed := "/lab/wiki." + lost.Job
	eventually(t, "the loser is told", func() bool { return strings.Contains(second.doctor("names"), renamed) })
	for _, n := range []*node{ada, first, second} {
		eventually(t, n.name+" sees both", func() bool { return n.subtree("/") == "/lab/wiki@h1 "+renamed+"@h2" })
		equal(t, "home from "+n.name, n.lookUp("/lab/wiki").Home, "h1")
	}
	contains(t, ada.lookUp(renamed).Note, "it was /lab/wiki", "h1")
	equal(t, "by name on the loser", decode[struct{ Home string }](second.lull("status", "--json", "/lab/wiki")).Home, "h1")
}

// Any node may have jobs, so with more than a few their group is asked by multicast.
func TestALargeGroupIsAsked(t *testing.T) {
	t.Parallel()
	ada, hosts := newLAN(t).pool(5)
	job := hosts[0].lull("submit", "--hold", "true").ok()
	equal(t, "home", ada.lookUp("/jobs/"+job).Home, "h1")
	others := ""
	for _, n := range hosts[1:] {
		others += n.doctor("names")
	}
	if strings.Count(others, "queries answered: 0") < len(hosts[1:])-2 {
		t.Error("others than its home and two standbys answered:", others)
	}
}

func TestResolveGivesARunningServicesAddress(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	bob := newNode(t, "bob").configure("[lend]\nnetwork = \"host\"\n").join(ada)
	ada.lull("service", "add", "/web", "--always", "--", needProgram(t, "python3"), "-m", "http.server", "-b", "127.0.0.1", "{port}").ok()
	eventually(t, "it runs", func() bool { return bob.lookUp("/web").State == "running" })
	at := decode[struct{ Node, Address string }](bob.lull("resolve", "--json", "/web"))
	equal(t, "node", at.Node, "bob")
	conn, err := net.Dial("tcp", at.Address)
	must(t, err)
	conn.Close()
	bob.lull("service", "rm", "/web").ok()
	ada.leftNothing(bob)
}
