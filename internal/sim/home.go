package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

// Job is a job, how its tasks behave, and what its home has stored of it.
type Job struct {
	model.Job
	Length   time.Duration
	BeginsIn time.Duration
	Fails    func(task int, on model.NodeID) bool
	Outputs  bool                       // too large to travel with the outcome
	Mapper   place.Mapper               // in place of the one that its Steering names
	Scales   bool                       // Length is at a power of 100
	Lingers  time.Duration              // how long an elastic worker or a service takes to leave
	Boots    time.Duration              // and a service to listen
	Uses     func(task int) model.Bytes // memory

	Started, Stopped, Ended         func() // are called when a task starts, when one ends but for success, and when a batch's end is stored
	State                           model.State
	Records                         map[int]model.TaskRecord
	Answer                          home.Answer  // if attached
	Slots                           []model.Slot // if a grant
	Served                          int64        // connections, if a service
	SubmittedAt, StartedAt, EndedAt time.Duration
	LastStartedAt                   time.Duration // of any task
	Wasted                          time.Duration // work of attempts that neither succeeded nor saved it

	home     *Node
	onHosts  int // its tasks that have started and not ended, in a world without crashes
	runs     map[int][]*execution
	issued   map[model.AttemptID]bool
	accepted map[int]model.TaskRecord // those that no take-over may lose

	cancelledIn uint32 // the start of its home in which it was cancelled, if it was

	stage
}

// Submit stores a job on a running node, and hands it to the home.
func (n *Node) Submit(j *Job) *Job {
	w := n.w
	j.ID, j.home = model.JobID(fmt.Sprint("job", w.submitted)), n
	w.submitted++
	j.Tasks, j.Needs.CPUs = max(j.Tasks, j.Gang.Least, 1), max(j.Needs.CPUs, 1)
	j.User.Owner, j.Home = string(n.ID), model.Peer{ID: n.ID, Name: string(n.ID), Owner: string(n.ID), Cluster: n.offer.Cluster}
	j.Records, j.runs, j.issued = map[int]model.TaskRecord{}, map[int][]*execution{}, map[model.AttemptID]bool{}
	n.jobs, w.byJob[j.ID], j.SubmittedAt = append(n.jobs, j), j, w.now
	if !w.Forgets {
		w.jobs = append(w.jobs, j)
	}
	if !w.Standbys && len(n.jobs) == cap(n.jobs) { // where one that has ended may have a copy
		n.jobs = slices.DeleteFunc(n.jobs, (*Job).ended)
	}
	n.stepHome(n.horizon())
	if !j.waits() {
		n.stepHome(home.Submitted{Job: new(j.Job), BeginsIn: j.BeginsIn})
	}
	return j
}

func (j *Job) ended() bool { return j.State.Final() }

// Waits reports whether none of the job's tasks is on a host, and it hasn't ended.
func (j *Job) Waits() bool { return j.onHosts == 0 && !j.ended() }

// Cancel asks the job's home to end it.
func (j *Job) Cancel() {
	j.home.after(0, func() {
		j.cancelledIn = j.home.starts
		if j.waits() && !j.ended() {
			j.State, j.EndedAt = model.Cancelled, j.home.w.now
			j.home.review()
			return
		}
		j.home.stepHome(home.Cancelled{Job: j.ID})
		if j.Attached && !j.State.Final() {
			j.State = model.Cancelled
		}
	})
}

// Why asks the job's home what it waits for.
func (j *Job) Why() model.Why {
	why, _ := j.home.home.Why(j.ID)
	return why
}

// Starts returns how many times the job's tasks have started on each node.
func (j *Job) Starts() map[model.NodeID]int {
	starts := map[model.NodeID]int{}
	for _, runs := range j.runs {
		for _, run := range runs {
			starts[run.node.ID]++
		}
	}
	return starts
}

// Running returns how many of the job's tasks are really running, and not frozen.
func (j *Job) Running() (n int) {
	for _, node := range j.home.w.nodes {
		for _, r := range node.runners {
			if r.job == j && r.task != nil && !r.frozen {
				n++
			}
		}
	}
	return n
}

func pastOf(records map[int]model.TaskRecord) *home.Past {
	past := &home.Past{}
	for _, task := range slices.Sorted(maps.Keys(records)) {
		switch record := records[task]; record.State {
		case model.Succeeded:
			past.Done.Add(task)
			past.Succeeded++
		case model.Failed:
			past.Done.Add(task)
			past.Failed++
		case model.Cancelled:
			past.Done.Add(task)
			past.Cancelled++
		default:
			past.Begun = append(past.Begun, record)
		}
	}
	return past
}

func (w *World) job(id model.JobID) *Job { return w.byJob[id] }

