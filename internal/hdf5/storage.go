package hdf5

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"

	"github.com/photonflow/photonflow/frame"
)

var (
	h5DgetCreatePlist   = declare("H5Dget_create_plist")
	h5DgetOffset        = declare("H5Dget_offset")
	h5DgetStorageSize   = declare("H5Dget_storage_size")
	h5DgetChunkSize     = declare("H5Dget_chunk_storage_size")
	h5Dread             = declare("H5Dread")
	h5DreadChunk        = declare("H5Dread_chunk1", "H5Dread_chunk")
	h5PgetLayout        = declare("H5Pget_layout")
	h5PgetChunk         = declare("H5Pget_chunk")
	h5PgetChunkOpts     = declare("H5Pget_chunk_opts")
	h5PgetNfilters      = declare("H5Pget_nfilters")
	h5PgetFilter        = declare("H5Pget_filter2")
	h5PgetExternalCount = declare("H5Pget_external_count")
	h5SmakeSimple       = declare("H5Screate_simple")
	h5SselectHyperslab  = declare("H5Sselect_hyperslab")
)

// The values of H5D_layout_t.
const layoutCompact, layoutContiguous, layoutChunked, layoutVirtual = 0, 1, 2, 3

const (
	maxChunkBytes = 1 << 30
	pieceBytes    = 256 << 10 // what a thread reads at once of a dataset that has no chunks
)

// ErrUnwritten is the cause of an error for data that have a place in a dataset, and are not there.
var ErrUnwritten = errors.New("never written, as when a run is stopped early")

// storage says how a dataset's elements lie in its file.
type storage struct {
	layout int
	// chunk has the rank of Dataset.dims. A dataset without chunks is read in pieces of this shape,
	// each of which is in one stretch of the file.
	chunk      []int
	chunkBytes int
	filters    []filter
	plainEdges bool  // chunks that reach past the dataset's edge skip the filters
	byLibrary  bool  // we cannot get at the bytes, or cannot unpack them
	offset     int64 // of contiguous data
	index      chunkIndex
	file       *os.File // for those two
}

// loadStorage leaves it to the first read to refuse a dataset, so that it can still be described.
func (c *calls) loadStorage(d *Dataset) {
	plist := c.temp(h5DgetCreatePlist, d.id)
	s := &d.storage
	s.chunk = slices.Repeat([]int{1}, len(d.dims))
	switch s.layout = c.do(h5PgetLayout, plist); s.layout {
	case layoutVirtual:
		d.virtual = c.loadVirtual(d, plist)
		return
	case layoutChunked:
		var dims [maxRank]int
		if c.do(h5PgetChunk, plist, maxRank, uintptr(unsafe.Pointer(&dims))) != len(d.Shape) {
			c.fail(errors.New("its chunks have another rank than it has"))
		}
		copy(s.chunk[len(d.dims)-len(d.Shape):], dims[:])
		c.loadFilters(s, plist)
	default:
		rows, cols := d.plane()
		s.chunk[len(s.chunk)-1] = max(min(cols, pieceBytes/d.elemBytes), 1)
		s.chunk[len(s.chunk)-2] = max(min(rows, pieceBytes/d.elemBytes/max(cols, 1)), 1)
		c.loadContiguous(d, plist)
	}
	n, err := frame.ByteSize(frame.Uint8, append([]int{d.elemBytes}, s.chunk...)...)
	if err != nil || n == 0 || n > maxChunkBytes {
		c.fail(fmt.Errorf("its chunks of %v must hold from 1 to %d bytes; rechunk it with h5repack",
			s.chunk, maxChunkBytes))
	}
	s.chunkBytes = n
}

func (c *calls) loadFilters(s *storage, plist id) {
	var options uint32
	c.do(h5PgetChunkOpts, plist, uintptr(unsafe.Pointer(&options)))
	s.plainEdges = options&2 != 0 // H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS
	var unknown []int
	for i := range c.do(h5PgetNfilters, plist) {
		var values [16]uint32
		count := len(values)
		number := c.do(h5PgetFilter, plist, uintptr(i), 0, uintptr(unsafe.Pointer(&count)),
			uintptr(unsafe.Pointer(&values)), 0, 0, 0)
		s.filters = append(s.filters, filter{number, values[:min(count, len(values))]})
		if decoders[number] == nil {
			unknown = append(unknown, number)
		}
	}
	if len(unknown) == 0 {
		return
	}
	if s.byLibrary = s.filtersAreBuiltIn(); !s.byLibrary {
		c.fail(fmt.Errorf("it needs filter %d, which is not read; "+
			"save it with gzip, LZ4, zstd or bitshuffle", unknown[0]))
	}
}

// filtersAreBuiltIn reports whether the library needs no plugin for the dataset.
func (s *storage) filtersAreBuiltIn() bool {
	return !slices.ContainsFunc(s.filters, func(f filter) bool { return f.number > filterScaleOffset })
}

func (c *calls) loadContiguous(d *Dataset, plist id) {
	s := &d.storage
	s.byLibrary = s.layout == layoutCompact || c.do(h5PgetExternalCount, plist) > 0
	if s.byLibrary || c.err != nil || slices.Contains(d.Shape, 0) {
		return
	}
	if c.raw(h5DgetStorageSize, d.id) == 0 {
		c.fail(fmt.Errorf("its data were %w", ErrUnwritten))
	}
	if s.offset = int64(c.long(h5DgetOffset, d.id)); c.err == nil {
		s.file, c.err = os.Open(d.file)
	}
}

