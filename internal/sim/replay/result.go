package replay

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sim/report"
	"github.com/lullpool/lull/internal/sim/swf"
)

// shortest is the run time, in seconds, below which slowdown doesn't grow.
const shortest = 10

// Result counts every job line of a trace once.
type Result struct {
	Completed  int `json:"completed"`
	Skipped    int `json:"skipped"`
	Unfinished int `json:"unfinished"`
	report.Report
}

func (r *replay) result(skipped map[swf.Skip]int) *Result {
	result := &Result{Report: report.Report{Title: fmt.Sprintf("Replay on %s of %s", model.Count(r.Hosts, "host"), model.Count(r.CPUs, "CPU")), Seed: r.Seed}}
	reasons := report.Table{Title: "Skipped", Columns: []report.Column{{Key: "reason", Title: "Reason"}, {Key: "jobs", Title: "Jobs"}}}
	for _, reason := range slices.Sorted(maps.Keys(skipped)) {
		result.Skipped += skipped[reason]
		reasons.Rows = append(reasons.Rows, []report.Cell{report.Text(string(reason)), count(skipped[reason])})
	}
	completed := slices.DeleteFunc(slices.Clone(r.ended), func(o outcome) bool { return !o.completed })
	result.Completed, result.Unfinished = len(completed), len(r.ended)-len(completed)
	waits, plot := r.waits(completed)
	result.Tables, result.Plots, result.Notes = []report.Table{r.totals(result), waits}, []report.Plot{plot}, r.notes(result)
	if result.Skipped > 0 {
		result.Tables = append(result.Tables, reasons)
	}
	return result
}

func (r *replay) totals(result *Result) report.Table {
	var useful, lost, last float64
	first, restarts := math.Inf(1), 0
	for _, o := range r.ended {
		first, last, lost, restarts = min(first, o.Submit), max(last, o.end), lost+o.lost, restarts+o.restarts
		if o.completed {
			useful += o.Run * float64(o.Processors)
		}
	}
	return report.Table{
		Title: "Totals",
		Columns: []report.Column{
			{Key: "completed", Title: "Completed"}, {Key: "skipped", Title: "Skipped"}, {Key: "unfinished", Title: "Unfinished"},
			{Key: "utilisation_percent", Title: "Utilisation", Unit: "%"}, {Key: "restarts", Title: "Restarts"},
			{Key: "lost_cpu_hours", Title: "Lost to eviction", Unit: "CPU h"}, {Key: "lost_percent", Title: "Lost", Unit: "%"},
			{Key: "compress", Title: "Compression"},
		},
		Rows: [][]report.Cell{{
			count(result.Completed), count(result.Skipped), count(result.Unfinished), percent(useful, (last-first)*float64(r.Hosts*r.CPUs)),
			count(restarts), report.Number(lost / 3600), percent(lost, lost+useful), report.Number(math.Round(r.world.Compression())),
		}},
	}
}

// delays are the waits and bounded slowdowns of some jobs.
type delays struct{ waits, slowdowns []float64 }

func (d *delays) add(wait, response, run float64) {
	d.waits, d.slowdowns = append(d.waits, max(wait, 0)), append(d.slowdowns, max(response/max(run, shortest), 1))
}

