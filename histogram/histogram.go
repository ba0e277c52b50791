// Package histogram fills one histogram for each pixel of a detector, from raw values or from values less a
// pedestal that is fixed or tracked.
//
// The counts are the same on the CPU and on a GPU, however the frames are batched. docs/histogram.md defines them.
package histogram

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
)

var (
	errClosed     = fmt.Errorf("histogram %w", device.ErrReleased)
	errNoPedestal = errors.New("histogram: it was made without Options.Pedestal")
)

// Histogram has counts of shape (rows, cols, bins), in the memory of one device. Its methods may be called from
// several goroutines; frames count in the order of their fills.
type Histogram struct {
	cfg    *config
	dev    *device.Device
	timers stage.Timers

	mu        sync.Mutex
	closed    bool
	counts    *device.Buffer
	engine    engine
	collector collector
	nSigma    float64
	noise     []float64
	outside   Outside

	monitor                      monitor.Monitor
	prober                       prober // nil unless the frames are uint16
	darkWarnings, mergedWarnings []frame.Warning

	frames, timedFrames int
}

// New returns an empty histogram for frames of rows×cols pixels. It does not take over dev: close both.
func New(dev *device.Device, rows, cols int, opt Options) (*Histogram, error) {
	cfg, err := newConfig(rows, cols, opt)
	if err != nil {
		return nil, fmt.Errorf("histogram: %w", err)
	}
	h := &Histogram{cfg: cfg, dev: dev, nSigma: cfg.NSigma, timers: stage.NewTimers(dev, cfg.Timing)}
	if err = h.start(); err == nil && cfg.subtract {
		err = h.SetPedestal(opt.Pedestal)
	}
	if err != nil {
		_ = h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Histogram) start() (err error) {
	if h.dev.IsGPU() && h.cfg.Reference {
		return errors.New("histogram: the reference code runs on the CPU only")
	}
	if err := h.allocate(); err != nil {
		return err
	}
	if err := h.collector.open(h); err != nil {
		return err
	}
	switch {
	case h.dev.IsGPU():
		h.engine, err = newCUDA(h.cfg, h.dev, h.collector.compute, h.counts)
	case h.cfg.Reference:
		h.engine = &reference{config: h.cfg, counts: h.counts.Bytes()}
	default:
		h.engine, err = newCPU(h.cfg, h.counts.Bytes())
	}
	if err == nil && h.cfg.DType == frame.Uint16 {
		err = h.startProber()
	}
	if err == nil && h.cfg.cure.Rewrites() {
		err = h.startCure()
	}
	if err != nil {
		return err
	}
	return h.clear()
}

func (h *Histogram) allocate() error {
	c := h.cfg
	counts, staging := c.pixels()*c.pixelBytes(), collectorBuffers(h.dev)*c.Batch*c.frameBytes()
	if !h.dev.IsGPU() {
		return h.allocateOnHost(counts, staging)
	}
	free, err := h.dev.FreeMemory()
	if err == nil && counts+staging > free {
		err = device.ErrOutOfMemory
	}
	if err == nil {
		h.counts, err = h.dev.Alloc(counts)
	}
	if errors.Is(err, device.ErrOutOfMemory) {
		gib := func(n int) float64 { return float64(n) / (1 << 30) }
		return fmt.Errorf("histogram: %w on %s: %d×%d pixels with %d bins of %v need %.2f GiB, and %.2f GiB for frames, and %.2f GiB are free; "+
			"use fewer bins, a smaller count type or a part of the frame", device.ErrOutOfMemory, h.dev.Info().ID,
			c.rows, c.cols, c.Bins, c.CountType, gib(counts), gib(staging), gib(free))
	}
	return err
}

func (h *Histogram) allocateOnHost(counts, staging int) error {
	const state = 64 // bytes for each pixel: its pedestal, and the copies that setting that makes
	c := h.cfg
	err := memory.CheckArray(counts+staging+state*c.pixels(),
		"%d×%d pixels with %d bins of %v need %.2f GiB; with their frames they",
		c.rows, c.cols, c.Bins, c.CountType, float64(counts)/(1<<30))
	if err == nil {
		h.counts, err = h.dev.Alloc(counts)
	}
	if err != nil {
		return fmt.Errorf("histogram: %w; use fewer bins, a smaller count type or "+
			"a part of the frame", err)
	}
	return nil
}

func (h *Histogram) clear() error {
	if h.dev.IsGPU() {
		return h.collector.compute.Zero(h.counts)
	}
	const piece = 4 << 20
	counts := h.counts.Bytes()
	parallel.For(h.cfg.Threads, stage.Ceil(len(counts), piece), func(_, i int) { clear(counts[i*piece : min((i+1)*piece, len(counts))]) })
	return nil
}

// flushed runs do under the mutex, once every frame so far is counted.
func (h *Histogram) flushed(do func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errClosed
	}
	if err := h.collector.flush(); err != nil {
		return err
	}
	if h.prober != nil {
		if err := h.prober.settle(); err != nil {
			return err
		}
	}
	return do()
}

// Fill adds frames of shape (n, rows, cols), or one of (rows, cols). Small fills collect until there are enough
// for a batch, and a GPU counts them in the background.
//
// Frames in ordinary host memory are free to change when Fill returns. A GPU reads pinned and GPU memory later:
// it keeps a reference for that long, and the frames must not change before Flush.
func (h *Histogram) Fill(frames frame.Array) error {
	if err := frames.Err(); err != nil {
		return err
	}
	c, shape := h.cfg, frames.Shape()
	if rank := len(shape); frames.DType() != c.DType || rank < 2 || rank > 3 || shape[rank-2] != c.rows || shape[rank-1] != c.cols {
		return fmt.Errorf("histogram: got %v, want %v frames of %d×%d pixels", frames, c.DType, c.rows, c.cols)
	}
	frames, err := frames.Reshape(frames.Size()/c.pixels(), c.rows, c.cols)
	if err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return errClosed
	}
	return h.collector.add(frames)
}

