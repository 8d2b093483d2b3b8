package home

import (
	"math"
	"slices"

	"github.com/lullpool/lull/internal/core/model"
)

// Parted says that a host of a peer pool is no longer this home's to use. With a
// report, it says that the host has sent that since.
type Parted struct {
	Host   model.NodeID
	Report *model.Report
}

func (Parted) event() {}

// parted handles a host that is no longer ours to use. The only report believed from it is that a claim has
// stopped running. Until that comes, a fenced task must wait for its lease to end.
func (h *Home) parted(e Parted) {
	r := e.Report
	if r == nil {
		for _, c := range slices.Clone(h.onHost[e.Host]) {
			h.keepName(e.Host)
			if c.open() {
				h.close(c)
			}
		}
		h.vanished(Vanished{Host: e.Host, ForGood: true})
		return
	}
	if c := h.claims[r.Claim]; c != nil && c.host == e.Host {
		if r.Running != nil || r.Phase != model.Ended && r.Phase != model.Gone {
			return
		}
		h.lose(c, "no longer lends to this pool")
	}
	if r.LeaseID != 0 && r.Phase != model.Gone {
		h.emit(Send{e.Host, r.Job, model.Order{Claim: r.Claim, Serial: h.serial.Next(), LeaseID: r.LeaseID, Known: math.MaxUint64, Close: true}})
	}
}

// fromPeer strips a peer pool's report of what its host may not assert. A claim can't be inherited for a job
// that never allowed that pool, and an ad is taken only along with a known claim.
func (h *Home) fromPeer(e *Reported) {
	r := &e.Report
	if c := h.claims[r.Claim]; e.Via == "" || c != nil && c.host == e.Host {
		return
	}
	if j := h.jobs[r.Job]; j != nil && !j.Steering.Allows(e.Via) {
		r.Running, r.Outcomes = nil, nil
	}
	r.Correction = nil
}
