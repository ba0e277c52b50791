package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// The sizes and offsets of cluster's baseBlock and cutBlock, in bytes.
const (
	blockPixels = 32
	fieldBytes  = 2 * blockPixels

	baseField, liveField, baseBytes = 0, fieldBytes, 2 * fieldBytes

	peakField, totalField = 0, fieldBytes
	sumField, countField  = 2 * fieldBytes, 3 * fieldBytes
	cutBytes              = 4 * fieldBytes
)

// A sifter writes the search in 16-bit lanes, for AVX2 or for AVX-512.
type sifter struct {
	args
	avx512   bool
	ahead    GPVirtual // the next address to prefetch
	pace     GPVirtual
	minusOne VecVirtual
}

// parts are the offsets of the vectors in one field of a block.
func (s sifter) parts() []int {
	if s.avx512 {
		return []int{0}
	}
	return []int{0, 32}
}

func (s sifter) vector() VecVirtual {
	if s.avx512 {
		return ZMM()
	}
	return YMM()
}

func (s sifter) move(from, to Op) {
	if s.avx512 {
		VMOVDQU64(from, to)
	} else {
		VMOVDQU(from, to)
	}
}

func (s sifter) load(m Mem) VecVirtual {
	v := s.vector()
	s.move(m, v)
	return v
}

func (s sifter) do(instruction func(...Op), a, b Op) VecVirtual {
	v := s.vector()
	instruction(a, b, v)
	return v
}

func (s sifter) xor(a, b Op) VecVirtual {
	if s.avx512 {
		return s.do(VPXORQ, a, b)
	}
	return do(VPXOR, a, b)
}

func (s sifter) splat(word uint16) VecVirtual {
	v := s.vector()
	VPBROADCASTD(splat(uint32(word)*0x10001).AsX(), v)
	return v
}

func (s sifter) prefetch() {
	PREFETCHT1(Mem{Base: s.ahead})
	ADDQ(s.pace, s.ahead)
}

func sift(avx512 bool) {
	TEXT(map[bool]string{false: "siftAVX2", true: "siftAVX512"}[avx512], NOSPLIT, "func(a *struct{})")
	s := sifter{args: loadArgs("narrowArgs"), avx512: avx512}
	s.ahead, s.pace = s.from("raw", s.get("ahead"), 2), s.get("pace")
	s.subtract()
	s.judge()
	VZEROUPPER()
	RET()
}

// subtract fills whole, row by row.
func (s sifter) subtract() {
	row, bases, whole := s.get("raw"), s.get("bases"), s.get("whole")
	cols, stride, rows := s.get("cols"), s.get("stride"), s.get("rows")
	ADDQ(U8(2), rows)
	sign := s.splat(0x8000)
	Label("row")
	raw, end := GP64(), GP64()
	LEAQ(Mem{Base: row, Disp: 2}, raw) // past the window's corner
	LEAQ(at(raw, stride, 2), end)
	repeat("subtract", raw, fieldBytes, end, func() {
		s.prefetch()
		ADDQ(U8(fieldBytes), whole)
		for _, part := range s.parts() {
			d := s.xor(Mem{Base: raw, Disp: part}, sign)
			VPSUBSW(Mem{Base: bases, Disp: baseField + part}, d, d)
			if live := (Mem{Base: bases, Disp: liveField + part}); s.avx512 {
				VPANDQ(live, d, d)
			} else {
				VPAND(live, d, d)
			}
			s.move(d, Mem{Base: whole, Disp: part})
		}
		ADDQ(U32(baseBytes), bases)
	})
	LEAQ(at(row, cols, 2), row)
	DECQ(rows)
	JNE(LabelRef("row"))
}

// across is the maximum and the sum of three neighbours in a row.
type across struct{ peak, sum VecVirtual }

func (s sifter) reduce(centre Mem, into across) {
	left, middle, right := s.load(centre.Offset(-2)), s.load(centre), s.load(centre.Offset(2))
	VPMAXSW(left, middle, into.peak)
	VPADDSW(left, middle, into.sum)
	VPMAXSW(right, into.peak, into.peak)
	VPADDSW(right, into.sum, into.sum)
}

