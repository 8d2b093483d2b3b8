package home

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// gang is the state that only a parallel job has.
type gang struct {
	ticket    uint64
	waitsFrom model.Time     // where its wait counts from, in hosts' queues
	books     bool           // it may reserve hosts
	booksAt   model.Time     // after a setback, it may not do so before this
	awaits    []model.NodeID // while it may not: the hosts that it could use once earlier gangs have started
	setbacks  int            // how often it has had to give hosts or reservations back
	hostList  *model.HostList

	parts       []part     // of a rigid gang: the tasks that have ended, in that order
	interrupted bool       // by its user
	wholeBy     model.Time // after a restart: by when all its tasks must have been found again

	worths      []float64 // of an elastic group's workers
	windingDown bool      // a worker has ended of its own accord, so the group takes no more

	expires model.Time // of a grant, once it is given
	slots   []model.Slot
	filler  *job                          // the job that uses the grant
	regain  map[model.NodeID]model.Serial // after a restart: the claims that it had, and has yet to ask for again
}

// underWay reports whether some of a parallel job's tasks are under way.
func (j *job) underWay() bool {
	return len(j.parts) > 0 || slices.ContainsFunc(j.claims, (*claim).live)
}

func (c *claim) live() bool {
	return slices.ContainsFunc(c.attempts, func(a *attempt) bool { return a.state <= collecting })
}

// member reports whether a claim counts toward its gang's size.
func (c *claim) member() bool {
	return c.open() && !c.waiting() && c.issued == 0 || c.unfinished > 0 && !c.headway.Leaving
}

// idle reports whether a claim is ready and has never had a task.
func (c *claim) idle() bool { return c.open() && c.phase == model.Ready && c.issued == 0 }

func (j *job) count(which func(*claim) bool) (n int) {
	for _, c := range j.claims {
		if which(c) {
			n++
		}
	}
	return n
}

func (j *job) pick(which func(*claim) bool) []*claim {
	return slices.DeleteFunc(slices.Clone(j.claims), func(c *claim) bool { return !which(c) })
}

// mayStart reports whether a parallel job could use a claim that is ready.
func (j *job) mayStart() bool {
	return !j.mayNotStart() && len(j.resting) == 0 && !j.windingDown && (j.Gang.Elastic || !j.underWay())
}

// gangShort returns how many more claims a parallel job could use.
func (j *job) gangShort() int {
	switch {
	case j.Gang.Vacant:
		return j.grantShort()
	case !j.mayStart():
		return -j.count(func(c *claim) bool { return c.member() && c.issued == 0 })
	case j.Gang.From != "":
		return 0
	}
	return j.Gang.Most - j.count((*claim).member)
}

// prospects counts the hosts that a gang has or could have.
type prospects struct {
	now        int
	soon       []model.NodeID // once other guests have left
	unreserved int            // of those, the ones that this home's earlier gangs leave it
	ever       int
}

func (h *Home) prospects(j *job, s *survey) (p prospects) {
	for i := range s.ads {
		ad := &s.ads[i]
		switch reason := h.filter(j, ad); {
		case reason == model.Accepted || reason == model.Beside:
			p.now++
			fallthrough
		case reason == model.Full || reason == model.Stale:
			if p.soon = append(p.soon, ad.Node); !s.reserved[ad.Node] {
				p.unreserved++
			}
			fallthrough
		case !reason.Lasting():
			p.ever++
		}
	}
	return p
}

