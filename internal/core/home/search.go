package home

import (
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

const (
	maxSearches = 4 // underWay way at once
	// A job searches again after searchGap, and twice as late each time that no room is found.
	searchGap, maxSearchGap = 250 * time.Millisecond, 16 * time.Second
	// farLife is how long a host of another cluster, or another part of this one, stays in the view. Nobody says when it changes.
	farLife = 30 * time.Second
	// freshFor is how long a load that the manager gave is believed, where loads aren't published.
	freshFor = 2 * time.Second
	// MaxPassedOver bounds the hosts that one search is told to leave out.
	MaxPassedOver = 1024
)

// beyond is what a home knows of the hosts that don't publish to it.
type beyond struct {
	horizon  Horizon
	found    map[model.NodeID]sighting
	formerly map[model.NodeID]formerName
	searches int
	restTill model.Time // for the jobs that nobody waits for
}

type sighting struct {
	at  model.Time
	far bool
}

// searching is the state of one job's searches at the manager.
type searching struct {
	asking, searched bool
	searchAt         model.Time
	fruitless        int
	elsewhere        []model.HostReason // why the latest search left hosts out
	// The hosts that the latest search was told to leave out, and the one that is under way.
	passedOver, passingOver map[model.NodeID]model.Reason
}

// unsearched reports whether there may be hosts for a job that nobody has looked for.
func (h *Home) unsearched(j *job) bool {
	return (h.horizon.Wider || h.horizon.Blind) && !j.searched && j.Gang.From == ""
}

// hopeful reports whether some host that isn't in the view might yet take a job.
func (h *Home) hopeful(j *job) bool {
	return h.unsearched(j) || h.needsAnotherSearch(j) || slices.ContainsFunc(j.elsewhere, func(r model.HostReason) bool { return !r.Reason.Lasting() })
}

// needsAnotherSearch reports whether a job's latest search may have stopped at hosts that turned
// out to be of no use, so that another is needed to know what there is.
func (h *Home) needsAnotherSearch(j *job) bool {
	if !h.horizon.Wider && !h.horizon.Blind || j.Gang.From != "" {
		return false
	}
	useless := h.useless(j)
	for host, reason := range useless {
		if _, told := j.passedOver[host]; !told && reason.Lasting() && len(useless) < MaxPassedOver {
			return true
		}
	}
	return false
}

// useless returns the hosts that searches have found, and that won't run a job for
// a reason that its outline doesn't show. A manager would offer them again and again.
func (h *Home) useless(j *job) map[model.NodeID]model.Reason {
	useless := map[model.NodeID]model.Reason{}
	ads := h.view.Ads()
	for i := 0; i < len(ads) && len(useless) < MaxPassedOver; i++ {
		ad := &ads[i]
		seen, found := h.found[ad.Node]
		if !found {
			continue
		}
		if s := j.hosts[ad.Node]; s != nil && h.now < s.until && s.refusal.Reason.ByRule() {
			useless[ad.Node] = s.refusal.Reason
		} else if j.private {
			// A host that may come to meet the requirement has to be seen again now and then.
			if reason := h.constrain(j, ad).Reason; reason == model.Excluded || reason == model.Unmet && h.now.Sub(seen.at) < freshFor {
				useless[ad.Node] = reason
			}
		}
	}
	return useless
}

// mayPreferFar reports whether a job might prefer a far host to a near one that has room.
func (j *job) mayPreferFar() bool {
	return j.rank != nil || j.mapper != place.Default || len(j.Steering.Order) > 0
}

// search asks the manager for hosts if those that are known have too little room.
// It reports whether placing must wait for the answer.
func (h *Home) search(j *job, ads []model.Ad, short int) (wait bool) {
	if !h.horizon.Wider && !h.horizon.Blind || j.Gang.From != "" {
		return false
	}
	wait = !j.searched && (h.horizon.Blind || j.mayPreferFar())
	want, _, full := h.want(j, ads, short, false, false)
	near, all := 0, 0
	for _, host := range want.Hosts {
		if j.Needs.Overflow && h.view.Get(host.Node).Temporary { // every cluster comes before a pilot
			continue
		}
		all += host.Room
		if host.Distance == 0 {
			near += host.Room
		}
	}
	// What an earlier job was offered may be farther than this one needs to go.
	if !j.searched && near < short && all > near {
		wait = true
	}
	at := j.searchAt
	if !j.Awaited() && (j.searched || full) {
		at = max(at, h.restTill)
	}
	switch {
	case all >= short && !wait, j.asking, h.searches >= maxSearches:
	case h.now < at && (!j.Awaited() || !h.needsAnotherSearch(j)):
		j.dueAt = min(j.dueAt, at)
	default:
		j.asking, h.searches = true, h.searches+1
		if !h.horizon.Blind {
			short = max(short-near, 1)
		}
		// Asking for more each time gets past any number of useless hosts in a few searches.
		j.passingOver = h.useless(j)
		h.emit(Search{Job: h.sought(j), Claims: short + len(j.passingOver), Wide: j.mayPreferFar(), PassedOver: j.passingOver})
	}
	return wait || !j.searched && near < short && j.Gang.Enabled()
}

// sought returns the job to send to a manager, which knows nothing of the jobs that it must run with.
func (h *Home) sought(j *job) *model.Job {
	spec := *j.Job
	if len(spec.Needs.On) == 0 {
		spec.Needs.On = slices.Clone(spec.Steering.Order)
		for _, id := range spec.Steering.With {
			for _, host := range j.partners[id] {
				spec.Needs.On = append(spec.Needs.On, h.Name(host))
			}
		}
	}
	return &spec
}

func (h *Home) sighted(e Sighted) {
	for _, ad := range e.Ads {
		if ad.Node != h.self {
			// One of this cluster that has never published here is in another part of it.
			far := ad.Cluster != h.cluster || h.found[ad.Node].far || h.view.Get(ad.Node) == nil
			h.found[ad.Node] = sighting{at: h.now, far: far}
			h.putAd(ad)
		}
	}
	h.reconsiderAll()
}

// regrouped treats a host's last ad as if a search had just found it.
func (h *Home) regrouped(host model.NodeID) {
	if h.view.Get(host) != nil {
		h.found[host] = sighting{at: h.now, far: true}
	}
}

func (h *Home) searchEnded(e Found) {
	h.searches--
	h.sighted(e.Sighted)
	if e.Room == 0 {
		h.restTill = h.now.Add(max(searchGap, e.RetryAfter))
	}
	j := h.jobs[e.Job]
	if j == nil {
		return
	}
	j.fruitless++
	if e.Room > 0 {
		j.fruitless = 0
	}
	j.asking, j.searched, j.elsewhere, j.passedOver = false, true, e.Others, j.passingOver
	j.searchAt = h.now.Add(max(min(searchGap<<min(j.fruitless, 8), maxSearchGap), e.RetryAfter))
	h.reconsider(j)
}

// loadIsStale reports whether a host's load is too old to count on.
func (h *Home) loadIsStale(host model.NodeID) bool {
	return h.horizon.Blind && host != h.self && h.now.Sub(h.found[host].at) > freshFor && !h.view.Get(host).Temporary
}

// forgetFar drops the far hosts that have not been used or heard of for a while.
func (h *Home) forgetFar() {
	for host, s := range h.found {
		if h.now.Sub(s.at) < farLife || len(h.onHost[host]) > 0 {
			continue
		}
		delete(h.found, host)
		if s.far {
			h.keepName(host)
			h.view.Forget(host)
			for _, j := range h.ranked { // it may have been a job's only hope
				j.searched = j.searched && len(j.claims) > 0
			}
		}
	}
}

// Sieve returns a test of hosts against the constraints of a job that no home here has.
func Sieve(spec *model.Job) func(*model.Ad) model.Refusal {
	h, j := New("", 0), newJob(spec)
	return func(ad *model.Ad) model.Refusal { return h.constrain(j, ad) }
}
