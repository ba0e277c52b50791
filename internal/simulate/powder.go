package simulate

import (
	"image"
	"math"
	"math/rand/v2"

	"github.com/photonflow/photonflow/internal/geometry"
)

// The rings are those of silicon at small angles: their radii go as the root of h² + k² + l².
var powderRings = []struct{ order, height float64 }{
	{3, 10}, {8, 6}, {11, 4}, {16, 1}, {19, 2}, {24, 2.5}, {27, 1.5}, {32, 1},
}

// spotPeaks are the keV that each spot puts into its middle pixel in a frame.
var spotPeaks = []float64{40000, 25000, 15000, 5000, 2000, 1000}

const (
	background = 0.3 // in the unit of the rings' heights
	spotSigma  = 0.7 // in pixels
	spotReach  = 3
)

// A pattern is the light on the detector. Places are those of the image with its gap pixels.
type pattern struct {
	mean   []float64 // photons in each raw pixel and frame
	center [2]float64
	radii  []float64
}

func newPattern(rows, cols int, flux, photonEnergy float64, rng *rand.Rand) (*pattern, error) {
	area := image.Rect(0, 0, cols, rows)
	pixelAt := func(x, y int) int { return y*cols + x }
	if geometry.Modules(rows, cols) != nil {
		layout, err := geometry.New(rows, cols, geometry.Grid(rows, cols), true)
		if err != nil {
			return nil, err
		}
		area = image.Rect(0, 0, layout.Cols, layout.Rows)
		pixelAt = func(x, y int) int { return int(layout.Source[y*layout.Cols+x]) }
	}
	p := &pattern{
		mean:   make([]float64, rows*cols),
		center: [2]float64{float64(area.Dx()) / 2, float64(area.Dy()) / 2},
	}
	p.addRings(area, pixelAt, flux)
	for _, peak := range spotPeaks {
		middle := image.Pt(rng.IntN(area.Dx()), rng.IntN(area.Dy()))
		for pixelAt(middle.X, middle.Y) == geometry.Gap {
			middle = image.Pt(rng.IntN(area.Dx()), rng.IntN(area.Dy()))
		}
		p.addSpot(area, pixelAt, middle, peak/photonEnergy)
	}
	return p, nil
}

// addRings gives each raw pixel the light of all its squares, so a double pixel gets twice as much.
func (p *pattern) addRings(area image.Rectangle, pixelAt func(x, y int) int, flux float64) {
	corner := math.Hypot(p.center[0], p.center[1])
	width := max(corner/200, 0.7)
	for _, ring := range powderRings {
		p.radii = append(p.radii, 0.28*corner*math.Sqrt(ring.order/powderRings[0].order))
	}
	total := 0.0
	for y := range area.Dy() {
		for x := range area.Dx() {
			pixel := pixelAt(x, y)
			if pixel == geometry.Gap {
				continue
			}
			radius := math.Hypot(float64(x)+0.5-p.center[0], float64(y)+0.5-p.center[1])
			light := background
			for i, ring := range powderRings {
				if off := (radius - p.radii[i]) / width; math.Abs(off) < 6 {
					light += ring.height * math.Exp(-off*off/2)
				}
			}
			p.mean[pixel] += light
			total += light
		}
	}
	for i := range p.mean {
		p.mean[i] *= flux * float64(len(p.mean)) / total
	}
}

func (p *pattern) addSpot(
	area image.Rectangle, pixelAt func(x, y int) int, middle image.Point, peak float64,
) {
	near := image.Rect(-spotReach, -spotReach, spotReach+1, spotReach+1).Add(middle).Intersect(area)
	for y := near.Min.Y; y < near.Max.Y; y++ {
		for x := near.Min.X; x < near.Max.X; x++ {
			if pixel := pixelAt(x, y); pixel != geometry.Gap {
				off := math.Hypot(float64(x-middle.X), float64(y-middle.Y)) / spotSigma
				p.mean[pixel] += peak * math.Exp(-off*off/2)
			}
		}
	}
}