// gathers reports whether a gang that has yet to start should ask for hosts. One
// that can't get enough gives back those that it has.
func (h *Home) gathers(j *job, s *survey) bool {
	if j.Gang.Vacant || j.underWay() {
		return true
	}
	p := h.prospects(j, s)
	if j.ticket != 0 && p.unreserved < j.Gang.Least { // its leaving may change the others' choice, and so let it in again
		j.booksAt = h.now.Add(h.setback(j))
	}
	if h.now < j.booksAt {
		j.dueAt = min(j.dueAt, j.booksAt)
	}
	j.books, j.awaits = p.unreserved >= j.Gang.Least && h.now >= j.booksAt, nil
	if !j.books && len(p.soon) >= j.Gang.Least {
		j.awaits = p.soon
	}
	if !j.books { // with it, hosts would put this gang before the one that it waits for
		j.ticket = 0
	}
	switch {
	case p.ever < j.Gang.Least && j.Attached && !h.hopeful(j):
		h.turnAway(j)
	case len(p.soon) < j.Gang.Least, j.Gang.Least > 1 && !j.books && p.now < j.Gang.Least:
		h.disband(j)
	default:
		return true
	}
	return false
}

func (h *Home) disband(j *job) {
	for _, c := range j.claims {
		if c.unfinished == 0 {
			h.close(c)
		}
	}
}

// assemble does for a parallel job what feed does for others: it gives tasks to claims.
func (h *Home) assemble(j *job) {
	for _, c := range j.claims {
		if c.issued > 0 && c.unfinished == 0 {
			h.close(c)
		}
	}
	idle := j.pick((*claim).idle)
	switch {
	case j.Gang.Vacant:
		h.tendGrant(j)
		return
	case !j.mayStart():
		h.disband(j)
	case j.underWay():
		h.start(j, idle[:max(min(len(idle), j.Gang.Most-(j.count((*claim).member)-len(idle))), 0)])
	case j.Gang.From != "" && j.count((*claim).open) < j.Gang.Least:
		h.failSpawn(j)
	default:
		h.gather(j, idle)
	}
	if j.Gang.Rigid() {
		h.judgeGang(j)
	}
	if j.finished {
		return
	}
	h.shed(j)
	if j.Gang.Elastic {
		h.value(j)
		h.finishIfDone(j)
	}
	h.list(j)
}

// gather starts a gang once enough of its claims are ready.
func (h *Home) gather(j *job, idle []*claim) {
	if len(idle) < j.Gang.Least {
		if j.gathering() {
			h.book(j)
		}
		return
	}
	h.start(j, idle[:min(len(idle), j.Gang.Most)])
	h.reconsider(j)
	for _, c := range j.claims {
		if c.unfinished == 0 && (!j.Gang.Elastic || c.booking.Kind != model.Take) {
			h.close(c)
		}
	}
	j.ticket, j.setbacks = 0, 0
}

// start gives each of those claims a task. Nothing is sent until all of it is on
// disk, so a home that restarts finds the gang whole.
func (h *Home) start(j *job, claims []*claim) {
	for i, c := range claims {
		var t *task
		if j.Gang.Elastic {
			t = j.recruit()
		} else {
			t = j.unfinished(i)
		}
		j.dequeue(t)
		h.startAttempt(c, t, i < len(claims)-1)
	}
}

// list renews a job's host list if its members have changed.
func (h *Home) list(j *job) {
	var members []model.Member
	for _, c := range j.claims {
		if a := c.head(); a != nil {
			members = append(members, h.member(c, a))
		}
	}
	if j.Gang.Rigid() && len(members) < j.Tasks { // its ranks never change while any is running
		return
	}
	slices.SortFunc(members, func(a, b model.Member) int { return cmp.Compare(a.Task, b.Task) })
	if j.hostList != nil && slices.Equal(members, j.hostList.Members) {
		return
	}
	j.hostList = &model.HostList{Version: h.serial.Next(), Members: members, Private: j.Gang.Rigid() && h.goesPrivate(j, members)}
	for _, c := range j.claims {
		c.changed = c.changed || c.unfinished > 0
	}
}

