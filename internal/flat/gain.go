package flat

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/calfile"
	"github.com/photonflow/photonflow/internal/line"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/table"
)

// The results of Calibrate.
var (
	// Gain is each pixel's gain in ADU/keV.
	Gain = &result.Kind{
		Name: "gain", Noun: "gain map", Setting: "output", Form: "GAIN.npz", Help: "write the gain map in ADU/keV, for --gain",
		Formats: map[string]result.WriteFunc{".npz": result.WriteArchive}, Archive: gainArchive,
	}
	GainPicture = &result.Kind{
		Name: "gain_picture", Noun: "picture", Setting: "plot", Form: "P.png", Help: "draw the line before and after, and the gain map",
		Formats: map[string]result.WriteFunc{".png": drawGain},
	}
	// Before and After are the flat field's spectra in keV: with one gain for all pixels, and with the map.
	Before = &result.Kind{Name: "before", Noun: "spectrum"}
	After  = &result.Kind{Name: "after", Noun: "spectrum"}
)

const (
	leastPhotons = 30  // that a pixel needs to be calibrated
	fewPhotons   = 100 // leave an error of 1 % or more in a gain
)

// A gainMap is what Calibrate finds. As a result's values, it is the gains.
type gainMap struct {
	keV, peak     float64 // of the line; the peak is in scaled ADU
	gain          []float64
	photons       []int64
	calibrated    []bool
	before, after cluster.Spectrum // in ADU
}

func (g *gainMap) Pieces(yield func([]byte) error) error { return yield(raw.Bytes(g.gain)) }

// inKeV returns one of the two spectra on the axis that puts the calibrated line at its energy.
func (g *gainMap) inKeV(s cluster.Spectrum) *result.Result {
	s.Hi *= g.keV / g.peak
	return search.SpectrumResult(s, table.KeV)
}

func gainArchive(r *result.Result) (map[string]frame.Array, error) {
	g, shape := r.Values.(*gainMap), r.Shape()
	arrays, err := result.Described(r)
	if err != nil {
		return nil, err
	}
	var errs [3]error
	arrays["format_version"] = npy.Scalar[int64](calfile.GainVersion)
	arrays["gain"], errs[0] = frame.Of(g.gain, shape...)
	arrays["photons"], errs[1] = frame.Of(g.photons, shape...)
	arrays["calibrated"], errs[2] = frame.Of(g.calibrated, shape...)
	return arrays, errors.Join(errs[:]...)
}

func drawGain(w io.Writer, r *result.Result) error {
	g := r.Values.(*gainMap)
	shown := slices.Clone(g.gain)
	for i, calibrated := range g.calibrated {
		if !calibrated {
			shown[i] = math.NaN()
		}
	}
	before, after := g.inKeV(g.before), g.inKeV(g.after)
	edges := cluster.Spectrum{Hi: after.Axes[0].Hi, Counts: g.after.Counts}.Edges()
	panel := plot.Panel{Title: "Gain", Label: "ADU/keV", Values: shown, Rows: r.Axes[0].Bins, Cols: r.Axes[1].Bins, Zoom: 1}
	return plot.Calibration(w, r.Title, edges, g.before.Counts, g.after.Counts, search.MainLine(before), search.MainLine(after), panel)
}

// A GainSummary is the part of Calibrate's summary that tells of the map. Its keys are stable.
type GainSummary struct {
	LineKeV float64 `json:"line_kev"`
	// The line's widths are in keV. They are 0 if the spectrum shows none.
	FWHMBefore float64 `json:"fwhm_before"`
	FWHMAfter  float64 `json:"fwhm_after"`
	// These are of the calibrated pixels: their mean gain in ADU/keV, and its rms spread as a share of that.
	Mean   float64 `json:"mean"`
	Spread float64 `json:"spread"`
	// MedianPhotons is of the unmasked pixels, and so is UncalibratedPixels.
	MedianPhotons      int64 `json:"median_photons"`
	CalibratedPixels   int   `json:"calibrated_pixels"`
	UncalibratedPixels int   `json:"uncalibrated_pixels"`
}

