package manager

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

const (
	// MaxKinds bounds a summary, and MaxClusters the summaries that a node keeps.
	MaxKinds, MaxClusters = 16, 4096
	// Renewal is how often a summary is signed again if nothing changes. After Life it is dropped.
	Renewal, Life = 6 * time.Hour, 24 * time.Hour
)

// Kind is the hosts of a cluster that differ only in size.
type Kind struct {
	Platform   string
	Most       model.Resources
	Rules      []string // those that read only the job
	AfterHours bool
}

// Summary is what changes slowly about a cluster.
type Summary struct {
	Cluster   string
	Version   int64          // its manager's clock
	Ranking   []model.NodeID // the manager first
	Kinds     []Kind
	Members   int // that are up, rounded; only for a part of a cluster with a bound
	Withdrawn bool
	Dissolved bool // its last member has left

	Size int // in bytes, as it is sent
	Wire any
}

// Same reports whether two summaries differ only in their version.
func (s *Summary) Same(t *Summary) bool {
	return s.Members == t.Members && s.Withdrawn == t.Withdrawn && s.Dissolved == t.Dissolved && slices.Equal(s.Ranking, t.Ranking) &&
		slices.EqualFunc(s.Kinds, t.Kinds, func(a, b Kind) bool { return a.like(&b) && a.Most == b.Most })
}

func (k *Kind) like(o *Kind) bool {
	return k.Platform == o.Platform && k.AfterHours == o.AfterHours && slices.Equal(k.Rules, o.Rules)
}

// Kinds sums up the members that lend. absent are those that are down, which a job may wait for.
func (c *Cluster) Kinds(absent []model.Ad) []Kind {
	members := c.lasting(absent)
	kinds := kindsOf(members, true)
	if len(kinds) > MaxKinds {
		kinds = kindsOf(members, false)
	}
	return kinds[:min(len(kinds), MaxKinds)]
}

func kindsOf(members []*known, rules bool) (kinds []Kind) {
	for _, m := range members {
		if m.Lend == model.LendNever || m.Platform == "" {
			continue
		}
		kind := Kind{Platform: m.Platform, AfterHours: rules && m.Closed.Reason == model.AfterHours}
		for _, text := range m.Rules {
			if rules && !strings.Contains(text, "host") {
				kind.Rules = append(kind.Rules, text)
			}
		}
		i := slices.IndexFunc(kinds, func(k Kind) bool { return k.like(&kind) })
		if i < 0 {
			i, kinds = len(kinds), append(kinds, kind)
		}
		k := &kinds[i]
		k.Most = model.Resources{CPUs: max(k.Most.CPUs, m.Lent.CPUs), Memory: max(k.Most.Memory, m.Lent.Memory), GPUs: max(k.Most.GPUs, m.Lent.GPUs)}
	}
	return kinds
}

// Summaries holds the latest summary of each cluster. The zero Summaries is empty.
type Summaries struct {
	byCluster map[string]*Summary
	digest    uint64
	dropped   int // how many, ever
	rules     rulebook
}

// Learn keeps a summary if it is news, and its version is believable at that time.
func (all *Summaries) Learn(wall time.Time, s *Summary) bool {
	old := all.byCluster[s.Cluster]
	if wall.Sub(time.Unix(0, s.Version)).Abs() > Life {
		// One of the two clocks is wrong, ahead or behind, so the old summary would never be replaced.
		all.drop(func(other *Summary) bool { return other == old })
		return false
	} else if old == nil && len(all.byCluster) >= MaxClusters || old != nil && old.Version >= s.Version {
		return false
	}
	if all.byCluster == nil {
		all.byCluster = map[string]*Summary{}
	}
	all.byCluster[s.Cluster] = s
	all.digest ^= old.hash() ^ s.hash()
	return true
}

func (all *Summaries) drop(match func(*Summary) bool) {
	for cluster, s := range all.byCluster {
		if match(s) {
			all.digest ^= s.hash()
			all.dropped++
			delete(all.byCluster, cluster)
		}
	}
}

