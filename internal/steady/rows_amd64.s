// Each routine has a twin in rows.go, which says what it computes. A subtraction VPSUBD a, b, c gives c = b − a, and a
// comparison VPCMPGTD a, b, c gives c = b > a.

#include "go_asm.h"
#include "textflag.h"

// TOTAL leaves the sum of a vector's lanes in a register. It spoils X0.
#define TOTAL(y, x, r) \
	VEXTRACTI128 $1, y, X0 \
	VPADDD       X0, x, x  \
	VPHADDD      x, x, x   \
	VPHADDD      x, x, x   \
	VMOVD        x, r      \
	MOVLQSX      r, r

// func judgeAVX2(a *rowArgs) (deep int)
TEXT ·judgeAVX2(SB), NOSPLIT, $0-16
	MOVQ         a+0(FP), AX
	MOVQ         rowArgs_from(AX), CX
	MOVQ         rowArgs_raw(AX), SI
	MOVQ         rowArgs_gate(AX), DI
	MOVQ         rowArgs_level(AX), R8
	MOVQ         rowArgs_offset(AX), R9
	MOVQ         rowArgs_older(AX), R10
	MOVQ         rowArgs_old(AX), R11
	MOVQ         rowArgs_near(AX), R12
	MOVQ         rowArgs_value(AX), R13
	VPBROADCASTD rowArgs_top(AX), Y8
	VPXOR        Y9, Y9, Y9
	VPCMPEQD     Y10, Y10, Y10
	VPSLLD       $31, Y10, Y10 // unusable
	VPXOR        Y11, Y11, Y11 // deep

columns:
	VPMOVZXWD (SI)(CX*2), Y0
	VPMOVZXWD (DI)(CX*2), Y1
	VPCMPGTD  Y8, Y0, Y2         // above the top
	VPSLLD    $8, Y0, Y0
	VPSLLD    $8, Y1, Y1         // gate
	VPSUBD    (R8)(CX*4), Y0, Y0
	VPSUBD    (R9)(CX*4), Y0, Y0 // e
	VPCMPEQD  Y9, Y1, Y3         // masked
	VPCMPGTD  Y1, Y0, Y4
	VPOR      Y4, Y2, Y2
	VPANDN    Y2, Y3, Y2         // hot
	VPOR      (R10)(CX*4), Y2, Y4
	VPOR      (R11)(CX*4), Y4, Y4
	VMOVDQU   Y4, 4(R12)(CX*4)
	VMOVDQU   Y2, (R10)(CX*4)
	VPADDD    Y1, Y0, Y4         // negative under the gate
	VPADDD    Y1, Y4, Y5         // negative under two
	VPOR      Y3, Y4, Y4
	VBLENDVPS Y4, Y10, Y0, Y0
	VMOVDQU   Y0, (R13)(CX*4)
	VPANDN    Y5, Y3, Y5
	VPSRLD    $31, Y5, Y5
	VPADDD    Y5, Y11, Y11
	ADDQ      $8, CX
	CMPQ      CX, rowArgs_to(AX)
	JLT       columns

	TOTAL(Y11, X11, BX)
	MOVQ BX, deep+8(FP)
	VZEROUPPER
	RET

// func addDarkAVX2(a *rowArgs) (sum, count int)
TEXT ·addDarkAVX2(SB), NOSPLIT, $0-24
	MOVQ     a+0(FP), AX
	MOVQ     rowArgs_from(AX), CX
	MOVQ     rowArgs_near(AX), SI
	MOVQ     rowArgs_ready(AX), DI
	MOVQ     rowArgs_sum(AX), R8
	MOVQ     rowArgs_count(AX), R9
	VPCMPEQD Y9, Y9, Y9
	VPSLLD   $31, Y9, Y10  // unusable
	VPSRLD   $31, Y9, Y9   // 1
	VPXOR    Y11, Y11, Y11 // sum
	VPXOR    Y12, Y12, Y12 // count

columns:
	VMOVDQU  (DI)(CX*4), Y0
	VPCMPEQD Y10, Y0, Y1
	VPOR     (SI)(CX*4), Y1, Y1
	VPOR     4(SI)(CX*4), Y1, Y1
	VPOR     8(SI)(CX*4), Y1, Y1 // not dark
	VPANDN   Y0, Y1, Y0
	VPANDN   Y9, Y1, Y1
	VPADDD   Y0, Y11, Y11
	VPADDD   Y1, Y12, Y12
	VPADDD   (R8)(CX*4), Y0, Y0
	VPADDD   (R9)(CX*4), Y1, Y1
	VMOVDQU  Y0, (R8)(CX*4)
	VMOVDQU  Y1, (R9)(CX*4)
	ADDQ     $8, CX
	CMPQ     CX, rowArgs_to(AX)
	JLT      columns

	TOTAL(Y11, X11, BX)
	MOVQ BX, sum+8(FP)
	TOTAL(Y12, X12, BX)
	MOVQ BX, count+16(FP)
	VZEROUPPER
	RET

// func subtractAVX2(a *rowArgs)
TEXT ·subtractAVX2(SB), NOSPLIT, $0-8
	MOVQ         a+0(FP), AX
	MOVQ         rowArgs_from(AX), CX
	MOVQ         rowArgs_raw(AX), SI
	MOVQ         rowArgs_out(AX), DI
	MOVQ         rowArgs_offset(AX), R8
	MOVQ         rowArgs_dither(AX), R9
	VPBROADCASTD rowArgs_top(AX), Y8
	VPBROADCASTD rowArgs_phase(AX), Y9
	VPCMPEQD     Y10, Y10, Y10
	VPSRLD       $24, Y10, Y10 // 255

columns:
	VPMOVZXWD    (SI)(CX*2), Y0
	VPADDD       (R9)(CX*4), Y9, Y1
	VPAND        Y10, Y1, Y1
	VPADDD       (R8)(CX*4), Y1, Y1
	VPSRAD       $8, Y1, Y1
	VPSUBD       Y1, Y0, Y1
	VPMINSD      Y8, Y1, Y1
	VPCMPGTD     Y8, Y0, Y2
	VBLENDVPS    Y2, Y0, Y1, Y1
	VEXTRACTI128 $1, Y1, X2
	VPACKUSDW    X2, X1, X1 // which also stops at 0
	VMOVDQU      X1, (DI)(CX*2)
	ADDQ         $8, CX
	CMPQ         CX, rowArgs_to(AX)
	JLT          columns

	VZEROUPPER
	RET

// func mirrorAVX2(dst, src []uint16, top int32)
TEXT ·mirrorAVX2(SB), NOSPLIT, $0-52
	MOVQ         dst_base+0(FP), DI
	MOVQ         src_base+24(FP), SI
	MOVQ         src_len+32(FP), DX
	MOVL         top+48(FP), BX
	VMOVD        BX, X8
	VPBROADCASTW X8, Y8
	XORL         CX, CX

words:
	VMOVDQU   (SI)(CX*2), Y0
	VPSUBW    Y0, Y8, Y1
	VPMINUW   Y0, Y8, Y2
	VPCMPEQW  Y0, Y2, Y2 // not above the top
	VPBLENDVB Y2, Y1, Y0, Y0
	VMOVDQU   Y0, (DI)(CX*2)
	ADDQ      $16, CX
	CMPQ      CX, DX
	JLT       words

	VZEROUPPER
	RET
