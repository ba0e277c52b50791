package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// words saturates the two vectors that half gives, at these offsets in bytes, into one of 16 words.
func words(half func(offset int) VecVirtual) VecVirtual {
	low := half(0)
	v := do(three(VPACKSSDW), half(4*lanes), low)
	VPERMQ(U8(0b11_01_10_00), v, v) // the pack works within 128-bit halves
	return v
}

func storeWords(dst Mem, half func(offset int) VecVirtual) { VMOVDQU(words(half), dst) }

func wholeADU(v VecVirtual) VecVirtual {
	VPSRAD(U8(8), v, v)
	return v
}

// eachBlock runs body on a band's cutBlocks in raster order. Pixel is the index of a block's first.
func (a args) eachBlock(body func(pixel, cuts GPVirtual)) {
	pixel, y, strip := zero(), zero(), a.get("rows")
	IMUL3Q(U32(cutBytes), strip, strip)
	repeat("row", y, 1, a.field("rows"), func() {
		cuts, end := GP64(), a.get("stride")
		IMUL3Q(U32(cutBytes), y, cuts)
		ADDQ(a.field("cuts"), cuts)
		ADDQ(pixel, end)
		repeat("block", pixel, blockPixels, end, func() {
			body(pixel, cuts)
			ADDQ(strip, cuts)
		})
	})
}

func prepare() {
	TEXT("prepareAVX2", NOSPLIT, "func(a *struct{}) (largest int)")
	a := loadArgs("narrowArgs")
	none, fraction, nothing := splat(ignored), splat(0xFF), splat(0)
	stride, ts, us, largest := a.get("stride"), a.get("t"), a.get("u"), splat(0)
	a.eachBlock(func(pixel, cuts GPVirtual) {
		level := a.from("level", pixel, 4)
		rows := []Mem{{Base: level}, at(level, stride, 4), at(level, stride, 8)}
		for part := 0; part < fieldBytes; part += 32 {
			storeWords(Mem{Base: cuts, Disp: peakField + part}, func(offset int) VecVirtual {
				t := wholeADU(load(at(ts, pixel, 4).Offset(2*part + offset)))
				masked := do(equal, rows[1].Offset(4+2*part+offset), none)
				VPMAXSD(do(VPANDN, t, masked), largest, largest)
				return t
			})
			storeWords(Mem{Base: cuts, Disp: totalField + part}, func(offset int) VecVirtual {
				u := load(at(us, pixel, 4).Offset(2*part + offset))
				for k := range 9 {
					negated := do(sub, rows[k/3].Offset(4*(k%3)+2*part+offset), nothing)
					VPSUBD(do(VPAND, fraction, negated), u, u)
				}
				return wholeADU(u)
			})
		}
	})

	// The levels are in the cache by now, so it costs little to read them strip by strip.
	bases, bias := a.get("bases"), splat(1<<32+0xFF-0x8000<<8)
	strip := func(label string, level GPVirtual, get func(Mem, int) VecVirtual) {
		row := GP64()
		MOVQ(I32(-2), row)
		repeat(label, row, 1, a.field("rows"), func() {
			for part := 0; part < fieldBytes; part += 32 {
				levels := func(offset int) VecVirtual { return get(Mem{Base: level}, 2*part+offset) }
				live := words(func(offset int) VecVirtual { return do(greater, none, levels(offset)) })
				base := words(func(offset int) VecVirtual {
					return wholeADU(do(add, levels(offset), bias))
				})
				VMOVDQU(do(VPAND, live, base), Mem{Base: bases, Disp: baseField + part})
				VMOVDQU(live, Mem{Base: bases, Disp: liveField + part})
			}
			LEAQ(at(level, stride, 4), level)
			ADDQ(U32(baseBytes), bases)
		})
	}
	strip("first", a.get("level"), func(corner Mem, _ int) VecVirtual {
		pair := YMM()
		VPBROADCASTQ(corner, pair)
		return pair
	})
	x := zero()
	repeat("strip", x, blockPixels, stride, func() {
		strip("base", a.from("level", x, 4), func(corner Mem, offset int) VecVirtual {
			return load(corner.Offset(8 + offset))
		})
	})

	high, result := XMM(), GP64()
	VEXTRACTI128(U8(1), largest, high)
	VPMAXSD(high, largest.AsX(), largest.AsX())
	for _, order := range []U8{0b11_10, 0b01} {
		VPSHUFD(order, largest.AsX(), high)
		VPMAXSD(high, largest.AsX(), largest.AsX())
	}
	VMOVD(largest.AsX(), result.As32())
	Store(result, Return("largest"))
	VZEROUPPER()
	RET()
}

func drainNarrow() {
	TEXT("drainNarrowAVX2", NOSPLIT, "func(a *struct{})")
	a := loadArgs("narrowArgs")
	level := a.from("level", a.get("stride"), 4)
	counts, sums, quiet := a.get("count"), a.get("sum"), a.get("newQuiet")
	none, nothing, roundUp := splat(ignored), splat(0), splat(0xFF)
	extend := func(m Mem) VecVirtual {
		v := YMM()
		VPMOVSXWD(m, v)
		return v
	}
	a.eachBlock(func(pixel, cuts GPVirtual) {
		var ks []VecVirtual
		for part := 0; part < fieldBytes; part += 2 * lanes {
			levels := load(at(level, pixel, 4).Offset(4 + 2*part))
			live := do(greater, none, levels)
			k := do(VPAND, live, do(sub, extend(Mem{Base: cuts, Disp: countField + part}), nothing))
			sum := do(VPAND, live, extend(Mem{Base: cuts, Disp: sumField + part}))
			base := wholeADU(do(add, roundUp, levels))
			sum = do(add, sum, do(three(VPMULLD), k, base))
			count, total := at(counts, pixel, 4).Offset(2*part), at(sums, pixel, 4).Offset(2*part)
			VMOVDQU(do(add, count, k), count)
			VMOVDQU(do(add, total, sum), total)
			ks = append(ks, k)
		}
		for part := 0; part < fieldBytes; part += 32 {
			k := words(func(offset int) VecVirtual { return ks[(2*part+offset)/(4*lanes)] })
			samples := at(quiet, pixel, 2).Offset(part)
			VMOVDQU(do(three(VPADDW), samples, k), samples)
			VMOVDQU(nothing, Mem{Base: cuts, Disp: sumField + part})
			VMOVDQU(nothing, Mem{Base: cuts, Disp: countField + part})
		}
	})
	VZEROUPPER()
	RET()
}

func widen() {
	TEXT("widenAVX2", NOSPLIT, "func(dst []uint64, src []uint16)")
	dst, src := Load(Param("dst").Base(), GP64()), Load(Param("src").Base(), GP64())
	n, i, nothing := Load(Param("src").Len(), GP64()), zero(), splat(0)
	repeat("pixels", i, lanes, n, func() {
		v := YMM()
		VPMOVZXWD(at(src, i, 2), v)
		VMOVDQU(nothing.AsX(), at(src, i, 2))
		addWide(v, at(dst, i, 8), false)
	})
	VZEROUPPER()
	RET()
}
