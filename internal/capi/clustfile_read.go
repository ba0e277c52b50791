package capi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/cut"
	"github.com/photonflow/photonflow/internal/output"
)

const clustHeaderSize = 8

// A clustReader reads by frames or by counts of clusters.
type clustReader struct {
	mu     sync.Mutex
	path   string
	file   *cluster.Reader
	cuts   cut.Cuts
	scaled frame.DType      // the type of the values after the gain map, if not the file's own
	rest   cluster.Clusters // of the last frame read
	offset int64
	err    error
}

func (r *clustReader) nextFrame() error {
	c, err := r.file.Read()
	if err == nil {
		r.rest, r.offset = c, r.offset+clustHeaderSize
	}
	return err
}

// take appends selected clusters of the current frame to out, until that has n.
func (r *clustReader) take(out *cluster.Clusters, n int) error {
	size, used := out.RecordSize(), 0
	if r.cuts.SelectsAll() {
		used = min(r.rest.Len(), n-out.Len())
		out.Records = append(out.Records, r.rest.Records[:used*size]...)
	}
	for left := n - out.Len(); left > 0 && used*size < len(r.rest.Records); used++ {
		ok, err := r.cuts.Selects(r.rest, used)
		if err != nil {
			return fmt.Errorf("%s: %w", r.path, err)
		}
		if ok {
			out.Records, left = append(out.Records, r.rest.Records[used*size:][:size]...), left-1
		}
	}
	r.rest.Records, r.offset = r.rest.Records[used*size:], r.offset+int64(used*size)
	return nil
}

// read returns n selected clusters, or with a negative n one frame's; and for that, nil at the end.
func (r *clustReader) read(ctx context.Context, n int) (any, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return nil, r.err
	}
	out := cluster.Clusters{Format: r.file.Format()}
	var err error
	switch {
	case n >= 0:
		err = r.readClusters(ctx, &out, n)
	case len(r.rest.Records) > 0:
		return nil, fmt.Errorf("%s: the last read stopped inside a frame, with %d clusters left", r.path, r.rest.Len())
	default:
		if err = r.nextFrame(); errors.Is(err, io.EOF) {
			return nil, nil
		} else if err == nil {
			err = r.take(&out, math.MaxInt)
		}
	}
	if err == nil {
		out, err = r.scale(out)
	}
	if err != nil { // to go on would pass over the clusters taken so far
		r.err = fmt.Errorf("%s: open it again, since an earlier read failed: %s", r.path, err.Error())
		return nil, err
	}
	records, err := giveSlice(out.Records)
	return []any{records, int32(r.rest.Number), out.DType}, err
}

func (r *clustReader) scale(c cluster.Clusters) (cluster.Clusters, error) {
	switch r.scaled {
	case frame.Float32:
		return cut.ScaleTo[float32](c, r.cuts.Gain)
	case frame.Float64:
		return cut.ScaleTo[float64](c, r.cuts.Gain)
	}
	return c, r.cuts.Scale(c)
}

func (r *clustReader) readClusters(ctx context.Context, out *cluster.Clusters, n int) error {
	for out.Len() < n {
		if err := ctx.Err(); err != nil {
			return err
		}
		if len(r.rest.Records) == 0 {
			if err := r.nextFrame(); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
		}
		if err := r.take(out, n); err != nil {
			return err
		}
	}
	return nil
}

func (r *clustReader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = fmt.Errorf("%s: %w", r.path, os.ErrClosed)
	_ = r.file.Close()
}

func init() {
	type args struct {
		cluster.Format
		Path     string
		File     ref[*clustReader]
		Clusters int
		ROI      *detector.ROI
	}
	quick("clust.open", func(_ request, a args) (any, error) {
		file, err := cluster.Open(output.Described(a.Path), a.Format)
		if err != nil {
			return nil, err
		}
		r := &clustReader{path: a.Path, file: file}
		sidecar, _ := file.Sidecar()
		return map[string]any{
			"file": owned(r, r.close), "format": file.Format(), "warnings": file.Warnings(),
			"shape": []any{sidecar.Settings["rows"], sidecar.Settings["cols"]},
		}, nil
	})
	slow("clust.read", func(r request, a args) (any, error) { return a.File.v.read(r, a.Clusters) })
	quick("clust.tell", func(_ request, a args) (any, error) {
		a.File.v.mu.Lock()
		defer a.File.v.mu.Unlock()
		return a.File.v.offset, nil
	})
	quick("clust.set_cut", func(r request, a args) (any, error) {
		file := a.File.v
		file.mu.Lock()
		defer file.mu.Unlock()
		if a.ROI != nil {
			file.cuts.ROI = a.ROI
		}
		if _, ok := r.arrays["gain_map"]; ok {
			file.scaled = a.DType
		}
		for name, m := range map[string]*cut.Map{"noise_map": &file.cuts.Noise, "gain_map": &file.cuts.Gain} {
			if given, ok := r.arrays[name]; ok {
				values, err := frame.Data[float64](given)
				if err != nil {
					return nil, err
				}
				*m = cut.Map{Values: slices.Clone(values), Rows: given.Shape()[0], Cols: given.Shape()[1]}
			}
		}
		return nil, nil
	})
}
