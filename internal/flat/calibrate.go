package flat

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/line"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/photon"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

// CalibrateSettings describes the spec of Calibrate for the front ends.
func (s *Spec) CalibrateSettings() setting.List {
	energy := setting.Func("KEV|ELEMENT", func(text string) (err error) {
		s.Line, err = line.Energy(text)
		return err
	}, nil)
	return append(setting.List{
		setting.New("line", energy, "the flat field's main line: its energy in keV, or the element whose Kα it is, such as Cu"),
		s.Outputs.Setting("output", Gain, Gain.Help),
		s.Outputs.Setting("plot", GainPicture, GainPicture.Help),
	}, s.searchSettings("gain", "energy", "roi")...)
}

// The constants of the method, which docs/positions.md defines.
const (
	spectrumBins = 2048
	spectrumEnd  = 8192 // ADU
	nearPeak     = 0.25 // the clusters within this share of the peak are those of the line
	rounds       = 2
	passes       = rounds + 2
)

// mostKeV is above any X-ray line, and below any of them in eV that a hybrid detector sees.
const mostKeV = 250

// A calibration is the state of Calibrate between its passes.
type calibration struct {
	*field
	isolated bool
	// factor scales each pixel's values. It is nil, for all 1, until the first round.
	factor []float64

	// The pass under way counts with an engine that is made for its first batch, when the frames' shape is known.
	options photon.Options
	engine  *photon.Engine
}

// Calibrate finds each pixel's gain. Its results are of the kinds Gain, Before and After.
func Calibrate(ctx context.Context, spec *Spec, runs []string, hooks job.Hooks) (*Summary, error) {
	if !(spec.Line > 0) || math.IsInf(spec.Line, 0) {
		return nil, setting.Usagef("give %v: the energy of the flat field's main line in keV, or its element", setting.Name("line"))
	}
	if spec.Line >= mostKeV {
		return nil, setting.Usagef("%v is %v, which looks like eV; give it in keV", setting.Name("line"), spec.Line)
	}
	if ring := slices.IndexFunc(runs, source.IsRing); ring >= 0 {
		return nil, setting.Usagef("%s can be read only once, and calibrate reads a flat field %d times; write its clusters with find first", runs[ring], passes)
	}
	// The cut is made here, and not by the job, whose selection would bring the records to the host.
	c := &calibration{isolated: spec.Job.Imaging.Isolated}
	spec.Job.Imaging.Isolated = false
	hooks.OnClusters, hooks.Records = c.add, analysis.DeviceRecords
	show := hooks.Observer
	hooks.OnProgress = func(step string, done, total int) {
		if step == spec.Job.Name() {
			step = fmt.Sprintf("pass %d of %d", c.passes+1, passes)
		}
		show.Progress(step, done, total)
	}
	var err error
	if c.field, err = open(ctx, spec, runs, hooks); err != nil {
		return nil, err
	}
	defer c.close()
	defer c.closeEngine()
	made, err := c.solve(ctx, spec.Line)
	if err != nil {
		return nil, err
	}
	return c.finish(c.conclude(made, spec))
}

// solve goes through the passes.
func (c *calibration) solve(ctx context.Context, keV float64) (_ *gainMap, err error) {
	made := &gainMap{keV: keV}
	var peak float64
	if made.before, peak, err = c.spectrum(ctx); err != nil {
		return nil, err
	}
	if peak*(1+nearPeak) > spectrumEnd {
		return nil, fmt.Errorf("the flat field's main line is at %.0f ADU or above, and calibrate needs one under %.0f ADU", peak, spectrumEnd/(1+nearPeak))
	}
	info := c.runner.Info()
	c.factor = slices.Repeat([]float64{1}, info.Rows*info.Cols)
	for range rounds {
		window := [2]float32{float32(peak * (1 - nearPeak)), float32(peak * (1 + nearPeak))}
		if err := c.count(ctx, photon.Options{Moments: true, Windows: [][2]float32{window}}); err != nil {
			return nil, err
		}
		moments, err := c.engine.Moments()
		if err != nil {
			return nil, err
		}
		made.photons = moments.Photons()
		c.factor, made.calibrated = moments.Equalise(c.factor)
		if !slices.Contains(made.calibrated, true) {
			return nil, fmt.Errorf("no pixel has the %d photons in the line that a gain needs: the most is %d; take a longer flat field",
				leastPhotons, slices.Max(made.photons))
		}
	}
	if made.after, made.peak, err = c.spectrum(ctx); err != nil {
		return nil, err
	}
	made.gain = make([]float64, len(c.factor))
	for i, factor := range c.factor {
		made.gain[i] = made.peak / (keV * factor)
	}
	return made, nil
}

