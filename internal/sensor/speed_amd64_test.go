package sensor

import "testing"

func TestInstructionsNeedBothTheCPUAndTheKernel(t *testing.T) {
	const basic, extended = 0x7ffafbff, 0xd39ffffb // a Skylake server's
	for name, c := range map[string]struct {
		basic, extended, saved uint32
		want                   x86
	}{
		"all":                     {basic, extended, 0x2ff, x86{true, true, true}},
		"the kernel saves no ZMM": {basic, extended, 0x07, x86{true, false, true}},
		"the kernel saves no YMM": {basic, extended, 0x03, x86{false, false, true}},
		"Haswell":                 {basic, 0x000027ab, 0x07, x86{avx2: true}},
		"no FMA":                  {basic &^ (1 << 12), 0x000027ab, 0x07, x86{}},
		"no leaf 7":               {basic, 0, 0x07, x86{}},
	} {
		if got := decodeX86(c.basic, c.extended, c.saved); got != c.want {
			t.Errorf("%s: %+v, want %+v", name, got, c.want)
		}
	}
}
