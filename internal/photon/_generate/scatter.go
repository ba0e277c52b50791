package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// A list is the argument l of a routine.
type list struct{ base, n, elements, records Register }

func listArgument() list {
	l := Load(Param("l"), GP64())
	return list{l, get(field(l, "list_n")), get(field(l, "list_elements")), get(field(l, "list_records"))}
}

func pick() {
	TEXT("pickAVX2", NOSPLIT, "func(l, entries *struct{}, firstRecord int32, own struct{ from, to int32 })")
	l, entries := listArgument(), Load(Param("entries"), GP64())
	from, to := splatArgument(Param("own").Field("from")), splatArgument(Param("own").Field("to"))
	first, hash, step := splatArgument(Param("firstRecord")), splatBits(runHash), splatInt(lanes)
	i, n, orders := get(U32(0)), l.n, GP64()
	LEAQ(NewDataAddr(Symbol{Name: "·setBits"}, 0), orders)

	Label("vector")
	element := do(load, Mem{Base: entries, Index: i, Scale: 4})
	hashed := do(VPSRLD, U8(32-hashBits), do(VPMULLD, hash, do(VPSRLD, U8(runBits), element)))
	// Only the signs count, so a negative entry masks itself out.
	own := do(andNot, do(VPCMPGTD, hashed, to), do(or, element, do(VPCMPGTD, hashed, from)))
	mask := GP64()
	VMOVMSKPS(own, mask.As32())
	order := do(VPMOVZXBD, Mem{Base: orders, Index: mask, Scale: lanes})
	VMOVDQU(do(VPERMD, element, order), Mem{Base: l.elements, Index: n, Scale: 4})
	VMOVDQU(do(VPADDD, first, order), Mem{Base: l.records, Index: n, Scale: 4})
	POPCNTL(mask.As32(), mask.As32())
	ADDQ(mask, n)
	VPADDD(step, first, first)
	ADDQ(U8(lanes), i)
	CMPQ(i, U32(planeBytes/4))
	JLT(LabelRef("vector"))

	MOVQ(n, field(l.base, "list_n"))
	VZEROUPPER()
	RET()
}

// each runs body for each entry. Its argument reads one of the list's arrays, that many entries further on.
func (l list) each(body func(entry func(array Register, ahead int) GPVirtual)) {
	i := get(U32(0))
	TESTQ(l.n, l.n)
	JZ(LabelRef("done"))
	Label("entry")
	body(func(array Register, ahead int) GPVirtual {
		return get32(Mem{Base: array, Index: i, Scale: 4, Disp: 4 * ahead})
	})
	INCQ(i)
	CMPQ(i, l.n)
	JLT(LabelRef("entry"))
	Label("done")
}

func increment() {
	TEXT("incrementAVX2", NOSPLIT, "func(low []uint8, l *struct{}) (wrapped int)")
	low, l, wrapped := Load(Param("low").Base(), GP64()), listArgument(), get(U32(0))
	l.each(func(entry func(Register, int) GPVirtual) {
		PREFETCHT0(Mem{Base: low, Index: entry(l.elements, lookAhead), Scale: 1})
		element := entry(l.elements, 0)
		ADDB(U8(1), Mem{Base: low, Index: element, Scale: 1})
		JCC(LabelRef("added"))
		MOVL(element.As32(), Mem{Base: l.elements, Index: wrapped, Scale: 4})
		INCQ(wrapped)
		Label("added")
	})
	Store(wrapped, ReturnIndex(0))
	RET()
}

// addMoments arranges the ten numbers as in PixelMoments. It loads the last row from one value early, so as not to
// read beyond the record.
func addMoments(t valueType) {
	const momentBytes = 10 * 8
	TEXT("addMoments"+t.name+"AVX2", NOSPLIT,
		"func(moments []struct{}, l *struct{}, cores []byte, recordSize, rowBytes int)")
	moments, l := Load(Param("moments").Base(), GP64()), listArgument()
	cores, recordSize := Load(Param("cores").Base(), GP64()), Load(Param("recordSize"), GP64())
	rowBytes := Load(Param("rowBytes"), GP64())
	one, scale, least, most := splatInt(1), splatFloat(momentScale), splatFloat(-momentLimit), splatFloat(momentLimit)
	scaled := func(a Register) VecVirtual {
		limited := do(VMINPS, most, do(VMAXPS, least, do(VMULPS, scale, a)))
		return do(and, do(VCMPPS, ordered, a, a), do(VCVTTPS2DQ, limited))
	}
	sumsOf := func(pixel GPVirtual) Mem {
		IMUL3Q(U8(momentBytes), pixel, pixel)
		return Mem{Base: moments, Index: pixel, Scale: 1}
	}
	coreOf := func(record GPVirtual) Mem {
		IMULQ(recordSize, record)
		ADDQ(cores, record)
		return Mem{Base: record}
	}
	l.each(func(entry func(Register, int) GPVirtual) {
		later := sumsOf(entry(l.elements, lookAhead))
		PREFETCHT0(later)
		PREFETCHT0(later.Offset(momentBytes - 1))
		PREFETCHT0(coreOf(entry(l.records, lookAhead)).Idx(rowBytes, 1))

		core := coreOf(entry(l.records, 0))
		third := core.Idx(rowBytes, 2).Offset(-t.bytes)
		upper, lower := scaled(t.load(core, core.Idx(rowBytes, 1))), scaled(t.load(third, third))
		second := XMM()
		VEXTRACTI128(U8(1), upper, second)
		parts := [3]VecVirtual{
			half(blend, U8(1), one.AsX(), half(bytesUp, U8(4), upper.AsX())), // the count, and the first row
			half(blend, U8(8), half(bytesUp, U8(8), lower.AsX()), second),    // the second, and one of the third
			half(bytesDown, U8(8), lower.AsX()),
		}
		sums := sumsOf(entry(l.elements, 0))
		for i, part := range parts[:2] {
			VMOVDQU(do(VPADDQ, sums.Offset(32*i), do(VPMOVSXDQ, part)), sums.Offset(32*i))
		}
		VMOVDQU(half(VPADDQ, sums.Offset(64), half(VPMOVSXDQ, parts[2])), sums.Offset(64))
	})
	VZEROUPPER()
	RET()
}
