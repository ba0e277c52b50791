package capi

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
	"sync"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/pedestal"
)

// A pixelHistogram is a histogram and, if it tracks, the darks that its next pedestal is made of.
type pixelHistogram struct {
	*histogram.Histogram
	dev   *device.Device
	piece int // frames between looks at the context

	training sync.Mutex
	darks    *pedestal.Pedestal
	inUse    bool // tracking started from darks as they are now
}

type histogramSettings struct {
	Device           deviceName
	Rows, Cols, Bins int
	Range            [2]float64
	DType, Counts    frame.DType
	Threads, Batch   int
	NSigma           *float64 // if it tracks
}

type histogramArg struct{ Histogram ref[*pixelHistogram] }

// quietCut turns aare's "no tracking" into a cut that only a sample equal to the subtracted level passes, which
// leaves that level where it is.
func quietCut(nSigma float64) float64 { return max(nSigma, math.SmallestNonzeroFloat32) }

func newPixelHistogram(r request, s histogramSettings) (any, error) {
	dev, err := s.Device.open()
	if err != nil {
		return nil, err
	}
	opt := histogram.Options{Bins: s.Bins, Range: s.Range, DType: s.DType, CountType: s.Counts, Threads: s.Threads, Batch: s.Batch}
	if mask, ok := r.arrays["mask"]; ok {
		opt.Mask = mask.Bytes()
	}
	h := &pixelHistogram{dev: dev}
	if s.NSigma != nil {
		if err := roomToTrack(dev, s.Rows, s.Cols); err != nil {
			return nil, err
		}
		if h.darks, err = pedestal.New(s.Rows, s.Cols, pedestal.Options{Mask: opt.Mask, Threads: s.Threads}); err != nil {
			return nil, err
		}
		// Python lets no frame in until the darks' pedestal has replaced this one.
		zeros := make([]float64, s.Rows*s.Cols)
		if opt.Pedestal, err = pedestal.FromArrays(zeros, zeros, s.Rows, s.Cols, 0, pedestal.Options{}); err != nil {
			return nil, err
		}
		opt.NSigma = quietCut(*s.NSigma)
	}
	if h.Histogram, err = histogram.New(dev, s.Rows, s.Cols, opt); err != nil {
		return nil, err
	}
	h.piece = 4 * h.Options().Batch
	return owned(h, func() { _ = h.Close() }), nil
}

