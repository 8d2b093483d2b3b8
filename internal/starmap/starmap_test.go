package starmap

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/rule"
)

func TestMain(m *testing.M) {
	Init()
	os.Exit(m.Run())
}

func newPool(t testing.TB) *Pool {
	p := &Pool{}
	t.Cleanup(p.Close)
	return p
}

// body makes a script whose lines from the second are those of place.
func body(lines ...string) Script {
	return Script{"m.star", "def place(request):\n    " + strings.Join(lines, "\n    ") + "\n"}
}

func host(name string, power float64, room int) place.Host {
	return place.Host{Node: model.NodeID("id-" + name), Name: name, Power: power, Free: float64(room), CPUs: 1, Room: room, Capacity: max(room, 1), Facts: &rule.Host{}}
}

func request(claims int, hosts ...place.Host) *place.Request {
	return &place.Request{Wants: []place.Want{{ID: "j1", Claims: claims, Tasks: claims, Hosts: hosts, Facts: &rule.Job{Name: "first"}}}}
}

// sample is a graph of two jobs. The second can run only on birch.
func sample() *place.Request {
	r := request(1, host("alder", 50, 2), host("birch", 100, 1))
	r.Wants = append(r.Wants, place.Want{ID: "j2", Claims: 1, Tasks: 1, Hosts: r.Wants[0].Hosts[1:], Facts: &rule.Job{Name: "second"}})
	r.Edges = []place.Edge{{From: 0, To: 1, Bytes: 7}}
	return r
}

var known = []string{"alder", "birch", "cedar"}

func show(plan place.Plan) string {
	var lists []string
	for _, list := range plan.Hosts {
		var entries []string
		for _, c := range list {
			entries = append(entries, strings.TrimSuffix(fmt.Sprintf("%s=%.3g", strings.TrimPrefix(string(c.Node), "id-"), c.Score), "=0"))
		}
		lists = append(lists, strings.Join(entries, " "))
	}
	if plan.Wider {
		lists = append(lists, "wider")
	}
	if plan.Query {
		lists = append(lists, "query")
	}
	return strings.Join(lists, "|")
}

func TestAMapperWaitsForAFastHostThatIsSoonFree(t *testing.T) {
	p, s := newPool(t), body("return [min(request.hosts, key=lambda h: h.free_in + 60000 / h.power)]")
	for freeIn, want := range map[time.Duration]string{time.Minute: "birch", time.Hour: "alder", model.Forever: "alder"} {
		r := request(1, host("alder", 50, 2), host("birch", 100, 0))
		r.Wants[0].Hosts[1].FreeIn = freeIn
		expect(t, p, s, r, want)
	}
}

func expect(t *testing.T, p *Pool, s Script, r *place.Request, want string) {
	t.Helper()
	if plan, _, err := p.Map(t.Context(), s, r, known); err != nil || show(plan) != want {
		t.Errorf("%s\ngot %q, %v; want %q", s.Source, show(plan), err, want)
	}
}

func expectFault(t *testing.T, err error, want string) {
	t.Helper()
	if _, ok := errors.AsType[*Error](err); !ok || !strings.HasPrefix(err.Error(), "m.star:"+want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want m.star:%s", err, want)
	}
}

