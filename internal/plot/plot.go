// Package plot draws spectra and pixel maps as PNG figures.
package plot

import (
	"image/png"
	"io"
	"math"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

const (
	dots   = 2 // in a point
	margin = 10
)

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

func newPlot(title, x, y string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, x, y
	p.Title.TextStyle.Font, p.Title.Padding = sans(13), 8
	for _, a := range []*plot.Axis{&p.X, &p.Y} {
		a.Label.TextStyle.Font, a.Label.Padding = sans(12), 5
		a.Tick.Label.Font, a.Tick.Length, a.Tick.Marker = sans(10), 5, roundTicks{}
		a.Padding = 0
	}
	return p
}

// newCanvas returns a white page, and the part of it within the margins.
func newCanvas(width, height vg.Length) (*vgimg.Canvas, draw.Canvas) {
	page := vgimg.NewWith(vgimg.UseWH(vg.Length(math.Ceil(float64(width))), vg.Length(math.Ceil(float64(height)))), vgimg.UseDPI(72*dots))
	return page, draw.Crop(draw.New(page), margin, -2*margin, margin, -margin)
}

func encode(w io.Writer, page *vgimg.Canvas) error {
	return (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(w, page.Image())
}

// roundTicks labels multiples of 1, 2 or 5 times a power of ten.
type roundTicks struct {
	most  int  // intervals; 0 means 8
	whole bool // no fractions
}

func (r roundTicks) Ticks(lo, hi float64) (ticks []plot.Tick) {
	if r.most == 0 {
		r.most = 8
	}
	least := (hi - lo) / float64(r.most)
	unit := math.Pow(10, math.Floor(math.Log10(least)))
	step := 10 * unit
	for _, m := range []float64{5, 2, 1} {
		if m*unit >= least {
			step = m * unit
		}
	}
	if r.whole {
		step = max(step, 1)
	}
	first := math.Ceil(lo / step)
	for i := range r.most + 1 {
		if x := (first + float64(i)) * step; x <= hi {
			ticks = append(ticks, plot.Tick{Value: x, Label: strconv.FormatFloat(x, 'g', 9, 64)})
		}
	}
	return ticks
}
