package cluster

import (
	"golang.org/x/sys/cpu"

	"github.com/photonflow/photonflow/frame"
)

//go:generate go run -C _generate . -out ../cpu_amd64.s

func fastestKernels(f Format) cpuKernels {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasBMI1 || !cpu.X86.HasPOPCNT {
		return portableKernels
	}
	mark := map[int]func(*markArgs) int{3: mark3AVX2, 5: mark5AVX2, 7: mark7AVX2, 9: mark9AVX2}[f.Size]
	spill := map[frame.DType]func(*gatherArgs) bool{
		frame.Int16: gatherInt16AVX2, frame.Int32: gatherInt32AVX2, frame.Float32: gatherFloat32AVX2, frame.Float64: gatherFloat64AVX2,
	}[f.DType]
	record := f.RecordSize()
	gather := func(a *gatherArgs) int { return gatherAVX2(a, spill, record) }
	return cpuKernels{"avx2", mark, listAVX2, gather, drainAVX2, foldAVX2, foldNoiseAVX2, cutsAVX2}
}

// gatherAVX2 is gatherGo. Spill writes past its last record, where another thread may be at work, so that one is
// made aside.
func gatherAVX2(a *gatherArgs, spill func(*gatherArgs) bool, record int) (saturated int) {
	centres, dst, last := a.centres, a.dst, len(a.centres)-1
	a.pace = min(1+2*len(a.raw)/(len(centres)*a.size), cpuLine) // so as to cover the same band of the next frame
	a.centres = centres[:last]
	large := last > 0 && spill(a)
	a.centres, a.dst = centres[last:], a.spare[:]
	large = spill(a) || large
	copy(dst[last*record:], a.spare[:record])
	a.centres, a.dst = centres, dst
	if large {
		return gatherGo(a)
	}
	return 0
}

// mark3AVX2 and the next three are markGo, each for one size.
//
//go:noescape
func mark3AVX2(a *markArgs) (switched int)

//go:noescape
func mark5AVX2(a *markArgs) (switched int)

//go:noescape
func mark7AVX2(a *markArgs) (switched int)

//go:noescape
func mark9AVX2(a *markArgs) (switched int)

// listAVX2 is listGo, and overwrites up to listSlack elements after those it returns.
//
//go:noescape
func listAVX2(dst []uint32, words []uint64) (n int)

// gatherInt16AVX2 and the next three are gatherGo, each for one type, and overwrite up to 7 values after the last
// record. They do not count saturated values, but report whether there may be any.
//
//go:noescape
func gatherInt16AVX2(a *gatherArgs) (large bool)

//go:noescape
func gatherInt32AVX2(a *gatherArgs) (large bool)

//go:noescape
func gatherFloat32AVX2(a *gatherArgs) (large bool)

//go:noescape
func gatherFloat64AVX2(a *gatherArgs) (large bool)

// drainAVX2 is drainGo.
//
//go:noescape
func drainAVX2(a *epochArgs)

// foldAVX2 is foldGo.
//
//go:noescape
func foldAVX2(a *epochArgs)

// foldNoiseAVX2 is foldNoiseGo.
//
//go:noescape
func foldNoiseAVX2(a *epochArgs)

// cutsAVX2 is cutsGo.
//
//go:noescape
func cutsAVX2(a *epochArgs)
