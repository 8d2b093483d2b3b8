//go:build linux

package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/lullpool/lull/internal/sandbox/runner"
)

// GuestCPU is all the CPU time that guests have used, running ones included.
// It never decreases.
func (s *Sandbox) GuestCPU() time.Duration {
	s.mu.Lock()
	runners := s.liveRunners()
	s.mu.Unlock()
	for _, r := range runners {
		if r.busy.Load() {
			r.cpu.sample(r.process.Pid)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	total := s.pastCPU
	for r := range s.runners {
		total += r.cpu.read()
	}
	return total
}

// cpuMeter holds the most that one runner's guests are known to have used.
type cpuMeter struct {
	mu           sync.Mutex
	ended, known time.Duration
}

func (m *cpuMeter) add(task time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended += task
	m.known = max(m.known, m.ended)
}

// sample reads parents before children, so a process that is reaped meanwhile
// is missed for once rather than counted twice.
func (m *cpuMeter) sample(pid int) {
	_, total := processCPU(pid)
	for _, guest := range runner.Descendants(pid) {
		own, reaped := processCPU(guest)
		total += own + reaped
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.known = max(m.known, total)
}

func (m *cpuMeter) read() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.known
}

// processCPU is what a process has used itself, and through children it has reaped.
func processCPU(pid int) (own, reaped time.Duration) {
	const tick = 10 * time.Millisecond
	const utime = 11 // counting from the field after the name, which may hold anything
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) < utime+4 {
		return 0, 0
	}
	field := func(i int) time.Duration {
		ticks, _ := strconv.ParseInt(string(fields[utime+i]), 10, 64)
		return time.Duration(ticks) * tick
	}
	return field(0) + field(1), field(2) + field(3)
}
