//go:build linux

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const whereAmI = "echo $LULL_NODE"

// placement is `lull place --json`.
type placement struct {
	Mapper, Scope string
	Hosts         []struct {
		Name, Refusal string
		Claims        int
		Score         *float64
		Cached        float64
	}
	Graph []struct {
		Name  string
		Hosts []string
	}
}

func (n *node) place(flags ...string) placement {
	n.t.Helper()
	return decode[placement](n.lull(append([]string{"place", "--json"}, flags...)...).exits(0))
}

// where returns the host that a run with these flags gets.
func (n *node) where(flags ...string) string {
	n.t.Helper()
	return n.run(append(flags, "-c", whereAmI)...).ok()
}

// racks is a pool in which bob is in rack 1 and cy in rack 2.
func racks(t *testing.T) (ada, bob, cy *node) {
	ada, _ = newPool(t)
	return ada, newNode(t, "bob").join(ada, "--label", "rack=1", "--memory", "1G"), newNode(t, "cy").join(ada, "--label", "rack=2", "--memory", "2G")
}

func TestRequireAndRank(t *testing.T) {
	t.Parallel()
	ada, _, _ := racks(t)
	for range 3 {
		equal(t, "required", ada.where("--require", "host.memory >= 1.5G"), "cy")
		equal(t, "two requirements", ada.where("--require", "host.cpus > 1", "--require", "host.labels.rack == job.facts.rack", "--fact", "rack=1"), "bob")
		equal(t, "ranked", ada.where("--rank", "host.memory"), "cy")
		equal(t, "ranked over a mapper", ada.where("--rank", "-host.memory", "--mapper", "random"), "bob")
	}
	ada.run("--require", "host.memory >= 16T", "true").fails(125, "does not meet --require")
	ada.run("--require", "host.memroy >= 1G", "true").fails(125, "column 6", "host.memory")
	ada.lull("submit", "--require", "host.name > 3", "true").fails(2, "column")
	ada.lull("submit", "--require", "host.labels.rak == 1", "true").fails(1, "column", "host.labels.rack")
	ada.lull("submit", "--fact", "size=3", "--rank", "job.facts.sise", "true").fails(1, "column", "job.facts.size")
	ada.lull("submit", "--mapper", "fastets", "true").fails(2, "did you mean fastest")
	equal(t, "jobs", strings.Count(ada.lull("jobs", "--json").ok(), `"id"`)-strings.Count(ada.lull("jobs", "--json").ok(), `"run"`), 0)

	job := ada.submit("--require", `host.labels.licence == "matlab"`, "-c", whereAmI)
	newNode(t, "di").join(ada, "--label", "licence=matlab")
	ada.lull("wait", job).ok()
	equal(t, "a host that came later", ada.logs(job), "di\n")
}

func TestHostsPublishFactsAndHomesLearn(t *testing.T) {
	t.Parallel()
	ada, bob, _ := racks(t)
	bob.write("facts", "#!/bin/sh\nprintf '# comment\\r\\nscratch = 200G\\r\\n\\r\\nsite=north\\r\\n'")
	bob.configure(fmt.Sprintf("[facts]\nscript = %q\nevery = '1s'", bob.path("facts")))
	type facts struct {
		Name, OS, Kernel string
		Disk, Bandwidth  int64
		RTT              float64
		Facts            map[string]string
	}
	seen := func() facts { return decode[[]facts](ada.lull("nodes", "--json"))[1] }
	eventually(t, "ada has bob's facts", func() bool { return seen().Facts["site"] == "north" })
	ada.sh("head -c 2M /dev/urandom >data").ok()
	equal(t, "by a fact", ada.run("--require", `(host.facts.scratch ?? 0) >= 100G && host.os != "" && host.disk > 0`, "-c", "cksum data >/dev/null; "+whereAmI).ok(), "bob")
	if f := seen(); f.Kernel == "" || f.RTT <= 0 || f.Bandwidth <= 0 {
		t.Errorf("bob is %+v", f)
	}
	// Another job, with the same large file.
	ada.write("note", "new")
	for _, mapper := range []string{"near-data", "near-data", "weighted"} {
		if first := ada.place("--mapper", mapper, "--rank", "host.cached").Hosts[0]; first.Name != "bob" || first.Cached < 0.99 {
			t.Errorf("%s puts first %+v", mapper, first)
		}
	}
	equal(t, "near the data", ada.where("--mapper", "near-data"), "bob")
	equal(t, "a link that was never measured", ada.where("--on", "cy", "--require", "job.input_size / host.bandwidth < 5m"), "cy")
	ada.run("--require", "(host.facts.scrach ?? 0) < 1", "true").fails(125, "did you mean host.facts.scratch")
	contains(t, ada.lull("place", "--rank", "host.facts.scratch").ok(), "--rank fails there")
	contains(t, ada.lull("place", "--not-cluster", "/nowhere").exits(0).stderr, "--not-cluster")

	job := ada.submit("--array", "1-100000", "--limit", "1", "--rank", `host.name == "bob"`, "--require", `(host.facts.site ?? "") != "south"`, "-c", "sleep 0.05; echo $LULL_NODE >&2")
	ada.awaitLog(job, "bob")
	bob.write("facts", "#!/bin/sh\necho site=south")
	ada.awaitLog(job, "cy")
	ada.lull("cancel", job).ok()

	bob.write("facts", "#!/bin/sh\necho nonsense")
	eventually(t, "the facts are withdrawn", func() bool { return len(seen().Facts) == 0 })
	contains(t, bob.doctor("facts"), "line 1", "NAME=VALUE")
}

