package gains

import (
	"math/bits"
	"unsafe"

	"golang.org/x/sys/cpu"
)

//go:generate go run -C _generate . -out ../cpu_amd64.s

// A convertFunc converts blocks of words as if all were ordinary. For each block it leaves in odd a bit for each
// usable pixel whose word or result is not, and it returns 0 if there is none. It prefetches the same pixels of the
// next frame, whose words lie ahead bytes further on, and need not exist.
type convertFunc func(dst unsafe.Pointer, words *uint16, constants *stageBlock, usable, odd *uint16,
	blocks, ahead int, top uint16) (anyOdd uint32)

// An addFunc is addPlain for a multiple of 8 values.
type addFunc func(sums *float64, values unsafe.Pointer, n int)

func fastest[T Value]() kernels[T] {
	if !cpu.X86.HasAVX2 {
		return plain[T]()
	}
	switch any(T(0)).(type) {
	case int16:
		return vectorKernels[T](convertOneInt16, convertThreeInt16, addInt16)
	case int32:
		return vectorKernels[T](convertOneInt32, convertThreeInt32, addInt32)
	}
	return vectorKernels[T](convertOneFloat32, convertThreeFloat32, addFloat32)
}

func vectorKernels[T Value](oneGain, threeGains convertFunc, add addFunc) kernels[T] {
	return kernels[T]{
		name: "avx2",
		convert: func(t *table, first int, dst []T, words, odd []uint16, counts *Counts) {
			convert, blocks := oneGain, len(words)/block
			if t.codes {
				convert = threeGains
			}
			done := blocks * block
			convertPlain(t, first+done, dst[done:], words[done:], nil, counts)
			if blocks == 0 {
				return
			}
			odd = odd[:blocks]
			constants, usable := &t.blocks[first/block*t.stages()], &t.usable[first/block]
			nextFrame := 2 * t.pixels
			if convert(unsafe.Pointer(&dst[0]), &words[0], constants, usable, &odd[0], blocks, nextFrame, t.top) == 0 {
				return
			}
			for b, set := range odd {
				for ; set != 0; set &= set - 1 {
					i := b*block + bits.TrailingZeros16(set)
					dst[i] = convertPixel[T](t, first+i, words[i], counts)
				}
			}
		},
		add: func(sums []float64, values []T) {
			n := len(values) &^ 7
			addPlain(sums[n:], values[n:])
			if n > 0 {
				add(&sums[0], unsafe.Pointer(&values[0]), n)
			}
		},
	}
}

//go:noescape
func convertOneInt16(dst unsafe.Pointer, words *uint16, constants *stageBlock, usable, odd *uint16,
	blocks, ahead int, top uint16) uint32

//go:noescape
func convertOneInt32(dst unsafe.Pointer, words *uint16, constants *stageBlock, usable, odd *uint16,
	blocks, ahead int, top uint16) uint32

//go:noescape
func convertOneFloat32(dst unsafe.Pointer, words *uint16, constants *stageBlock, usable, odd *uint16,
	blocks, ahead int, top uint16) uint32

//go:noescape
func convertThreeInt16(dst unsafe.Pointer, words *uint16, constants *stageBlock, usable, odd *uint16,
	blocks, ahead int, top uint16) uint32

//go:noescape
func convertThreeInt32(dst unsafe.Pointer, words *uint16, constants *stageBlock, usable, odd *uint16,
	blocks, ahead int, top uint16) uint32

//go:noescape
func convertThreeFloat32(dst unsafe.Pointer, words *uint16, constants *stageBlock, usable, odd *uint16,
	blocks, ahead int, top uint16) uint32

//go:noescape
func addInt16(sums *float64, values unsafe.Pointer, n int)

//go:noescape
func addInt32(sums *float64, values unsafe.Pointer, n int)

//go:noescape
func addFloat32(sums *float64, values unsafe.Pointer, n int)
