package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// marker holds what the steps of mark share. The ring has the last size−1 rows of values, interleaved by vector, so
// that a column's rows are at fixed offsets.
type marker struct {
	args
	size                int
	row, stride, oldest GPVirtual // oldest is the offset in the ring of the row to replace
	none, one           VecVirtual
	lastG0, switched    VecVirtual
}

func (m marker) ringStep() U32 { return U32(32 * (m.size - 1)) }

// advance moves an offset in the ring on by some rows.
func (m marker) advance(offset GPVirtual, rows int) {
	wrapped := GP64()
	ADDQ(U32(32*rows), offset)
	MOVQ(offset, wrapped)
	SUBQ(m.ringStep(), wrapped)
	CMOVQGE(wrapped, offset)
}

func (m marker) rowTimes(n Op) GPVirtual {
	r := GP64()
	MOVQ(n, r)
	IMULQ(m.row, r)
	return r
}

func mark(size int) {
	TEXT(fmt.Sprintf("mark%dAVX2", size), NOSPLIT, "func(a *struct{}) (switched int)")
	m := marker{args: loadArgs("markArgs"), size: size, row: zero(), oldest: zero()}
	m.stride = m.get("stride")
	m.none, m.one, m.lastG0, m.switched = splat(ignored), splat(1), splat(0x3FFF<<8), splat(0)
	repeat("halo", m.row, 1, U8(size-1), func() { m.down("fill", false) })
	repeat("row", m.row, 1, m.field("rows"), func() {
		m.down("down", true)
		m.across()
	})

	sum, total := XMM(), GP64()
	VEXTRACTI128(U8(1), m.switched, sum)
	VPADDD(m.switched.AsX(), sum, sum)
	VPHADDD(sum, sum, sum)
	VPHADDD(sum, sum, sum)
	VMOVD(sum, total.As32())
	Store(total, Return("switched"))
	VZEROUPPER()
	RET()
}

// down puts a row into the ring, and if reduce is set, stores the maximum and the sum of each column.
func (m marker) down(label string, reduce bool) {
	raw, level := m.from("raw", m.rowTimes(m.field("cols")), 2), m.from("level", m.rowTimes(m.stride), 4)
	ring, ahead, x := m.get("ring"), m.get("ahead"), zero()
	LEAQ(at(raw, ahead, 2), ahead)
	var peaks, sums GPVirtual
	if reduce {
		peaks, sums = m.get("peaks"), m.get("sums")
	}
	repeat(label, x, lanes, m.stride, func() {
		PREFETCHT1(at(ahead, x, 2))
		v := values(at(raw, x, 2), at(level, x, 4), m.none)
		if reduce {
			peak, sum := v, v
			for i := range m.size - 1 {
				above := load(Mem{Base: ring, Disp: 32 * i})
				peak, sum = do(larger, above, peak), do(add, above, sum)
			}
			VMOVDQU(peak, at(peaks, x, 4).Offset(4*lanes))
			VMOVDQU(sum, at(sums, x, 4).Offset(4*lanes))
		}
		VMOVDQU(v, at(ring, m.oldest, 1))
		ADDQ(m.ringStep(), ring)
	})
	m.advance(m.oldest, 1)
}

// window combines the size columns around each of the 8 at centre.
func (m marker) window(combine func(a, b, dst Op), centre Mem) VecVirtual {
	if m.size < 9 {
		v := load(centre)
		for i := 1; i <= m.size/2; i++ {
			v = do(combine, centre.Offset(4*i), do(combine, centre.Offset(-4*i), v))
		}
		return v
	}
	// Columns 4 apart are combined first; shifts within the 128-bit halves then give the pairs in between.
	middle, last := load(centre), load(centre.Offset(16))
	left, right := do(combine, centre.Offset(-16), middle), do(combine, last, middle)
	v := do(combine, last, left)
	for i := 1; i < 4; i++ {
		pair := YMM()
		VPALIGNR(U8(4*i), left, right, pair)
		v = do(combine, pair, v)
	}
	return v
}

// across judges the row in the middle of those that down has just reduced.
func (m marker) across() {
	ring, i := GP64(), GP64()
	MOVQ(m.oldest, ring)
	m.advance(ring, m.size/2-1)
	ADDQ(m.field("ring"), ring)
	LEAQ(Mem{Base: m.row, Disp: -m.size / 2}, i)
	IMULQ(m.stride, i)
	level := m.from("level", i, 4)
	// Few registers are left, so i indexes the band, and the addresses of single rows are moved back to suit it.
	LEAQ(Mem{Base: m.row, Disp: 1 - m.size}, i)
	IMULQ(m.stride, i)
	centres, end := GP64(), GP64()
	MOVQ(i, centres)
	SHRQ(U8(3), centres)
	ADDQ(m.field("centres"), centres)
	LEAQ(at(i, m.stride, 1), end)
	NEGQ(i)
	peaks, sums := m.from("peaks", i, 4), m.from("sums", i, 4)
	LEAQ(at(level, i, 4), level)
	NEGQ(i)
	ts, us, packed := m.get("t"), m.get("u"), m.get("packed")

	var total, scaled, sample VecVirtual
	repeat("across", i, lanes, end, func() {
		peak := m.window(larger, at(peaks, i, 4).Offset(4*lanes))
		total = m.window(add, at(sums, i, 4).Offset(4*lanes))
		v, t := load(Mem{Base: ring}), load(at(ts, i, 4))
		lit := do(VPOR, do(greater, t, peak), do(greater, at(us, i, 4), total))
		bits := GP32()
		VMOVMSKPS(do(VPAND, lit, do(equal, v, peak)), bits)
		MOVB(bits.As8L(), Mem{Base: centres})
		INCQ(centres)
		ADDQ(m.ringStep(), ring)

		far := YMM()
		VPABSD(v, far)
		loud := do(VPOR, lit, do(greater, t, far))
		scaled = do(add, at(level, i, 4), v)
		sample = do(VPANDN, do(VPOR, m.one, scaled), loud)
		VMOVDQU(do(add, at(packed, i, 4), sample), at(packed, i, 4))
		CMPB(m.field("extras"), U8(0))
		JNE(LabelRef("extras")) // out of line, so that the plain loop takes no jump but its own
		Label("next")
	})
	JMP(LabelRef("judged"))

	Label("extras")
	VPSUBD(do(greater, m.lastG0, scaled), m.switched, m.switched)
	VMOVDQU(total, at(m.get("totals"), i, 4))
	CMPQ(m.length("squares"), U8(0))
	JEQ(LabelRef("next"))
	VPSRLD(U8(8), sample, sample)
	addWide(sample, at(m.get("squares"), i, 8), true)
	JMP(LabelRef("next"))
	Label("judged")
}
