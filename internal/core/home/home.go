// Package home owns the jobs that were submitted through a node: which claims
// each wants, which task goes through which claim, and what becomes of a task
// when an attempt ends.
//
// It has no goroutine, clock, socket or file: Step takes the time and an event,
// and returns effects.
package home

import (
	"maps"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/view"
)

const (
	// pulse is how often a home with jobs looks at its deadlines.
	pulse = 250 * time.Millisecond
	// Replace is how often a waiting job is placed again if nothing changes.
	Replace = 30 * time.Second
)

// Home decides for the jobs of one node.
type Home struct {
	self    model.NodeID
	cluster string // its own, once its host has published
	terms   Configured
	learnt  learnt
	pilots  Piloted
	ticket  uint64 // the latest that a gang drew
	turn    int    // counts the claims asked for
	view    view.View
	serial  model.Serial
	tenure  tenure
	beyond

	jobs map[model.JobID]*job
	rankings
	touched      []*job // by this step
	gangWaitedAt model.Time
	surveyed     survey
	apart        bool // some job has had to stay apart from another
	stale        bool // some job may need placing

	claims map[model.ClaimID]*claim
	onHost map[model.NodeID][]*claim

	saves   uint64
	unsaved []unsaved // in order

	now, pulseAt, replaceAt model.Time
	// Hosts' silence is timed by a clock that leaves out the simulator's jumps.
	awake, sweepAt model.Time
	out            []Effect
}

// unsaved is what must wait until a save is on disk.
type unsaved struct {
	serial uint64
	then   func()
}

// New returns a home with no jobs. starts is the node's durable count of starts.
func New(self model.NodeID, starts uint32) *Home {
	return &Home{
		self: self, serial: model.FirstSerial(starts),
		jobs: map[model.JobID]*job{}, claims: map[model.ClaimID]*claim{}, onHost: map[model.NodeID][]*claim{},
		rankings: rankings{backlogs: map[model.User]*backlog{}},
		tenure:   tenure{Tenure: Tenure{model.Never, model.Never}, copied: map[model.JobID]bool{}},
		learnt:   newLearnt(), beyond: beyond{found: map[model.NodeID]sighting{}, formerly: map[model.NodeID]formerName{}},
	}
}

// Step applies one event. Late and repeated messages are normal.
func (h *Home) Step(now model.Time, event Event) []Effect {
	skip, _ := event.(Skipped)
	slept := now.Sub(h.now) > model.Renewal+skip.Time
	h.now, h.awake, h.out = now, h.awake.Add(max(now.Sub(h.now)-skip.Time, 0)), nil
	if slept {
		// This node was asleep or stalled, so the hosts' silence isn't their fault. Give them time to be heard.
		for _, c := range h.claims {
			c.heard = h.awake
		}
	}
	h.checkTenure(event)
	switch e := event.(type) {
	case Replaced:
		h.replaced(e)
	case Configured:
		h.terms = e
		h.reconsiderAll()
	case Horizon:
		if e != h.horizon {
			h.horizon = e
			h.reconsiderAll()
		}
	case Sighted:
		h.sighted(e)
	case Found:
		h.searchEnded(e)
	case Piloted:
		h.piloted(e)
	case Submitted:
		h.submitted(e.Job, e.Past, e.BeginsIn)
	case Cancelled:
		if j := h.jobs[e.Job]; j != nil && (e.Discard || j.mute()) {
			h.finish(j, model.Cancelled, "")
		} else if j != nil {
			h.stop(j, model.Cancelled, "")
		}
	case Withdrawn:
		if j := h.jobs[e.Job]; j != nil {
			h.withdraw(j, e.Tasks)
		}
	case Reopened:
		if j := h.jobs[e.Job]; j != nil {
			h.reopen(j, e.Tasks)
		}
	case Shared:
		h.shared(e)
	case Held:
		if j := h.jobs[e.Job]; j != nil {
			h.setHold(j, e.On)
		}
	case Interrupted:
		if j := h.jobs[e.Job]; j != nil {
			j.interrupted = true
		}
	case Called:
		if j := h.jobs[e.Job]; j != nil {
			h.called(j, e)
		}
	case Abandoned:
		if j := h.jobs[e.Job]; j != nil {
			h.finish(j, model.Failed, e.Reason)
		}
	case Steered:
		if j := h.jobs[e.Job]; j != nil && j.Service.Enabled() {
			h.steered(j, e)
		}
	case Advertised:
		h.advertised(e.Ad)
	case Vanished:
		h.vanished(e)
	case Regrouped:
		h.regrouped(e.Host)
	case Absent:
		if h.view.Get(e.Host) == nil {
			h.view.MarkDown(e.Host, e.Name)
		}
	case Unreachable:
		h.unreachable(e.Host)
	case Placed:
		h.placed(e)
	case Cached:
		h.learnt.cache(e.Host, e.Bulk)
	case Probed:
		h.probed(e)
	case Ended:
		h.partnerEnded(e)
	case Reported:
		h.fromPeer(&e)
		h.reported(e.Host, &e.Report)
	case Parted:
		h.parted(e)
	case Collected:
		h.collected(e)
	case Saved:
		for len(h.unsaved) > 0 && h.unsaved[0].serial <= e.Through {
			then := h.unsaved[0].then
			h.unsaved = h.unsaved[1:]
			then()
		}
	}
	if now >= h.pulseAt {
		h.checkDeadlines()
	}
	h.settle()
	return h.out
}

