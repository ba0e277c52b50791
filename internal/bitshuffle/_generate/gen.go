// Command gen writes the AVX2 routines of package bitshuffle. Each has a twin there, which says
// what it computes.
//
// The shuffle takes 256 elements at a time, as a matrix of 32 groups of 8 elements. Transposing
// its bytes gives a vector for each byte of a group. The eight vectors that hold the same byte of
// the eight elements then exchange their bits, and become 32 bytes of eight planes.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const vector = 32 // bytes

func main() {
	for _, size := range []int{2, 4, 8} {
		shuffle(size)
		unshuffle(size)
	}
	equalBits()
	matches()
	Generate()
}

// Avo's allocator runs out of registers on a transposition, so they are handed out here.
var idle = []VecPhysical{Y0, Y1, Y2, Y3, Y4, Y5, Y6, Y7, Y8, Y9, Y10, Y11, Y12, Y13, Y14}

func take() (v VecPhysical) {
	v, idle = idle[0], idle[1:]
	return v
}

func release(v ...VecPhysical) { idle = append(idle, v...) }

// unpack[round] interleaves the low or the high halves of two vectors, in units of 1<<round bytes.
var unpack = [4][2]func(...Op){
	{VPUNPCKLBW, VPUNPCKHBW}, {VPUNPCKLWD, VPUNPCKHWD},
	{VPUNPCKLDQ, VPUNPCKHDQ}, {VPUNPCKLQDQ, VPUNPCKHQDQ},
}

// interleave does the rounds of a transposition, from the given one on, that leave len(v) vectors.
func interleave(v []VecPhysical, round int) []VecPhysical {
	if len(v) == 1 {
		return v
	}
	var halves [2][]VecPhysical
	for i := 0; i < len(v); i += 2 {
		for half := range halves {
			out := take()
			unpack[round][half](v[i+1], v[i], out)
			halves[half] = append(halves[half], out)
		}
		release(v[i], v[i+1])
	}
	return append(interleave(halves[0], round+1), interleave(halves[1], round+1)...)
}

// bitMasks returns the low bit of each pair, the low pair of each nibble and the low nibble.
func bitMasks() (masks [3]VecPhysical) {
	for i, pattern := range []uint32{0x55555555, 0x33333333, 0x0f0f0f0f} {
		r := GP32()
		masks[i] = take()
		MOVL(U32(pattern), r)
		VMOVD(r, masks[i].AsX())
		VPBROADCASTD(masks[i].AsX(), masks[i])
	}
	return masks
}

// transposeBits moves bit k of each byte of v[m] to bit m of that byte of v[k].
func transposeBits(v []VecPhysical, masks [3]VecPhysical) {
	for step, mask := range masks {
		distance := 1 << step
		for m := range v {
			if m&distance != 0 {
				continue
			}
			differ := take()
			VPSRLQ(U8(distance), v[m], differ)
			VPXOR(v[m+distance], differ, differ)
			VPAND(mask, differ, differ)
			VPXOR(differ, v[m+distance], v[m+distance])
			VPSLLQ(U8(distance), differ, differ)
			VPXOR(differ, v[m], v[m])
			release(differ)
		}
	}
}

// walk makes a routine that calls step for each 32 bytes of the planes. The last step overlaps the
// one before it, if a plane's length is no multiple of 32.
func walk(name string, size int, step func(s state)) {
	TEXT(fmt.Sprintf("%s%dAVX2", name, size), 0, "func(elements, planes *byte, planeLen int)")
	base, planes := Load(Param("elements"), GP64()), Load(Param("planes"), GP64())
	s := state{
		planeLen: Load(Param("planeLen"), GP64()), plane: GP64(),
		elements: Mem{Base: GP64()}, scratch: Mem{Base: GP64()}, masks: bitMasks(),
	}
	LEAQ(AllocLocal((8*size+1)*vector).Offset(vector-1), s.scratch.Base)
	ANDQ(I8(-vector), s.scratch.Base)
	at, last := GP64(), GP64()
	XORQ(at, at)
	LEAQ(Mem{Base: s.planeLen, Disp: -vector}, last)

	Label("loop")
	IMUL3Q(U8(8*size), at, s.elements.Base)
	ADDQ(base, s.elements.Base)
	LEAQ(Mem{Base: planes, Index: at, Scale: 1}, s.plane)
	step(s)
	release(s.masks[:]...)
	CMPQ(at, last)
	JGE(LabelRef("done"))
	ADDQ(U8(vector), at)
	CMPQ(at, last)
	CMOVQGT(last, at)
	JMP(LabelRef("loop"))

	Label("done")
	VZEROUPPER()
	RET()
}

