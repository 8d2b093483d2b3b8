//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A throttled guest can't be frozen or killed until its next period.
const quotaPeriod = 50 * time.Millisecond

// shield is the cgroup at the top level that holds all of a daemon's guests.
// Below any other, an idle cgroup would compete with its parent's weight.
// The zero shield has no cgroups.
type shield struct {
	all                        []*hierarchy
	cpu, memory, pids, unified *hierarchy // each may be nil
	mkdir                      func(dir string) error
	idle                       bool // the kernel has cpu.idle

	// The daemon's own limits, which its guests would otherwise leave behind.
	ownCores  float64 // 0 without a quota
	ownMemory int64

	mu      sync.Mutex
	lifts   int
	ceiling int64 // the memory limit in force; the watcher's
}

func makeCgroup(dir string) error { return os.Mkdir(dir, 0o755) }

// newShield uses those hierarchies that it may write to.
func newShield(found []*hierarchy, mkdir func(string) error, log *slog.Logger) (*shield, error) {
	s := &shield{mkdir: mkdir}
	for _, h := range found {
		if err := h.create(mkdir); err != nil {
			log.Debug("cgroups unavailable", "mount", h.mount, "error", err)
			continue
		}
		s.all = append(s.all, h)
		for controller, role := range map[string]**hierarchy{"cpu": &s.cpu, "memory": &s.memory, "pids": &s.pids} {
			if h.has(controller) {
				*role = h
			}
		}
		if h.v2 {
			s.unified = h
		}
	}
	var err error
	if h := s.cpu; h != nil {
		s.idle = exists(h.dir + "/cpu.idle")
		s.ownCores = h.tightest(func(dir string) float64 {
			quota, period := readText(dir+"/cpu.cfs_quota_us"), readText(dir+"/cpu.cfs_period_us")
			if h.v2 {
				quota, period, _ = strings.Cut(readText(dir+"/cpu.max"), " ")
			}
			return float64(number(quota)) / float64(max(number(period), 1))
		})
		err = errors.Join(s.setIdle(true), s.keepCPUs(0))
	}
	if h := s.memory; h != nil {
		const unlimited = 1 << 62 // v1 shows no limit as a huge one
		if own := h.tightest(func(dir string) float64 { return float64(number(readText(dir + h.memoryLimitFile()))) }); own < unlimited {
			s.ownMemory = int64(own)
		}
		err = errors.Join(err, s.capMemory(0))
	}
	return s, err
}

func (s *shield) remove() (err error) {
	for _, h := range s.all {
		err = errors.Join(err, h.remove())
	}
	s.all = nil
	return err
}

func (s *shield) setIdle(idle bool) error {
	h := s.cpu
	file, least, usual := "/cpu.idle", "1", "0"
	if !s.idle {
		file, least, usual = h.pick("/cpu.shares", "/cpu.weight"), h.pick("2", "1"), h.pick("1024", "100")
	}
	if idle {
		return writeText(h.dir+file, least)
	}
	return writeText(h.dir+file, usual)
}

// lift gives guests an ordinary share of the CPU until lower is called. They
// must run to freeze or die, which under the owner's load could take many seconds.
func (s *shield) lift() (lower func()) {
	count := func(by int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		before := s.lifts
		if s.lifts += by; s.cpu != nil && (before == 0 || s.lifts == 0) {
			_ = s.setIdle(s.lifts == 0) // fails only once the cgroup is gone
		}
	}
	count(1)
	return sync.OnceFunc(func() { count(-1) })
}

// liftIfSlow lifts the shield after liftDelay and for at most the given time,
// unless done is called first.
func (s *shield) liftIfSlow(most time.Duration) (done func()) {
	if s.cpu == nil {
		return func() {}
	}
	ended := make(chan struct{})
	timer := time.AfterFunc(liftDelay, func() {
		defer s.lift()()
		select {
		case <-ended:
		case <-time.After(most):
		}
	})
	return sync.OnceFunc(func() {
		timer.Stop()
		close(ended)
	})
}

// keepCPUs sets the guests' quota.
func (s *shield) keepCPUs(keep int) error {
	h, cores := s.cpu, s.ownCores
	if keep > 0 {
		all := float64(runtime.NumCPU())
		all = min(all, cmp.Or(cores, all))
		cores = max(all-float64(keep), min(all, 1))
	}
	const leastQuota = 1000
	quota, period := h.pick("-1", "max"), strconv.FormatInt(quotaPeriod.Microseconds(), 10)
	if cores > 0 {
		quota = fmt.Sprint(max(int64(cores*float64(quotaPeriod.Microseconds())), leastQuota))
	}
	file := h.dir + h.pick("/cpu.cfs_quota_us", "/cpu.max")
	switch {
	case cores == 0 && !exists(file): // a kernel without quotas
		return nil
	case h.v2:
		return writeText(file, quota+" "+period)
	}
	return errors.Join(writeText(h.dir+"/cpu.cfs_period_us", period), writeText(file, quota))
}

// capMemory has the kernel stop guests that outrun the watcher. It leaves a
// margin above total, since the kernel would not choose its victim by Share.
func (s *shield) capMemory(total int64) error {
	ceiling := s.ownMemory
	if total > 0 {
		const step = 256 << 20 // also spares a write for each small change
		total = (total + total/8 + 2*step) / step * step
		ceiling = min(total, cmp.Or(ceiling, total))
	}
	if s.memory == nil || ceiling == s.ceiling {
		return nil
	}
	err := writeText(s.memory.dir+s.memory.memoryLimitFile(), s.memory.bytes(ceiling))
	if err == nil {
		s.ceiling = ceiling
	}
	return err
}

func (h *hierarchy) memoryLimitFile() string { return h.pick("/memory.limit_in_bytes", "/memory.max") }

// bytes spells a limit, where 0 is none.
func (h *hierarchy) bytes(limit int64) string {
	if limit == 0 {
		return h.pick("-1", "max")
	}
	return strconv.FormatInt(limit, 10)
}

// describe names what keeps guests in bounds.
func (s *shield) describe() []string {
	parts := []string{"idle priority", "memory watched", "processes watched", "frozen by signal"}
	version := func(h *hierarchy) string { return h.pick(" (cgroup v1)", " (cgroup v2)") }
	if s.cpu != nil {
		if parts[0] = "least CPU weight" + version(s.cpu); s.idle {
			parts[0] = "idle CPU" + version(s.cpu)
		}
	}
	if s.memory != nil {
		parts[1] = "memory limits" + version(s.memory)
	}
	if s.pids != nil {
		parts[2] = "process limits" + version(s.pids)
	}
	if s.unified != nil {
		parts[3] = "freezer" + version(s.unified)
	}
	return parts
}
