package correction

import (
	"context"
	"maps"
	"sync/atomic"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/gains"
	"github.com/photonflow/photonflow/internal/geometry"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/pedestal"
)

// Corrector is the analysis. Its converter is made when it first gets a pedestal.
type Corrector struct {
	spec *Spec
	env  *analysis.Env

	layout              *geometry.Layout // nil for the raw one
	layoutName, doubles string
	rows, cols          int // of a converted frame
	gainHash            string
	gainWarnings        []frame.Warning

	pedestal    *pedestal.Pedestal
	calibration gains.Calibration
	flags       []uint8  // of the pedestal's bad pixels
	reasons     []uint32 // NeXus's bits for each raw pixel
	bad         BadPixels
	converter   *gains.Converter

	run       *analysis.Run
	files     frameFiles
	zero      zeroWatch
	aimedAt   int          // the position of the first frame that met the pedestal
	frames    atomic.Int64 // raw ones, whose conversion is over
	made      int          // frames of output
	numbering numbering
	lastSum   int                             // frames in the last sum, if it is short
	final     atomic.Pointer[[]frame.Warning] // the run's own warnings, from Finish to the next Start
}

// Describe implements analysis.Describer.
func (c *Corrector) Describe(run *analysis.Run) error {
	s, info := c.spec, c.env.Info
	maps.Copy(run.Search, map[string]any{
		"unit": s.unit(), "dtype": s.dtype(), "sum": max(s.Sum, 1), "layout": c.layoutName, "double_pixels": c.doubles,
		"gain_hash": c.gainHash, "mask_hash": analysis.MaskHash(info.Mask), "rows": c.rows, "cols": c.cols,
	})
	if s.PhotonEnergy != 0 {
		run.Search["photon_energy"] = s.PhotonEnergy
	}
	if info.GainSetting != "" {
		run.Search["gain_setting"] = info.GainSetting
	}
	if s.Distance != 0 {
		run.Search["distance"] = s.Distance
	}
	if s.BeamCenter != nil {
		run.Search["beam_center"] = *s.BeamCenter
	}
	return nil
}

// Start implements analysis.Analysis.
func (c *Corrector) Start(_ context.Context, run *analysis.Run) error {
	if err := c.take(run.Pedestal); err != nil {
		return err
	}
	c.run, c.made, c.numbering, c.lastSum = run, 0, numbering{}, 0
	c.aimedAt = 0
	c.final.Store(nil)
	c.frames.Store(0)
	c.zero.reset()
	if err := c.converter.Reset(); err != nil {
		return err
	}
	return c.files.start(c.fileSpec())
}

// SetPedestal implements analysis.FrameAnalysis. Before a run, it saves Start the slow part.
func (c *Corrector) SetPedestal(p *pedestal.Pedestal) error { return c.take(p) }

// take has the converter work with p.
func (c *Corrector) take(p *pedestal.Pedestal) (err error) {
	if p == c.pedestal {
		return nil
	}
	if err := c.calibrate(p); err != nil {
		return err
	}
	c.zero.aim(&c.calibration, c.spec.PhotonEnergy, p.Stats().MedianNoise)
	c.aimedAt = int(c.frames.Load())
	if c.converter != nil {
		err = c.converter.SetCalibration(&c.calibration)
	} else {
		c.converter, err = gains.New(c.env.Device, &c.calibration, gains.Options{
			DType: c.spec.dtype(), Unit: c.spec.PhotonEnergy, Sum: c.spec.Sum, Layout: c.layout,
			Frames: c.givesFrames(), Resident: c.env.TapFrames != nil && !c.givesFrames(),
			Image: true, Threads: c.env.Pipeline.Threads(),
		})
	}
	if err == nil {
		c.pedestal = p
	}
	return err
}

// givesFrames reports whether the frames go to a file or to a caller, which need them on the host.
func (c *Corrector) givesFrames() bool { return c.env.Asked(Frames) || c.env.OnFrames != nil }

// Submit implements analysis.FrameAnalysis.
func (c *Corrector) Submit(frames frame.Stack) (finish func() error, err error) {
	pending, err := c.converter.Submit(frames)
	if err != nil {
		return nil, err
	}
	return func() error {
		if err := c.deliver(pending); err != nil {
			return err
		}
		c.numbering.take(frames.Numbers)
		end := c.frames.Add(int64(frames.Len()))
		return c.zero.sample(frames, int(end)-frames.Len()-c.aimedAt)
	}, nil
}

// deliver waits for converted frames, and passes them on.
func (c *Corrector) deliver(pending gains.Pending) error {
	made, err := pending()
	if err != nil {
		return err
	}
	defer made.Release()
	c.made += made.Len()
	if made.Buffer() == nil {
		return nil
	}
	if err := c.files.append(made); err != nil {
		return err
	}
	for _, pass := range []func(frame.Stack) error{c.env.OnFrames, c.env.TapFrames} {
		if pass != nil && err == nil {
			err = pass(made)
		}
	}
	return err
}

// Flush implements analysis.Flusher.
func (c *Corrector) Flush() error {
	pending, frames, err := c.converter.Flush()
	if err != nil {
		return err
	}
	c.lastSum = frames
	return c.deliver(pending)
}

// Result implements analysis.Analysis.
func (c *Corrector) Result(kind *result.Kind) (*result.Result, error) {
	if kind != Image {
		return nil, errFramesInFiles
	}
	sums, err := c.converter.Image()
	if err != nil {
		return nil, err
	}
	return c.describe(imageOf(sums, c.spec.dtype(), c.rows, c.cols)), nil
}

// Close implements analysis.Analysis.
func (c *Corrector) Close() {
	c.Abort()
	if c.converter != nil {
		c.converter.Close()
	}
}

// numbering finds the gaps in a run's frame numbers. Those may go in steps of over 1, as SwissFEL's
// pulse ids do below its full rate.
type numbering struct {
	last  uint64
	begun bool
	// Of the steps forward: their count, their sum and their greatest common divisor.
	steps, span, unit uint64
}

func (n *numbering) take(numbers []uint64) {
	for _, number := range numbers {
		if n.begun && number > n.last {
			step := number - n.last
			n.steps++
			n.span += step
			for step != 0 {
				n.unit, step = step, n.unit%step
			}
		}
		n.last, n.begun = number, true
	}
}

// absent returns how many more frames would make them evenly spaced.
func (n *numbering) absent() uint64 { return n.span/max(n.unit, 1) - n.steps }
