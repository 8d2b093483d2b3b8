//go:build linux

package test

import (
	"fmt"
	"math"
	"testing"
)

func TestThePartsOfPowerReachExpressionsAndMappers(t *testing.T) {
	t.Parallel()
	ada, _ := newPool(t)
	newNode(t, "bob").configure("[lend]\naccept = 'host.gflops > 0 && host.scalar_power > 0 && host.memory_bandwidth > 1M'\n").join(ada)
	bob := decode[[]struct {
		Power, GFLOPS float64
		Scalar        float64 `json:"scalar_power"`
		Bandwidth     float64 `json:"memory_bandwidth"`
	}](ada.lull("nodes", "--json").exits(0))[1]
	mix := 100 * math.Pow(bob.Scalar/100, 0.6) * math.Pow(bob.GFLOPS/50, 0.2) * math.Pow(bob.Bandwidth/(16<<30), 0.2)
	if !(math.Abs(bob.Power/mix-1) < 0.02) {
		t.Fatalf("%+v mixes to %v", bob, mix)
	}

	for part, value := range map[string]float64{"scalar_power": bob.Scalar, "gflops": bob.GFLOPS, "memory_bandwidth": bob.Bandwidth} {
		equal(t, part, ada.where("--require", fmt.Sprintf("abs(host.%s - %f) < 0.1", part, value)), "bob")
		ada.write("part.star", fmt.Sprintf("def place(request):\n    return [(h, h.%s) for h in request.hosts]\n", part))
		if score := ada.place("--mapper", "part.star").Hosts[0].Score; score == nil || math.Abs(*score/value-1) > 0.02 {
			t.Errorf("a mapper doesn't see a %s of %v", part, value)
		}
	}
	ada.run("--require", "host.memory_bandwidth >= 100T", "true").fails(125, "does not meet --require")
	ada.lull("submit", "--require", "host.memory_bandwidth > 5s", "true").fails(2, "column")
}
