// Package plot draws spectra and pixel maps as PNG figures.
package plot

import (
	"image"
	"image/color"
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

func roundUp(l vg.Length) vg.Length { return vg.Length(math.Ceil(float64(l))) }

// newCanvas returns a white page, and the part of it within the margins.
func newCanvas(width, height vg.Length) (*vgimg.Canvas, draw.Canvas) {
	page := vgimg.NewWith(vgimg.UseWH(roundUp(width), roundUp(height)), vgimg.UseDPI(72*dots))
	return page, draw.Crop(draw.New(page), margin, -2*margin, margin, -margin)
}

// place draws p's axes around the given rectangle, and returns that in the page's pixels.
func place(p *plot.Plot, page *vgimg.Canvas, x, y, width, height vg.Length) image.Rectangle {
	p.BackgroundColor = nil
	want := vg.Rectangle{Min: vg.Point{X: x, Y: y}, Max: vg.Point{X: x + width, Y: y + height}}
	c := draw.New(page)
	c.Rectangle = want
	for range 8 { // the room for the outermost labels depends on the size, so this takes a few rounds
		got := p.DataCanvas(c)
		c.Min, c.Max = c.Min.Add(want.Min.Sub(got.Min)), c.Max.Add(want.Max.Sub(got.Max))
	}
	p.Draw(c)
	return inDots(page, x, y, width, height)
}

// inDots returns a rectangle in the page's pixels, which count from the top.
func inDots(page *vgimg.Canvas, x, y, width, height vg.Length) image.Rectangle {
	dot := func(l vg.Length) int { return int(math.Round(float64(l) * dots)) }
	h := page.Image().Bounds().Dy()
	return image.Rect(dot(x), h-dot(y+height), dot(x+width), h-dot(y))
}

// textStyle is for text that stands on the point where it is drawn, and is centred over it.
func textStyle(size vg.Length) draw.TextStyle {
	return draw.TextStyle{Color: color.Black, Font: sans(size), XAlign: draw.XCenter, Handler: plot.DefaultTextHandler}
}

// titleRoom is the height that a title takes, if there is one.
func titleRoom(title string) vg.Length {
	if title == "" {
		return 0
	}
	return 24
}

// newPage returns a page with a title above the room asked for, and where that room starts on the left.
func newPage(title string, width, height vg.Length) (page *vgimg.Canvas, left vg.Length) {
	style := textStyle(13)
	pageWidth := max(width, style.Width(title)+2*margin)
	page, c := newCanvas(pageWidth, height+titleRoom(title)+margin)
	c.FillText(style, vg.Point{X: pageWidth / 2, Y: height + margin}, title)
	return page, vg.Length(int(pageWidth-width) / 2)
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
