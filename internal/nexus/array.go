package nexus

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/klauspost/compress/zlib"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/parallel"
)

// An Array is elements in C order, which need not fit in memory.
type Array struct {
	DType frame.DType
	Shape []int
	// Pieces passes the bytes to yield in order.
	Pieces func(yield func(piece []byte) error) error
}

const (
	arrayChunkBytes = 1 << 20 // the most that fits the library's default cache
	deflateFilter   = 1
)

// chunkShape returns a chunk that is consecutive elements, and the one axis that it cuts.
func chunkShape(shape []int, elemSize int) (chunk []int, cut int) {
	chunk = slices.Repeat([]int{1}, len(shape))
	room := arrayChunkBytes / elemSize
	for cut = len(shape) - 1; cut > 0 && shape[cut] <= room; cut-- {
		chunk[cut] = shape[cut]
		room /= shape[cut]
	}
	parts := (shape[cut] + room - 1) / room
	chunk[cut] = (shape[cut] + parts - 1) / parts
	return chunk, cut
}

// An arrayWriter collects a chunk for each thread, and then packs them together.
type arrayWriter struct {
	file         *file
	dataset      *hdf5.ChunkWriter
	shape, chunk []int
	cut          int
	chunkBytes   int
	origin       []int // of the chunk being collected
	slots        []deflated
	full         int // slots
}

type deflated struct {
	origin []int
	plain  []byte
	packed bytes.Buffer
	zlib   *zlib.Writer
}

// array writes a dataset with gzip, which every reader has without a plugin.
func (f *file) array(name string, a Array, threads int, attrs hdf5.Attrs) error {
	size, err := frame.ByteSize(a.DType, a.Shape...)
	if err != nil || size == 0 || len(a.Shape) == 0 {
		return fmt.Errorf("%s: cannot store %v of shape %v", name, a.DType, a.Shape)
	}
	w := &arrayWriter{file: f, shape: a.Shape, origin: make([]int, len(a.Shape))}
	w.chunk, w.cut = chunkShape(a.Shape, a.DType.Size())
	w.chunkBytes, _ = frame.ByteSize(a.DType, w.chunk...)
	w.slots = make([]deflated, min(parallel.Threads(threads), mostWorkers))
	w.dataset = f.Chunked(name, hdf5.Chunking{
		DType: a.DType, Shape: a.Shape, Chunk: w.chunk,
		Filter: deflateFilter, Parameters: []uint32{zlib.BestSpeed},
	}, attrs)
	given := 0
	err = a.Pieces(func(piece []byte) error {
		given += len(piece)
		if given > size {
			return nil
		}
		return w.take(piece)
	})
	if err == nil && given != size {
		err = fmt.Errorf("%s: got %d bytes for %v of shape %v", name, given, a.DType, a.Shape)
	}
	return cmp.Or(err, w.store())
}

func (w *arrayWriter) take(piece []byte) error {
	for len(piece) > 0 {
		slot, step := &w.slots[w.full], w.chunk[w.cut]
		want := w.chunkBytes / step * min(step, w.shape[w.cut]-w.origin[w.cut])
		n := min(want-len(slot.plain), len(piece))
		slot.plain, piece = append(slot.plain, piece[:n]...), piece[n:]
		if len(slot.plain) < want {
			return nil
		}
		// A chunk at the edge is stored whole.
		slot.plain = append(slot.plain, make([]byte, w.chunkBytes-want)...)
		slot.origin = slices.Clone(w.origin)
		w.advance()
		w.full++
		if w.full == len(w.slots) {
			if err := w.store(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *arrayWriter) advance() {
	for axis := w.cut; axis >= 0; axis-- {
		w.origin[axis] += w.chunk[axis]
		if w.origin[axis] < w.shape[axis] {
			return
		}
		w.origin[axis] = 0
	}
}

func (w *arrayWriter) store() error {
	parallel.For(len(w.slots), w.full, func(_, i int) { w.slots[i].pack() })
	for i := range w.full {
		slot := &w.slots[i]
		w.dataset.Write(slot.origin, slot.packed.Bytes())
		slot.plain = slot.plain[:0]
	}
	w.full = 0
	return w.file.Err()
}

// pack cannot fail: the level is valid, and a buffer takes every write.
func (d *deflated) pack() {
	if d.zlib == nil {
		d.zlib, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed)
	}
	d.packed.Reset()
	d.zlib.Reset(&d.packed)
	_, _ = d.zlib.Write(d.plain)
	_ = d.zlib.Close()
}
