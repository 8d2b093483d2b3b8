package home

import (
	"cmp"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

// Elastic groups share hosts fairly without knowing of each other. A home tells each host what its worker there
// is worth to the group; the newest is worth least. It bids for a host wherever its next worker would be worth
// more than the one that is there.

// recruit returns the task for one more worker. A group's count of tasks grows with every worker that it starts.
func (j *job) recruit() *task {
	if len(j.ready) > 0 {
		return j.ready[0]
	}
	if j.fresh == 0 {
		grown := *j.Job
		grown.Tasks++
		j.Job, j.fresh = &grown, 1
	}
	for j.taken.Has(j.cursor) {
		j.cursor++
	}
	return j.begin(j.cursor)
}

func (c *claim) bidding() bool { return c.open() && c.waiting() }

// value gives each of a group's claims its worth: running workers first, and bids last.
func (h *Home) value(j *job) {
	stage := func(c *claim) int {
		switch {
		case c.unfinished > 0:
			return 0
		case c.bidding():
			return 2 + int(c.booking.Kind)
		}
		return 1
	}
	claims := j.pick(func(c *claim) bool { return c.member() || c.bidding() })
	slices.SortStableFunc(claims, func(a, b *claim) int { return cmp.Or(stage(a)-stage(b), cmp.Compare(b.worth, a.worth)) })
	for i, c := range claims {
		if j.gathering() && c.bidding() { // it may yet be among the first
			i = 0
		}
		if worth := j.worth(i); worth != c.worth {
			c.worth, c.changed = worth, true
		}
	}
}

// worth returns the worth of a worker that has so many others before it.
func (j *job) worth(before int) float64 { return j.worths[min(before, len(j.worths)-1)] }

// outbid reports whether a group should leave a full host alone.
func (j *job) outbid(ad *model.Ad) bool {
	has := j.count((*claim).member)
	if has >= j.Gang.Least || j.underWay() {
		has += j.count(func(c *claim) bool { return c.bidding() && c.host != ad.Node })
	}
	if ad.Claimed.Workers == 0 {
		return j.worth(has) < model.Vital
	}
	return !model.Outbids(j.worth(has), ad.Worth)
}

// cheapestFirst orders hosts so that the highest bid meets the worker that is worth least.
func (h *Home) cheapestFirst(hosts []place.Choice) []place.Choice {
	price := func(c place.Choice) float64 {
		if ad := h.view.Get(c.Node); ad != nil && ad.Claimed.Workers > 0 {
			return ad.Worth
		}
		return model.Vital
	}
	return slices.SortedStableFunc(slices.Values(hosts), func(a, b place.Choice) int { return cmp.Compare(price(a), price(b)) })
}

// finishGroup ends a group that is winding down, once its last worker has.
func (h *Home) finishGroup(j *job) {
	if !j.windingDown || j.underWay() {
		return
	}
	if j.failed > 0 {
		h.finish(j, model.Failed, model.Count(j.failed, "worker")+" failed")
	} else {
		h.finish(j, model.Succeeded, "its workers have finished")
	}
}
