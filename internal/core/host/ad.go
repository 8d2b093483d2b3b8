package host

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/lullpool/lull/internal/core/load"
	"github.com/lullpool/lull/internal/core/model"
)

const (
	// adGap is the least time between ads about load: a stream of short runs
	// flips a small host between busy and available many times a second.
	adGap = time.Second
	// maxHoldings keeps an ad within one datagram.
	maxHoldings = 8
)

// ownerLoad returns the owner's load as it limits guests.
func (h *Host) ownerLoad() load.Average {
	if h.offer.Lend == model.LendAlways {
		return load.Average{}
	}
	return load.Average{Short: max(h.meter.Owner.Short, 0, h.owner.frozenFor), Long: max(h.meter.Owner.Long, 0)}
}

// longTerm returns the host as others should plan with it.
func (h *Host) longTerm() model.Ad {
	return h.ad(max(h.ownerLoad().Long, h.owner.frozenFor), h.meter.Spare.Long)
}

// shortTerm returns the host as it is now.
func (h *Host) shortTerm() model.Ad {
	return h.ad(h.ownerLoad().Short, h.meter.Spare.Short)
}

func (h *Host) ad(owner, spare float64) model.Ad {
	worth, yields := h.worth()
	return model.Ad{Offer: h.offered(), Load: model.Load{
		Owner: owner, Spare: model.Bytes(math.Round(spare)), Claimed: h.claimed, OwnerGPUs: len(h.owner.gpus), Closed: h.owner.verdict.Refusal,
		Disk: h.owner.latest.Disk, Averages: h.owner.latest.Averages,
		Worth: worth, Yields: yields, Ticket: h.ticket}}
}

// Ad returns what the host would publish now.
func (h *Host) Ad() model.Ad {
	ad := h.longTerm()
	ad.Outlook = h.outlook.After(h.now.Sub(h.foreseenAt))
	for _, c := range h.guests {
		i := slices.IndexFunc(ad.Holdings, func(held model.Holding) bool { return held.Home == c.id.Home })
		if i < 0 {
			i, ad.Holdings = len(ad.Holdings), append(ad.Holdings, model.Holding{Home: c.id.Home})
		}
		ad.Holdings[i].Resources = ad.Holdings[i].Plus(c.size)
	}
	slices.SortStableFunc(ad.Holdings, func(a, b model.Holding) int { return cmp.Compare(b.CPUs, a.CPUs) })
	ad.Holdings = ad.Holdings[:min(len(ad.Holdings), maxHoldings)]
	return ad
}

func (h *Host) adIsStale() bool {
	ad := h.longTerm()
	if ad.Node == "" { // not configured yet
		return false
	}
	told := &h.published
	return ad.State() != told.State() || ad.Closed != told.Closed || ad.OwnerGPUs != told.OwnerGPUs || ad.Claimed.GPUs != told.Claimed.GPUs ||
		ad.Worth != told.Worth || ad.Claimed.Workers != told.Claimed.Workers || timeLeftIsStale(told, &ad) ||
		h.outlook.Differs(told.After(h.foreseenAt.Sub(h.publishedAt))) ||
		ad.Ticket != told.Ticket && slices.ContainsFunc(h.claims, func(c *claim) bool { return c.phase == model.Pending && c.booking.Ticket != 0 }) ||
		load.Moved(told, ad.Load, h.meter.Claimed.Long, cmp.Or(h.terms.Threshold, load.Threshold))
}

// publish sends an ad if the last is stale, or arranges to as soon as that is allowed.
func (h *Host) publish() {
	switch due := h.publishedAt.Add(adGap); {
	case !h.reoffered && !h.adIsStale():
	case !h.reoffered && h.now < due:
		h.wake = min(h.wake, due)
	default:
		h.published, h.publishedAt, h.reoffered = h.Ad(), h.now, false
		h.emit(Publish{h.published})
	}
}
