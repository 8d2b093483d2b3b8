package study

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/settings"
	"github.com/lullpool/lull/internal/sim"
	"github.com/lullpool/lull/internal/sim/report"
)

// outcome is what one run measured after its warm-up, of the jobs that arrived then.
type outcome struct {
	nodes, jobs, failed, unfinished int
	response, wait, wait99          float64 // seconds
	waits                           [len(percentiles)]float64
	prompt                          float64 // percent of the jobs that started within a second
	used, wasted                    float64 // percent of the pool's cores, and of the work done
	perMinute                       struct{ ads, probes, upkeep, claims, searches float64 }
	peak                            manager.Bounds // of any node
	fullest                         float64        // the greatest percent of its bounds that any node used
	events                          uint64
	from                            map[float64]served // by the power of the jobs' home; 0 for all of them
}

// served sums up some jobs that succeeded.
type served struct{ jobs, seconds, atHome float64 }

// response is NaN if there were none.
func (s served) response() float64 { return s.seconds / s.jobs }

func exponential(random *rand.Rand, mean time.Duration) time.Duration {
	return time.Duration(min(random.ExpFloat64(), 20) * float64(mean))
}

// build makes a scenario's pool. The owners have a stream of their own, so every policy meets the same ones.
func (s *Scenario) build(p *Policy, seed uint64) *sim.World {
	w := sim.New(seed)
	w.Lean, w.Send, w.Mode, w.Threshold = true, p.Send.Value, p.Mode, p.Threshold
	w.Network = sim.Network{Loss: s.Network.Loss, Delay: s.Network.Delay.Or(time.Millisecond)}
	w.Costs.CPU, w.Costs.Bytes = s.Network.MessageCPU.Or(w.Costs.CPU), cmp.Or(int64(s.Network.MessageBytes.Value), w.Costs.Bytes)
	for _, c := range s.Cluster {
		for _, w.Cluster = range c.paths() {
			for _, h := range c.Hosts {
				for range h.Count {
					s.addHost(w, &h, &p.Lending, rand.New(rand.NewPCG(seed, uint64(len(w.Nodes())+1)<<16)))
				}
			}
		}
	}
	return w
}

func (s *Scenario) addHost(w *sim.World, h *Hosts, over *Lending, random *rand.Rand) {
	lend := cmp.Or(h.Lend.Value, model.LendSpare)
	if h.Owner != "" { // a server has nobody to wait for
		lend = cmp.Or(over.Lend.Value, lend)
	}
	n := w.AddNode(fmt.Sprint("n", len(w.Nodes())+1), h.CPUs.Value, h.Power, lend)
	n.Bounds = manager.Bounds{
		CPU:     cmp.Or(over.OverheadCPU.Value, h.OverheadCPU.Value, manager.Default.CPU),
		Network: cmp.Or(over.OverheadNetwork.Value, h.OverheadNetwork.Value, manager.Default.Network),
	}
	n.Configure(func(p *policy.Policy) {
		p.Accept, p.Priority = cmp.Or(over.Accept.Value, h.Accept.Value), cmp.Or(over.Priority.Value, h.Priority.Value)
		p.IdleAfter, p.EvictAfter = over.IdleAfter.Or(h.IdleAfter.Or(p.IdleAfter)), over.EvictAfter.Or(h.EvictAfter.Or(p.EvictAfter))
	})
	habit, has := s.Owner[h.Owner]
	n.Sit(false, 0)
	if !has {
		return
	}
	var live func(present bool)
	live = func(present bool) {
		n.Sit(present, min(habit.Cores, float64(h.CPUs.Value)))
		stay := habit.Away.Value
		if present {
			stay = habit.Present.Value
		}
		w.After(exponential(random, stay), func() { live(!present) })
	}
	live(random.Float64()*float64(habit.Present.Value+habit.Away.Value) < float64(habit.Present.Value))
}

// feed submits a workload's jobs until the world ends.
func (s *Scenario) feed(w *sim.World, load *Workload, mapper string, random *rand.Rand, submitted func(*sim.Job)) {
	var homes []*sim.Node
	for _, n := range w.Nodes() {
		if model.Within(n.Ad().Cluster, load.From.Value) {
			homes = append(homes, n)
		}
	}
	warm := w.Now() + s.Warmup.Value
	gap := func() time.Duration {
		if !s.hurried || w.Now() >= warm {
			return exponential(random, load.Every.Value)
		}
		// At its usual rate, the work would reach only this share of its steady level by then.
		share := -math.Expm1(-float64(s.Warmup.Value) / float64(load.Length.Value))
		return exponential(random, time.Duration(share*float64(load.Every.Value)))
	}
	var next func()
	next = func() {
		j := &sim.Job{Length: load.Length.Value, Scales: true}
		if !load.Fixed {
			j.Length = max(exponential(random, j.Length), time.Millisecond)
		}
		j.Tasks, j.Attached, j.Needs.CPUs, j.Steering.Mapper = load.Tasks, load.Attached, load.CPUs.Value, mapper
		if load.Nodes > 0 {
			j.Gang, j.Needs.Role = model.Gang{Least: load.Nodes, Most: load.Nodes}, model.Rank
		}
		if load.Checkpoint.Value > 0 {
			j.Command.Checkpoint = model.Checkpointing{Path: "/state", Signal: "SIGUSR1", Every: load.Checkpoint.Value}
		}
		submitted(homes[random.IntN(len(homes))].Submit(j))
		w.After(gap(), next)
	}
	w.After(gap(), next)
}

