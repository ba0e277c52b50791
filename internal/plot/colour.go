package plot

import (
	"image/color"
	"math"
	"slices"
)

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// alike reports whether two values differ by no more than rounding, as the averages of a constant image do.
func alike(lo, hi float64) bool { return hi-lo <= 1e-12*math.Abs(lo) }

// limits returns the range of the colours.
func limits(values []float64) (lo, hi float64) {
	// A prime stride keeps the sample from falling on the same few columns.
	stride := 1
	if len(values) > 1<<19 {
		stride = 13
	}
	var sample []float64
	least, most := math.Inf(1), math.Inf(-1)
	for i, v := range values {
		if finite(v) {
			least, most = min(least, v), max(most, v)
			if i%stride == 0 {
				sample = append(sample, v)
			}
		}
	}
	if len(sample) == 0 {
		return 0, 1
	}
	slices.Sort(sample)
	cut := len(sample) / 200
	if len(sample) >= 25 {
		cut = max(cut, 1)
	}
	lo, hi = sample[cut], sample[len(sample)-1-cut]
	if alike(lo, hi) { // a sparse map: the outliers are all there is to see
		lo, hi = least, most
	}
	if alike(lo, hi) {
		hi = lo + max(1, math.Abs(lo)/1000)
	}
	return lo, hi
}

// narrowLimits returns the range of the colours for values that cluster around one, as gains do. Unlike limits, it
// is not stretched by a whole region of outliers.
func narrowLimits(values []float64) (lo, hi float64) {
	lo, hi = limits(values)
	sample := slices.DeleteFunc(slices.Clone(values), func(v float64) bool { return !finite(v) })
	if len(sample) == 0 {
		return lo, hi
	}
	slices.Sort(sample)
	first, third := sample[len(sample)/4], sample[len(sample)*3/4]
	if first == third {
		return lo, hi
	}
	spread := 1.5 * (third - first) // for a Gaussian, the limits are then at 2.7 sigma
	return max(lo, first-spread), min(hi, third+spread)
}

// viridis has evenly spaced stops of the colour map by van der Walt and Smith, whose lightness rises evenly.
var viridis = [...][3]float64{
	{68, 1, 84}, {71, 45, 123}, {59, 82, 139}, {44, 114, 142}, {33, 145, 140},
	{40, 174, 128}, {94, 201, 98}, {173, 220, 48}, {253, 231, 37},
}

// shade returns the colour of t, held to the range 0 to 1.
func shade(t float64) color.RGBA {
	if math.IsNaN(t) {
		return color.RGBA{0xc8, 0xc8, 0xc8, 0xff}
	}
	t = min(max(t, 0), 1) * float64(len(viridis)-1)
	i := min(int(t), len(viridis)-2)
	mix := func(c int) uint8 { return uint8(viridis[i][c] + (t-float64(i))*(viridis[i+1][c]-viridis[i][c]) + 0.5) }
	return color.RGBA{mix(0), mix(1), mix(2), 0xff}
}
