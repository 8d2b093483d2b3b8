package home

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// steady is how long an instance must run for its crash to count as a first.
	steady = time.Minute
	// maxRevivals is how often in a row a service that nobody calls is restarted.
	maxRevivals = 5
)

// service is the state that only a service has. Its one task is never final until it is removed, and each
// instance is an attempt.
type service struct {
	callers  int           // that wait for it
	caller   *model.Caller // the one whose call it starts for
	revive   bool          // it is to run though nobody waits
	stopped  bool          // by its user, so not even Always runs it until the next call
	halted   int           // the try that its user last stopped
	retiring bool
	detour   *Detour
	revivals int
	last     Instance // that has ended
}

// Detour is where a service that is being moved may go.
type Detour struct {
	From model.NodeID
	To   string // any other host, if empty
}

// Instance is one run of a service.
type Instance struct {
	Host     model.NodeID
	HostName string
	LeaseID  model.Serial
	Size     model.Resources
	Port     int
	Stopping bool // after it had listened
	model.Headway
	model.Outcome // once it has ended
}

// ServiceState is how a service is.
type ServiceState struct {
	Running          *Instance // or starting or stopping; nil if there is none
	Last             Instance  // that has ended
	Wanted           bool      // it has an instance, or is to have one
	Resting          time.Duration
	Seeking          bool // no host has admitted its next instance
	Moving, Retiring bool
	Suspended        bool // a standby may have taken it over
}

// asleep reports whether a job is a service that needs no host.
func (j *job) asleep() bool {
	s := &j.service
	return j.Service.Enabled() && (s.retiring || s.callers == 0 && !s.revive && s.detour == nil && (!j.Service.Always || s.stopped))
}

func (j *job) instance() *attempt {
	if t := j.begun[0]; t != nil && len(t.live) > 0 {
		return t.live[0]
	}
	return nil
}

// Service returns the state of one, if the home has it.
func (h *Home) Service(id model.JobID) (state ServiceState, ok bool) {
	j := h.jobs[id]
	if j == nil || !j.Service.Enabled() || j.finished {
		return state, false
	}
	state = ServiceState{Last: j.last, Wanted: !j.asleep(), Moving: j.detour != nil, Retiring: j.retiring, Suspended: j.suspended}
	state.Seeking = (j.waiting() > 0 || len(j.movers) > 0) && !slices.ContainsFunc(j.claims, func(c *claim) bool { return c.open() && c.phase != model.Pending && c.issued == 0 })
	if a := j.instance(); a != nil {
		state.Running, state.Wanted = new(h.instanceOf(a)), true
		state.Running.Listening = state.Running.Listening && a.state == sent && !a.moving
		state.Running.Stopping = a.listened && !state.Running.Listening
	}
	if len(j.resting) > 0 {
		state.Resting = j.resting[0].restUntil.Sub(h.now)
	}
	return state, true
}

func (h *Home) instanceOf(a *attempt) Instance {
	c := a.claim
	at := Instance{Host: c.host, HostName: h.Name(c.host), LeaseID: c.leaseID, Size: c.size, Headway: c.headway, Outcome: model.Outcome{Assignment: a.Assignment}}
	if ad := h.view.Get(c.host); ad != nil && !ad.OutboundOnly && ad.OpensPort(c.job.Job, c.job.Own(h.self, c.host)) { // else only the pool leads there
		at.Port = c.port
	}
	return at
}

func (h *Home) called(j *job, e Called) {
	if e.Caller == nil {
		j.callers--
	} else {
		j.callers++
		j.stopped, j.revivals = false, 0
		if j.callers == 1 {
			j.caller = e.Caller
		}
	}
	h.reconsider(j)
}

func (h *Home) steered(j *job, e Steered) {
	a := j.instance()
	j.detour, j.movers = nil, nil
	switch e.To {
	case Elsewhere:
		j.detour, j.stopped, j.caller = &Detour{From: j.last.Host, To: e.Host}, false, nil
		if a != nil {
			j.detour.From = a.claim.host
			h.weighMove(a)
		} else if e.Host != "" {
			j.detour.From = ""
		}
	case Sleep, Away:
		j.revive, j.stopped, j.retiring = false, true, j.retiring || e.To == Away
		if a != nil {
			a.moving, a.claim.changed, j.halted = true, true, a.Try
		}
	}
	h.reconsider(j)
}

// diverted reports whether a move rules a host out.
func (j *job) diverted(ad *model.Ad) bool {
	return j.detour != nil && (ad.Node == j.detour.From || j.detour.To != "" && ad.Name != j.detour.To)
}

// tendService ends a move that is done, and a service that is being removed.
func (h *Home) tendService(j *job) {
	a := j.instance()
	if a != nil && a.claim.headway.Listening && !a.moving {
		a.listened, j.revive = true, false
		if j.detour != nil && a.claim.host != j.detour.From {
			j.detour = nil
		}
	}
	if a != nil || !j.retiring {
		return
	}
	// Its state is its result, and so goes back to where it came from.
	t, record := j.unfinished(0), model.TaskRecord{Job: j.ID, State: model.Succeeded}
	record.Tries = t.tries
	if t.checkpoint != nil {
		record.Outcome.Changes = t.checkpoint.Changes
	}
	h.emit(SaveTask{h.whenSaved(func() {}), record, true})
	h.finishTask(j, t, model.Succeeded)
	h.finish(j, model.Succeeded, "it was removed")
}

