// Package host owns a machine's side of claims: who is admitted, who waits,
// which task starts, and when a lease is over.
//
// It has no goroutine, clock, socket or file: Step takes the time and an event,
// and returns effects.
package host

import (
	"slices"

	"github.com/lullpool/lull/internal/core/load"
	"github.com/lullpool/lull/internal/core/model"
)

// Host decides for one machine.
type Host struct {
	offer  model.Offer
	meter  load.Meter
	serial model.Serial

	claims  []*claim // oldest first
	claimed model.Resources
	starts  map[model.NodeID]uint32 // each home's, to notice that it restarted

	published   model.Ad
	publishedAt model.Time
	reoffered   bool

	now model.Time
	out []Effect
}

// New returns a host with no claims. starts is the node's durable count of starts.
func New(starts uint32) *Host {
	return &Host{serial: model.FirstSerial(starts), starts: map[model.NodeID]uint32{}}
}

// Step applies one event. Late and repeated messages are normal.
func (h *Host) Step(now model.Time, event Event) []Effect {
	h.now, h.out = now, nil
	// Leases first: the machine may have slept since the last step.
	for _, c := range h.claims {
		h.checkLease(c)
	}
	switch e := event.(type) {
	case Configured:
		h.offer, h.reoffered = e.Offer, true
	case Sampled:
		h.meter.Add(now, load.Sample{Owner: e.Owner, Spare: e.Spare, Claimed: h.claimed.CPUs})
	case Ordered:
		h.ordered(&e.Order, e.Lacks)
	case Prepared:
		h.prepared(e)
	case Finished:
		h.finished(e)
	case Expelled:
		for _, c := range h.claims {
			if e.Home == "" || e.Home == c.id.Home {
				h.evict(c, e.Refusal)
			}
		}
	}
	for _, c := range h.claims {
		h.advance(c)
	}
	h.admit()
	h.admitNeighbours()
	h.claims = slices.DeleteFunc(h.claims, h.forget)
	for _, c := range h.claims {
		h.report(c)
	}
	h.publish()
	return h.out
}

// Wake returns when the host next needs a Tick.
func (h *Host) Wake() model.Time {
	wake := model.Never
	if h.adIsStale() {
		wake = h.publishedAt.Add(adGap)
	}
	for _, c := range h.claims {
		wake = min(wake, c.reportAt, c.renewAt)
		if !c.lapsed {
			wake = min(wake, c.lease)
		}
	}
	return wake
}

// Claimed returns what guests hold now.
func (h *Host) Claimed() model.Resources { return h.claimed }

// Claims returns how many claims the host remembers, in any phase.
func (h *Host) Claims() int { return len(h.claims) }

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

func (h *Host) emit(e Effect) { h.out = append(h.out, e) }

func (h *Host) granted(grant model.Serial) *claim {
	for _, c := range h.claims {
		if c.grant == grant {
			return c
		}
	}
	return nil
}
