// Package host owns a machine's side of claims: who is admitted, who waits,
// which task starts, who gives way to the owner, and when a lease is over.
//
// It has no goroutine, clock, socket or file: Step takes the time and an event,
// and returns effects.
package host

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/load"
	"github.com/lullpool/lull/internal/core/model"
)

// renewAhead is how early a lease is renewed for the sake of going with another. A host with hundreds of claims thus wakes only a few times.
const renewAhead = model.Renewal / 4

// Host decides for one machine.
type Host struct {
	terms  Configured
	offer  model.Offer // the part of terms that ads carry
	owner  owner
	meter  load.Meter
	serial model.Serial

	claims  []*claim // oldest first, and so by lease ID
	guests  []*claim // those that hold part of the host
	claimed model.Resources
	starts  map[model.NodeID]uint32 // each home's, to notice that it restarted

	ticket uint64 // the highest of any gang

	apart      bool       // some job has had to stay apart from another
	unsettled  bool       // something has happened that bears on the queue
	newsUntil  model.Time // the end of a task may yet bring gangs' times forward
	outlook    model.Outlook
	foreseenAt model.Time

	accounts map[model.User]*Account

	published   model.Ad
	publishedAt model.Time
	reoffered   bool

	now, chargedAt model.Time
	wake           model.Time
	renewAt        model.Time // the soonest of the claims'
	out            []Effect
}

// New returns a host with no claims. starts is the node's durable count of starts.
func New(starts uint32) *Host {
	return &Host{wake: model.Never, serial: model.FirstSerial(starts), starts: map[model.NodeID]uint32{}, accounts: map[model.User]*Account{}}
}

// Step applies one event. Late and repeated messages are normal.
func (h *Host) Step(now model.Time, event Event) []Effect {
	h.now, h.out = now, nil
	if e, is := event.(Ordered); is && now < h.wake && h.renew(&e.Order) {
		return h.out
	}
	skip, _ := event.(Skipped)
	h.charge(min(now.Sub(h.chargedAt), model.Lease+skip.Time)) // nobody pays for the machine's sleep
	claimed, renewing := h.claimed, h.renewAt <= now.Add(-skip.Time)
	h.chargedAt = now
	// Leases first: the machine may have slept since the last step.
	for _, c := range h.claims {
		c.lease, c.renewAt = c.lease.Add(skip.Time), c.renewAt.Add(skip.Time)
		if renewing && c.renewAt.Sub(now) < renewAhead {
			c.renewAt = now
		}
		h.checkLease(c)
	}
	switch e := event.(type) {
	case Configured:
		h.configured(e)
	case Sampled:
		h.sampled(&e)
	case Remembered:
		h.remembered(e)
	case Checkpointed:
		h.checkpointed(e)
	case Unsaved:
		if c := h.byLease(e.LeaseID); c != nil && c.running != nil {
			c.unsaved = e.Why
		}
	case Used:
		h.used(e)
	case Stated:
		h.stated(e)
	case Restless:
		if c := h.byLease(e.LeaseID); c != nil && c.running != nil {
			c.restless, c.reportAt = true, now
		}
	case Ordered:
		h.ordered(&e.Order, e.Lacks)
	case Prepared:
		h.prepared(e)
	case Finished:
		h.finished(e)
	case Expelled:
		for _, c := range h.claims {
			if (e.Home == "" || e.Home == c.id.Home) && (e.Job == "" || e.Job == c.job.ID) {
				c.parted = c.parted || e.Home != ""
				h.evict(c, e.Refusal, e.Grace)
			}
		}
	}
	h.reclaim()
	for _, c := range h.claims {
		h.advance(c)
	}
	h.repay()
	switch event.(type) {
	case Tick, Ordered: // most are for renewals, whose cost must not grow with the queue
	case Skipped:
		h.unsettled = h.queueAges()
	default:
		h.unsettled = true
	}
	if h.unsettled || h.claimed != claimed {
		h.admit()
		h.admitNeighbours()
		if h.displace() {
			h.repay()
			h.admit()
		}
		h.unsettled = false
		h.turnAway()
	}
	h.claims = slices.DeleteFunc(h.claims, h.forget)
	h.wake, h.renewAt = model.Never, model.Never
	for _, c := range h.claims {
		h.report(c)
		h.wake, h.renewAt = min(h.wake, c.wake(), h.sleepAt(c)), min(h.renewAt, c.renewAt)
	}
	h.publish()
	return h.out
}

// Wake returns when the host next needs a Tick.
func (h *Host) Wake() model.Time { return h.wake }

// wall returns the owner's time of day.
func (h *Host) wall() time.Time { return h.owner.latest.Wall.Add(h.now.Sub(h.owner.sampledAt)) }

// Claims returns how many claims the host remembers, in any phase.
func (h *Host) Claims() int { return len(h.claims) }

// WantsGPUs reports whether some claim has GPUs, or waits for them.
func (h *Host) WantsGPUs() bool {
	return slices.ContainsFunc(h.claims, func(c *claim) bool { return c.job.Needs.TakesGPUs() })
}

// Owed returns how many claims still run a task or hold a result for a home
// that is listening.
func (h *Host) Owed() (n int) {
	for _, c := range h.claims {
		if c.running != nil || len(c.outcomes) > 0 && !c.lapsed {
			n++
		}
	}
	return n
}

// OwesService reports whether some service is running here, or its home has yet to get its state.
func (h *Host) OwesService() bool {
	return slices.ContainsFunc(h.claims, func(c *claim) bool { return c.job.Service.Enabled() && (c.running != nil || len(c.outcomes) > 0) })
}

func (h *Host) emit(e Effect) { h.out = append(h.out, e) }

func (h *Host) byLease(leaseID model.Serial) *claim {
	if i, found := slices.BinarySearchFunc(h.claims, leaseID, func(c *claim, id model.Serial) int { return cmp.Compare(c.leaseID, id) }); found {
		return h.claims[i]
	}
	return nil
}
