package hdf5

import (
	"slices"
	"unsafe"

	"github.com/photonflow/photonflow/frame"
)

// Chunking describes a dataset whose chunks the caller packs.
type Chunking struct {
	DType frame.DType
	// Shape is the dataset's. If it starts with 0, the dataset grows along that axis.
	Shape, Chunk []int
	// Filter is the number of the filter that readers need, or 0 for none.
	Filter     int
	Parameters []uint32
}

// A ChunkWriter takes the chunks of one dataset. Its errors are its Writer's.
type ChunkWriter struct {
	file  *Writer
	id    id
	shape []int
}

// Chunked makes a dataset that has no chunks yet.
func (w *Writer) Chunked(name string, how Chunking, attrs Attrs) *ChunkWriter {
	d := &ChunkWriter{file: w, shape: slices.Clone(how.Shape)}
	most := slices.Clone(how.Shape)
	if most[0] == 0 {
		most[0] = -1
	}
	w.do(func(c *calls) {
		properties := c.timeless(writing.datasetCreation)
		c.do(writing.setChunk, properties, uintptr(len(how.Chunk)),
			uintptr(unsafe.Pointer(&how.Chunk[0])))
		if how.Filter != 0 {
			const optional = 1 // or the library would want to have the filter itself
			c.do(writing.setFilter, properties, uintptr(how.Filter), optional,
				uintptr(len(how.Parameters)), uintptr(unsafe.Pointer(unsafe.SliceData(how.Parameters))))
		}
		d.id = c.open(writing.datasetCreate, w.id, c.text(name), c.storedType(how.DType),
			c.newSpace(how.Shape, most), defaults, properties, defaults)
		w.datasets = append(w.datasets, d.id)
		c.attach(d.id, attrs)
	})
	return d
}

// Grow sets the length of the first axis.
func (d *ChunkWriter) Grow(length int) {
	d.shape[0] = length
	d.file.do(func(c *calls) { c.do(writing.setExtent, d.id, uintptr(unsafe.Pointer(&d.shape[0]))) })
}

// Write stores a packed chunk. Origin has the index of its first element along each axis.
func (d *ChunkWriter) Write(origin []int, packed []byte) {
	const noFilterSkipped = 0
	d.file.do(func(c *calls) {
		c.do(writing.writeChunk, d.id, defaults, noFilterSkipped, uintptr(unsafe.Pointer(&origin[0])),
			uintptr(len(packed)), uintptr(unsafe.Pointer(&packed[0])))
	})
}
