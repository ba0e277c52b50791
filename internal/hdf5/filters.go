package hdf5

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/photonflow/photonflow/internal/bitshuffle"
)

// The filters' registered numbers.
const (
	filterGzip, filterShuffle, filterFletcher = 1, 2, 3
	filterSzip, filterNbit, filterScaleOffset = 4, 5, 6
	filterLZF, filterLZ4, filterZstd          = 32000, 32004, 32015
)

// A filter is one step that a dataset's chunks went through when they were written.
type filter struct {
	number int
	values []uint32 // its cd_values
}

// value returns a parameter, or 0 if it was left out.
func (f filter) value(i int) int {
	if i < len(f.values) {
		return int(f.values[i])
	}
	return 0
}

// A decoder undoes a filter. It returns the start of room, or a part of src.
type decoder func(room, src []byte, f filter) ([]byte, error)

var decoders = map[int]decoder{
	filterGzip: inflate, filterShuffle: unshuffle, filterFletcher: checkFletcher,
	filterLZF: unpackLZF, filterLZ4: unpackLZ4, filterZstd: unpackZstd,
	bitshuffle.Filter: unpackBitshuffle,
}

// packedLimit is more than any filters make of so many bytes. Bitshuffle with blocks of 8 bytes
// and zstd comes closest.
func packedLimit(n int) int { return 4*n + 4096 }

// buffer is memory that is kept from one chunk to the next.
type buffer []byte

func (b *buffer) get(n int) []byte {
	if cap(*b) < n {
		*b = make([]byte, (n+n/8+15)&^7) // aligned for any element
	}
	return (*b)[:n:n]
}

// unpacker has one thread's buffers for the steps between filters.
type unpacker [2]buffer

// unpack fills dst from a stored chunk. Bit i of skipped is set if filter i was left out for it.
func (u *unpacker) unpack(dst, chunk []byte, filters []filter, skipped uint32) (err error) {
	first := bits.TrailingZeros32(^skipped) // the first filter that was applied
	spare := 0
	for i, f := range slices.Backward(filters) {
		if skipped>>i&1 != 0 {
			continue
		}
		room := dst
		if i != first && f.number != filterFletcher {
			room = u[spare].get(roomFor(len(dst), filters[:i]))
			spare = 1 - spare
		}
		if chunk, err = decoders[f.number](room, chunk, f); err != nil {
			return err
		}
	}
	if len(chunk) != len(dst) {
		return fmt.Errorf("it holds %d bytes, not %d", len(chunk), len(dst))
	}
	if len(dst) > 0 && &chunk[0] != &dst[0] {
		copy(dst, chunk)
	}
	return nil
}

// roomFor returns the most that these filters make of n bytes.
func roomFor(n int, filters []filter) int {
	for _, f := range filters {
		if f.number != filterShuffle && f.number != filterFletcher {
			return packedLimit(n)
		}
	}
	return n + 4*len(filters)
}

var errTooLong = errors.New("it holds too many bytes")

var inflaters sync.Pool

func inflate(room, src []byte, _ filter) (_ []byte, err error) {
	z, reused := inflaters.Get().(io.ReadCloser)
	if reused {
		err = z.(zlib.Resetter).Reset(bytes.NewReader(src), nil)
	} else {
		z, err = zlib.NewReader(bytes.NewReader(src))
	}
	if err != nil {
		return nil, err
	}
	defer inflaters.Put(z)
	// The checksum is tested only on reading the end, which may come after the room is full.
	for filled := 0; ; {
		into := room[filled:]
		if len(into) == 0 {
			into = make([]byte, 1)
		}
		n, err := z.Read(into)
		switch filled += n; {
		case filled > len(room):
			return nil, errTooLong
		case err == io.EOF:
			return room[:filled], nil
		case err != nil:
			return nil, err
		}
	}
}

// unshuffle takes byte j of every element from plane j. Bytes after the last element are plain.
func unshuffle(room, src []byte, f filter) ([]byte, error) {
	size := f.value(0)
	if size == 0 {
		return nil, errors.New("the shuffle filter has no element size")
	}
	if len(src) > len(room) {
		return nil, errTooLong
	}
	n := len(src) / size
	switch size {
	case 2:
		high := src[n : 2*n]
		for i, low := range src[:n] {
			binary.LittleEndian.PutUint16(room[2*i:], uint16(low)|uint16(high[i])<<8)
		}
	default:
		for j := 0; j < size && n > 0; j++ {
			for i, b := range src[j*n:][:n] {
				room[i*size+j] = b
			}
		}
	}
	copy(room[n*size:], src[n*size:])
	return room[:len(src)], nil
}

