package main

import (
	"cmp"
	"slices"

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
	avx512         bool
	sign, minusOne VecVirtual

	// These move down a strip.
	raw, bases, cuts, carry, marks, ahead GPVirtual
	cols, markBytes                       GPVirtual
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

// sift takes one strip of blocks through all the frames, so that its state stays in the first cache.
func sift(avx512 bool) {
	TEXT(map[bool]string{false: "siftAVX2", true: "siftAVX512"}[avx512], NOSPLIT, "func(a *struct{})")
	s := sifter{args: loadArgs("narrowArgs"), avx512: avx512}
	s.sign, s.minusOne = s.splat(0x8000), s.splat(0xFFFF)
	s.cols, s.markBytes = s.get("cols"), s.get("stride")
	SHRQ(U8(3), s.markBytes)
	s.firstColumn()
	strip := zero()
	repeat("strip", strip, 1, s.field("strips"), func() {
		s.carry = s.get("carry")
		frame := zero()
		repeat("frame", frame, 1, s.field("frames"), func() {
			s.aim(strip, frame)
			s.down()
		})
	})
	VZEROUPPER()
	RET()
}

func product(a Register, b Op) GPVirtual {
	r := GP64()
	MOVQ(b, r)
	IMULQ(a, r)
	return r
}

// subtract turns raw words into d.
func (s sifter) subtract(raw Op, bases Mem) VecVirtual {
	d := s.vector()
	if s.avx512 {
		s.move(raw, d)
		VPTERNLOGQ(U8((0xF0^0xCC)&0xAA), bases.Offset(liveField), s.sign, d) // (d ^ sign) & live
	} else {
		VPXOR(raw, s.sign, d)
		VPAND(bases.Offset(liveField), d, d)
	}
	VPSUBSW(bases.Offset(baseField), d, d)
	return d
}

// firstColumn gives the first strip its carry.
func (s sifter) firstColumn() {
	carry, frame := s.get("carry"), zero()
	repeat("primeFrame", frame, 1, s.field("frames"), func() {
		raw, bases := s.from("raw", product(frame, s.field("pixels")), 2), s.get("bases")
		row := GP64()
		MOVQ(I32(-2), row)
		repeat("primeRow", row, 1, s.field("rows"), func() {
			pair := s.vector()
			VPBROADCASTD(Mem{Base: raw}, pair)
			s.move(s.subtract(pair, Mem{Base: bases}), Mem{Base: carry})
			LEAQ(at(raw, s.cols, 2), raw)
			ADDQ(U32(baseBytes), bases)
			ADDQ(U8(fieldBytes), carry)
		})
	})
}

// aim sets the addresses to the top of a strip in a frame.
func (s *sifter) aim(strip, frame GPVirtual) {
	above := product(strip, s.field("rows")) // cutBlocks in the strips before
	s.cuts = GP64()
	IMUL3Q(U32(cutBytes), above, s.cuts)
	ADDQ(s.field("cuts"), s.cuts)

	LEAQ(at(above, strip, 2), above) // with their halos
	SHLQ(U8(6), above)
	s.raw = s.from("raw", product(frame, s.field("pixels")), 2)
	s.ahead = s.get("ahead")
	LEAQ(at(s.raw, s.ahead, 2), s.ahead)
	ADDQ(above, s.ahead) // a line for each block covers the band

	s.bases = s.get("rows")
	IMUL3Q(U32(baseBytes), s.bases, s.bases)
	LEAQ(at(s.bases, above, baseBytes/fieldBytes).Offset(2*baseBytes), s.bases)
	ADDQ(s.field("bases"), s.bases)

	x := GP64()
	IMUL3Q(U32(blockPixels), strip, x)
	LEAQ(at(s.raw, x, 2).Offset(4), s.raw) // from the window's corner to its right column
	s.marks = s.from("marks", product(frame, s.field("words")), 8)
	LEAQ(at(s.marks, strip, blockPixels/8), s.marks)
}

// across is the maximum and the sum of three neighbours in a row.
type across struct{ peak, sum VecVirtual }

// enter reads one part of the row that is n below the addresses, reduces it, and returns its d.
// It reads the right-hand neighbours, and takes the two pixels before them from the part before.
// The last part leaves its own in the carry, for the next strip.
func (s sifter) enter(n, part int, before Op, into across) (middle, right VecVirtual) {
	right = s.subtract(Mem{Base: s.raw, Disp: part}, Mem{Base: s.bases, Disp: n*baseBytes + part})
	left, middle := s.vector(), s.vector()
	if s.avx512 {
		VALIGND(U8(12), before, right, left)
	} else {
		VPERM2I128(U8(0x03), before, right, left)
	}
	VPALIGNR(U8(14), left, right, middle)
	VPALIGNR(U8(12), left, right, left)
	VPMAXSW(left, middle, into.peak)
	VPADDSW(left, middle, into.sum)
	VPMAXSW(right, into.peak, into.peak)
	VPADDSW(right, into.sum, into.sum)
	if part == slices.Max(s.parts()) {
		s.move(right, Mem{Base: s.carry, Disp: n * fieldBytes})
	}
	return middle, right
}

// eachPart runs body on the parts of the row that is n below the addresses.
func (s sifter) eachPart(n int, body func(i, part int, before Op) (right VecVirtual)) {
	PREFETCHT1(Mem{Base: s.ahead, Disp: n * fieldBytes})
	if s.avx512 { // a load that spans two lines is slow unless both are in the first cache
		PREFETCHT0(Mem{Base: s.raw, Disp: 2*fieldBytes - 1})
	}
	var before Op = Mem{Base: s.carry, Disp: n * fieldBytes}
	for i, part := range s.parts() {
		before = body(i, part, before)
	}
	LEAQ(at(s.raw, s.cols, 2), s.raw)
}

func (s sifter) advance(rows int) {
	ADDQ(U32(rows*baseBytes), s.bases)
	ADDQ(U32(rows*fieldBytes), s.carry)
	ADDQ(U32(rows*fieldBytes), s.ahead)
}

// down goes down a strip, with the last two rows' reductions in registers.
func (s sifter) down() {
	var kept [2][]across // for each part
	centres := make([]Op, len(s.parts()))
	keep := func(i int, middle VecVirtual) {
		if s.avx512 {
			centres[i] = cmp.Or[Op](centres[i], ZMM())
		} else { // too few registers
			centres[i] = s.field("middle").Offset(32 * i)
		}
		s.move(middle, centres[i])
	}
	for n := range kept {
		s.eachPart(n, func(i, part int, before Op) VecVirtual {
			kept[n] = append(kept[n], across{s.vector(), s.vector()})
			middle, right := s.enter(n, part, before, kept[n][i])
			if n == 1 {
				keep(i, middle)
			}
			return right
		})
	}
	s.advance(2)

	rows := s.get("rows")
	Label("down")
	for n := range kept { // the two take turns as the older one, which saves moving them
		var listed []Register
		s.eachPart(n, func(i, part int, before Op) VecVirtual {
			r, newer := kept[n][i], kept[1-n][i]
			peak, total := s.do(VPMAXSW, r.peak, newer.peak), s.do(VPADDSW, r.sum, newer.sum)
			middle, right := s.enter(n, part, before, r)
			VPMAXSW(r.peak, peak, peak)
			VPADDSW(r.sum, total, total)
			d := s.vector()
			s.move(centres[i], d)
			keep(i, middle)
			far := s.do(VPMAXSW, s.xor(s.minusOne, d), peak)
			cuts := Mem{Base: s.cuts, Disp: n*cutBytes + part}
			listed = append(listed, s.classify(d, far, total, cuts))
			return right
		})
		s.storeBits(listed, Mem{Base: s.marks})
		ADDQ(s.markBytes, s.marks)
		if n == 0 {
			DECQ(rows)
			JEQ(LabelRef("odd"))
		}
	}
	s.advance(2)
	ADDQ(U32(2*cutBytes), s.cuts)
	DECQ(rows)
	JNE(LabelRef("down"))
	SUBQ(U8(fieldBytes), s.carry)
	Label("odd")
	ADDQ(U8(fieldBytes), s.carry) // to the next frame's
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
	live, n := a.get("live"), zero()
	Label("row")
	LEAQ(at(row, cols, 2), row)
	x := zero()
	repeat("block", x, blockPixels, stride, func() {
		var gains []Op
		for part := 0; part < fieldBytes; part += 32 {
			v := load(at(row, x, 2).Offset(2 + part))
			gains = append(gains, do(VPOR, v, do(three(VPADDW), v, v))) // both bits in the sign
		}
		bytes, bits := do(three(VPACKSSWB), gains[1], gains[0]), GP64()
		VPERMQ(U8(0b11_01_10_00), bytes, bytes)
		VPMOVMSKB(bytes, bits.As32())
		ANDL(Mem{Base: live}, bits.As32())
		POPCNTL(bits.As32(), bits.As32())
		ADDQ(bits, n)
		ADDQ(U8(4), live)
	})
	DECQ(rows)
	JNE(LabelRef("row"))
	Store(n, Return("n"))
	VZEROUPPER()
	RET()
}

func prefetch() {
	TEXT("prefetchAVX2", NOSPLIT, "func(words []uint16)")
	words, n, i := Load(Param("words").Base(), GP64()), Load(Param("words").Len(), GP64()), zero()
	repeat("line", i, blockPixels, n, func() { PREFETCHT1(at(words, i, 2)) })
	RET()
}