// judge goes down one strip of blocks after another, with the last two rows' reductions in registers.
func (s sifter) judge() {
	cuts, rowBytes, markBytes, x := s.get("cuts"), s.get("stride"), s.get("stride"), zero()
	SHLQ(U8(1), rowBytes)
	SHRQ(U8(3), markBytes)
	s.minusOne = s.splat(0xFFFF)
	repeat("strip", x, blockPixels, s.field("stride"), func() {
		whole, marks, rows := s.from("whole", x, 2), GP64(), s.get("rows")
		MOVQ(x, marks)
		SHRQ(U8(3), marks)
		ADDQ(s.field("marks"), marks)
		var kept [2][]across // for each part
		for i := range kept {
			for _, part := range s.parts() {
				r := across{s.vector(), s.vector()}
				s.reduce(Mem{Base: whole, Disp: fieldBytes + part}, r)
				kept[i] = append(kept[i], r)
			}
			if i == 0 {
				ADDQ(rowBytes, whole)
			}
		}

		Label("down")
		for older := range kept { // the two take turns, which saves moving them
			s.prefetch()
			var listed []Register
			for i, part := range s.parts() {
				r, newer := kept[older][i], kept[1-older][i]
				peak, total := s.do(VPMAXSW, r.peak, newer.peak), s.do(VPADDSW, r.sum, newer.sum)
				s.reduce(at(whole, rowBytes, 1).Offset(fieldBytes+part), r)
				VPMAXSW(r.peak, peak, peak)
				VPADDSW(r.sum, total, total)
				d := s.load(Mem{Base: whole, Disp: fieldBytes + part})
				far := s.do(VPMAXSW, s.xor(s.minusOne, d), peak)
				listed = append(listed, s.classify(d, far, total, Mem{Base: cuts, Disp: part}))
			}
			s.storeBits(listed, Mem{Base: marks})
			ADDQ(rowBytes, whole)
			ADDQ(markBytes, marks)
			ADDQ(U32(cutBytes), cuts)
			DECQ(rows)
			if older == 0 {
				JEQ(LabelRef("bottom"))
			}
		}
		JNE(LabelRef("down"))
		Label("bottom")
	})
}

// classify sums the samples that are surely quiet, and returns the lanes that need the exact test.
func (s sifter) classify(d, far, total VecVirtual, cuts Mem) Register {
	peakCut, totalCut := s.load(cuts.Offset(peakField)), cuts.Offset(totalField)
	sums, counts := cuts.Offset(sumField), cuts.Offset(countField)
	if !s.avx512 {
		quiet := do(VPANDN, s.do(VPCMPGTW, far, peakCut), s.do(VPCMPGTW, totalCut, total))
		s.move(s.do(VPADDW, sums, do(VPAND, d, quiet)), sums)
		s.move(s.do(VPADDW, counts, quiet), counts)
		return do(VPOR, s.do(VPCMPEQW, far, peakCut), do(VPANDN, s.do(VPCMPEQW, far, d), quiet))
	}
	const lessOrEqual = 2
	quiet, unsure, listed := K(), K(), K()
	VPCMPGTW(far, peakCut, quiet)
	VPCMPW(U8(lessOrEqual), totalCut, total, quiet, quiet)
	sum, count := s.load(sums), s.load(counts)
	VPADDW(d, sum, quiet, sum)
	VPADDW(s.minusOne, count, quiet, count)
	s.move(sum, sums)
	s.move(count, counts)
	VPCMPEQW(far, peakCut, unsure)
	VPCMPEQW(far, d, listed)
	KANDND(listed, quiet, listed)
	KORD(unsure, listed, listed)
	return listed
}

// storeBits stores a bit for each of a block's lanes.
func (s sifter) storeBits(parts []Register, dst Mem) {
	if s.avx512 {
		KMOVD(parts[0], dst)
		return
	}
	bytes, bits := s.do(VPACKSSWB, parts[1], parts[0]), GP32()
	VPERMQ(U8(0b11_01_10_00), bytes, bytes) // the pack works within 128-bit halves
	VPMOVMSKB(bytes, bits)
	MOVL(bits, dst)
}

// switched counts the unmasked pixels that have gain bits.
func switched() {
	TEXT("switchedAVX2", NOSPLIT, "func(a *struct{}) (n int)")
	a := loadArgs("narrowArgs")
	row, cols, stride, rows := a.get("raw"), a.get("cols"), a.get("stride"), a.get("rows")
	bases, n, gain, nothing := a.from("bases", stride, baseBytes/blockPixels), zero(), splat(0xC000C000), splat(0)
	Label("row")
	LEAQ(at(row, cols, 2), row)
	x := zero()
	repeat("block", x, blockPixels, stride, func() {
		var plain []Op
		for part := 0; part < fieldBytes; part += 32 {
			v := do(VPAND, at(row, x, 2).Offset(2+part), gain)
			VPAND(Mem{Base: bases, Disp: liveField + part}, v, v)
			plain = append(plain, do(three(VPCMPEQW), nothing, v))
		}
		bits := GP64()
		VPMOVMSKB(do(three(VPACKSSWB), plain[1], plain[0]), bits.As32())
		NOTL(bits.As32())
		POPCNTL(bits.As32(), bits.As32())
		ADDQ(bits, n)
		ADDQ(U32(baseBytes), bases)
	})
	DECQ(rows)
	JNE(LabelRef("row"))
	Store(n, Return("n"))
	VZEROUPPER()
	RET()
}
