package host

import (
	"cmp"
	"slices"

	"github.com/lullpool/lull/internal/core/load"
	"github.com/lullpool/lull/internal/core/model"
)

// MaxWaiting is how many claims may wait in one host's queue.
const MaxWaiting = 512

func (h *Host) ordered(o *model.Order, lacks model.Refusal) {
	if o.Succession != nil {
		h.succeed(o.Succession)
	}
	h.noticeRestart(o)
	i := slices.IndexFunc(h.claims, func(c *claim) bool { return c.id == o.Claim })
	switch {
	case i >= 0 && (o.LeaseID == 0 || o.LeaseID == h.claims[i].leaseID):
		h.obey(h.claims[i], o)
	case o.LeaseID != 0:
		h.emit(Send{model.Report{Claim: o.Claim, LeaseID: o.LeaseID, Serial: h.serial.Next(), Phase: model.Gone}})
	case o.Ask != nil:
		h.asked(o, lacks)
	}
}

// renew applies an order that only keeps a running or waiting claim as it is, and reports whether it was one.
// Most orders are, and they concern no other claim.
func (h *Host) renew(o *model.Order) bool {
	c := h.byLease(o.LeaseID)
	if c == nil || c.id != o.Claim || c.lapsed || o.Serial.Start() != c.order.Start() || o.Succession != nil || o.Ask != nil {
		return false
	}
	runs := c.phase == model.Ready && c.running != nil
	waits := c.phase == model.Pending && o.Pace == c.pace && o.Booking == model.Booking{} && c.booking == model.Booking{}
	if !runs && !waits || o.Close || o.Move || o.Stop || len(o.Recall) > 0 || o.Worth != c.worth {
		return false
	}
	h.obey(c, o)
	return true
}

// A home that has restarted must hear of its old claims before it runs their
// tasks a second time.
func (h *Host) noticeRestart(o *model.Order) {
	if start := o.Serial.Start(); start > h.starts[o.Claim.Home] {
		h.starts[o.Claim.Home] = start
		for _, c := range h.claims {
			if c.id.Home == o.Claim.Home {
				c.renewAt = h.now
			}
		}
	}
}

func (h *Host) asked(o *model.Order, lacks model.Refusal) {
	c := &claim{
		id: o.Claim, leaseID: h.serial.Next(), job: o.Ask.Job, service: o.Ask.Job.Service.Enabled(), order: o.Serial, phase: model.Pending, pace: o.Pace,
		lease: h.now.Add(model.Lease), reportAt: h.now, renewAt: h.now.Add(model.Renewal), askedAt: h.now.Add(-o.Ask.Waited), waited: o.Ask.Waited, taskState: taskState{killAt: model.Never},
	}
	c.arrival, h.unsettled, h.apart = c.leaseID, true, h.apart || len(c.job.Needs.Apart) > 0
	h.regroup(c, o)
	if s := o.Succession; s != nil && s.Home == c.id.Home && s.Key == c.job.Key {
		c.epoch = s.Epoch
	}
	// A grant that is asked for again after a restart may have lapsed meanwhile, and then takes its chance.
	succeeds := o.Ask.Succeeds != 0 && (!c.job.Gang.Vacant || h.grantOf(c, o.Ask.Succeeds) != nil)
	refusal := h.refusal(c)
	ad := h.Ad()
	others := float64(ad.Without(c.id.Home).Claimed.CPUs)
	var unwelcome model.Refusal
	switch c.priority, unwelcome = h.terms.Policy.Judge(c.job, &ad, h.own(c)); {
	case h.outdated(c):
		refusal = model.Refusal{Reason: model.Unwelcome, Text: "knows of a later home of this job"}
	case refusal.Reason.Lasting():
	case unwelcome.Reason != model.Accepted:
		refusal = unwelcome
	case lacks.Reason != model.Accepted:
		refusal = lacks
	case succeeds:
		refusal = cmp.Or(h.vacate(c, o.Ask.Succeeds), h.barred(c))
	case refusal.Reason != model.Accepted && !refusal.Reason.Crowded():
	case h.waiting() >= MaxWaiting:
		refusal = model.Refusal{Reason: model.Behind, Text: "has a full queue"}
	case o.Ask.Wait:
		refusal = model.Refusal{}
	case load.MuchHigher(h.ownerLoad().Short+others, o.Ask.Believed, h.offer.Lent.CPUs):
		refusal = model.Refusal{Reason: model.Stale, Text: "has just become busier"}
	}
	if refusal.Reason == model.Accepted {
		c.account, h.claims = h.account(c.job.User), append(h.claims, c)
		if succeeds {
			h.grant(c, h.offer.Size(&c.job.Needs))
		}
		return
	}
	report := model.Report{Claim: c.id, Job: c.job.ID, Serial: h.serial.Next(), Phase: model.Ended, Refusal: refusal}
	if load.MuchHigher(h.ownerLoad().Long+min(others, h.meter.Claimed.Long), o.Ask.Believed, h.offer.Lent.CPUs) {
		report.Correction = &ad
	}
	h.emit(Send{report})
}

