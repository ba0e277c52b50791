package plot

import (
	"fmt"
	"image/color"
	"io"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
)

// floor is the bottom of the logarithmic axis, where empty bins lie.
const floor = 0.5

// Spectrum is Histogram for the totals of clusters.
func Spectrum(w io.Writer, title string, edges []float64, counts []uint64) error {
	return Histogram(w, title, "Cluster sum (ADU)", "Clusters", edges, counts)
}

// Histogram draws counts of things over their len(counts)+1 rising edges in ADU, on a logarithmic axis, and leaves
// out the empty bins at both ends.
func Histogram(w io.Writer, title, xLabel, things string, edges []float64, counts []uint64) error {
	if len(counts) == 0 || len(edges) != len(counts)+1 {
		return fmt.Errorf("plot: %d edges for %d bins", len(edges), len(counts))
	}
	if span := edges[len(counts)] - edges[0]; !slices.IsSorted(edges) || !(span > 0) || math.IsInf(span, 0) {
		return fmt.Errorf("plot: the edges from %v to %v must be finite and rise", edges[0], edges[len(counts)])
	}
	from, to := occupied(counts)
	line, err := plotter.NewLine(steps(edges[from:to+1], counts[from:to]))
	if err != nil {
		return fmt.Errorf("plot: %w", err)
	}
	line.Color, line.Width = color.RGBA{0x1f, 0x5f, 0xa8, 0xff}, 0.9
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{0xe4}, color.Gray{0xe4}

	width := (edges[len(counts)] - edges[0]) / float64(len(counts))
	p := newPlot(title, xLabel, fmt.Sprintf("%s per %.4g ADU", things, width))
	p.Add(grid, line)
	p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(decades)
	p.Y.Min, p.Y.Max = floor, max(2*float64(slices.Max(counts)), 10)
	page, c := newCanvas(600, 375)
	p.Draw(c)
	return encode(w, page)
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
