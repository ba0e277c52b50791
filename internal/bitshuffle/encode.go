package bitshuffle

import (
	"encoding/binary"
	"slices"
)

// Parameters returns the filter's parameters (cd_values) for the chunks that an Encoder makes.
func Parameters(elemSize int) []uint32 {
	return []uint32{0, 4, uint32(elemSize), 0, uint32(LZ4)} // the first two are a version
}

// An Encoder makes chunks with LZ4 and default blocks, from elements of 1 to 64 bytes. It is
// scratch memory for one goroutine, and its zero value is ready.
type Encoder struct {
	planes [targetBlock]byte
	packer packer
}

// Append appends the chunk of src to dst.
func (e *Encoder) Append(dst, src []byte, elemSize int) []byte {
	return e.AppendBlocks(AppendHeader(dst, len(src), elemSize), src, elemSize)
}

// AppendHeader appends the start of a chunk that unpacks to n bytes.
func AppendHeader(dst []byte, n, elemSize int) []byte {
	dst = binary.BigEndian.AppendUint64(dst, uint64(n))
	return binary.BigEndian.AppendUint32(dst, uint32(DefaultBlock(elemSize)*elemSize))
}

// AppendBlocks appends a part of a chunk, so that several cores can share one. Each part but the
// last must be whole blocks.
func (e *Encoder) AppendBlocks(dst, src []byte, elemSize int) []byte {
	blockBytes := DefaultBlock(elemSize) * elemSize
	for {
		n := nextBlock(len(src), blockBytes, elemSize)
		if n == 0 {
			return append(dst, src...)
		}
		planes := e.planes[:n]
		shuffleBlock(planes, src[:n], elemSize)
		next := src[n:min(n+blockBytes, len(src))]
		dst = slices.Grow(dst, 4+packedRoom)
		room := dst[len(dst):cap(dst)]
		packed := e.packer.pack(room[4:], planes, n/(8*elemSize), next)
		binary.BigEndian.PutUint32(room, uint32(packed))
		dst, src = dst[:len(dst)+4+packed], src[n:]
	}
}