// Wake returns when the home next needs a Tick.
func (h *Home) Wake() model.Time {
	if h.Idle() {
		return model.Never
	}
	return h.pulseAt
}

// Ads returns the view, with this home's claims as they are now.
func (h *Home) Ads() []model.Ad {
	ads := slices.Clone(h.view.Ads())
	for i := range ads {
		ads[i] = h.believed(&ads[i])
	}
	return ads
}

// Idle reports whether the home has no claim, and no job but services that are asleep.
func (h *Home) Idle() bool {
	return len(h.claims) == 0 && !slices.ContainsFunc(h.ranked, func(j *job) bool { return !j.asleep() || len(j.resting) > 0 })
}

func (h *Home) emit(e Effect) { h.out = append(h.out, e) }

func (h *Home) touch(j *job) {
	if !j.touched {
		j.touched, h.touched = true, append(h.touched, j)
	}
}

// settle draws the consequences of an event, and sends each order once.
func (h *Home) settle() {
	for again := true; again; again = len(h.touched) > 0 {
		for len(h.touched) > 0 {
			j := h.touched[0]
			h.touched = h.touched[1:]
			if !j.finished && j.Service.Enabled() {
				h.tendService(j)
			}
			if h.keepAppointment(j); !j.finished && j.Gang.Enabled() {
				h.assemble(j)
			} else if !j.finished {
				h.reshape(j)
				h.feed(j)
			}
			if j.ending != nil {
				h.finishStop(j)
			}
			h.sendOrders(j)
			h.refile(j)
			j.touched = false
		}
		h.place()
	}
}

func (h *Home) submitted(spec *model.Job, past *Past, beginsIn time.Duration) {
	if h.jobs[spec.ID] != nil {
		return
	}
	j := newJob(spec)
	j.arrival, j.submittedAt = h.serial.Next(), h.now
	h.apart = h.apart || len(spec.Needs.Apart) > 0
	if beginsIn > 0 {
		j.begins = h.now.Add(beginsIn)
	}
	h.enlist(j)
	h.judgeTenure(j)
	if past != nil {
		h.resume(j, past)
	}
	if j.Gang.From != "" {
		h.fill(j)
	}
	h.reconsider(j)
	h.finishIfDone(j)
	if j.ruleErr != nil {
		h.fail(j, j.ruleErr.Error())
	}
}

// resume takes up a job that the store had, with the claims that were known to
// be running its tasks.
func (h *Home) resume(j *job, past *Past) {
	j.taken, j.succeeded, j.failed, j.cancelled = past.Done, past.Succeeded, past.Failed, past.Cancelled
	j.fresh, j.windingDown = j.fresh-past.Succeeded-past.Failed-past.Cancelled, j.Gang.Elastic && past.Failed > 0
	if j.Fenced() && !j.recordsStarts() {
		// An attempt that was never recorded may run until its lease is over.
		j.heldUntil = h.now.Add(model.Lease + model.Margin)
	}
	for _, record := range past.Begun {
		t := j.begin(record.Task)
		t.tries, t.counted, t.failures, t.losses = record.Tries, record.Tries, record.Failures, record.Losses
		t.checkpoint = record.Checkpoint
		if record.State != model.Running {
			j.enqueue(t)
			continue
		}
		t.counted--
		c := h.claims[record.Attempt.Claim]
		if c == nil {
			c = h.inherit(j, record.Attempt.Claim, record.Host, record.LeaseID)
		}
		c.adopt(t, model.Assignment{N: record.Attempt.N, Task: t.index, Try: t.tries, Resume: t.checkpoint}).recorded = true
		c.headSince = h.now.Add(-record.Outcome.Age)
	}
	if past.Taken {
		h.proclaim(j)
	}
	if g := past.Grant; g != nil {
		j.slots, j.regain, j.expires = g.Slots, maps.Clone(g.Leases), h.now.Add(g.Left)
	}
}

func (h *Home) checkDeadlines() {
	h.pulseAt = h.now.Add(pulse)
	h.forgetFar()
	h.forgetNames()
	if h.now >= h.replaceAt {
		h.replaceAt = h.now.Add(Replace)
		h.reconsiderAll()
	}
	if h.awake >= h.sweepAt {
		h.sweepAt = h.awake.Add(pulse)
		h.checkSilences()
	}
	for _, j := range h.wanting {
		if j.runTimers(h.now) {
			h.reconsider(j)
		}
	}
}

func (h *Home) checkSilences() {
	var claims []*claim
	for _, host := range slices.Sorted(maps.Keys(h.onHost)) {
		claims = append(claims[:0], h.onHost[host]...) // a lost one is removed
		for _, c := range claims {
			h.checkSilence(c)
		}
	}
}
