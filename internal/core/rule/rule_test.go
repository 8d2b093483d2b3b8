package rule

import (
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/lullpool/lull/internal/core/model"
)

var (
	testHost = &Host{
		Name: "lab-7", Arch: "amd64", Kernel: "5.15.0-91", Groups: []string{"staff", "lab"}, CPUs: 8, Memory: 32 << 30, FreeMemory: 4 << 30,
		Power: 12, RTT: 0.002, Bandwidth: 100 << 20, Cached: 0.5, Local: true,
		Labels: map[string]string{"rack": "3", "ram": "512m", "gpu-model": "a100", "ssd": "true", "version": "1.10"},
		Facts:  ParseFacts(map[string]string{"scratch": "200G", "uptime": "3d", "quiet": "TRUE", "version": "1.10", "cold": "-4.5", "odd": "NaN"}),
	}
	testJob = &Job{
		User: "ada", Owner: "ada", Groups: []string{"lab"}, CPUs: 2, Memory: 512 << 20, InputSize: 1 << 30, Time: 1800,
		Facts: ParseFacts(map[string]string{"kind": "render", "need": "512m", "version": "1.1", "key": "rack"}),
	}
)

var conditions = map[string]bool{
	`host.memory >= 16G`: true,
	`host.memory == 32gib && host.memory == 32GB && job.memory == 0.5g`:   true,
	`job.memory == 512m && job.time == 30m && job.time == 30M`:            true,
	`job.time == 00:30:00 && 1d12h == 36h && host.rtt < 5ms`:              true,
	`job.memory == 256m * job.cpus && job.memory - 12m == 500m`:           true,
	`max(job.memory, 600m) == 600MiB && 1m == 60 && 1M == 1_048_576`:      true,
	`job.memory == (job.cpus > 1 ? 512m : 1G)`:                            true,
	`job.memory == (job.cpus > 1 ? 536870912 : 1G) && 1e-3 == 1ms`:        true,
	`"16G é" + '30m' == "16G é30m" && 1G > 1M // it's 3x`:                 true,
	`1 < job.cpus <= 2 and not job.attached`:                              true,
	`host.labels.rack == 3 && host.labels.rack == "3"`:                    true,
	`host.labels.ram >= 1G`:                                               false,
	`host.labels.ram == job.memory && host.labels.ssd == true`:            true,
	`host.labels["gpu-model"] == 3`:                                       false,
	`host.labels.none == "" && host.labels.none != 3`:                     true,
	`host.labels.none < 3 || host.labels.none >= 3`:                       false,
	`(host.labels.none ?? 4) == 4 && (host.labels.rack ?? 4) == 3`:        true,
	`"rack" in host.labels && "none" not in host.labels`:                  true,
	`host.labels[job.facts.key] == 3`:                                     true,
	`host.labels.version == job.facts.version`:                            false,
	`host.facts.version == "1.10" && host.facts.version == 1.1`:           true,
	`host.facts.scratch >= 100G && host.facts.scratch > 512m`:             true,
	`host.facts.uptime == 4320m && host.facts.cold < -4`:                  true,
	`job.facts.need == job.memory && job.facts.need < host.facts.scratch`: true,
	`host.facts.quiet && job.facts.kind == "render"`:                      true,
	`host.facts.x ?? job.facts.x ?? false`:                                false,
	`"x" in host.facts && host.facts.x > 1`:                               false,
	`host.kernel >= "5.4" && host.kernel < "5.100"`:                       true,
	`host.name matches "^lab-[0-9]+$" && host.name not endsWith "8"`:      true,
	`upper(host.name) startsWith "LAB" && host.name contains "-"`:         true,
	`host.name in ["a", "lab-7"] && job.memory in [256m, 512m]`:           true,
	`all(host.groups, # in job.groups)`:                                   false,
	`none(host.groups, # == "x") && any(host.groups, # == "lab")`:         true,
}

