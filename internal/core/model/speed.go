package model

import "math"

// Speed is what one core can do: the parts of its power.
type Speed struct {
	Scalar          float64 // at ordinary integer and floating-point code, on the scale of power
	GFLOPS          float64 // in double precision, with its widest vector instructions
	MemoryBandwidth Bytes   // a second, read from beyond the caches
}

// referenceCore has a power of 100.
var referenceCore = Speed{Scalar: 100, GFLOPS: 50, MemoryBandwidth: 16 * GiB}

// Power mixes the parts. It is a geometric mean, so the ratio of two cores' powers doesn't depend on the
// reference. Scalar work counts most, as it does in most programs, and as vector units differ tenfold.
func (s Speed) Power() float64 {
	return 100 * math.Pow(s.Scalar/referenceCore.Scalar, 0.6) *
		math.Pow(s.GFLOPS/referenceCore.GFLOPS, 0.2) *
		math.Pow(float64(s.MemoryBandwidth)/float64(referenceCore.MemoryBandwidth), 0.2)
}

// Times returns the speed of a core that runs for that share of the time.
func (s Speed) Times(share float64) Speed {
	return Speed{s.Scalar * share, s.GFLOPS * share, Bytes(float64(s.MemoryBandwidth) * share)}
}

// Raised returns s with each part that a later measurement has clearly beaten. Other
// work can only slow a measurement, so the higher is the truer. A small gain is noise.
func (s Speed) Raised(later Speed) Speed {
	return Speed{raised(s.Scalar, later.Scalar), raised(s.GFLOPS, later.GFLOPS), raised(s.MemoryBandwidth, later.MemoryBandwidth)}
}

func raised[T float64 | Bytes](known, later T) T {
	if later > known+known/10 {
		return later
	}
	return known
}
