package plot

import (
	"errors"
	"fmt"
	"image/color"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"
)

// A Line is a named series of points.
type Line struct {
	Name string
	X, Y []float64
}

// LogLines draws lines of positive values on two logarithmic axes.
func LogLines(w io.Writer, title, xLabel, yLabel string, lines []Line) error {
	if len(lines) == 0 {
		return errors.New("plot: no lines")
	}
	colors := []color.RGBA{{0x77, 0x77, 0x77, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0x1f, 0x5f, 0xa8, 0xff}}
	shapes := []draw.GlyphDrawer{draw.RingGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.CircleGlyph{}}
	p := newPlot(title, xLabel, yLabel)
	p.Add(newGrid())
	for i, l := range lines {
		points, err := l.points()
		if err != nil {
			return err
		}
		line, marks, err := plotter.NewLinePoints(points)
		if err != nil {
			return fmt.Errorf("plot: %s: %w", l.Name, err)
		}
		line.Color, line.Width = colors[i%len(colors)], 1.2
		marks.Color, marks.Shape, marks.Radius = line.Color, shapes[i%len(shapes)], 2.5
		p.Add(line, marks)
		p.Legend.Add(l.Name, line, marks)
	}
	for _, a := range []*plot.Axis{&p.X, &p.Y} {
		// Whole decades, so that even one point has labels around it.
		a.Min, a.Max = math.Pow(10, math.Floor(math.Log10(a.Min))), math.Pow(10, math.Ceil(math.Log10(a.Max)))
		a.Max = max(a.Max, 10*a.Min)
		a.Scale, a.Tick.Marker = plot.LogScale{}, plot.TickerFunc(powers)
	}
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.TextStyle.Font = true, true, 10, sans(11)
	p.Legend.YOffs, p.Legend.Padding = -25, 3
	page, c := newCanvas(600, 375)
	p.Draw(c)
	return encode(w, page)
}

func (l Line) points() (plotter.XYs, error) {
	if len(l.X) == 0 || len(l.X) != len(l.Y) {
		return nil, fmt.Errorf("plot: %s has %d x and %d y", l.Name, len(l.X), len(l.Y))
	}
	points := make(plotter.XYs, len(l.X))
	for i, x := range l.X {
		if y := l.Y[i]; !(min(x, y) >= 1e-30 && max(x, y) <= 1e30) {
			return nil, fmt.Errorf("plot: %s: (%v, %v) does not fit logarithmic axes", l.Name, x, y)
		}
		points[i] = plotter.XY{X: x, Y: l.Y[i]}
	}
	return points, nil
}

// powers labels the powers of ten from lo to hi, which are such powers themselves.
func powers(lo, hi float64) (ticks []plot.Tick) {
	for e := int(math.Round(math.Log10(lo))); e <= int(math.Round(math.Log10(hi))); e++ {
		label := strconv.FormatFloat(math.Pow10(e), 'f', -1, 64)
		if hi > 1e4 || lo < 1e-4 {
			label = fmt.Sprintf("1e%d", e)
		}
		ticks = append(ticks, plot.Tick{Value: min(max(math.Pow10(e), lo), hi), Label: label})
	}
	return ticks
}
