package main

import (
	"math"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// The predicates of VPCMPW, VPCMPD and VCMPPS.
const (
	lessOrEqual = U8(2)
	notEqual    = U8(4)
	greater     = U8(6)
	ordered     = U8(7)
)

// convertWide writes the routine for three gains in AVX-512. A block is one vector, and masked
// loads choose its constants.
func convertWide(t valueType) {
	l := begin("convertWide" + t.name)
	least, limit := ZMM(), splatWord(math.MaxInt16-1)
	VPBROADCASTD(splat(0x8000_0000).AsX(), least)
	saturated := splatWord(0xC000)

	all, ordinary := l.load(t), K()
	VPCMPW(notEqual, l.lost, all, ordinary)
	VPCMPW(notEqual, l.top, all, ordinary, ordinary)
	VPCMPW(notEqual, l.empty, all, ordinary, ordinary)
	VPCMPW(greater, saturated, all, ordinary, ordinary)

	x, low, high := ZMM(), K(), K()
	VPMOVZXWD(all, x)
	VPSLLD(U8(17), x, x)
	VPMOVD2M(x, low)
	VPMOVW2M(all, high)
	choose := func(g0 Mem) VecVirtual {
		chosen := ZMM()
		VMOVUPS(g0, chosen)
		VMOVUPS(g0.Offset(stageLength), low, chosen)
		VMOVUPS(g0.Offset(2*stageLength), high, chosen)
		return chosen
	}
	VPSUBD(choose(l.constants), x, x)
	VCVTDQ2PS(x, x)
	VMULPS(choose(l.constants.Offset(factorsAt)), x, x)

	switch t.name {
	case "Float32":
		VMOVUPS(x, l.dst)
		VCMPPS(ordered, x, x, ordinary, ordinary)
	case "Int32":
		VCVTPS2DQ(x, x)
		VMOVUPS(x, l.dst)
		VPCMPD(notEqual, least, x, ordinary, ordinary)
	default:
		packed := YMM()
		VCVTPS2DQ(x, x)
		VPMOVSDW(x, packed)
		VMOVDQU(packed, l.dst)
		VPCMPW(lessOrEqual, limit, magnitude(packed), ordinary, ordinary)
	}
	set := GP32()
	KMOVW(ordinary, set)
	NOTL(set)
	l.end(t, 3, set)
}
