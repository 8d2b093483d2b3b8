// Package load owns a host's moving averages, and decides when they have moved
// enough to publish.
//
// A host samples its load every 5 s, every 250 ms while it has claims, and when it
// is asked for one. It keeps two averages, over about 1.5 s and 10 s. It admits by
// the short one. It publishes an ad when the long one has moved by 10% of what it
// lends, or its state has changed, and at most once a second.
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

// Samples come at uneven intervals, so each weighs as much as the time it
// covers. A young average is a plain mean, or its first sample would linger.
func (a *Average) add(value float64, over, age time.Duration) {
	weight := func(constant time.Duration) float64 {
		return max(-math.Expm1(-float64(over)/float64(constant)), float64(over)/float64(age))
	}
	a.Short += (value - a.Short) * weight(Short)
	a.Long += (value - a.Long) * weight(Long)
}

// Meter smooths a host's samples.
type Meter struct {
	Owner, Spare, Claimed Average

	last model.Time
	age  time.Duration
}

// Add takes in a sample.
func (m *Meter) Add(now model.Time, s Sample) {
	over := now.Sub(m.last)
	if m.age == 0 {
		over = time.Millisecond
	}
	m.last, m.age = now, m.age+over
	m.Owner.add(s.Owner, over, m.age)
	m.Spare.add(float64(s.Spare), over, m.age)
	m.Claimed.add(float64(s.Claimed), over, m.age)
}

// Moved reports whether a host has left its published ad behind. next is the
// load that it would publish, and claimed the long average of its claims.
func Moved(published *model.Ad, next model.Load, claimed, threshold float64) bool {
	far := func(a, b, whole float64) bool { return math.Abs(a-b) > threshold*whole }
	cpus, told := float64(published.Lent.CPUs), float64(published.Claimed.CPUs)
	return far(next.Owner, published.Owner, cpus) ||
		far(float64(next.Spare), float64(published.Spare), float64(published.Lent.Memory)) ||
		far(float64(next.Disk), float64(published.Disk), float64(published.Disk)) ||
		far(float64(next.Averages[0]), float64(published.Averages[0]), 10*max(1, cpus/4)) ||
		// Ads carry the claims of the moment, so a new one helps only if those differ too.
		far(claimed, told, cpus) && far(float64(next.Claimed.CPUs), told, cpus)
}

// MuchHigher reports whether a host with that many CPUs is so much busier than
// believed that the asker should choose again.
func MuchHigher(busy, believed float64, cpus int) bool {
	return busy-believed > max(0.5, 2*Threshold*float64(cpus))
}
