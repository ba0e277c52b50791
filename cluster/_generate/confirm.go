package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// windowBytes is the size of a centre's place and its 9 values.
const windowBytes = 40

// reduceWindow combines the first three lanes of three rows.
func reduceWindow(combine func(a, b, dst Op), rows []VecVirtual) GPVirtual {
	columns, second, third, result := XMM(), XMM(), XMM(), GP32()
	combine(rows[0], rows[1], columns)
	combine(rows[2], columns, columns)
	VPSHUFD(U8(1), columns, second)
	VPSHUFD(U8(2), columns, third)
	combine(second, columns, columns)
	combine(third, columns, columns)
	VMOVD(columns, result)
	return result
}

// confirm writes each window before it knows that it has a centre. If it has none, the next takes its place.
func confirm() {
	TEXT("confirmAVX2", NOSPLIT, "func(a *struct{}) (centres int)")
	a := loadArgs("narrowArgs")
	cols, stride, out, none := a.get("cols"), a.get("stride"), a.get("windows"), splat(ignored).AsX()
	i, n := zero(), zero()
	pixel, x, y := GP64(), GP64(), GP64()
	var peak, total, v GPVirtual
	repeat("candidate", i, 1, a.length("listed"), func() {
		MOVL(at(a.get("listed"), i, 4), pixel.As32())
		MOVQ(pixel, y)
		IMULQ(a.field("inverse"), y)
		SHRQ(U8(40), y)
		index := GP64()
		MOVQ(y, index)
		IMULQ(stride, index)
		MOVQ(pixel, x)
		SUBQ(index, x)
		MOVQ(y, index)
		IMULQ(cols, index)
		ADDQ(x, index)
		raw, level := a.from("raw", index, 2), a.from("level", pixel, 4)

		var rows []VecVirtual
		for row := range 3 {
			words, levels := Mem{Base: raw}, Mem{Base: level}
			if row > 0 {
				words, levels = at(raw, cols, uint8(2*row)), at(level, stride, uint8(4*row))
			}
			v, l := XMM(), XMM()
			VPMOVZXWD(words, v)
			VMOVDQU(levels, l)
			VPSLLD(U8(8), v, v)
			VPSUBD(l, v, v)
			VPCMPEQD(none, l, l)
			VPANDN(v, l, v)
			VMOVDQU(v, Mem{Base: out, Disp: 4 + 12*row})
			rows = append(rows, v)
		}
		peak, total, v = reduceWindow(larger, rows), reduceWindow(add, rows), GP32()
		VPEXTRD(U8(1), rows[1], v)

		CMPL(peak, at(a.get("t"), pixel, 4))
		JLE(LabelRef("low"))
		Label("lit")
		CMPL(v, peak)
		JNE(LabelRef("unmark"))
		ADDQ(a.field("top"), y)
		SHLL(U8(16), y.As32())
		ORL(x.As32(), y.As32())
		MOVL(y.As32(), Mem{Base: out})
		ADDQ(a.field("step"), out)
		INCQ(at(a.get("hits"), pixel, 8))
		MOVL(total, at(a.get("totals"), n, 4))
		INCQ(n)
		Label("next")
	})
	Store(n, Return("centres"))
	VZEROUPPER()
	RET()

	Label("low")
	CMPL(total, at(a.get("u"), pixel, 4))
	JGT(LabelRef("lit"))
	least := GP32()
	MOVL(at(a.get("t"), pixel, 4), least)
	NEGL(least)
	CMPL(v, least)
	JLT(LabelRef("unmark"))
	block := GP64()
	MOVQ(x, block)
	SHRQ(U8(5), block)
	IMULQ(a.field("rows"), block)
	ADDQ(y, block)
	IMUL3Q(U32(cutBytes), block, block)
	ADDQ(a.field("cuts"), block)
	ANDQ(U8(blockPixels-1), x)
	SARL(U8(8), v)
	ADDW(v.As16(), at(block, x, 2).Offset(sumField))
	DECW(at(block, x, 2).Offset(countField))

	Label("unmark")
	word := GP64()
	MOVQ(pixel, word)
	SHRQ(U8(5), word)
	marks, bits := a.from("marks", word, 4), GP32()
	MOVL(Mem{Base: marks}, bits)
	BTRL(pixel.As32(), bits)
	MOVL(bits, Mem{Base: marks})
	JMP(LabelRef("next"))
}
