package plot

import (
	"image"
	"image/color"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/plot/vg"

	"github.com/photonflow/photonflow/internal/line"
)

var lowest, highest, grey = color.RGBA{68, 1, 84, 255}, color.RGBA{253, 231, 37, 255}, color.RGBA{200, 200, 200, 255}

func is(want color.RGBA) func(color.RGBA) bool { return func(c color.RGBA) bool { return c == want } }

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %g, want %g ± %g", what, got, want, tolerance)
	}
}

// copper returns a spectrum in keV with a line at 8.04, and pile-up. It has counts from 0 to 20.48 keV.
func copper(fwhm float64) (edges []float64, counts []uint64) {
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 1024 {
		e := 0.02 * (float64(i) + 0.5)
		bell := func(at float64) float64 { return math.Exp2(-4*(e-at)*(e-at)/(fwhm*fwhm)) / fwhm }
		mean := 20 + 2e4*bell(8.04) + 1e3*bell(16.08)
		edges = append(edges, 0.02*float64(i))
		counts = append(counts, uint64(max(mean+math.Sqrt(mean)*rng.NormFloat64(), 1)))
	}
	return append(edges, 20.48), counts
}

func TestMarksLieAtTheirEnergies(t *testing.T) {
	edges, counts := copper(2)
	marks := Marks{&line.Line{Position: 8.04, FWHM: 2}, [][2]float64{{6, 10.5}, {14, 16}, {16, 18}, {50, math.Inf(1)}}}
	img := render(t, "marked", func(w io.Writer) error { return MarkedSpectrum(w, "Copper", "keV", edges, counts, marks) })
	curve := extent(img, img.Bounds(), blue)
	keV := func(x int) float64 { return 20.48 * float64(x-curve.Min.X) / float64(curve.Dx()) }

	bar := extent(img, curve, is(markColour))
	near(t, "the bar's left end", keV(bar.Min.X), 7.04, 0.06)
	near(t, "its right end", keV(bar.Max.X), 9.04, 0.06)
	if above := image.Rect(0, 0, curve.Max.X, curve.Min.Y-20); extent(img, above, is(markColour)).Dx() < 200 {
		t.Error("the line has no caption")
	}
	shaded := extent(img, curve, func(c color.RGBA) bool { return c.G > 220 && c.G-15 > c.R && c.G-10 > c.B })
	near(t, "the start of the shade", keV(shaded.Min.X), 6, 0.06)
	near(t, "its end", keV(shaded.Max.X), 18, 0.06)
}

func TestDescribe(t *testing.T) {
	for want, l := range map[string]line.Line{
		"1203 u, FWHM 318 u": {Position: 1203.4, FWHM: 317.9}, "8.040 u, FWHM 0.902 u": {Position: 8.04, FWHM: 0.9021},
	} {
		if got := describe(l, "u"); got != want {
			t.Errorf("%q, want %q", got, want)
		}
	}
}

func TestPanelsOfOneRegionMatch(t *testing.T) {
	// The same two pixels are bright at any zoom.
	panel := func(zoom int) Panel {
		p := Panel{Rows: 9 * zoom, Cols: 11 * zoom, Zoom: zoom, Left: 100, Top: 50}
		p.Title, p.Label = "Zoom "+strconv.Itoa(zoom), "Photons"
		p.Values = make([]float64, p.Rows*p.Cols)
		for i := range p.Values {
			if row, col := i/p.Cols/zoom, i%p.Cols/zoom; row == 2 && (col == 3 || col == 4) {
				p.Values[i] = 1
			}
		}
		return p
	}
	img := render(t, "pair", func(w io.Writer) error { return Panels(w, "Two pixels", panel(1), panel(8)) })
	var sizes []image.Point
	for half := range 2 {
		width := img.Bounds().Dx() / 2
		within := image.Rect(half*width, 0, (half+1)*width-dots*(barWidth+barRight+2), img.Bounds().Dy())
		all, bright := extent(img, within, is(lowest)), extent(img, within, is(highest))
		pixel := all.Dx() / 11
		if want := image.Rect(3*pixel, 2*pixel, 5*pixel, 3*pixel); bright.Sub(all.Min) != want || all.Dy() != 9*pixel {
			t.Errorf("panel %d covers %v, and its bright pixels %v", half, all, bright)
		}
		if blurred := extent(img, all, func(c color.RGBA) bool { return c != lowest && c != highest }); !blurred.Empty() {
			t.Errorf("panel %d has blurred edges within %v", half, blurred)
		}
		sizes = append(sizes, all.Size())
	}
	if sizes[0] != sizes[1] {
		t.Errorf("the panels have the sizes %v", sizes)
	}
}

func TestAGridShowsEveryPanel(t *testing.T) {
	for _, c := range []struct{ panels, across, down int }{{3, 3, 1}, {5, 3, 2}, {16, 4, 4}} {
		var panels []Panel
		for i := range c.panels {
			values := []float64{math.NaN(), 0, math.Pow10(i - 4), 0}
			panels = append(panels, Panel{Title: "Window " + strconv.Itoa(i), Label: "Photons", Values: values, Rows: 2, Cols: 2})
		}
		img := render(t, "grid"+strconv.Itoa(c.panels), func(w io.Writer) error { return Panels(w, "", panels...) })
		cell := image.Rect(0, 0, img.Bounds().Dx()/c.across, img.Bounds().Dy()/c.down)
		for i := range c.across * c.down {
			within := cell.Add(image.Pt(i%c.across*cell.Dx(), i/c.across*cell.Dy()))
			if shown := extent(img, within, is(highest)).Dy() > 200; shown != (i < c.panels) {
				t.Errorf("%d panels: cell %d has an image: %v", c.panels, i, shown)
			}
		}
	}
}

