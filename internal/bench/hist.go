package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/pedestal"
)

// The axes of the measurements: the range of a 14-bit ADC, and what is left of it around a pedestal.
var (
	rawRange        = [2]float64{0, 16384}
	subtractedRange = [2]float64{-500, 3500}
)

// HistOptions say what Hist measures.
type HistOptions struct {
	Input
	Batch   int // frames in each fill
	Bins    int
	Repeats int
	Threads []int // for the path cpu
}

// A histCase is one way to fill a histogram.
type histCase struct {
	path, mode  string
	dtype       frame.DType
	bins, batch int
	threads     int // for the path cpu
}

func (c histCase) options(ped *pedestal.Pedestal, mask []uint8) histogram.Options {
	o := histogram.Options{Bins: c.bins, Range: rawRange, DType: c.dtype, Threads: c.threads, Mask: mask}
	if c.mode != "raw" {
		o.Pedestal, o.Range = ped, subtractedRange
	}
	if c.mode == "fixed" {
		o.Epoch = histogram.NoTracking
	}
	return o
}

func (o HistOptions) cases(gpu bool) (all []histCase) {
	add := func(path, mode string, change func(*histCase)) {
		c := histCase{path: path, mode: mode, dtype: frame.Uint16, bins: o.Bins, batch: o.Batch}
		if change != nil {
			change(&c)
		}
		all = append(all, c)
	}
	if gpu {
		add("pinned", "raw", nil)
		add("pinned", "raw", func(c *histCase) { c.dtype = frame.Float32 })
		add("pinned", "raw", func(c *histCase) { c.batch = 64 })
		add("pinned", "raw", func(c *histCase) { c.bins = min(4*c.bins, histogram.MaxBins) })
		add("pinned", "tracked", nil)
		add("pageable", "raw", nil)
		for _, mode := range []string{"raw", "fixed", "tracked"} {
			add("resident", mode, nil)
		}
	}
	for _, threads := range o.Threads {
		add("cpu", "raw", func(c *histCase) { c.threads = threads })
		add("cpu", "tracked", func(c *histCase) { c.threads = threads })
	}
	return all
}

// Hist times the pixel histogram on each path, prints a table and writes histogram.csv.
func Hist(ctx context.Context, setup Setup, opt HistOptions) error {
	b, err := setup.start(ctx, opt.Input)
	if err != nil {
		return err
	}
	defer b.close()
	fmt.Fprintf(b.Out, "%d frames of %d×%d, uint32 counts, median of %d passes\n\n", opt.Frames, b.info.Rows, b.info.Cols, opt.Repeats)
	fmt.Fprintf(b.Out, "%-9s %-8s %-8s %5s %5s %7s %10s %9s %10s %6s  %s\n",
		"path", "mode", "frames", "bins", "batch", "threads", "frames/s", "µs/frame", "ceiling", "share", "set by")
	var rows []row
	for _, c := range opt.cases(b.Device.IsGPU()) {
		seconds, err := b.timeFills(ctx, c, opt.Repeats)
		if err != nil {
			return fmt.Errorf("path %s: %w", c.path, err)
		}
		least, err := b.fillLimit(ctx, c)
		if err != nil {
			return err
		}
		fmt.Fprintf(b.Out, "%-9s %-8s %-8v %5d %5d %7d %10.0f %9.2f %10.0f %5.0f%%  %s\n",
			c.path, c.mode, c.dtype, c.bins, c.batch, c.threads, 1/seconds, 1e6*seconds, 1/least.seconds, 100*least.seconds/seconds, least.name)
		rows = append(rows, row{
			"path", c.path, "mode", c.mode, "dtype", c.dtype, "n_bins", c.bins, "batch", c.batch, "threads", c.threads, "repeats", opt.Repeats,
			"fps", 1 / seconds, "us_per_frame", 1e6 * seconds, "ceiling_fps", 1 / least.seconds, "ceiling", least.name,
		})
	}
	if err := b.timeReadout(ctx, opt); err != nil {
		return err
	}
	return b.writeCSV("histogram.csv", table(rows))
}

