// Package steady is the arithmetic that cures an unsteady detector: it subtracts each block's offset from a frame,
// mirrors signals that go down, and re-seats a pedestal that has jumped. It also surveys frames for the faults that call
// for those cures. docs/algorithm.md defines it all, and kernels/steady.cu is its twin on the GPU.
//
// A cure turns frames into other uint16 frames, so what searches or counts them needs no second form.
package steady

import (
	"errors"
	"fmt"
	"math"

	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

const (
	// gateSigma is how far from its block's rough offset a pixel may be and still count as dark.
	gateSigma = 4
	// mostGate, in ADU, keeps the sum of 1024 dark values within an int32.
	mostGate = 4095
	// blockSamples pixels give a block's rough offset. A warp has a lane for each, and one for their median.
	blockSamples = 31
	// leastDark pixels, and one in leastDarkShare of those unmasked, are needed for an offset.
	leastDark, leastDarkShare = 8, 8
	// leastBlock is the fewest pixels in a block. The offset of a smaller one would add more noise than it removes.
	leastBlock = 16
)

// Config describes the frames, and their cure.
type Config struct {
	Rows, Cols int
	Mask       []uint8 // nil, or not 0 for the pixels to ignore
	GainBits   bool
	// Block is the rows and columns that share an offset, or zeros for no correction.
	Block    [2]int
	Negative bool
	Relock   bool

	Window, Epoch int // of the tracking; an Epoch of 0 is none
	TrackNoise    bool

	Threads   int
	Reference bool // use the plain code
}

// Clip returns a block that is no larger than the frame.
func Clip(block [2]int, rows, cols int) [2]int {
	return [2]int{min(block[0], rows), min(block[1], cols)}
}

// Check refuses a cure that cannot work.
func (c *Config) Check() error {
	b := Clip(c.Block, c.Rows, c.Cols)
	switch {
	case c.Block != [2]int{} && (b[0] < 1 || b[1] < 1 || b[0]*b[1] < leastBlock):
		return fmt.Errorf("common mode in blocks of %d×%d pixels: a block needs at least %d", b[0], b[1], leastBlock)
	case c.Relock && c.Epoch < leastHistory:
		return fmt.Errorf("relocking judges a pixel by the frames of an epoch, so it needs tracking with an epoch of at least %d", leastHistory)
	}
	return nil
}

// CheckTrained refuses a pedestal that was trained with other cures, since its noise would be wrong. One with none will do.
func (c *Config) CheckTrained(block [2]int, negative bool) error {
	switch {
	case block != [2]int{} && block != Clip(c.Block, c.Rows, c.Cols):
		return fmt.Errorf("the pedestal was trained less the common mode of blocks of %d×%d pixels, and needs that same correction", block[0], block[1])
	case negative && !c.Negative:
		return errors.New("the pedestal was trained for negative signals, and needs that same setting")
	}
	return nil
}

// HasBlocks reports whether offsets are subtracted.
func (c *Config) HasBlocks() bool { return c.Block != [2]int{} }

// Rewrites reports whether the cure changes the frames.
func (c *Config) Rewrites() bool { return c.HasBlocks() || c.Negative }

// Cures reports whether there is any cure.
func (c *Config) Cures() bool { return c.Rewrites() || c.Relock }

func (c *Config) pixels() int { return c.Rows * c.Cols }

func (c *Config) top() int32 { return int32(Top(c.GainBits)) }

// Top is the highest word that is a measurement. Padding and gain bits lie above it, and no cure changes those.
func Top(gainBits bool) uint16 {
	if gainBits {
		return math.MaxUint16 &^ track.GainBits
	}
	return math.MaxUint16 - 1
}

// mirror is its own inverse, to rounding. The mirror of a mirrored mean is exact.
func (c *Config) mirror(mean float64) float64 {
	if top := float64(c.top()); c.Negative && mean <= top {
		return top - mean
	}
	return mean
}

// Mirror turns the means of the detector's frames into those of the corrected ones, or back, in place.
func (c *Config) Mirror(means []float64) {
	if !c.Negative {
		return
	}
	for i, mean := range means {
		means[i] = c.mirror(mean)
	}
}

func gateOf(variance float64) uint16 { return uint16(min(gateSigma*math.Sqrt(variance)+1, mostGate)) }

// Gates returns each pixel's gate in ADU, which is 0 if it is masked.
func (c *Config) Gates(variance []float64) []uint16 {
	gates := make([]uint16, len(variance))
	for i, v := range variance {
		if c.Mask == nil || c.Mask[i] == 0 {
			gates[i] = gateOf(v)
		}
	}
	return gates
}

// dither decides which way a pixel rounds its block's offset. It is spread evenly over 0 to 255 within any small
// window, so a cluster's total keeps the offset's fraction.
func dither(x, y int) int32 { return int32(ditherX*x+ditherY*y) & 255 }

const ditherX, ditherY = 193, 146

// Levels are the pixels' pedestals in fixed point, with rows that are Stride apart. Those of masked pixels may be anything.
type Levels struct {
	Values []int32
	Stride int
}

// LevelsOf returns the levels of these means.
func LevelsOf(means []float64, cols int) Levels {
	levels := Levels{Values: make([]int32, len(means)), Stride: cols}
	for i, mean := range means {
		levels.Values[i] = track.Level(mean)
	}
	return levels
}

// A grid cuts frames into blocks, in raster order. Those at the right and at the bottom may be smaller.
type grid struct {
	rows, cols    int
	height, width int // of a block
	down, across  int // blocks
	live          []int32
	// samples has blockSamples+1 places for each block. They hold pixels, and then −1.
	samples []int32
}

const samplePitch = blockSamples + 1

func newGrid(c *Config, block [2]int) *grid {
	if block == [2]int{} {
		block = [2]int{c.Rows, c.Cols}
	}
	block = Clip(block, c.Rows, c.Cols)
	g := &grid{rows: c.Rows, cols: c.Cols, height: block[0], width: block[1]}
	g.down, g.across = stage.Ceil(g.rows, g.height), stage.Ceil(g.cols, g.width)
	g.live, g.samples = make([]int32, g.blocks()), make([]int32, 0, samplePitch*g.blocks())
	var unmasked []int32
	for b := range g.blocks() {
		unmasked = unmasked[:0]
		top, left := b/g.across*g.height, b%g.across*g.width
		for y := top; y < min(top+g.height, g.rows); y++ {
			for x := left; x < min(left+g.width, g.cols); x++ {
				if i := y*g.cols + x; c.Mask == nil || c.Mask[i] == 0 {
					unmasked = append(unmasked, int32(i))
				}
			}
		}
		g.live[b] = int32(len(unmasked))
		g.samples = appendSamples(g.samples, unmasked)
	}
	return g
}

// appendSamples takes one pixel from each of equal stretches, at golden-ratio steps within them, so that no column is favoured.
func appendSamples(samples, pixels []int32) []int32 {
	n := min(len(pixels), blockSamples)
	for i := range n {
		from, to := i*len(pixels)/n, (i+1)*len(pixels)/n
		samples = append(samples, pixels[from+int(uint64(uint32(i)*0x9E3779B9)*uint64(to-from)>>32)])
	}
	for range samplePitch - n {
		samples = append(samples, -1)
	}
	return samples
}

func (g *grid) blocks() int { return g.down * g.across }

func (g *grid) blockOf(x, y int) int { return y/g.height*g.across + x/g.width }

// enough reports whether so many dark pixels give block b an offset.
func (g *grid) enough(b int, dark int64) bool {
	return dark >= leastDark && leastDarkShare*dark >= int64(g.live[b])
}

// A tally is what the dark pixels of one block of one frame show, in fixed point.
type tally struct {
	rough      int32
	sum, count int64 // of their values less rough
}

// offset returns the block's offset in fixed point, rounded half up.
func (t tally) offset() int32 {
	twice, by := 2*t.sum+t.count, 2*t.count
	floor := twice / by
	if twice%by < 0 {
		floor--
	}
	return t.rough + int32(floor)
}
