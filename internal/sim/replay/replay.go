// Package replay runs a log of jobs through the real scheduler.
package replay

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sim"
	"github.com/lullpool/lull/internal/sim/swf"
)

const (
	// patience is how long past its run time a job may stay in a pool with owners: a wide one may never outlast them.
	patience = 14 * 24 * time.Hour
	// century keeps virtual times from overflowing.
	century = 100 * 365 * 24 * time.Hour

	tooWide swf.Skip = "wider than the pool"
)

type replay struct {
	Options
	world *sim.World
	home  *sim.Node

	coming  []swf.Job
	due     int        // how many of those are held back by the Queue
	waiting []*sim.Job // and some that have since started
	ended   []outcome
	origin  float64 // the trace's time at virtual time zero
	delayed int     // by the Queue
}

// outcome is what became of a job, in the trace's seconds.
type outcome struct {
	swf.Job
	completed  bool
	start, end float64
	restarts   int
	lost       float64 // processor-seconds
}

// Run replays a trace to its end. It fails if the scheduler breaks a promise.
func Run(ctx context.Context, trace *swf.Trace, o Options) (*Result, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	o.sizePool(trace)
	r, skipped := &replay{Options: o}, map[swf.Skip]int{}
	maps.Copy(skipped, trace.Skipped)
	for _, j := range trace.Jobs {
		if j.Processors > o.Hosts*o.CPUs {
			skipped[tooWide]++
		} else {
			r.coming = append(r.coming, j)
		}
	}
	total, err := len(r.coming), r.build()
	for err == nil && ctx.Err() == nil && len(r.ended) < total {
		percent := 100 * len(r.ended) / total
		if o.Progress != nil {
			o.Progress(fmt.Sprintf("replayed %d%% of %s", percent, model.Count(total, "job")))
		}
		steps := 0
		err = r.world.Run(century, func() bool {
			steps++
			return 100*len(r.ended)/total > percent || steps%4096 == 0 && ctx.Err() != nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("the scheduler broke a promise, with seed %d: %w", o.Seed, err)
	}
	return r.result(skipped), ctx.Err()
}

// build starts the hosts, and a home that lends nothing, and lets them find each other.
func (r *replay) build() error {
	r.world = sim.New(r.Seed)
	r.world.Lean, r.world.Forgets, r.world.Skips = true, true, r.Compress != 1
	r.home = r.world.AddNode("home", 1, 100, model.LendNever)
	for i := range r.Hosts {
		if n := r.world.AddNode(fmt.Sprint("host", i), r.CPUs, 100, model.LendSpare); r.Owners > 0 {
			r.addOwner(n, rand.New(rand.NewPCG(r.Seed, uint64(i+1))))
		}
	}
	r.world.Waiting = func() bool {
		for len(r.waiting) > 0 && !r.waiting[0].Waits() {
			r.waiting = r.waiting[1:]
		}
		return len(r.waiting) > 0 || r.Owners > 0
	}
	err := r.world.Run(11*time.Second, nil)
	if len(r.coming) > 0 {
		r.origin = r.coming[0].Submit - r.world.Now().Seconds()
		r.arrive()
	}
	return err
}

func seconds(s float64) time.Duration {
	return time.Duration(min(s*float64(time.Second), float64(century)))
}

func (r *replay) logTime(t time.Duration) float64 { return r.origin + t.Seconds() }

// arrive takes the next job of the trace, whose time has come.
func (r *replay) arrive() {
	r.due++
	if r.admit(); r.due > 0 {
		r.delayed++
	}
	if r.due < len(r.coming) {
		r.world.Later(seconds(r.coming[r.due].Submit-r.origin)-r.world.Now(), r.arrive)
	}
}

// admit submits the jobs that are due, as far as the Queue allows.
func (r *replay) admit() {
	if r.Queue > 0 {
		r.waiting = slices.DeleteFunc(r.waiting, func(j *sim.Job) bool { return !j.Waits() })
	}
	for ; r.due > 0 && (r.Queue == 0 || len(r.waiting) < r.Queue); r.due-- {
		r.submit(r.coming[0])
		r.coming = r.coming[1:]
	}
}

func (r *replay) submit(logged swf.Job) {
	j := &sim.Job{Length: seconds(logged.Run)}
	hosts, cpus := r.shape(logged.Processors)
	j.Needs.CPUs, j.User.Name = cpus, fmt.Sprint("user", logged.User)
	if logged.Limit > 0 && !r.NoLimits {
		j.Command.Time = seconds(max(logged.Limit, logged.Run)) // some machines let a job run a little over
	}
	if hosts > 1 {
		j.Gang = model.Gang{Least: hosts, Most: hosts}
	}
	j.Started = func() {
		if r.due > 0 {
			r.world.Later(0, r.admit)
		}
	}
	j.Stopped = func() {
		if j.Waits() {
			r.waiting = append(r.waiting, j)
		}
	}
	j.Ended = func() { r.collect(logged, j); j.Started() }
	r.waiting = append(r.waiting, r.home.Submit(j))
	if r.Owners > 0 {
		r.world.Later(j.Length+patience, j.Cancel)
	}
}

// collect notes how a job ended.
func (r *replay) collect(logged swf.Job, j *sim.Job) {
	starts := 0
	for _, n := range j.Starts() {
		starts += n
	}
	r.ended = append(r.ended, outcome{
		Job: logged, completed: j.State == model.Succeeded, start: r.logTime(j.LastStartedAt), end: r.logTime(j.EndedAt),
		restarts: max(divideUp(starts, j.Tasks)-1, 0), lost: j.Lost().Seconds() * float64(logged.Processors) / float64(j.Tasks),
	})
}