// run simulates a scenario once under one policy.
func (s *Scenario) run(ctx context.Context, p *Policy, seed uint64, progress func(*sim.World)) (o outcome, err error) {
	w := s.build(p, seed)
	var tell func()
	if progress != nil {
		tell = func() { progress(w) }
	}
	var jobs []*sim.Job
	const founding = 15 * time.Second // in which the members meet
	if err = pass(ctx, w, founding, tell); err != nil {
		return o, err
	}
	for i := range s.Workload {
		s.feed(w, &s.Workload[i], p.Mapper, rand.New(rand.NewPCG(seed, uint64(i+1))), func(j *sim.Job) { jobs = append(jobs, j) })
	}
	if err = pass(ctx, w, s.Warmup.Value, tell); err != nil {
		return o, err
	}
	jobs, w.Counts = nil, sim.Counts{}
	var cores, busy, looks float64
	for _, n := range w.Nodes() {
		cores += float64(n.Ad().Lent.CPUs)
		n.Peak()
	}
	err = pass(ctx, w, s.duration(), func() {
		for _, n := range w.Nodes() {
			busy += float64(n.Working())
		}
		looks++
		if tell != nil {
			tell()
		}
	})
	o.nodes, o.used, o.events = len(w.Nodes()), 100*busy/looks/cores, w.Events()
	minutes, m := s.duration().Minutes(), &o.perMinute
	m.ads, m.probes, m.upkeep, m.claims, m.searches =
		float64(w.Ads)/minutes, float64(w.Probes)/minutes, float64(w.Upkeep)/minutes, float64(w.Claims)/minutes, float64(w.Searches)/minutes
	for _, n := range w.Nodes() {
		peak := n.Peak()
		o.peak = manager.Bounds{CPU: max(o.peak.CPU, peak.CPU), Network: max(o.peak.Network, peak.Network)}
		o.fullest = max(o.fullest, 100*peak.CPU/n.Bounds.CPU, 100*float64(peak.Network)/float64(n.Bounds.Network))
	}
	o.judge(jobs, w)
	return o, err
}

// judge counts a job that has yet to start as waiting until now, unless it has only just come.
func (o *outcome) judge(jobs []*sim.Job, w *sim.World) {
	now, power := w.Now(), map[model.NodeID]float64{}
	for _, n := range w.Nodes() {
		power[n.ID] = n.Ad().Power
	}
	o.from = map[float64]served{}
	var waits []float64
	var prompt, work, wasted float64
	for _, j := range jobs {
		switch o.jobs++; {
		case j.State == model.Succeeded:
			response, atHome := (j.EndedAt - j.SubmittedAt).Seconds(), float64(min(j.Starts()[j.Home.ID], 1))
			for _, home := range []float64{0, power[j.Home.ID]} {
				sum := o.from[home]
				o.from[home] = served{sum.jobs + 1, sum.seconds + response, sum.atHome + atHome}
			}
			work += j.Length.Seconds() * float64(j.Tasks*j.Needs.CPUs)
		case j.State.Final():
			o.failed++
		default:
			o.unfinished++
		}
		wasted += j.Lost().Seconds() * float64(j.Needs.CPUs)
		if wait := cmp.Or(j.StartedAt, j.EndedAt, now) - j.SubmittedAt; j.StartedAt != 0 || wait >= time.Second || j.State.Final() {
			waits = append(waits, wait.Seconds())
			if j.StartedAt != 0 && wait < time.Second {
				prompt++
			}
		}
	}
	o.response, o.wait, o.wait99 = o.from[0].response(), report.Mean(waits).Mean, report.Percentile(waits, 99)
	for i, p := range percentiles {
		o.waits[i] = report.Percentile(waits, p)
	}
	o.prompt, o.wasted = 100*prompt/float64(max(len(waits), 1)), 100*wasted/max(work+wasted, 1)
}

// figure is a column of a comparison.
type figure struct {
	report.Column
	of func(outcome) float64
}

func columns(first []report.Column, figures []figure) []report.Column {
	for _, f := range figures {
		first = append(first, f.Column)
	}
	return first
}

