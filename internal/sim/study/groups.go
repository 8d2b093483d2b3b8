package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sim"
	"github.com/lullpool/lull/internal/sim/report"
)

// course is a figure at each second of a run.
type course []float64

// settling returns within how many seconds of from the course came to stay where it is good, until to.
func (c course) settling(from, to int, good func(float64) bool) float64 {
	at := to
	for at > from && good(c[at-1]) {
		at--
	}
	return float64(at - from + 1)
}

// workshop returns two homes that lend nothing, and that many equal hosts.
func workshop(seed uint64, hosts int, loss float64) (w *sim.World, ada, bob *sim.Node) {
	w = sim.New(seed)
	w.Network.Loss = loss
	ada, bob = w.AddNode("ada", 1, 100, model.LendNever), w.AddNode("bob", 1, 100, model.LendNever)
	for i := range hosts {
		w.AddNode(fmt.Sprint("host", i+1), 2, 100, model.LendSpare)
	}
	return w, ada, bob
}

// follow notes a figure each second.
func follow(ctx context.Context, w *sim.World, seconds int, figure func() float64) (c course, err error) {
	for len(c) < seconds && err == nil {
		err = pass(ctx, w, time.Second, nil)
		c = append(c, figure())
	}
	return c, err
}

// The seconds at which things happen to the exclusive gangs, and to the elastic groups.
const (
	demandBegins, demandEnds          = 60, 660
	secondComes, secondLeaves, allEnd = 30, 90, 150
)

// exclusive follows the share of the hosts that are working while gangs of a quarter of them come and go, beside a batch
// that could fill them all. The course ends with the gangs' mean wait.
func exclusive(ctx context.Context, seed uint64, hosts int, loss float64) (course, error) {
	w, ada, bob := workshop(seed, hosts, loss)
	w.Lean = true
	filler := &sim.Job{Length: 20 * time.Second}
	filler.Tasks = 1_000_000
	w.After(15*time.Second, func() { bob.Submit(filler) })
	var gangs []*sim.Job
	for second := demandBegins; second < demandEnds; second += 30 {
		w.After(time.Duration(second)*time.Second, func() {
			j := &sim.Job{Length: 5 * time.Second}
			j.Gang, j.Needs = model.Gang{Least: hosts / 4, Most: hosts / 4}, model.Needs{CPUs: 2, Exclusive: true}
			gangs = append(gangs, ada.Submit(j))
		})
	}
	c, err := follow(ctx, w, demandEnds, func() (percent float64) {
		for _, n := range w.Nodes() {
			percent += 100 * float64(n.Working()) / float64(2*hosts)
		}
		return percent
	})
	var wait float64
	for _, j := range gangs {
		wait += (cmp.Or(j.StartedAt, w.Now()) - j.SubmittedAt).Seconds() / float64(len(gangs))
	}
	return append(c, wait), err
}

// elastic follows the size of one group while another comes and leaves.
func elastic(ctx context.Context, seed uint64, hosts int, loss float64) (course, error) {
	w, ada, bob := workshop(seed, hosts, loss)
	group := func() *sim.Job {
		j := &sim.Job{Length: time.Hour, Lingers: time.Second}
		j.Gang, j.Needs.Role = model.Gang{Least: 1, Most: hosts, Elastic: true}, model.Worker
		return j
	}
	first, second := group(), group()
	w.After(15*time.Second, func() { ada.Submit(first) })
	w.After(secondComes*time.Second, func() { bob.Submit(second) })
	w.After(secondLeaves*time.Second, func() { second.Cancel() })
	return follow(ctx, w, allEnd, func() float64 {
		// Level means that both have their half.
		if w.Now() > secondComes*time.Second && w.Now() <= secondLeaves*time.Second {
			return float64(max(first.Running(), hosts-second.Running()))
		} else if w.Now() <= 15*time.Second {
			return 0
		}
		return float64(first.Running())
	})
}

