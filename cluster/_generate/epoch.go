package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

func drain() {
	TEXT("drainAVX2", NOSPLIT, "func(a *struct{})")
	a := loadArgs("epochArgs")
	level, packed, count, sum, quiet := a.get("level"), a.get("packed"), a.get("count"), a.get("sum"), a.get("quiet")
	none, low, nothing, i := splat(ignored), splat(0xFF), splat(0), zero()
	repeat("pixels", i, lanes, a.length("level"), func() {
		p := do(VPANDN, at(packed, i, 4), do(equal, at(level, i, 4), none))
		VMOVDQU(nothing, at(packed, i, 4))
		k := do(VPAND, low, p)
		VPSRLD(U8(8), p, p)
		VMOVDQU(do(add, at(count, i, 4), k), at(count, i, 4))
		VMOVDQU(do(add, at(sum, i, 4), p), at(sum, i, 4))
		addWide(k, at(quiet, i, 8), false)
	})
	VZEROUPPER()
	RET()
}

var plus, minus, times, over = three(VADDPD), three(VSUBPD), three(VMULPD), three(VDIVPD)

// storeUnlessIgnored stores 4 floats, truncated, or other where the level is the one in none.
func storeUnlessIgnored(v, other, none VecVirtual, level, dst Mem) {
	whole, masked := XMM(), XMM()
	VCVTTPD2DQY(v, whole)
	VPCMPEQD(level, none.AsX(), masked)
	VPBLENDVB(masked, other.AsX(), whole, whole)
	VMOVDQU(whole, dst)
}

// splatInt returns an int field that fits 32 bits as 4 floats.
func (a args) splatInt(name string) VecVirtual {
	v := YMM()
	VPBROADCASTD(a.field(name), v)
	VCVTDQ2PD(v.AsX(), v)
	return v
}

// fold takes s1 and s2 from the raw sums in floating point, which is exact for whole numbers of their size.
func fold(noise bool) {
	TEXT(map[bool]string{false: "foldAVX2", true: "foldNoiseAVX2"}[noise], NOSPLIT, "func(a *struct{})")
	a := loadArgs("epochArgs")
	level, next, counts, sums, means := a.get("level"), a.get("next"), a.get("count"), a.get("sum"), a.get("mean")
	none, nothing, half, scale, n := splat(ignored), splat(0), splatFloat64(0.5), splatFloat64(256), a.splatInt("window")
	var magic VecVirtual // with an integer in its mantissa, it is greater by that integer
	if noise {
		magic = splatFloat64(1 << 52)
	}
	nearest := func(x Register) VecVirtual {
		v := do(plus, half, x)
		VROUNDPD(U8(9), v, v) // down
		return v
	}
	take := func(m Mem) VecVirtual {
		v := YMM()
		VCVTDQ2PD(m, v)
		VMOVDQU(nothing.AsX(), m)
		return v
	}
	i := zero()
	repeat("pixels", i, lanes/2, a.length("level"), func() {
		mean, k, sum := load(at(means, i, 8)), take(at(counts, i, 4)), take(at(sums, i, 4))
		base := nearest(mean)
		f, s1 := do(minus, base, mean), do(minus, do(times, k, base), sum)
		d1 := do(minus, do(times, k, f), s1)
		step := do(over, n, d1)
		mean = do(plus, step, mean)
		VMOVDQU(mean, at(means, i, 8))
		storeUnlessIgnored(nearest(do(times, scale, mean)), none, none, at(level, i, 4), at(next, i, 4))
		if !noise {
			return
		}
		squares, variances := at(a.get("squares"), i, 8), at(a.get("variance"), i, 8)
		s2 := do(VPANDN, squares, do(three(VPCMPEQQ), nothing, k))
		VMOVDQU(nothing, squares)
		s2 = do(minus, do(times, base, do(plus, s1, sum)), do(minus, magic, do(VPOR, magic, s2)))
		d2, variance := do(minus, do(times, f, do(plus, d1, s1)), s2), load(variances)
		variance = do(plus, do(over, n, do(minus, do(times, k, variance), d2)), variance)
		VMOVDQU(do(three(VMAXPD), nothing, do(minus, do(times, step, step), variance)), variances)
	})
	VZEROUPPER()
	RET()
}

func cuts() {
	TEXT("cutsAVX2", NOSPLIT, "func(a *struct{})")
	a := loadArgs("epochArgs")
	level, variances, ts, us := a.get("level"), a.get("variance"), a.get("t"), a.get("u")
	none, never, most := splat(ignored), splat(math.MaxInt32), splatFloat64(math.MaxInt32)
	scale, size, nSigma, i := splatFloat64(256), a.splatInt("size"), YMM(), zero()
	VBROADCASTSD(a.field("nSigma"), nSigma)
	repeat("pixels", i, lanes/2, a.length("level"), func() {
		noise := YMM()
		VSQRTPD(at(variances, i, 8), noise)
		cut := do(times, scale, do(times, nSigma, noise))
		storeUnlessIgnored(do(three(VMINPD), most, cut), never, none, at(level, i, 4), at(ts, i, 4))
		storeUnlessIgnored(do(three(VMINPD), most, do(times, size, cut)), never, none, at(level, i, 4), at(us, i, 4))
	})
	VZEROUPPER()
	RET()
}
