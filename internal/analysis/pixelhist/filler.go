package pixelhist

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
)

// Filler is the analysis. Its histogram is made by the first Start, when the pedestal and the range are known.
type Filler struct {
	spec *Spec
	env  *analysis.Env
	opt  histogram.Options

	histogram atomic.Pointer[histogram.Histogram]
	run       *analysis.Run
	submitted int            // frames, the incomplete ones too
	final     *result.Result // from Finish to the next Start
}

func (h *Filler) hasRange() bool { return h.opt.Range != [2]float64{} }

func (h *Filler) copyAxis(path string) error {
	other, err := readSidecar(path)
	if err != nil {
		return err
	}
	a, info := other.Axis, h.env.Info
	switch {
	case h.opt.Bins != 0 && h.opt.Bins != a.Bins:
		return setting.Errorf("%s has %d bins, and %v is %d; leave %[3]v out", path, a.Bins, setting.Name("bins"), h.opt.Bins)
	case a.DType != axisType(info.DType):
		return fmt.Errorf("%s has a %v axis, and the %v frames of %s need a %v one", path, a.DType, info.DType, info.Name, axisType(info.DType))
	}
	h.opt.Bins, h.opt.Range = a.Bins, [2]float64{a.Lo, a.Hi}
	return nil
}

// check refuses before the training what histogram.New would refuse after it.
func (h *Filler) check() error {
	info, opt := h.env.Info, h.opt
	if h.hasRange() {
		if _, err := newAxis(opt.DType, opt.Bins, opt.Range); err != nil {
			return err
		}
	}
	if h.env.Window > 0 && opt.Epoch > 0 {
		if err := track.CheckEpoch(opt.Epoch, h.env.Window); err != nil {
			return err
		}
	}
	const spare = 1 << 30
	size := info.Rows * info.Cols * opt.Bins * opt.CountType.Size()
	if free, err := h.env.Device.FreeMemory(); err == nil && size+spare < free {
		return nil
	}
	if !h.env.Device.IsGPU() { // there a stand-in would keep its address space
		const batch = 160 << 20 // of frames, in which small fills collect
		err := memory.CheckArray(size+batch,
			"%d×%d pixels with %d bins of %v need %.2f GiB; with their frames they",
			info.Rows, info.Cols, opt.Bins, opt.CountType, float64(size)/(1<<30))
		if err != nil {
			return fmt.Errorf("histogram: %w; use fewer bins or a smaller count type", err)
		}
		return nil
	}
	// Memory may be short: a stand-in of the same size finds out.
	standIn := histogram.Options{Bins: opt.Bins, Range: [2]float64{0, 1}, DType: opt.DType, CountType: opt.CountType, Threads: opt.Threads}
	trial, err := histogram.New(h.env.Device, info.Rows, info.Cols, standIn)
	if err != nil {
		return err
	}
	return trial.Close()
}

// Start implements analysis.Analysis.
func (h *Filler) Start(ctx context.Context, run *analysis.Run) error {
	h.run, h.final, h.submitted = run, nil, 0
	if filled := h.histogram.Load(); filled != nil {
		if err := filled.Reset(); err != nil || run.Pedestal == nil {
			return err
		}
		return filled.SetPedestal(run.Pedestal)
	}
	h.opt.Pedestal = run.Pedestal
	if !h.hasRange() {
		if err := h.chooseRange(ctx); err != nil {
			return err
		}
	}
	made, err := histogram.New(h.env.Device, h.env.Info.Rows, h.env.Info.Cols, h.opt)
	if err != nil {
		return err
	}
	h.histogram.Store(made)
	return nil
}

// chooseRange also leaves the range in the spec, so that all later runs have one axis, and can be added.
func (h *Filler) chooseRange(ctx context.Context) error {
	first, err := h.run.Peek(ctx, rangeFrames(h.env.Info))
	if err == nil {
		first, err = padLost(first)
	}
	if err != nil {
		return err
	}
	chosen, err := guessRange(first, h.opt)
	if err != nil {
		return fmt.Errorf("%s: no range can be taken from the first %d frames, so give one: %w", h.run.Name, first.Len(), err)
	}
	h.env.Observer.Note("the histogram's range is %v:%v, from the first %d frames", chosen[0], chosen[1], first.Len())
	h.opt.Range = chosen
	h.spec.Range, h.spec.chosen = chosen, true
	return nil
}

// SetPedestal implements analysis.FrameAnalysis.
func (h *Filler) SetPedestal(p *pedestal.Pedestal) error { return h.histogram.Load().SetPedestal(p) }

// Submit implements analysis.FrameAnalysis.
func (h *Filler) Submit(frames frame.Stack) (finish func() error, err error) {
	h.submitted += frames.Len()
	return pipeline.Counts{Histogram: h.histogram.Load()}.Submit(frames)
}

// Flush implements analysis.Flusher.
func (h *Filler) Flush() error { return h.histogram.Load().Flush() }

// Pixel returns the counts of one pixel, and false before the first run has started. Any goroutine may call it.
func (h *Filler) Pixel(x, y int) (_ cluster.Spectrum, filled bool, err error) {
	counted := h.histogram.Load()
	if counted == nil {
		return cluster.Spectrum{}, false, nil
	}
	counts, err := counted.Pixel(x, y)
	bounds := counted.Options().Range
	return cluster.Spectrum{Lo: bounds[0], Hi: bounds[1], Counts: counts}, true, err
}

// Close implements analysis.Analysis.
func (h *Filler) Close() {
	if made := h.histogram.Load(); made != nil {
		_ = made.Close()
	}
}
