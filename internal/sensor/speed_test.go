package sensor

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// GFLOPS are right only if each unit does all the arithmetic that it is credited with.
func TestVectorUnitsDoWhatIsCounted(t *testing.T) {
	for _, unit := range vectorUnits() {
		for _, steps := range []int{1, 1000} {
			var got, want sums
			for lane := range unit.lanes {
				want[lane] = float64(steps) * 3 * 0.5
			}
			unit.multiplyAdd(steps, 3, 0.5, &got)
			if got != want {
				t.Errorf("%s, after %d steps: %v", unit.name, steps, got)
			}
		}
	}
}

func TestEveryPartIsMeasured(t *testing.T) {
	speed, err := Speed()
	if err != nil || speed.Scalar <= 0 || speed.GFLOPS <= 0 || speed.MemoryBandwidth <= 0 {
		t.Errorf("%+v, %v", speed, err)
	}
}

func TestTheBufferIsFlushedForEachRoundAndGivenBack(t *testing.T) {
	var buffer []byte
	flushes := 0
	_, err := memoryBandwidth(streamBytes, func(b []byte) {
		buffer, flushes = b, flushes+1
		evict(b)
	})
	if err != nil || flushes < 3 || len(buffer) != streamBytes {
		t.Fatalf("%d flushes of %d bytes, %v", flushes, len(buffer), err)
	}
	if err := unix.Msync(buffer, unix.MS_ASYNC); err == nil {
		t.Error("the buffer is still mapped")
	}
}

func TestAnInterruptedRoundDoesNotCount(t *testing.T) {
	const away = 50 * time.Millisecond
	round := 0
	seconds := fastest(3, func() { round++ }, func() {
		if round != 2 {
			time.Sleep(away)
		}
	})
	if seconds >= away.Seconds() {
		t.Errorf("the best round took %v s", seconds)
	}
}

func TestASlowMachineDoesFewerRounds(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	rounds := 0
	fastest(100, func() { rounds++ }, func() {
		for end := readClock(unix.CLOCK_THREAD_CPUTIME_ID) + 2*time.Millisecond; readClock(unix.CLOCK_THREAD_CPUTIME_ID) < end; {
			continue
		}
	})
	if rounds != 3 {
		t.Errorf("%d rounds", rounds)
	}
}

func BenchmarkSpeed(b *testing.B) {
	for b.Loop() {
		if _, err := Speed(); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkVectorUnits(b *testing.B) {
	for _, unit := range vectorUnits() {
		b.Run(unit.name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(unit.gflops(), "GFLOPS")
			}
		})
	}
}

// A flushed buffer should read about as fast as one that no cache can hold, and far more slowly than a cached one.
func BenchmarkMemoryBandwidth(b *testing.B) {
	keep := func([]byte) {}
	for _, c := range []struct {
		name  string
		size  int
		flush func([]byte)
	}{{"flushed", streamBytes, evict}, {"cached", streamBytes, keep}, {"huge", 1 << 30, keep}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				rate, err := memoryBandwidth(c.size, c.flush)
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(float64(rate)/(1<<30), "GiB/s")
			}
		})
	}
}