func TestConditions(t *testing.T) {
	for text, want := range conditions {
		e, err := Condition(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		if got, err := e.True(testHost, testJob); got != want || err != nil || e.String() != text {
			t.Errorf("%s: %v, %v; want %v", e, got, err, want)
		}
	}
}

var numbers = map[string]float64{
	`job.owner == "ada" ? 10 : 0`:       10,
	`host.local`:                        1,
	`host.facts.quiet + 2 * host.local`: 3,
	`host.labels.rack`:                  3,
	`host.memory / 512m`:                64,
	`host.bandwidth * 1m`:               6000 << 20,
	`2m`:                                120,
	`-2M`:                               -2 << 20,
	`7 / 2 + 7 % 4 + 2 ** 3 + .5`:       15,
	`count(host.groups, # != "lab") + len("né")`:   3,
	`len(host.labels) + len(job.groups)`:           6,
	`abs(int(host.facts.cold)) + ceil(0.1)`:        5,
	`min(host.cpus, 9, host.labels.rack)`:          3,
	`(host.facts.x * 2) ?? 7`:                      7,
	`if host.cpus > 4 { round(1.6) } else { 0.5 }`: 2,
}

func TestNumbers(t *testing.T) {
	for text, want := range numbers {
		e, err := Number(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		if got, err := e.Value(testHost, testJob); got != want || err != nil {
			t.Errorf("%s: %v, %v; want %v", text, got, err, want)
		}
	}
	_, err := Number("host.name")
	wantError(t, "host.name", err, "column 1: host.name is text, not a number")
}

func wantError(t *testing.T, text string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%.80s: got %v, want %s", text, err, want)
	}
}

var refusals = map[string]string{
	`host.memroy > 1G`:                 "column 6: there is no host.memroy; did you mean host.memory?",
	`"é" != "" && 1.5GiB < hots.disk`:  "column 23: there is no hots; did you mean host?",
	"true &&\n  job.usr == 'a'":        "column 7 of the expression's line 2: there is no job.usr; did you mean job.user?",
	`host.rack == 3`:                   "a label is host.labels.rack",
	`host.user == "a"`:                 "did you mean job.user?",
	`memory > 1G`:                      "column 1: there is no memory; did you mean host.memory or job.memory?",
	`host.name == alpha`:               `text goes in quotes, as in "alpha"`,
	`host.local == True`:               "did you mean true?",
	`host.name = "a"`:                  "column 11: = is not an operator; use ==",
	`host.cpus => 2`:                   "use >=",
	`host.local AND true`:              "column 12: AND is not an operator; use and",
	`host.name == “a”`:                 "column 14: “ is a curly quote",
	`host.name == "a`:                  "column 14: this quote is never closed",
	`(host.local`:                      "column 1: this ( is never closed",
	`host.local)`:                      `column 11: ")" is out of place`,
	`host.cpus >`:                      "column 12: the expression ends too soon",
	`host.memory > 16 GB`:              "column 18: a unit follows its number with no space",
	`host.memory > 16Q`:                "column 15: 16Q is not a number",
	`host.memory > 2h`:                 "column 13: host.memory (a size) can't be compared with a duration",
	`job.time < 1G`:                    "job.time (a duration) can't be compared with a size",
	`host.disk - job.memory > 2 * 1h`:  "a size can't be compared with a duration",
	`job.time + 1G > 0`:                "can't be combined",
	`host.cpus == "8"`:                 "host.cpus (a number) can't be compared with text",
	`host.name in ["a", 2]`:            "column 20: host.name (text) can't be compared with a number",
	`host.labels.ram > "16G"`:          "take the quotes off",
	`host.cpus`:                        "host.cpus is a number, not true or false",
	`host.facts.x + 1`:                 "not true or false",
	`host.labels.gpu`:                  "test for it with in",
	`not host.name == "a"`:             "put it in parentheses",
	`host.labels.gpu-model == "a"`:     `host.labels["gpu-model"]`,
	`host.labels.3d == "a"`:            `["3d"]`,
	`host.labels.a.b == "a"`:           "host.labels.a has no parts",
	`host.groups == "a"`:               "host.groups is a list",
	`"a" in host.name`:                 "host.name is not a list",
	`host.facts.x ?? 0 > 1`:            "needs parentheses",
	`host.facts.x > 1 ?? false`:        "only a label or fact can be missing",
	`host.facts.x != nil`:              "nothing is nil",
	`(host.local ? 1 : "a") == 1`:      "make them alike",
	`host.name matches "("`:            "not a regular expression",
	`host.name matches "\d"`:           "double the backslash",
	`host.name matches job.user`:       "a pattern in quotes",
	`host.name matches "(abcde){999}"`: "more than 1000 parts",
	`host.name matches "(?i)[a-𞥂]"`:    "must be ASCII",
	`mni(1, 2) > 0`:                    "did you mean min?",
	`now() > 0`:                        "there is no function now",
	`repeat("a", 9) == ""`:             "there is no function repeat",
	`3 in 1..999999999`:                ".. is not an operator",
	`let a = 1; a > 0`:                 "column",
	` `:                                "empty",

	`any(job.groups, any(host.groups, true))`:                        "loops can't be nested",
	strings.Repeat(" ", 4093) + "true":                               "shorten it to 4096",
	strings.Repeat("(", 33) + "true" + strings.Repeat(")", 33):       "nested more than 32 deep",
	strings.Repeat("!", 4000) + "true":                               "more than 1000 parts",
	strings.Repeat("(", 30) + "true" + strings.Repeat("?:true)", 30): "more than 1000 parts",
}

func TestRefusals(t *testing.T) {
	for text, want := range refusals {
		_, err := Condition(text)
		wantError(t, text, err, want)
	}
}

func TestErrorsInEvaluation(t *testing.T) {
	host := *testHost
	host.Load, host.CPU, host.Features = math.NaN(), strings.Repeat("x", 4000), slices.Repeat([]string{"sse"}, 400)
	for text, want := range map[string]string{
		`1 < host.facts.gone`:                       "column 5: host.facts.gone is not set",
		`job.facts[job.user] == 1`:                  `job.facts["ada"] is not set`,
		`host.labels.gone + 1`:                      "host.labels.gone is not set",
		`host.labels["gpu-model"] > 3`:              `host.labels["gpu-model"] ("a100") can't be compared with a number`,
		`host.facts.uptime > 1G`:                    `host.facts.uptime ("3d") can't be compared with a size`,
		`host.facts.odd`:                            `host.facts.odd is "NaN", not a number`,
		`job.facts.kind ? 1 : 0`:                    `job.facts.kind is "render", not true or false`,
		`1 / host.gpus`:                             "column 3: this gives no finite number",
		`9 ** 999 > 0`:                              "no finite number",
		`host.load`:                                 "no finite number",
		`count(host.features, # in host.features)`:  "more than 100000 steps",
		`any(host.features, # + host.cpu == "")`:    "more than 100000 steps",
		`host.cpu matches "(x|xx){50}y"`:            "more than 100000 steps",
		`any(host.features, lower(host.cpu) == "")`: "more than 100000 steps",
	} {
		e, err := Number(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		_, err = e.Value(&host, testJob)
		wantError(t, text, err, want)
	}
}

func TestCheckNames(t *testing.T) {
	known := Known{Labels: []string{"rack", "gpu-model"}, HostFacts: []string{"scratch"}, JobFacts: []string{"kind"}}
	for text, want := range map[string]string{
		`host.labels.rak == 3`:                                `column 13: no host has the label "rak"; did you mean host.labels.rack?`,
		`host.labels.gpu_model == "a"`:                        `did you mean host.labels["gpu-model"]?`,
		`host.facts["x"] != 1`:                                `column 12: no host has the fact "x"`,
		`job.facts.scratch > 1`:                               `the job has no fact "scratch"`,
		`"x" in host.labels && host.facts.x`:                  `no host has the fact "x"`,
		`host.facts.x ?? host.facts.y`:                        `no host has the fact "y"`,
		`host.labels.rack == 3 && job.facts.kind == "render"`: "",
		`"x" in host.facts && host.facts.x > 1`:               "",
		`(job.facts.x ?? 0) > 1`:                              "",
		`host.labels.x != "a" && "a" != host.labels.y`:        "",
		`host.labels[job.user] == "a"`:                        "",
	} {
		e, err := Condition(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if err := e.CheckNames(known); want != "" {
			wantError(t, text, err, want)
		} else if err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestNearest(t *testing.T) {
	among := []string{"keep_cpus", "keep_memory", "mode", "round-robin", "random", "os"}
	for name, want := range map[string]string{
		"keep_cpu": "keep_cpus", "keep-mem": "", "keep_mem": "keep_memory", "MODE": "mode", "mdoe": "mode",
		"roundrobin": "round-robin", "banana": "", "id": "", "": "",
	} {
		if got := Nearest(name, among); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func TestUnitsAgreeWithFlags(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.StringMatching(`[0-9]{1,3}(\.5)? ?([kmgtpKMGTP]i?[bB]?|[bB])`).Draw(t, "size")
		bytes, err := model.ParseBytes(s)
		if v := read(s); err != nil || v.kind != size && !v.kind.ambiguous() || v.in(size) != float64(bytes) {
			t.Fatalf("%s: %+v, want %d, %v", s, v, bytes, err)
		}
		s = rapid.StringMatching(`[0-9]{1,3}(\.5)?([dD]|[hHmMs]|ms|us)([0-9]{1,2}[hms]){0,2}|[0-9]{1,3}:[0-5][0-9]:[0-5][0-9]`).Draw(t, "duration")
		d, err := model.ParseDuration(s)
		if v := read(s); err != nil || v.kind != duration && !v.kind.ambiguous() || v.in(duration) != d.Seconds() {
			t.Fatalf("%s: %+v, want %v, %v", s, v, d, err)
		}
	})
}

func TestConcurrentUse(t *testing.T) {
	e, err := Number(`count(host.groups, # == job.user) + (host.facts.x ?? 0)`)
	if err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	for n := range 8 {
		group.Go(func() {
			user := fmt.Sprint(n)
			for range 200 {
				if got, err := e.Value(&Host{Groups: slices.Repeat([]string{user}, n)}, &Job{User: user}); got != float64(n) || err != nil {
					t.Errorf("got %v, %v; want %d", got, err, n)
				}
			}
		})
	}
	group.Wait()
}

func TestReference(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```(condition|number)\n(.*?)\n```").FindAllStringSubmatch(string(page), -1)
	if len(blocks) == 0 {
		t.Fatal("no examples")
	}
	for _, block := range blocks {
		for line := range strings.SplitSeq(block[2], "\n") {
			e, err := map[string]func(string) (*Expr, error){"condition": Condition, "number": Number}[block[1]](line)
			if err != nil {
				t.Fatalf("%s: %v", line, err)
			}
			if ok, err := e.True(testHost, testJob); !ok || err != nil {
				t.Errorf("%s: %v, %v", line, ok, err)
			}
		}
	}
	names := slices.Clone(functions)
	for _, f := range append(fieldsOf("host"), fieldsOf("job")...) {
		names = append(names, f.name)
	}
	for _, name := range names {
		if !strings.Contains(string(page), "`"+name+"`") {
			t.Errorf("%s is not documented", name)
		}
	}
}

func FuzzExpression(f *testing.F) {
	for text := range conditions {
		f.Add(text, "1d2h")
	}
	for text := range numbers {
		f.Add(text, "30m")
	}
	for text := range refusals {
		f.Add(text, "x")
	}
	form := regexp.MustCompile(`^(column \d+|the expression has \d+ bytes).*$`)
	f.Fuzz(func(t *testing.T, text, fact string) {
		host := *testHost
		host.Labels = map[string]string{"rack": fact}
		host.Facts = ParseFacts(map[string]string{"x": fact})
		check := func(err error) {
			if err != nil && (!form.MatchString(err.Error()) || strings.Contains(err.Error(), "%!") && !strings.ContainsAny(text+fact, `%\`)) {
				t.Fatalf("badly formed error: %q", err)
			}
		}
		for _, compile := range []func(string) (*Expr, error){Condition, Number} {
			e, err := compile(text)
			if check(err); err != nil {
				continue
			}
			check(e.CheckNames(Known{Labels: []string{fact}}))
			for _, host := range []*Host{&host, nil} {
				n, err := e.Value(host, testJob)
				if check(err); math.IsNaN(n) || math.IsInf(n, 0) {
					t.Fatalf("got %v", n)
				}
			}
		}
	})
}

func BenchmarkTrue(b *testing.B) {
	e, err := Condition(`host.memory >= 16G && host.labels.rack == 3 && "students" not in job.groups && host.facts.scratch >= 100G`)
	if err != nil {
		b.Fatal(err)
	}
	b.ReportAllocs()
	for b.Loop() {
		if ok, err := e.True(testHost, testJob); !ok || err != nil {
			b.Fatal(ok, err)
		}
	}
}
