// Package gains converts raw frames to keV or photons, with a pedestal and a gain for each of a pixel's gain stages.
// It then adds frames, places their pixels, and sums them into an image. docs/conversion.md defines the arithmetic.
//
// Plain Go, AVX2 and CUDA give equal bytes, for any batch and thread count.
package gains

import (
	"fmt"
	"math"

	"github.com/photonflow/photonflow/internal/parallel"
)

// Stages is how many gains a JUNGFRAU pixel has: G0, G1 and G2.
const Stages = 3

// A Calibration is what is known of each pixel.
type Calibration struct {
	Rows, Cols int
	// Codes says that the two top bits of a word name its gain, as in JUNGFRAU's frames. Otherwise all words are G0's.
	Codes bool
	// Clips says that the word Top is a saturated pixel.
	Clips bool
	Top   uint16
	// Pedestal is in ADU, and Gain in ADU/keV. A plane is nil if no pixel has a value, and a value that is lacking is
	// NaN. A gain of 0 is lacking too.
	Pedestal, Gain [Stages][]float64
	// Mask is nil, or is not 0 at the pixels that are bad in every frame.
	Mask []uint8
}

// block is how many pixels' constants lie together.
const block = 16

// A stageBlock has the constants of one gain for a block of pixels.
type stageBlock struct {
	// level is the pedestal in fixed point, as the word of that ADC value would be after its shift.
	level [block]int32
	// factor turns the difference into the output's unit. It is the mark of a bad pixel if a constant is lacking.
	factor [block]float32
}

// A table is a calibration in the form that the kernels read.
type table struct {
	pixels int
	codes  bool
	top    uint16       // a saturated word, or else one that is bad anyway
	blocks []stageBlock // each block's gains follow one another
	usable []uint16     // a bit for each pixel that has the constants of some gain
}

// The words that hold no measurement.
const (
	wordEmpty     = 0x4000 // G1 with an ADC of 0
	wordSaturated = 0xC000 // G2 with an ADC of 0
	wordLost      = 0xFFFF // the receiver's padding
)

func (t *table) stages() int {
	if t.codes {
		return Stages
	}
	return 1
}

// shift returns the fractional bits of a level: as many as leave room for the ADC and a sign.
func (t *table) shift() int {
	if t.codes {
		return 17
	}
	return 15
}

func (t *table) isUsable(i int) bool { return t.usable[i/block]>>(i%block)&1 != 0 }

func (c *Calibration) check() error {
	pixels := c.Rows * c.Cols
	if c.Rows < 1 || c.Cols < 1 || c.Mask != nil && len(c.Mask) != pixels {
		return fmt.Errorf("gains: a mask of %d pixels for frames of %d×%d", len(c.Mask), c.Rows, c.Cols)
	}
	for _, plane := range append(c.Pedestal[:], c.Gain[:]...) {
		if plane != nil && len(plane) != pixels {
			return fmt.Errorf("gains: a plane of %d values for frames of %d×%d", len(plane), c.Rows, c.Cols)
		}
	}
	return nil
}

// HasPedestal reports whether a pixel has one in that gain.
func (c *Calibration) HasPedestal(stage, pixel int) bool {
	most := float64(math.MaxUint16)
	if c.Codes {
		most = 1<<14 - 1
	}
	plane := c.Pedestal[stage]
	return plane != nil && plane[pixel] >= 0 && plane[pixel] <= most
}

// HasGain reports whether a pixel has one in that gain. Within its limits no result can leave the range of float32.
func (c *Calibration) HasGain(stage, pixel int) bool {
	plane := c.Gain[stage]
	return plane != nil && math.Abs(plane[pixel]) >= 1e-12 && math.Abs(plane[pixel]) <= 1e12
}

// table returns the constants for an output whose unit is so many keV.
func (c *Calibration) table(unit float64, threads int) *table {
	t := &table{pixels: c.Rows * c.Cols, codes: c.Codes, top: wordLost}
	if c.Clips {
		t.top = c.Top
	}
	t.usable = make([]uint16, (t.pixels+block-1)/block)
	t.blocks = make([]stageBlock, len(t.usable)*t.stages())
	scale := float64(int(1) << t.shift())
	parallel.For(threads, (t.pixels+tilePixels-1)/tilePixels, func(_, tile int) {
		for i := tile * tilePixels; i < min((tile+1)*tilePixels, t.pixels); i++ {
			for stage := range t.stages() {
				b := &t.blocks[i/block*t.stages()+stage]
				if c.Mask != nil && c.Mask[i] != 0 || !c.HasPedestal(stage, i) || !c.HasGain(stage, i) {
					b.factor[i%block] = badFloat
					continue
				}
				level := uint32(math.RoundToEven(c.Pedestal[stage][i] * scale))
				if stage > 0 {
					level |= 1 << 31 // the low bit of the gain code, which the shift leaves there
				}
				b.level[i%block] = int32(level)
				b.factor[i%block] = float32(1/(c.Gain[stage][i]*unit)) / float32(scale)
				t.usable[i/block] |= 1 << (i % block)
			}
		}
	})
	return t
}