func TestResults(t *testing.T) {
	p := newPool(t)
	for result, want := range map[string]string{
		`request.hosts`:                    "alder birch|",
		`[]`:                               "|",
		`("birch", "cedar", ("alder", 2))`: "birch alder=2|",
		`{j: request.hosts for j in request.jobs}`: "alder birch|birch",
		`{"second": ["birch"], "j1": ["alder"]}`:   "alder|birch",
		`sorted(request.hosts, reverse = True)`:    "birch alder|",
		`wider()`:                                  "||wider",
		`query()`:                                  "||query",
		`mappers.querying(request)`:                "||query",
		`mappers.fastest(request)`:                 "birch=100 birch=100 alder=50|",
		`mappers.fastest(request, ["alder", "alder", "cedar"])[:1]`:     "alder=50|",
		`{j: mappers.graph(request, job = j) for j in request.jobs}`:    "birch=10|birch=20",
		`[h for h in request.hosts if h in set(request.jobs[1].hosts)]`: "birch|",
	} {
		expect(t, p, body("return "+result), sample(), want)
	}
	r := sample()
	r.Widest, r.Fresh = true, true
	expect(t, p, body("return wider()"), r, "|")
	_, _, err := p.Map(t.Context(), body("return query()"), r, known)
	expectFault(t, err, "2: place returned query(), but")

	plan, _, err := p.Map(t.Context(), body(`return reserve(["birch", "alder"], after = 90)`), sample(), known)
	if err != nil || plan.After != 90*time.Second || len(plan.Hosts[0]) != 2 {
		t.Errorf("got %+v and %v", plan, err)
	}
	for _, after := range []string{"-1", "3601", `float("nan")`, `"soon"`} {
		_, _, err = p.Map(t.Context(), body("return reserve(request.hosts, "+after+")"), sample(), known)
		expectFault(t, err, "2: reserve: after is ")
	}
}

func TestWhatAScriptSees(t *testing.T) {
	r := sample()
	r.Scope, r.Caller = "lab/east", place.Caller{User: "ada", Groups: []string{"staff"}}
	r.Wants[0].Runtime, r.Wants[1].On = 1500*time.Millisecond, []model.NodeID{"id-birch"}
	r.Wants[0].Facts.Facts = rule.ParseFacts(map[string]string{"stage": "search", "size": "2K", "wait": "1.5s", "hot": "true", "none": ""})
	r.Wants[0].Hosts[0].Facts = &rule.Host{Memory: 1 << 40, Bandwidth: 10, Features: []string{"avx2"}, Labels: map[string]string{"rack": "3"}}
	_, printed, err := newPool(t).Map(t.Context(), body(
		`job, host, edge = request.job, request.hosts[0], request.edges[0]`,
		`print(request.scope, request.caller.user, request.caller.groups)`,
		`print(job, job.id, job.runtime, job.facts, request.jobs[1].on)`,
		`print(host, host.memory, host.features, host.labels, host.room, host.fetch_time(25))`,
		`print(edge, edge.bytes, job.outputs == edge.target.inputs, math.sqrt(4), sum([1, 2]))`,
		`print([n for v in (request, job, host, edge, request.caller) for n in dir(v) if getattr(v, n) == None])`,
		`for i in range(1000): print("\x1b\n" + "x" * 1000)`,
		`return []`), r, known)
	want := []string{
		`lab/east ada ["staff"]`,
		`first j1 1.5 {"hot": True, "none": "", "size": 2048, "stage": "search", "wait": 1.5} ["birch"]`,
		`alder 1099511627776 ["avx2"] {"rack": "3"} 2 2.5`,
		`first -> second 7 True 2.0 3`,
		`[]`,
		"  " + strings.Repeat("x", maxLine-2) + "...",
	}
	if err != nil || len(printed) != maxLines+1 || !slices.Equal(printed[:len(want)], want) {
		t.Errorf("got %v and %d lines: %q", err, len(printed), printed[:min(len(printed), len(want))])
	}
}

func TestTrimmingHidesNothing(t *testing.T) {
	p, r := newPool(t), sample()
	one := map[string]string{"x": "1"}
	r.Wants[0].Hosts[1].Facts = &rule.Host{Features: []string{"x"}, Devices: []string{"x"}, Labels: one, Facts: rule.ParseFacts(one)}
	for _, field := range []string{"h.features", "h.devices", "h.labels", "h.facts", "getattr(h, 'fa' + 'cts')"} {
		expect(t, p, body("return [h for h in request.hosts if 'x' in "+field+"]"), r, "birch|")
	}
}

func TestOnlyTheSeedChangesAResult(t *testing.T) {
	p, r := newPool(t), sample()
	s := body("calls.append(1)", "return [(random.choice(random.shuffled(request.hosts)), random.random() + len(calls))]")
	s.Source += "calls = []\n"
	var got []place.Choice
	for _, r.Seed = range []uint64{1, 1, 2} {
		plan, _, err := p.Map(t.Context(), s, r, known)
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, plan.Hosts[0]...)
	}
	if got[0] != got[1] || got[0] == got[2] {
		t.Errorf("got %v", got)
	}
}

