package tiff

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/photonflow/photonflow/frame"
)

// Write writes a host array of integers or floats, of the shape (rows, cols) or (pages, rows, cols), without
// compression. A file of over 4 GiB is a BigTIFF.
//
// tifffile opens all that it writes. ImageJ and Pillow open uint8, uint16, uint32, int32 and float32, but no 64-bit
// samples.
func Write(w io.Writer, a frame.Array) error {
	s, err := describe(a)
	if err != nil {
		return fmt.Errorf("tiff: %w", err)
	}
	if _, err := w.Write(s.head(s.variant())); err != nil {
		return err
	}
	_, err = w.Write(a.Bytes())
	return err
}

// A stack describes the pages to write. The file has all directories first, and then the samples in one piece, with
// one strip for each page.
type stack struct {
	dtype             frame.DType
	pages, rows, cols int
}

func describe(a frame.Array) (stack, error) {
	if err := a.Err(); err != nil {
		return stack{}, err
	}
	if a.OnGPU() {
		return stack{}, errors.New("the array is on a GPU")
	}
	if _, ok := sampleFormats[a.DType()]; !ok {
		return stack{}, fmt.Errorf("cannot hold %v: want integers or floats", a.DType())
	}
	shape := a.Shape()
	if len(shape) == 2 {
		shape = []int{1, shape[0], shape[1]}
	}
	if len(shape) != 3 || a.Size() == 0 || max(shape[1], shape[2]) > math.MaxInt32 {
		return stack{}, fmt.Errorf("cannot hold the shape %v: want (rows, cols) or (pages, rows, cols), not empty", a.Shape())
	}
	return stack{a.DType(), shape[0], shape[1], shape[2]}, nil
}

func (s stack) pageSize() int { return s.rows * s.cols * s.dtype.Size() }

// variant is classic if its offsets can reach the end of the file, since more programs read that.
func (s stack) variant() variant {
	if s.headSize(classic)+s.pages*s.pageSize() > math.MaxUint32 {
		return big
	}
	return classic
}

// headSize is where the samples start: aligned, for programs that map the file into memory.
func (s stack) headSize(v variant) int {
	size := v.headerSize + s.pages*v.directorySize(len(s.entries(v, 0)))
	return (size + 15) / 16 * 16
}

type singleEntry struct{ tag, kind, value uint64 }

// entries returns the directory of a page whose samples start at offset. Tags must rise.
func (s stack) entries(v variant, offset int) []singleEntry {
	return []singleEntry{
		{tagImageWidth, typeLong, uint64(s.cols)},
		{tagImageLength, typeLong, uint64(s.rows)},
		{tagBitsPerSample, typeShort, uint64(8 * s.dtype.Size())},
		{tagCompression, typeShort, uncompressed},
		{tagPhotometric, typeShort, blackIsZero},
		{tagStripOffsets, v.offsetType, uint64(offset)},
		{tagSamplesPerPixel, typeShort, 1},
		{tagRowsPerStrip, typeLong, uint64(s.rows)},
		{tagStripByteCounts, v.offsetType, uint64(s.pageSize())},
		{tagSampleFormat, typeShort, sampleFormats[s.dtype]},
	}
}

// head returns all that comes before the samples.
func (s stack) head(v variant) []byte {
	size := s.headSize(v)
	b := []byte("II") // little-endian, as arrays are
	put := func(value uint64, size int) { b = binary.LittleEndian.AppendUint64(b, value)[:len(b)+size] }
	put(v.version, 2)
	if v == big {
		put(uint64(v.offsetSize), 2)
		put(0, 2)
	}
	for page := range s.pages {
		put(uint64(len(b)+v.offsetSize), v.offsetSize) // each directory follows right after its own offset
		entries := s.entries(v, size+page*s.pageSize())
		put(uint64(len(entries)), v.lengthSize)
		for _, e := range entries {
			put(e.tag, 2)
			put(e.kind, 2)
			put(1, v.offsetSize)
			put(e.value, v.offsetSize)
		}
	}
	put(0, v.offsetSize)
	return append(b, make([]byte, size-len(b))...)
}