func (r *replay) waits(completed []outcome) (report.Table, report.Plot) {
	var all, narrow, gangs, logged delays
	for _, o := range completed {
		kind := &narrow
		if o.Processors > r.CPUs {
			kind = &gangs
		}
		all.add(o.start-o.Submit, o.end-o.Submit, o.Run)
		kind.add(o.start-o.Submit, o.end-o.Submit, o.Run)
		if o.Wait >= 0 {
			logged.add(o.Wait, o.Wait+o.Run, o.Run)
		}
	}
	table := report.Table{Title: "Wait and bounded slowdown", Columns: []report.Column{
		{Key: "kind", Title: "Kind"}, {Key: "jobs", Title: "Jobs"}, {Key: "wait_mean_s", Title: "Mean wait", Unit: "s"}, {Key: "wait_median_s", Title: "Median", Unit: "s"},
		{Key: "wait_p95_s", Title: "95%", Unit: "s"}, {Key: "wait_max_s", Title: "Longest", Unit: "s"}, {Key: "slowdown_mean", Title: "Mean slowdown"}, {Key: "slowdown_median", Title: "Median"},
	}}
	plot := report.Plot{Name: "replay-wait", Title: "Wait until a job starts", X: "percentile of jobs", Y: "wait, s", LogY: true}
	for _, row := range []struct {
		name string
		*delays
	}{{"all", &all}, {"one host", &narrow}, {"gangs", &gangs}, {"all, as logged", &logged}} {
		if len(row.waits) == 0 {
			continue
		}
		wait := func(p float64) report.Cell { return report.Number(report.Percentile(row.waits, p)) }
		table.Rows = append(table.Rows, []report.Cell{
			report.Text(row.name), count(len(row.waits)), mean(row.waits), wait(50), wait(95), wait(100), mean(row.slowdowns), report.Number(report.Percentile(row.slowdowns, 50)),
		})
		series := report.Series{Name: row.name, Dashed: row.delays == &logged}
		for p := 5.0; p <= 100; p += 5 {
			series.Points = append(series.Points, report.Point{X: p, Y: wait(p).Estimate})
		}
		plot.Series = append(plot.Series, series)
	}
	return table, plot
}

func (r *replay) notes(result *Result) []string {
	notes := []string{
		fmt.Sprintf("Times are the trace's. Wait lasts until the start from which a job runs to its end. Slowdown is the time from submission to end, over the run time or %d s if that is more. "+
			"Utilisation is the work of completed jobs, over all CPUs from the first submission to the last end. These are one run's figures, with no intervals.", shortest),
		"A job wider than a host is a gang, with equal parts on as few hosts as will do. Memory and queues are ignored.",
	}
	if r.NoLimits {
		notes = append(notes, "No job has a --time.")
	} else {
		notes = append(notes, "A job's --time is the time that it requested, if the trace gives that, or its run time if that is longer.")
	}
	if r.Compress != 1 {
		notes = append(notes, "Clocks jumped over the times in which only leases were renewed. --compress 1 simulates those too, and is slower by about the compression.")
	}
	if r.Owners > 0 {
		notes = append(notes, fmt.Sprintf("The owners are synthetic: each is at its machine %.3g%% of the time, in visits of %s on average, at any hour and independently of the others. "+
			"Hosts are in idle mode with the default policy. Jobs make no checkpoints, so an eviction loses the whole gang's work.", 100*r.Owners, model.Brief(visit)))
	} else {
		notes = append(notes, "The hosts have no owners to take them back; --owners adds synthetic ones.")
	}
	if r.delayed > 0 {
		notes = append(notes, fmt.Sprintf("The scheduler has at most %d waiting jobs to choose from (--queue), so %s had to be held back in order of arrival. That counts as wait.", r.Queue, model.Count(r.delayed, "job")))
	}
	if r.delayed > len(r.ended)/2 {
		notes = append(notes, "Most jobs were held back: the pool did not keep up with the trace. Its waits measure a backlog, and its utilisation is about the most that it can reach.")
	}
	if result.Unfinished > 0 {
		notes = append(notes, fmt.Sprintf("Unfinished jobs were cancelled when they had been with the scheduler %d days longer than their run times. Wait and slowdown leave them out.", patience/(24*time.Hour)))
	}
	return notes
}

func count(n int) report.Cell { return report.Number(float64(n)) }

func mean(samples []float64) report.Cell { return report.Number(report.Mean(samples).Mean) }

func percent(part, whole float64) report.Cell {
	if whole <= 0 {
		return report.Number(0)
	}
	return report.Number(100 * part / whole)
}