func TestReducingMakesNoFalseStripes(t *testing.T) {
	const n, size = 10000, 840
	for _, period := range []int{2, 3, 4, 8} {
		stripes := make([]float64, n)
		for i := range stripes {
			stripes[i] = 1 + math.Cos(2*math.Pi*float64(i)/float64(period))
		}
		for _, got := range [][]float64{resample(stripes, 1, n, 1, size), resample(stripes, n, 1, size, 1)} {
			// A plain mean leaves over 0.2 of the stripes with a period of 8.
			inner := got[1 : size-1]
			near(t, "the lowest dot", slices.Min(inner), 1, 0.06)
			near(t, "the highest dot", slices.Max(inner), 1, 0.06)
		}
	}
}

func TestAConstantImageStaysPlainWhenReduced(t *testing.T) {
	p := Panel{Values: slices.Repeat([]float64{149.3}, 1000*1000), Rows: 1000, Cols: 1000}
	pic := newPicture(p, vg.Point{X: 150, Y: 150})
	near(t, "the range of the colours", pic.hi-pic.lo, 1, 1e-9)
}

func TestResampleLeavesOutMissingValues(t *testing.T) {
	nan := math.NaN()
	got := resample([]float64{5, math.Inf(1), 5, 5, nan, nan, nan, 7}, 1, 8, 1, 2)
	if math.Abs(got[0]-5) > 1e-12 || !math.IsNaN(got[1]) {
		t.Errorf("%v, want 5 and NaN", got)
	}
}

func gains() Panel {
	rng := rand.New(rand.NewPCG(1, 1))
	p := Panel{Rows: 100, Cols: 100, Values: make([]float64, 100*100)}
	for i := range p.Values {
		switch row, col := i/100, i%100; {
		case row >= 10 && row < 15 && col >= 20 && col < 30:
			p.Values[i] = math.NaN()
		case col >= 97:
			p.Values[i] = 20
		default:
			p.Values[i] = 150 + 6*rng.NormFloat64()
		}
	}
	return p
}

func TestGainColoursIgnoreBadColumns(t *testing.T) {
	lo, hi := narrowLimits(gains().Values)
	near(t, "the lowest colour", lo, 150-2.7*6, 2)
	near(t, "the highest colour", hi, 150+2.7*6, 2)
}

func TestCalibration(t *testing.T) {
	edges, before := copper(2.4)
	_, after := copper(2)
	wide, narrow := &line.Line{Position: 8.04, FWHM: 2.4}, &line.Line{Position: 8.04, FWHM: 2}
	img := render(t, "calibration", func(w io.Writer) error {
		return Calibration(w, "flat_master_0.json", edges, before, after, wide, narrow, gains())
	})
	// Under the legend, the narrower line is the taller one.
	spectra := image.Rect(0, 190, 1000, img.Bounds().Dy())
	first, second := extent(img, spectra, is(markColour)), extent(img, spectra, is(curveColour))
	near(t, "the ratio of the heights", float64(second.Dy())/float64(first.Dy()), 1.2, 0.03)

	inMap := image.Rect(1160, 130, 1900, 800)
	if missing := extent(img, inMap, is(grey)); missing.Size() != image.Pt(80, 40) {
		t.Errorf("10×5 missing pixels cover %v", missing)
	}
	render(t, "calibration-failed", func(w io.Writer) error {
		nothing := Panel{Values: []float64{math.NaN(), math.NaN()}, Rows: 1, Cols: 2}
		return Calibration(w, "", edges, make([]uint64, 1024), make([]uint64, 1024), nil, nil, nothing)
	})
}

func TestBadFigures(t *testing.T) {
	edges, counts := copper(2)
	dot := Panel{Values: []float64{1}, Rows: 1, Cols: 1}
	for name, err := range map[string]error{
		"no panel":       Panels(io.Discard, ""),
		"17 panels":      Panels(io.Discard, "", slices.Repeat([]Panel{dot}, 17)...),
		"NaN corner":     Panels(io.Discard, "", Panel{Values: dot.Values, Rows: 1, Cols: 1, Top: math.NaN()}),
		"falling window": MarkedSpectrum(io.Discard, "", "keV", edges, counts, Marks{Windows: [][2]float64{{9, 7}}}),
		"no width":       MarkedSpectrum(io.Discard, "", "keV", edges, counts, Marks{Line: &line.Line{Position: 8}}),
		"short spectrum": Calibration(io.Discard, "", edges, counts, counts[1:], nil, nil, dot),
		"no gains":       Calibration(io.Discard, "", edges, counts, counts, nil, nil, Panel{}),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func BenchmarkLargestPanel(b *testing.B) {
	p := Panel{Values: make([]float64, 10000*10000), Rows: 10000, Cols: 10000, Zoom: 25}
	for i := range p.Values {
		p.Values[i] = float64(i % 7)
	}
	for b.Loop() {
		if err := Panels(io.Discard, "", p); err != nil {
			b.Fatal(err)
		}
	}
}