func (g *gainMap) summarize(mask []uint8) GainSummary {
	s := GainSummary{LineKeV: g.keV, FWHMBefore: g.width(g.before), FWHMAfter: g.width(g.after)}
	var gains []float64
	var photons []int64
	for i, calibrated := range g.calibrated {
		if mask != nil && mask[i] != 0 {
			continue
		}
		photons = append(photons, g.photons[i])
		if calibrated {
			gains = append(gains, g.gain[i])
		}
	}
	slices.Sort(photons)
	s.MedianPhotons = photons[len(photons)/2]
	s.CalibratedPixels, s.UncalibratedPixels = len(gains), len(photons)-len(gains)
	for _, gain := range gains {
		s.Mean += gain / float64(len(gains))
	}
	for _, gain := range gains {
		s.Spread += (gain - s.Mean) * (gain - s.Mean) / float64(len(gains))
	}
	s.Spread = math.Sqrt(s.Spread) / s.Mean
	return s
}

// width returns the FWHM of a spectrum's main line, on the scale that puts that line at its energy.
func (g *gainMap) width(s cluster.Spectrum) float64 {
	main, found := line.Main(s.Counts, s.Lo, s.Hi)
	if !found {
		return 0
	}
	return main.FWHM / main.Position * g.keV
}

func (s GainSummary) warnings() (warnings []frame.Warning) {
	if s.FWHMBefore == 0 {
		warnings = append(warnings, report.Warningf("no_line",
			"the flat field's spectrum shows no clear line, so the gains may mean nothing; look at it with --plot, and use one dominant line"))
	}
	if s.UncalibratedPixels > 0 {
		warnings = append(warnings, report.Warningf("uncalibrated_pixels",
			"%d of %d pixels have under %d photons in the line, and were given the common gain; take a longer flat field, or mask them if they are bad",
			s.UncalibratedPixels, s.UncalibratedPixels+s.CalibratedPixels, leastPhotons))
	}
	if s.MedianPhotons < fewPhotons {
		warnings = append(warnings, report.Warningf("few_flat_photons",
			"most pixels have only about %d photons in the line, which leaves an error of over 1 %% in their gains; take a flat field with 300 or more",
			s.MedianPhotons))
	}
	return warnings
}

// conclude completes the summary, and returns the results.
func (c *calibration) conclude(g *gainMap, spec *Spec) map[*result.Kind]*result.Result {
	info := c.runner.Info()
	s := g.summarize(info.Mask)
	c.Warnings = append(c.Warnings, s.warnings()...)
	before, after := g.inKeV(g.before), g.inKeV(g.after)
	c.Keys, _ = search.Spectrum.Describe(after)
	c.Keys["gain"], c.Keys["cuts"] = s, c.cuts
	before.Kind, after.Kind = Before, After
	c.lines.AddIf(c.cuts.Kept < c.cuts.Found, "removed", "of %d found: %d on masked pixels, %d not isolated",
		c.cuts.Found, c.cuts.Masked, c.cuts.Overlapping)
	c.lines.Add("gain", "%.4g ADU/keV, with a spread of %.2f %%", s.Mean, 100*s.Spread)
	c.lines.Add("line", "at %.4g keV, with a FWHM of %.0f eV before and %.0f eV after", s.LineKeV, 1000*s.FWHMBefore, 1000*s.FWHMAfter)
	c.lines.Add("pixels", "%d calibrated and %d not, with about %d photons each", s.CalibratedPixels, s.UncalibratedPixels, s.MedianPhotons)

	r := &result.Result{
		Kind: Gain, Label: "ADU/keV", DType: frame.Float64, Axes: result.PixelAxes(info.Rows, info.Cols), Values: g,
		Title: fmt.Sprintf("%d clusters of %d frames", c.Clusters, c.Frames), Frames: uint64(c.Frames), Warnings: c.Warnings,
		Settings: c.settings, Inputs: map[string]string{}, Stretches: []result.Stretch{}, Merged: c.Inputs,
	}
	r.Settings["line_kev"], r.Settings["isolated"] = g.keV, c.isolated
	for role, path := range spec.Job.Reads() {
		r.Inputs[string(role)] = path
	}
	return map[*result.Kind]*result.Result{Gain: r, GainPicture: r, Before: before, After: after}
}
