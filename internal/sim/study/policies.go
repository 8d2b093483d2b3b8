package study

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/sim/report"
)

// lab is one cluster of unequal hosts, each of whose users runs commands of half a minute on average.
func lab(o Options, cpus int, load float64, length time.Duration) *Scenario {
	nodes := cmp.Or(o.Nodes, 50)
	hosts := func(count int, power float64) Hosts {
		return Hosts{Count: max(count, 1), CPUs: settings.CPUs{Value: cpus}, Power: power}
	}
	return &Scenario{
		Duration: duration(cmp.Or(o.Duration, 10*time.Minute)), Warmup: duration(2 * length), Runs: cmp.Or(o.Runs, 5),
		Cluster:  []Cluster{{Hosts: []Hosts{hosts(nodes-nodes*2/5-nodes/5, 50), hosts(nodes*2/5, 100), hosts(nodes/5, 200)}}},
		Workload: []Workload{{Load: load, Length: duration(length), Attached: true}},
	}
}

// trial is a scenario with one policy.
type trial struct {
	*Scenario
	runs []outcome
}

func try(ctx context.Context, o Options, trials []trial) error {
	for _, t := range trials {
		if err := t.complete(); err != nil {
			return err
		}
	}
	runs := trials[0].Runs
	results, err := each(ctx, o, len(trials)*runs, func(i int) (outcome, error) {
		return trials[i/runs].run(ctx, &trials[i/runs].Policy[0], seedOf(o.Seed, i%runs), nil)
	})
	for i := range trials {
		trials[i].runs = results[i*runs:][:runs]
	}
	return err
}

// gains compares the pool with everyone staying at home. The saving is worked out for each pair of runs, which met the same commands.
func gains(alone, pooled []outcome) report.Table {
	table := report.Table{Title: "The pool against local only, at 20% load", Columns: []report.Column{
		{Key: "home_power", Title: "Home's power"}, {Key: "local_response", Title: "Response, local only", Unit: "s"}, {Key: "pool_response", Title: "In the pool", Unit: "s"},
		{Key: "saved", Title: "Saved", Unit: "%"}, {Key: "ran_at_home", Title: "Still ran at home", Unit: "%"},
	}}
	type pair struct{ alone, pooled served }
	for _, power := range []float64{50, 100, 200, 0} {
		var pairs []pair
		for i := range alone {
			pairs = append(pairs, pair{alone[i].from[power], pooled[i].from[power]})
		}
		name := "all"
		if power > 0 {
			name = fmt.Sprint(power)
		}
		table.Rows = append(table.Rows, []report.Cell{
			report.Text(name),
			over(pairs, func(p pair) float64 { return p.alone.response() }),
			over(pairs, func(p pair) float64 { return p.pooled.response() }),
			over(pairs, func(p pair) float64 { return 100 * (1 - p.pooled.response()/p.alone.response()) }),
			over(pairs, func(p pair) float64 { return 100 * p.pooled.atHome / p.pooled.jobs }),
		})
	}
	return table
}

