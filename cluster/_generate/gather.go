package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// list writes 4 positions for a word whether or not it has as many, so that its branch is seldom taken.
func list() {
	TEXT("listAVX2", NOSPLIT, "func(dst []uint32, words []uint64) (n int)")
	dst, words := Load(Param("dst").Base(), GP64()), Load(Param("words").Base(), GP64())
	count, i, n, first := Load(Param("words").Len(), GP64()), zero(), zero(), zero()
	repeat("word", i, 1, count, func() {
		word, out, set := GP64(), GP64(), GP64()
		MOVQ(at(words, i, 8), word)
		LEAQ(at(dst, n, 4), out)
		POPCNTQ(word, set)
		ADDQ(set, n)
		Label("four")
		for k := range 4 {
			bit := GP64()
			TZCNTQ(word, bit)
			ADDL(first.As32(), bit.As32())
			MOVL(bit.As32(), Mem{Base: out, Disp: 4 * k})
			BLSRQ(word, word)
		}
		LEAQ(Mem{Base: out, Disp: 16}, out)
		JNE(LabelRef("four"))
		ADDQ(U8(64), first)
	})
	Store(n, Return("n"))
	RET()
}

// listCompressed is list with VBMI2, which picks the numbers of a word's set bits in one step.
func listCompressed() {
	numbers := GLOBL("bitNumbers", RODATA|NOPTR)
	for i := range 8 {
		DATA(8*i, U64(0x07060504_03020100+uint64(i)*0x08080808_08080808))
	}
	TEXT("listAVX512", NOSPLIT, "func(dst []uint32, words []uint64) (n int)")
	dst, words := Load(Param("dst").Base(), GP64()), Load(Param("words").Base(), GP64())
	count, i, n := Load(Param("words").Len(), GP64()), zero(), zero()
	all, picked, first, step := ZMM(), ZMM(), splat(0), splat(64)
	VMOVDQU64(numbers, all)
	repeat("word", i, 1, count, func() {
		mask, out, set := K(), GP64(), GP64()
		KMOVQ(at(words, i, 8), mask)
		POPCNTQ(at(words, i, 8), set)
		VPCOMPRESSB_Z(all, mask, picked)
		LEAQ(at(dst, n, 4), out)
		ADDQ(set, n)
		eight := func() {
			positions := YMM()
			VPMOVZXBD(picked.AsX(), positions)
			VMOVDQU(do(add, first, positions), Mem{Base: out})
			SUBQ(U8(lanes), set)
		}
		eight()
		JLE(LabelRef("next"))
		Label("more")
		VALIGNQ(U8(1), picked, picked, picked)
		ADDQ(U8(4*lanes), out)
		eight()
		JGT(LabelRef("more"))
		Label("next")
		add(step, first, first)
	})
	Store(n, Return("n"))
	VZEROUPPER()
	RET()
}

// A converter stores values in fixed point as a record's type.
type converter struct {
	dtype  string
	width  uint8
	factor VecVirtual
	reach  VecVirtual // the bits of all int16 magnitudes
}

func newConverter(dtype string) converter {
	c := converter{dtype: dtype, reach: splat(0)}
	switch dtype {
	case "Float32":
		c.width, c.factor = 4, splat(math.Float32bits(1.0/256))
	case "Float64":
		c.width, c.factor = 8, splatFloat64(1.0/256)
	case "Int32":
		c.width, c.factor = 4, splat(128)
	default:
		c.width, c.factor = 2, splat(128)
	}
	return c
}

func (c converter) store(v VecVirtual, out Mem) {
	high := XMM()
	switch c.dtype {
	case "Float32":
		VCVTDQ2PS(v, v)
		VMULPS(c.factor, v, v)
		VMOVDQU(v, out)
	case "Float64":
		VEXTRACTI128(U8(1), v, high)
		for i, half := range []Register{v.AsX(), high} {
			wide := YMM()
			VCVTDQ2PD(half, wide)
			VMULPD(c.factor, wide, wide)
			VMOVDQU(wide, out.Offset(32*i))
		}
	default:
		whole := YMM()
		VPABSD(v, whole)
		VPADDD(c.factor, whole, whole)
		VPSRLD(U8(8), whole, whole)
		VPSIGND(v, whole, v)
		if c.dtype == "Int32" {
			VMOVDQU(v, out)
			return
		}
		VPOR(whole, c.reach, c.reach)
		VEXTRACTI128(U8(1), v, high)
		VPACKSSDW(high, v.AsX(), high)
		VMOVDQU(high, out)
	}
}

