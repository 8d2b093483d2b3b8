package host

import (
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// succeed gives a job's claims to its new home. They start nothing more, since that node has not asked for them and may have less standing.
func (h *Host) succeed(s *model.Succession) {
	for _, c := range h.claims {
		if c.job.ID != s.Job || c.job.Key != s.Key || c.epoch >= s.Epoch {
			continue
		}
		c.id, c.epoch = model.ClaimID{Home: s.Home, Serial: model.Inherited(h.offer.Node, c.leaseID)}, s.Epoch
		c.order, c.hostList, c.renewAt, c.parted = 0, 0, h.now, false
		h.end(c, c.refusal)
		h.emit(Rehome{c.leaseID, s.Home})
	}
}

// outdated reports whether a request comes from a home that has been replaced.
func (h *Host) outdated(c *claim) bool {
	return slices.ContainsFunc(h.claims, func(other *claim) bool {
		return other.epoch > c.epoch && other.job.ID == c.job.ID && other.job.Key == c.job.Key
	})
}
