package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func pick() {
	TEXT("pickAVX2", NOSPLIT, "func(p, entries *struct{}, firstRecord int32, own struct{ from, to int32 })")
	p, entries := Load(Param("p"), GP64()), Load(Param("entries"), GP64())
	from, to := splatArgument(Param("own").Field("from")), splatArgument(Param("own").Field("to"))
	first, hash, step := splatArgument(Param("firstRecord")), splatBits(runHash), splatInt(lanes)
	i, n, orders := get(U32(0)), get(field(p, "picked_n")), GP64()
	LEAQ(NewDataAddr(Symbol{Name: "·setBits"}, 0), orders)

	Label("vector")
	element := do(load, Mem{Base: entries, Index: i, Scale: 4})
	hashed := do(VPSRLD, U8(32-hashBits), do(VPMULLD, hash, do(VPSRLD, U8(runBits), element)))
	// Only the signs count, so a negative entry masks itself out.
	own := do(andNot, do(VPCMPGTD, hashed, to), do(or, element, do(VPCMPGTD, hashed, from)))
	mask := GP64()
	VMOVMSKPS(own, mask.As32())
	order := do(VPMOVZXBD, Mem{Base: orders, Index: mask, Scale: lanes})
	VMOVDQU(do(VPERMD, element, order), field(p, "picked_element").Idx(n, 4))
	VMOVDQU(do(VPADDD, first, order), field(p, "picked_record").Idx(n, 4))
	POPCNTL(mask.As32(), mask.As32())
	ADDQ(mask, n)
	VPADDD(step, first, first)
	ADDQ(U8(lanes), i)
	CMPQ(i, U32(planeBytes/4))
	JLT(LabelRef("vector"))

	MOVQ(n, field(p, "picked_n"))
	VZEROUPPER()
	RET()
}

// eachPicked runs body for each entry. Its argument reads an array of p, that many entries further on.
func eachPicked(p Register, body func(entry func(array string, ahead int) GPVirtual)) {
	i, n := GP64(), get(field(p, "picked_n"))
	XORQ(i, i)
	TESTQ(n, n)
	JZ(LabelRef("done"))
	Label("entry")
	body(func(array string, ahead int) GPVirtual {
		return get32(field(p, "picked_"+array).Offset(4*ahead).Idx(i, 4))
	})
	INCQ(i)
	CMPQ(i, n)
	JLT(LabelRef("entry"))
	Label("done")
}

func increment() {
	TEXT("incrementAVX2", NOSPLIT, "func(low []uint8, p *struct{}) (wrapped int)")
	low, p, wrapped := Load(Param("low").Base(), GP64()), Load(Param("p"), GP64()), GP64()
	XORQ(wrapped, wrapped)
	eachPicked(p, func(entry func(string, int) GPVirtual) {
		PREFETCHT0(Mem{Base: low, Index: entry("element", lookAhead), Scale: 1})
		element := entry("element", 0)
		ADDB(U8(1), Mem{Base: low, Index: element, Scale: 1})
		JCC(LabelRef("added"))
		MOVL(element.As32(), field(p, "picked_wrapped").Idx(wrapped, 4))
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
		"func(moments []struct{}, p *struct{}, cores []byte, recordSize, rowBytes int)")
	moments, p := Load(Param("moments").Base(), GP64()), Load(Param("p"), GP64())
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
	eachPicked(p, func(entry func(string, int) GPVirtual) {
		later := sumsOf(entry("element", lookAhead))
		PREFETCHT0(later)
		PREFETCHT0(later.Offset(momentBytes - 1))
		PREFETCHT0(coreOf(entry("record", lookAhead)).Idx(rowBytes, 1))

		core := coreOf(entry("record", 0))
		third := core.Idx(rowBytes, 2).Offset(-t.bytes)
		upper, lower := scaled(t.load(core, core.Idx(rowBytes, 1))), scaled(t.load(third, third))
		second := XMM()
		VEXTRACTI128(U8(1), upper, second)
		parts := [3]VecVirtual{
			half(blend, U8(1), one.AsX(), half(bytesUp, U8(4), upper.AsX())), // the count, and the first row
			half(blend, U8(8), half(bytesUp, U8(8), lower.AsX()), second),    // the second, and one of the third
			half(bytesDown, U8(8), lower.AsX()),
		}
		sums := sumsOf(entry("element", 0))
		for i, part := range parts[:2] {
			VMOVDQU(do(VPADDQ, sums.Offset(32*i), do(VPMOVSXDQ, part)), sums.Offset(32*i))
		}
		VMOVDQU(half(VPADDQ, sums.Offset(64), half(VPMOVSXDQ, parts[2])), sums.Offset(64))
	})
	VZEROUPPER()
	RET()
}
