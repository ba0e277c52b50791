package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// storeWords stores 16 words from the two vectors that half gives, saturated.
func storeWords(dst Mem, half func(offset int) VecVirtual) {
	low := half(0)
	words := do(three(VPACKSSDW), half(4*lanes), low)
	VPERMQ(U8(0b11_01_10_00), words, words) // the pack works within 128-bit halves
	VMOVDQU(words, dst)
}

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
	level, bases, i, bias := a.get("level"), a.get("bases"), zero(), splat(1<<32+0xFF-0x8000<<8)
	repeat("base", i, 1, a.length("bases"), func() {
		for part := 0; part < fieldBytes; part += 32 {
			levels := Mem{Base: level, Disp: 4 + 2*part} // past the window's corner
			storeWords(Mem{Base: bases, Disp: baseField + part}, func(offset int) VecVirtual {
				return wholeADU(do(add, levels.Offset(offset), bias))
			})
			storeWords(Mem{Base: bases, Disp: liveField + part}, func(offset int) VecVirtual {
				return do(greater, none, load(levels.Offset(offset)))
			})
		}
		ADDQ(U32(4*blockPixels), level)
		ADDQ(U32(baseBytes), bases)
	})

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
	bases := a.from("bases", a.get("stride"), baseBytes/blockPixels) // past the halo
	counts, sums, quiet := a.get("count"), a.get("sum"), a.get("quiet")
	nothing, bias := splat(0), splat(0x8000)
	widen := func(m Mem) VecVirtual {
		v := YMM()
		VPMOVSXWD(m, v)
		return v
	}
	a.eachBlock(func(pixel, cuts GPVirtual) {
		for part := 0; part < fieldBytes; part += 2 * lanes {
			live := widen(Mem{Base: bases, Disp: liveField + part})
			k := do(VPAND, live, do(sub, widen(Mem{Base: cuts, Disp: countField + part}), nothing))
			sum := do(VPAND, live, widen(Mem{Base: cuts, Disp: sumField + part}))
			base := do(add, bias, widen(Mem{Base: bases, Disp: baseField + part}))
			sum = do(add, sum, do(three(VPMULLD), k, base))
			count, total := at(counts, pixel, 4).Offset(2*part), at(sums, pixel, 4).Offset(2*part)
			VMOVDQU(do(add, count, k), count)
			VMOVDQU(do(add, total, sum), total)
			addWide(k, at(quiet, pixel, 8).Offset(4*part), false)
		}
		for offset := sumField; offset < cutBytes; offset += 32 {
			VMOVDQU(nothing, Mem{Base: cuts, Disp: offset})
		}
		ADDQ(U32(baseBytes), bases)
	})
	VZEROUPPER()
	RET()
}
