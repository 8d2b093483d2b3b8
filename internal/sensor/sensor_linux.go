package sensor

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

const sleepless = unix.CLOCK_BOOTTIME

// Meter measures a machine. It is not safe for concurrent use.
type Meter struct {
	Machine

	proc procfs.FS
	mask unix.CPUSet
	last totals
}

// totals are seconds since boot.
type totals struct{ at, busy, lull float64 }

// NewMeter sizes up the machine.
func NewMeter() (*Meter, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, fmt.Errorf("measure the machine: %w; mount /proc", err)
	}
	m := &Meter{proc: proc}
	if err := unix.SchedGetaffinity(0, &m.mask); err != nil {
		return nil, fmt.Errorf("read the CPU affinity: %w", err)
	}
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return nil, fmt.Errorf("read the memory size: %w", err)
	}
	m.Machine = Machine{Cores: m.mask.Count(), Quota: float64(m.mask.Count()), Memory: model.Bytes(info.Totalram) * model.Bytes(info.Unit)}
	if cgroups, err := os.ReadFile("/proc/self/cgroup"); err == nil {
		m.limit(os.DirFS("/sys/fs/cgroup"), strings.Fields(string(cgroups)))
	}
	_, err = m.Sample(0)
	return m, err
}

// Sample returns the use since the last call. guests is their CPU time so far.
func (m *Meter) Sample(guests time.Duration) (Use, error) {
	stat, err := m.proc.Stat()
	if err != nil {
		return Use{}, fmt.Errorf("read the CPU load: %w", err)
	}
	memory, err := m.proc.Meminfo()
	if err != nil {
		return Use{}, fmt.Errorf("read the memory load: %w", err)
	}
	now := totals{at: read(unix.CLOCK_MONOTONIC).Seconds(), lull: (guests + read(unix.CLOCK_PROCESS_CPUTIME_ID)).Seconds()}
	for id, cpu := range stat.CPU {
		if m.mask.IsSet(int(id)) {
			now.busy += cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ
		}
	}
	// The queue is the whole machine's, and includes this thread.
	queue := (float64(stat.ProcessesRunning) - 1) * float64(m.Cores) / float64(max(len(stat.CPU), 1))
	use := Use{Owner: ownerCores(m.last, now, float64(m.Cores), queue), Spare: m.Memory}
	if memory.MemAvailableBytes != nil {
		use.Spare = min(use.Spare, model.Bytes(*memory.MemAvailableBytes))
	}
	// Too few of the kernel's ticks say nothing yet, and count towards the next sample.
	if now.at-m.last.at < 0.05 {
		return Use{Spare: use.Spare}, nil
	}
	m.last = now
	return use, nil
}

// ownerCores stays unrounded and may dip below zero, since the kernel counts in
// ticks: cutting off the noise on one side only would read as load.
func ownerCores(before, now totals, cores, queue float64) float64 {
	use := (now.busy - before.busy - (now.lull - before.lull)) / max(now.at-before.at, 1e-3)
	if use >= 0.95*cores {
		return min(max(use, queue), 2*cores)
	}
	return max(use, -cores)
}
