package model

import (
	"math"
	"testing"
)

func TestPowerIsTheDocumentedMix(t *testing.T) {
	for speed, want := range map[Speed]float64{
		{100, 50, 16 * GiB}:  100,
		{200, 50, 16 * GiB}:  151.6,
		{100, 100, 16 * GiB}: 114.9,
		{100, 50, 32 * GiB}:  114.9,
		{200, 100, 32 * GiB}: 200,
		{}:                   0,
	} {
		if got := speed.Power(); !(math.Abs(got-want) < 0.1) {
			t.Errorf("%+v has power %v, want %v", speed, got, want)
		}
	}
}

func TestOnlyAClearGainRaisesAPart(t *testing.T) {
	known := Speed{100, 50, 10 * GiB}
	for later, want := range map[Speed]Speed{
		{109, 54, 10*GiB + 900*MiB}: known,
		{10, 5, GiB}:                known,
		{120, 5, GiB}:               {120, 50, 10 * GiB},
		{10, 60, 20 * GiB}:          {100, 60, 20 * GiB},
	} {
		if got := known.Raised(later); got != want {
			t.Errorf("after %+v: %+v, want %+v", later, got, want)
		}
	}
}
