// Command gen writes the AVX2 routines of package gains, whose cpu_amd64.go says what they compute.
package main

import (
	"fmt"
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// These repeat the layout of stageBlock.
const (
	block       = 16
	factorsAt   = 4 * block
	stageLength = 8 * block
)

// The predicates of VCMPPS and VCMPPD.
const (
	equal     = U8(0)
	unordered = U8(3)
)

// inOrder undoes the mixing of the 128-bit halves by a pack.
const inOrder = U8(0xD8)

type valueType struct {
	name string
	size int
}

func main() {
	for _, t := range []valueType{{"Int16", 2}, {"Int32", 4}, {"Float32", 4}} {
		convert("convertOne"+t.name, t, 1)
		convert("convertThree"+t.name, t, 3)
		add(t)
	}
	Generate()
}

// splat returns a vector whose 64-bit lanes all have these bits.
func splat(bits uint64) VecVirtual {
	scalar, vector := GP64(), YMM()
	MOVQ(U64(bits), scalar)
	VMOVQ(scalar, vector.AsX())
	VPBROADCASTQ(vector.AsX(), vector)
	return vector
}

func splatWord(word uint16) VecVirtual { return splat(uint64(word) * 0x0001_0001_0001_0001) }

func pointer(name string) Mem { return Mem{Base: Load(Param(name), GP64())} }

func convert(name string, t valueType, stages int) {
	TEXT(name, NOSPLIT, "func(dst, words, constants, usable, odd *byte, blocks, ahead int, top uint16) uint32")
	dst, words, constants := pointer("dst"), pointer("words"), pointer("constants")
	usable, odd := pointer("usable"), pointer("odd")
	blocks, ahead := Load(Param("blocks"), GP64()), Load(Param("ahead"), GP64())
	top := YMM()
	VMOVD(Load(Param("top"), GP32()), top.AsX())
	VPBROADCASTW(top.AsX(), top)
	lost, empty, afterSaturated := splatWord(0xFFFF), splatWord(0x4000), splatWord(0xC001)
	least := splat(0x8000_0000_8000_0000)
	if t.size == 2 {
		least = splatWord(math.MaxInt16 - 1)
	}
	anyOdd := GP32()
	XORL(anyOdd, anyOdd)

	Label("block")
	PREFETCHT1(words.Idx(ahead, 1))
	PREFETCHT1(dst.Idx(ahead, uint8(t.size/2)))
	all, unusual, test := YMM(), YMM(), YMM()
	VMOVDQU(words, all)
	VPCMPEQW(all, lost, unusual)
	VPCMPEQW(all, top, test)
	VPOR(test, unusual, unusual)
	if stages > 1 {
		VPCMPEQW(all, empty, test)
		VPOR(test, unusual, unusual)
		// As signed numbers, the words of code 2 and the saturated one are the lowest.
		VPCMPGTW(all, afterSaturated, test)
		VPOR(test, unusual, unusual)
	}

	var halves [2]VecVirtual
	for half := range halves {
		halves[half] = results(words.Offset(16*half), constants.Offset(32*half), stages)
	}
	VPOR(store(t, dst, halves, least), unusual, unusual)

	set, packed := GP32(), XMM()
	VEXTRACTI128(U8(1), unusual, packed)
	VPACKSSWB(packed, unusual.AsX(), packed)
	VPMOVMSKB(packed, set)
	ANDW(usable, set.As16())
	MOVW(set.As16(), odd)
	ORL(set, anyOdd)

	ADDQ(U8(block*t.size), dst.Base)
	ADDQ(U8(2*block), words.Base)
	ADDQ(U32(stages*stageLength), constants.Base)
	ADDQ(U8(2), usable.Base)
	ADDQ(U8(2), odd.Base)
	DECQ(blocks)
	JNZ(LabelRef("block"))
	VZEROUPPER()
	Store(anyOdd, ReturnIndex(0))
	RET()
}

// results returns those of 8 words, as floats.
func results(words, constants Mem, stages int) VecVirtual {
	x := YMM()
	VPMOVZXWD(words, x)
	if stages == 1 {
		VPSLLD(U8(15), x, x)
		VPSUBD(constants, x, x)
		VCVTDQ2PS(x, x)
		VMULPS(constants.Offset(factorsAt), x, x)
		return x
	}
	// The shifts leave each bit of the gain code as a sign, by which a blend chooses.
	high := YMM()
	VPSLLD(U8(16), x, high)
	VPSLLD(U8(17), x, x)
	choose := func(g0 Mem) VecVirtual {
		chosen := YMM()
		VMOVUPS(g0, chosen)
		VBLENDVPS(x, g0.Offset(stageLength), chosen, chosen)
		VBLENDVPS(high, g0.Offset(2*stageLength), chosen, chosen)
		return chosen
	}
	level, factor := choose(constants), choose(constants.Offset(factorsAt))
	VPSUBD(level, x, x)
	VCVTDQ2PS(x, x)
	VMULPS(factor, x, x)
	return x
}

// store writes 16 results, and returns a word of ones for each that is a mark. NaN and what is out of range convert to
// the least int32, which is the mark of a bad pixel. For int16, limit is the largest ordinary value; else it is that mark.
func store(t valueType, dst Mem, halves [2]VecVirtual, limit VecVirtual) VecVirtual {
	marked := YMM()
	if t.size == 2 {
		VCVTPS2DQ(halves[0], halves[0])
		VCVTPS2DQ(halves[1], halves[1])
		VPACKSSDW(halves[1], halves[0], marked)
		VPERMQ(inOrder, marked, marked)
		VMOVDQU(marked, dst)
		// Flipping all bits of a negative value turns the least int16 into the greatest.
		sign := YMM()
		VPSRAW(U8(15), marked, sign)
		VPXOR(sign, marked, marked)
		VPCMPGTW(limit, marked, marked)
		return marked
	}
	for half, x := range halves {
		if t.name == "Int32" {
			VCVTPS2DQ(x, x)
			VMOVDQU(x, dst.Offset(32*half))
			VPCMPEQD(limit, x, x)
		} else {
			VMOVUPS(x, dst.Offset(32*half))
			VCMPPS(unordered, x, x, x)
		}
	}
	VPACKSSDW(halves[1], halves[0], marked)
	VPERMQ(inOrder, marked, marked)
	return marked
}

func add(t valueType) {
	TEXT(fmt.Sprint("add", t.name), NOSPLIT, "func(sums *float64, values *byte, n int)")
	sums, values, n := pointer("sums"), pointer("values"), Load(Param("n"), GP64())
	limit := math.Ldexp(1, 8*t.size-1)
	var bad, saturated, infinity VecVirtual
	if t.name != "Float32" {
		bad, saturated = splat(math.Float64bits(-limit)), splat(math.Float64bits(limit-1))
		infinity = splat(math.Float64bits(math.Inf(1)))
	}

	Label("eight")
	for half := range 2 {
		x, from := YMM(), values.Offset(4*t.size*half)
		switch t.name {
		case "Float32":
			VCVTPS2PD(from, x)
		case "Int32":
			VCVTDQ2PD(from, x)
		default:
			VPMOVSXWD(from, x.AsX())
			VCVTDQ2PD(x.AsX(), x)
		}
		if t.name != "Float32" {
			isBad, isSaturated := YMM(), YMM()
			VCMPPD(equal, bad, x, isBad) // all ones is a NaN
			VCMPPD(equal, saturated, x, isSaturated)
			VANDPD(infinity, isSaturated, isSaturated)
			VORPD(isBad, isSaturated, isBad)
			VADDPD(isBad, x, x)
		}
		VADDPD(sums.Offset(32*half), x, x)
		VMOVUPD(x, sums.Offset(32*half))
	}
	ADDQ(U8(64), sums.Base)
	ADDQ(U8(8*t.size), values.Base)
	SUBQ(U8(8), n)
	JNZ(LabelRef("eight"))
	VZEROUPPER()
	RET()
}