// goesPrivate chooses a gang's network, which must be the same on all its hosts. One that gives a private
// network decides, unless another has none to give and all that do belong to the job's owner.
// A host that can't be called needs one too.
func (h *Home) goesPrivate(j *job, members []model.Member) bool {
	wanted, required, lacking := false, false, false
	for _, m := range members {
		ad := h.view.Get(m.Node)
		if ad == nil {
			return true
		}
		private := ad.NetworkFor(j.Job, j.Own(h.self, m.Node)) == model.PrivateNetwork
		wanted = wanted || private
		required = required || private && !ad.OwnsJob(j.Job) || ad.OutboundOnly && len(members) > 1
		lacking = lacking || ad.NoPrivate
	}
	return required || wanted && !lacking
}

func (h *Home) member(c *claim, a *attempt) model.Member {
	m := model.Member{
		Task: a.Task, Node: c.host, Name: h.Name(c.host), Port: c.port, Ranks: max(cmp.Or(c.ranks, c.job.Gang.Ranks), 1), Leaving: c.headway.Leaving && c.job.Gang.Elastic}
	if ad := h.view.Get(c.host); ad != nil {
		m.Power = ad.Power * float64(cmp.Or(c.size.CPUs, ad.Size(&c.job.Needs).CPUs))
	}
	return m
}

// HostList returns a parallel job's members, or nil if none has started.
func (h *Home) HostList(id model.JobID) *model.HostList {
	if j := h.jobs[id]; j != nil && !j.finished && (j.Gang.Elastic || j.underWay()) {
		return j.hostList
	}
	return nil
}

func few(hosts int) string {
	if hosts == 0 {
		return "none"
	}
	return fmt.Sprint("only ", hosts)
}

// gangWaits says what a parallel job waits for, and whether its hosts' reasons bear on that.
func (h *Home) gangWaits(j *job) (summary string, hosts bool) {
	has, least := j.count((*claim).member), j.Gang.Least
	switch {
	case j.Gang.Vacant:
		return "it is a grant", true
	case j.windingDown:
		return "a worker has finished, so the group takes no more, and ends with its last", false
	case len(j.resting) > 0:
		return "it failed, and will be retried after a pause", false
	case j.underWay() && j.Gang.Elastic:
		return fmt.Sprintf("it has %s, and may have %d", model.Count(has, "worker"), j.Gang.Most), has < j.Gang.Most
	case j.underWay():
		return "all its tasks have been started", false
	case has >= least:
		return "its hosts are getting its files", false
	}
	summary = fmt.Sprintf("it needs %s at once, and ", model.Count(least, "host"))
	switch p := h.prospects(j, &survey{ads: h.Ads()}); {
	case p.ever < least:
		return summary + fmt.Sprintf("%s could ever take it", few(p.ever)), true
	case len(p.soon) < least:
		return summary + fmt.Sprintf("%s can take it now, so it reserves none", few(len(p.soon))), true
	case !j.books:
		return summary + h.behindGang(j), true
	case j.mapped != nil && j.count((*claim).open) < least:
		return summary + "its mapper lists too few", true
	}
	if _, from := h.soonest(j); from.Never {
		return summary + "too few will have room by themselves, so it reserves none", true
	} else if from.Expected != model.Forever {
		return summary + "has reserved them; it should start in " + roughly(from.Expected), true
	}
	return summary + "has reserved them; nobody can tell when it starts, as a job that goes before it has no --time", true
}

// behindGang names the gang of this home whose reservations leave too few hosts for another.
func (h *Home) behindGang(j *job) string {
	for _, other := range h.wanting {
		if other.books && other.gathering() && len(other.claims) > 0 && other.before(j) {
			name := "another user's job"
			if other.User == j.User {
				name = "job " + string(other.ID)
			}
			if _, from := h.soonest(other); from.Expected != model.Forever {
				name += ", which should start in " + roughly(from.Expected)
			}
			return "waits for a gap, or for its turn after " + name
		}
	}
	return "is looking for them"
}

func roughly(d time.Duration) string {
	if d < time.Minute {
		return "under a minute"
	}
	return "about " + model.Brief(d.Round(time.Minute))
}
