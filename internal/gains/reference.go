package gains

import (
	"math"

	"github.com/photonflow/photonflow/internal/geometry"
)

// This file is the arithmetic, for one pixel at a time. The fast forms call it for every word that is not ordinary.

// A Value is a type that frames are converted to.
type Value interface{ int16 | int32 | float32 }

// badFloat is the NaN that a GPU's arithmetic gives, so that all forms give the same bytes.
var badFloat = math.Float32frombits(0x7FFFFFFF)

// marks returns the values of a bad pixel and of a saturated one.
func marks[T Value]() (bad, saturated T) {
	switch any(bad).(type) {
	case int16:
		least, most := int16(math.MinInt16), int16(math.MaxInt16)
		return T(least), T(most)
	case int32:
		least, most := int32(math.MinInt32), int32(math.MaxInt32)
		return T(least), T(most)
	}
	return T(badFloat), T(math.Inf(1))
}

func isFloat[T Value]() bool { return T(1)/2 != 0 }

// Counts are the readings that got a mark, by the cause. Pixels that are bad in every frame have no part in them.
// The kernels have the same struct.
type Counts struct {
	InvalidCode uint64 // the gain code 2
	Lost        uint64 // 0xFFFF
	Empty       uint64 // 0x4000
	Saturated   uint64
	// Overflow are results and sums that the type cannot hold. They are marked saturated, or if negative, bad.
	Overflow uint64
	// Uncalibrated were read in a gain for which the pixel lacks a constant.
	Uncalibrated [Stages]uint64
}

func (c *Counts) add(more Counts) {
	c.InvalidCode += more.InvalidCode
	c.Lost += more.Lost
	c.Empty += more.Empty
	c.Saturated += more.Saturated
	c.Overflow += more.Overflow
	for stage, n := range more.Uncalibrated {
		c.Uncalibrated[stage] += n
	}
}

// convertPixel converts the word of pixel i.
func convertPixel[T Value](t *table, i int, word uint16, counts *Counts) T {
	bad, saturated := marks[T]()
	stage := 0
	if t.codes {
		stage = min(int(word>>14), 2)
	}
	constants := &t.blocks[i/block*t.stages()+stage]
	level, factor := constants.level[i%block], constants.factor[i%block]
	switch {
	case !t.isUsable(i):
	case word == wordLost:
		counts.Lost++
	case word == t.top, t.codes && word == wordSaturated:
		counts.Saturated++
		return saturated
	case t.codes && word == wordEmpty:
		counts.Empty++
	case t.codes && word>>14 == 2:
		counts.InvalidCode++
	case factor != factor:
		counts.Uncalibrated[stage]++
	default:
		difference := int32(uint32(word)<<t.shift()) - level
		return narrow[T](float64(float32(difference)*factor), counts)
	}
	return bad
}

// narrow gives a result or a sum its type. NaN is bad, and +Inf saturated.
func narrow[T Value](x float64, counts *Counts) T {
	bad, saturated := marks[T]()
	switch {
	case math.IsNaN(x):
		return bad
	case math.IsInf(x, 1):
		return saturated
	case isFloat[T]():
		return T(x)
	}
	switch x = math.RoundToEven(x); {
	case x >= float64(saturated):
		counts.Overflow++
		return saturated
	case x <= float64(bad):
		counts.Overflow++
		return bad
	}
	return T(x)
}

// widen is the inverse of narrow. Sums are made in its form, in which a mark lasts, and bad outweighs saturated.
func widen[T Value](v, bad, saturated T) float64 {
	switch v {
	case bad:
		return math.NaN()
	case saturated:
		return math.Inf(1)
	}
	return float64(v)
}

// part returns a square's share of a value, in the output frame with that index. What an integer's division leaves
// goes to other squares in each frame, so that single photons favour none.
func part[T Value](v T, share geometry.Share, index int) T {
	bad, saturated := marks[T]()
	number, log := share.Part()
	switch {
	case share == geometry.Empty:
		return 0
	case v != v, v == bad, v == saturated:
		return v
	case isFloat[T]():
		return v / T(int(1)<<log)
	}
	last := 1<<log - 1
	each, left := int(v)>>log, int(v)&last
	if (number+index)&last < left {
		each++
	}
	return T(each)
}
