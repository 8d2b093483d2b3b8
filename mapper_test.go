//go:build linux

package lull_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lullpool/lull"
)

func listing(hosts ...string) lull.Mapper {
	return func(context.Context, *lull.Request) (lull.Plan, error) { return lull.Plan{{Hosts: hosts}}, nil }
}

func TestHostsHaveTheirFacts(t *testing.T) {
	ctx, _ := begin(t)
	hosts, err := pool.Hosts(ctx)
	must(t, err)
	equal(t, "hosts", len(hosts), 3)
	if ada, bob := hosts[0], hosts[1]; !ada.Local || ada.Lend != "never" || bob.Local || bob.Name != "bob" || bob.CPUs != 2 ||
		bob.Labels["desk"] != "bob" || bob.Power <= 0 || bob.ScalarPower <= 0 || bob.GFLOPS <= 0 || bob.MemoryBandwidth <= 0 ||
		bob.Memory <= 0 || bob.Kernel == "" {
		t.Errorf("the hosts are %+v", hosts)
	}
}

func TestTheHomeFollowsAGoMappersList(t *testing.T) {
	ctx, dir := begin(t)
	for _, host := range []string{"bob", "cat"} {
		var out strings.Builder
		job := lull.Job{Shell: "echo $LULL_NODE", Dir: dir, Mapper: listing("ada", host)} // ada's owner says no
		_, err := pool.Run(ctx, job, lull.Streams{Stdout: &out})
		must(t, err)
		equal(t, "the run's host", out.String(), host+"\n")
		job.Array = "1-4"
		id, err := pool.Submit(ctx, job)
		must(t, err)
		equal(t, "the tasks' hosts", finish(ctx, t, id)+" ", strings.Repeat(host+" ", 4))
	}
	id, err := pool.Submit(ctx, lull.Job{Shell: "echo $LULL_NODE", Dir: dir, Require: `host.labels.desk == "cat"`, Mapper: listing("bob", "cat")})
	must(t, err)
	equal(t, "under a constraint", finish(ctx, t, id), "cat")
}

func TestPlaceShowsClaimsAndRefusals(t *testing.T) {
	ctx, dir := begin(t)
	awaitIdle(ctx, t)
	p, err := pool.Place(ctx, lull.Job{Shell: "true", Array: "1-3", Dir: dir, Mapper: listing("cat", "cat", "bob")})
	must(t, err)
	got := fmt.Sprint(p.Mapper, " ", p.Claims)
	for _, h := range p.Hosts {
		got += fmt.Sprint(", ", h.Name, " ", h.Claims, h.Listed, h.Refusal != "")
	}
	equal(t, "placement", got, "go 3, cat 2 true false, bob 1 true false, ada 0 false true")
}

func TestAGoMapperCanCallEveryBuiltin(t *testing.T) {
	ctx, dir := begin(t)
	for _, name := range []string{"publishing", "querying", "random", "round-robin", "fastest", "pack", "near-data", "weighted", "graph"} {
		p, err := pool.Place(ctx, lull.Job{Shell: "true", Dir: dir, Mapper: func(ctx context.Context, r *lull.Request) (lull.Plan, error) {
			r.Jobs[0].Hosts = slices.DeleteFunc(r.Jobs[0].Hosts, func(h lull.Candidate) bool { return h.Name == "bob" })
			return lull.Builtin(name)(ctx, r)
		}})
		must(t, err)
		equal(t, name, fmt.Sprint(p.Hosts[0].Name, p.Hosts[0].Listed, p.Hosts[1].Listed), "cattrue false")
	}
}

func TestAGoMappersMistakesAreErrors(t *testing.T) {
	ctx, dir := begin(t)
	for words, job := range map[string]lull.Job{
		`"dan", and no host`:   {Mapper: listing("bob", "dan")},
		"would wait for ever":  {Mapper: listing()},
		"had no candidate":     {Mapper: lull.Builtin("pack"), CPUs: 100},
		"did you mean fastest": {Mapper: lull.Builtin("fastets")},
		"return one for each":  {Mapper: func(context.Context, *lull.Request) (lull.Plan, error) { return nil, nil }},
		"failed: no idea":      {Mapper: func(context.Context, *lull.Request) (lull.Plan, error) { return nil, errors.New("no idea") }},
	} {
		job.Shell, job.Dir = "true", dir
		_, err := pool.Submit(ctx, job)
		refused(t, err, words)
	}
}

// chain is two jobs, of which the second prints the hosts of both.
func chain(dir string) []lull.Job {
	return []lull.Job{
		{Name: "first", Shell: "echo $LULL_NODE >first", Dir: dir, Facts: map[string]string{"runtime": "2s", "output": "1K"}},
		{Name: "second", Shell: "cat first; echo $LULL_NODE", Dir: dir, After: []string{"first"}},
	}
}

func TestAGoMapperSeesAWholeGraphOnce(t *testing.T) {
	ctx, dir := begin(t)
	jobs := chain(dir)
	jobs[1].Apart, jobs[1].NotOn = []string{"first"}, []string{"cat"}
	var asked []*lull.Request
	ids, err := pool.SubmitGraph(ctx, lull.Graph{Jobs: jobs, Mapper: func(_ context.Context, r *lull.Request) (lull.Plan, error) {
		asked = append(asked, r)
		return lull.Plan{{Hosts: []string{"cat"}}, {Hosts: []string{"bob"}}}, nil
	}})
	must(t, err)
	equal(t, "hosts", finish(ctx, t, ids[1]), "cat bob")
	equal(t, "the caller's job", jobs[1].After[0], "first")
	r := asked[0]
	if first := r.Jobs[0]; len(asked) != 1 || !slices.Equal(r.Edges, []lull.Edge{{From: 0, To: 1, Bytes: 1024}}) || r.Caller.Node != "ada" || r.Caller.User == "" ||
		first.ID != ids[0] || first.Runtime != 2*time.Second || first.Claims != 1 || len(first.Hosts) != 2 || len(r.Jobs[1].Hosts) != 1 || first.Hosts[0].FetchTime(1<<30) <= 0 {
		t.Errorf("the mapper was asked %d times, first %+v", len(asked), r)
	}
}

func TestTheHomesMappersSeeAWholeGraph(t *testing.T) {
	ctx, dir := begin(t)
	script := filepath.Join(t.TempDir(), "whole.star")
	must(t, os.WriteFile(script, []byte("def place(request):\n    return ['cat' if len(request.jobs) == 2 else 'bob']\n"), 0o644))
	ids, err := pool.SubmitGraph(ctx, lull.Graph{Jobs: chain(dir), MapperName: script})
	must(t, err)
	equal(t, "hosts", finish(ctx, t, ids[1]), "cat cat")

	for _, graph := range []lull.Graph{{MapperName: "graph"}, {Mapper: lull.Builtin("graph")}} {
		graph.Jobs = chain(t.TempDir())
		graph.Jobs[0].Facts["output"] = "100G" // too much to fetch
		awaitIdle(ctx, t)
		ids, err = pool.SubmitGraph(ctx, graph)
		must(t, err)
		hosts := strings.Fields(finish(ctx, t, ids[1]))
		equal(t, "the second job's host", hosts[1], hosts[0])
	}
}
