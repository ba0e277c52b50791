package capi

import (
	"errors"
	"fmt"
	"math"
	"runtime"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/cut"
	"github.com/photonflow/photonflow/internal/parallel"
)

// records are the clusters in the array "records", whose bytes are on the host.
func (r request) records(format cluster.Format) (cluster.Clusters, error) {
	a := r.arrays["records"]
	if err := a.Err(); err != nil {
		return cluster.Clusters{}, err
	}
	if a.OnGPU() || a.ByteSize()%format.RecordSize() != 0 {
		return cluster.Clusters{}, errors.New("the records must be whole, and on the host")
	}
	return cluster.Clusters{Format: format, Records: a.Bytes()}, nil
}

func init() {
	quick("clusters.sum", func(r request, format cluster.Format) (any, error) {
		c, err := r.records(format)
		if err != nil {
			return nil, err
		}
		sums := make([]float64, c.Len())
		const block = 8192
		parallel.For(runtime.GOMAXPROCS(0), (len(sums)+block-1)/block, func(_, b int) {
			for i := b * block; i < min((b+1)*block, len(sums)); i++ {
				sums[i] = c.Sum(i)
			}
		})
		return giveSlice(sums)
	})
	quick("clusters.sum_2x2", func(r request, format cluster.Format) (any, error) {
		c, err := r.records(format)
		if err != nil {
			return nil, err
		}
		pairs := make([]float64, 2*c.Len())
		for i := range c.Len() {
			sum, corner := cut.BestQuad(c, i)
			pairs[2*i], pairs[2*i+1] = sum, float64(corner)
		}
		return giveSlice(pairs, c.Len(), 2)
	})
	quick("clusters.hitmap", func(r request, format cluster.Format) (any, error) {
		c, err := r.records(format)
		if err != nil {
			return nil, err
		}
		hits, err := frame.Data[int32](r.arrays["hits"])
		if err != nil {
			return nil, err
		}
		shape := r.arrays["hits"].Shape()
		for i := range c.Len() {
			if x, y := c.XY(i); y < shape[0] && x < shape[1] {
				if hits[y*shape[1]+x] == math.MaxInt32 {
					return nil, fmt.Errorf("the hits at x %d, y %d do not fit an int32", x, y)
				}
				hits[y*shape[1]+x]++
			}
		}
		return nil, nil
	})
}
