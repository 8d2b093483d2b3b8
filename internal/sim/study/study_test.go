package study

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull/internal/sim/report"
)

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scenario.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func run(t *testing.T, name string, o Options) *report.Report {
	t.Helper()
	r, err := Run(t.Context(), name, o)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// column returns the means in the first column with that key.
func column(t *testing.T, r *report.Report, key string) (means []float64) {
	t.Helper()
	for _, table := range r.Tables {
		if i := slices.IndexFunc(table.Columns, func(c report.Column) bool { return c.Key == key }); i >= 0 {
			for _, row := range table.Rows {
				means = append(means, row[i].Estimate.Mean)
			}
			return means
		}
	}
	t.Fatalf("there is no column %s", key)
	return nil
}

const oneHost = "[[cluster]]\n[[cluster.hosts]]\ncpus = 1\nlend = \"always\"\n"

// One server with random arrivals and lengths answers in length / (1 - load).
func TestOneHostIsTheTextbookQueue(t *testing.T) {
	r := run(t, write(t, "duration = \"1h\"\nruns = 8\n"+oneHost+"[[workload]]\nload = 0.5\nlength = \"4s\"\nattached = true\n"), Options{Seed: 1})
	if response, used := column(t, r, "response")[0], column(t, r, "used")[0]; response < 7 || response > 9 || used < 46 || used > 54 {
		t.Errorf("the response is %.2f s at %.1f%%, not about 8 at 50%%", response, used)
	}
}

func TestTheExampleReplays(t *testing.T) {
	const example = "../../../examples/sim/department.toml"
	o := Options{Seed: 7, Duration: 40 * time.Minute, Runs: 2}
	r := run(t, example, o)
	if !reflect.DeepEqual(r, run(t, example, o)) {
		t.Error("one seed gave two results")
	}
	if o.Seed++; reflect.DeepEqual(r.Tables, run(t, example, o).Tables) {
		t.Error("two seeds gave one result")
	}
	if jobs, wait := column(t, r, "jobs"), column(t, r, "wait"); jobs[0] != jobs[1] || wait[0] > wait[1] || !slices.Contains(r.Notes, syntheticOwners) {
		t.Errorf("the policies met %v jobs, which waited %v s; the notes are %q", jobs, wait, r.Notes)
	}
}

func TestBadScenarios(t *testing.T) {
	const work = "[[workload]]\nload = 0.5\n"
	for text, want := range map[string]string{
		"":                                            "no hosts",
		oneHost:                                       "no work",
		"durration = \"1h\"":                          `line 1: a scenario has no "durration"`,
		"\nduration = 1h":                             "line 2: text, sizes, ranges and durations need quotes",
		oneHost + oneHost + work:                      "two clusters have the path /",
		oneHost + "owner = \"kim\"":                   "there is no [owner.kim]",
		oneHost + "count = 5000":                      "count is 5000; give one from 1 to 1000",
		oneHost + "accept = \"jb.x\"":                 "line 5: in the expression",
		oneHost + work + "checkpoint = \"1ns\"":       "more often than each second",
		oneHost + work + "nodes = 2":                  "needs 2 hosts of 1 CPU",
		oneHost + "[[workload]]":                      "either load",
		oneHost + work + "from = \"/x\"":              "no host is in /x",
		oneHost + "[[workload]]\nevery = \"1ms\"":     "the limits are",
		oneHost + work + "[[policy]]\nmapper = \"x\"": "not a built-in mapper",
		"[network]\nloss = nan\n" + oneHost + work:    "loss is NaN",
	} {
		if _, err := Run(t.Context(), write(t, text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Run(t.Context(), "campos", Options{}); err == nil || !strings.Contains(err.Error(), "did you mean campus?") {
		t.Error(err)
	}
}

func TestPolicies(t *testing.T) {
	r := run(t, "policies", Options{Seed: 1, Nodes: 10, Duration: 10 * time.Minute, Runs: 1})
	response, messages := column(t, r, "response"), column(t, r, "messages")
	const publishing, querying, random = 0, 4, 8 // at the lightest load
	if response[random] < 1.2*response[publishing] || response[querying] > 1.2*response[publishing] || messages[querying] < 2*messages[publishing] {
		t.Errorf("responses of %.1f s, with %.0f messages", response, messages)
	}
	const slow, fast, all = 0, 2, 3
	if saved, home := column(t, r, "saved"), column(t, r, "ran_at_home"); saved[all] < 30 || saved[slow] < saved[fast]+20 || home[fast] < home[slow]+20 {
		t.Errorf("the pool saves %.0f%% of the response, and %.0f%% run at home", saved, home)
	}
}

// Hosts that send nothing away are separate queues, each of which answers in length / (1 - load).
func TestLocalOnlyIsSeparateQueues(t *testing.T) {
	r := run(t, write(t, "duration = \"30m\"\nruns = 3\n"+oneHost+"count = 4\n[[workload]]\nload = 0.5\nlength = \"4s\"\nattached = true\n"+
		"[[policy]]\nsend = \"never\"\n[[policy]]\n"), Options{Seed: 1})
	if response := column(t, r, "response"); response[0] < 7 || response[0] > 9 || response[1] > 5.5 {
		t.Errorf("alone and pooled, the responses are %.2f s, not about 8 and a little over 4", response)
	}
}

func TestGroupsSettleDespiteLoss(t *testing.T) {
	r := run(t, "groups", Options{Seed: 1, Nodes: 8, Runs: 2})
	if wait, used, unsettled := column(t, r, "wait")[1], column(t, r, "used")[1], column(t, r, "unsettled")[1]; wait > 40 || used < 70 || unsettled > 0 {
		t.Errorf("exclusive gangs wait %g s, with %g%% of the pool in use; %g runs didn't settle", wait, used, unsettled)
	}
}

func TestASmallCampus(t *testing.T) {
	r := run(t, "campus", Options{Seed: 1, Nodes: 200, Duration: 12 * time.Minute})
	if prompt, most, searches := column(t, r, "started_in_1s")[0], column(t, r, "most_of_bound")[0], column(t, r, "searches")[0]; prompt < 99 || most > 100 || searches == 0 {
		t.Errorf("%.1f%% started in a second, a node used %.0f%% of a bound, and there were %g searches", prompt, most, searches)
	}
}

func TestNoResponseIsNotZero(t *testing.T) {
	r := run(t, write(t, oneHost+"accept = \"false\"\n[[workload]]\nload = 0.5\n"), Options{Duration: 10 * time.Minute, Runs: 1})
	if cell := r.Tables[0].Rows[0][4]; r.Tables[0].Columns[4].Key != "response" || cell != (report.Cell{}) {
		t.Errorf("with no job finished, the response is %+v", cell)
	}
}

func TestABusyCampus(t *testing.T) {
	r := run(t, "campus", Options{Seed: 1, Nodes: 150, Duration: 2 * time.Minute, Load: 0.5})
	// One of its three clusters submits batches, so it is fuller than a whole department would be.
	if used, failed, most := column(t, r, "used")[0], column(t, r, "failed")[0], column(t, r, "most_of_bound")[0]; used < 65 || failed > 0 || most > 100 {
		t.Errorf("%.0f%% of the cores were used, %g jobs failed, and a node used %.0f%% of a bound", used, failed, most)
	}
	for name, load := range map[string]float64{"campus": 0.1, "policies": 0.5} {
		if _, err := Run(t.Context(), name, Options{Load: load}); err == nil || !strings.Contains(err.Error(), "--load") {
			t.Errorf("%s at %g: %v", name, load, err)
		}
	}
}

func TestAClusterSizesItself(t *testing.T) {
	r, err := Run(t.Context(), "sizing", Options{Seed: 1, Nodes: 260, Duration: 90 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	const parts, largest, splits, merges, moves = 2, 4, 5, 6, 7
	stage := func(row, column int) float64 { return r.Tables[0].Rows[row][column].Estimate.Mean }
	if stage(0, parts) != 2 || stage(0, largest) > 200 || stage(1, splits)+stage(1, merges)+stage(1, moves) > 0 || stage(2, parts) != 1 || stage(3, parts) != 2 {
		t.Errorf("the stages are %v", r.Tables[0].Rows)
	}
	if work := r.Tables[1].Rows[0]; work[0] != work[1] || work[2] != work[3] {
		t.Errorf("batches, successes, tasks and starts are %v", work)
	}
}
