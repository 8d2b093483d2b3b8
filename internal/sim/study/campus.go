package study

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/sim"
	"github.com/lullpool/lull/internal/sim/report"
)

const (
	campusCluster = 50
	// Of the pool's power, batches ask for batchLoad, and commands for the rest of the load.
	batchLoad, usualLoad = 0.12, 0.17
)

// university has departments of ten clusters. In each, one cluster has more work than it
// can run, and two take none from outside.
func university(nodes int, d time.Duration, load float64) (*Scenario, error) {
	s := &Scenario{
		Duration: duration(d), Warmup: duration(min(d/4, 5*time.Minute)), Runs: 1, hurried: true, Network: Network{Loss: 0.001, Delay: duration(2 * time.Millisecond)},
		Owner:    map[string]Habit{"office": {Present: duration(30 * time.Minute), Away: duration(time.Hour), Cores: 2}},
		Workload: []Workload{{Load: load - batchLoad, Length: duration(2 * time.Minute), Attached: true}},
	}
	for i := range max(nodes/campusCluster, 1) {
		path := fmt.Sprintf("/campus/d%d/c%d", i/10+1, i%10+1)
		var lending Lending
		switch i % 10 {
		case 0:
			s.Workload = append(s.Workload, Workload{From: settings.Cluster{Value: path}, Load: 10 * batchLoad, Tasks: 8, Length: duration(5 * time.Minute), Checkpoint: duration(2 * time.Minute)})
		case 3, 7:
			accept, err := rule.Condition("job.attached")
			if err != nil {
				return nil, err
			}
			lending.Accept.Value = accept
		}
		frugal := lending
		frugal.OverheadCPU.Value, frugal.OverheadNetwork.Value = 0.01, 64*model.KiB
		servers := lending
		servers.Lend.Value = model.LendAlways
		s.Cluster = append(s.Cluster, Cluster{Path: settings.Cluster{Value: path}, Hosts: []Hosts{
			{Count: 38, Power: 100, Owner: "office", Lending: lending},
			{Count: 10, Power: 80, Owner: "office", Lending: frugal},
			{Count: 2, Power: 150, CPUs: settings.CPUs{Value: 16}, Lending: servers},
		}})
	}
	return s, s.complete()
}

func campus(ctx context.Context, o Options) (*report.Report, error) {
	nodes, d, load := cmp.Or(o.Nodes, 10_000), cmp.Or(o.Duration, time.Hour), cmp.Or(o.Load, usualLoad)
	if nodes%campusCluster != 0 || o.Runs > 1 {
		return nil, fmt.Errorf("a campus is one run, of clusters of %d; give --nodes a multiple of that, and --seed in place of --runs", campusCluster)
	}
	if err := within("--load", load, batchLoad+0.01, 2); err != nil {
		return nil, err
	}
	// A twentieth and a tenth of it show how the cost grows.
	var sizes []int
	for _, size := range []int{nodes / 20, nodes / 10} {
		if size >= 10*campusCluster {
			sizes = append(sizes, size)
		}
	}
	sizes = append([]int{nodes}, sizes...)
	results, err := each(ctx, Options{Progress: func(string) {}}, len(sizes), func(i int) (outcome, error) {
		s, err := university(sizes[i], d, load)
		if err != nil {
			return outcome{}, err
		}
		return s.run(ctx, &s.Policy[0], seedOf(o.Seed, 0), func(w *sim.World) {
			if i == 0 {
				o.Progress(fmt.Sprintf("%s of %s", model.Brief(w.Now()), model.Brief(d+s.Warmup.Value)))
			}
		})
	})
	if err != nil {
		return nil, err
	}
	first := []report.Column{{Key: "nodes", Title: "Nodes"}}
	cost := []figure{
		fig("searches", "Searches", "a minute", func(o outcome) float64 { return o.perMinute.searches }),
		fig("messages_a_node", "Ads and managers' messages", "a node and minute", func(o outcome) float64 { return (o.perMinute.ads + o.perMinute.upkeep) / float64(o.nodes) }),
		fig("peak_cpu", "Busiest node", "% of a core", func(o outcome) float64 { return 100 * o.peak.CPU }),
		fig("peak_network", "And", "KiB/s", func(o outcome) float64 { return float64(o.peak.Network) / 1024 }),
		fig("events_a_node", "Events simulated", "a node", func(o outcome) float64 { return float64(o.events) / float64(o.nodes) }),
	}
	r := &report.Report{Title: "A campus", Plots: []report.Plot{{Name: "waits", Title: "How long jobs wait to start", X: "Percentile of jobs", Y: "Wait (s)", LogY: true}}, Notes: []string{
		fmt.Sprintf("One run of %s for each size. A cluster has %d nodes, each with its own view, and a fifth of them have tight bounds. In each department of ten clusters, "+
			"one submits batches worth 120%% of its own power, and two refuse batches. Everyone runs commands, worth %.0f%% of the pool. One message in a thousand is lost.", model.Brief(d), campusCluster, 100*(load-batchLoad)),
		"Work arrives faster during the warm-up, so that the pool is about as full at its end as it will stay.",
		"Overhead is the greatest average over any 10 s, at a modelled cost for each message.", syntheticOwners,
	}}
	for title, figures := range [][]figure{jobFigures(), poolFigures(), cost} {
		table := report.Table{Title: []string{"Jobs", "The pool", "Cost"}[title], Columns: columns(first, figures)}
		for i := range results {
			result := results[(i+1)%len(results)] // the largest last
			table.Rows = append(table.Rows, row([]report.Cell{report.Number(float64(result.nodes))}, figures, []outcome{result}))
		}
		r.Tables = append(r.Tables, table)
	}
	for _, result := range results {
		r.Plots[0].Series = append(r.Plots[0].Series, waitCurve(model.Count(result.nodes, "node"), []outcome{result}))
	}
	return r, nil
}
