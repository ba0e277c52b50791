// Command gen writes the finder's AVX2 and AVX-512 routines. Each has a twin in package cluster,
// which says what it computes.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"regexp"
	"slices"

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
	listCompressed()
	for _, dtype := range []string{"Int16", "Int32", "Float32", "Float64"} {
		gather(dtype)
		convert(dtype)
	}
	prepare()
	sift(false)
	sift(true)
	switched()
	confirm()
	prefetch()
	drainNarrow()
	widen()
	drain()
	fold(false)
	fold(true)
	cuts()
	Generate()
	if err := includeOffsets(flag.Lookup("out").Value.String()); err != nil {
		log.Fatal(err)
	}
}

// includeOffsets adds the header in which the compiler gives the offsets of struct fields. Avo has no call for it.
// It also refuses the registers that Avo takes when those of AVX2 run out.
func includeOffsets(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if high := regexp.MustCompile(`\b[XY](1[6-9]|[23]\d)\b`).Find(text); high != nil {
		return fmt.Errorf("register %s needs AVX-512: use fewer at once", high)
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
	offset := a.name + "_" + name
	embedded := []string{"cuts", "bases", "newHits", "newQuiet", "live"}
	if slices.Contains(embedded, name) {
		offset = a.name + "_narrowBand+narrowBand_" + name
	}
	return Mem{Symbol: Symbol{Name: offset}, Base: a.base}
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
