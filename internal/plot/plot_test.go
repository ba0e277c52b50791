package plot

import (
	"bytes"
	"image"
	"image/color"
	"image/png"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// render decodes a figure, and also saves it in the folder that PHOTONFLOW_FIGURES names.
func render(t *testing.T, name string, draw func(io.Writer) error) image.Image {
	t.Helper()
	var b bytes.Buffer
	if err := draw(&b); err != nil {
		t.Fatal(err)
	}
	if dir := os.Getenv("PHOTONFLOW_FIGURES"); dir != "" {
		if err := os.WriteFile(filepath.Join(dir, name+".png"), b.Bytes(), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	img, err := png.Decode(&b)
	if err != nil {
		t.Fatal(err)
	}
	return img
}

// extent returns the box around the pixels that match.
func extent(img image.Image, within image.Rectangle, match func(color.RGBA) bool) (box image.Rectangle) {
	for y := within.Min.Y; y < within.Max.Y; y++ {
		for x := within.Min.X; x < within.Max.X; x++ {
			if match(color.RGBAModel.Convert(img.At(x, y)).(color.RGBA)) {
				box = box.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return box
}

func blue(c color.RGBA) bool { return int(c.B) > int(c.R)+40 }

func TestSpectrum(t *testing.T) {
	edges, counts := make([]float64, 2049), make([]uint64, 2048)
	for i := range edges {
		edges[i] = float64(4 * i)
	}
	draw := func(w io.Writer) error { return Spectrum(w, "run_master_0.json, $3×3$", edges, counts) }
	empty := render(t, "empty", draw)
	if line := extent(empty, empty.Bounds(), blue); line.Dy() > 4 || line.Dx() < 900 {
		t.Errorf("the line of an empty spectrum covers %v, want it long and flat", line)
	}

	// The peak is in the middle of the occupied range, and far from the middle of the axis.
	for i := 100; i < 500; i++ {
		counts[i] = uint64(20 + 1e5*math.Exp(-math.Pow(float64(i-300)/30, 2)))
	}
	img := render(t, "spectrum", draw)
	line := extent(img, img.Bounds(), blue)
	peak := extent(img, image.Rect(line.Min.X, line.Min.Y, line.Max.X, line.Min.Y+3), blue)
	if off := peak.Min.X + peak.Max.X - line.Min.X - line.Max.X; max(off, -off) > 20 || line.Dy() < 400 {
		t.Errorf("the line covers %v and its peak %v", line, peak)
	}
}

func TestImageHasRowZeroOnTopDespiteAHotPixel(t *testing.T) {
	const side = 40
	values := make([]float64, side*side)
	for i := range side * side / 4 {
		values[i] = 10
	}
	values[3], values[side*side-1] = 1e9, math.NaN()
	img := render(t, "quarter", func(w io.Writer) error { return Image(w, "Hit map", "Clusters", values, side, side) })
	leftHalf := img.Bounds()
	leftHalf.Max.X /= 2
	high := extent(img, leftHalf, func(c color.RGBA) bool { return c == color.RGBA{253, 231, 37, 255} })
	low := extent(img, leftHalf, func(c color.RGBA) bool { return c == color.RGBA{68, 1, 84, 255} })
	if high.Empty() || high.Max.Y != low.Min.Y || low.Dy() != 3*high.Dy() {
		t.Errorf("the first quarter of the rows is at %v, and the rest at %v", high, low)
	}
}

func TestImageShapes(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for name, shape := range map[string][2]int{"dot": {1, 1}, "strip": {1, 3000}, "wide": {512, 2048}, "square": {400, 400}} {
		values := make([]float64, shape[0]*shape[1])
		for i := range values {
			values[i] = 4655 + 50*rng.NormFloat64() + float64(i%shape[1]/100*20)
		}
		img := render(t, name, func(w io.Writer) error { return Image(w, name, "Pedestal (ADU)", values, shape[0], shape[1]) })
		if b := img.Bounds(); b.Dx() > 2000 || b.Dy() > 1200 || extent(img, b, blue).Empty() {
			t.Errorf("%s: a figure of %v, or one without colour", name, b)
		}
	}
}

func TestLimits(t *testing.T) {
	sparse := make([]float64, 1000)
	sparse[7] = 3
	for _, c := range []struct {
		values []float64
		lo, hi float64
	}{{sparse, 0, 3}, {[]float64{5, 5}, 5, 6}, {[]float64{math.NaN()}, 0, 1}, {[]float64{2, math.Inf(1), 1}, 1, 2}} {
		if lo, hi := limits(c.values); lo != c.lo || hi != c.hi {
			t.Errorf("limits %v:%v, want %v:%v", lo, hi, c.lo, c.hi)
		}
	}
}

func TestBadInput(t *testing.T) {
	for name, err := range map[string]error{
		"no bins":       Spectrum(io.Discard, "", []float64{0}, nil),
		"too few edges": Spectrum(io.Discard, "", []float64{0}, []uint64{1}),
		"falling edges": Spectrum(io.Discard, "", []float64{1, 0}, []uint64{1}),
		"NaN edge":      Spectrum(io.Discard, "", []float64{math.NaN(), 0}, []uint64{1}),
		"wrong shape":   Image(io.Discard, "", "", []float64{1}, 1, 2),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func BenchmarkImage(b *testing.B) {
	values := make([]float64, 4096*1024)
	for i := range values {
		values[i] = rand.Float64()
	}
	for b.Loop() {
		if err := Image(io.Discard, "", "", values, 4096, 1024); err != nil {
			b.Fatal(err)
		}
	}
}
