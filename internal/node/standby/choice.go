package standby

import (
	"cmp"
	"hash/fnv"
	"maps"
	"math/bits"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sensor"
)

// sampled is how many of a home's latest jobs decide its members, of those with a copy and of those without.
const sampled = 8

// candidate is a node, and what it would be good for.
type candidate struct {
	ad           model.Ad
	may, trusted uint // a bit for each job of the sample
}

// trusts reports whether a job's user is known to trust a node. Only the job's origin has their word.
func (s *Service) trusts(j *job, node model.NodeID) bool {
	m, _ := s.Nodes.Pool.Member(node)
	return node == j.origin || j.uid != nil && s.Deliveries.Consent.Trusts(*j.uid, m.Peer)
}

func (s *Service) mayCopy(j *job, node model.NodeID) bool {
	return s.Nodes.Home.MayCopy(j.spec.Load(), node, s.trusts(j, node))
}

// sample returns some jobs to choose by, and whether any has no copy.
func (s *Service) sample() (jobs []*job, uncovered bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var with, without int
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(s.jobs))) {
		j, taken := s.jobs[key], &with
		if len(j.copies) == 0 {
			taken = &without
		}
		if *taken < sampled && !j.family.unheard() {
			*taken, jobs = *taken+1, append(jobs, j)
		}
	}
	return jobs, without > 0
}

// candidates lists the nodes of this cluster that could be members, the best first.
func (s *Service) candidates(jobs []*job) (all []candidate) {
	self := s.self().ID
	for _, ad := range s.Nodes.Home.Ads() {
		m, _ := s.Nodes.Pool.Member(ad.Node)
		s.mu.Lock()
		if sensor.Now() >= s.resting[ad.Node] {
			delete(s.resting, ad.Node)
		}
		_, resting := s.resting[ad.Node]
		s.mu.Unlock()
		if ad.Node == self || ad.Standby == model.NoStandby || ad.Down || ad.Draining || ad.Temporary || !m.Alive || m.Far || resting {
			continue
		}
		c := candidate{ad: ad}
		for i, j := range jobs {
			if s.mayCopy(j, ad.Node) {
				if c.may |= 1 << i; s.trusts(j, ad.Node) {
					c.trusted |= 1 << i
				}
			}
		}
		all = append(all, c)
	}
	lot := func(c candidate) uint32 { // spreads a pool's homes over its nodes
		h := fnv.New32a()
		h.Write([]byte(self + c.ad.Node))
		return h.Sum32()
	}
	dedicated := func(c candidate) int { return slices.Index([]model.Lend{model.LendAlways}, c.ad.Lend) }
	slices.SortFunc(all, func(a, b candidate) int {
		return cmp.Or(bits.OnesCount(b.may)-bits.OnesCount(a.may), cmp.Compare(b.ad.Standby, a.ad.Standby), bits.OnesCount(b.trusted)-bits.OnesCount(a.trusted), dedicated(b)-dedicated(a), cmp.Compare(lot(a), lot(b)))
	})
	return all
}

// worth orders sets of members: by the jobs that would have a copy, then one on a trusted node, and then by size.
func worth(members []candidate) []int {
	var may, trusted uint
	for _, c := range members {
		may, trusted = may|c.may, trusted|c.trusted
	}
	return []int{bits.OnesCount(may), bits.OnesCount(trusted), len(members)}
}

// choose returns members for a new term, or nil if none would be better than the present ones. A member that may have no copy still votes.
func (s *Service) choose(present []model.NodeID) []model.NodeID {
	most := s.Settings.MostStandbys()
	if most == 0 {
		return nil
	}
	jobs, uncovered := s.sample()
	if len(jobs) == 0 || len(present) == most && !uncovered {
		return nil
	}
	all := s.candidates(jobs)
	have := slices.DeleteFunc(slices.Clone(all), func(c candidate) bool { return !slices.Contains(present, c.ad.Node) })
	var best []candidate
	for len(best) < most && len(all) > 0 {
		next := 0
		for i := 1; i < len(all) && len(best) > 0; i++ {
			if slices.Compare(worth([]candidate{best[0], all[i]}), worth([]candidate{best[0], all[next]})) > 0 {
				next = i
			}
		}
		best = append(best, all[next])
		all = slices.Delete(all, next, next+1)
	}
	if worth(best)[0] == 0 || slices.Compare(worth(best), worth(have)) <= 0 {
		return nil
	}
	// The first takes over, and a job keeps its full reach only on a home that its user trusts.
	slices.SortStableFunc(best, func(a, b candidate) int { return bits.OnesCount(b.trusted) - bits.OnesCount(a.trusted) })
	members := make([]model.NodeID, len(best))
	for i, c := range best {
		members[i] = c.ad.Node
	}
	return members
}
