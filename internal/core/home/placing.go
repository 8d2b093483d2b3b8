package home

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

const (
	// minQueues is the least number of hosts' queues that a job waits in. Even a job of one task can't know which
	// host will be free first.
	minQueues = 3
	// maxQueued is how many of one user's batch jobs wait at one host. The rest
	// wait here, where they cost no renewals.
	maxQueued = 8
	// maxQueuedRuns is the same for attached runs. Those that a host turned away from a full queue would ask again and again.
	maxQueuedRuns = 256
)

func (h *Home) reconsider(j *job) {
	j.stale, h.stale = true, true
	h.touch(j)
}

func (h *Home) reconsiderAll() {
	for _, j := range h.wanting {
		j.stale = true
	}
	h.stale = true
}

// queued returns a job's claim in a host's queue, and whether the user's earlier jobs have taken all the places there.
// reason is the host's by filter. A job that fits before the host's reservations has further places, so that it can pass those.
func (h *Home) queued(j *job, ad *model.Ad, reason model.Reason) (own *claim, behind bool) {
	places := maxQueued
	if ad.Reserved && reason == model.Accepted && j.begins == 0 {
		places *= 2
	}
	ahead, runs, piped := 0, 0, false
	for _, c := range h.onHost[ad.Node] {
		switch mine, theirs := &j.Command.Streams, &c.job.Command.Streams; {
		case c.unfinished > 0 && !j.Attached, !c.open():
		case !c.waiting(): // a pipeline's stage skips the limit, since its running neighbour may be unable to end without it
			piped = piped || mine.Feeds(theirs) || theirs.Feeds(mine)
		case c.job == j:
			own = c
		case c.job.begins != 0 && j.begins == 0 && !c.job.Gang.Enabled(): // it isn't due yet
		case c.job.User == j.User && !c.job.Awaited() && c.job.compare(j) <= 0:
			ahead++
		case j.Attached && c.job.Attached && c.job.Priority >= j.Priority && c.job.User == j.User:
			runs++
		}
	}
	return own, ahead >= places && !j.Awaited() && j.Gang.Least < 2 || runs >= maxQueuedRuns && !piped && !j.Gang.Enabled()
}

// queues returns at how many more hosts a job should wait.
func (j *job) queues(short int) int {
	n := max(short, minQueues)
	if j.gathering() { // with no queues to spare, the slowest hosts would decide how long it waits
		n = j.Gang.Least + max(j.Gang.Least, minWatched)
	} else if j.Gang.Elastic || j.begins != 0 { // a bid costs another group its worker, and a reservation keeps room idle
		n = short
	}
	for _, c := range j.claims {
		if c.open() && c.waiting() {
			n--
		}
	}
	return n
}

// place asks for hosts for the first job that could use some. The next job's
// turn comes with the next step, and so sees the claims that this one took.
func (h *Home) place() {
	if !h.stale {
		return
	}
	h.round++
	h.surveyed.taken = false
	for i := 0; i < len(h.wanting); i++ {
		j := h.wanting[i]
		if j.backlog.round != h.round {
			j.backlog.round, j.backlog.passed = h.round, 0
		}
		switch {
		case j.backlog.passed >= h.window() && j.Gang.Least < 2: // a gang takes no place from the rest
			if j.shelve() {
				i--
			}
			continue
		case j.stale && !j.placing && !j.finished:
			j.stale = false
			found := h.consider(j, i)
			h.setBlocks(j, found == noPlace)
			if found == acted {
				return
			}
		}
		if j.blocks && !j.stale {
			j.backlog.passed++
		}
	}
	h.stale = false
}

// finding is what came of considering a job.
type finding uint8

const (
	noChange finding = iota
	noPlace          // no host takes any more of its user's jobs
	acted            // its mapper is being asked, or it has been turned away
)

// consider looks for hosts for the job at that place in wanting.
func (h *Home) consider(j *job, at int) finding {
	short := j.short()
	if short <= 0 {
		return noChange
	}
	s := h.survey(at)
	if h.changesNothing(j, s) || h.search(j, s.ads, short) {
		return noChange
	}
	if j.Gang.Enabled() && !h.gathers(j, s) {
		if j.finished {
			return acted
		}
		return noChange
	}
	want, hopeless, full := h.want(j, s.ads, short, j.mapper != place.Default, place.NeedsFacts(j.mapper))
	switch {
	case j.Gang.Vacant && len(want.Hosts) == 0:
		h.settleGrant(j)
	case hopeless && j.Attached && !h.hopeful(j) && !h.awaitsPilot(j):
		h.turnAway(j)
		return acted
	case full && j.begins == 0:
		return noPlace
	case len(want.Hosts) > 0:
		j.placing = true
		h.emit(Place{j.Job, h.request(j, want, 0)})
		return acted
	}
	return noChange
}

