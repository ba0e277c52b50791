package detector

import (
	"cmp"
	"fmt"
	"image"
	"math"
)

// Faults make a simulated detector unsteady. The zero value has none. They leave the noise and the
// beam's photons as they are, so a run can be compared with the clean one of the same seed. Sizes
// are in ADU.
type Faults struct {
	// CommonMode is the rms of an offset that each block draws anew in each frame, dark, flat or
	// data.
	CommonMode float64
	Block      [2]int // its rows and columns; zeros mean the whole frame

	// The data frames' pedestal moves by Step at StepFrame, and by Ramp in each 1000 frames.
	Step, Ramp float64
	StepFrame  int
	Region     image.Rectangle // where it does, with X the column; the zero value is everywhere

	// The pedestal of JumpShare of the pixels, which the seed picks, moves by Jump at data frame
	// JumpFrame.
	JumpShare, Jump float64
	JumpFrame       int

	// Spot gets SpotOccupancy more photons in each of its pixels and data frames, whatever the
	// sample.
	Spot          image.Rectangle
	SpotOccupancy float64

	LitDarks bool // the dark frames have photons too, and no sample
	Negative bool // a photon lowers its pixels
}

// Each is mixed into the seed, to give a fault random numbers of its own.
const commonModeSeed, jumpSeed, spotSeed = 0x636f6d6d << 32, 0x6a756d70 << 32, 0x73706f74 << 32

func (f *Faults) check(rows, cols int) error {
	adu := func(name string, x, least float64) error {
		if x >= least && x <= simMaxADC {
			return nil
		}
		return fmt.Errorf("%s %v: want %v to %d ADU", name, x, least, simMaxADC)
	}
	inFrame := func(name string, r image.Rectangle) error {
		if r == (image.Rectangle{}) || !r.Empty() && r.In(image.Rect(0, 0, cols, rows)) {
			return nil
		}
		return fmt.Errorf("%s %d:%d,%d:%d: want some of the frame's %d columns and %d rows",
			name, r.Min.X, r.Max.X, r.Min.Y, r.Max.Y, cols, rows)
	}
	switch {
	case f.Block != [2]int{} && min(f.Block[0], f.Block[1]) < 1:
		return fmt.Errorf("common mode in blocks of %d×%d pixels", f.Block[0], f.Block[1])
	case !(f.JumpShare >= 0 && f.JumpShare <= 1):
		return fmt.Errorf("jumps in a share of %v of the pixels: want 0 to 1", f.JumpShare)
	case !(f.SpotOccupancy >= 0 && f.SpotOccupancy <= simMaxOccupancy):
		return fmt.Errorf("spot occupancy %v: want 0 to %d photons in a pixel and frame",
			f.SpotOccupancy, simMaxOccupancy)
	}
	return cmp.Or(adu("common mode", f.CommonMode, 0), adu("step", f.Step, -simMaxADC),
		adu("ramp", f.Ramp, -simMaxADC), adu("jump", f.Jump, -simMaxADC),
		inFrame("region", f.Region), inFrame("spot", f.Spot))
}

// drawJumpers returns, for each row, the columns of the pixels that jump.
func drawJumpers(set Simulation) [][]int {
	jumpers := make([][]int, set.Rows)
	rng := newStream(set.Seed^jumpSeed, darkNoise, 0)
	for i := 0; set.Faults.JumpShare > 0 && i < set.Rows*set.Cols; i++ {
		if rng.uniform() < set.Faults.JumpShare {
			jumpers[i/set.Cols] = append(jumpers[i/set.Cols], i%set.Cols)
		}
	}
	return jumpers
}

// spoil adds the faults to the signals of row y of a frame.
func (s *Simulator) spoil(signals []float32, y, index int, e *exposure) {
	f := &s.set.Faults
	if f.Negative {
		for x := range signals {
			signals[x] = -signals[x]
		}
	}
	if f.CommonMode > 0 {
		s.addCommonMode(signals, y, index, e)
	}
	if e != &s.data {
		return
	}
	shift := f.Ramp * float64(index) / 1000
	if index >= f.StepFrame {
		shift += f.Step
	}
	region := cmp.Or(f.Region, image.Rect(0, 0, s.set.Cols, s.set.Rows))
	if shift != 0 && y >= region.Min.Y && y < region.Max.Y {
		raise(signals[region.Min.X:region.Max.X], float32(min(max(shift, -1<<20), 1<<20)))
	}
	if index >= f.JumpFrame {
		for _, x := range s.jumpers[y] {
			signals[x] += float32(f.Jump)
		}
	}
}

func (s *Simulator) addCommonMode(signals []float32, y, index int, e *exposure) {
	f := &s.set.Faults
	height, width := cmp.Or(f.Block[0], s.set.Rows), min(cmp.Or(f.Block[1], math.MaxInt), s.set.Cols)
	rng := newStream(e.seed^commonModeSeed, e.noise, index)
	rng.skip(y / height * s.set.Cols) // each row of blocks has a stretch of its own
	for x := 0; x < len(signals); x += width {
		raise(signals[x:min(x+width, len(signals))], float32(f.CommonMode)*quantile(rng.uniform()))
	}
}

func raise(signals []float32, by float32) {
	for x := range signals {
		signals[x] += by
	}
}
