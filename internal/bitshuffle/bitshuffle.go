// Package bitshuffle packs and unpacks the chunks of HDF5's filter 32008.
//
// A chunk is cut into blocks of a fixed number of elements, a multiple of 8. The rest, rounded down
// to 8 elements, is one more block. The last 0 to 7 elements follow as they are.
//
// A block of n elements is shuffled into 8 × elemSize planes of n/8 bytes. Plane 8j + k has bit k
// of byte j of each element. Element i is bit i%8 of a plane's byte i/8.
//
// With a codec, a chunk starts with its unpacked bytes (8 bytes, big-endian) and the bytes of a
// block (4 bytes). Each block is then its packed length (4 bytes) and its packed planes.
//
// All functions may be called from several goroutines at once.
package bitshuffle

// Filter is the filter's number in HDF5.
const Filter = 32008

// Codec is the fifth of the filter's parameters: what packs the planes.
type Codec uint32

// The codecs.
const (
	None Codec = 0
	LZ4  Codec = 2
	Zstd Codec = 3
)

const (
	headerLen   = 12
	targetBlock = 8192 // bytes
)

// DefaultBlock returns the elements in a block, where the filter's fourth parameter is 0.
func DefaultBlock(elemSize int) int { return max(targetBlock/elemSize&^7, 128) }

// nextBlock returns the bytes of the next block, or 0 if fewer than 8 elements are left.
func nextBlock(left, blockBytes, elemSize int) int {
	if left >= blockBytes {
		return blockBytes
	}
	return left - left%(8*elemSize)
}

func eachBlock(dst, src []byte, elemSize, block int, do func(dst, src []byte, elemSize int)) {
	for {
		n := nextBlock(len(src), block*elemSize, elemSize)
		if n == 0 {
			copy(dst[:len(src)], src)
			return
		}
		do(dst[:n], src[:n], elemSize)
		dst, src = dst[n:], src[n:]
	}
}
