package host

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/load"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/policy"
)

// Calm is how long a need of the owner's must have been gone before guests go
// on. It doubles, up to maxCalm, each time that the need comes straight back.
const (
	Calm    = 2 * time.Second
	maxCalm = 32 * time.Second
)

// Stalls above these shares of the time count as pressure.
const (
	memoryPressure = 0.25
	diskPressure   = 0.6
)

// need is how much the owner needs of something. It rises at once, and falls only after staying lower for Calm.
type need struct {
	level  int
	next   int // the highest seen since it was last that high
	seenAt model.Time
	fellAt model.Time
	calm   time.Duration
}

func (n *need) see(level int, now model.Time) {
	switch {
	case level > n.level:
		if n.fellAt != 0 && now.Sub(n.fellAt) < n.calm {
			n.calm, n.fellAt = min(2*n.calm, maxCalm), 0
		} else if n.level == 0 {
			n.calm = Calm
		}
		fallthrough
	case level == n.level:
		n.level, n.next, n.seenAt = level, 0, now
	case now.Sub(n.seenAt) >= n.calm:
		n.level, n.next, n.seenAt, n.fellAt = max(n.next, level), 0, now, now
	default:
		n.next = max(n.next, level)
	}
}

// owner is what a host knows of its owner's needs.
type owner struct {
	latest    Sampled
	sampledAt model.Time

	cpus, present, disk, memory need
	gpuNeeds                    map[string]*need

	gpus      []string       // lent ones that are the owner's for now
	sensed    policy.Verdict // the latest that closed the host
	calendar  policy.Verdict // from the owner's hours; valid until its Until
	verdict   policy.Verdict
	frozenFor float64 // the cores for whose sake guests are frozen; 0 if none is
	shedAt    model.Time
	changed   bool // guests' places have to be looked at again
}

func flag(is bool) int {
	if is {
		return 1
	}
	return 0
}

func (h *Host) configured(e Configured) {
	h.terms, h.offer, h.reoffered = e, e.Offer, true
	h.owner.present = need{} // a change of policy takes effect at once
	h.sense()
	ad := h.shortTerm()
	for _, c := range h.claims {
		var unwelcome model.Refusal
		c.priority, unwelcome = e.Policy.Judge(c.job, &ad, h.own(c))
		if unwelcome.Reason.ByRule() {
			h.evict(c, unwelcome, e.Policy.Grace)
		}
	}
	h.evictExcess()
}

func (h *Host) sampled(e *Sampled) {
	o := &h.owner
	if e.Again {
		o.latest.Presence, o.latest.OwnerGPUs = e.Presence, e.OwnerGPUs
		h.sense()
		return
	}
	h.meter.Add(h.now, load.Sample{Owner: e.Owner, Spare: e.Spare, Claimed: h.claimed.CPUs})
	if o.sampledAt != 0 {
		h.decay(h.now.Sub(o.sampledAt))
	}
	for _, u := range e.Guests {
		if c := h.byLease(u.LeaseID); c != nil && !c.outgrown {
			h.measured(c, u)
		}
	}
	shared, before := h.offer.Lend != model.LendAlways, o.latest
	o.latest, o.sampledAt = *e, h.now

	// With an idle cgroup, a burst of one sample needs no freeze. Without one it does, and an owner who had to
	// compete with guests wanted more CPU than was measured.
	cpus := min(e.Owner, before.Owner)
	if !h.terms.IdleCgroup {
		cpus = e.Owner + 0.2*float64(flag(e.Saturated))
	}
	if cpus > float64(o.cpus.level)-0.75 { // so that a load on the edge doesn't flap
		cpus = max(cpus, float64(o.cpus.level))
	}
	o.cpus.see(flag(shared && h.claimed.CPUs > 0)*max(int(math.Round(cpus)), 0), h.now)
	o.disk.see(flag(shared && (e.DiskContended || min(e.IOPressure, before.IOPressure) >= diskPressure && min(e.Owner, before.Owner) >= 0.25)), h.now)
	o.memory.see(flag(shared && h.shortOfMemory()), h.now)
	h.sense()
}

func (h *Host) shortOfMemory() bool {
	s, reserve := &h.owner.latest, h.terms.Policy.Reserve
	return s.Spare < reserve || s.MemoryPressure >= memoryPressure && s.Spare < 4*reserve
}

// sense applies the policy to the latest readings.
func (h *Host) sense() {
	o := &h.owner
	sensed := h.terms.Policy.Sensed(h.offer.Lend, o.latest.Presence)
	o.present.see(flag(sensed.Reason != model.Accepted), h.now)
	if sensed.Reason != model.Accepted || o.present.level == 0 {
		o.sensed = sensed
	}
	if o.gpuNeeds == nil {
		o.gpuNeeds = map[string]*need{}
	}
	o.gpus = nil
	for _, gpu := range h.terms.GPUs {
		n := cmp.Or(o.gpuNeeds[gpu], &need{})
		n.see(flag(slices.Contains(o.latest.OwnerGPUs, gpu)), h.now)
		o.gpuNeeds[gpu] = n
		if n.level > 0 {
			o.gpus = append(o.gpus, gpu)
		}
	}
	h.decide()
}

// decide settles whether the host is closed.
func (h *Host) decide() {
	o := &h.owner
	o.calendar, o.changed = h.terms.Policy.Calendar(h.wall()), true
	switch {
	case o.calendar.Reason != model.Accepted:
		o.verdict = o.calendar
	case o.sensed.Reason != model.Accepted:
		o.verdict = o.sensed
	case o.memory.level > 0:
		o.verdict = policy.Verdict{Refusal: model.Refusal{Reason: model.Pressed, Text: "is short of memory"},
			Detail: fmt.Sprintf("memory is short, with %s free", o.latest.Spare)}
	default:
		o.verdict = policy.Verdict{}
	}
}

// Verdict says why the host is closed to guests, if it is.
func (h *Host) Verdict() policy.Verdict { return h.owner.verdict }