func (h *Host) obey(c *claim, o *model.Order) {
	if o.Serial <= c.order {
		return
	}
	h.unsettled = h.unsettled || c.phase == model.Pending && c.pace != o.Pace
	c.order, c.pace = o.Serial, o.Pace
	h.regroup(c, o)
	if o.Ask != nil {
		c.reportAt = h.now // the answer was lost
		return
	}
	h.drop(c, func(n uint64) bool {
		_, kept := slices.BinarySearch(o.Keep, n)
		return n <= o.Known && !kept &&
			!slices.ContainsFunc(o.Add, func(task model.Assignment) bool { return task.N == n })
	})
	if lease := min(o.Renews, h.now).Add(model.Lease); o.Renews != 0 && lease > c.lease {
		c.lease, c.lapsed = lease, h.now >= lease
		if c.running != nil && c.job.Fenced() && (c.evicted == "" || c.killAt != model.Never) {
			h.emit(Extend{c.leaseID, lease})
		}
	}
	for _, task := range o.Add {
		if task.N > c.seen && len(c.queue)+len(c.outcomes) < 2*model.MaxAttempts {
			c.seen, c.queue = task.N, append(c.queue, task)
		}
	}
	if len(o.Recall) > 0 {
		h.giveBack(c, func(task model.Assignment) bool { return slices.Contains(o.Recall, task.N) })
	}
	if o.Stop {
		h.stop(c)
	} else if o.Move && c.job.Gang.Enabled() {
		h.evict(c, model.Refusal{Reason: model.Moved, Text: "stopped it with the rest of its gang"}, 0)
	} else if o.Move && c.job.Service.Enabled() {
		h.evict(c, model.Refusal{Reason: model.Moved, Text: "was asked to stop it"}, h.terms.Policy.Grace)
	} else if o.Move {
		h.evict(c, model.Refusal{Reason: model.Moved, Text: "handed it over to another host"}, h.terms.Policy.Grace)
	}
	if o.Close && !c.closed {
		c.closed, c.phase, h.unsettled = true, model.Ended, true // the home knows, so this alone needs no report
	}
	if c.phase == model.Ended {
		h.end(c, c.refusal)
	}
}

// stop kills a claim's task, and keeps what it has written for the home.
func (h *Host) stop(c *claim) {
	c.stopped = c.running != nil
	h.evict(c, model.Refusal{Reason: model.Moved, Text: "was told to stop it"}, 0)
}

// Probe answers as if a home asked for a claim, and changes nothing. The ad is
// the host as it is this moment.
func (h *Host) Probe(home model.NodeID, job *model.Job, lacks model.Refusal) (ad model.Ad, priority float64, refusal model.Refusal) {
	c := &claim{id: model.ClaimID{Home: home}, job: job}
	ad = h.Ad()
	now := h.shortTerm()
	ad.Owner, ad.Spare = now.Owner, now.Spare
	priority, unwelcome := h.terms.Policy.Judge(job, &ad, h.own(c))
	return ad, priority, cmp.Or(unwelcome, lacks, h.barred(c))
}