// Flush returns when every frame so far is counted. Each method that reads or changes the histogram does that first.
func (h *Histogram) Flush() error { return h.flushed(func() error { return nil }) }

// Frames returns the number of frames since the last Reset, those of merged histograms included.
func (h *Histogram) Frames() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.frames
}

// Shape returns the shape of the counts.
func (h *Histogram) Shape() (rows, cols, bins int) { return h.cfg.rows, h.cfg.cols, h.cfg.Bins }

// Options returns the settings in force, with the defaults filled in and without the pedestal.
func (h *Histogram) Options() Options {
	h.mu.Lock()
	defer h.mu.Unlock()
	o := h.cfg.Options
	o.NSigma, o.Mask = h.nSigma, slices.Clone(o.Mask)
	return o
}

// Backend names the code that runs: "cuda", "avx2", "go" or "reference".
func (h *Histogram) Backend() string { return h.engine.name() }

// Edges returns the Bins+1 edges of the bins.
func (h *Histogram) Edges() []float64 {
	if h.cfg.DType == frame.Float64 {
		return h.cfg.axis64.Edges()
	}
	return h.cfg.axis32.Edges()
}

// Centers returns the middle of each bin.
func (h *Histogram) Centers() []float64 {
	edges := h.Edges()
	for i := range h.cfg.Bins {
		edges[i] += (edges[i+1] - edges[i]) / 2
	}
	return edges[:h.cfg.Bins]
}

// SetPedestal starts again from a copy of p, and keeps the counts. It needs Options.Pedestal.
func (h *Histogram) SetPedestal(p *pedestal.Pedestal) error {
	if !h.cfg.subtract || p == nil {
		return errNoPedestal
	}
	if rows, cols := p.Shape(); rows != h.cfg.rows || cols != h.cfg.cols {
		return fmt.Errorf("histogram: the pedestal has %d×%d pixels, and the frames have %d×%d", rows, cols, h.cfg.rows, h.cfg.cols)
	}
	if err := h.cfg.cure.CheckTrained(p.CommonMode(), p.Negative()); err != nil {
		return fmt.Errorf("histogram: %w", err)
	}
	mean, err := p.Mean()
	if err != nil {
		return err
	}
	variance, err := p.Variance()
	if err != nil {
		return err
	}
	h.cfg.cure.Mirror(mean)
	warnings := p.Stats().Warnings
	return h.flushed(func() error {
		h.noise = make([]float64, len(variance))
		for i, v := range variance {
			h.noise[i] = math.Sqrt(v)
		}
		h.darkWarnings = warnings
		return errors.Join(h.engine.restart(mean, variance), h.restartProbes(mean, variance))
	})
}

// SetNSigma changes which samples are quiet, from the next frame on.
func (h *Histogram) SetNSigma(nSigma float64) error {
	if err := track.CheckNSigma(nSigma); err != nil {
		return err
	}
	return h.flushed(func() error {
		h.nSigma = nSigma
		return nil
	})
}

// Tracked returns, in ADU, the mean that the next frame will have subtracted, and the noise, which stays as trained.
func (h *Histogram) Tracked() (mean, noise []float64, err error) {
	if !h.cfg.subtract {
		return nil, nil, errNoPedestal
	}
	err = h.flushed(func() error {
		noise = slices.Clone(h.noise)
		mean, err = h.engine.tracked()
		h.cfg.cure.Mirror(mean)
		return err
	})
	return mean, noise, err
}

// Outside returns the totals of the values that fell in no bin.
func (h *Histogram) Outside() (o Outside, err error) {
	err = h.flushed(func() error {
		o, err = h.currentOutside()
		return err
	})
	return o, err
}

func (h *Histogram) currentOutside() (Outside, error) {
	more, err := h.engine.takeOutside()
	h.outside = h.outside.plus(more)
	return h.outside, err
}

// Reset clears the counts, the totals and the statistics. Tracking goes on.
func (h *Histogram) Reset() error {
	return h.flushed(func() error {
		_, err := h.engine.takeOutside()
		h.outside, h.frames, h.mergedWarnings = Outside{}, 0, nil
		h.monitor.Reset()
		return errors.Join(err, h.clear())
	})
}

// Timing returns the times since the last ResetTiming; Download is that of reading the counts. It needs
// Options.Timing.
func (h *Histogram) Timing() (device.Timing, error) { return h.timing(false) }

// ResetTiming starts the times again from zero.
func (h *Histogram) ResetTiming() error {
	_, err := h.timing(true)
	return err
}

func (h *Histogram) timing(reset bool) (t device.Timing, err error) {
	if !h.cfg.Timing {
		return t, errors.New("histogram: it was made without Options.Timing")
	}
	err = h.flushed(func() error {
		t, err = h.timers.Read(reset)
		if t.Frames = h.timedFrames; reset {
			h.timedFrames = 0
		}
		return err
	})
	return t, err
}

// Close frees the histogram.
func (h *Histogram) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return nil
	}
	h.closed = true
	if h.engine != nil {
		h.engine.close()
	}
	h.timers.Close()
	err := h.collector.close()
	h.counts.Release()
	return err
}
