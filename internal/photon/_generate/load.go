package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// A valueType is a type that a record's values can have.
type valueType struct {
	name  string
	bytes int
}

// load converts the four values at low to the lower half of a vector of float32, and those at high to the upper.
func (t valueType) load(low, high Mem) VecVirtual {
	switch t.name {
	case "Int16":
		both := XMM()
		VMOVQ(low, both)
		VMOVHPS(high, both, both)
		return do(VCVTDQ2PS, do(VPMOVSXWD, both))
	case "Int32":
		return do(VCVTDQ2PS, join(low, high))
	case "Float32":
		return join(low, high)
	}
	return do(insertHigh, half(VCVTPD2PSY, high), half(VCVTPD2PSY, low).AsY())
}

func join(low, high Mem) VecVirtual { return do(insertHigh, high, half(load, low).AsY()) }

// records walks through the records of a block, eight at a time.
type records struct{ first, fifth, size, threeSizes GPVirtual }

func newRecords(b block, offset Op) records {
	r := records{get(b.field("records")), GP64(), get(b.setting("recordSize")), GP64()}
	ADDQ(offset, r.first)
	LEAQ(Mem{Base: r.first, Index: r.size, Scale: 4}, r.fifth)
	LEAQ(Mem{Base: r.size, Index: r.size, Scale: 2}, r.threeSizes)
	return r
}

func (r records) at(lane int) Mem {
	m := Mem{Base: r.first}
	if lane >= 4 {
		m.Base = r.fifth
	}
	return []Mem{m, m.Idx(r.size, 1), m.Idx(r.size, 2), m.Idx(r.threeSizes, 1)}[lane%4]
}

func (r records) advance() {
	LEAQ(Mem{Base: r.first, Index: r.size, Scale: lanes}, r.first)
	LEAQ(Mem{Base: r.fifth, Index: r.size, Scale: lanes}, r.fifth)
}

func centres() {
	TEXT("centresAVX2", NOSPLIT, "func(b *struct{})")
	b := blockArgument()
	r := newRecords(b, U8(0))
	rows, cols, low16 := splat(b.setting("rows")), splat(b.setting("cols")), splatInt(0xffff)
	pitch, cornerMask := splat(b.setting("factorPitch")), splat(b.setting("cornerMask"))
	roi := func(i int) VecVirtual { return splat(b.setting("roi").Offset(4 * i)) }
	strays, outside := splatInt(stray), splatInt(outsideROI)
	b.each(4*lanes, func() {
		xy := gather(r.at)
		r.advance()
		x, y := do(and, low16, xy), do(VPSRLD, U8(16), xy)
		onSensor := do(and, do(VPCMPGTD, x, cols), do(VPCMPGTD, y, rows))
		beforeEnd := do(and, do(VPCMPGTD, x, roi(2)), do(VPCMPGTD, y, roi(3)))
		inROI := do(andNot, beforeEnd, do(or, do(VPCMPGTD, x, roi(0)), do(VPCMPGTD, y, roi(1))))
		VMOVDQU(choose(onSensor, do(andNot, outside, inROI), strays), b.plane("fate"))
		x, y = do(and, onSensor, x), do(and, onSensor, y)
		VMOVDQU(x, b.plane("x"))
		VMOVDQU(y, b.plane("y"))
		VMOVDQU(do(VPADDD, x, do(VPMULLD, cols, y)), b.plane("pixel"))
		VMOVDQU(do(and, cornerMask, do(VPADDD, x, do(VPMULLD, pitch, y))), b.plane("corner"))
	})
}

// columns multiplies while a vector still holds two clusters' rows, so that the factors need no transposing.
func columns(t valueType) {
	TEXT("columns"+t.name+"AVX2", NOSPLIT, "func(b, planes *struct{}, valueOffset, factorOffset int)")
	b, planes := blockArgument(), Load(Param("planes"), GP64())
	r, factor := newRecords(b, Load(Param("valueOffset"), GP64())), get(b.setting("factor"))
	LEAQ(Mem{Base: factor, Index: Load(Param("factorOffset"), GP64()), Scale: 4}, factor)
	factors := func(lane int) Mem {
		return Mem{Base: factor, Index: get32(b.plane("corner").Offset(4 * lane)), Scale: 4}
	}
	b.each(4*lanes, func() {
		var v [4]VecVirtual
		for i := range v {
			v[i] = do(VMULPS, join(factors(i), factors(i+4)), t.load(r.at(i), r.at(i+4)))
		}
		r.advance()
		for i, interleave := range []func(...Op){VUNPCKLPS, VUNPCKHPS} {
			first, last := do(interleave, v[1], v[0]), do(interleave, v[3], v[2])
			plane := Mem{Base: planes, Index: b.at, Scale: 1, Disp: 2 * i * planeBytes}
			VMOVDQU(do(VUNPCKLPD, last, first), plane)
			VMOVDQU(do(VUNPCKHPD, last, first), plane.Offset(planeBytes))
		}
	})
}

// energies takes several vectors at a time, since each addition waits for the one before it.
func energies() {
	const vectors = 4
	TEXT("energiesAVX2", NOSPLIT, "func(b *struct{}, size int)")
	b, size := blockArgument(), Load(Param("size"), GP64())
	zero := splatInt(0)
	b.each(4*lanes*vectors, func() {
		var total, row [vectors]VecVirtual
		for i := range total {
			total[i] = do(load, zero)
		}
		start, rowsLeft := GP64(), get(size)
		LEAQ(b.plane("values").Offset(planeBytes), start)
		Label("row")
		value, colsLeft := get(start), get(size)
		for i := range row {
			row[i] = do(load, Mem{Base: value, Disp: 4 * lanes * i})
		}
		DECQ(colsLeft)
		Label("column")
		ADDQ(U32(planeBytes), value)
		for i := range row {
			VADDPS(Mem{Base: value, Disp: 4 * lanes * i}, row[i], row[i])
		}
		DECQ(colsLeft)
		JNZ(LabelRef("column"))
		for i := range total {
			VADDPS(row[i], total[i], total[i])
		}
		ADDQ(U32(rowPlanes*planeBytes), start)
		DECQ(rowsLeft)
		JNZ(LabelRef("row"))
		for i := range total {
			VMOVDQU(total[i], b.plane("energy").Offset(4*lanes*i))
		}
	})
}
