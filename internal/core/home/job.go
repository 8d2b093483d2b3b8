package home

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// Set is a set of tasks, a bit for each. The zero Set is empty.
type Set []uint64

// Add puts a task in the set.
func (s *Set) Add(task int) {
	for task/64 >= len(*s) {
		*s = append(*s, 0)
	}
	(*s)[task/64] |= 1 << (task % 64)
}

// Has reports whether a task is in the set.
func (s Set) Has(task int) bool { return task/64 < len(s) && s[task/64]&(1<<(task%64)) != 0 }

// job holds a task in memory only between its first attempt and its result, so
// its size doesn't depend on the size of the array.
type job struct {
	*model.Job             // as its claims are asked for now
	named      model.Bytes // the memory that its user asked for
	grown      bool        // some task has needed more

	listing
	steering
	searching
	gang
	service

	cursor  int // no fresh task is below it
	fresh   int // tasks that were never taken
	taken   Set
	begun   map[int]*task // taken and not final
	ready   []*task       // of those, the ones that wait for a claim
	resting []*task       // of those, the ones in back-off, soonest first

	succeeded, failed int
	cancelled         int     // one by one
	finished          bool    // it starts no more tasks
	ending            *ending // set while its hosts have yet to return the tasks that were running
	heldUntil         model.Time
	begins            model.Time // it takes no room before this
	appointed         bool       // its mapper has named a time
	submittedAt       model.Time
	arrival           model.Serial
	onHold            bool          // by its user
	suspended         bool          // a standby may have taken it over
	pace              time.Duration // of a task, smoothed; 0 before the first
	cutShort          time.Duration // the longest that a task ran on a pilot without ending

	claims  []*claim
	movers  []*attempt // running, but better off elsewhere
	hosts   map[model.NodeID]*standing
	dueAt   model.Time // when something above changes by itself
	touched bool
	stale   bool // to be placed
	placing bool // a mapper has the request
}

type task struct {
	index                   int
	tries, failures, losses int
	counted                 int // the last try whose own outcome was taken
	live                    []*attempt
	queued                  bool
	withdrawn               bool // it ends as cancelled, unless a running attempt succeeds

	checkpoint   *model.Checkpoint
	stopsUnsaved int  // attempts in a row that were stopped with nothing new saved
	unprompted   bool // it gets no periodic checkpoint signal
	moves        int
	memory       model.Bytes // that it needs, having outgrown its share

	restUntil  model.Time
	avoid      model.NodeID // where it last failed
	avoidUntil model.Time
}

func newJob(spec *model.Job) *job {
	j := &job{Job: spec, steering: steeringOf(spec), named: spec.Needs.Memory, onHold: spec.Held, fresh: spec.Tasks, begun: map[int]*task{}, hosts: map[model.NodeID]*standing{}, dueAt: model.Never}
	role := model.Ordinary
	if spec.Gang.Elastic {
		role, j.worths = model.Worker, spec.Gang.Worths(spec.Gang.Most, spec.Priority)
	} else if spec.Gang.Enabled() {
		role = model.Rank
	}
	if role != spec.Needs.Role {
		j.Job = new(*spec)
		j.Needs.Role = role
	}
	return j
}

// recordsStarts reports whether no attempt is sent until its start is on disk, and so every result before it.
func (j *job) recordsStarts() bool {
	return !j.Attached && (j.Once || j.Gang.Enabled() || j.Service.Enabled() || j.Workspace.InTurn)
}

// collecting reports whether some attempt's files are on their way here.
func (j *job) collecting() bool {
	return slices.ContainsFunc(j.claims, func(c *claim) bool {
		return slices.ContainsFunc(c.attempts, func(a *attempt) bool { return a.state == collecting })
	})
}

// begin takes a fresh task.
func (j *job) begin(index int) *task {
	t := &task{index: index}
	j.taken.Add(index)
	j.begun[index] = t
	j.fresh--
	return t
}

// unfinished returns the task of that index, or nil if it is final or no task.
func (j *job) unfinished(index int) *task {
	if index >= 0 && index < j.Tasks && !j.taken.Has(index) {
		return j.begin(index)
	}
	return j.begun[index]
}

func (j *job) enqueue(t *task) {
	t.queued = true
	j.ready = append(j.ready, t)
}

func (j *job) rest(t *task, until model.Time) {
	t.queued, t.restUntil = true, until
	i, _ := slices.BinarySearchFunc(j.resting, until, func(t *task, until model.Time) int {
		return cmp.Or(cmp.Compare(t.restUntil, until), -1)
	})
	j.resting = slices.Insert(j.resting, i, t)
}

func (j *job) dequeue(t *task) {
	if t.queued {
		t.queued = false
		is := func(other *task) bool { return other == t }
		j.ready, j.resting = slices.DeleteFunc(j.ready, is), slices.DeleteFunc(j.resting, is)
	}
}

func (j *job) hasTimers() bool {
	return len(j.resting) > 0 || j.heldUntil != 0 || j.dueAt != model.Never
}

// runTimers acts on the job's timers, and reports whether its wants may have changed.
func (j *job) runTimers(now model.Time) bool {
	changed := false
	for len(j.resting) > 0 && j.resting[0].restUntil <= now {
		j.ready, j.resting, changed = append(j.ready, j.resting[0]), j.resting[1:], true
	}
	if j.heldUntil != 0 && now >= j.heldUntil {
		j.heldUntil, changed = 0, true
	}
	if now >= j.dueAt {
		j.dueAt, changed = model.Never, true
	}
	return changed
}

// waiting returns how many tasks could start now.
func (j *job) waiting() int {
	if j.mayNotStart() {
		return 0
	}
	return j.fresh + len(j.ready)
}

// lookahead bounds the search for a task that suits a host.
const lookahead = 64

// suiting returns the place in ready of a task for host, or -1. A task that has
// lost a host is kept alone in its claim, to show whether it was the cause.
func (j *job) suiting(host model.NodeID, memory model.Bytes, alone bool, now model.Time) int {
	for i, t := range j.ready[:min(len(j.ready), lookahead)] {
		if t.avoid == host && now < t.avoidUntil {
			j.dueAt = min(j.dueAt, t.avoidUntil)
		} else if (alone || t.losses == 0) && t.memory <= memory {
			return i
		}
	}
	return -1
}

// take returns the next task for a claim on host, or nil.
func (j *job) take(host model.NodeID, memory model.Bytes, alone bool, now model.Time) *task {
	if j.mayNotStart() {
		return nil
	}
	if i := j.suiting(host, memory, alone, now); i >= 0 {
		t := j.ready[i]
		copy(j.ready[1:], j.ready[:i])
		j.ready, t.queued = j.ready[1:], false
		return t
	}
	if j.fresh == 0 || memory != j.named {
		return nil
	}
	for j.taken.Has(j.cursor) {
		j.cursor++
	}
	return j.begin(j.cursor)
}

// short returns how many more claims the job could use, leaving aside those
// that wait in a queue. It is negative when the job has too many.
func (j *job) short() int {
	if j.Gang.Enabled() {
		return j.gangShort()
	}
	want := j.waiting()
	for _, c := range j.claims {
		if c.open() {
			want += c.unfinished
		}
	}
	if j.Limit > 0 {
		room := j.Limit
		for _, c := range j.claims {
			if !c.open() && c.unfinished > 0 {
				room--
			}
		}
		want = min(want, room)
	}
	want += len(j.movers)
	for _, c := range j.claims {
		if c.open() && !c.waiting() {
			want--
		}
	}
	return want
}
