package histogram

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
)

// Values copies the counts, of shape (rows, cols, bins), into dst and returns it. Dst may be in host or GPU memory;
// pinned memory fills at the speed of the link. Given the zero Array, Values makes one in ordinary Go memory.
func (h *Histogram) Values(dst frame.Array) (frame.Array, error) {
	return h.Region(dst, image.Rect(0, 0, h.cfg.cols, h.cfg.rows))
}

// Region is Values for the pixels in r, whose X is the column and Y the row.
func (h *Histogram) Region(dst frame.Array, r image.Rectangle) (_ frame.Array, err error) {
	c := h.cfg
	if r.Empty() || !r.In(image.Rect(0, 0, c.cols, c.rows)) {
		return frame.Array{}, fmt.Errorf("histogram: columns %d:%d and rows %d:%d are empty, or not within %d×%d pixels", r.Min.X, r.Max.X, r.Min.Y, r.Max.Y, c.rows, c.cols)
	}
	shape := []int{r.Dy(), r.Dx(), c.Bins}
	if dst.Buffer() == nil {
		if dst, err = frame.New(device.CPU(), c.CountType, shape...); err != nil {
			return frame.Array{}, err
		}
	}
	if dst.DType() != c.CountType || !slices.Equal(dst.Shape(), shape) {
		return frame.Array{}, fmt.Errorf("histogram: got room for %v, want %v %v", dst, c.CountType, shape)
	}
	runs, length := r.Dy(), r.Dx()*c.pixelBytes()
	if r.Dx() == c.cols {
		runs, length = 1, runs*length
	}
	return dst, h.flushed(func() error {
		if err := dst.Err(); err != nil {
			return err
		}
		if err := dst.Buffer().Ready().Wait(context.Background()); err != nil { // its owner may still be writing it
			return err
		}
		for i := range runs {
			if err := h.read(dst.Buffer(), dst.Offset()+i*length, ((r.Min.Y+i)*c.cols+r.Min.X)*c.pixelBytes(), length); err != nil {
				return err
			}
		}
		return nil
	})
}

// read copies n bytes of the counts.
func (h *Histogram) read(dst *device.Buffer, dstOffset, offset, n int) error {
	s := h.collector.compute
	err := h.timers.Download.Time(s, func() error {
		switch {
		case h.dev.IsGPU():
			return s.Copy(dst, dstOffset, h.counts, offset, n)
		case dst.GPU() != nil:
			return device.Copy(dst, dstOffset, h.counts, offset, n)
		}
		parallel.Copy(h.cfg.Threads, dst.Bytes()[dstOffset:dstOffset+n], h.counts.Bytes()[offset:offset+n])
		return nil
	})
	if h.dev.IsGPU() {
		err = errors.Join(err, s.Synchronize())
	}
	return err
}

// Pixel returns the counts of the pixel in column x and row y.
func (h *Histogram) Pixel(x, y int) ([]uint64, error) {
	a, err := h.Region(frame.Array{}, image.Rectangle{image.Pt(x, y), image.Pt(x+1, y+1)})
	if err != nil {
		return nil, err
	}
	counts := make([]uint64, h.cfg.Bins)
	arithmetic[a.DType()].sum(counts, a.Bytes())
	return counts, nil
}

// Sum returns the sum of all pixels' counts, for each bin.
func (h *Histogram) Sum() ([]uint64, error) {
	c := h.cfg
	partial := make([]uint64, c.Threads*c.Bins)
	err := h.flushed(func() error {
		return h.inPieces(false, func(_ int, counts []byte) error {
			pixels := len(counts) / c.pixelBytes()
			parallel.For(c.Threads, c.Threads, func(_, i int) {
				from, to := i*pixels/c.Threads, (i+1)*pixels/c.Threads
				arithmetic[c.CountType].sum(partial[i*c.Bins:][:c.Bins], counts[from*c.pixelBytes():to*c.pixelBytes()])
			})
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	sum := make([]uint64, c.Bins)
	sumPixels[uint64](sum, raw.Bytes(partial))
	return sum, nil
}

// inPieces shows the counts to the host, whole pixels at a time. With write, it keeps what visit makes of them.
func (h *Histogram) inPieces(write bool, visit func(offset int, counts []byte) error) (err error) {
	size := min(stage.BatchBytes/h.cfg.pixelBytes(), h.cfg.pixels()) * h.cfg.pixelBytes()
	var piece *device.Buffer
	if h.dev.IsGPU() {
		if piece, err = h.dev.AllocHost(size); err != nil {
			return err
		}
		defer piece.Release()
	}
	for offset := 0; offset < h.counts.Len() && err == nil; offset += size {
		n := min(size, h.counts.Len()-offset)
		if piece == nil {
			err = visit(offset, h.counts.Bytes()[offset:offset+n])
			continue
		}
		if err = h.read(piece, 0, offset, n); err == nil {
			err = visit(offset, piece.Bytes()[:n])
		}
		if err == nil && write {
			err = device.Copy(h.counts, offset, piece, 0, n)
		}
	}
	return err
}

// arithmetic works on the bytes of counts of each type.
var arithmetic = map[frame.DType]struct {
	sum func(dst []uint64, pixels []byte)
	add func(dst, src []byte)
}{
	frame.Uint8:  {sumPixels[uint8], axis.AddCounts[uint8]},
	frame.Uint16: {sumPixels[uint16], axis.AddCounts[uint16]},
	frame.Uint32: {sumPixels[uint32], axis.AddCounts[uint32]},
	frame.Uint64: {sumPixels[uint64], axis.AddCounts[uint64]},
}

func sumPixels[C count](dst []uint64, pixels []byte) {
	for pixel := range slices.Chunk(raw.As[C](pixels), len(dst)) {
		for bin, n := range pixel {
			dst[bin] = axis.SaturatingSum(dst[bin], uint64(n))
		}
	}
}
