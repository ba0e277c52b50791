package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	// windowBytes is the size of a centre's place and its 9 values.
	windowBytes = 40
	// leastValue is under every value but an ignored pixel's, which confirm leaves far lower.
	leastValue = 1<<32 - 1<<25
)

// A window is three rows of values, in the first three lanes of each.
type window [3]VecVirtual

func (w window) columns(combine func(a, b, dst Op)) VecVirtual {
	v := XMM()
	combine(w[0], w[1], v)
	combine(w[2], v, v)
	return v
}

func (w window) reduce(combine func(a, b, dst Op)) GPVirtual {
	v, second, third, result := w.columns(combine), XMM(), XMM(), GP32()
	VPSHUFD(U8(1), v, second)
	VPSHUFD(U8(2), v, third)
	combine(second, v, v)
	combine(third, v, v)
	VMOVD(v, result)
	return result
}

func (w window) total(least Register) GPVirtual {
	var live window
	for i, row := range w {
		live[i] = XMM()
		VPCMPGTD(least, row, live[i])
		VPAND(row, live[i], live[i])
	}
	return live.reduce(add)
}

// confirm writes each window before it knows that it has a centre. If it has none, the next window
// takes its place. Most listed pixels are a peak above T, and the rest are judged out of line.
func confirm() {
	TEXT("confirmAVX2", NOSPLIT, "func(a *struct{}) (centres int)")
	a := loadArgs("narrowArgs")
	cols, stride, out := a.get("cols"), a.get("stride"), a.get("windows")
	least, scale := splat(leastValue).AsX(), XMM()
	for i, bytes := range []uint64{0x80030280_80010080, 0x80070680_80050480} { // word·256 in each lane
		r := GP64()
		MOVQ(U64(bytes), r)
		VPINSRQ(U8(i), r, []Op{least, scale}[i], scale)
	}
	listed, n := a.get("listed"), zero()
	end := GP64()
	MOVQ(a.length("listed"), end)
	LEAQ(at(listed, end, 4), end)
	pixel, y := GP64(), GP64()
	var w window
	repeat("candidate", listed, 4, end, func() {
		PREFETCHT1(Mem{Base: out, Disp: 2048})
		MOVL(Mem{Base: listed}, pixel.As32())
		MOVQ(pixel, y)
		IMULQ(a.field("inverse"), y)
		SHRQ(U8(40), y)
		index := product(y, a.field("rawSkip"))
		ADDQ(pixel, index)
		raw, level := a.from("raw", index, 2), a.from("level", pixel, 4)
		for row := range w {
			words, levels := Mem{Base: raw}, Mem{Base: level}
			if row > 0 {
				words, levels = at(raw, cols, uint8(2*row)), at(level, stride, uint8(4*row))
			}
			w[row] = XMM()
			VMOVQ(words, w[row])
			VPSHUFB(scale, w[row], w[row])
			VPSUBD(levels, w[row], w[row])
			VMOVDQU(w[row], Mem{Base: out, Disp: 4 + 12*row})
		}

		v, passed, higher, bits := XMM(), XMM(), w.columns(larger), GP32()
		VPSHUFD(U8(0b01_01_01_01), w[1], v)
		VPBROADCASTD(at(a.get("t"), pixel, 4), passed)
		VPCMPGTD(passed, v, passed)
		VPCMPGTD(v, higher, higher)
		VPANDN(passed, higher, passed)
		VMOVMSKPS(passed, bits)
		NOTL(bits)
		TESTL(U32(0b111), bits)
		JNE(LabelRef("doubt"))

		Label("centre")
		IMULQ(a.field("placeSkip"), y)
		ADDQ(a.field("place"), y)
		ADDQ(pixel, y)
		MOVL(y.As32(), Mem{Base: out})
		ADDQ(a.field("step"), out)
		INCW(at(a.get("newHits"), pixel, 2))
		INCQ(n)
		CMPQ(a.length("totals"), U8(0))
		JNE(LabelRef("total"))
		Label("next")
	})
	Store(n, Return("centres"))
	VZEROUPPER()
	RET()

	Label("total")
	total := w.total(least)
	MOVL(total, at(a.get("totals"), n, 4).Offset(-4))
	JMP(LabelRef("next"))

	Label("doubt")
	// An ignored pixel's 0 could be the peak only of a window that is not lit, so it plays no part.
	v := GP32()
	VPEXTRD(U8(1), w[1], v)
	peak := w.reduce(larger)
	CMPL(peak, at(a.get("t"), pixel, 4))
	JGT(LabelRef("lit"))
	total = w.total(least)
	CMPL(total, at(a.get("u"), pixel, 4))
	JLE(LabelRef("unlit"))
	Label("lit")
	CMPL(v, peak)
	JEQ(LabelRef("centre"))
	JMP(LabelRef("unmark"))

	Label("unlit")
	lowest := GP32()
	MOVL(at(a.get("t"), pixel, 4), lowest)
	NEGL(lowest)
	CMPL(v, lowest)
	JLT(LabelRef("unmark"))
	block := GP64()
	MOVQ(y, block)
	IMULQ(stride, block)
	NEGQ(block)
	ADDQ(pixel, block) // x
	SHRQ(U8(5), block)
	IMULQ(a.field("rows"), block)
	ADDQ(y, block)
	IMUL3Q(U32(cutBytes), block, block)
	ADDQ(a.field("cuts"), block)
	MOVQ(pixel, y)
	ANDQ(U8(blockPixels-1), y) // its lane
	SARL(U8(8), v)
	ADDW(v.As16(), at(block, y, 2).Offset(sumField))
	DECW(at(block, y, 2).Offset(countField))

	Label("unmark")
	MOVQ(pixel, y)
	SHRQ(U8(5), y)
	marks, bits := a.from("marks", y, 4), GP32()
	MOVL(Mem{Base: marks}, bits)
	BTRL(pixel.As32(), bits)
	MOVL(bits, Mem{Base: marks})
	JMP(LabelRef("next"))
}