// hash is a summary's part of a digest, and 0 for none.
func (s *Summary) hash() uint64 {
	if s == nil {
		return 0
	}
	text := append(append(make([]byte, 0, 128), s.Cluster...), ' ')
	sum := sha256.Sum256(strconv.AppendInt(text, s.Version, 10))
	return binary.BigEndian.Uint64(sum[:])
}

// Expire drops the clusters that nobody has managed for long.
func (all *Summaries) Expire(wall time.Time) {
	all.drop(func(s *Summary) bool { return wall.Sub(time.Unix(0, s.Version)) > Life })
}

// Disown drops what a node that was revoked has signed.
func (all *Summaries) Disown(id model.NodeID) {
	all.drop(func(s *Summary) bool { return s.Ranking[0] == id })
}

// Get returns a cluster's summary, or nil.
func (all *Summaries) Get(cluster string) *Summary { return all.byCluster[cluster] }

// Versions returns the version of each cluster's summary.
func (all *Summaries) Versions() map[string]int64 {
	versions := make(map[string]int64, len(all.byCluster))
	for cluster, s := range all.byCluster {
		versions[cluster] = s.Version
	}
	return versions
}

// Digest is equal for nodes that have nothing to tell each other. It keeps their
// idle traffic the same however many clusters there are.
func (all *Summaries) Digest() uint64 { return all.digest }

// Refusal says why a cluster isn't worth asking, if its summary shows that.
func (all *Summaries) Refusal(path string, job *model.Job) model.Refusal {
	cluster, _ := model.SplitPath(path)
	if refusal := job.Steering.Excludes(cluster, ""); refusal.Reason != model.Accepted {
		refusal.Text = "is ruled out by --cluster or --not-cluster"
		return refusal
	}
	s := all.byCluster[path]
	if s == nil {
		return model.Refusal{}
	}
	needs := job.Needs
	needs.On, needs.NotOn = nil, nil
	nearest := model.Refusal{Reason: model.NotLending, Text: "lends nothing"} // the refusal that is closest to a yes
	for _, k := range s.Kinds {
		ad := model.Ad{Offer: model.Offer{Node: "any", Cluster: cluster, Platform: k.Platform, Lend: model.LendAlways, Lent: k.Most}}
		refusal := ad.Explain(ad.Refuses(&needs, false), &needs)
		if !refusal.Reason.Lasting() {
			refusal = cmp.Or(job.Steering.Excludes(cluster, k.Platform), all.rules.refusal(k.Rules, job, &ad))
		}
		switch {
		case refusal.Reason != model.Accepted:
		case k.AfterHours:
			refusal = model.Refusal{Reason: model.AfterHours, Text: "is outside its hours"}
		case s.Withdrawn:
			return AtBound
		default:
			return refusal
		}
		if nearest.Reason.Lasting() && (!refusal.Reason.Lasting() || refusal.Reason > nearest.Reason) {
			nearest = refusal
		}
	}
	return nearest
}

// AtBound is the refusal of a cluster whose manager takes no requests for now.
var AtBound = model.Refusal{Reason: model.Withdrawn, Text: "has withdrawn for a while, to keep within its manager's bounds"}

// Silent is the refusal of a cluster that can't be reached.
var Silent = model.Refusal{Reason: model.Unreachable, Text: "doesn't answer"}

// Tiers groups clusters by their distance from a home, nearest first: the other parts of its own come first. A search asks all of a tier at once.
func Tiers(own string, order, clusters []string) (tiers [][]string) {
	byDistance := map[int][]string{}
	own, _ = model.SplitPath(own)
	for _, path := range slices.Sorted(slices.Values(clusters)) {
		cluster, _ := model.SplitPath(path)
		d := model.Distance(own, order, cluster)
		byDistance[d] = append(byDistance[d], path)
	}
	for _, d := range slices.Sorted(maps.Keys(byDistance)) {
		tiers = append(tiers, byDistance[d])
	}
	return tiers
}
