package bitshuffle

import (
	"unsafe"

	"golang.org/x/sys/cpu"
)

//go:generate go run -C _generate . -out ../kernels_amd64.s

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

// minPlane is the least length of a plane, in bytes, that the vector code takes.
const minPlane = 32

func shuffleBlock(planes, elements []byte, elemSize int) {
	planeLen := len(elements) / (8 * elemSize)
	planes = planes[:len(elements)]
	switch vector := hasAVX2 && planeLen >= minPlane; {
	case vector && elemSize == 2:
		shuffle2AVX2(&elements[0], &planes[0], planeLen)
	case vector && elemSize == 4:
		shuffle4AVX2(&elements[0], &planes[0], planeLen)
	case vector && elemSize == 8:
		shuffle8AVX2(&elements[0], &planes[0], planeLen)
	default:
		shuffleGo(planes, elements, elemSize)
	}
}

func unshuffleBlock(elements, planes []byte, elemSize int) {
	planeLen := len(elements) / (8 * elemSize)
	planes = planes[:len(elements)]
	switch vector := hasAVX2 && planeLen >= minPlane; {
	case vector && elemSize == 2:
		unshuffle2AVX2(&elements[0], &planes[0], planeLen)
	case vector && elemSize == 4:
		unshuffle4AVX2(&elements[0], &planes[0], planeLen)
	case vector && elemSize == 8:
		unshuffle8AVX2(&elements[0], &planes[0], planeLen)
	default:
		unshuffleGo(elements, planes, elemSize)
	}
}

func equalBits(bits []uint64, a, b []byte) {
	if !hasAVX2 || len(bits) == 0 {
		equalBitsGo(bits, a, b)
		return
	}
	a, b = a[:64*len(bits)], b[:64*len(bits)]
	equalBitsAVX2(&bits[0], &a[0], &b[0], len(bits))
}

func (p *packer) matches(dst, block []byte, planeLen int, next []byte) (out, done int) {
	if !hasAVX2 {
		return p.matchesGo(dst, block, planeLen)
	}
	return matchesAVX2(&dst[0], block, (*byte)(unsafe.Pointer(p)), planeLen, next)
}

// matchesAVX2 is matchesGo. It has little use for the memory bus, so it prefetches next meanwhile.
//
//go:noescape
func matchesAVX2(dst *byte, block []byte, maps *byte, planeLen int, next []byte) (out, done int)

// shuffle2AVX2 and the next two are shuffleGo, each for one size of element.
//
//go:noescape
func shuffle2AVX2(elements, planes *byte, planeLen int)

//go:noescape
func shuffle4AVX2(elements, planes *byte, planeLen int)

//go:noescape
func shuffle8AVX2(elements, planes *byte, planeLen int)

// unshuffle2AVX2 and the next two are unshuffleGo.
//
//go:noescape
func unshuffle2AVX2(elements, planes *byte, planeLen int)

//go:noescape
func unshuffle4AVX2(elements, planes *byte, planeLen int)

//go:noescape
func unshuffle8AVX2(elements, planes *byte, planeLen int)

// equalBitsAVX2 is equalBitsGo.
//
//go:noescape
func equalBitsAVX2(bits *uint64, a, b *byte, words int)