// placed carries out a mapper's choices, as far as they still hold.
func (h *Home) placed(e Placed) {
	j := h.jobs[e.Job]
	if j == nil || j.finished {
		return
	}
	j.placing, h.stale = false, true
	if e.Failure != "" {
		h.fail(j, e.Failure)
		return
	}
	if j.mapper != place.Default {
		j.mapped = append([]place.Choice{}, e.Hosts...)
		for _, c := range j.claims {
			if c.open() && c.waiting() && !j.chose(c.host) && !j.gathering() { // a gang's mapper is shown only the hosts that it lacks
				h.close(c)
			}
		}
	}
	if j.Gang.Vacant {
		h.reserve(j, e.Hosts)
		return
	}
	h.appoint(j, e.After)
	if j.gathering() {
		h.gatherAt(j, e.Hosts)
		return
	}
	short := place.Walk(e.Hosts, j.short(), func(node model.NodeID) bool { return h.ask(j, node, false) })
	if j.Gang.Elastic {
		e.Hosts = h.cheapestFirst(e.Hosts)
	}
	for _, choice := range e.Hosts {
		if short <= 0 || j.queues(short) <= 0 {
			break
		}
		h.ask(j, choice.Node, true)
	}
}

func (j *job) chose(host model.NodeID) bool {
	return j.mapped == nil || slices.ContainsFunc(j.mapped, func(c place.Choice) bool { return c.Node == host })
}

// mayAsk reports whether no filter keeps a job from a host, or with wait from its queue. So no mapper can place against a constraint.
func (h *Home) mayAsk(j *job, node model.NodeID, wait bool) (ad model.Ad, ok bool) {
	known := h.view.Get(node)
	if known == nil {
		return ad, false
	}
	ad = h.believed(known)
	reason := h.filter(j, &ad)
	own, behind := h.queued(j, &ad, reason)
	return ad, own == nil && !behind && (reason == model.Accepted || wait && reason.Crowded())
}

// ask asks a host for a claim, or with wait for a place in its queue.
func (h *Home) ask(j *job, node model.NodeID, wait bool) (asked bool) {
	ad, ok := h.mayAsk(j, node, wait)
	if !ok || !wait && h.early(j).Latest > 0 {
		return false
	}
	spec := j.On(ad.Platform)
	if j.Service.Wanted != (model.Resources{}) && !wait {
		spec = new(*spec)
		spec.Needs, _ = j.widest(&ad, j.Own(h.self, node))
	}
	c := h.open(j, spec, &ad, wait)
	if wait && j.gathering() {
		h.rebook(c, model.Booking{Kind: model.Watch})
	} else if j.ticket != 0 {
		h.rebook(c, model.Booking{})
	}
	if j.ticket != 0 {
		c.ask.Waited = h.now.Sub(j.waitsFrom)
	}
	if early := h.early(j).Latest; early > 0 && j.setbacks == 0 { // so that it is overdue at once, and goes before those that begin later
		c.ask.Waited = max(2*Lead-early, Lead)
	}
	if j.Needs.Overflow && !wait {
		h.reconsider(j) // with that room gone, the job may now use pilots
	}
	return true
}

func (h *Home) open(j *job, spec *model.Job, ad *model.Ad, wait bool) *claim {
	h.turn++
	spec = spec.In(model.Via(ad.Name))
	return h.add(&claim{
		id: model.ClaimID{Home: h.self, Serial: h.serial.Next()}, host: ad.Node, job: j, size: ad.Size(&spec.Needs),
		ask: model.Ask{Job: spec, Believed: h.view.Get(ad.Node).Without(h.self).Busy(), Wait: wait},
	})
}

// fail ends a job that can't be placed.
func (h *Home) fail(j *job, why string) {
	if j.Attached && !j.finished {
		h.emit(Answer{Job: j.ID, Outcome: model.Outcome{Ending: model.Faulted, Code: model.CodeLull, Text: why}})
	}
	h.finish(j, model.Failed, why)
}

// turnAway fails a run that no known host could ever meet.
func (h *Home) turnAway(j *job) {
	why := h.why(j)
	if j.Gang.Least > 1 {
		why.Hosts = slices.DeleteFunc(why.Hosts, func(r model.HostReason) bool { return !r.Reason.Lasting() })
		if len(why.Hosts) == 0 {
			h.fail(j, why.Summary+"; ask for fewer --nodes, or add some with `lull invite`")
		} else {
			h.refuse(j, why.Summary+": ", why)
		}
		return
	}
	h.refuse(j, "no host can run this: ", why)
}

func (h *Home) refuse(j *job, lead string, why model.Why) {
	outcome := model.Outcome{Ending: model.Faulted, Code: model.CodeLull, Text: lead + why.Line()}
	if slices.ContainsFunc(why.Hosts, func(r model.HostReason) bool { return r.Reason == model.NoProgram }) {
		outcome.Code, outcome.Text = model.CodeNotFound, j.Workspace.Program+": command not found: "+why.Line()
		if j.Gang.From != "" {
			outcome.Text += "; the grant is over"
		}
	}
	h.emit(Answer{Job: j.ID, Outcome: outcome})
	h.finish(j, model.Failed, "")
}
