package bitshuffle

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Decode unpacks a chunk that must fill dst exactly. A damaged chunk gives an error if its
// structure shows the damage: the format has no checksum.
//
// A chunk with the codec None does not say how long its blocks are. Decode takes them to be the
// default; Unshuffle takes any other length.
func Decode(dst, chunk []byte, elemSize int, codec Codec) error {
	if codec == None {
		return Unshuffle(dst, chunk, elemSize, 0)
	}
	if codec != LZ4 && codec != Zstd {
		return fmt.Errorf("bitshuffle: codec %d is not 0 (none), 2 (LZ4) or 3 (zstd)", codec)
	}
	if len(chunk) < headerLen {
		return fmt.Errorf("bitshuffle: a chunk of %d bytes has no header", len(chunk))
	}
	if err := checkLength(len(dst), binary.BigEndian.Uint64(chunk), elemSize); err != nil {
		return err
	}
	blockBytes := int(binary.BigEndian.Uint32(chunk[8:]))
	if blockBytes == 0 {
		blockBytes = DefaultBlock(elemSize) * elemSize
	}
	if blockBytes < 0 || blockBytes%(8*elemSize) != 0 {
		return fmt.Errorf("bitshuffle: a block of %d bytes is no multiple of 8 elements", blockBytes)
	}
	return decodeBlocks(dst, chunk[headerLen:], elemSize, blockBytes, codec)
}

// Unshuffle unpacks a chunk with the codec None. Block is the filter's fourth parameter: the
// elements in a block, or 0 for the default.
func Unshuffle(dst, chunk []byte, elemSize, block int) error {
	if err := checkLength(len(dst), uint64(len(chunk)), elemSize); err != nil {
		return err
	}
	if block < 0 || block%8 != 0 {
		return fmt.Errorf("bitshuffle: a block of %d elements is no multiple of 8", block)
	}
	if block == 0 {
		block = DefaultBlock(elemSize)
	}
	// A block longer than the chunk acts as any other such block, and its bytes could overflow.
	block = min(block, len(dst)/elemSize&^7+8)
	eachBlock(dst, chunk, elemSize, block, unshuffleBlock)
	return nil
}

func checkLength(want int, have uint64, elemSize int) error {
	const maxElemSize = 1 << 20
	if elemSize < 1 || elemSize > maxElemSize || want%elemSize != 0 {
		return fmt.Errorf("bitshuffle: cannot cut %d bytes into elements of %d", want, elemSize)
	}
	if have != uint64(want) {
		return fmt.Errorf("bitshuffle: the chunk holds %d bytes, not %d", have, want)
	}
	return nil
}

var planePool = sync.Pool{New: func() any { return new([]byte) }}

func decodeBlocks(dst, blocks []byte, elemSize, blockBytes int, codec Codec) error {
	scratch := planePool.Get().(*[]byte)
	defer planePool.Put(scratch)
	if need := min(blockBytes, len(dst)); len(*scratch) < need {
		*scratch = make([]byte, need)
	}
	for index := 0; ; index++ {
		n := nextBlock(len(dst), blockBytes, elemSize)
		if n == 0 {
			break
		}
		if len(blocks) < 4 || uint64(binary.BigEndian.Uint32(blocks)) > uint64(len(blocks)-4) {
			return fmt.Errorf("bitshuffle: the chunk ends inside block %d", index)
		}
		end := 4 + int(binary.BigEndian.Uint32(blocks))
		planes := (*scratch)[:n:n]
		if err := unpack(planes, blocks[4:end], codec); err != nil {
			return fmt.Errorf("bitshuffle: block %d is damaged: %w", index, err)
		}
		unshuffleBlock(dst[:n], planes, elemSize)
		dst, blocks = dst[n:], blocks[end:]
	}
	if len(blocks) != len(dst) {
		return fmt.Errorf("bitshuffle: %d bytes follow the last block, not %d", len(blocks), len(dst))
	}
	copy(dst, blocks)
	return nil
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

var errShort = errors.New("it holds too few bytes")

// unpack fills planes, whose capacity is its length.
func unpack(planes, packed []byte, codec Codec) error {
	if codec == LZ4 {
		n, err := lz4.UncompressBlock(packed, planes)
		if err == nil && n != len(planes) {
			return errShort
		}
		return err
	}
	decoder, err := zstdDecoder()
	if err != nil {
		return err
	}
	out, err := decoder.DecodeAll(packed, planes[:0])
	if err != nil {
		return err
	}
	if len(out) != len(planes) {
		return errShort
	}
	if &out[0] != &planes[0] { // the decoder wanted spare room
		copy(planes, out)
	}
	return nil
}
