#include "textflag.h"

// func evict(buffer []byte)
TEXT ·evict(SB), NOSPLIT, $0-24
	MOVD buffer_base+0(FP), R0
	MOVD buffer_len+8(FP), R1

line:
	DC   CIVAC, R0
	ADD  $64, R0
	SUBS $64, R1
	BGT  line
	DSB  $15
	RET

// Sixteen sums keep four pipelines full, at a latency of four cycles.
#define EACH(OP) \
	OP(V0); OP(V1); OP(V2); OP(V3); \
	OP(V4); OP(V5); OP(V6); OP(V7); \
	OP(V8); OP(V9); OP(V10); OP(V11); \
	OP(V12); OP(V13); OP(V14); OP(V15)

#define ZERO(r) VEOR r.B16, r.B16, r.B16
#define STEP(r) VFMLA V16.D2, V17.D2, r.D2
#define STORE(r) VST1.P [r.D2], 16(R1)

// func multiplyAddNEON(steps int, x, y float64, out *sums)
TEXT ·multiplyAddNEON(SB), NOSPLIT, $0-32
	MOVD  steps+0(FP), R0
	MOVD  out+24(FP), R1
	FMOVD x+8(FP), F16
	FMOVD y+16(FP), F17
	VDUP  V16.D[0], V16.D2
	VDUP  V17.D[0], V17.D2
	EACH(ZERO)

step:
	EACH(STEP)
	SUBS $1, R0
	BGT  step
	EACH(STORE)
	RET
