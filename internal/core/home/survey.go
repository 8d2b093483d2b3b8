package home

import (
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

// survey is what one round of placing knows of all hosts, so that a job which can only go on waiting costs little.
type survey struct {
	taken    bool
	noted    int                   // the jobs of Home.wanting that reserved covers
	ads      []model.Ad            // as believed
	reserved map[model.NodeID]bool // by the gangs that have had their turn
	gaps     bool                  // some host has free CPUs that are reserved
	lenders  int
	widest   int // the most CPUs that a host has free
	free     int // and that all have
}

// survey returns this round's, as the job at that place in wanting should see it.
func (h *Home) survey(at int) *survey {
	s := &h.surveyed
	if !s.taken {
		*s = survey{taken: true, ads: s.ads[:0], reserved: map[model.NodeID]bool{}}
		ads := h.view.Ads()
		for i := range ads {
			ad := &ads[i]
			if s.ads = append(s.ads, h.believed(ad)); ad.Lend != model.LendNever {
				free := max(ad.Lent.CPUs-s.ads[i].Claimed.CPUs, 0)
				s.lenders, s.widest, s.free = s.lenders+1, max(s.widest, free), s.free+free
				s.gaps = s.gaps || ad.Reserved
			}
		}
	}
	for ; s.noted < at; s.noted++ {
		s.note(h.wanting[s.noted])
	}
	return s
}

// note takes in the hosts that a gang has reserved, or is next in line for.
func (s *survey) note(j *job) {
	if len(s.reserved) >= s.lenders || !j.gathering() || j.mayNotStart() {
		return
	}
	for _, c := range j.claims {
		if j.ticket != 0 && c.open() && (c.booking.Kind != model.Watch || c.phase == model.Asked) {
			s.reserved[c.host] = true
		}
	}
	for _, host := range j.awaits {
		s.reserved[host] = true
	}
}

// changesNothing reports whether placing a job would surely leave it waiting where it does.
func (h *Home) changesNothing(j *job, s *survey) bool {
	switch {
	case j.Attached, j.mapper != place.Default, h.horizon != Horizon{}:
		return false
	case j.gathering():
		return len(j.claims) == 0 && j.awaits != nil && s.lenders-len(s.reserved) < j.Gang.Least && (s.widest < j.Needs.CPUs || s.free < j.Needs.CPUs*j.Gang.Least)
	}
	return !j.Gang.Enabled() && s.widest < j.Needs.CPUs && j.queues(j.short()) <= 0
}
