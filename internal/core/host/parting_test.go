package host

import (
	"testing"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

func TestAResultIsKeptLongOnlyForAHomeThatIsInThePool(t *testing.T) {
	for left, claims := range map[model.NodeID]int{"home": 0, "another": 1} {
		h, id, job := New(1), model.ClaimID{Home: "home"}, &model.Job{Needs: model.Needs{CPUs: 1}}
		h.Step(0, Configured{Offer: model.Offer{Node: "host", Lend: model.LendAlways, Lent: model.Resources{CPUs: 1, Memory: model.GiB}}})
		h.Step(1, Ordered{Order: model.Order{Claim: id, Serial: 1, Ask: &model.Ask{Job: job}}})
		leaseID := h.claims[0].leaseID
		h.Step(2, Prepared{LeaseID: leaseID})
		h.Step(3, Ordered{Order: model.Order{Claim: id, Serial: 2, LeaseID: leaseID, Add: []model.Assignment{{N: 1}}}})
		h.Step(4, Finished{LeaseID: leaseID})
		h.Step(5, Expelled{Home: left})
		if h.Step(model.Time(2*model.Lease), Tick{}); h.Claims() != 1 {
			t.Errorf("once %s had left, the result was gone before a standby could ask for it", left)
		}
		if h.Step(model.Time(time.Minute), Tick{}); h.Claims() != claims {
			t.Errorf("a minute after %s left, the host has %d claims, want %d", left, h.Claims(), claims)
		}
	}
}