func TestCheck(t *testing.T) {
	for want, s := range map[string]Script{
		"1: the mapper has 262145 bytes":                    {"m.star", strings.Repeat("#", MaxSource+1)},
		"1: there is no function place":                     {"m.star", "x = 1"},
		"1: place takes one argument":                       {"m.star", "def place(): pass"},
		"1: a mapper can't load":                            {"m.star", "load('x', 'y')\ndef place(r): pass"},
		"2: unexpected ']'":                                 body("return ]"),
		"2: break not in a loop":                            body("break"),
		"2: there is no open;":                              body("open('x')"),
		"3: there is no hsots; did you mean hosts?":         body("hosts = []", "return hsots"),
		"2: there is no .host; did you mean hosts?":         body("return request.host"),
		"2: there is no .room;":                             body("return request.job.room"),
		"2: there is no .powr; did you mean power?":         body("return [h.powr for h in request.hosts]"),
		"2: there is no .neardata; did you mean near_data?": body("return mappers.neardata(request)"),
		"2: there is no v0;":                                body("v0" + strings.Repeat("+v1", MaxSource/4)),
	} {
		expectFault(t, Check(s), want)
	}
	for _, s := range []Script{body("fail('not run')"), body("m = math", "m.pow(1, 2)"), body("request = request.job", "return 'a b'.split() + [request.claims]")} {
		if err := Check(s); err != nil {
			t.Error(err)
		}
	}
}

func TestFailuresHaveALineAndACause(t *testing.T) {
	p := newPool(t)
	for want, s := range map[string]Script{
		"3: fail: no good":                                  body("pass", `fail("no\ngood")`),
		"2: host has no .claims":                            body("return request.hosts[0].claims"),
		"2: function place called recursively":              body("return place(request)"),
		"3: function f missing 1 argument":                  body("def f(x): pass", "f()"),
		"1: place returned NoneType":                        body("pass"),
		"3: place returned host":                            body("if True:", "    return request.hosts[0]", "return []"),
		"2: place returned string":                          body("return 'alder'"),
		"2: a list of hosts has an entry of type int":       body("return [1]"),
		"2: a score is NaN":                                 body("return [('alder', float('nan'))]"),
		"2: a score has type string":                        body("return [('alder', 'birch')]"),
		`3: there is no host "brich"; did you mean birch?`:  body("def f(): return ['brich']", "return f()"),
		`2: there is no job "secnod"; did you mean second?`: body("return {'secnod': []}"),
		"2: place returned more than 100000 entries":        body("return request.hosts * 50001"),
		"2: fastest: for parameter request":                 body("return mappers.fastest(request.hosts)"),
		"2: the mapper took more than":                      body("while True: pass"),
		"3: the mapper took more than 2s of CPU time":       body("pass", "return max(range(1 << 60))"),
		"2: there is no reqest; did you mean request?":      body("return reqest.hosts"),
	} {
		_, _, err := p.Map(t.Context(), s, sample(), known)
		expectFault(t, err, want)
		expect(t, p, body("return ['alder']"), sample(), "alder|")
	}
}

func TestMemory(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("under the race detector, these scripts run out of time or addresses first")
	}
	p := newPool(t)
	for want, s := range map[string]Script{
		"3: the mapper needed more than 256 MiB": body("pass", "x = [0] * (1 << 26)"),
		"4: the mapper needed more than 256 MiB": body("x = []", "for i in range(600):", "    x.append('x' * (1 << 20))", "max(range(1 << 60))"),
		"4: the mapper nests values too deeply":  body("x = ()", "for i in range(1000000): x = (x,)", "str(x)"),
	} {
		_, _, err := p.Map(t.Context(), s, sample(), known)
		expectFault(t, err, want)
	}
	// Garbage doesn't count.
	expect(t, p, body("kept = 'x' * (80 << 20)", "for i in range(400): x = 'x' * (1 << 20)", "return []"), sample(), "|")
}
