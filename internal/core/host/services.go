package host

import (
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// serviceStall is how long a service stays frozen. Its callers are waiting, so it soon does better elsewhere.
const serviceStall = 2 * time.Second

// instance is the state that only a service's task has.
type instance struct {
	listening     bool
	connections   int
	usedAt        model.Time // when it last had a connection, or began to listen
	neverListened bool       // it was stopped for not listening
}

func (c *claim) serves() bool { return c.service && c.running != nil && c.evicted == "" }

// endless reports whether a claim's task goes on until it is told to stop.
func (c *claim) endless() bool { return c.size.Workers > 0 || c.service }

// Serves reports whether a claim's service may take a new connection.
func (h *Host) Serves(leaseID model.Serial) bool {
	c := h.byLease(leaseID)
	return c != nil && c.serves() && c.listening && !c.unwanted && h.now < c.lease
}

// Stalls reports whether a claim's service is frozen. It soon goes on, or is stopped.
func (h *Host) Stalls(leaseID model.Serial) bool {
	return h.Serves(leaseID) && h.byLease(leaseID).frozen.Reason != model.Accepted
}

func (h *Host) used(e Used) {
	c := h.byLease(e.LeaseID)
	if c == nil || c.running == nil || c.running.N != e.N {
		return
	}
	if !c.listening {
		c.reportAt = h.now
	} else if (c.connections == 0) != (e.Connections == 0) {
		c.reportAt = min(c.reportAt, h.now.Add(10*resultDelay))
	}
	c.listening, c.connections, c.usedAt = true, e.Connections, h.now
}

// sleepAt returns when a claim's service is due to be stopped, if nothing happens.
func (h *Host) sleepAt(c *claim) model.Time {
	switch s := &c.job.Service; {
	case !c.serves():
	case !c.listening && c.frozen.Reason == model.Accepted:
		return h.now.Add(s.Patience - c.ran)
	case c.listening && c.connections == 0 && !s.Always:
		return c.usedAt.Add(s.Idle)
	}
	return model.Never
}

func (h *Host) passivate(c *claim) {
	if h.now < h.sleepAt(c) {
		return
	}
	if c.neverListened = !c.listening; c.neverListened {
		h.evict(c, model.Refusal{Reason: model.Unused, Text: fmt.Sprintf(
			"did not listen on $PORT within %s; have it do so, at 127.0.0.1 or all addresses, or give a longer --start-timeout", model.Brief(c.job.Service.Patience))}, time.Second)
	} else {
		h.evict(c, model.Refusal{Reason: model.Unused, Text: "had no connection to it for " + model.Brief(c.job.Service.Idle)}, h.terms.Policy.Grace)
	}
}

// finishService settles how an instance ended. One that was told to stop has not crashed, whatever its exit
// code.
func (c *claim) finishService(o *model.Outcome) {
	switch o.Listened = c.listening; {
	case c.neverListened:
		o.Ending, o.Code, o.Text = model.TimedOut, model.CodeTimedOut, c.evicted
	case c.evicted != "" && o.Ending == model.Exited:
		o.Ending, o.Code, o.Text = model.Evicted, model.CodeLull, c.evicted
	}
}

// givesWay reports whether one service should be stopped for another. Users set their own priorities, so another
// user's service may displace only one that nobody is using.
func (h *Host) givesWay(c, next *claim) bool {
	if !c.serves() || !next.job.Service.Enabled() || c.priority > next.priority {
		return false
	}
	unused := c.listening && c.connections == 0 && !c.job.Service.Always && h.now.Sub(c.usedAt) >= Turn/2
	return next.job.Priority > c.job.Priority && (unused || c.job.User == next.job.User) || next.job.Priority == c.job.Priority && unused
}

// stopServiceForMemory stops a service on a host that is short of memory, the longest unused first. That costs
// no work, so it comes before any task is evicted. It reports whether there was one.
func (h *Host) stopServiceForMemory(guests []*claim) bool {
	services := slices.DeleteFunc(slices.Clone(guests), func(c *claim) bool { return !c.serves() })
	if len(services) == 0 {
		return false
	}
	h.evict(slices.MinFunc(services, func(a, b *claim) int {
		if busy := min(a.connections, 1) - min(b.connections, 1); busy != 0 {
			return busy
		}
		return int(a.usedAt - b.usedAt)
	}), model.Refusal{Reason: model.Pressed, Text: "ran short of memory"}, shortGrace)
	return true
}
