package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func count() {
	TEXT("countAVX2", NOSPLIT, "func(plane *struct{}, value int32) uint64")
	plane, value, n := Load(Param("plane"), GP64()), splatArgument(Param("value")), splatInt(0)
	for at := 0; at < planeBytes; at += 4 * lanes {
		VPSUBD(do(VPCMPEQD, Mem{Base: plane, Disp: at}, value), n, n)
	}
	sum := XMM()
	VEXTRACTI128(U8(1), n, sum)
	VPADDD(n.AsX(), sum, sum)
	VPHADDD(sum, sum, sum)
	VPHADDD(sum, sum, sum)
	total := GP64()
	VMOVD(sum, total.As32())
	Store(total, ReturnIndex(0))
	VZEROUPPER()
	RET()
}

// slots chooses among float64 numbers, so that one conversion gives the result.
func slots() {
	TEXT("slotsAVX2", NOSPLIT, "func(b, bins *struct{})")
	b, bins := blockArgument(), Load(Param("bins"), GP64())
	number := func(name string) VecVirtual { return do(VBROADCASTSD, field(bins, "binning_"+name)) }
	lo, hi, scale := number("lo"), number("hi"), number("scale")
	after := func(n int32) VecVirtual { return do(VPADDD, splatInt(n), splat(field(bins, "binning_bins"))) }
	asFloat := func(v VecVirtual) VecVirtual { return do(VCVTDQ2PD, v.AsX()) }
	last, below, above, removed := asFloat(after(-1)), asFloat(after(0)), asFloat(after(1)), after(2)
	four := func(first int) VecVirtual {
		x := do(VCVTPS2PD, b.plane("energy").Offset(4*first))
		slot := do(VMINPD, last, do(VMULPD, scale, do(VSUBPD, lo, x)))
		slot = choose(do(VCMPPD, less, lo, x), below, slot)
		slot = choose(do(VCMPPD, notLess, hi, x), above, slot)
		return half(VCVTTPD2DQY, slot)
	}
	b.each(4*lanes, func() {
		slot := do(insertHigh, four(4), four(0).AsY())
		VMOVDQU(choose(do(load, b.plane("fate")), removed, slot), b.plane("slot"))
	})
}

func windows() {
	TEXT("windowsAVX2", NOSPLIT, "func(b *struct{})")
	b := blockArgument()
	ranges, n := get(b.setting("ranges")), get(b.setting("ranges").Offset(8))
	none := splatInt(outsideWindows)
	b.each(4*lanes, func() {
		fate := do(load, b.plane("fate"))
		TESTQ(n, n)
		JZ(LabelRef("list"))
		energy, window, number, i := do(load, b.plane("energy")), do(load, none), do(load, none), GP64()
		XORQ(i, i)
		Label("window")
		VPSUBD(none, number, number)
		ends := Mem{Base: ranges, Index: i, Scale: 8}
		inside := do(and, do(VCMPPS, greaterEqual, splat(ends), energy), do(VCMPPS, less, splat(ends.Offset(4)), energy))
		VBLENDVPS(inside, number, window, window)
		INCQ(i)
		CMPQ(i, n)
		JLT(LabelRef("window"))
		VBLENDVPS(fate, fate, window, fate)
		VMOVDQU(fate, b.plane("fate"))
		Label("list")
		VMOVDQU(do(or, b.plane("pixel"), do(VPSRAD, U8(31), fate)), b.plane("hit"))
	})
}
