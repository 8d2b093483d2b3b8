package replay

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/sim/swf"
)

const (
	maxCPUs     = 1 << 20 // of a host
	maxCompress = 1e6
	maxOwners   = 0.9
)

// Options shape a replay. Where Hosts or CPUs is zero, the trace decides.
type Options struct {
	Seed        uint64
	Hosts, CPUs int
	Owners      float64 // the share of the time that each is at its machine
	Compress    float64 // 1 simulates every second; with any other, the times in which nothing happens are skipped
	Queue       int     // how many waiting jobs the scheduler has at once, if not all; later ones are held back in order
	NoLimits    bool    // jobs have no --time, whatever the trace says
	Progress    func(string)
}

// Check says what is out of range.
func (o Options) Check() error {
	switch {
	case o.Hosts < 0 || o.Hosts > model.MaxHosts:
		return fmt.Errorf("--hosts must be from 1 to %d", model.MaxHosts)
	case o.CPUs < 0 || o.CPUs > maxCPUs:
		return fmt.Errorf("--cpus must be from 1 to %d", maxCPUs)
	case o.Queue < 0:
		return errors.New("--queue must be at least 1")
	case !(o.Owners >= 0 && o.Owners <= maxOwners):
		return fmt.Errorf("--owners must be a share from 0 to %v, such as 0.1", maxOwners)
	case o.Compress != 0 && !(o.Compress >= 1 && o.Compress <= maxCompress):
		return errors.New("--compress must be from 1 to a million")
	}
	return nil
}

// sizePool fills in Hosts and CPUs. Hosts are few by default, because each costs time to simulate.
func (o *Options) sizePool(t *swf.Trace) {
	size := max(t.Processors, 1)
	if t.Processors == 0 {
		for _, j := range t.Jobs {
			size = max(size, j.Processors)
		}
	}
	if o.Hosts == 0 && o.CPUs > 0 {
		o.Hosts = min(divideUp(size, o.CPUs), model.MaxHosts)
	}
	for hosts := 10; o.Hosts == 0 && hosts > 1; hosts-- {
		if size%hosts == 0 {
			o.Hosts = hosts
		}
	}
	o.Hosts = cmp.Or(o.Hosts, min(size, 10))
	o.CPUs = cmp.Or(o.CPUs, min(divideUp(size, o.Hosts), maxCPUs))
}

// shape spreads processors evenly over as few hosts as will do.
func (o Options) shape(processors int) (hosts, cpus int) {
	hosts = divideUp(processors, o.CPUs)
	return hosts, divideUp(processors, hosts)
}

func divideUp(a, b int) int { return (a + b - 1) / b }
