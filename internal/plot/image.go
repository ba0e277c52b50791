package plot

import (
	"fmt"
	"image"
	"image/color"
	"io"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// Image draws rows×cols values with row 0 at the top, beside a colour bar with the label. The colours span all but
// the lowest and the highest 0.5 % of the values. NaN and infinities are grey.
func Image(w io.Writer, title, label string, values []float64, rows, cols int) error {
	// The half puts each pixel's number at its middle.
	return Panels(w, title, Panel{Label: label, Values: values, Rows: rows, Cols: cols, Left: -0.5, Top: -0.5})
}

// A Panel is an image of a part of the detector. Its axes are in the detector's pixels, where pixel k spans k to k+1.
type Panel struct {
	Title, Label string    // above the image, and beside its colour bar
	Values       []float64 // Rows×Cols, with the top row first
	Rows, Cols   int
	Zoom         int     // values to a pixel, on each axis; 0 means 1
	Left, Top    float64 // the column and the row where the values start
}

func (p Panel) check() error {
	if p.Rows < 1 || p.Cols < 1 || len(p.Values)%p.Cols != 0 || len(p.Values)/p.Cols != p.Rows {
		return fmt.Errorf("plot: %d values for %d×%d pixels", len(p.Values), p.Rows, p.Cols)
	}
	if p.Zoom < 0 || !finite(p.Left) || !finite(p.Top) {
		return fmt.Errorf("plot: an image with zoom %d from column %v and row %v", p.Zoom, p.Left, p.Top)
	}
	return nil
}

// extent returns the panel's size in the detector's pixels.
func (p Panel) extent() (cols, rows float64) {
	zoom := float64(max(p.Zoom, 1))
	return float64(p.Cols) / zoom, float64(p.Rows) / zoom
}

// fit returns the size of the panel's image within a box.
func (p Panel) fit(box vg.Point) vg.Point {
	scale := dots * float64(min(box.X/vg.Length(p.Cols), box.Y/vg.Length(p.Rows))) // dots in a value
	// A whole number makes every value equally large and sharp, which is worth a somewhat smaller image.
	if whole := math.Floor(scale); whole >= 0.75*scale {
		scale = whole
	}
	// Pixels are square, unless that would leave a mere strip.
	side := func(n int) vg.Length { return max(vg.Length(math.Round(scale*float64(n))/dots), 120) }
	return vg.Point{X: side(p.Cols), Y: side(p.Rows)}
}

// A picture is a panel that has been brought to its size on the page.
type picture struct {
	Panel
	size   vg.Point
	shown  []float64 // one for each dot
	lo, hi float64   // the range of the colours
}

func newPicture(p Panel, size vg.Point) picture {
	pic := picture{Panel: p, size: size}
	pic.shown = resample(p.Values, p.Rows, p.Cols, int(size.Y*dots), int(size.X*dots))
	// A reduced image is smoother than its values, and would look flat in their range.
	if len(pic.shown) < len(p.Values) {
		pic.lo, pic.hi = limits(pic.shown)
	} else {
		pic.lo, pic.hi = limits(p.Values)
	}
	return pic
}

// The room around a picture's image, in points.
const axisLeft, axisBelow, barGap, barWidth, barRight = 58, 46, 10, 12, 64

// outerSize includes the axes, the colour bar and the title.
func (pic picture) outerSize() vg.Point {
	width := max(pic.size.X, textStyle(12).Width(pic.Title)-barRight)
	return vg.Point{X: axisLeft + width + barGap + barWidth + barRight, Y: axisBelow + pic.size.Y + titleRoom(pic.Title)}
}

// draw puts the lower left corner of all that outerSize includes at x, y.
func (pic picture) draw(page *vgimg.Canvas, x, y vg.Length) {
	x += axisLeft
	y += axisBelow
	cols, rows := pic.extent()
	p := newPlot("", "Column", "Row")
	p.X.Min, p.X.Max = pic.Left, pic.Left+cols
	p.Y.Min, p.Y.Max = pic.Top, pic.Top+rows
	p.X.Tick.Marker = roundTicks{most: min(int(pic.size.X/32), 10), whole: cols >= 1}
	p.Y.Tick.Marker = roundTicks{most: min(int(pic.size.Y/25), 10), whole: rows >= 1}
	if pic.size.X == pic.size.Y {
		p.Y.Tick.Marker = p.X.Tick.Marker
	}
	p.Y.Scale = plot.InvertedScale{Normalizer: plot.LinearScale{}}
	area := place(p, page, x, y, pic.size.X, pic.size.Y)
	paint(page, area, func(x, y int) color.RGBA { return shade((pic.shown[y*area.Dx()+x] - pic.lo) / (pic.hi - pic.lo)) })

	c, style := draw.New(page), textStyle(12)
	middle := max(pic.size.X, style.Width(pic.Title)) / 2
	c.FillText(style, vg.Point{X: x + middle, Y: y + pic.size.Y + 6}, pic.Title)
	pic.drawBar(page, x+pic.size.X+barGap, y)
}

// drawBar draws the colour bar. Its numbers are on the right, where they cannot be taken for the image's rows.
func (pic picture) drawBar(page *vgimg.Canvas, x, y vg.Length) {
	strip := inDots(page, x, y, barWidth, pic.size.Y)
	paint(page, strip, func(_, y int) color.RGBA { return shade(1 - (float64(y)+0.5)/float64(strip.Dy())) })

	c, style := draw.New(page), textStyle(10)
	style.XAlign, style.YAlign = draw.XLeft, draw.YCenter
	x += barWidth
	var widest vg.Length
	for _, tick := range (roundTicks{most: min(int(pic.size.Y/25), 8)}).Ticks(pic.lo, pic.hi) {
		at := y + pic.size.Y*vg.Length((tick.Value-pic.lo)/(pic.hi-pic.lo))
		label := fmt.Sprintf("%.6g", tick.Value)
		c.StrokeLine2(draw.LineStyle{Color: color.Black, Width: 0.5}, x, at, x+4, at)
		c.FillText(style, vg.Point{X: x + 6, Y: at + 1}, label)
		widest = max(widest, style.Width(label))
	}
	style = textStyle(12)
	style.Rotation, style.YAlign = math.Pi/2, draw.YTop
	c.FillText(style, vg.Point{X: x + min(widest+12, barRight-14), Y: y + pic.size.Y/2}, pic.Label)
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
