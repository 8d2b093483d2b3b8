package host

import (
	"maps"
	"slices"
	"strings"
	"time"

	corehost "github.com/lullpool/lull/internal/core/host"
	"github.com/lullpool/lull/internal/core/model"
	"github.com/lullpool/lull/internal/files/cas"
	"github.com/lullpool/lull/internal/sandbox"
	"github.com/lullpool/lull/internal/sensor"
	"github.com/lullpool/lull/internal/wire"
)

const (
	idleInterval  = 5 * time.Second
	guestInterval = 250 * time.Millisecond
	// The kernel counts CPU time in ticks of 10 ms; a shorter sample is noise.
	leastInterval = 100 * time.Millisecond
	// busyDisk is the bytes a second from which guests may be in the owner's way.
	busyDisk = 4 << 20
	// Guests' use of the disks is followed for diskWatch after the machine spent noticeableStall of its time waiting for one.
	noticeableStall = 0.005
	diskWatch       = 30 * time.Second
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
		s.sample(false)
		s.mu.Lock()
		s.bill()
		interval := idleInterval
		if s.core.Claims() > 0 {
			interval = guestInterval
		}
		if s.core.WantsGPUs() {
			s.Presence.KeepWatching()
		}
		s.mu.Unlock()
		timer.Reset(interval)
	}
}

// sample reads the sensors. Unless force is set, it does nothing if it has just done so.
func (s *Service) sample(force bool) {
	s.sampling.Lock()
	defer s.sampling.Unlock()
	now := sensor.Now()
	elapsed := now.Sub(s.sampledAt)
	if elapsed < leastInterval && !force {
		return
	}
	s.mu.Lock()
	terms, claims := s.terms, slices.Collect(maps.Values(s.claims))
	s.mu.Unlock()

	e := corehost.Sampled{Wall: time.Now(), Presence: s.Presence.Read(s.ctx, &terms.Policy, terms.Offer.Lend), OwnerGPUs: s.Presence.OwnerGPUs()}
	if e.Again = elapsed < leastInterval; !e.Again {
		use, err := s.Meter.Sample(s.Sandbox.GuestCPU())
		if err != nil {
			s.Log.Warn("the load is unknown, so the machine counts as busy", "error", err)
			use = sensor.Use{Owner: float64(s.Meter.Cores), Spare: s.use.Spare}
		}
		s.sampledAt, s.use = now, use
		s.survey(now)
		e.DiskContended = s.diskContended(claims, now, elapsed)
		for _, c := range claims {
			e.Guests = append(e.Guests, c.usage(elapsed))
			if runner, process, _ := c.parts(); process != nil {
				c.readRequests(runner)
			}
		}
	}
	// The owner uses up the cores that aren't lent first. A host that lends
	// more than it has is as full as its real cores are.
	use, cores, lent := s.use, float64(s.Meter.Cores), float64(terms.Offer.Lent.CPUs)
	e.Owner = use.Owner * lent / cores
	if lent < cores {
		e.Owner = max(use.Owner-(cores-lent), 0)
	}
	e.Saturated, e.Spare, e.MemoryPressure, e.IOPressure = use.Owner+use.Guests > cores-0.25, use.Spare, use.MemoryPressure, use.IOPressure
	e.Disk, e.Averages = s.disk, s.averages
	s.step(e)
}

// diskContended makes up for the idle I/O class, which only the BFQ and mq-deadline schedulers heed, and never for cached writes.
func (s *Service) diskContended(claims []*claim, now model.Time, elapsed time.Duration) bool {
	// Asking each of the guests' threads is the dearest part of a sample, so it is left out while nobody waits for a disk.
	if !s.use.HasPressure || s.use.IOPressure >= noticeableStall {
		s.stalledAt = now
	}
	before := s.diskBytes
	s.diskBytes = map[*sandbox.Runner]int64{}
	if now.Sub(s.stalledAt) > diskWatch {
		return false
	}
	var moved int64
	for _, c := range claims {
		if runner, _, _ := c.parts(); runner != nil && !c.spec.Ordinary {
			s.diskBytes[runner] = runner.DiskBytes()
			if earlier, known := before[runner]; known {
				moved += s.diskBytes[runner] - earlier
			}
		}
	}
	return float64(moved) > busyDisk*elapsed.Seconds() && sensor.AwaitsDisk(s.Sandbox.OwnsOrServes)
}

// survey reads what changes slowly. What can't be read is published as 0.
func (s *Service) survey(now model.Time) {
	if now.Sub(s.surveyedAt) < idleInterval/2 {
		return
	}
	free, reserve, _ := cas.Space(s.Scratch)
	averages, _ := sensor.LoadAverages()
	s.surveyedAt, s.disk = now, model.Bytes(max(free-reserve, 0))
	for i, average := range averages {
		s.averages[i] = float32(average)
	}
}

func (c *claim) usage(elapsed time.Duration) corehost.Usage {
	runner, _, _ := c.parts()
	if runner == nil {
		return corehost.Usage{LeaseID: c.LeaseID}
	}
	before := c.sampled
	c.sampled = runner.Usage()
	usage := corehost.Usage{LeaseID: c.LeaseID, CPU: max(c.sampled.CPU-time.Duration(c.cpuBefore.Load()), 0), Memory: model.Bytes(c.sampled.Memory)}
	if before.CPU > 0 { // a runner may have served another claim
		usage.Cores = float64(c.sampled.CPU-before.CPU) / float64(elapsed)
	}
	return usage
}

// readRequests acts on what the task has written to its control file.
func (c *claim) readRequests(runner *sandbox.Runner) {
	var facts map[string]string
	for _, line := range runner.Requests() {
		switch verb, rest, _ := strings.Cut(strings.TrimSpace(line), " "); verb {
		case "migrate":
			c.s.step(corehost.Restless{LeaseID: c.LeaseID})
		case "failed":
			if c.Job.Command.Condor != "" {
				c.mu.Lock()
				c.reason = wire.Text(rest)
				c.mu.Unlock()
			}
		case "fact":
			if name, value, err := model.ParseFact(rest); err == nil && model.CheckJobFact(name, value) == nil {
				if facts == nil {
					facts = map[string]string{}
				}
				facts[name] = value
			}
		}
	}
	if facts != nil {
		c.s.step(corehost.Stated{LeaseID: c.LeaseID, Facts: facts})
	}
}

// Use returns the latest sample.
func (s *Service) Use() sensor.Use {
	s.sampling.Lock()
	defer s.sampling.Unlock()
	return s.use
}
