package home

import (
	"cmp"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/rule"
)

const (
	// maxCached bounds the contents whose whereabouts are remembered.
	maxCached = 8192
	// leastTransfer is the smallest transfer that measures a link's bandwidth rather than its latency.
	leastTransfer = 256 * model.KiB
)

// learnt is what a home has seen of hosts in its own traffic. All of it is hints.
type learnt struct {
	links    map[model.NodeID]model.Learnt
	typical  float64                                 // the median of their bandwidths, or else a guess
	priority map[model.User]map[model.NodeID]float64 // where it isn't 0
	// Who has each content, in two generations so that the older is forgotten whole.
	cached, older map[model.Hash][]model.NodeID
	version       int // of those
}

func newLearnt() learnt {
	return learnt{
		links: map[model.NodeID]model.Learnt{}, priority: map[model.User]map[model.NodeID]float64{}, cached: map[model.Hash][]model.NodeID{}, version: 1,
		typical: place.GuessedBandwidth,
	}
}

// Learnt returns what the home has measured of its link to a host.
func (h *Home) Learnt(host model.NodeID) model.Learnt { return h.learnt.links[host] }

// timed records a round trip. Delays only ever lengthen one, so a shorter time replaces the estimate at once.
func (l *learnt) timed(host model.NodeID, rtt time.Duration) {
	link := l.links[host]
	if rtt = max(rtt, time.Microsecond); link.RTT == 0 || rtt < link.RTT {
		link.RTT = rtt
	} else {
		link.RTT += (rtt - link.RTT) / 8
	}
	l.links[host] = link
}

func (l *learnt) favoured(host model.NodeID, user model.User, priority float64) {
	if priority == 0 {
		delete(l.priority[user], host)
	} else if l.priority[user] == nil {
		l.priority[user] = map[model.NodeID]float64{host: priority}
	} else {
		l.priority[user][host] = priority
	}
}

func (l *learnt) measured(host model.NodeID, t model.Transfer) {
	if link := l.links[host]; t.Bytes >= leastTransfer && t.Took > 0 {
		rate := model.Bytes(float64(t.Bytes) / t.Took.Seconds())
		if link.Bandwidth > 0 {
			rate = (rate + link.Bandwidth) / 2
		}
		link.Bandwidth = rate
		l.links[host] = link
		var known []float64
		for _, link := range l.links {
			if link.Bandwidth > 0 {
				known = append(known, float64(link.Bandwidth))
			}
		}
		l.typical = place.Typical(known)
	}
}

func (l *learnt) staged(host model.NodeID, j *job, t model.Transfer) {
	l.measured(host, t)
	if j.Workspace.Inputs.Size > 0 {
		l.cache(host, []model.Blob{j.Workspace.Inputs})
		l.cache(host, j.Bulk)
	}
}

// guess gives expressions a bandwidth for a host that has had no traffic yet, which
// a requirement on it would otherwise rule out for good.
func (l *learnt) guess(host *rule.Host) *rule.Host {
	const local = 1e10
	guessed := *host
	guessed.Bandwidth = cmp.Or(host.Bandwidth, l.typical)
	if host.Local {
		guessed.Bandwidth = local
	}
	return &guessed
}

func (l *learnt) holders(hash model.Hash) []model.NodeID {
	if hosts, recent := l.cached[hash]; recent {
		return hosts
	}
	return l.older[hash]
}

func (l *learnt) cache(host model.NodeID, blobs []model.Blob) {
	for _, b := range blobs {
		hosts := l.holders(b.Hash)
		if !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
			l.version++
		}
		if len(l.cached) >= maxCached/2 {
			l.older, l.cached = l.cached, map[model.Hash][]model.NodeID{}
		}
		l.cached[b.Hash] = hosts
	}
}

// shares returns how much of a job's input each host has, if it has any.
func (l *learnt) shares(j *job) map[model.NodeID]float64 {
	if j.sharesOf == l.version || j.Workspace.InputBytes == 0 {
		return j.shares
	}
	j.shares, j.sharesOf = map[model.NodeID]float64{}, l.version
	for _, b := range j.Bulk {
		for _, host := range l.holders(b.Hash) {
			j.shares[host] = min(j.shares[host]+float64(b.Size)/float64(j.Workspace.InputBytes), 1)
		}
	}
	for _, host := range l.holders(j.Workspace.Inputs.Hash) {
		j.shares[host] = 1
	}
	return j.shares
}

// learn takes what a claim's latest report tells of its host, before the claim takes the report.
func (h *Home) learn(c *claim, r *model.Report) {
	if c.job.Workspace.Live && len(r.Outcomes) > 0 { // its files went while it ran
		h.learnt.measured(c.host, r.Staged)
	}
	if r.Phase == c.phase {
		return
	}
	h.learnt.favoured(c.host, c.job.User, r.Priority)
	if c.phase == model.Asked && c.sent == c.heard { // an order that was repeated can't be timed
		h.learnt.timed(c.host, h.awake.Sub(c.sent))
	}
	if r.Phase == model.Ready {
		h.learnt.staged(c.host, c.job, r.Staged)
	}
}

func (h *Home) probed(e Probed) {
	host := e.Ad.Node
	if h.view.Get(host) == nil {
		return // it has left meanwhile
	}
	h.putAd(e.Ad)
	h.learnt.timed(host, e.RTT)
	if e.Job == nil {
		return
	}
	h.learnt.favoured(host, e.Job.User, e.Priority)
	if j := h.jobs[e.Job.ID]; j != nil && e.Refusal.Reason != model.Accepted {
		h.hold(j, host, e.Refusal)
	}
}