func TestBuiltInMappers(t *testing.T) {
	t.Parallel()
	ada, bob, _ := racks(t)
	for _, mapper := range []string{"publishing", "querying", "random", "round-robin", "fastest", "pack", "near-data", "weighted", "graph"} {
		equal(t, mapper, ada.where("--mapper", mapper, "--not-on", "cy"), "bob")
		ada.batch("--mapper", mapper, "--array", "1-20", "true")
	}
	turn := ada.where("--mapper", "round-robin")
	if next := ada.where("--mapper", "round-robin"); next == turn {
		t.Errorf("round-robin chose %s twice", turn)
	}
	ada.configure("[jobs]\nmapper = 'weighted'\n[jobs.weights]\nmemory = 1")
	equal(t, "the node's mapper", ada.where(), "cy")
	ada.submit("--on", "bob", "sleep", "100")
	bob.hosts("running")
	equal(t, "pack", ada.where("--mapper", "pack"), "bob")
}

func TestPlaceShowsRefusalsAndRunsNothing(t *testing.T) {
	t.Parallel()
	ada, bob, cy := racks(t)
	bob.lends(`accept = "job.class != '' || job.cpus > 1"`)
	p := ada.place("--array", "1-9", "--", "touch", "ran")
	if h := p.Hosts; h[0].Name != "cy" || h[0].Claims != 2 || h[0].Score == nil || h[1].Refusal != "lends nothing" || h[2].Refusal != "does not accept this job" {
		t.Errorf("%+v", p)
	}
	contains(t, ada.lull("place", "--require", "host.labels.rack == 1", "--cpus", "2").ok(), "publishing", "does not meet --require")
	equal(t, "files", ada.list(), "")
	equal(t, "what cy has lent", cy.lull("guests", "--lent", "--json").ok(), "[]")
}

func TestStarlarkMappers(t *testing.T) {
	t.Parallel()
	ada, bob, _ := racks(t)
	ada.write("pick.star", "\ufeffdef place(request):\r\n    print(request.caller.node)\r\n    return [request.job.facts['host']]\r\n")
	equal(t, "chosen", ada.where("--mapper", "pick.star", "--fact", "host=cy"), "cy")
	contains(t, ada.lull("place", "--mapper", "pick.star", "--fact", "host=cy").exits(0).stderr, "pick.star: ada")

	// Against a constraint, and against an owner.
	bob.lends("accept = 'false'")
	for why, flags := range map[string][]string{"cy is ruled out": {"--fact", "host=cy", "--not-on", "cy"}, "bob does not accept": {"--fact", "host=bob"}} {
		job := ada.submit(append(flags, "--mapper", "pick.star", "true")...)
		eventually(t, "it waits", func() bool {
			return strings.Contains(ada.lull("why", job).ok(), why)
		})
		equal(t, "state", ada.status(job).State, "queued")
		ada.lull("cancel", job).ok()
	}

	for source, want := range map[string]string{
		"def place(request):\n    while True:\n        pass\n":      "bad.star:",
		"def place(request):\n    x = 1\n    fail('no good')\n":     "bad.star:3",
		"def place(request):\n    return ['cyy']\n":                 "bad.star:2",
		"def place(request):\n    return ['x' * 900000000] * 999\n": "bad.star:2",
	} {
		ada.write("bad.star", source)
		job := ada.submit("--mapper", "bad.star", "true")
		equal(t, "another job meanwhile", ada.where(), "cy")
		contains(t, ada.lull("wait", job).exits(1).stderr, "its mapper failed", want)
	}
	ada.run("--mapper", "bad.star", "true").fails(125, "its mapper failed: bad.star:")
	ada.write("bad.star", "def place(request)\n")
	ada.lull("submit", "--mapper", "bad.star", "true").fails(2, "bad.star:")
	ada.lull("submit", "--mapper", "none.star", "true").fails(2, "no such file")
}