type state struct {
	elements, scratch Mem
	plane, planeLen   Register
	masks             [3]VecPhysical
}

func (s state) slot(i int) Mem { return s.scratch.Offset(i * vector) }

func load(m Mem) VecPhysical {
	v := take()
	VMOVDQU(m, v)
	return v
}

func shuffle(size int) {
	group := 8 * size // bytes
	walk("shuffle", size, func(s state) {
		// A vector's low half has groups 0 to 15, and its high half groups 16 to 31. Slots 2q and
		// 2q+1 get the group's bytes 2q and 2q+1, of the first and of the last 8 groups of a half.
		for column := 0; column < group; column += 16 {
			for half := range 2 {
				v := make([]VecPhysical, 8)
				for i := range v {
					from := s.elements.Offset((8*half+i)*group + column)
					v[i] = take()
					VMOVDQU(from, v[i].AsX())
					VINSERTI128(U8(1), from.Offset(16*group), v[i], v[i])
				}
				for q, pair := range interleave(v, 0) {
					VMOVDQU(pair, s.slot(column+2*q+half))
					release(pair)
				}
			}
		}
		for j := range size {
			v := make([]VecPhysical, 8)
			for m := range v {
				column := m*size + j
				v[m] = load(s.slot(column &^ 1))
				unpack[3][column&1](s.slot(column|1), v[m], v[m])
			}
			transposeBits(v, s.masks)
			for _, plane := range v {
				VMOVDQU(plane, Mem{Base: s.plane})
				release(plane)
				ADDQ(s.planeLen, s.plane)
			}
		}
	})
}

func unshuffle(size int) {
	group := 8 * size
	walk("unshuffle", size, func(s state) {
		for j := range size {
			v := make([]VecPhysical, 8)
			for k := range v {
				v[k] = load(Mem{Base: s.plane})
				ADDQ(s.planeLen, s.plane)
			}
			transposeBits(v, s.masks)
			for m := range v {
				VMOVDQU(v[m], s.slot(m*size+j))
				release(v[m])
			}
			// The output is seldom in the cache, and the stores below would wait for each line.
			const ahead, line = 2048, 64
			for at := 0; at < 8*vector; at += line {
				PREFETCHT0(s.elements.Offset(ahead + 8*vector*j + at))
			}
		}
		for column := 0; column < group; column += 16 {
			for half := range 2 {
				v := make([]VecPhysical, 8)
				for i := range v {
					v[i] = load(s.slot(column + 2*i))
					unpack[0][half](s.slot(column+2*i+1), v[i], v[i])
				}
				for i, bytes := range interleave(v, 1) {
					to := s.elements.Offset((8*half+i)*group + column)
					VMOVDQU(bytes.AsX(), to)
					VEXTRACTI128(U8(1), bytes, to.Offset(16*group))
					release(bytes)
				}
			}
		}
	})
}

func equalBits() {
	TEXT("equalBitsAVX2", NOSPLIT, "func(bits *uint64, a, b *byte, words int)")
	bits := Mem{Base: Load(Param("bits"), GP64())}
	a, b := Mem{Base: Load(Param("a"), GP64())}, Mem{Base: Load(Param("b"), GP64())}
	words := Load(Param("words"), GP64())

	Label("loop")
	for half := range 2 {
		v, equal := load(a.Offset(half*vector)), GP32()
		VPCMPEQB(b.Offset(half*vector), v, v)
		VPMOVMSKB(v, equal)
		MOVL(equal, bits.Offset(4*half))
	}
	ADDQ(U8(2*vector), a.Base)
	ADDQ(U8(2*vector), b.Base)
	ADDQ(U8(8), bits.Base)
	DECQ(words)
	JNZ(LabelRef("loop"))
	VZEROUPPER()
	RET()
}
