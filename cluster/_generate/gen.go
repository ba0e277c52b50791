// Command gen writes the finder's AVX2 routines. Each has a twin in cpu_kernels.go, which says what it computes.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"math"
	"os"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

const (
	lanes   = 8
	ignored = 1 << 31 // the level of a pixel that is masked or outside the frame
)

func main() {
	for size := 3; size <= 9; size += 2 {
		mark(size)
	}
	list()
	for _, dtype := range []string{"Int16", "Int32", "Float32", "Float64"} {
		gather(dtype)
	}
	drain()
	fold()
	Generate()
	if err := includeOffsets(flag.Lookup("out").Value.String()); err != nil {
		log.Fatal(err)
	}
}

// includeOffsets adds the header in which the compiler gives the offsets of struct fields. Avo has no call for it.
func includeOffsets(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, bytes.Replace(text, []byte("#include"), []byte("#include \"go_asm.h\"\n#include"), 1), 0o644)
}

// args is a routine's parameter a, a pointer to the Go struct of that name.
type args struct {
	name string
	base Register
}

func loadArgs(name string) args { return args{name, Load(Param("a"), GP64())} }

func (a args) field(name string) Mem {
	return Mem{Symbol: Symbol{Name: a.name + "_" + name}, Base: a.base}
}

func (a args) length(slice string) Mem { return a.field(slice).Offset(8) }

// get loads an int, or a slice's address.
func (a args) get(name string) GPVirtual {
	r := GP64()
	MOVQ(a.field(name), r)
	return r
}

// from loads the address of a slice's element.
func (a args) from(slice string, index Register, width uint8) GPVirtual {
	r := a.get(slice)
	LEAQ(at(r, index, width), r)
	return r
}

func at(base, index Register, width uint8) Mem { return Mem{Base: base, Index: index, Scale: width} }

func zero() GPVirtual {
	r := GP64()
	XORL(r.As32(), r.As32())
	return r
}

func splat(x uint32) VecVirtual {
	r, v := GP32(), YMM()
	MOVL(U32(x), r)
	VMOVD(r, v.AsX())
	VPBROADCASTD(v.AsX(), v)
	return v
}

func splatFloat64(x float64) VecVirtual {
	r, v := GP64(), YMM()
	MOVQ(U64(math.Float64bits(x)), r)
	VMOVQ(r, v.AsX())
	VPBROADCASTQ(v.AsX(), v)
	return v
}

func load(m Mem) VecVirtual {
	v := YMM()
	VMOVDQU(m, v)
	return v
}

// do applies a three-operand instruction into a new register. As in Go's assembly, a subtraction gives b − a.
func do(instruction func(a, b, dst Op), a, b Op) VecVirtual {
	v := YMM()
	instruction(a, b, v)
	return v
}

// Avo gives the instructions that have masked AVX-512 forms any number of operands.
func three(instruction func(...Op)) func(a, b, dst Op) {
	return func(a, b, dst Op) { instruction(a, b, dst) }
}

var (
	add, sub, larger = three(VPADDD), three(VPSUBD), three(VPMAXSD)
	equal, greater   = three(VPCMPEQD), three(VPCMPGTD)
)

// repeat runs body at least once, and steps i until it reaches end.
func repeat(label string, i Register, step uint8, end Op, body func()) {
	Label(label)
	body()
	ADDQ(U8(step), i)
	CMPQ(i, end)
	JLT(LabelRef(label))
}

// values returns 8 pixels above their levels, and 0 where the level is the one in none.
func values(raw, level Mem, none Register) VecVirtual {
	v, l := YMM(), load(level)
	VPMOVZXWD(raw, v)
	VPSLLD(U8(8), v, v)
	VPSUBD(l, v, v)
	return do(VPANDN, v, do(equal, none, l))
}

// addWide adds the 8 unsigned lanes of v, or their squares, to 8 uint64 in memory.
func addWide(v VecVirtual, sums Mem, squared bool) {
	high := XMM()
	VEXTRACTI128(U8(1), v, high)
	for i, half := range []Register{v.AsX(), high} {
		wide := YMM()
		VPMOVZXDQ(half, wide)
		if squared {
			VPMULUDQ(wide, wide, wide)
		}
		VPADDQ(sums.Offset(32*i), wide, wide)
		VMOVDQU(wide, sums.Offset(32*i))
	}
}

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

	repeat("across", i, lanes, end, func() {
		peak := m.window(larger, at(peaks, i, 4).Offset(4*lanes))
		total := m.window(add, at(sums, i, 4).Offset(4*lanes))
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
		scaled := do(add, at(level, i, 4), v)
		sample := do(VPANDN, do(VPOR, m.one, scaled), loud)
		VMOVDQU(do(add, at(packed, i, 4), sample), at(packed, i, 4))

		CMPB(m.field("extras"), U8(0))
		JEQ(LabelRef("next"))
		VPSUBD(do(greater, m.lastG0, scaled), m.switched, m.switched)
		VMOVDQU(total, at(m.get("totals"), i, 4))
		CMPQ(m.length("squares"), U8(0))
		JEQ(LabelRef("next"))
		VPSRLD(U8(8), sample, sample)
		addWide(sample, at(m.get("squares"), i, 8), true)
		Label("next")
	})
}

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

