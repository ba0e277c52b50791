package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// Comparisons that are false for NaN.
const (
	less    = U8(0x11)
	atLeast = U8(0x1D)
)

// A binner emits the code for one frame of a strip. It gives the bins, and a bit for each value that is at least
// the axis' low end, and for each that is below its high end. NaN has neither.
type binner func(samples Mem) (bins VecVirtual, fromLo, toHi GPVirtual)

func list(kind string) {
	TEXT("list"+kind+"AVX2", NOSPLIT, "func(a *struct{}) (n int)")
	a := fields("listArgs", Load(Param("a"), GP64()))
	bin, finish := binner(nil), func() {}
	switch kind {
	case "Float64":
		bin = binFloat64(a)
	case "Float32":
		bin = binFloat32(a, func(samples Mem) VecVirtual { return do(load, samples) })
	default:
		var values func(Mem) VecVirtual
		values, finish = lessPedestal(a, kind == "Tracked")
		bin = binFloat32(a, values)
	}
	samples, frames, offsets, n, live, table := get(a("samples")), get(a("frames")), get(a("offsets")), get(U32(0)), GP64(), GP64()
	MOVBQZX(a("live"), live)
	LEAQ(NewDataAddr(Symbol{Name: "·setBits"}, 0), table)
	first, last, top := do(load, a("first")), get(a("bins")), XMM()
	DECQ(last)
	VMOVQ(last, top)
	lastBin, out := do(VPBROADCASTD, top), Mem{Base: offsets, Index: n, Scale: 4}
	below, above, nan := get(U32(0)), get(U32(0)), get(U32(0))

	Label("frame")
	bins, fromLo, toHi := bin(Mem{Base: samples})
	counters, inside := do(VPADDD, first, do(VPMINSD, lastBin, bins)), get(fromLo)
	ANDQ(toHi, inside)
	ANDQ(live, inside)
	VMOVDQU(do(VPERMD, counters, do(VPMOVZXBD, Mem{Base: table, Index: inside, Scale: 8})), out)
	tally := func(bits, total GPVirtual) {
		POPCNTQ(bits, bits)
		ADDQ(bits, total)
	}
	if kind == "Float32" || kind == "Float64" {
		neither := get(fromLo)
		ORQ(toHi, neither)
		NOTQ(neither)
		ANDQ(live, neither)
		tally(neither, nan)
	}
	ANDQ(live, toHi)
	XORQ(inside, toHi)
	tally(toHi, below)
	tally(inside, n)
	ADDQ(U32(tileStride), samples)
	DECQ(frames)
	JNE(LabelRef("frame"))

	finish()
	// What is left of the live samples is above the range.
	POPCNTQ(live, above)
	IMULQ(a("frames"), above)
	for _, other := range []Register{n, below, nan} {
		SUBQ(other, above)
	}
	for i, total := range []Register{below, above, nan} {
		ADDQ(total, a("outside").Offset(8*i))
	}
	Store(n, Return("n"))
	VZEROUPPER()
	RET()
}

// lessPedestal gives the values of uint16 samples. If they are tracked, finish stores the sums of the quiet ones.
func lessPedestal(a func(string) Mem, tracked bool) (values func(Mem) VecVirtual, finish func()) {
	p := fields("stripPedestal", get(a("pedestal")))
	level, unit := do(load, p("level")), XMM()
	VMOVQ(get(U32(math.Float32bits(1.0/256))), unit)
	step := do(VPBROADCASTD, unit)
	var cut, quiet, sum VecVirtual
	if tracked {
		// Every sample is taken for quiet at first, and each loud one takes 1 away.
		cut, sum, quiet = do(load, p("cut")), do(load, p("sum")), do(VPADDD, p("quiet"), do(VPBROADCASTD, a("frames")))
	}
	values = func(samples Mem) VecVirtual {
		raw := do(VPMOVZXWD, samples)
		v := do(VPSUBD, level, do(VPSLLD, U8(8), raw))
		if tracked {
			loud := do(VPCMPGTD, cut, do(VPABSD, v))
			VPADDD(loud, quiet, quiet)
			VPADDD(do(andNot, raw, loud), sum, sum)
		}
		return do(VMULPS, step, do(VCVTDQ2PS, v))
	}
	return values, func() {
		if tracked {
			p := fields("stripPedestal", get(a("pedestal")))
			VMOVDQU(quiet, p("quiet"))
			VMOVDQU(sum, p("sum"))
		}
	}
}

func binFloat32(a func(string) Mem, values func(Mem) VecVirtual) binner {
	splat := func(name string) VecVirtual {
		v := XMM()
		VCVTPD2PSY(do(VBROADCASTSD, a(name)), v)
		return do(VBROADCASTSS, v)
	}
	lo, hi, factor := splat("lo"), splat("hi"), splat("factor")
	return func(samples Mem) (VecVirtual, GPVirtual, GPVirtual) {
		x, fromLo, toHi := values(samples), GP64(), GP64()
		VMOVMSKPS(do(VCMPPS, atLeast, lo, x), fromLo.As32())
		VMOVMSKPS(do(VCMPPS, less, hi, x), toHi.As32())
		return do(VCVTTPS2DQ, do(VMULPS, factor, do(VSUBPS, lo, x))), fromLo, toHi
	}
}

func binFloat64(a func(string) Mem) binner {
	lo, hi, factor := do(VBROADCASTSD, a("lo")), do(VBROADCASTSD, a("hi")), do(VBROADCASTSD, a("factor"))
	return func(samples Mem) (VecVirtual, GPVirtual, GPVirtual) {
		left, right := do(load, samples), do(load, samples.Offset(32))
		compare := func(how U8, end VecVirtual) GPVirtual {
			low, high := GP64(), GP64()
			VMOVMSKPD(do(VCMPPD, how, end, left), low.As32())
			VMOVMSKPD(do(VCMPPD, how, end, right), high.As32())
			SHLQ(U8(4), high)
			ORQ(high, low)
			return low
		}
		bins, high := YMM(), XMM()
		VCVTTPD2DQY(do(VMULPD, factor, do(VSUBPD, lo, left)), bins.AsX())
		VCVTTPD2DQY(do(VMULPD, factor, do(VSUBPD, lo, right)), high)
		VINSERTI128(U8(1), high, bins, bins)
		return bins, compare(atLeast, lo), compare(less, hi)
	}
}
