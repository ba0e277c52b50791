package plot

import (
	"fmt"
	"image/color"
	"math"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/photonflow/photonflow/internal/line"
)

// Marks are what a spectrum shows beside its counts.
type Marks struct {
	Line    *line.Line   // the main line, or nil
	Windows [][2]float64 // energy windows, each from low to high
}

var (
	markColour   = color.RGBA{0xc4, 0x4e, 0x00, 0xff}
	windowColour = color.RGBA{0x00, 0x78, 0x3c, 0xff}
	windowShade  = color.NRGBA{0x20, 0xb0, 0x40, 0x28}
)

func (m Marks) check() error {
	for _, window := range m.Windows {
		if !(window[0] < window[1]) {
			return fmt.Errorf("plot: the window %v:%v must rise", window[0], window[1])
		}
	}
	return checkLine(m.Line)
}

func checkLine(l *line.Line) error {
	if l != nil && !(finite(l.Position) && finite(l.FWHM) && l.FWHM > 0) {
		return fmt.Errorf("plot: a line at %v with an FWHM of %v", l.Position, l.FWHM)
	}
	return nil
}

// describe gives a line's width three digits, and its position as many decimals.
func describe(l line.Line, unit string) string {
	decimals := max(2-int(math.Floor(math.Log10(l.FWHM))), 0)
	return fmt.Sprintf("%.*f %s, FWHM %.*f %s", decimals, l.Position, unit, decimals, l.FWHM, unit)
}

// lineMark draws a dashed upright at a line's position, a bar across the line at half its height, and a caption
// above the plot.
type lineMark struct {
	line.Line
	height  float64
	colour  color.Color
	caption string // may be empty
}

func (m lineMark) Plot(c draw.Canvas, p *plot.Plot) {
	toX, toY := p.Transforms(&c)
	x := toX(m.Position)
	if !c.ContainsX(x) {
		return
	}
	solid := draw.LineStyle{Color: m.colour, Width: 1.2}
	half := toY(max(m.height/2, p.Y.Min))
	left, right := max(toX(m.Position-m.FWHM/2), c.Min.X), min(toX(m.Position+m.FWHM/2), c.Max.X)
	c.StrokeLine2(solid, left, half, right, half)
	c.StrokeLine2(solid, left, half-3, left, half+3)
	c.StrokeLine2(solid, right, half-3, right, half+3)

	top := toY(max(m.height, p.Y.Min))
	if m.caption != "" {
		style := textStyle(11)
		style.Color = m.colour
		room := style.Width(m.caption)/2 + 4
		top = c.Max.Y
		c.FillText(style, vg.Point{X: min(max(x, c.Min.X+room), c.Max.X-room), Y: top + 3}, m.caption)
	}
	c.StrokeLine2(draw.LineStyle{Color: m.colour, Width: 0.8, Dashes: []vg.Length{4, 3}}, x, c.Min.Y, x, top)
}

// windowBands shades each window, and writes its limits in it where they fit.
type windowBands struct {
	windows [][2]float64
	unit    string
}

func (b windowBands) Plot(c draw.Canvas, p *plot.Plot) {
	toX, _ := p.Transforms(&c)
	style := textStyle(9)
	style.Color, style.Rotation = windowColour, math.Pi/2
	style.XAlign, style.YAlign = draw.XLeft, draw.YTop
	for _, window := range b.windows {
		lo, hi := max(window[0], p.X.Min), min(window[1], p.X.Max)
		if lo >= hi {
			continue
		}
		left, right := toX(lo), toX(hi)
		outline := []vg.Point{{X: left, Y: c.Min.Y}, {X: left, Y: c.Max.Y}, {X: right, Y: c.Max.Y}, {X: right, Y: c.Min.Y}}
		c.FillPolygon(windowShade, outline)
		// The edges tell apart windows that touch.
		c.StrokeLines(draw.LineStyle{Color: color.NRGBA{0x00, 0x78, 0x3c, 0x70}, Width: 0.5}, outline[:2], outline[2:])
		if right-left >= 12 {
			label := fmt.Sprintf("%.6g to %.6g %s", window[0], window[1], b.unit)
			c.FillText(style, vg.Point{X: left + 1, Y: c.Min.Y + 5}, label)
		}
	}
}
