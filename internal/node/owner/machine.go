package owner

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sensor"
)

// Machine is what is measured at the start.
type Machine struct {
	Meter *sensor.Meter
	speed model.Speed // of a whole core; raised under the Service's mu
	facts sensor.Facts
}

// MeasureMachine begins to measure a core, while the caller goes on starting. finish waits for
// that, reads the rest, and starts the meter of the machine's load.
func MeasureMachine() (finish func() (Machine, error)) {
	measure := sync.OnceValues(sensor.Speed)
	go measure() //nolint:errcheck // finish gets the result
	return func() (Machine, error) {
		speed, err := measure()
		if err != nil {
			return Machine{}, err
		}
		meter, err := sensor.NewMeter()
		if err != nil {
			return Machine{}, err
		}
		return Machine{Meter: meter, speed: speed, facts: sensor.ReadFacts()}, nil
	}
}

// lentSpeed is that of each CPU that is lent. A quota of a core and a half is lent as two slower ones.
func (m *Machine) lentSpeed() model.Speed {
	return m.speed.Times(m.Meter.Quota / math.Ceil(m.Meter.Quota))
}

// watchSpeed measures again, less and less often. At the start, as when the machine boots,
// others may have had the memory's bandwidth or the core's other thread throughout.
func watchSpeed(ctx context.Context, known model.Speed, measure func() (model.Speed, error), raise func(model.Speed)) {
	for wait := 10 * time.Minute; ; wait = min(2*wait, 6*time.Hour) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		later, err := measure()
		if raised := known.Raised(later); err == nil && raised != known {
			known = raised
			raise(known)
		}
	}
}

func (s *Service) setSpeed(speed model.Speed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Machine.speed = speed
	s.configure()
}
