// Command gen writes the photon engine's AVX2 routines. Each has a twin in package photon, which says what it computes.
package main

import (
	"bytes"
	"flag"
	"log"
	"math"
	"os"

	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// These repeat constants of package photon.
const (
	lanes      = 8
	planeBytes = 4 * 128
	rowPlanes  = 10 // in a row of block.values

	outsideWindows = -1
	outsideROI     = -3
	stray          = -5
	offSensor      = -2

	offsetBins  = 512
	tableStrips = 32
	runBits     = 10
	runHash     = 0x9E3779B9
	hashBits    = 16
	lookAhead   = 24
	momentScale = 256
	momentLimit = 1 << 30
)

// The predicates of VCMPPS and VCMPPD. Those with "not" hold for NaN.
const (
	less         = U8(0x11)
	notLess      = U8(0x15)
	ordered      = U8(0x07)
	greater      = U8(0x1e)
	greaterEqual = U8(0x1d)
)

var valueTypes = []valueType{{"Int16", 2}, {"Int32", 4}, {"Float32", 4}, {"Float64", 8}}

func main() {
	centres()
	for _, t := range valueTypes {
		columns(t)
	}
	energies()
	count()
	slots()
	windows()
	shares()
	offsets()
	offsetElements()
	locate()
	pick()
	increment()
	for _, t := range valueTypes {
		addMoments(t)
	}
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
	text = bytes.Replace(text, []byte("#include"), []byte("#include \"go_asm.h\"\n#include"), 1)
	return os.WriteFile(path, text, 0o644)
}

// field is a field of the Go struct at base, named as in go_asm.h.
func field(base Register, name string) Mem { return Mem{Symbol: Symbol{Name: name}, Base: base} }

// A block is the argument b of a routine that goes through the planes, one vector at a time.
type block struct {
	base Register
	at   GPVirtual // bytes into each plane
}

func blockArgument() block { return block{Load(Param("b"), GP64()), GP64()} }

func (b block) field(name string) Mem { return field(b.base, "block_"+name) }

func (b block) setting(name string) Mem {
	return field(b.base, "block_blockSettings+blockSettings_"+name)
}

// plane is the current vector of a plane.
func (b block) plane(name string) Mem { return b.field(name).Idx(b.at, 1) }

// loop runs body for every step bytes of the planes. Each turn prefetches a little of the next block's records.
func (b block) loop(label string, step int, body func()) {
	next := get(b.field("nextRecords"))
	XORQ(b.at, b.at)
	Label(label)
	PREFETCHT0(Mem{Base: next})
	ADDQ(b.field("recordsStep"), next)
	body()
	ADDQ(U32(step), b.at)
	CMPQ(b.at, U32(planeBytes))
	JLT(LabelRef(label))
	MOVQ(next, b.field("nextRecords"))
}

// each is a routine's last loop.
func (b block) each(step int, body func()) {
	b.loop("vector", step, body)
	VZEROUPPER()
	RET()
}

func get(from Op) GPVirtual {
	r := GP64()
	MOVQ(from, r)
	return r
}

func get32(from Mem) GPVirtual {
	r := GP64()
	MOVL(from, r.As32())
	return r
}

// do applies an instruction into a new register. As in Go's assembly, a subtraction of a and b gives b − a, and a
// comparison puts b on the left. A maximum or a minimum gives a if either is NaN.
func do(instruction func(...Op), operands ...Op) VecVirtual {
	v := YMM()
	instruction(append(operands, v)...)
	return v
}

// half is do for 128 bits.
func half(instruction func(...Op), operands ...Op) VecVirtual {
	v := XMM()
	instruction(append(operands, v)...)
	return v
}

// Avo gives a fixed number of operands to the instructions that have no AVX-512 form.
func load(ops ...Op)       { VMOVDQU(ops[0], ops[1]) }
func and(ops ...Op)        { VPAND(ops[0], ops[1], ops[2]) }
func andNot(ops ...Op)     { VPANDN(ops[0], ops[1], ops[2]) }
func or(ops ...Op)         { VPOR(ops[0], ops[1], ops[2]) }
func xor(ops ...Op)        { VPXOR(ops[0], ops[1], ops[2]) }
func blend(ops ...Op)      { VPBLENDD(ops[0], ops[1], ops[2], ops[3]) }
func insertHigh(ops ...Op) { VINSERTI128(U8(1), ops[0], ops[1], ops[2]) }
func bytesUp(ops ...Op)    { VPSLLDQ(ops[0], ops[1], ops[2]) }
func bytesDown(ops ...Op)  { VPSRLDQ(ops[0], ops[1], ops[2]) }

// choose takes each lane from ifSet where the mask's sign is set, and from otherwise elsewhere.
func choose(mask Register, ifSet Op, otherwise Register) VecVirtual {
	v := YMM()
	VBLENDVPS(mask, ifSet, otherwise, v)
	return v
}

func splat(from Op) VecVirtual { return do(VPBROADCASTD, from) }

func splatRegister(r GPVirtual) VecVirtual {
	v := XMM()
	VMOVD(r.As32(), v)
	return splat(v)
}

func splatArgument(argument gotypes.Component) VecVirtual {
	r := GP64()
	Load(argument, r.As32())
	return splatRegister(r)
}

func splatBits(bits uint32) VecVirtual {
	r := GP64()
	MOVL(U32(bits), r.As32())
	return splatRegister(r)
}

func splatInt(x int32) VecVirtual     { return splatBits(uint32(x)) }
func splatFloat(x float32) VecVirtual { return splatBits(math.Float32bits(x)) }

// gather loads 32 bits for each lane. On many processors VPGATHERDD is several times slower than this.
func gather(address func(lane int) Mem) VecVirtual {
	v := splat(address(0))
	for lane := 1; lane < lanes; lane++ {
		v = do(blend, U8(1<<lane), splat(address(lane)), v)
	}
	return v
}
