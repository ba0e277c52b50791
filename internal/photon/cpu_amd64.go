package photon

import (
	"golang.org/x/sys/cpu"

	"github.com/photonflow/photonflow/frame"
)

//go:generate go run -C _generate . -out ../cpu_amd64.s

func fastestKernels(t frame.DType) cpuKernels {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasPOPCNT {
		return portableKernels(t)
	}
	return cpuKernels{
		name:           "avx2",
		centres:        centresAVX2,
		columns:        forType(t, columnsInt16AVX2, columnsInt32AVX2, columnsFloat32AVX2, columnsFloat64AVX2),
		energies:       energiesAVX2,
		count:          countAVX2,
		slots:          slotsAVX2,
		windows:        windowsAVX2,
		shares:         sharesAVX2,
		offsets:        offsetsAVX2,
		offsetElements: offsetElementsAVX2,
		locate:         locateAVX2,
		pick:           pickAVX2,
		increment:      incrementAVX2,
		addMoments: forType(t,
			addMomentsInt16AVX2, addMomentsInt32AVX2, addMomentsFloat32AVX2, addMomentsFloat64AVX2),
	}
}

// setBits has, for each byte, the positions of its set bits: the permutation that packs those lanes together.
//
//nolint:unused // the assembly reads it
var setBits = func() (table [256][8]uint8) {
	for mask := range table {
		positions := table[mask][:0]
		for i := range uint8(8) {
			if mask>>i&1 != 0 {
				positions = append(positions, i)
			}
		}
	}
	return table
}()

// Each of these is its namesake in Go.

//go:noescape
func centresAVX2(b *block)

//go:noescape
func columnsInt16AVX2(b *block, planes *[4]floatPlane, valueOffset, factorOffset int)

//go:noescape
func columnsInt32AVX2(b *block, planes *[4]floatPlane, valueOffset, factorOffset int)

//go:noescape
func columnsFloat32AVX2(b *block, planes *[4]floatPlane, valueOffset, factorOffset int)

//go:noescape
func columnsFloat64AVX2(b *block, planes *[4]floatPlane, valueOffset, factorOffset int)

//go:noescape
func energiesAVX2(b *block, size int)

//go:noescape
func countAVX2(plane *intPlane, value int32) uint64

//go:noescape
func slotsAVX2(b *block, bins *binning)

//go:noescape
func windowsAVX2(b *block)

//go:noescape
func sharesAVX2(b *block, first, axis int)

//go:noescape
func offsetsAVX2(b *block, axis int)

//go:noescape
func offsetElementsAVX2(b *block)

//go:noescape
func locateAVX2(b *block)

//go:noescape
func pickAVX2(l *list, entries *intPlane, firstRecord int32, own share)

//go:noescape
func incrementAVX2(low []uint8, l *list) (wrapped int)

//go:noescape
func addMomentsInt16AVX2(moments []PixelMoments, l *list, cores []byte, recordSize, rowBytes int)

//go:noescape
func addMomentsInt32AVX2(moments []PixelMoments, l *list, cores []byte, recordSize, rowBytes int)

//go:noescape
func addMomentsFloat32AVX2(moments []PixelMoments, l *list, cores []byte, recordSize, rowBytes int)

//go:noescape
func addMomentsFloat64AVX2(moments []PixelMoments, l *list, cores []byte, recordSize, rowBytes int)