// spectrum makes a pass for the spectrum of the scaled totals, and finds its peak.
func (c *calibration) spectrum(ctx context.Context) (s cluster.Spectrum, peak float64, err error) {
	if err := c.count(ctx, photon.Options{SpectrumBins: spectrumBins, SpectrumRange: [2]float64{0, spectrumEnd}}); err != nil {
		return s, 0, err
	}
	if s, err = c.engine.Spectrum(); err != nil {
		return s, 0, err
	}
	counts, err := c.engine.Counts()
	if err != nil {
		return s, 0, err
	}
	c.cuts, c.Clusters = imaging.CutsOf(counts), int(counts.Kept)
	peak, found := photon.Peak(s.Counts, s.Lo, s.Hi)
	if inside := uint64(c.Clusters) - min(s.Above, uint64(c.Clusters)); !found || s.Above > inside {
		return s, 0, fmt.Errorf("the flat field has no line between 0 and %d ADU: it has %d clusters, of which %d are above", spectrumEnd, c.Clusters, s.Above)
	}
	return s, peak, nil
}

// count makes one pass, into a new engine with these options.
func (c *calibration) count(ctx context.Context, options photon.Options) error {
	c.closeEngine()
	c.options = options
	return c.pass(ctx, c.warnOfCuts)
}

// warnOfCuts tells, once, of a stored run whose clusters are not all there.
func (c *calibration) warnOfCuts(run string) error {
	imager := c.runner.Imager()
	if c.passes > 0 || imager == nil {
		return nil
	}
	c.Warnings = monitor.AddNew(c.Warnings, imager.Earlier().WarnOfWindows(run))
	if c.isolated {
		c.Warnings = monitor.AddNew(c.Warnings, imager.Earlier().WarnOfIsolation(run))
	}
	return nil
}

// add is the job's OnClusters.
func (c *calibration) add(batch *cluster.Batch) (err error) {
	info, opt := c.runner.Info(), &c.options
	if c.engine == nil {
		if err := c.openEngine(info, batch.Format()); err != nil {
			return err
		}
	}
	if info.Rows != opt.Rows || info.Cols != opt.Cols || batch.Format() != opt.Format {
		return fmt.Errorf("%s has other frames or records than %s, so they are not one flat field", info.Name, c.Inputs[0])
	}
	records, err := batch.DeviceRecords()
	if err != nil {
		return err
	}
	if err := c.engine.Add(records, batch.Counts(), nil); err != nil {
		return fmt.Errorf("%s: %w", info.Name, err)
	}
	return nil
}

func (c *calibration) openEngine(info frame.Info, format cluster.Format) error {
	opt := &c.options
	opt.Rows, opt.Cols, opt.Format = info.Rows, info.Cols, format
	opt.Core, opt.Isolated, opt.Threads = true, c.isolated, c.runner.Pipeline().Threads()
	opt.Factor, opt.Ignored, _ = imaging.Factors(nil, info.Mask)
	if c.factor != nil && opt.Factor == nil {
		opt.Factor = slices.Repeat([]float32{1}, len(c.factor))
	}
	for i, factor := range c.factor {
		opt.Factor[i] *= float32(factor)
	}
	dev, err := c.runner.Device()
	if err != nil {
		return err
	}
	c.engine, err = photon.New(dev, *opt)
	return err
}

func (c *calibration) closeEngine() {
	if c.engine != nil {
		_ = c.engine.Close()
		c.engine = nil
	}
}
