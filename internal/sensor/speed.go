package sensor

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lullpool/lull/internal/core/model"
)

// Speed measures one core, in a few milliseconds. That is cheap enough for every start of a
// node, so nothing is stored that could outlive the hardware.
//
// Each part is timed in many rounds that are far shorter than a time slice, and the best one counts.
// So neither other programs on the core nor a CPU quota change the result.
func Speed() (model.Speed, error) {
	runtime.LockOSThread() // for the thread's clock
	defer runtime.UnlockOSThread()
	scalar := scalarPower()
	bandwidth, err := memoryBandwidth(streamBytes, evict)
	if err != nil {
		return model.Speed{}, fmt.Errorf("measure the memory's bandwidth: %w", err)
	}
	// Again, since a burst on the core's other thread can outlast all of one set of rounds.
	scalar = max(scalar, scalarPower())
	// Last, since wide vectors lower some CPUs' clocks for a moment.
	units := vectorUnits()
	return model.Speed{Scalar: scalar, GFLOPS: units[len(units)-1].gflops(), MemoryBandwidth: bandwidth}, nil
}

// fastest returns the seconds that work took in the best of its rounds. prepare comes before each, and is not timed.
// A slow machine does fewer rounds. Only that is decided by CPU time, which some kernels count too coarsely to time a round.
func fastest(rounds int, prepare, work func()) float64 {
	const leastRounds, budget = 3, 3 * time.Millisecond
	best := time.Duration(math.MaxInt64)
	began := readClock(unix.CLOCK_THREAD_CPUTIME_ID)
	for round := range rounds {
		if round >= leastRounds && readClock(unix.CLOCK_THREAD_CPUTIME_ID)-began > budget {
			break
		}
		prepare()
		start := time.Now()
		work()
		best = min(best, time.Since(start))
	}
	return max(best, time.Microsecond).Seconds()
}

// scalarPower times a chain of integer, floating-point and cache work. A step of 4 ns scores 100.
func scalarPower() float64 {
	const rounds, steps, reference = 14, 25_000, 4e-9
	var table [1 << 12]uint64
	return 100 * reference * steps / fastest(rounds, func() {}, func() { scramble(&table, steps) })
}

//go:noinline
func scramble(table *[1 << 12]uint64, steps int) {
	x, f := uint64(1), 1.0
	for range steps {
		x = x*6364136223846793005 + table[x>>52] + 1
		table[x>>20&(1<<12-1)] ^= x
		f = f*0.999 + float64(int64(x>>40))
	}
	table[0] += uint64(f)
}

// sums has room for all the lanes of the widest unit's registers.
type sums [96]float64

// A vectorUnit is one kind of instructions for arithmetic.
type vectorUnit struct {
	name string
	// lanes is how many sums it keeps at once: enough that no instruction waits for another's result.
	lanes int
	// multiplyAdd adds x*y to each lane, at least once and steps times in all, and stores the lanes.
	multiplyAdd func(steps int, x, y float64, out *sums)
}

func (u vectorUnit) gflops() float64 {
	const rounds, steps = 16, 25_000
	var out sums
	seconds := fastest(rounds, func() {}, func() { u.multiplyAdd(steps, 1.1, 0.9, &out) })
	return 2 * steps * float64(u.lanes) / seconds / 1e9
}

// plainUnit serves where there is no assembly.
var plainUnit = vectorUnit{"plain", 8, func(steps int, x, y float64, out *sums) {
	// The compiler would move x*y out of the loop, so each step multiplies by a 1 that it can't know.
	var a, b, c, d, e, f, g, h float64
	product, one := x*y, x/x
	for range steps {
		a, b, c, d = a*one+product, b*one+product, c*one+product, d*one+product
		e, f, g, h = e*one+product, f*one+product, g*one+product, h*one+product
	}
	*out = sums{a, b, c, d, e, f, g, h}
}}

// cacheLine is no longer than any CPU's that Lull runs on.
const cacheLine = 64

// memoryBandwidth times reading a buffer that flush has put out of every cache. A buffer too large
// for the caches would take gigabytes on some servers, and push the owner's data out of them.
func memoryBandwidth(size int, flush func([]byte)) (model.Bytes, error) {
	const rounds = 12
	// Not from Go's heap, which would keep it.
	buffer, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return 0, err
	}
	// Pages that were never written are all one page, and the kernel may merge those that are equal.
	for at := 0; at < size; at += 4096 {
		binary.LittleEndian.PutUint64(buffer[at:], uint64(at)+1)
	}
	seconds := fastest(rounds, func() { flush(buffer) }, func() { readLines(buffer) })
	return model.Bytes(float64(size) / seconds), unix.Munmap(buffer)
}

// readLines reads a byte of each cache line, for which the CPU fetches all of it.
//
//go:noinline
func readLines(buffer []byte) (sum byte) {
	for at := 0; at < len(buffer); at += cacheLine {
		sum += buffer[at]
	}
	return sum
}
