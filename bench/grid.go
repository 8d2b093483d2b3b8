package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// grid replays made-up logs of one-CPU jobs from 200 users, to show how a job's cost grows with the log's length.
func grid(p *pool) {
	for _, shape := range []struct {
		name      string
		cpus      int
		gap, mean float64 // seconds between jobs, and of a job
	}{
		{"300 at once", 400, 30, 9000},
		{"1,800 at once", 24_500, 5, 9000},
		{"a queue that keeps growing", 400, 30, 15_000},
	} {
		const spread, jobs = 1.5, 200_000
		random, at := rand.New(rand.NewPCG(1, 0)), 0.0
		trace := fmt.Appendf(nil, "; MaxProcs: %d\n", shape.cpus)
		for i := range jobs {
			at += shape.gap * random.ExpFloat64()
			run := shape.mean * math.Exp(spread*random.NormFloat64()-spread*spread/2)
			user := int(min(math.Pow(random.Float64(), -1.4), 1e9)) % 200 // a few submit most of them
			trace = fmt.Appendf(trace, "%d %.0f -1 %.0f 1 -1 -1 -1 -1 -1 1 %d -1 -1 -1 -1 -1 -1\n", i, at, min(run, 5e5)+1, user)
		}
		path := filepath.Join(p.root, "grid.swf")
		check(os.WriteFile(path, trace, 0o644))
		cost := func(jobs int) time.Duration {
			replay := exec.Command(*binary, "sim", "replay", path, "--jobs", fmt.Sprint(jobs))
			output(replay)
			return replay.ProcessState.UserTime() + replay.ProcessState.SystemTime()
		}
		few, some, all := cost(2500), cost(20_000), cost(jobs)
		report(shape.name, "%.1f, %.1f and %.0f s of CPU for 2,500, 20,000 and 200,000 jobs; the last is %.1fx the second",
			few.Seconds(), some.Seconds(), all.Seconds(), float64(all)/float64(some))
	}
}
