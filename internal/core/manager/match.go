package manager

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/lullpool/lull/internal/core/home"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
	"github.com/lullpool/lull/internal/core/policy"
	"github.com/lullpool/lull/internal/core/rule"
)

const (
	// spare is how many more hosts are offered than a job needs, for refusals and queues.
	spare = 3
	// maxRules bounds the compiled rules that are kept.
	maxRules = 1024
	// MaxReasons bounds one cluster's answer.
	MaxReasons = 8
)

// leftOut is said of hosts that would do, so that nobody takes a short list for all there is.
var leftOut = model.Refusal{Reason: model.Full, Text: "has more hosts than one answer holds"}

// Query is a home's wish for hosts.
type Query struct {
	Job    *model.Job // its outline
	Claims int
	Wide   bool
	// PassedOver are hosts that the home has found to be of no use, and why.
	PassedOver map[model.NodeID]model.Reason

	sieve func(*model.Ad) model.Refusal
	cpus  int // that the job's pool may have of one host; 0 for no limit
}

// NewQuery returns one for that many claims.
func NewQuery(job *model.Job, claims int, wide bool) *Query {
	job = home.Outline(job)
	return &Query{Job: job, Claims: claims, Wide: wide, sieve: home.Sieve(job)}
}

// Limit holds a query from a peer pool to the terms that it is lent on. It reports whether there are any.
func (q *Query) Limit(peers map[string]policy.Lending) bool {
	if q.Job.Home.Via() == "" {
		return true
	}
	lending, lends := peers[q.Job.Home.Pool]
	terms, sieve := &policy.Policy{Peers: peers, Outlined: true}, q.sieve
	q.cpus, q.sieve = lending.CPUs, func(ad *model.Ad) model.Refusal {
		_, refusal := terms.Judge(q.Job, ad, false)
		return cmp.Or(refusal, sieve(ad))
	}
	return lends
}

func (q *Query) room(m *Member) int {
	room := m.Room(&q.Job.Needs, false)
	if q.cpus > 0 {
		room = min(room, q.cpus/max(m.Size(&q.Job.Needs).CPUs, 1))
	}
	return max(room, 1)
}

// rulebook keeps accept rules compiled.
type rulebook map[string]*rule.Expr

// refusal applies the rules that it can read, as far as the job's outline decides them.
// The host applies all of them again.
func (b *rulebook) refusal(rules []string, job *model.Job, ad *model.Ad) model.Refusal {
	for _, text := range rules {
		accept, known := (*b)[text]
		if !known {
			if *b == nil || len(*b) >= maxRules {
				*b = rulebook{}
			}
			if accept, _ = rule.Condition(text); accept != nil && accept.Volatile() {
				accept = nil // the ad may be too old for it
			}
			(*b)[text] = accept
		}
		if accept == nil {
			continue
		}
		if _, refusal := (&policy.Policy{Accept: accept, Outlined: true}).Welcomes(job, ad, job.Home.ID == ad.Node); refusal.Reason != model.Accepted {
			return refusal
		}
	}
	return model.Refusal{}
}

func (m *Member) available() float64 { return m.Power * m.FreeCPUs() }

func (c *Cluster) refusal(q *Query, m *Member) model.Refusal {
	ad := &m.Ad
	if q.Job.Gang.Vacant {
		ad = ad.Yielded()
	}
	reason := ad.Refuses(&q.Job.Needs, false)
	if !reason.Lasting() {
		if refusal := q.sieve(ad); refusal.Reason != model.Accepted {
			return refusal
		} else if refusal := c.rules.refusal(m.Rules, q.Job, ad); refusal.Reason != model.Accepted {
			return refusal
		} else if known, is := q.PassedOver[ad.Node]; is {
			return passedOver(known)
		}
	}
	return ad.Explain(reason, &q.Job.Needs)
}

// passedOver words a home's reason for wanting no more of a host.
func passedOver(reason model.Reason) model.Refusal {
	switch reason {
	case model.Excluded, model.Unmet:
		return model.Refusal{Reason: reason, Text: "does not meet --require"}
	case model.OffTerms:
		return model.Refusal{Reason: reason, Text: "does not accept this job, by its pool's rule for the job's pool"}
	case model.Barred:
		return model.Refusal{Reason: reason, Text: "does not accept this job, by the rule of a cluster"}
	}
	return model.Refusal{Reason: model.Unwelcome, Text: "does not accept this job"}
}

// Match offers at most that many hosts. absent are the members that are down.
func (c *Cluster) Match(q *Query, cluster string, absent []model.Ad, most int, random *rand.Rand) (match Answer) {
	type offer struct {
		*Member
		room  int
		merit float64
	}
	var offers []offer
	var why model.Why
	members := c.lasting(absent)
	for _, member := range members {
		m := member.Member
		// Chance within the band keeps homes that ask at once from clashing.
		switch refusal, luck := c.refusal(q, m), 1-place.Band*random.Float64(); {
		case refusal.Reason == model.Accepted:
			offers = append(offers, offer{m, q.room(m), m.available() * luck})
		case refusal.Reason.Crowded():
			offers = append(offers, offer{m, 0, m.Power * luck})
		default:
			why.Hosts = append(why.Hosts, model.HostReason{Host: m.Name, Refusal: refusal})
		}
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return cmp.Or(min(b.room, 1)-min(a.room, 1), cmp.Compare(b.merit, a.merit)) })
	for covered, extra := 0, 0; len(match.Hosts) < min(len(offers), most) && (extra < spare || q.Wide); {
		o := offers[len(match.Hosts)]
		if covered >= q.Claims {
			extra++
		}
		match.Hosts, match.Room, covered = append(match.Hosts, Offered{Ad: o.Ad}), match.Room+o.room, covered+max(o.room, 1)
	}
	for _, o := range offers[len(match.Hosts):] {
		if len(match.Hosts) == most && most < q.Claims {
			why.Hosts = append(why.Hosts, model.HostReason{Host: o.Name, Refusal: leftOut})
		}
	}
	groups := why.Groups()
	slices.SortStableFunc(groups, func(a, b model.Group) int { return byHope(a.Reason, b.Reason) })
	for _, g := range groups[:min(len(groups), MaxReasons)] {
		name := g.Hosts[0]
		if len(g.Hosts) == len(members) && len(members) > 1 {
			name = whole + cluster
		} else if len(g.Hosts) > 1 {
			name, _ = model.SplitPath(partOf + cluster)
		}
		match.Others = append(match.Others, model.HostReason{Host: name, Refusal: g.Refusal})
	}
	return match
}

// byHope puts the reasons that may pass before those that last, which matter less if a list is cut.
func byHope(a, b model.Reason) int {
	switch {
	case a.Lasting() == b.Lasting():
		return 0
	case a.Lasting():
		return 1
	}
	return -1
}