func policies(ctx context.Context, o Options) (*report.Report, error) {
	const length = 30 * time.Second
	local := Policy{Name: "local only", Send: settings.Send{Value: policy.SendNever}}
	choices := []Policy{{Mapper: "publishing"}, {Mapper: "querying"}, {Mapper: "random"}, {Mapper: "round-robin"}, local}
	loads := []float64{0.2, 0.4, 0.6, 0.8}
	var trials []trial
	add := func(s *Scenario, p Policy) {
		s.Policy, trials = []Policy{p}, append(trials, trial{Scenario: s})
	}
	for _, p := range choices {
		for _, load := range loads {
			add(lab(o, 1, load, length), p)
		}
	}
	compared := len(trials)
	for _, cpus := range []int{1, 16} {
		for _, load := range []float64{0.2, 0.6} {
			for _, threshold := range []float64{0.1, 0.05} {
				add(lab(o, cpus, load, time.Duration(cpus)*length/time.Duration(min(cpus, 2))), Policy{Threshold: threshold})
			}
		}
	}
	thresholds := len(trials)
	// A slow machine's own queue takes long to fill, and its longest responses would be cut off by a short run.
	long := o
	long.Duration = min(6*trials[0].duration(), maxDuration)
	add(lab(long, 1, loads[0], length), local)
	add(lab(long, 1, loads[0], length), choices[0])
	if err := try(ctx, o, trials); err != nil {
		return nil, err
	}
	alone, pooled := trials[thresholds], trials[thresholds+1]

	messages := func(o outcome) float64 { return o.perMinute.ads + o.perMinute.probes }
	figures := []figure{
		fig("response", "Response", "s", func(o outcome) float64 { return o.response }),
		fig("wait", "Of it, waiting", "s", func(o outcome) float64 { return o.wait }),
		fig("unfinished", "Unfinished", "%", func(o outcome) float64 { return 100 * float64(o.unfinished) / float64(o.jobs) }),
		fig("messages", "Ads and probes", "a minute", messages),
		fig("claim_messages", "Claims' messages", "a minute", func(o outcome) float64 { return o.perMinute.claims }),
	}
	choice := report.Table{Title: "Choosing a host", Columns: columns([]report.Column{{Key: "mapper", Title: "Mapper"}, {Key: "load", Title: "Load", Unit: "%"}}, figures)}
	response := report.Plot{Name: "response", Title: "Response time", X: "Load (%)", Y: "Response (s)"}
	traffic := report.Plot{Name: "messages", Title: "Ads and probes", X: "Load (%)", Y: "Messages a minute", LogY: true}
	for i, t := range trials[:compared] {
		mapper, load := t.Policy[0].Name, 100*t.Workload[0].Load
		choice.Rows = append(choice.Rows, row([]report.Cell{report.Text(mapper), report.Number(load)}, figures, t.runs))
		for plot, of := range map[*report.Plot]func(outcome) float64{&response: figures[0].of, &traffic: messages} {
			if i%len(loads) == 0 {
				plot.Series = append(plot.Series, report.Series{Name: mapper})
			}
			series := &plot.Series[i/len(loads)]
			series.Points = append(series.Points, report.Point{X: load, Y: over(t.runs, of).Estimate})
		}
	}
	ads := report.Table{Title: "Ads a minute, by the change in load that is worth one", Columns: []report.Column{
		{Key: "cpus", Title: "CPUs a host"}, {Key: "load", Title: "Load", Unit: "%"}, {Key: "at_10", Title: "At 10%"}, {Key: "at_5", Title: "At 5%"},
		{Key: "paper_at_10", Title: "The paper's 50 hosts, at 10%"}, {Key: "paper_at_5", Title: "At 5%"},
	}}
	for i := compared; i < thresholds; i += 2 {
		t, count := trials[i], func(o outcome) float64 { return o.perMinute.ads }
		paper := map[float64]float64{0.2: 10, 0.6: 15}[t.Workload[0].Load]
		ads.Rows = append(ads.Rows, []report.Cell{
			report.Number(float64(t.Cluster[0].Hosts[0].CPUs.Value)), report.Number(100 * t.Workload[0].Load),
			over(t.runs, count), over(trials[i+1].runs, count), report.Number(paper), report.Number(4 * paper)})
	}
	s := trials[0]
	return &report.Report{Title: "Placement policies", Tables: []report.Table{choice, gains(alone.runs, pooled.runs), ads}, Plots: []report.Plot{response, traffic}, Notes: []string{
		fmt.Sprintf("%s of %s on %d hosts: two fifths of power 50, two of 100 and one of 200. Commands arrive at random at all of them, and take %s on average at power 100; on hosts of 16 CPUs, %s.",
			model.Count(s.Runs, "run"), model.Brief(s.duration()), s.runs[0].nodes, model.Brief(length), model.Brief(8*length)),
		"With local only, every home has send = \"never\", and its commands queue for its own CPU. From 50% load the slowest get more than they can run, " +
			"so their queues grow for as long as the run lasts. Response is of the commands that ended, which flatters a row with many unfinished.",
		fmt.Sprintf("The pool is compared with local only over %s, at the V-System paper's load of about 20%%. Each pair of runs meets the same commands. ", model.Brief(alone.duration())) +
			"The paper measured about 10% less response for large programs, mostly from slow machines, and says that the figure depends on the mix of hosts and work, which it doesn't give.",
		"The V-System paper found publishing about equal to querying, and random and round-robin much worse. There a host took whatever it was sent, and shared its processor. " +
			"Here every mapper chooses among hosts that have room, so those two lose only by choosing slow ones, and less as the pool fills.",
		"Hosts publish whatever the mapper, so querying adds its probes to the ads.",
		"The paper's hosts publish only a smoothed load. Lull's also say when they turn from available to busy and back, which on a host of one CPU is twice for each command, " +
			"whatever the threshold. That is why they send more, and why the threshold matters only on larger hosts. The paper gives 5% as four times 10%.",
	}}, nil
}
