//go:build linux

package test

import (
	"slices"
	"time"
)

// soakHistory is all that was seen of a soak from outside Lull. Times count from its start.
type soakHistory struct {
	faults   []*soakFault
	jobs     []*soakJob
	attempts []*soakAttempt // in the order that they started
	readings []*soakReading
	errors   []soakError
	service  soakService
}

type soakSpan struct{ from, to time.Duration }

func (s soakSpan) meets(other soakSpan) bool { return s.from <= other.to && other.from <= s.to }

type faultKind string

const (
	faultKill      faultKind = "killed"
	faultDestroy   faultKind = "killed for good, with its disk"
	faultStop      faultKind = "stopped and continued"
	faultRestart   faultKind = "shut down"
	faultCut       faultKind = "cut off"
	faultSplit     faultKind = "split off together"
	faultDelay     faultKind = "delayed"
	faultReaddress faultKind = "readdressed"
	faultRevoke    faultKind = "revoked and replaced"
	faultPause     faultKind = "paused"
	faultEvict     faultKind = "guests evicted"
	faultFill      faultKind = "disk filled"
)

type soakFault struct {
	soakSpan
	kind          faultKind
	nodes         []string
	home, manager bool                     // among the victims
	paused        soakSpan                 // from the return of `lull pause` to the call of `lull resume`
	known         map[string]time.Duration // when each home was first seen to have a revocation
}

type workKind string

const (
	workBatch    workKind = "batch"
	workBurst    workKind = "batch of short tasks"
	workFenced   workKind = "batch with a writable mount"
	workOnce     workKind = "batch with --once"
	workSaving   workKind = "checkpoints on a signal"
	workPeriodic workKind = "periodic checkpoints"
	workGang     workKind = "gang"
	workRun      workKind = "run"
	workGangRun  workKind = "attached gang"
)

func (k workKind) attached() bool    { return k == workRun || k == workGangRun }
func (k workKind) gang() bool        { return k == workGang || k == workGangRun }
func (k workKind) checkpoints() bool { return k == workSaving || k == workPeriodic }

// soakJob is a job or a run, and what its user saw of it.
type soakJob struct {
	soakSpan
	name, origin, home   string
	later                []string // the homes that it was seen to have after that
	kind                 workKind
	tasks, factor, steps int // its tasks are numbered from 0

	accepted bool
	refusal  string              // what submit said, if it failed
	waits    []soakWhy           // while it had queued tasks
	finals   []taskStatus        // each different listing of a task, from its first final state on
	ended    bool                // and all below was read
	listed   []taskStatus        // at the end
	code     int                 // of `lull wait` or `lull run`
	notices  string              // of `lull wait`
	stdout   string              // or logs
	stderr   string              // likewise
	files    map[string]soakFile // in its directory, but for its inputs
}

// soakFile is text, and then so many spaces.
type soakFile struct {
	text    string
	padding int
}

// soakWhy is `lull why --json`.
type soakWhy struct {
	Job     jobStatus
	Summary string
	Reasons []struct {
		Hosts []string
		Text  string
	}
}

// soakAttempt is one process that called the witness.
type soakAttempt struct {
	id, job string
	task    int
	node    string          // whose network it called from
	signs   []time.Duration // of life, the first being its start
	done    bool            // it had written all its results

	resumed        soakState // what it started from
	writing, wrote int       // the service's count, said before and after each write
}

func (a *soakAttempt) life() soakSpan { return soakSpan{a.signs[0], a.signs[len(a.signs)-1]} }

// soakState is a count, and the attempt that wrote it.
type soakState struct {
	writer string
	count  int
}

// soakError is a command that failed.
type soakError struct {
	soakSpan
	nodes []string // that it needed
	text  string
}

type soakService struct {
	homes    []string // in turn
	answers  []soakState
	failures []string // what `lull connect` said of each call that failed
	removed  bool
	final    soakState // as `lull service rm` left it
}

const soakServiceName = "/soak/counter"

// soakAftermath is how long a fault may be felt after it is mended: a home gives up on a host 18 s after it last heard from it.
const soakAftermath = 20 * time.Second

// troubled reports whether one of those nodes had a fault in that time. No kinds means any, as does no nodes.
func (h *soakHistory) troubled(during soakSpan, nodes []string, kinds ...faultKind) bool {
	return slices.ContainsFunc(h.faults, func(f *soakFault) bool {
		return (len(kinds) == 0 || slices.Contains(kinds, f.kind)) && during.meets(soakSpan{f.from, f.to + soakAftermath}) &&
			(len(nodes) == 0 || slices.ContainsFunc(nodes, func(n string) bool { return slices.Contains(f.nodes, n) }))
	})
}

func (h *soakHistory) tally() map[string]int {
	tally := map[string]int{
		"attempts": len(h.attempts), "jobs": len(h.jobs), "commands that failed in a fault": len(h.errors),
		"service calls answered": len(h.service.answers), "service calls that failed": len(h.service.failures),
	}
	count := func(what string, holds bool) {
		if holds {
			tally[what]++
		}
	}
	for i, f := range h.faults {
		count("faults", true)
		count("faults: "+string(f.kind), true)
		count("faults on a home", f.home)
		count("faults on a manager", f.manager)
		count("faults that began during another", slices.ContainsFunc(h.faults[:i], func(g *soakFault) bool { return g.meets(f.soakSpan) }))
	}
	for _, j := range h.jobs {
		count("jobs that succeeded: "+string(j.kind), j.succeeded())
		count("jobs that moved to another home", len(j.later) > 0)
		count("runs that ended with 125", j.kind.attached() && j.code == 125)
		for _, task := range j.listed {
			count("tasks "+task.State, true)
		}
	}
	for _, r := range h.readings {
		tally["files read on demand"] += len(r.sums)
		tally["tasks stopped while they read one"] += len(r.failures)
	}
	last := map[soakTask]*soakAttempt{}
	for _, a := range h.attempts {
		earlier := last[soakTask{a.job, a.task}]
		last[soakTask{a.job, a.task}] = a
		if a.job == soakServiceName {
			count("service instances", true)
			count("service instances that lost writes", earlier != nil && a.resumed.count < earlier.wrote)
		} else if earlier != nil {
			count("attempts after a task's first", true)
			count("moves from a checkpoint", a.resumed.count > 0 && a.node != earlier.node)
		}
	}
	return tally
}

type soakTask struct {
	job   string
	index int
}

// exitCode is what the job's command exits with. A run's is its own, to show that it comes back.
func (j *soakJob) exitCode() int {
	if j.kind == workRun {
		return j.factor % 4
	}
	return 0
}

func (j *soakJob) succeeded() bool { return j.ended && j.code == j.exitCode() }
