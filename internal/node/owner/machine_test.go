package owner

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sensor"
)

var core = model.Speed{Scalar: 200, GFLOPS: 80, MemoryBandwidth: 20 * model.GiB}

func TestAQuotaLowersPowerAndEachPartAlike(t *testing.T) {
	for quota, share := range map[float64]float64{4: 1, 1.5: 0.75, 0.25: 0.25} {
		m := Machine{Meter: &sensor.Meter{Machine: sensor.Machine{Cores: 4, Quota: quota}}, speed: core}
		want := model.Speed{Scalar: 200 * share, GFLOPS: 80 * share, MemoryBandwidth: model.Bytes(20*share) * model.GiB}
		if got := m.lentSpeed(); got != want || math.Abs(got.Power()-share*core.Power()) > 1e-6 {
			t.Errorf("with a quota of %v: %+v, of power %v", quota, got, got.Power())
		}
	}
}

func TestASlowStartIsMendedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		start := time.Now()
		var minutes []float64
		measure := func() (model.Speed, error) {
			minutes = append(minutes, time.Since(start).Minutes())
			switch len(minutes) {
			case 1:
				return model.Speed{}, errors.New("no memory")
			case 2:
				return core, nil
			case 3:
				return core.Times(0.3), nil
			}
			return core.Times(1.05), nil
		}
		var published []model.Speed
		watchSpeed(ctx, core.Times(0.5), measure, func(s model.Speed) { published = append(published, s) })
		if !slices.Equal(published, []model.Speed{core}) {
			t.Errorf("published %+v", published)
		}
		if !slices.Equal(minutes, []float64{10, 30, 70, 150, 310, 630, 990, 1350}) {
			t.Errorf("measured after %v minutes", minutes)
		}
	})
}