func meanCourse(name string, runs []course, step int) report.Series {
	series := report.Series{Name: name}
	for at := 0; at < len(runs[0])-1; at += step {
		series.Points = append(series.Points, report.Point{X: float64(at + 1), Y: over(runs, func(c course) float64 { return c[at] }).Estimate})
	}
	return series
}

func groups(ctx context.Context, o Options) (*report.Report, error) {
	runs, hosts := min(cmp.Or(o.Runs, 20), maxRuns), cmp.Or(o.Nodes, 16)
	if hosts%4 != 0 || hosts > 200 || o.Duration != 0 {
		return nil, errors.New("this study has its own timetable, and from 4 to 200 hosts in fours; leave --for out, or change --nodes")
	}
	loss, half, quarter := report.Column{Key: "loss", Title: "Messages lost", Unit: "%"}, float64(hosts/2), float64(hosts/4)
	set := report.Table{Title: "Exclusive gangs in a full pool", Columns: []report.Column{loss, {Key: "wait", Title: "Mean wait", Unit: "s"}, {Key: "used", Title: "CPUs in use", Unit: "%"}}}
	level := report.Table{Title: "Two elastic groups", Columns: []report.Column{loss,
		{Key: "level", Title: "Level within", Unit: "s"}, {Key: "regrown", Title: "The survivor has all within", Unit: "s"}, {Key: "unsettled", Title: "Runs that didn't settle"}}}
	plots := []report.Plot{
		{Name: "exclusive", Title: "CPUs in use while exclusive gangs come and go", X: "Time (s)", Y: "%"},
		{Name: "elastic", Title: "Hosts that the second group doesn't have", X: "Time (s)", Y: "Hosts"},
	}
	for _, lost := range []float64{0, 0.1} {
		courses, err := each(ctx, o, 2*runs, func(i int) (course, error) {
			return []func(context.Context, uint64, int, float64) (course, error){exclusive, elastic}[i/runs](ctx, seedOf(o.Seed, i%runs), hosts, lost)
		})
		if err != nil {
			return nil, err
		}
		sets, sizes, name := courses[:runs], courses[runs:], fmt.Sprintf("%g%% lost", 100*lost)
		set.Rows = append(set.Rows, []report.Cell{
			report.Number(100 * lost),
			over(sets, func(c course) float64 { return c[demandEnds] }),
			over(sets, func(c course) float64 { return report.Mean(c[demandBegins:demandEnds]).Mean }),
		})
		unsettled := 0.0
		for _, c := range sizes {
			if c[secondLeaves-1] != half || c[allEnd-1] != 2*half {
				unsettled++
			}
		}
		level.Rows = append(level.Rows, []report.Cell{
			report.Number(100 * lost),
			over(sizes, func(c course) float64 {
				return c.settling(secondComes, secondLeaves, func(n float64) bool { return n == half })
			}),
			over(sizes, func(c course) float64 {
				return c.settling(secondLeaves, allEnd, func(n float64) bool { return n == 2*half })
			}),
			report.Number(unsettled),
		})
		plots[0].Series, plots[1].Series = append(plots[0].Series, meanCourse(name, sets, 20)), append(plots[1].Series, meanCourse(name, sizes, 3))
	}
	return &report.Report{Title: "Groups that form with no coordinator", Tables: []report.Table{set, level}, Plots: plots, Notes: []string{
		fmt.Sprintf("%s on %d equal hosts. From %d s to %d s an exclusive gang of %g arrives every 30 s, beside a batch that could fill the pool. Its tasks take 20 s.",
			model.Count(runs, "run"), hosts, demandBegins, demandEnds, quarter),
		fmt.Sprintf("One elastic group has all the hosts. A second comes at %d s, and is cancelled at %d s.", secondComes, secondLeaves),
		"Orders and reports are lost like ads, and repeated only by their renewal. Over TCP they would be repeated sooner.",
	}}, nil
}
