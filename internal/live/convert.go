package live

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/correction"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/ring"
)

// converting is the work of a conversion. It replaces the engine's answers to the page that only a
// search has.
type converting struct {
	*engine

	// The engine's sampling guards these. They are of the acquisitions that have ended.
	pastSum    []float64 // since the last reset; nil for none
	pastFrames int
	pastMarked correction.Marked
}

func (c *converting) taps() job.Taps {
	count := func(frames frame.Stack) error {
		c.update(func(s *page.Status) { s.Frames.Processed += uint64(frames.Len()) })
		return nil
	}
	return job.Taps{After: []pipeline.Consumer{pipeline.Func(count)}}
}

func (*converting) pedestalWarnings(all []frame.Warning) []frame.Warning {
	return correction.OfPedestal(all)
}

func (c *converting) fit(string) error {
	form := c.runner.Corrector().Form()
	c.pastSum, c.pastFrames = nil, 0
	c.showStats(form)
	if err := c.makeRoom(form.Rows * form.Cols * form.DType.Size()); err != nil {
		return err
	}
	// The ring names no detector, since a reader would take that for raw frames.
	return c.openRing(ring.Spec{Height: form.Rows, Width: form.Cols, DType: form.DType})
}

// take gets the converted frames. It exports them, and keeps the last for the page.
func (c *converting) take(frames frame.Stack) error {
	if c.ring != nil {
		if err := eachSlot(frames, c.ring.Spec().Stack, func(part frame.Stack) error {
			return c.ring.Export(context.Background(), part.Array, nil, ring.Meta{Numbers: part.Numbers})
		}); err != nil {
			return err
		}
	}
	last, size := frames.Len()-1, frames.ByteSize()/frames.Len()
	if err := device.Copy(c.spare.raw, 0, frames.Buffer(), frames.Offset()+last*size, size); err != nil {
		return err
	}
	c.spare.number, c.spare.frames = frames.Numbers[last], frames.Len()
	c.update(func(*page.Status) { c.spare, c.latest = c.latest, c.spare })
	return nil
}

// followPedestal has the next look come at once, since the warnings may no longer hold.
func (c *converting) followPedestal() error {
	c.warningsSurvey.at = time.Time{}
	return nil
}

// look leaves a failure of the converter for the run to report.
func (c *converting) look(frames uint64, _ bool) {
	if !c.warningsSurvey.due(frames) {
		return
	}
	if stats, warnings, err := c.runner.Corrector().Survey(); err == nil {
		c.showStats(stats)
		c.update(func(s *page.Status) { s.Warnings = warnings })
	}
}

// showStats takes those of the acquisition under way.
func (c *converting) showStats(stats correction.Stats) {
	m := c.pastMarked.Plus(stats.Marked)
	shown := &page.Conversion{
		Rows: stats.Rows, Cols: stats.Cols, DType: stats.DType, Unit: stats.Unit,
		Sum: max(c.spec.Correction.Sum, 1), BadPixels: stats.BadPixels.Total(), ZeroPeak: stats.ZeroPeak,
		Marked: page.Marked{
			Saturated: m.Saturated, Overflow: m.Overflow, Invalid: m.InvalidCode + m.Lost + m.EmptyG1,
			Uncalibrated: m.UncalibratedG1 + m.UncalibratedG2,
		},
	}
	c.update(func(s *page.Status) { s.Conversion = shown })
}

func (c *converting) keep() error {
	stats, _, err := c.runner.Corrector().Survey()
	if err != nil {
		return err
	}
	c.showStats(stats)
	c.pastMarked = c.pastMarked.Plus(stats.Marked)
	c.pastSum, c.pastFrames, err = c.sumSoFar()
	return err
}

// sumSoFar adds the acquisition under way to the past ones. Adding keeps the marks: NaN outweighs
// +Inf, and both outweigh a number.
func (c *converting) sumSoFar() (sums []float64, frames int, err error) {
	if sums, frames, err = c.runner.Corrector().Recent(); err != nil {
		return nil, 0, err
	}
	for i, x := range c.pastSum {
		sums[i] += x
	}
	return sums, frames + c.pastFrames, nil
}

// Sums implements page.Engine.
func (*converting) Sums() []string { return []string{correction.Image.Name} }

// Sum implements page.Engine.
func (c *converting) Sum(string) (_ *result.Result, err error) {
	c.sampling.Lock()
	defer c.sampling.Unlock()
	sums, frames := c.pastSum, c.pastFrames
	if c.searching {
		if sums, frames, err = c.sumSoFar(); err != nil {
			return nil, err
		}
	}
	if !c.ready || frames == 0 {
		return nil, page.ErrNoData
	}
	form := c.runner.Corrector().Form()
	r := result.Of(correction.Image, sums, result.PixelAxes(form.Rows, form.Cols)...)
	r.Label, r.Frames = form.Unit, uint64(frames)
	return r, nil
}

// ResetSums implements page.Engine. The sum in the acquisition's files stays as it is.
func (c *converting) ResetSums() error {
	c.sampling.Lock()
	defer c.sampling.Unlock()
	if c.searching {
		if err := c.runner.Corrector().Cut(); err != nil {
			return fmt.Errorf("the sum could not be reset: %w", err)
		}
	}
	c.pastSum, c.pastFrames = nil, 0
	return nil
}

// Frame implements page.Engine.
func (c *converting) Frame(context.Context) (page.Frame, error) {
	c.mu.Lock()
	if c.latest.frames == 0 {
		c.mu.Unlock()
		return page.Frame{}, page.ErrNoData
	}
	data, number, form := slices.Clone(c.latest.raw.Bytes()), c.latest.number, c.status.Conversion
	c.mu.Unlock()
	image := page.Image{Rows: form.Rows, Cols: form.Cols}
	switch form.DType {
	case frame.Int16:
		image.Values = withFloatMarks(raw.As[int16](data), math.MinInt16, math.MaxInt16)
	case frame.Int32:
		image.Values = withFloatMarks(raw.As[int32](data), math.MinInt32, math.MaxInt32)
	default:
		image.Values = raw.As[float32](data)
	}
	return page.Frame{Image: image, Number: number}, nil
}

func withFloatMarks[T int16 | int32](counts []T, bad, saturated T) []float32 {
	values := make([]float32, len(counts))
	for i, n := range counts {
		switch n {
		case bad:
			values[i] = float32(math.NaN())
		case saturated:
			values[i] = float32(math.Inf(1))
		default:
			values[i] = float32(n)
		}
	}
	return values
}

// Pixel implements page.Engine.
func (*converting) Pixel(_, _ int) (cluster.Spectrum, error) {
	return cluster.Spectrum{}, page.ErrNoData
}

// SetNSigma implements page.Engine.
func (*converting) SetNSigma(float64) error { return errors.New("a conversion has no cut") }