func row(first []report.Cell, figures []figure, runs []outcome) []report.Cell {
	for _, f := range figures {
		first = append(first, over(runs, f.of))
	}
	return first
}

func fig(key, title, unit string, of func(outcome) float64) figure {
	return figure{report.Column{Key: key, Title: title, Unit: unit}, of}
}

func jobFigures() []figure {
	return []figure{
		fig("jobs", "Jobs", "", func(o outcome) float64 { return float64(o.jobs) }),
		fig("failed", "Failed", "", func(o outcome) float64 { return float64(o.failed) }),
		fig("unfinished", "Unfinished", "", func(o outcome) float64 { return float64(o.unfinished) }),
		fig("response", "Response", "s", func(o outcome) float64 { return o.response }),
		fig("wait", "Wait", "s", func(o outcome) float64 { return o.wait }),
		fig("wait_99", "99th percentile", "s", func(o outcome) float64 { return o.wait99 }),
		fig("started_in_1s", "Started in 1 s", "%", func(o outcome) float64 { return o.prompt }),
	}
}

func poolFigures() []figure {
	return []figure{
		fig("used", "Cores used", "%", func(o outcome) float64 { return o.used }),
		fig("work_lost", "Work lost", "%", func(o outcome) float64 { return o.wasted }),
		fig("ads", "Ads", "a minute", func(o outcome) float64 { return o.perMinute.ads }),
		fig("other_messages", "Probes and managers' messages", "a minute", func(o outcome) float64 { return o.perMinute.probes + o.perMinute.upkeep }),
		fig("most_of_bound", "Most of any bound", "%", func(o outcome) float64 { return o.fullest }),
	}
}

const syntheticOwners = "The owners are synthetic: each comes and goes at random, and uses a fixed number of cores while there."

func runFile(ctx context.Context, path string, o Options) (*report.Report, error) {
	s, err := readScenario(path)
	if err != nil {
		return nil, err
	} else if o.Nodes > 0 {
		return nil, fmt.Errorf("%s says how many nodes it has; leave --nodes out", path)
	}
	s.Runs, s.Title = cmp.Or(o.Runs, s.Runs), cmp.Or(s.Title, path)
	if o.Duration > 0 {
		s.Duration = duration(o.Duration)
	}
	if err := s.complete(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	results, err := each(ctx, o, len(s.Policy)*s.Runs, func(i int) (outcome, error) { return s.run(ctx, &s.Policy[i/s.Runs], seedOf(o.Seed, i%s.Runs), nil) })
	if err != nil {
		return nil, err
	}
	first := []report.Column{{Key: "policy", Title: "Policy"}}
	jobs, pool := report.Table{Title: "Jobs", Columns: columns(first, jobFigures())}, report.Table{Title: "The pool", Columns: columns(first, poolFigures())}
	plot := report.Plot{Name: "waits", Title: "How long jobs wait to start", X: "Percentile of jobs", Y: "Wait (s)", LogY: true}
	for i, p := range s.Policy {
		runs, name := results[i*s.Runs:][:s.Runs], []report.Cell{report.Text(p.Name)}
		jobs.Rows, pool.Rows = append(jobs.Rows, row(name, jobFigures(), runs)), append(pool.Rows, row(name, poolFigures(), runs))
		plot.Series = append(plot.Series, waitCurve(p.Name, runs))
	}
	r := &report.Report{Title: s.Title, Tables: []report.Table{jobs, pool}, Plots: []report.Plot{plot}, Notes: []string{
		fmt.Sprintf("%s of %s each, after %s to warm up, on %s. Response is of the jobs that ended in that time, so it flatters a policy that leaves many unfinished. A wait is cut off at the end of the run.",
			model.Count(s.Runs, "run"), model.Brief(s.duration()), model.Brief(s.Warmup.Value), model.Count(results[0].nodes, "node"))}}
	if slices.ContainsFunc(results, func(o outcome) bool { return o.fullest > 100 }) {
		r.Notes = append(r.Notes, "A node passed a bound. The figure includes the searches for its own jobs, which no bound holds back, and Lull spaces ads for messages of about the default cost.")
	}
	if len(s.Owner) > 0 {
		r.Notes = append(r.Notes, syntheticOwners)
	}
	return r, nil
}

var percentiles = [...]float64{10, 25, 50, 75, 90, 95, 99}

func waitCurve(name string, runs []outcome) report.Series {
	curve := report.Series{Name: name}
	for i, p := range percentiles {
		curve.Points = append(curve.Points, report.Point{X: p, Y: over(runs, func(o outcome) float64 { return o.waits[i] }).Estimate})
	}
	return curve
}

func duration(d time.Duration) settings.Duration { return settings.Duration{Value: d, Set: true} }
