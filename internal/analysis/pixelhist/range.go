package pixelhist

import (
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/raw"
)

// rangeFrames is how many frames a range is taken from. It depends on their size alone.
func rangeFrames(info frame.Info) int {
	const most, mostBytes = 64, 128 << 20
	return min(max(mostBytes/(info.Rows*info.Cols*info.DType.Size()), 1), most)
}

// guessRange covers the extremes of all but a few pixels, with a margin. Ranking pixels and not samples keeps rare
// photons in, and hot pixels out.
func guessRange(first frame.Stack, opt histogram.Options) (r [2]float64, err error) {
	pixels := first.Size() / first.Len()
	level := make([]float64, pixels)
	if opt.Pedestal != nil {
		if level, err = opt.Pedestal.Mean(); err != nil {
			return r, err
		}
	}
	var lows, highs []float64
	switch first.DType() {
	case frame.Uint16:
		lows, highs = extremes(raw.As[uint16](first.Bytes()), level, opt.Mask, math.MaxUint16) // lost packets are padded with it
	case frame.Float32:
		lows, highs = extremes(raw.As[float32](first.Bytes()), level, opt.Mask, math.Inf(1))
	default:
		lows, highs = extremes(raw.As[float64](first.Bytes()), level, opt.Mask, math.Inf(1))
	}
	if len(lows) == 0 {
		return r, errors.New("they hold only NaN, infinities or padding")
	}
	slices.Sort(lows)
	slices.Sort(highs)
	odd := len(lows) / 200
	lo, hi := lows[odd], highs[len(highs)-1-odd]
	if opt.Negative {
		lo, hi = -hi, -lo
	}
	margin := max((hi-lo)/4, math.Abs(hi)*1e-5) // the second keeps the ends apart as float32
	if margin == 0 {
		margin = 1
	}
	lo, hi = lo-margin, hi+margin

	if first.DType() == frame.Uint16 {
		// Whole ADU in each bin, and no integer on an edge: otherwise the counts would show a comb.
		lo = math.Floor(lo) - 0.5
		r = [2]float64{lo, lo + math.Ceil((hi-lo)/float64(opt.Bins))*float64(opt.Bins)}
	} else {
		exponent := int(math.Floor(math.Log10(margin))) - 1
		r = [2]float64{decimal(math.Floor(lo/math.Pow10(exponent)), exponent), decimal(math.Ceil(hi/math.Pow10(exponent)), exponent)}
	}
	_, err = newAxis(first.DType(), opt.Bins, r)
	return r, err
}

// decimal is digits·10^exponent, as the float64 that prints that way.
func decimal(digits float64, exponent int) float64 {
	x, _ := strconv.ParseFloat(strconv.FormatFloat(digits, 'f', 0, 64)+"e"+strconv.Itoa(exponent), 64)
	return x
}

// extremes returns the least and the greatest value, less its level, of each unmasked pixel that has one whose
// size is under limit.
func extremes[T uint16 | float32 | float64](values []T, level []float64, mask []uint8, limit float64) (lows, highs []float64) {
	lows, highs = slices.Repeat([]float64{math.Inf(1)}, len(level)), slices.Repeat([]float64{math.Inf(-1)}, len(level))
	for image := range slices.Chunk(values, len(level)) {
		for i, v := range image {
			if x := float64(v); math.Abs(x) < limit && (mask == nil || mask[i] == 0) {
				lows[i], highs[i] = min(lows[i], x-level[i]), max(highs[i], x-level[i])
			}
		}
	}
	unset := func(x float64) bool { return math.IsInf(x, 0) }
	return slices.DeleteFunc(lows, unset), slices.DeleteFunc(highs, unset)
}
