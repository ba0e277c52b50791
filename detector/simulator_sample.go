package detector

import (
	"fmt"
	"image"
	"math"
)

// A Sample is what stands between the beam and a simulated detector. It stops every photon that hits it, and needs a
// frame of at least 32×32 pixels. Its parts are in the same places alone and together.
type Sample uint8

const (
	// SampleNone lets every photon through.
	SampleNone Sample = iota
	// SampleEdge covers the rows beyond a slanted edge: y > ¾·rows + tan(3°)·(x − ½·cols).
	SampleEdge
	// SampleBars is eight square patches of bars, within BarsArea. From left to right their periods are 2, 1, ½ and ¼
	// pixel. The upper four have upright bars, and the lower four level ones. A bar is half a period wide, and each
	// patch starts with one.
	SampleBars
	// SampleBoth is the edge and the bars.
	SampleBoth
)

var sampleNames = [...]string{"none", "edge", "bars", "both"}

// String returns "none", "edge", "bars" or "both".
func (s Sample) String() string {
	if int(s) >= len(sampleNames) {
		return fmt.Sprintf("Sample(%d)", uint8(s))
	}
	return sampleNames[s]
}

// The bars are laid out in units, of which a frame's shorter side has at least 32.
const (
	sampleUnits = 32
	patchUnits  = 5
	patchPitch  = patchUnits + 1 // with the gap before the patch
)

var (
	barPeriods = [...]float64{2, 1, 0.5, 0.25} // in pixels, for any size of frame
	edgeSlope  = math.Tan(3 * math.Pi / 180)
)

// barsUnit returns the pixels in a unit.
func (set Simulation) barsUnit() int { return min(set.Rows, set.Cols) / sampleUnits }

// BarsArea returns the pixels that hold the bars of SampleBars, with X the column and Y the row.
//
// The area is 25 by 13 units, in the middle of the frame's upper half. A unit is 1/32 of the frame's shorter side,
// rounded down to whole pixels. Each patch is 5 units wide, and has 1 open unit on every side.
func (set Simulation) BarsArea() image.Rectangle {
	size := image.Pt(len(barPeriods)*patchPitch+1, 2*patchPitch+1).Mul(set.barsUnit())
	corner := image.Pt(set.Cols-size.X, set.Rows/2-size.Y).Div(2)
	return image.Rectangle{Min: corner, Max: corner.Add(size)}
}

// A shadow is a sample laid out on a frame.
type shadow struct {
	edge         bool
	edgeX, edgeY float64         // a point on the edge
	bars         image.Rectangle // empty if there are none
	unit         int
}

func newShadow(set Simulation) (shadow, error) {
	if set.Sample > SampleBoth {
		return shadow{}, fmt.Errorf("%v is no sample", set.Sample)
	}
	if set.Sample != SampleNone && set.barsUnit() == 0 {
		return shadow{}, fmt.Errorf("a sample needs at least %dx%[1]d pixels, and the frame has %dx%d",
			sampleUnits, set.Rows, set.Cols)
	}
	s := shadow{edgeX: float64(set.Cols) / 2, edgeY: float64(set.Rows) * 3 / 4, unit: set.barsUnit()}
	s.edge = set.Sample == SampleEdge || set.Sample == SampleBoth
	if set.Sample == SampleBars || set.Sample == SampleBoth {
		s.bars = set.BarsArea()
	}
	return s, nil
}

// covers reports whether the sample stops a photon at column x and row y.
func (s *shadow) covers(x, y float64) bool {
	if s.edge && y-s.edgeY > edgeSlope*(x-s.edgeX) {
		return true
	}
	pixel := image.Pt(int(x), int(y))
	if !pixel.In(s.bars) {
		return false
	}
	units := pixel.Sub(s.bars.Min).Div(s.unit)
	if units.X%patchPitch == 0 || units.Y%patchPitch == 0 {
		return false // between the patches
	}
	patch := units.Div(patchPitch)
	corner := patch.Mul(patchPitch).Add(image.Pt(1, 1)).Mul(s.unit).Add(s.bars.Min)
	across := x - float64(corner.X)
	if patch.Y == 1 {
		across = y - float64(corner.Y)
	}
	halfPeriods := int(2 * across / barPeriods[patch.X])
	return halfPeriods%2 == 0
}