// concludeInstance decides what the end of an instance means for its service.
func (h *Home) concludeInstance(a *attempt, outcome model.Outcome) {
	j, t, host := a.claim.job, a.task, a.claim.host
	moved := a.moving && !j.stopped
	asked := a.moving && cmp.Or(a.claim.refusal.Reason, model.Moved) == model.Moved
	a.detach()
	h.close(a.claim)
	var saved *model.Checkpoint
	if outcome.Saved {
		save := outcome.Checkpoint()
		save.Stdout, save.Stderr = model.Blob{}, model.Blob{}
		saved, outcome.Changes = t.keep(save), model.Blob{}
	}
	if outcome.Ran >= steady || outcome.Ending == model.Evicted && outcome.Listened {
		t.failures = 0
	}
	crashed := false
	switch outcome.Ending {
	case model.Returned:
		t.tries = min(t.tries, a.Try-1)
	case model.Lost:
		outcome.Text = h.Name(host) + " " + outcome.Text
	case model.Evicted:
		j.revive, outcome.Text = j.revive || moved, fmt.Sprintf("it was stopped because %s %s", h.Name(host), outcome.Text)
		if asked {
			outcome.Text = j.whyStopped(a)
		}
	default:
		t.failures, j.revivals, crashed = t.failures+1, j.revivals+1, true
		j.revive = outcome.Listened && !outcome.Success() && !j.stopped && j.revivals <= maxRevivals
		if outcome.Ending == model.TimedOut {
			outcome.Text = "it " + outcome.Text
		} else if outcome.Success() && !outcome.Listened {
			outcome.Text = "it ended with code 0 before it listened on $PORT; if it goes into the background, have it stay in the foreground"
		}
		outcome.Text = cmp.Or(outcome.Text, fmt.Sprint("it ended with code ", outcome.Code))
		if !outcome.Listened {
			j.detour = nil
		}
	}
	if outcome.Ending != model.Returned {
		j.last = h.instanceOf(a)
		j.last.Outcome = outcome
	}
	if outcome.Ending != model.Returned && outcome.Ending != model.Lost {
		t.counted = max(t.counted, a.Try)
	}
	if crashed {
		j.rest(t, h.now.Add(backOff(t.failures)))
	} else {
		j.enqueue(t)
	}
	record := h.record(a, model.Queued)
	record.Outcome, record.Checkpoint = outcome, saved
	h.save(record, func() { h.acknowledge(a) })
	h.reconsider(j)
}

// whyStopped says why the home had an instance stopped.
func (j *job) whyStopped(a *attempt) string {
	switch {
	case j.retiring:
		return "it was stopped by `lull service rm`"
	case j.halted == a.Try:
		return "it was stopped by `lull service stop`, or as its home shut down"
	}
	return "it was stopped to move to another host"
}

// widest returns the most of a service's range that a host has room for, and how much of the range that is.
func (j *job) widest(ad *model.Ad, own bool) (needs model.Needs, share float64) {
	needs, wanted := j.Needs, j.Service.Wanted
	free := ad.Lent.Minus(ad.Claimed)
	if !own {
		free.CPUs = ad.LeftByOwner() - ad.Claimed.CPUs
	}
	if ad.Lend != model.LendAlways {
		free.Memory = min(free.Memory, ad.Spare/10*9) // or the next sample might refuse it
	}
	needs.Memory = max(needs.Memory, min(wanted.Memory, free.Memory/model.MiB*model.MiB))
	needs.GPUs = max(needs.GPUs, min(wanted.GPUs, ad.FreeGPUs()))
	if wanted.CPUs > 0 {
		needs.CPUs = max(needs.CPUs, min(wanted.CPUs, free.CPUs))
	}
	for needs.CPUs > j.Needs.CPUs && ad.Room(&needs, own) == 0 { // each takes its share of the memory
		needs.CPUs--
	}
	for _, pair := range [][2]float64{{float64(needs.CPUs), float64(wanted.CPUs)}, {float64(needs.Memory), float64(wanted.Memory)}, {float64(needs.GPUs), float64(wanted.GPUs)}} {
		if pair[1] > 0 {
			share += pair[0] / pair[1]
		}
	}
	return needs, share
}

// Offers returns the most of each resource that some host could give a service now.
func (h *Home) Offers(id model.JobID) (most model.Resources) {
	j := h.jobs[id]
	if j == nil {
		return most
	}
	for _, ad := range h.Ads() {
		least := model.Needs{CPUs: 1, Platform: j.Needs.Platform, On: j.Needs.On, NotOn: j.Needs.NotOn}
		if own := j.Own(h.self, ad.Node); ad.Refuses(&least, own) == model.Accepted && h.constrain(j, &ad).Reason == model.Accepted {
			most.CPUs, most.GPUs = max(most.CPUs, ad.Room(&least, own)), max(most.GPUs, ad.FreeGPUs())
			most.Memory = max(most.Memory, ad.FreeMemory())
		}
	}
	return most
}

// whyService says what a service that isn't frozen is waiting for.
func (h *Home) whyService(j *job) model.Why {
	waits := j.serviceWaits()
	if waits != "" && (j.instance() != nil || !j.asleep()) {
		return model.Why{Summary: waits, Service: true}
	}
	why := model.Why{Summary: "it is waiting for hosts", Hosts: h.refusals(j), Service: true}
	if waits != "" && why.Hopeless() {
		why.Summary = "it is asleep, and no known host could run it"
	} else if waits != "" {
		why.Summary, why.Hosts = waits, nil
	}
	return why
}

func (j *job) serviceWaits() string {
	switch a := j.instance(); {
	case a != nil && a.moving:
		return "it is stopping"
	case a != nil && a.claim.headway.Listening && len(j.movers) == 0:
		return "it is running"
	case a != nil && len(j.movers) == 0:
		return "it has been started, and is not listening yet"
	case j.asleep():
		return "it is asleep until someone connects"
	case len(j.resting) > 0:
		return j.last.Text + ", and it is restarted after a pause"
	}
	return ""
}