func (b *session) fillLimit(ctx context.Context, c histCase) (limit, error) {
	bytes := float64(b.info.Rows * b.info.Cols * c.dtype.Size())
	switch c.path {
	case "cpu":
		return b.ceilings.hostMemory(bytes), nil
	case "resident":
		return b.ceilings.gpuMemory(bytes), nil
	}
	link, err := b.ceilings.link(ctx, bytes, 0)
	if c.path == "pageable" {
		link = link.or(b.ceilings.hostMemory(2 * bytes))
	}
	return link, err
}

// timeFills returns the seconds for each frame, up to the end of the flush.
func (b *session) timeFills(ctx context.Context, c histCase, repeats int) (float64, error) {
	dev, frames, err := b.work.take(c.path, c.threads)
	if err != nil {
		return 0, err
	}
	if frames, err = converted(dev, frames, c.dtype); err != nil {
		return 0, err
	}
	defer frames.Release()
	h, err := histogram.New(dev, b.info.Rows, b.info.Cols, c.options(b.pedestal, b.info.Mask))
	if err != nil {
		return 0, err
	}
	defer h.Close()
	t, err := median(ctx, repeats, timed(func() error { return fillAll(h, frames, c.batch) }))
	if err != nil {
		return 0, err
	}
	return t.Seconds() / float64(frames.Len()), checkTotal(h)
}

func fillAll(h *histogram.Histogram, frames frame.Stack, batch int) error {
	return errors.Join(inBatches(frames, batch, func(part frame.Stack) error { return h.Fill(part.Array) }), h.Flush())
}

// checkTotal makes sure that a rate stands for all the work: each value is in a bin or a total.
func checkTotal(h *histogram.Histogram) error {
	sum, err := h.Sum()
	if err != nil {
		return err
	}
	outside, err := h.Outside()
	got := outside.Below + outside.Above + outside.NaN
	for _, n := range sum {
		got += n
	}
	rows, cols, _ := h.Shape()
	live := rows*cols - len(slices.DeleteFunc(h.Options().Mask, func(m uint8) bool { return m == 0 }))
	if want := uint64(h.Frames() * live); err == nil && got != want {
		return fmt.Errorf("the histogram holds %d values of %d", got, want)
	}
	return err
}

// converted returns a reference to uint16 frames, or as many bytes of them as float32 in pinned memory.
func converted(dev *device.Device, frames frame.Stack, dtype frame.DType) (frame.Stack, error) {
	if dtype == frame.Uint16 {
		return frames, frames.Retain()
	}
	n, pixels := (frames.Len()+1)/2, frames.Size()/frames.Len()
	a, err := frame.NewHost(dev, dtype, n, frames.Shape()[1], frames.Shape()[2])
	if err != nil {
		return frame.Stack{}, err
	}
	src, dst := raw.As[uint16](frames.Bytes()), raw.As[float32](a.Bytes())
	parallel.For(0, n, func(_, f int) {
		for i := f * pixels; i < (f+1)*pixels; i++ {
			dst[i] = float32(src[i])
		}
	})
	return frame.NewStack(a, 0)
}

func (b *session) timeReadout(ctx context.Context, opt HistOptions) error {
	h, err := histogram.New(b.Device, b.info.Rows, b.info.Cols, histogram.Options{Bins: opt.Bins, Range: rawRange})
	if err != nil {
		return err
	}
	defer h.Close()
	dst, err := frame.NewHost(b.Device, frame.Uint32, b.info.Rows, b.info.Cols, opt.Bins)
	if err != nil {
		return err
	}
	defer dst.Release()
	var t time.Duration
	if err = fillAll(h, b.work.pinned, opt.Batch); err == nil {
		t, err = median(ctx, opt.Repeats, timed(func() error { _, err := h.Values(dst); return err }))
	}
	if err != nil {
		return err
	}
	rate, ceiling := float64(dst.ByteSize())/t.Seconds()/1e9, b.ceilings.HostCopy
	if b.Device.IsGPU() {
		ceiling = b.ceilings.Download
	}
	fmt.Fprintf(b.Out, "\nreadout: %.0f MB in %.2f ms, %.1f GB/s, %.0f%% of the ceiling\n", float64(dst.ByteSize())/1e6, 1e3*t.Seconds(), rate, 100*rate/ceiling)
	return b.writeCSV("readout.csv", table([]row{{"n_bins", opt.Bins, "bytes", dst.ByteSize(), "ms", 1e3 * t.Seconds(), "gb_s", rate, "ceiling_gb_s", ceiling}}))
}
