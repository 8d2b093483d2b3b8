package sensor

import "sync"

const streamBytes = 2 << 20

// x86 is what a CPU and its kernel allow.
type x86 struct{ avx2, avx512, clflushopt bool }

// thisCPU asks only when a node measures: on a virtual machine each question is slow, and no command should wait for it.
var thisCPU = sync.OnceValue(func() x86 {
	const osxsave = 1 << 27
	var extended, saved uint32
	leaves, _, _ := cpuid(0)
	_, _, basic := cpuid(1)
	if leaves >= 7 {
		_, extended, _ = cpuid(7)
	}
	if basic&osxsave != 0 {
		saved = xgetbv()
	}
	return decodeX86(basic, extended, saved)
})

// decodeX86 takes ECX of CPUID's leaf 1, EBX of its leaf 7, and XCR0, which has the registers that the kernel saves.
func decodeX86(basic, extended, saved uint32) x86 {
	const (
		fma, avx                  = 1 << 12, 1 << 28
		avx2, avx512f, clflushopt = 1 << 5, 1 << 16, 1 << 23
		ymm, zmm                  = 0x06, 0xe6
	)
	has := func(word, bits uint32) bool { return word&bits == bits }
	return x86{
		avx2:       has(basic, avx|fma) && has(extended, avx2) && has(saved, ymm),
		avx512:     has(basic, avx) && has(extended, avx512f) && has(saved, zmm),
		clflushopt: has(extended, clflushopt),
	}
}

// vectorUnits returns those that can be used here, the widest last.
func vectorUnits() []vectorUnit {
	units := []vectorUnit{plainUnit, {"sse2", 12 * 2, multiplyAddSSE2}}
	if thisCPU().avx2 {
		units = append(units, vectorUnit{"avx2", 12 * 4, multiplyAddAVX2})
	}
	if thisCPU().avx512 {
		units = append(units, vectorUnit{"avx512f", 12 * 8, multiplyAddAVX512})
	}
	return units
}

// evict puts a buffer of whole lines out of every cache.
func evict(buffer []byte) {
	if thisCPU().clflushopt {
		clflushopt(buffer)
	} else {
		clflush(buffer)
	}
}

func cpuid(leaf uint32) (eax, ebx, ecx uint32)
func xgetbv() uint32
func clflush(buffer []byte)
func clflushopt(buffer []byte)
func multiplyAddSSE2(steps int, x, y float64, out *sums)
func multiplyAddAVX2(steps int, x, y float64, out *sums)
func multiplyAddAVX512(steps int, x, y float64, out *sums)
