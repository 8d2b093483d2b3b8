// Package load owns a host's moving averages, and decides when they have moved
// enough to publish.
package load

import (
	"math"
	"time"

	"github.com/lullpool/lull/internal/core/model"
)

// The time constants of the two averages.
const (
	Short = 1500 * time.Millisecond
	Long  = 10 * time.Second
)

// Threshold is the part of what a host lends by which a long average must move
// to be worth an ad.
const Threshold = 0.1

// Sample is the machine's use since the last sample.
type Sample struct {
	Owner   float64 // lent cores that the owner used
	Spare   model.Bytes
	Claimed int // CPUs
}

// Average is one value, smoothed twice.
type Average struct{ Short, Long float64 }

// Samples come at uneven intervals, so each weighs as much as the time it covers.
func (a *Average) add(value float64, over time.Duration) {
	a.Short += (value - a.Short) * -math.Expm1(-float64(over)/float64(Short))
	a.Long += (value - a.Long) * -math.Expm1(-float64(over)/float64(Long))
}

// Meter smooths a host's samples. The zero Meter takes its first at face value.
type Meter struct {
	Owner, Spare, Claimed Average

	last    model.Time
	started bool
}

// Add takes in a sample.
func (m *Meter) Add(now model.Time, s Sample) {
	over := now.Sub(m.last)
	if !m.started {
		over = model.MaxDuration
	}
	m.Owner.add(s.Owner, over)
	m.Spare.add(float64(s.Spare), over)
	m.Claimed.add(float64(s.Claimed), over)
	m.last, m.started = now, true
}

// Moved reports whether the long averages have left the published ad behind.
func (m *Meter) Moved(published *model.Ad, claimed model.Resources) bool {
	far := func(a, b, whole float64) bool { return math.Abs(a-b) > Threshold*whole }
	cpus, told := float64(published.Lent.CPUs), float64(published.Claimed.CPUs)
	return far(max(m.Owner.Long, 0), published.Owner, cpus) ||
		far(m.Spare.Long, float64(published.Spare), float64(published.Lent.Memory)) ||
		// Ads carry the claims of the moment, so a new one helps only if those differ too.
		far(m.Claimed.Long, told, cpus) && far(float64(claimed.CPUs), told, cpus)
}

// MuchHigher reports whether a host with that many CPUs is so much busier than
// believed that the asker should choose again.
func MuchHigher(busy, believed float64, cpus int) bool {
	return busy-believed > max(0.5, 2*Threshold*float64(cpus))
}
