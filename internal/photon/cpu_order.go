package photon

import (
	"encoding/binary"
	"slices"

	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/stage"
)

// A blockOrder is the order in which the blocks of a batch are worked on: by the row of their first cluster.
//
// Sums do not depend on the order. But a block in raster order covers only a few rows, so this one takes all frames
// through one band of the sensor before the next. The band's factors and its part of each sum then stay in the cache.
type blockOrder struct {
	bands  []uint8 // of each block
	blocks []int32
}

// sort returns the numbers of a batch's blocks in that order. They are valid until the next call.
func (o *blockOrder) sort(all span, rows, threads int) []int32 {
	const bands, piece = 128, 128
	n := stage.Ceil(all.len(), blockSize)
	o.bands = slices.Grow(o.bands[:0], n)[:n]
	o.blocks = slices.Grow(o.blocks[:0], n)[:n]

	parallel.For(threads, stage.Ceil(n, piece), func(_, job int) { // each of these reads misses the cache
		for i := job * piece; i < min((job+1)*piece, n); i++ {
			y := int(binary.LittleEndian.Uint16(all.records[i*blockSize*all.recordSize+2:]))
			o.bands[i] = uint8(min(y, rows-1) * bands / rows)
		}
	})
	var next [bands + 1]int32 // where each band's next block goes
	for _, band := range o.bands {
		next[band+1]++
	}
	for band := range bands {
		next[band+1] += next[band]
	}
	for i, band := range o.bands {
		o.blocks[next[band]] = int32(i)
		next[band]++
	}
	return o.blocks
}
