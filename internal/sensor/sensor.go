// Package sensor measures the machine: its clock, its size, the speed of a
// core, how much of it the owner is using, and whether the owner is there. A
// sensor that can't be read returns an error, and never a guess.
package sensor

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// Now reads the clock that leases run on. Go's own stops during sleep.
func Now() model.Time { return model.Time(readClock(leaseClock)) }

func readClock(clock int32) time.Duration {
	var ts unix.Timespec
	_ = unix.ClockGettime(clock, &ts) // fails only for a clock that doesn't exist
	return time.Duration(ts.Nano())
}

// Platform is this machine's, as linux/amd64. It is a variable only so that tests can link in another.
var Platform = runtime.GOOS + "/" + runtime.GOARCH

// Machine is what this process may use: its affinity mask and its cgroup.
type Machine struct {
	Cores  int     // in the mask
	Quota  float64 // cores' worth of time; at most Cores
	Memory model.Bytes
}

// Use is the machine's load over some time.
type Use struct {
	Owner  float64 // cores kept busy by all but Lull and its guests; once every core is busy, the run queue's length
	Guests float64 // cores that guests kept busy
	Spare  model.Bytes

	// The shares of the time, from 0 to 1, in which some task stalled. That task may be a guest's.
	MemoryPressure, IOPressure float64
	HasPressure                bool // the kernel reports them
}

// OnBattery reports whether the machine is known to be running on its battery.
func OnBattery() bool {
	discharging, _ := Battery()
	return discharging
}
