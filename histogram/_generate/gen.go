// Command gen writes the histogram's AVX2 routines. Each has a twin in package histogram, which says what it computes.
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
	line       = 64
	tileWidth  = 256 // cpuTileWidth
	tileStride = tileWidth + line
)

func main() {
	gather()
	for _, kind := range []string{"Uint16", "Tracked", "Float32", "Float64"} {
		list(kind)
	}
	fold()
	add(1, ADDB, DECB)
	add(2, ADDW, DECW)
	add(4, ADDL, DECL)
	add(8, ADDQ, DECQ)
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

// fields gives the fields of the Go struct of that name at base.
func fields(name string, base Register) func(string) Mem {
	return func(field string) Mem { return Mem{Symbol: Symbol{Name: name + "_" + field}, Base: base} }
}

func get(from Op) GPVirtual {
	r := GP64()
	MOVQ(from, r)
	return r
}

// do applies an instruction into a new register. As in Go's assembly, a subtraction of a and b gives b − a.
func do(instruction func(...Op), operands ...Op) VecVirtual {
	v := YMM()
	instruction(append(operands, v)...)
	return v
}

// Avo gives a fixed number of operands to the instructions that have no AVX-512 form.
func load(ops ...Op)   { VMOVDQU(ops[0], ops[1]) }
func andNot(ops ...Op) { VPANDN(ops[0], ops[1], ops[2]) }

func splatFloat64(x float64) VecVirtual {
	v := XMM()
	VMOVQ(get(U64(math.Float64bits(x))), v)
	return do(VPBROADCASTQ, v)
}

func gather() {
	const framesAhead = 16
	TEXT("gatherAVX2", NOSPLIT, "func(tile, frames []byte, frameBytes int)")
	to, from := Load(Param("tile").Base(), GP64()), Load(Param("frames").Base(), GP64())
	left, size, ahead := Load(Param("frames").Len(), GP64()), Load(Param("frameBytes"), GP64()), GP64()
	IMUL3Q(U8(framesAhead), size, ahead)
	Label("frame")
	for x := 0; x < tileWidth; x += line {
		PREFETCHT0(Mem{Base: from, Index: ahead, Scale: 1, Disp: x})
	}
	PREFETCHT0(Mem{Base: from, Index: ahead, Scale: 1, Disp: tileWidth - 1}) // frames need not start on a line
	for x := 0; x < tileWidth; x += 32 {
		VMOVDQU(do(load, Mem{Base: from, Disp: x}), Mem{Base: to, Disp: x})
	}
	ADDQ(U32(tileStride), to)
	ADDQ(size, from)
	SUBQ(size, left)
	JGT(LabelRef("frame"))
	VZEROUPPER()
	RET()
}

// fold takes s1 from the raw sum in floating point, which is exact for whole numbers of its size.
func fold() {
	TEXT("foldAVX2", NOSPLIT, "func(p *struct{}, window float64)")
	p := fields("stripPedestal", Load(Param("p"), GP64()))
	address, err := Param("window").Resolve()
	if err != nil {
		log.Fatal(err)
	}
	window, half, scale := do(VBROADCASTSD, address.Addr), splatFloat64(0.5), splatFloat64(256)
	nearest := func(x Register) VecVirtual {
		v := do(VADDPD, half, x)
		VROUNDPD(U8(9), v, v) // down
		return v
	}
	for i := 0; i < 8; i += 4 {
		mean, level := do(load, p("mean").Offset(8*i)), XMM()
		k, sum, base := do(VCVTDQ2PD, p("quiet").Offset(4*i)), do(VCVTDQ2PD, p("sum").Offset(4*i)), nearest(mean)
		f, s1 := do(VSUBPD, base, mean), do(VSUBPD, do(VMULPD, k, base), sum)
		mean = do(VADDPD, do(VDIVPD, window, do(VSUBPD, do(VMULPD, k, f), s1)), mean)
		VMOVDQU(mean, p("mean").Offset(8*i))
		VCVTTPD2DQY(nearest(do(VMULPD, scale, mean)), level)
		VMOVDQU(level, p("level").Offset(4*i))
	}
	VPXOR(half, half, half)
	VMOVDQU(half, p("quiet"))
	VMOVDQU(half, p("sum"))
	VZEROUPPER()
	RET()
}

// add lets a full counter wrap, and takes that back out of line.
func add(size uint8, plus func(a, b Op), decrement func(Op)) {
	const unroll, lookAhead = 8, 384
	TEXT(fmt.Sprint("add", 8*size), NOSPLIT, "func(counts []byte, offsets []uint32, pace int)")
	counts, offsets := Load(Param("counts").Base(), GP64()), Load(Param("offsets").Base(), GP64())
	left, pace, next := Load(Param("offsets").Len(), GP64()), Load(Param("pace"), GP64()), Load(Param("counts").Len(), GP64())
	offset := GP64()
	counter := Mem{Base: counts, Index: offset, Scale: size}
	ADDQ(counts, next)
	// loop takes n offsets at a time, and leaves at least spare of them.
	loop := func(name string, n, spare int, prefetch func(i int)) {
		label := func(part string, i int) string { return fmt.Sprint(name, part, i) }
		Label(name)
		JMP(LabelRef(name + "Test"))
		for i := range n {
			Label(label("Full", i))
			decrement(counter)
			JMP(LabelRef(label("Added", i)))
		}
		Label(name + "Add")
		for i := range n {
			prefetch(i)
			MOVL(Mem{Base: offsets, Disp: 4 * i}, offset.As32())
			plus(U8(1), counter)
			JCS(LabelRef(label("Full", i)))
			Label(label("Added", i))
		}
		ADDQ(U8(4*n), offsets)
		SUBQ(U8(n), left)
		Label(name + "Test")
		CMPQ(left, U32(n+spare))
		JGE(LabelRef(name + "Add"))
	}
	CMPQ(pace, U8(line))
	JLE(LabelRef("dense"))
	XORQ(pace, pace)
	loop("sparse", unroll, lookAhead, func(i int) {
		MOVL(Mem{Base: offsets, Disp: 4 * (i + lookAhead)}, offset.As32())
		PREFETCHT0(counter)
	})
	loop("dense", unroll, 0, func(i int) {
		if i%4 == 0 { // offsetsPerPrefetch
			PREFETCHT1(Mem{Base: next})
			ADDQ(pace, next)
		}
	})
	loop("rest", 1, 0, func(int) {})
	RET()
}
