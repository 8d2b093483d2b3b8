package home

import (
	"fmt"
	"testing"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/core/place"
)

// BenchmarkDecision is all that a home does to choose among 200 hosts, ten of which have the inputs.
func BenchmarkDecision(b *testing.B) {
	h := New("node0", 1)
	for i := range 200 {
		id := model.NodeID(fmt.Sprint("node", i))
		h.Step(1, Advertised{model.Ad{
			Offer: model.Offer{Node: id, Name: string(id), Platform: "linux/amd64", Power: float64(80 + i%40), Lend: model.LendSpare, Lent: model.Resources{CPUs: 8, Memory: 16 * model.GiB}},
			Load:  model.Load{Owner: float64(i % 5), Spare: 8 * model.GiB},
		}})
		h.learnt.cache(id, []model.Blob{{Hash: model.Hash{byte(i % 20)}}})
	}
	j := newJob(&model.Job{ID: "job", Tasks: 1, Attached: true, Needs: model.Needs{CPUs: 1, Platform: "linux/amd64"}, Workspace: model.Workspace{InputBytes: 9}})
	mapper := place.Builtin(place.Default)
	for b.Loop() {
		j.sharesOf, h.surveyed.taken = 0, false
		want, _, _ := h.want(j, h.survey(0).ads, 1, false, false)
		if plan, err := mapper(h.request(j, want, 0)); err != nil || len(plan.Hosts[0]) == 0 {
			b.Fatal(plan, err)
		}
	}
}
