package plot

import (
	"fmt"
	"image"
	"image/color"
	"io"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Image draws rows×cols values with row 0 at the top, beside a colour bar with the label. The colours span all but
// the lowest and the highest 0.5 % of the values. NaN and infinities are grey.
func Image(w io.Writer, title, label string, values []float64, rows, cols int) error {
	if rows < 1 || cols < 1 || len(values) != rows*cols {
		return fmt.Errorf("plot: %d values for %d×%d pixels", len(values), rows, cols)
	}
	lo, hi := limits(values)
	// Pixels are square, unless that would leave a mere strip.
	zoom := min(700/vg.Length(cols), 420/vg.Length(rows))
	width, height := max(zoom*vg.Length(cols), 120), max(zoom*vg.Length(rows), 120)

	const left, bottom, top, gap, barWidth, right = 65, 50, 35, 75, 14, 20
	p := newPlot("", "Column", "Row")
	heading := p.Title.TextStyle
	page, c := newCanvas(max(left+width+gap+barWidth+right, heading.Width(title)+2*margin), bottom+height+top)
	c.FillText(heading, vg.Point{X: max(left+width/2, heading.Width(title)/2+margin), Y: bottom + height + top - margin}, title)

	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = -0.5, float64(cols)-0.5, -0.5, float64(rows)-0.5
	p.X.Tick.Marker = roundTicks{most: min(int(width/40), 10), whole: true}
	p.Y.Tick.Marker = roundTicks{most: min(int(height/25), 10), whole: true}
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
	area := place(p, page, left, bottom, width, height)
	paint(page, area, func(x, y int) color.RGBA {
		x0, x1 := cover(x, area.Dx(), cols)
		y0, y1 := cover(y, area.Dy(), rows)
		var sum, n float64
		for row := y0; row < y1; row++ {
			for _, v := range values[row*cols+x0 : row*cols+x1] {
				if finite(v) {
					sum, n = sum+v, n+1
				}
			}
		}
		return shade((sum/n - lo) / (hi - lo))
	})

	bar := newPlot("", "", label)
	bar.HideX()
	bar.X.Min, bar.X.Max, bar.Y.Min, bar.Y.Max = 0, 1, lo, hi
	bar.Y.Tick.Marker = roundTicks{most: min(int(height/25), 8)}
	strip := place(bar, page, left+width+gap, bottom, barWidth, height)
	paint(page, strip, func(_, y int) color.RGBA { return shade(1 - (float64(y)+0.5)/float64(strip.Dy())) })
	return encode(w, page)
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
	dot := func(l vg.Length) int { return int(math.Round(float64(l) * dots)) }
	h := page.Image().Bounds().Dy()
	return image.Rect(dot(x), h-dot(y+height), dot(x+width), h-dot(y))
}

// paint sets the page's pixels one by one, which keeps a detector's pixels sharp.
func paint(page *vgimg.Canvas, area image.Rectangle, at func(x, y int) color.RGBA) {
	img := page.Image()
	for y := range area.Dy() {
		for x := range area.Dx() {
			img.Set(area.Min.X+x, area.Min.Y+y, at(x, y))
		}
	}
}

// cover returns which of n values lie under dot i of size: at least one.
func cover(i, size, n int) (from, to int) {
	from = i * n / size
	return from, max((i+1)*n/size, from+1)
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// limits returns the range of the colours.
func limits(values []float64) (lo, hi float64) {
	// A prime stride keeps the sample from falling on the same few columns.
	stride := 1
	if len(values) > 1<<19 {
		stride = 13
	}
	var sample []float64
	least, most := math.Inf(1), math.Inf(-1)
	for i, v := range values {
		if finite(v) {
			least, most = min(least, v), max(most, v)
			if i%stride == 0 {
				sample = append(sample, v)
			}
		}
	}
	if len(sample) == 0 {
		return 0, 1
	}
	slices.Sort(sample)
	cut := len(sample) / 200
	if len(sample) >= 25 {
		cut = max(cut, 1)
	}
	lo, hi = sample[cut], sample[len(sample)-1-cut]
	if lo == hi { // a sparse map: the outliers are all there is to see
		lo, hi = least, most
	}
	if lo == hi {
		hi = lo + max(1, math.Abs(lo)/1000)
	}
	return lo, hi
}

// viridis has evenly spaced stops of the colour map by van der Walt and Smith, whose lightness rises evenly.
var viridis = [...][3]float64{
	{68, 1, 84}, {71, 45, 123}, {59, 82, 139}, {44, 114, 142}, {33, 145, 140},
	{40, 174, 128}, {94, 201, 98}, {173, 220, 48}, {253, 231, 37},
}

// shade returns the colour of t, held to the range 0 to 1.
func shade(t float64) color.RGBA {
	if math.IsNaN(t) {
		return color.RGBA{0xc8, 0xc8, 0xc8, 0xff}
	}
	t = min(max(t, 0), 1) * float64(len(viridis)-1)
	i := min(int(t), len(viridis)-2)
	mix := func(c int) uint8 { return uint8(viridis[i][c] + (t-float64(i))*(viridis[i+1][c]-viridis[i][c]) + 0.5) }
	return color.RGBA{mix(0), mix(1), mix(2), 0xff}
}
