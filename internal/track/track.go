// Package track is the arithmetic of a pedestal, for one pixel. docs/algorithm.md defines it, and track.cuh is
// its twin on the GPU.
//
// Each product is wrapped in float64(), which keeps Go from fusing it with an addition.
package track

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Scale is the number of steps in one ADU: values are fixed-point numbers with 8 fractional bits.
const Scale = 256

// GainBits are the two top bits of a JUNGFRAU pixel. They are 0 in G0.
const GainBits = 0xC000

// Limits and defaults.
const (
	MaxSide       = 32767 // rows or columns
	MaxWindow     = 40000
	DefaultWindow = 1000
	MaxEpoch      = 1024
)

// DefaultEpoch returns the epoch that suits a pedestal window.
func DefaultEpoch(window int) int { return min(64, max(1, window/8)) }

// CheckShape refuses frames that are empty or too large for 16-bit coordinates.
func CheckShape(rows, cols int) error {
	if rows < 1 || cols < 1 || rows > MaxSide || cols > MaxSide {
		return fmt.Errorf("frames of %d×%d pixels: rows and columns must be 1 to %d", rows, cols, MaxSide)
	}
	return nil
}

// CheckMask refuses a mask of another size, or one that leaves no pixel. Nil is no mask.
func CheckMask(mask []uint8, rows, cols int) error {
	switch {
	case mask == nil:
	case len(mask) != rows*cols:
		return fmt.Errorf("mask: %d pixels, and the frames have %d×%d", len(mask), rows, cols)
	case !slices.Contains(mask, 0):
		return errors.New("mask: every pixel is masked; non-zero marks the pixels to ignore")
	}
	return nil
}

// CheckWindow refuses a window that is too short for a variance, or too long for the integer sums.
func CheckWindow(window int) error {
	if window < 2 || window > MaxWindow {
		return fmt.Errorf("window %d: must be 2 to %d frames", window, MaxWindow)
	}
	return nil
}

// CheckEpoch refuses an epoch that is too long for the integer sums, or for the window. 0 means no tracking.
func CheckEpoch(epoch, window int) error {
	if limit := min(MaxEpoch, window); epoch < 0 || epoch > limit {
		return fmt.Errorf("epoch %d: must be 1 to %d (at most %d, and at most the pedestal window)", epoch, limit, MaxEpoch)
	}
	return nil
}

// CheckNSigma refuses a cut that is not a positive number.
func CheckNSigma(nSigma float64) error {
	if !(nSigma > 0) || math.IsInf(nSigma, 0) {
		return fmt.Errorf("n-sigma %v: must be finite and above 0", nSigma)
	}
	return nil
}

// Level is the pedestal in fixed point.
func Level(mean float64) int32 { return int32(math.Floor(float64(mean*Scale) + 0.5)) }

// Base is the pedestal in whole ADU. Quiet samples are summed relative to it.
func Base(mean float64) int32 { return int32(math.Floor(mean + 0.5)) }

// Cuts returns, in fixed point, the cut t on one pixel and the cut u on the sum of a size×size window.
func Cuts(variance, nSigma float64, size int) (t, u int32) {
	cut := nSigma * math.Sqrt(variance) * Scale
	return capped(cut), capped(cut * float64(size))
}

func capped(x float64) int32 {
	if x >= math.MaxInt32 {
		return math.MaxInt32
	}
	return int32(x)
}

// FoldMean returns the mean after an epoch whose k quiet samples, less Base(mean), sum to s1.
func FoldMean(mean float64, k, s1 int32, window int) float64 {
	f := mean - float64(Base(mean))
	return mean + (float64(s1)-float64(float64(k)*f))/float64(window)
}

// Fold is FoldMean with the variance too; s2 is the sum of the same samples' squares.
func Fold(mean, variance float64, k, s1 int32, s2 int64, window int) (newMean, newVariance float64) {
	n := float64(window)
	f := mean - float64(Base(mean))
	d1 := float64(s1) - float64(float64(k)*f)
	step := d1 / n
	d2 := float64(s2) - float64(f*(float64(s1)+d1))
	return mean + step, max(variance+(d2-float64(float64(k)*variance))/n-float64(step*step), 0)
}

// A Span is the frames of a batch that share an epoch.
type Span struct {
	From, To int
	Phase    int  // frames of its epoch that came before it
	Before   int  // frames that the clock had counted before it
	Opens    bool // the epoch starts with it
	Closes   bool // the epoch ends with it, so the pedestal is folded after it
	Lap      bool // a lap ends with it
}

// Clock counts the frames of the open epoch, across batches. With an Epoch of 0 no epoch ever ends.
type Clock struct {
	Epoch int
	Phase int
	// With a Lap, spans also end whenever Frames reaches a multiple of it.
	Lap, Frames int
}

// Cut appends to spans the parts of the next n frames, and counts those frames.
func (c *Clock) Cut(spans []Span, n int) []Span {
	for from := 0; from < n; {
		length := min(n-from, MaxEpoch) // which keeps the sums of a span within their types
		if c.Lap > 0 {
			length = min(length, c.Lap-c.Frames%c.Lap)
		}
		s := Span{From: from, Phase: c.Phase, Before: c.Frames}
		if c.Epoch > 0 {
			length, s.Opens = min(length, c.Epoch-c.Phase), c.Phase == 0
			c.Phase = (c.Phase + length) % c.Epoch
			s.Closes = c.Phase == 0
		}
		c.Frames += length
		s.To, s.Lap = from+length, c.Lap > 0 && c.Frames%c.Lap == 0
		spans, from = append(spans, s), s.To
	}
	return spans
}

// The flags of track.cuh: what a launch does with the sums of its frames.
const (
	carryIn  = 1
	carryOut = 2
	fold     = 4
	// Noise asks for the variance to be tracked too.
	Noise = 8
)

// Flags returns what a launch on the span does with its sums, when epochs do end.
func (s Span) Flags() (flags int) {
	if !s.Opens {
		flags = carryIn
	}
	if s.Closes {
		return flags | fold
	}
	return flags | carryOut
}