func TestClasses(t *testing.T) {
	t.Parallel()
	ada, _, _ := racks(t)
	ada.write("sim", "#!/bin/sh\necho $LULL_NODE $LULL_CPUS $1")
	ada.write("sim-other", "#!/bin/false")
	must(t, os.WriteFile(filepath.Join(ada.state, "rack.star"),
		[]byte("def place(request):\n    return [h for h in request.hosts if h.labels['rack'] == str(int(request.job.facts['rack']))]\n"), 0o644))
	ada.configure(fmt.Sprintf(`
[jobs]
mapper = "fastest"
[class.sim]
cpus = 2
mapper = "rack.star"
facts = { rack = 2 }
program = { "linux/%s" = "./sim", "linux/riscv64" = "./sim-other" }
[class.alien]
program = { "linux/riscv64" = "./sim-other" }
[class.big]
require = "host.memory > 1G"
`, runtime.GOARCH))
	equal(t, "all from the class", ada.run("--only", "@sim", "x").ok(), "cy 2 x")
	equal(t, "overridden", ada.run("--cpus", "1", "--fact", "rack=1", "@sim", "y").ok(), "bob 1 y")
	equal(t, "in a batch", ada.logs(ada.batch("--array", "1-2", "@sim", "{}")), "cy 2 1\ncy 2 2\n")
	equal(t, "the class's requirement", ada.where("--class", "big"), "cy")
	equal(t, "the job's own", ada.where("--class", "big", "--require", "host.memory <= 1G"), "bob")
	equal(t, "mappers", ada.place("--class", "sim", "--mapper", "pack").Mapper+ada.place("--class", "sim").Mapper+ada.place("--class", "big").Mapper, "packrack.starfastest")
	ada.run("@alien").fails(125, "programs only for linux/riscv64")
	ada.run("--class", "smi", "true").fails(125, "did you mean sim")
}

func TestClusters(t *testing.T) {
	t.Parallel()
	ada := newNode(t, "ada").up("--lend", "never", "--cluster", "/uni/cs")
	for name, cluster := range map[string]string{"bob": "/uni/cs", "cy": "/uni/math"} {
		ada.sees(newNode(t, name).up(append(dedicated, "--join", ada.lull("invite", "--mine", "--cluster", cluster).ok())...), "available")
	}
	for range 3 {
		equal(t, "by default", ada.where(), "bob")
	}
	equal(t, "allowed", ada.where("--cluster", "/uni/math"), "cy")
	equal(t, "forbidden", ada.where("--not-cluster", "uni/cs/"), "cy")
	ada.run("--cluster", "/uni/maths", "true").fails(125, "did you mean /uni/math")
	ada.write("far.star", "def place(request):\n    return [h for h in request.hosts if h.cluster != '/uni/cs'] or wider()\n")
	equal(t, "wider", ada.where("--mapper", "far.star"), "cy")
	ada.awaitRunning(ada.submit("--array", "1-4", "sleep", "100"), 4)
}

func TestTogetherAndApart(t *testing.T) {
	t.Parallel()
	ada, bob, cy := racks(t)
	work := ada.submit("--name", "work", "--rank", "host.name == 'bob'", "sleep", "100")
	bob.hosts("running")
	equal(t, "together", ada.where("--together-with", "work"), "bob")
	equal(t, "apart", ada.where("--apart-from", "work", "--rank", "host.name == 'bob'"), "cy")
	dog := ada.submit("--apart-from", "work", "sleep", "100")
	cy.hosts("running")

	// What is watched doesn't come to its watchdog either.
	bob.sh("lull pause && lull evict").ok()
	eventually(t, "it waits", func() bool {
		return strings.Contains(ada.lull("why", work).ok(), "cy has a job that this one must stay apart from")
	})
	ada.lull("cancel", dog).ok()
	eventually(t, "it moves in", func() bool { g := cy.lodgers(); return len(g) == 1 && g[0].Job == work })

	bob.lull("resume").ok()
	done := ada.batch("--on", "bob", "true")
	equal(t, "with a job that has ended", ada.logs(ada.batch("--together-with", done, "-c", whereAmI)), "bob\n")
	ada.run("--apart-from", "nonesuch", "true").fails(125, "no job")
}

func TestTaskUpdatesItsFactsAndMovesWithThem(t *testing.T) {
	t.Parallel()
	ada, _, _ := racks(t)
	job := ada.batch("--fact", "rack=1", "--require", "host.labels.rack == job.facts.rack", "--checkpoint", "state", "-c",
		`echo $LULL_NODE; test -e state && exit; trap 'echo 1 >state; exit 85' TERM; echo fact rack=2 >$LULL_CONTROL; sleep 100 & wait`)
	equal(t, "hosts", ada.logs(job), "bob\ncy\n")
	contains(t, ada.lull("status", job).ok(), "rack=2")
}

func TestGraphIsPlacedAsAWhole(t *testing.T) {
	t.Parallel()
	ada, _, _ := racks(t)
	stage := func(name string, flags ...string) string {
		return ada.submit(append(flags, "--name", name, "--mapper", "graph", "--fact", "runtime=1s", "--fact", "output=100G", "-c", whereAmI)...)
	}
	first := stage("first", "--hold", "--on", "cy")
	stage("second", "--after", "first")
	last := stage("last", "--after", "second")
	contains(t, ada.lull("why", first).ok(), "lull start")
	if p := ada.place("--job", first); len(p.Graph) != 2 || p.Graph[1].Name != "last" || p.Graph[1].Hosts[0] != "cy" {
		t.Errorf("%+v", p)
	}
	ada.lull("down", "--keep-jobs").ok() // a home that is also a host has the data too
	equal(t, "state after a restart", ada.up().status(first).State, "queued")
	ada.lull("start", first).ok()
	ada.lull("wait", last).ok()
	equal(t, "the last stage stays with the data", ada.logs(last), "cy\n")
}