func checkFletcher(_, src []byte, _ filter) ([]byte, error) {
	if len(src) < 4 {
		return nil, errors.New("it has no checksum")
	}
	data, stored := src[:len(src)-4], binary.LittleEndian.Uint32(src[len(src)-4:])
	if fletcher32(data) != stored {
		return nil, errors.New("its Fletcher-32 checksum is wrong")
	}
	return data, nil
}

// fletcher32 sums big-endian words of 16 bits, with the carries added back in.
func fletcher32(data []byte) uint32 {
	fold := func(sum uint64) uint64 {
		for sum > 0xffff {
			sum = sum&0xffff + sum>>16
		}
		return sum
	}
	var low, high uint64
	for block := range slices.Chunk(data, 1<<16) { // too short to overflow a sum
		for ; len(block) >= 2; block = block[2:] {
			low += uint64(binary.BigEndian.Uint16(block))
			high += low
		}
		if len(block) == 1 {
			low += uint64(block[0]) << 8
			high += low
		}
		low, high = fold(low), fold(high)
	}
	return uint32(high<<16 | low)
}

// sizedRoom returns as much room as a chunk's header claims. LZ4's and bitshuffle's are alike.
func sizedRoom(room, src []byte) ([]byte, error) {
	if len(src) < 12 {
		return nil, fmt.Errorf("its %d bytes are too few for a header", len(src))
	}
	n := binary.BigEndian.Uint64(src)
	if n > uint64(len(room)) {
		return nil, errTooLong
	}
	return room[:n], nil
}

func unpackBitshuffle(room, src []byte, f filter) (_ []byte, err error) {
	size, block, codec := f.value(2), f.value(3), bitshuffle.Codec(f.value(4))
	if codec == bitshuffle.None {
		room = room[:min(len(room), len(src))]
		return room, bitshuffle.Unshuffle(room, src, size, block)
	}
	if room, err = sizedRoom(room, src); err != nil {
		return nil, err
	}
	return room, bitshuffle.Decode(room, src, size, codec)
}

// unpackLZ4 reads a big-endian u64 of bytes, a u32 of bytes a block, and the blocks. Each is a u32
// length and an LZ4 block, or the plain bytes if the length is theirs.
func unpackLZ4(room, src []byte, _ filter) (_ []byte, err error) {
	if room, err = sizedRoom(room, src); err != nil {
		return nil, err
	}
	blockBytes := int(binary.BigEndian.Uint32(src[8:]))
	if blockBytes == 0 {
		return nil, errors.New("its LZ4 blocks are empty")
	}
	src = src[12:]
	for block := range slices.Chunk(room, blockBytes) {
		if len(src) < 4 || int(binary.BigEndian.Uint32(src)) > len(src)-4 {
			return nil, errors.New("it ends inside an LZ4 block")
		}
		packed := src[4:][:binary.BigEndian.Uint32(src)]
		src = src[4+len(packed):]
		if len(packed) == len(block) {
			copy(block, packed)
		} else if n, err := lz4.UncompressBlock(packed, block); err != nil || n != len(block) {
			return nil, errors.New("an LZ4 block does not unpack to its length")
		}
	}
	if len(src) > 0 {
		return nil, fmt.Errorf("%d bytes follow its last LZ4 block", len(src))
	}
	return room, nil
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
})

func unpackZstd(room, src []byte, _ filter) ([]byte, error) {
	z, err := zstdDecoder()
	if err != nil {
		return nil, err
	}
	out, err := z.DecodeAll(src, room[:0:len(room)])
	if err != nil {
		return nil, fmt.Errorf("zstd: %w", err)
	}
	return out, nil
}

// unpackLZF reads h5py's own format. A byte below 32 comes before that many literals and one more.
// Any other has a match's length in its top 3 bits, and the top of its distance in the others.
func unpackLZF(room, src []byte, _ filter) ([]byte, error) {
	damaged := errors.New("its LZF data do not fit together")
	filled := 0
	for len(src) > 0 {
		control := int(src[0])
		src = src[1:]
		if n := control + 1; control < 32 {
			if n > len(src) || n > len(room)-filled {
				return nil, damaged
			}
			filled += copy(room[filled:], src[:n])
			src = src[n:]
			continue
		}
		n := control>>5 + 2
		if n == 9 && len(src) > 0 {
			n += int(src[0])
			src = src[1:]
		}
		if len(src) == 0 {
			return nil, damaged
		}
		distance := control&31<<8 + int(src[0]) + 1
		src = src[1:]
		if distance > filled || n > len(room)-filled {
			return nil, damaged
		}
		for end := filled + n; filled < end; filled++ { // a match may overlap itself
			room[filled] = room[filled-distance]
		}
	}
	return room[:filled], nil
}
