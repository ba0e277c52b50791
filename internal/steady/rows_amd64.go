package steady

import "golang.org/x/sys/cpu"

func fastestKernels() rowKernels {
	if !cpu.X86.HasAVX2 {
		return portableKernels
	}
	return rowKernels{lanes, judgeAVX2, addDarkAVX2, subtractAVX2}
}

func mirrorFast(dst, src []uint16, top int32) {
	n := len(src) &^ (2*lanes - 1)
	if !cpu.X86.HasAVX2 {
		n = 0
	}
	if n > 0 {
		mirrorAVX2(dst[:n], src[:n], top)
	}
	mirrorGo(dst[n:], src[n:], top)
}

// judgeAVX2 is judgeGo.
//
//go:noescape
func judgeAVX2(a *rowArgs) (deep int)

// addDarkAVX2 is addDarkGo.
//
//go:noescape
func addDarkAVX2(a *rowArgs) (sum, count int)

// subtractAVX2 is subtractGo.
//
//go:noescape
func subtractAVX2(a *rowArgs)

// mirrorAVX2 is mirrorGo, for a multiple of 16 words.
//
//go:noescape
func mirrorAVX2(dst, src []uint16, top int32)
