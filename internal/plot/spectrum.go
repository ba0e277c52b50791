package plot

import (
	"cmp"
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"

	"github.com/photonflow/photonflow/internal/line"
)

// floor is the bottom of the logarithmic axis, where empty bins lie.
const floor = 0.5

var curveColour = color.RGBA{0x1f, 0x5f, 0xa8, 0xff}

// Spectrum is Histogram for the totals of clusters.
func Spectrum(w io.Writer, title string, edges []float64, counts []uint64) error {
	return MarkedSpectrum(w, title, "ADU", edges, counts, Marks{})
}

// MarkedSpectrum is Spectrum with marks. The edges and the marks are in the unit, "ADU" or "keV".
func MarkedSpectrum(w io.Writer, title, unit string, edges []float64, counts []uint64, marks Marks) error {
	return histogram{edges, counts, unit}.draw(w, title, totalLabel(unit), "Clusters", marks)
}

func totalLabel(unit string) string {
	if unit == "keV" {
		return "Energy (keV)"
	}
	return "Cluster sum (" + unit + ")"
}

// Histogram draws counts of things over their len(counts)+1 rising edges in ADU, on a logarithmic axis, and leaves
// out the empty bins at both ends.
func Histogram(w io.Writer, title, xLabel, things string, edges []float64, counts []uint64) error {
	return histogram{edges, counts, "ADU"}.draw(w, title, xLabel, things, Marks{})
}

type histogram struct {
	edges  []float64
	counts []uint64
	unit   string
}

func (h histogram) draw(w io.Writer, title, xLabel, things string, marks Marks) error {
	if err := cmp.Or(h.check(), marks.check()); err != nil {
		return err
	}
	from, to := occupied(h.counts)
	for _, window := range marks.Windows {
		// A window that misses the counts is a mistake worth seeing.
		if first, end := h.bins(window[0], window[1]); end <= from || first >= to {
			from, to = min(from, first), max(to, end)
		}
	}
	curve, err := h.curve(from, to, curveColour)
	if err != nil {
		return err
	}
	p := newPlot("", xLabel, h.countLabel(things))
	p.Add(newGrid(), windowBands{marks.Windows, h.unit}, curve)
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decades)
	p.Y.Min, p.Y.Max = floor, max(2*float64(slices.Max(h.counts)), 10)
	if l := marks.Line; l != nil {
		p.Add(lineMark{*l, h.height(*l), markColour, describe(*l, h.unit)})
	}
	const left, width, right, height, captionRoom = 78, 502, 20, 281, 14
	page, x := newPage(title, left+width+right, axisBelow+height+captionRoom)
	place(p, page, x+left, axisBelow, width, height)
	return encode(w, page)
}

func (h histogram) check() error {
	n := len(h.counts)
	if n == 0 || len(h.edges) != n+1 {
		return fmt.Errorf("plot: %d edges for %d bins", len(h.edges), n)
	}
	if span := h.edges[n] - h.edges[0]; !slices.IsSorted(h.edges) || !(span > 0) || math.IsInf(span, 0) {
		return fmt.Errorf("plot: the edges from %v to %v must be finite and rise", h.edges[0], h.edges[n])
	}
	return nil
}

// bins returns the bins that a range touches, or else the nearest one.
func (h histogram) bins(lo, hi float64) (from, to int) {
	from, _ = slices.BinarySearch(h.edges[1:len(h.counts)], lo)
	to, _ = slices.BinarySearch(h.edges[:len(h.counts)], hi)
	return from, max(to, from+1)
}

// height returns the counts in a bin at the top of a line.
func (h histogram) height(l line.Line) (mean float64) {
	from, to := h.bins(l.Position-l.FWHM/12, l.Position+l.FWHM/12)
	for _, n := range h.counts[from:to] {
		mean += float64(n) / float64(to-from)
	}
	return mean
}

func (h histogram) countLabel(things string) string {
	width := (h.edges[len(h.counts)] - h.edges[0]) / float64(len(h.counts))
	return fmt.Sprintf("%s per %.4g %s", things, width, h.unit)
}

func (h histogram) curve(from, to int, colour color.Color) (*plotter.Line, error) {
	curve, err := plotter.NewLine(steps(h.edges[from:to+1], h.counts[from:to]))
	if err != nil {
		return nil, fmt.Errorf("plot: %w", err)
	}
	curve.Color, curve.Width = colour, 0.9
	return curve, nil
}

func newGrid() *plotter.Grid {
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{0xe4}, color.Gray{0xe4}
	return grid
}

// occupied returns the bins from the first count to the last with a small margin, or all if there is none.
func occupied(counts []uint64) (from, to int) {
	from = slices.IndexFunc(counts, func(n uint64) bool { return n > 0 })
	if from < 0 {
		return 0, len(counts)
	}
	to = len(counts)
	for counts[to-1] == 0 {
		to--
	}
	pad := max((to-from)/30, 2)
	return max(from-pad, 0), min(to+pad, len(counts))
}

// steps returns the outline of a histogram. Where there are more bins than the page can show, each step is the
// highest of several, so that no narrow line is lost.
func steps(edges []float64, counts []uint64) (points plotter.XYs) {
	const most = 4096
	group := (len(counts) + most - 1) / most
	for from := 0; from < len(counts); from += group {
		to := min(from+group, len(counts))
		y := max(float64(slices.Max(counts[from:to])), floor)
		points = append(points, plotter.XY{X: edges[from], Y: y}, plotter.XY{X: edges[to], Y: y})
	}
	return points
}

// decades labels the powers of ten, and marks the multiples between.
func decades(_, hi float64) (ticks []plot.Tick) {
	for e := 0; math.Pow10(e) <= hi; e++ {
		power := math.Pow10(e)
		label := strconv.FormatFloat(power, 'f', 0, 64)
		if hi >= 1e7 {
			label = fmt.Sprintf("1e%d", e)
		}
		ticks = append(ticks, plot.Tick{Value: power, Label: label})
		for m := 2.0; m < 10 && m*power <= hi; m++ {
			ticks = append(ticks, plot.Tick{Value: m * power})
		}
	}
	return ticks
}
