// Package sim drives the same core as the daemon, in virtual time, over a
// network that loses, repeats and reorders messages, among nodes that crash
// and sleep. It checks Lull's promises after every step. A seed replays a run.
package sim

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lullpool/lull/internal/core/manager"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
)

// Sabotage breaks the driver on purpose, to show that the checks can fail.
type Sabotage struct {
	NoFence  bool // runners ignore their deadlines, and the kills of a lapsed lease
	EarlyAck bool // the store says Saved before it commits

	EarlyRelease bool // a job with any stored task passes for one that has succeeded
	BlindAppend  bool // after a crash, an origin doesn't look at what it had added to a file

	NoEpoch   bool // a home that hears of a later epoch goes on
	NoLease   bool // and one that hears nothing
	EarlyCopy bool // a result is accepted before the standbys have it
}

// World is a pool in virtual time.
type World struct {
	Network   Network
	Costs     Costs
	Sabotage  Sabotage
	Mode      manager.Mode // of every cluster
	LAN       model.Bytes  // likewise: the bound of all its members together
	Send      policy.Send  // of every home; empty for the usual
	Threshold float64      // for ads about load; 0 for the usual
	Cluster   string       // of the nodes that are added next
	Location  Location     // likewise
	Attentive bool         // hosts with guests sample as often as real ones, which takes longer to simulate
	Standbys  bool         // the nodes that are added next have them
	Sizes     bool         // clusters split and merge; it comes before the nodes
	TakeOvers int
	// Lean leaves out the checks that look at every job or node, which a long run can't afford.
	Lean bool
	// Forgets drops a batch soon after its end. It is for a world without faults, where nothing can refer to it by then.
	Forgets bool
	// Skips has the clocks jump over the times in which nothing happens. It is for a world without faults, and
	// comes before its nodes. Waiting, if set, makes that quicker: it reports whether some job wants hosts.
	Skips   bool
	Waiting func() bool
	Counts
	// Trace, if set, is told of each event and effect of each core.
	Trace func(line string)

	random *rand.Rand
	now    time.Duration
	agenda agenda
	serial uint64
	skipping

	nodes     []*Node
	byID      map[model.NodeID]*Node
	contacts  []model.Peer // a few of each cluster
	listings  int          // how often those have changed
	relisting bool
	members   map[string][]*Node // by path
	jobs      []*Job
	submitted int
	byJob     map[model.JobID]*Job
	stages    []*Job // the jobs of pipelines, oldest first
	results   uint64 // how many of their results are stored
	fault     error
}

// New returns an empty world with a perfect network.
func New(seed uint64) *World {
	return &World{
		random: rand.New(rand.NewPCG(seed, 0)), Network: Network{Delay: time.Millisecond}, Mode: manager.Publish, Costs: UsualCosts,
		byID: map[model.NodeID]*Node{}, members: map[string][]*Node{}, byJob: map[model.JobID]*Job{},
	}
}

// Events returns how many things have been arranged so far, which measures a run's cost on any machine.
func (w *World) Events() uint64 { return w.serial }

// Nodes returns them all, in the order in which they were added.
func (w *World) Nodes() []*Node { return w.nodes }

// Now returns the time since the world began.
func (w *World) Now() time.Duration { return w.now }

// Wall returns the time of day. The world begins on a Monday at noon.
func (w *World) Wall() time.Time { return beginning.Add(w.now) }

var beginning = time.Date(2024, 1, 1, 12, 0, 0, 0, time.UTC)

// After does something later.
func (w *World) After(d time.Duration, do func()) {
	w.serial++
	w.agenda.push(appointment{at: w.now - w.skipped + max(d, 0), serial: w.serial, do: do})
}

// Run lets time pass until done, a broken promise, or for at most d.
func (w *World) Run(d time.Duration, done func() bool) error {
	end := w.now + d
	for w.fault == nil && (done == nil || !done()) {
		if w.Skips && w.skip(w.agenda[0].at+w.skipped, end) {
			continue
		}
		if len(w.agenda) == 0 || w.agenda[0].at+w.skipped > end {
			w.now = end
			break
		}
		next := w.agenda.pop()
		w.now = next.at + w.skipped
		switch n := next.node; {
		case n == nil:
			next.do()
		case !n.up || n.starts != next.starts:
		case n.asleep():
			n.after(n.wakeAt-w.now, next.do)
		default:
			next.do()
		}
	}
	return w.fault
}

func (w *World) broke(format string, args ...any) {
	if w.fault == nil {
		w.fault = fmt.Errorf("at %v: %s", w.now, fmt.Sprintf(format, args...))
	}
}

// traced returns what it is given.
func traced[T any](n *Node, what T) T {
	if w := n.w; w.Trace != nil {
		w.Trace(fmt.Sprintf("%v %s %T%+v", w.now, n.ID, what, what))
	}
	return what
}

func (w *World) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

func (w *World) upTo(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d) + 1))
}

func (w *World) node(id model.NodeID) *Node { return w.byID[id] }
