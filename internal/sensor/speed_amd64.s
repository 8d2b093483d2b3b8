#include "textflag.h"

// func cpuid(leaf uint32) (eax, ebx, ecx uint32)
TEXT ·cpuid(SB), NOSPLIT, $0-20
	MOVL leaf+0(FP), AX
	XORL CX, CX
	CPUID
	MOVL AX, eax+8(FP)
	MOVL BX, ebx+12(FP)
	MOVL CX, ecx+16(FP)
	RET

// func xgetbv() uint32
TEXT ·xgetbv(SB), NOSPLIT, $0-4
	XORL CX, CX
	XGETBV
	MOVL AX, ret+0(FP)
	RET

// func clflush(buffer []byte)
TEXT ·clflush(SB), NOSPLIT, $0-24
	MOVQ buffer_base+0(FP), SI
	MOVQ buffer_len+8(FP), CX

line:
	CLFLUSH (SI)
	ADDQ $64, SI
	SUBQ $64, CX
	JGT  line
	MFENCE
	RET

// func clflushopt(buffer []byte)
TEXT ·clflushopt(SB), NOSPLIT, $0-24
	MOVQ buffer_base+0(FP), SI
	MOVQ buffer_len+8(FP), CX

line:
	CLFLUSHOPT (SI)
	ADDQ $64, SI
	SUBQ $64, CX
	JGT  line
	MFENCE
	RET

// Twelve sums keep two pipelines full, at a latency of up to six cycles.
#define EACH_X(OP) \
	OP(X0, 0); OP(X1, 1); OP(X2, 2); OP(X3, 3); \
	OP(X4, 4); OP(X5, 5); OP(X6, 6); OP(X7, 7); \
	OP(X8, 8); OP(X9, 9); OP(X10, 10); OP(X11, 11)

#define EACH_Y(OP) \
	OP(Y0, 0); OP(Y1, 1); OP(Y2, 2); OP(Y3, 3); \
	OP(Y4, 4); OP(Y5, 5); OP(Y6, 6); OP(Y7, 7); \
	OP(Y8, 8); OP(Y9, 9); OP(Y10, 10); OP(Y11, 11)

#define EACH_Z(OP) \
	OP(Z0, 0); OP(Z1, 1); OP(Z2, 2); OP(Z3, 3); \
	OP(Z4, 4); OP(Z5, 5); OP(Z6, 6); OP(Z7, 7); \
	OP(Z8, 8); OP(Z9, 9); OP(Z10, 10); OP(Z11, 11)

#define ZERO_X(r, i) XORPD r, r
#define STEP_X(r, i) MOVAPD X12, X14; MULPD X13, X14; ADDPD X14, r
#define STORE_X(r, i) MOVUPD r, (16*i)(DI)

// This clears a register to its full width.
#define ZERO_WIDE(r, i) VXORPD r, r, r

#define STEP_Y(r, i) VFMADD231PD Y12, Y13, r
#define STORE_Y(r, i) VMOVUPD r, (32*i)(DI)

#define STEP_Z(r, i) VFMADD231PD Z12, Z13, r
#define STORE_Z(r, i) VMOVUPD r, (64*i)(DI)

// func multiplyAddSSE2(steps int, x, y float64, out *sums)
TEXT ·multiplyAddSSE2(SB), NOSPLIT, $0-32
	MOVQ steps+0(FP), CX
	MOVQ out+24(FP), DI
	MOVSD x+8(FP), X12
	MOVSD y+16(FP), X13
	UNPCKLPD X12, X12
	UNPCKLPD X13, X13
	EACH_X(ZERO_X)

step:
	EACH_X(STEP_X)
	DECQ CX
	JGT  step
	EACH_X(STORE_X)
	RET

// func multiplyAddAVX2(steps int, x, y float64, out *sums)
TEXT ·multiplyAddAVX2(SB), NOSPLIT, $0-32
	MOVQ steps+0(FP), CX
	MOVQ out+24(FP), DI
	VBROADCASTSD x+8(FP), Y12
	VBROADCASTSD y+16(FP), Y13
	EACH_X(ZERO_WIDE)

step:
	EACH_Y(STEP_Y)
	DECQ CX
	JGT  step
	EACH_Y(STORE_Y)
	VZEROUPPER
	RET

// func multiplyAddAVX512(steps int, x, y float64, out *sums)
TEXT ·multiplyAddAVX512(SB), NOSPLIT, $0-32
	MOVQ steps+0(FP), CX
	MOVQ out+24(FP), DI
	VBROADCASTSD x+8(FP), Z12
	VBROADCASTSD y+16(FP), Z13
	EACH_X(ZERO_WIDE)

step:
	EACH_Z(STEP_Z)
	DECQ CX
	JGT  step
	EACH_Z(STORE_Z)
	VZEROUPPER
	RET