func (h *pixelHistogram) fill(ctx context.Context, frames frame.Array) error {
	shape := frames.Shape()
	if len(shape) != 3 || shape[0] <= h.piece || (frames.OnGPU() && h.dev.IsGPU()) {
		return h.Fill(frames)
	}
	for from := 0; from < shape[0] && ctx.Err() == nil; from += h.piece {
		part, err := frames.Slice(from, min(from+h.piece, shape[0]))
		if err == nil {
			err = h.Fill(part)
		}
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (h *pixelHistogram) train(ctx context.Context, frames frame.Array) error {
	stack, err := frame.NewStack(frames, 0)
	if err != nil {
		return err
	}
	h.training.Lock()
	defer h.training.Unlock()
	h.inUse = false
	return h.darks.Train(ctx, stack)
}

// readRun gives take the first frames of a run, or all if most is negative.
func (h *pixelHistogram) readRun(ctx context.Context, path string, most int, take func(context.Context, frame.Array) error) (any, error) {
	run, err := detector.Open(path, detector.Options{To: max(most, 0)})
	if err != nil {
		return nil, err
	}
	defer run.Close()
	info := run.Info()
	if rows, cols, _ := h.Shape(); info.DType != frame.Uint16 || info.Rows != rows || info.Cols != cols {
		return nil, fmt.Errorf("%s has %v frames of %d×%d pixels, and the histogram takes uint16 of %d×%d", path, info.DType, info.Rows, info.Cols, rows, cols)
	}
	// Not pinned, so that it is free again when a fill returns.
	room, err := frame.New(device.CPU(), info.DType, stage.BatchFrames(2*info.Rows*info.Cols), info.Rows, info.Cols)
	if err != nil {
		return nil, err
	}
	defer room.Release()
	for most != 0 {
		stack, err := run.Read(ctx, room)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		err = take(ctx, stack.Array)
		if stack.Release(); err != nil {
			return nil, err
		}
	}
	stats := run.Stats()
	return map[string]any{"frames": stats.Delivered, "warnings": stats.Warnings}, nil
}

func init() {
	slow("histogram.new", newPixelHistogram)
	fill := func(r request, a histogramArg) (any, error) { return nil, a.Histogram.v.fill(r, r.arrays["frames"]) }
	slow("histogram.fill", fill)
	quick("histogram.fill_few", fill) // a hand-over to another thread would cost more than the copy
	slow("histogram.flush", func(_ request, a histogramArg) (any, error) {
		stats, err := a.Histogram.v.Stats()
		return stats.Warnings, err
	})
	slow("histogram.values", func(r request, a histogramArg) (any, error) {
		h := a.Histogram.v
		if out, ok := r.arrays["out"]; ok {
			// The work that its owner has queued on it comes first.
			if err := out.Buffer().Ready().Wait(r); err != nil {
				return nil, err
			}
			_, err := h.Values(out)
			return nil, err
		}
		rows, cols, bins := h.Shape()
		out, err := frame.New(h.dev, h.Options().CountType, rows, cols, bins)
		if err != nil {
			return nil, err
		}
		if _, err := h.Values(out); err != nil {
			out.Release()
			return nil, err
		}
		return give(out), nil
	})
	slow("histogram.pixel", func(_ request, a struct {
		histogramArg
		Row, Col int
	}) (any, error) {
		counts, err := a.Histogram.v.Region(frame.Array{}, image.Rect(a.Col, a.Row, a.Col+1, a.Row+1))
		if err != nil {
			return nil, err
		}
		return give(counts), nil
	})
	slow("histogram.sum", func(_ request, a histogramArg) (any, error) {
		sum, err := a.Histogram.v.Sum()
		if err != nil {
			return nil, err
		}
		return giveSlice(sum)
	})
	slow("histogram.outside", func(_ request, a histogramArg) (any, error) { return a.Histogram.v.Outside() })
	slow("histogram.reset", func(_ request, a histogramArg) (any, error) { return nil, a.Histogram.v.Reset() })
	quick("histogram.frames", func(_ request, a histogramArg) (any, error) { return a.Histogram.v.Frames(), nil })
	quick("histogram.batch", func(_ request, a histogramArg) (any, error) { return a.Histogram.v.Options().Batch, nil })
	quick("histogram.edges", func(_ request, a histogramArg) (any, error) { return giveSlice(a.Histogram.v.Edges()) })
	quick("histogram.centers", func(_ request, a histogramArg) (any, error) { return giveSlice(a.Histogram.v.Centers()) })
	slow("histogram.pin", func(r request, a histogramArg) (any, error) { return pin(a.Histogram.v.dev, r.arrays["array"]) })

	slow("histogram.train", func(r request, a histogramArg) (any, error) { return nil, a.Histogram.v.train(r, r.arrays["frames"]) })
	slow("histogram.use_darks", func(_ request, a histogramArg) (any, error) {
		h := a.Histogram.v
		h.training.Lock()
		defer h.training.Unlock()
		if h.inUse {
			return nil, nil
		}
		err := h.SetPedestal(h.darks)
		h.inUse = err == nil
		return nil, err
	})
	slow("histogram.set_n_sigma", func(_ request, a struct {
		histogramArg
		NSigma float64
	}) (any, error) {
		return nil, a.Histogram.v.SetNSigma(quietCut(a.NSigma))
	})
	slow("histogram.mean", func(_ request, a histogramArg) (any, error) {
		mean, _, err := a.Histogram.v.Tracked()
		if err != nil {
			return nil, err
		}
		rows, cols, _ := a.Histogram.v.Shape()
		return giveSlice(mean, rows, cols)
	})
	slow("histogram.read", func(r request, a struct {
		histogramArg
		Path  string
		Most  int
		Darks bool
	}) (any, error) {
		h := a.Histogram.v
		if a.Darks {
			return h.readRun(r, a.Path, a.Most, h.train)
		}
		return h.readRun(r, a.Path, a.Most, h.fill)
	})
}