// gather writes whole vectors, each over the excess of the one before.
func gather(dtype string) {
	width := map[string]uint8{"Int16": 2, "Int32": 4, "Float32": 4, "Float64": 8}[dtype]
	TEXT("gather"+dtype+"AVX2", NOSPLIT, "func(a *struct{}) (large bool)")
	a := loadArgs("gatherArgs")
	none, reach := splat(ignored), splat(0)
	var factor VecVirtual
	switch dtype {
	case "Float32":
		factor = splat(math.Float32bits(1.0 / 256))
	case "Float64":
		factor = splatFloat64(1.0 / 256)
	default:
		factor = splat(128)
	}
	store := func(v VecVirtual, out Mem) {
		high := XMM()
		switch dtype {
		case "Float32":
			VCVTDQ2PS(v, v)
			VMULPS(factor, v, v)
			VMOVDQU(v, out)
		case "Float64":
			VEXTRACTI128(U8(1), v, high)
			for i, half := range []Register{v.AsX(), high} {
				wide := YMM()
				VCVTDQ2PD(half, wide)
				VMULPD(factor, wide, wide)
				VMOVDQU(wide, out.Offset(32*i))
			}
		default:
			whole := YMM()
			VPABSD(v, whole)
			VPADDD(factor, whole, whole)
			VPSRLD(U8(8), whole, whole)
			VPSIGND(v, whole, v)
			if dtype == "Int32" {
				VMOVDQU(v, out)
				return
			}
			VPOR(whole, reach, reach)
			VEXTRACTI128(U8(1), v, high)
			VPACKSSDW(high, v.AsX(), high)
			VMOVDQU(high, out)
		}
	}

	out, centres, size, stride, cols := a.get("dst"), a.get("centres"), a.get("size"), a.get("stride"), a.get("cols")
	i := zero()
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

		row, ahead := zero(), a.get("ahead")
		repeat("row", row, 1, size, func() {
			PREFETCHT1(at(raw, ahead, 2))
			store(values(Mem{Base: raw}, Mem{Base: level}, none), Mem{Base: out})
			CMPQ(size, U8(lanes))
			JLE(LabelRef("next"))
			store(values(Mem{Base: raw, Disp: 2 * lanes}, Mem{Base: level, Disp: 4 * lanes}, none), Mem{Base: out, Disp: int(width) * lanes})
			Label("next")
			LEAQ(at(raw, cols, 2), raw)
			LEAQ(at(level, stride, 4), level)
			LEAQ(at(out, size, width), out)
		})
	})
	large := GP8L()
	VPTEST(splat(^uint32(math.MaxInt16)), reach)
	SETNE(large)
	Store(large, Return("large"))
	VZEROUPPER()
	RET()
}

func drain() {
	TEXT("drainAVX2", NOSPLIT, "func(a *struct{})")
	a := loadArgs("epochArgs")
	level, packed, count, sum, quiet := a.get("level"), a.get("packed"), a.get("count"), a.get("sum"), a.get("quiet")
	none, low, nothing, i := splat(ignored), splat(0xFF), splat(0), zero()
	repeat("pixels", i, lanes, a.length("level"), func() {
		p := do(VPANDN, at(packed, i, 4), do(equal, at(level, i, 4), none))
		VMOVDQU(nothing, at(packed, i, 4))
		k := do(VPAND, low, p)
		VPSRLD(U8(8), p, p)
		VMOVDQU(do(add, at(count, i, 4), k), at(count, i, 4))
		VMOVDQU(do(add, at(sum, i, 4), p), at(sum, i, 4))
		addWide(k, at(quiet, i, 8), false)
	})
	VZEROUPPER()
	RET()
}

func fold() {
	TEXT("foldAVX2", NOSPLIT, "func(a *struct{})")
	a := loadArgs("epochArgs")
	level, next, count, sum, means := a.get("level"), a.get("next"), a.get("count"), a.get("sum"), a.get("mean")
	none, nothing, half, scale, window := splat(ignored), splat(0), splatFloat64(0.5), splatFloat64(256), YMM()
	VPBROADCASTD(a.field("window"), window)
	VCVTDQ2PD(window.AsX(), window)
	plus, minus, times := three(VADDPD), three(VSUBPD), three(VMULPD)
	nearest := func(x Register) VecVirtual {
		v := do(plus, half, x)
		VROUNDPD(U8(9), v, v) // down
		return v
	}
	take := func(m Mem) VecVirtual {
		v := YMM()
		VCVTDQ2PD(m, v)
		VMOVDQU(nothing.AsX(), m)
		return v
	}
	i := zero()
	repeat("pixels", i, lanes/2, a.length("level"), func() {
		mean, k := load(at(means, i, 8)), take(at(count, i, 4))
		base := nearest(mean)
		s1 := do(minus, do(times, k, base), take(at(sum, i, 4))) // whole numbers, so exact
		d1 := do(minus, do(times, k, do(minus, base, mean)), s1)
		mean = do(plus, do(three(VDIVPD), window, d1), mean)
		VMOVDQU(mean, at(means, i, 8))
		fresh, masked := XMM(), XMM()
		VCVTTPD2DQY(nearest(do(times, scale, mean)), fresh)
		VPCMPEQD(at(level, i, 4), none.AsX(), masked)
		VPBLENDVB(masked, none.AsX(), fresh, fresh)
		VMOVDQU(fresh, at(next, i, 4))
	})
	VZEROUPPER()
	RET()
}
