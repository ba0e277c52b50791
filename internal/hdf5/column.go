package hdf5

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/raw"
)

// A column is a dataset with a value for each frame: its shape is (n) or (n, m), and of m values
// the first counts. A value that was never written may read as the fill value.

// IsColumn reports whether the dataset is a column of integers for so many frames.
func (d *Dataset) IsColumn(frames int) bool {
	integer := frame.Int8 <= d.DType && d.DType <= frame.Uint64
	list := len(d.Shape) == 1 || len(d.Shape) == 2 && d.Shape[1] > 0
	return integer && list && d.Shape[0] == frames
}

// ReadIntegers fills dst from a column of integers. Negative ones wrap around.
func (d *Dataset) ReadIntegers(dst []uint64, first int) error {
	if len(d.Shape) == 0 || !d.IsColumn(d.Shape[0]) {
		return fmt.Errorf("%v: not a list of integers", d)
	}
	stored := raw.Bytes(make([]uint64, len(dst)))[:len(dst)*d.elemBytes]
	if err := d.ReadColumn(stored, first); err != nil {
		return err
	}
	if d.DType <= frame.Int64 {
		return convert(raw.Bytes(dst), frame.Int64, stored, d.DType)
	}
	return convertTo(dst, stored, d.DType)
}

// ElementBytes returns the size of an element.
func (d *Dataset) ElementBytes() int { return d.elemBytes }

// ReadColumn fills dst from a column of numbers, or of texts of a fixed length.
func (d *Dataset) ReadColumn(dst []byte, first int) error {
	if err := d.Check(); err != nil || len(dst) == 0 {
		return err
	}
	n, rank := len(dst)/d.elemBytes, len(d.Shape)
	if rank != 1 && rank != 2 || first < 0 || first+n > d.Shape[0] || slices.Contains(d.Shape, 0) {
		return fmt.Errorf("%v: the shape %v has no values %d to %d", d, d.Shape, first, first+n-1)
	}
	origin, extent := []int{first, 0}, []int{n, 1}
	if rank == 1 {
		origin, extent = []int{0, first}, []int{1, n}
	}
	if d.virtual != nil || !d.storage.filtersAreBuiltIn() {
		rows, cols := run{origin[0], 0, extent[0]}, run{origin[1], 0, extent[1]}
		return d.readParts([]part{{0, []run{rows}, []run{cols}, dst}}, cols.n, 1)
	}
	// The library keeps the last chunks unpacked, and fills in for those never written.
	err := locked(func(c *calls) {
		if !c.readSingles(d, dst, first) {
			clear(dst)
			c.readBox(d, dst, c.temp(h5DgetType, d.id), origin, extent, extent)
		}
	})
	if err != nil {
		return fmt.Errorf("%v: %w", d, err)
	}
	if d.bigEndian {
		npy.Swap(dst, d.DType)
	}
	return nil
}

// readSingles is a quicker way for a list whose values are a chunk each. It reports false for any
// other, and if a value is not there.
func (c *calls) readSingles(d *Dataset, dst []byte, first int) bool {
	s := &d.storage
	if s.layout != layoutChunked || len(d.Shape) != 1 || s.chunkBytes != d.elemBytes ||
		len(s.filters) > 0 {
		return false
	}
	at, size, skipped := new(first), new(0), new(uint32(0))
	for value := range slices.Chunk(dst, d.elemBytes) {
		c.do(h5DgetChunkSize, d.id, uintptr(unsafe.Pointer(at)), uintptr(unsafe.Pointer(size)))
		if *size == len(value) {
			c.do(h5DreadChunk, d.id, defaults, uintptr(unsafe.Pointer(at)),
				uintptr(unsafe.Pointer(skipped)), uintptr(unsafe.Pointer(&value[0])))
		}
		if c.err != nil || *size != len(value) {
			c.err = nil
			return false
		}
		*at++
	}
	return true
}

// Written returns how many elements were written. It reports false if that is not known, as when
// a chunk has several.
func (d *Dataset) Written() (n int, known bool) {
	if d.Check() != nil || d.virtual != nil || len(d.storage.filters) > 0 {
		return 0, false
	}
	_ = locked(func(c *calls) { n = int(c.raw(h5DgetStorageSize, d.id)) / d.elemBytes })
	return n, d.storage.chunkBytes == d.elemBytes || d.storage.layout != layoutChunked
}
