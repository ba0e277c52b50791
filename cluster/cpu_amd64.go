package cluster

import (
	"golang.org/x/sys/cpu"

	"github.com/photonflow/photonflow/frame"
)

//go:generate go run -C _generate . -out ../cpu_amd64.s

// vectorKernels returns the sets that this processor can run, the fastest last.
func vectorKernels(f Format) []cpuKernels {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasBMI1 || !cpu.X86.HasPOPCNT {
		return nil
	}
	mark := map[int]func(*markArgs) int{3: mark3AVX2, 5: mark5AVX2, 7: mark7AVX2, 9: mark9AVX2}[f.Size]
	spill := map[frame.DType]func(*gatherArgs) bool{
		frame.Int16: gatherInt16AVX2, frame.Int32: gatherInt32AVX2, frame.Float32: gatherFloat32AVX2, frame.Float64: gatherFloat64AVX2,
	}[f.DType]
	record := f.RecordSize()
	gather := func(a *gatherArgs) int { return gatherAVX2(a, spill, record) }
	avx2 := cpuKernels{
		"avx2", mark, listAVX2, gather, drainAVX2, foldAVX2, foldNoiseAVX2, cutsAVX2, nil,
	}
	if f.Size != 3 {
		return []cpuKernels{avx2}
	}
	avx2.narrow = narrowVectors("avx2", siftAVX2, f.DType)
	if !cpu.X86.HasAVX512F || !cpu.X86.HasAVX512BW {
		return []cpuKernels{avx2}
	}
	avx512 := avx2
	avx512.narrow = narrowVectors("avx512", siftAVX512, f.DType)
	if cpu.X86.HasAVX512VBMI2 {
		avx512.list = listAVX512
	}
	return []cpuKernels{avx2, avx512}
}

func narrowVectors(name string, sift func(*narrowArgs), dtype frame.DType) *narrowKernels {
	write := map[frame.DType]func([]byte, []int32, int) bool{
		frame.Int16: convertInt16AVX2, frame.Int32: convertInt32AVX2,
		frame.Float32: convertFloat32AVX2, frame.Float64: convertFloat64AVX2,
	}[dtype]
	convert := func(dst []byte, windows []int32, ahead int) (saturated int) {
		if large := write(dst, windows, ahead); large {
			return saturatedIn(windows)
		}
		return 0
	}
	return &narrowKernels{
		name, prepareAVX2, prefetchAVX2, sift, confirmAVX2, switchedAVX2, drainNarrowAVX2,
		widenAVX2, convert,
	}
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

// listAVX2 and the next are listGo, and overwrite up to listSlack elements after those they return.
//
//go:noescape
func listAVX2(dst []uint32, words []uint64) (n int)

//go:noescape
func listAVX512(dst []uint32, words []uint64) (n int)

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

// The rest are the narrowKernels.

//go:noescape
func prepareAVX2(a *narrowArgs) (largest int)

//go:noescape
func prefetchAVX2(words []uint16)

//go:noescape
func siftAVX2(a *narrowArgs)

//go:noescape
func siftAVX512(a *narrowArgs)

//go:noescape
func confirmAVX2(a *narrowArgs) (centres int)

//go:noescape
func switchedAVX2(a *narrowArgs) (n int)

//go:noescape
func drainNarrowAVX2(a *narrowArgs)

//go:noescape
func widenAVX2(dst []uint64, src []uint16)

// convertInt16AVX2 and the next three do not count saturated values, but report whether there may
// be any.
//
//go:noescape
func convertInt16AVX2(dst []byte, windows []int32, ahead int) (large bool)

//go:noescape
func convertInt32AVX2(dst []byte, windows []int32, ahead int) (large bool)

//go:noescape
func convertFloat32AVX2(dst []byte, windows []int32, ahead int) (large bool)

//go:noescape
func convertFloat64AVX2(dst []byte, windows []int32, ahead int) (large bool)