// finish returns whether an int16 may have been saturated.
func (c converter) finish() {
	large := GP8L()
	VPTEST(splat(^uint32(math.MaxInt16)), c.reach)
	SETNE(large)
	Store(large, Return("large"))
	VZEROUPPER()
	RET()
}

// convert covers a window's 9 values with two vectors that overlap.
func convert(dtype string) {
	TEXT("convert"+dtype+"AVX2", NOSPLIT, "func(dst []byte, windows []int32, ahead int) (large bool)")
	out, in := Load(Param("dst").Base(), GP64()), Load(Param("windows").Base(), GP64())
	end, c := Load(Param("windows").Len(), GP64()), newConverter(dtype)
	LEAQ(at(in, end, 4), end)
	ahead, least := Load(Param("ahead"), GP64()), splat(leastValue)
	first := int(max(4, c.width))
	repeat("window", in, windowBytes, end, func() {
		PREFETCHT1(Mem{Base: in, Disp: 4096})
		PREFETCHT1(at(out, ahead, 1))
		place := GP64()
		MOVL(Mem{Base: in}, place.As32())
		MOVQ(place, Mem{Base: out}) // with the padding of a float64 record
		for i := range 2 {
			v := load(Mem{Base: in, Disp: 4 + 4*i})
			c.store(do(VPAND, v, do(greater, least, v)), Mem{Base: out, Disp: first + i*int(c.width)})
		}
		ADDQ(U8(first+9*int(c.width)), out)
	})
	c.finish()
}

// gather writes whole vectors, each over the excess of the one before.
func gather(dtype string) {
	TEXT("gather"+dtype+"AVX2", NOSPLIT, "func(a *struct{}) (large bool)")
	a := loadArgs("gatherArgs")
	none, c := splat(ignored), newConverter(dtype)
	width := c.width
	out, centres, size, stride, cols := a.get("dst"), a.get("centres"), a.get("size"), a.get("stride"), a.get("cols")
	ahead, i := a.from("raw", a.get("ahead"), 2), zero()
	repeat("centre", i, 1, a.length("centres"), func() {
		x, y, index := GP64(), GP64(), GP64()
		MOVL(at(centres, i, 4), x.As32())
		level := a.from("level", x, 4)
		MOVQ(x, y)
		IMULQ(a.field("inverse"), y)
		SHRQ(U8(40), y)
		MOVQ(y, index)
		IMULQ(stride, index)
		SUBQ(index, x)
		MOVQ(y, index)
		IMULQ(cols, index)
		ADDQ(x, index)
		raw := a.from("raw", index, 2)
		ADDQ(a.field("top"), y)
		SHLQ(U8(16), y)
		ORQ(y, x)
		MOVQ(x, Mem{Base: out}) // with the padding of a float64 record
		ADDQ(U8(max(4, width)), out)

		row := zero()
		repeat("row", row, 1, size, func() {
			PREFETCHT1(Mem{Base: ahead})
			ADDQ(a.field("pace"), ahead)
			PREFETCHT0(Mem{Base: out, Disp: 1024})
			c.store(values(Mem{Base: raw}, Mem{Base: level}, none), Mem{Base: out})
			CMPQ(size, U8(lanes))
			JLE(LabelRef("next"))
			rest := values(Mem{Base: raw, Disp: 2 * lanes}, Mem{Base: level, Disp: 4 * lanes}, none)
			c.store(rest, Mem{Base: out, Disp: int(width) * lanes})
			Label("next")
			LEAQ(at(raw, cols, 2), raw)
			LEAQ(at(level, stride, 4), level)
			LEAQ(at(out, size, width), out)
		})
	})
	c.finish()
}
