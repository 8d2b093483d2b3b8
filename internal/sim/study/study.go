// Package study sets up worlds, runs them, and reports what happened: the studies that
// are built in, and users' scenarios.
package study

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lullpool/lull/internal/core/rule"
	"github.com/lullpool/lull/internal/sim"
	"github.com/lullpool/lull/internal/sim/report"
	"github.com/lullpool/lull/internal/sim/scale"
)

// Options change a study's size. Zero is its default.
type Options struct {
	Seed     uint64
	Nodes    int
	Duration time.Duration
	Runs     int
	Load     float64      // the share of a campus's power that its work asks for
	Progress func(string) // may be called by several goroutines, one at a time
}

// Builtin is a study that needs no file.
type Builtin struct {
	Name, Short string
	run         func(context.Context, Options) (*report.Report, error)
}

// Builtins lists them.
func Builtins() []Builtin {
	return []Builtin{
		{"policies", "four ways to choose a host, and staying at home, by response time and messages", policies},
		{"scale", "a central manager, distributed polling and clusters, up to 1,600 nodes", func(ctx context.Context, o Options) (*report.Report, error) {
			if o.Duration != 0 {
				return nil, errors.New("this study has its own timetable; leave --for out")
			}
			return scale.Run(ctx, o.Seed, o.Runs, o.Nodes)
		}},
		{"groups", "the exclusive set and elastic groups, with messages lost", groups},
		{"campus", "10,000 nodes for an hour", campus},
		{"sizing", "a cluster that grows to 10,000 nodes, and splits and merges by itself", sizing},
		{"faults", "search seeded storms of faults for a broken promise", faults},
	}
}

// Run runs a Builtin, or the scenario in a file.
func Run(ctx context.Context, nameOrFile string, o Options) (*report.Report, error) {
	if o.Progress == nil {
		o.Progress = func(string) {}
	}
	if o.Nodes < 0 || o.Nodes > maxNodes || o.Runs < 0 || o.Duration < 0 || o.Duration > maxDuration {
		return nil, fmt.Errorf("a study has up to %d nodes and %d days; give positive --nodes, --for and --runs within that", maxNodes, maxDuration/(24*time.Hour))
	}
	if o.Load != 0 && nameOrFile != "campus" {
		return nil, errors.New("only the campus study takes --load; leave it out")
	}
	run := func(ctx context.Context, o Options) (*report.Report, error) { return runFile(ctx, nameOrFile, o) }
	var names []string
	for _, b := range Builtins() {
		names = append(names, b.Name)
		if b.Name == nameOrFile {
			run = b.run
		}
	}
	if !slices.Contains(names, nameOrFile) && !strings.ContainsAny(nameOrFile, "./") {
		remedy := "choose from " + strings.Join(names, ", ") + ", or give a FILE.toml"
		if nearest := rule.Nearest(nameOrFile, names); nearest != "" {
			remedy = "did you mean " + nearest + "?"
		}
		return nil, fmt.Errorf("there is no study %q; %s", nameOrFile, remedy)
	}
	r, err := run(ctx, o)
	if r != nil {
		r.Seed = o.Seed
	}
	return r, err
}

// each does n independent things on all cores. Their results are in order, so the cores make no difference.
func each[T any](ctx context.Context, o Options, n int, do func(i int) (T, error)) ([]T, error) {
	results, errs := make([]T, n), make([]error, n)
	var next atomic.Int64
	var workers sync.WaitGroup
	var telling sync.Mutex
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				telling.Lock()
				if n > 1 && (n < 1000 || i%100 == 0) {
					o.Progress(fmt.Sprintf("run %d of %d", i+1, n))
				}
				telling.Unlock()
				results[i], errs[i] = do(i)
			}
		})
	}
	workers.Wait()
	return results, cmp.Or(ctx.Err(), cmp.Or(errs...))
}

// seedOf gives each run its own stream. The variants of a study share them, so they meet the same workload.
func seedOf(seed uint64, run int) uint64 { return seed<<20 + uint64(run) }

// pass lets time go by, unless ctx ends.
func pass(ctx context.Context, w *sim.World, d time.Duration, progress func()) error {
	for end := w.Now() + d; w.Now() < end; {
		if err := cmp.Or(ctx.Err(), w.Run(min(end-w.Now(), 5*time.Second), nil)); err != nil {
			return err
		}
		if progress != nil {
			progress()
		}
	}
	return nil
}

// over estimates a figure from the runs that have it. It is empty if none does.
func over[T any](results []T, figure func(T) float64) report.Cell {
	var samples []float64
	for _, r := range results {
		if sample := figure(r); !math.IsNaN(sample) {
			samples = append(samples, sample)
		}
	}
	return report.Of(samples...)
}
