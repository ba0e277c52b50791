package plot

import (
	"cmp"
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"

	"github.com/photonflow/photonflow/internal/line"
)

// Calibration draws the main line before and after a gain calibration, beside the gain map. Both spectra have the same
// edges, in keV. A line may be nil. Gains that are NaN are grey, and are counted above the map.
func Calibration(w io.Writer, title string, edges []float64, before, after []uint64,
	lineBefore, lineAfter *line.Line, gain Panel) error {
	spectra := []namedSpectrum{
		{histogram{edges, before, "keV"}, "Before", lineBefore, markColour},
		{histogram{edges, after, "keV"}, "After", lineAfter, curveColour},
	}
	for _, s := range spectra {
		if err := cmp.Or(s.check(), checkLine(s.line), gain.check()); err != nil {
			return err
		}
	}
	comparison, err := compare(spectra)
	if err != nil {
		return err
	}
	gain.Title = withMissing(cmp.Or(gain.Title, "Gain"), gain.Values)
	gain.Label = cmp.Or(gain.Label, "ADU/keV")
	pic := newPicture(gain, gain.fit(vg.Point{X: 520, Y: 400}))
	pic.lo, pic.hi = narrowLimits(gain.Values)

	const left, width, gap = 78, 420, 14
	height, outer := max(pic.size.Y, 300), pic.outerSize()
	page, x := newPage(title, left+width+gap+outer.X, outer.Y+height-pic.size.Y)
	place(comparison, page, x+left, axisBelow, width, height)
	pic.draw(page, x+left+width+gap, roundUp((height-pic.size.Y)/2))
	return encode(w, page)
}

func withMissing(title string, values []float64) string {
	var missing int
	for _, v := range values {
		if !finite(v) {
			missing++
		}
	}
	if missing == 0 {
		return title
	}
	return fmt.Sprintf("%s (%d missing, in grey)", title, missing)
}

type namedSpectrum struct {
	histogram
	name   string
	line   *line.Line
	colour color.Color
}

// compare draws spectra around their lines. The axis is linear, since a logarithmic one hides a change of width.
func compare(spectra []namedSpectrum) (*plot.Plot, error) {
	from, to := aroundLines(spectra)
	p := newPlot("", totalLabel("keV"), spectra[0].countLabel("Clusters"))
	p.Add(newGrid())
	highest := uint64(1)
	for _, s := range spectra {
		curve, err := s.curve(from, to, s.colour)
		if err != nil {
			return nil, err
		}
		for i := range curve.XYs {
			curve.XYs[i].Y = math.Floor(curve.XYs[i].Y) // an empty bin is at 0 here, and not at the logarithmic floor
		}
		p.Add(curve)
		highest = max(highest, slices.Max(s.counts[from:to]))
		entry := s.name + ": no line"
		if s.line != nil {
			p.Add(lineMark{Line: *s.line, height: s.height(*s.line), colour: s.colour})
			entry = s.name + ": " + describe(*s.line, s.unit)
		}
		p.Legend.Add(entry, curve)
	}
	p.Y.Min, p.Y.Max = 0, 1.2*float64(highest) // with room for the legend
	p.Y.Tick.Marker = roundTicks{whole: true}
	p.Legend.Top, p.Legend.Left, p.Legend.TextStyle.Font = true, true, sans(11)
	p.Legend.XOffs, p.Legend.YOffs, p.Legend.Padding = 10, -6, 3
	return p, nil
}

// aroundLines returns the bins to show: those near the lines, or all that have counts if there is no line.
func aroundLines(spectra []namedSpectrum) (from, to int) {
	lo, hi := math.Inf(1), math.Inf(-1)
	for _, s := range spectra {
		if l := s.line; l != nil {
			lo = min(lo, l.Position-2*l.FWHM)
			hi = max(hi, l.Position+2*l.FWHM)
		}
	}
	if lo < hi {
		return spectra[0].bins(lo, hi)
	}
	from = math.MaxInt
	for _, s := range spectra {
		first, end := occupied(s.counts)
		from, to = min(from, first), max(to, end)
	}
	return from, to
}