func (n *Node) stepHome(event home.Event) {
	w := n.w
	if !n.up {
		return
	}
	var places []home.Place
	for _, effect := range n.home.Step(n.clock(), traced(n, event)) {
		if !n.survives() {
			return
		}
		switch e := traced(n, effect).(type) {
		case home.Send:
			if w.job(e.Job).home == n {
				w.checkOrder(e)
			}
			to := w.node(e.Host)
			w.send(n, to, &w.Claims, func() { to.stepHost(host.Ordered{Order: e.Order}) })
		case home.Place:
			places = append(places, e)
		case home.Search:
			n.search(e)
		case home.Collect:
			n.after(w.upTo(50*time.Millisecond), func() {
				e.Outcome.Remote = false
				n.stepHome(home.Collected{Claim: e.Claim, Outcome: e.Outcome, Interim: e.Interim, Failed: !reaches(n, w.node(e.Host))})
			})
		case home.SaveTask:
			n.save(e, e.Serial)
		case home.SaveJob:
			n.save(e, e.Serial)
		case home.Granted:
			j := w.job(e.Job)
			j.Slots, j.State = e.Slots, model.Succeeded
		case home.Answer:
			w.answered(e)
		}
	}
	for _, e := range places {
		n.mapHosts(&home.Mapping{Job: e.Job, Request: e.Request})
	}
	if _, tick := event.(home.Tick); tick && !w.Lean && n.up && w.chance(0.25) {
		w.checkReasons(n)
	}
	n.tick(&n.homeTick, n.home.Wake(), func() { n.stepHome(home.Tick{}) })
}

// mapHosts runs a job's mapper, with all that it asks for.
func (n *Node) mapHosts(m *home.Mapping) {
	job := m.Job
	mapper := n.w.job(job.ID).Mapper
	if mapper == nil {
		mapper = place.Builtin(cmp.Or(job.Steering.Mapper, place.Default))
	}
	for {
		plan, err := mapper(n.home.Ask(m, n.w.random.Uint64()))
		if err != nil {
			n.stepHome(home.Placed{Job: job.ID, Failure: err.Error()})
			return
		}
		switch m.Answered(plan) {
		case home.Decided:
			n.stepHome(m.Placed())
			return
		case home.ProbeFirst:
			n.probeAll(m)
			n.after(0, func() { n.stepHome(home.Tick{}) }) // the next job's turn
			return
		}
	}
}

// probeAll asks every host about a job, and goes on with its mapping when all have answered, or after half a second.
func (n *Node) probeAll(m *home.Mapping) {
	job := m.Job
	m.Refusals = map[model.NodeID]model.Refusal{}
	w, began, starts := n.w, n.w.now, n.starts
	silent := map[*Node]bool{}
	over := func() {
		if silent != nil {
			silent = nil
			n.mapHosts(m)
		}
	}
	prober := n.home.Prober(job)
	for _, ad := range n.home.Ads() {
		if to := w.node(ad.Node); !ad.Down && ad.Lend != model.LendNever {
			silent[to] = true
			asked := prober(ad.Node)
			w.send(n, to, &w.Probes, func() {
				var p home.Probe
				p.Ad, p.Priority, p.Refusal = to.host.Probe(n.ID, cmp.Or(asked, &model.Job{}), model.Refusal{})
				w.send(to, n, &w.Probes, func() {
					p.RTT = w.now - began
					if silent[to] && n.starts == starts {
						n.stepHome(home.Probed{Job: asked, Probe: p})
						if asked != nil {
							m.Refusals[to.ID] = p.Refusal
						}
						delete(silent, to)
						if len(silent) == 0 {
							over()
						}
					}
				})
			})
		}
	}
	n.after(500*time.Millisecond, over)
}

// save commits in order and in groups. A crash loses what is not yet committed.
func (n *Node) save(e home.Effect, serial uint64) {
	if n.w.Sabotage.EarlyAck {
		n.after(0, func() { n.stepHome(home.Saved{Through: serial}) })
	}
	if n.saves, n.savedThrough = append(n.saves, e), serial; len(n.saves) == 1 && n.awaiting == nil {
		n.commitSoon()
	}
}

func (n *Node) commitSoon() {
	delay := 10 * time.Millisecond
	if n.w.chance(n.w.Network.Straggle) {
		delay = 5 * time.Second
	}
	n.after(n.w.upTo(delay), func() {
		for _, save := range n.saves {
			if save != nil && !n.storeStale(save) {
				n.w.commit(save)
			}
		}
		through := n.savedThrough
		n.saves = nil
		n.replicate(func() {
			if len(n.saves) > 0 {
				n.commitSoon()
			}
			n.stepHome(home.Saved{Through: through})
			n.review()
		})
	})
}

// Spawn fills some of the slots of a grant with a job.
func (grant *Job) Spawn(j *Job, wanted []model.Slot) (*Job, error) {
	slots, needs, err := grant.home.home.Redeem(grant.ID, wanted)
	if err != nil {
		return nil, err
	}
	j.Attached, j.Needs, j.Gang = true, needs, model.Gang{Least: len(slots), Most: len(slots), From: grant.ID, Slots: slots}
	return grant.home.Submit(j), nil
}
