package replay

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/lullpool/lull/internal/sim/report"
	"github.com/lullpool/lull/internal/sim/swf"
)

func job(submit, run float64, processors int) swf.Job {
	return swf.Job{Submit: submit, Wait: -1, Run: run, Processors: processors}
}

func play(t *testing.T, o Options, jobs ...swf.Job) *Result {
	t.Helper()
	result, err := Run(t.Context(), &swf.Trace{Processors: 4, Jobs: jobs}, o)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// figure returns the first cell under a key.
func figure(r *Result, key string) float64 {
	for _, table := range r.Tables {
		if i := slices.IndexFunc(table.Columns, func(c report.Column) bool { return c.Key == key }); i >= 0 {
			return table.Rows[0][i].Estimate.Mean
		}
	}
	return math.NaN()
}

func TestFiguresAreInTheTracesTimeAtAnyCompression(t *testing.T) {
	for _, factor := range []float64{1, 10} {
		// The second waits 900 s for the first. The third comes after a quiet stretch.
		r := play(t, Options{Compress: factor}, job(500, 1000, 4), job(600, 100, 2), job(10_000, 500, 1), job(10_000, 1, 5))
		for key, want := range map[string]float64{
			"completed": 3, "skipped": 1, "wait_mean_s": 300, "wait_max_s": 900, "slowdown_mean": 4, "utilisation_percent": 100 * 4700 / 40_000.0, "lost_cpu_hours": 0,
		} {
			if got := figure(r, key); !(math.Abs(got-want) <= want/100) {
				t.Errorf("compressed %v times, %s is %v, not %v", factor, key, got, want)
			}
		}
	}
}

func TestSkippingChangesNoResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var jobs []swf.Job
	for i := range 30 {
		j := job(float64(i*40), float64(20+random.IntN(200)), 1+random.IntN(8))
		j.Limit = 2 * j.Run
		jobs = append(jobs, j)
	}
	exact, skipped := play(t, Options{Hosts: 2, CPUs: 4, Compress: 1}, jobs...), play(t, Options{Hosts: 2, CPUs: 4}, jobs...)
	want := figure(exact, "wait_mean_s")
	if got := figure(skipped, "wait_mean_s"); want < 100 || math.Abs(got-want) > want/20 || figure(skipped, "compress") < 10 {
		t.Error(&exact.Report, &skipped.Report)
	}
}

func TestYearsWithNoWorkAreSkipped(t *testing.T) {
	if r := play(t, Options{}, job(0, 10, 1), job(3e9, 0, 4)); r.Completed != 2 || figure(r, "wait_max_s") > 1 {
		t.Error(&r.Report)
	}
}

func TestJobsThatAreHeldBackWaitFromTheirSubmission(t *testing.T) {
	r := play(t, Options{Queue: 1}, slices.Repeat([]swf.Job{job(0, 100, 4)}, 5)...)
	if math.Abs(figure(r, "wait_mean_s")-200) > 2 {
		t.Error(&r.Report)
	}
}

func TestOwnersCostWorkAndASeedRepeats(t *testing.T) {
	o := Options{Seed: 3, Owners: 0.3, Compress: 500}
	jobs := append(slices.Repeat([]swf.Job{job(0, 7200, 2)}, 10), job(1e6, 1e6, 4))
	r := play(t, o, jobs...)
	if r.Completed != 10 || r.Unfinished != 1 || figure(r, "restarts") == 0 || figure(r, "lost_cpu_hours") == 0 {
		t.Error(&r.Report)
	}
	if again := play(t, o, jobs...); !reflect.DeepEqual(r, again) {
		t.Error(&r.Report, &again.Report)
	}
}

func TestThePoolIsSizedFromTheTrace(t *testing.T) {
	for _, c := range []struct{ header, hosts, cpus, wantHosts, wantCPUs int }{
		{100, 0, 0, 10, 10}, {128, 0, 0, 8, 16}, {101, 0, 0, 10, 11}, {1, 0, 0, 1, 1}, {0, 0, 0, 6, 2}, {100, 3, 0, 3, 34}, {100, 0, 8, 13, 8}, {100, 2, 2, 2, 2},
	} {
		o := Options{Hosts: c.hosts, CPUs: c.cpus}
		if o.sizePool(&swf.Trace{Processors: c.header, Jobs: []swf.Job{job(0, 1, 12)}}); o.Hosts != c.wantHosts || o.CPUs != c.wantCPUs {
			t.Errorf("%+v: %d hosts of %d", c, o.Hosts, o.CPUs)
		}
	}
}
