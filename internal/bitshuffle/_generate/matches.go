package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// These are as in lz4.go.
const (
	minMatch    = 4
	matchMargin = 12
	longLength  = 15
	windowBits  = 57
	bitmapBytes = 8192/8 + 16
)

// stride is how many positions one window is searched for a match. They all lie before its eighth
// byte.
const stride = 48

// A matcher has the registers that last through a block.
type matcher struct {
	maps, block, out, done, at Register
	ahead                      Register
	aheadEnd                   Mem
}

// window loads at least windowBits bits of a bitmap, from position i on.
func (m matcher) window(bitmap int, i Register) Register {
	bits, shift := GP64(), GP64()
	MOVQ(i, bits)
	SHRQ(U8(3), bits)
	MOVQ(i, shift)
	ANDQ(U8(7), shift)
	SHRXQ(shift, Mem{Base: m.maps, Index: bits, Scale: 1, Disp: bitmap * bitmapBytes}, bits)
	return bits
}

func starts(window Register) Register {
	bits, shifted := GP64(), GP64()
	RORXQ(U8(1), window, bits) // the bit that comes round is beyond the window's valid ones
	ANDQ(window, bits)
	RORXQ(U8(2), bits, shifted)
	ANDQ(shifted, bits)
	return bits
}

// end returns the first clear bit from at on. Window starts skipped bits before at.
func (m matcher) end(bitmap int, window, skipped Register, label string) Register {
	end, word := GP64(), GP64()
	SHRXQ(skipped, window, end)
	NOTQ(end)
	TZCNTQ(end, end)
	LEAQ(Mem{Base: end, Index: skipped, Scale: 1}, word)
	ADDQ(m.at, end)
	CMPQ(word, U8(windowBits))
	JLT(LabelRef(label + "Found"))

	// The run may go on. It has passed the start of the window's eighth byte, so go on from there.
	MOVQ(m.at, end)
	SUBQ(skipped, end)
	SHRQ(U8(3), end)
	DECQ(end)
	Label(label)
	ADDQ(U8(8), end)
	MOVQ(Mem{Base: m.maps, Index: end, Scale: 1, Disp: bitmap * bitmapBytes}, word)
	INCQ(word)
	JZ(LabelRef(label))
	TZCNTQ(word, word)
	LEAQ(Mem{Base: word, Index: end, Scale: 8}, end)
	Label(label + "Found")
	return end
}

// putLength writes what a length has beyond longLength. It changes n.
func (m matcher) putLength(n GPVirtual, label string) {
	SUBQ(U8(longLength), n)
	Label(label)
	CMPQ(n, U32(255))
	JLT(LabelRef(label + "Last"))
	MOVB(U8(255), Mem{Base: m.out})
	INCQ(m.out)
	SUBQ(U32(255), n)
	JMP(LabelRef(label))
	Label(label + "Last")
	MOVB(n.As8(), Mem{Base: m.out})
	INCQ(m.out)
}

func (m matcher) prefetch() {
	const lines = 3
	for i := range lines {
		PREFETCHT1(Mem{Base: m.ahead, Disp: 64 * i})
	}
	ADDQ(U32(64*lines), m.ahead)
	CMPQ(m.ahead, m.aheadEnd)
	CMOVQHI(m.aheadEnd, m.ahead)
}

func nibble(n Register) GPVirtual {
	r := GP64()
	MOVQ(U32(longLength), r)
	CMPQ(n, r)
	CMOVQLT(n, r)
	return r
}

func matches() {
	TEXT("matchesAVX2", NOSPLIT,
		"func(dst *byte, block []byte, maps *byte, planeLen int, next []byte) (out, done int)")
	m := matcher{
		maps: Load(Param("maps"), GP64()), block: Load(Param("block").Base(), GP64()),
		out: Load(Param("dst"), GP64()), done: GP64(), at: GP64(),
		ahead: Load(Param("next").Base(), GP64()), aheadEnd: AllocLocal(8),
	}
	aheadEnd := Load(Param("next").Len(), GP64())
	ADDQ(m.ahead, aheadEnd)
	MOVQ(aheadEnd, m.aheadEnd)
	last := Load(Param("block").Len(), GP64())
	SUBQ(U8(matchMargin), last)
	XORQ(m.done, m.done)
	MOVQ(I32(-stride), m.at)

	Label("skip")
	ADDQ(U8(stride), m.at)
	Label("search")
	CMPQ(m.at, last)
	JGT(LabelRef("finish"))
	m.prefetch()
	repeats, copies := m.window(0, m.at), m.window(1, m.at)
	skipped := starts(repeats)
	ORQ(starts(copies), skipped)
	TZCNTQ(skipped, skipped)
	CMPQ(skipped, U8(stride))
	JGE(LabelRef("skip"))
	ADDQ(skipped, m.at)
	CMPQ(m.at, last)
	JGT(LabelRef("finish"))

	end, other := m.end(0, repeats, skipped, "repeats"), m.end(1, copies, skipped, "copies")
	offset := GP64()
	MOVQ(U32(1), offset)
	planeLen := Load(Param("planeLen"), GP64())
	CMPQ(other, end)
	CMOVQGT(planeLen, offset)
	CMOVQGT(other, end)

	length, literals := GP64(), GP64()
	LEAQ(Mem{Base: end, Disp: -minMatch}, length)
	SUBQ(m.at, length)
	MOVQ(m.at, literals)
	SUBQ(m.done, literals)
	token := nibble(literals)
	SHLQ(U8(4), token)
	ORQ(nibble(length), token)
	MOVB(token.As8(), Mem{Base: m.out})
	INCQ(m.out)
	CMPQ(literals, U8(longLength))
	JLT(LabelRef("literals"))
	m.putLength(literals, "literalsLength")

	// The literals go in moves of 8 bytes, which stay within the block, since a match follows.
	Label("literals")
	word := GP64()
	MOVQ(Mem{Base: m.block, Index: m.done, Scale: 1}, word)
	MOVQ(word, Mem{Base: m.out})
	ADDQ(U8(8), m.out)
	ADDQ(U8(8), m.done)
	CMPQ(m.done, m.at)
	JGE(LabelRef("offset"))
	Label("long")
	rest := GP64()
	LEAQ(Mem{Base: m.done, Disp: vector}, rest)
	CMPQ(rest, m.at)
	JGE(LabelRef("literals"))
	VMOVDQU(Mem{Base: m.block, Index: m.done, Scale: 1}, Y0)
	VMOVDQU(Y0, Mem{Base: m.out})
	ADDQ(U8(vector), m.out)
	MOVQ(rest, m.done)
	JMP(LabelRef("long"))

	Label("offset")
	SUBQ(m.at, m.done)
	SUBQ(m.done, m.out)
	MOVW(offset.As16(), Mem{Base: m.out})
	ADDQ(U8(2), m.out)
	MOVQ(end, m.done)
	MOVQ(end, m.at)
	CMPQ(length, U8(longLength))
	JLT(LabelRef("search"))
	m.putLength(length, "matchLength")
	JMP(LabelRef("search"))

	Label("finish")
	m.prefetch()
	JCS(LabelRef("finish"))
	SUBQ(Load(Param("dst"), GP64()), m.out)
	Store(m.out, Return("out"))
	Store(m.done, Return("done"))
	VZEROUPPER()
	RET()
}