// worker has one thread's buffers.
type worker struct {
	unpacker
	packed, chunk, converted buffer
}

// fetch fills dst with the chunk that begins at origin, as the file has its elements.
func (d *Dataset) fetch(w *worker, dst []byte, origin []int) error {
	s := &d.storage
	extent := make([]int, len(origin)) // of the part that is inside the dataset
	for i := range extent {
		extent[i] = min(s.chunk[i], d.dims[i]-origin[i])
	}
	if s.layout == layoutContiguous && !s.byLibrary {
		at := int64(flatten(origin, d.dims)) * int64(d.elemBytes)
		return s.readAt(dst[:product(extent)*d.elemBytes], s.offset+at)
	}
	if s.byLibrary {
		return locked(func(c *calls) {
			if s.layout == layoutChunked {
				c.storedBytes(d, origin)
			}
			c.readBox(d, dst, c.temp(h5DgetType, d.id), origin, extent, s.chunk)
		})
	}
	plain := len(s.filters) == 0 || s.plainEdges && !slices.Equal(extent, s.chunk)
	packed, skipped, err := d.readStored(w, dst, origin, plain)
	if err != nil || plain {
		return err
	}
	if err := w.unpack(dst, packed, s.filters, skipped); err != nil {
		return fmt.Errorf("damaged: %w", err)
	}
	return nil
}

// readStored reads a chunk as it is in the file, and its mask of skipped filters. A plain one goes
// to dst.
func (d *Dataset) readStored(w *worker, dst []byte, origin []int, plain bool) (
	stored []byte, skipped uint32, err error) {
	room := func(n int) ([]byte, error) {
		switch {
		case n == 0:
			return nil, ErrUnwritten
		case plain && n != len(dst) || n > packedLimit(len(dst)):
			return nil, fmt.Errorf("damaged: it has %d bytes in the file, for %d of data", n, len(dst))
		case plain:
			return dst, nil
		}
		return w.packed.get(n), nil
	}
	if at, known := d.place(origin[0]); known {
		if stored, err = room(int(at.size)); err != nil {
			return nil, 0, err
		}
		return stored, at.skipped, d.storage.readAt(stored, at.offset)
	}
	err = locked(func(c *calls) {
		if n := c.storedBytes(d, origin); c.err == nil {
			stored, c.err = room(n)
		}
		if c.err == nil {
			c.do(h5DreadChunk, d.id, defaults, uintptr(unsafe.Pointer(&origin[d.padding()])),
				uintptr(unsafe.Pointer(&skipped)), uintptr(unsafe.Pointer(&stored[0])))
		}
	})
	return stored, skipped, err
}

func (s *storage) readAt(dst []byte, offset int64) error {
	_, err := s.file.ReadAt(dst, offset)
	if errors.Is(err, io.EOF) {
		return errors.New("past the end of the file, which was cut short")
	}
	return err
}

// storedBytes returns a chunk's size in the file, and fails if it is not there.
func (c *calls) storedBytes(d *Dataset, origin []int) (n int) {
	c.do(h5DgetChunkSize, d.id, uintptr(unsafe.Pointer(&origin[d.padding()])),
		uintptr(unsafe.Pointer(&n)))
	// Versions differ in whether they fail for such a chunk.
	if c.err == nil && n <= 0 || c.err != nil && c.err.Error() == "chunk storage is not allocated" {
		c.err = ErrUnwritten
	}
	return n
}

// readBox has the library read a box of the dataset into the corner of dst, whose shape is room.
// The three have the rank of d.dims.
func (c *calls) readBox(d *Dataset, dst []byte, memoryType id, origin, extent, room []int) {
	from, to := defaults, defaults
	if pad := d.padding(); len(d.Shape) > 0 {
		from = c.temp(h5DgetSpace, d.id)
		to = c.temp(h5SmakeSimple, uintptr(len(d.Shape)), uintptr(unsafe.Pointer(&room[pad])), 0)
		c.selectBox(from, origin[pad:], extent[pad:])
		c.selectBox(to, make([]int, len(d.Shape)), extent[pad:])
	}
	c.do(h5Dread, d.id, memoryType, to, from, defaults, uintptr(unsafe.Pointer(&dst[0])))
}

func (c *calls) selectBox(space id, origin, extent []int) {
	const set = 0
	c.do(h5SselectHyperslab, space, set, uintptr(unsafe.Pointer(&origin[0])), 0,
		uintptr(unsafe.Pointer(&extent[0])), 0)
}

func product(dims []int) int {
	n := 1
	for _, d := range dims {
		n *= d
	}
	return n
}

// flatten returns the index of a point in C order.
func flatten(point, dims []int) (index int) {
	for i, x := range point {
		index = index*dims[i] + x
	}
	return index
}

// unflatten is the inverse of flatten. The first axis takes whatever is left.
func unflatten(index int, dims []int) []int {
	point := make([]int, len(dims))
	for i := len(dims) - 1; i > 0; i-- {
		point[i], index = index%dims[i], index/dims[i]
	}
	if len(point) > 0 {
		point[0] = index
	}
	return point
}
