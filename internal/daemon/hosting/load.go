package hosting

import (
	"time"

	"github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/sensor"
)

const (
	idleInterval  = 5 * time.Second
	guestInterval = 250 * time.Millisecond
	// The kernel counts CPU time in ticks of 10 ms; a shorter sample is noise.
	leastInterval = 100 * time.Millisecond
)

func (s *Service) nudge() {
	select {
	case s.busy <- struct{}{}:
	default:
	}
}

func (s *Service) watchLoad() {
	// A new node's first sample covers no time, so a second follows soon.
	timer := time.NewTimer(time.Second)
	defer timer.Stop()
	var disk diskGuard
	for s.guardDisk(&disk); ; s.guardDisk(&disk) {
		select {
		case <-s.ctx.Done():
			return
		case <-timer.C:
		case <-s.busy:
		}
		s.sample()
		s.mu.Lock()
		interval := idleInterval
		if s.core.Claims() > 0 {
			interval = guestInterval
		}
		s.mu.Unlock()
		timer.Reset(interval)
	}
}

func (s *Service) sample() {
	s.sampling.Lock()
	defer s.sampling.Unlock()
	now := sensor.Now()
	if now.Sub(s.sampledAt) < leastInterval {
		return
	}
	use, err := s.Meter.Sample(s.Sandbox.GuestCPU())
	if err != nil {
		s.Log.Warn("the load is unknown, so the machine counts as busy", "error", err)
		use = sensor.Use{Owner: float64(s.Meter.Cores)}
	}
	s.sampledAt, s.use = now, use

	s.mu.Lock()
	defer s.mu.Unlock()
	// The owner uses up the cores that aren't lent first. A host that lends
	// more than it has is as full as its real cores are.
	cores, lent := float64(s.Meter.Cores), float64(s.terms.Offer.Lent.CPUs)
	owner := use.Owner * lent / cores
	if lent < cores {
		owner = max(use.Owner-(cores-lent), 0)
	}
	s.apply(host.Sampled{Owner: owner, Spare: use.Spare})
}

// Use returns the latest sample.
func (s *Service) Use() sensor.Use {
	s.sampling.Lock()
	defer s.sampling.Unlock()
	return s.use
}
