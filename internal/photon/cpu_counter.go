package photon

import (
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

// counterSums are the sums in which a cluster adds one to one of many elements.
var counterSums = [...]sum{imageSum, hitsSum, offsetsSum, slicesSum}

// counterBytes returns the size of their elements.
func counterBytes(s sum) int {
	if s == imageSum || s == slicesSum {
		return 4
	}
	return 8
}

// A counter keeps the lowest byte of each count apart. Photons land all over a sum, so the time goes to cache misses,
// and the bytes fit a cache that the whole counts do not. Only a byte that wraps around touches the rest.
type counter struct {
	low          []uint8
	rest         []byte // uint32 or uint64: each count less its lowest byte
	elementBytes int
}

func newCounter(rest []byte, elementBytes int) (*counter, error) {
	buf, err := device.CPU().Alloc(len(rest) / elementBytes)
	if err != nil {
		return nil, err
	}
	clear(buf.Bytes())
	return &counter{low: buf.Bytes(), rest: rest, elementBytes: elementBytes}, nil
}

// carry accounts for bytes that have wrapped around.
func (c *counter) carry(wrapped []int32) {
	for _, i := range wrapped {
		if c.elementBytes == 4 {
			raw.As[uint32](c.rest)[i] += 256
		} else {
			raw.As[uint64](c.rest)[i] += 256
		}
	}
}

func readCounter[T uint32 | uint64](threads int, dst []T, c *counter) {
	const piece = 128 << 10
	parallel.For(threads, stage.Ceil(len(dst), piece), func(_, job int) {
		first := job * piece
		counts := dst[first:min(first+piece, len(dst))]
		low, rest := c.low[first:][:len(counts)], raw.As[T](c.rest)[first:][:len(counts)]
		for i := range counts {
			counts[i] = rest[i] + T(low[i])
		}
	})
}
