package line

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const sigmaToFWHM = 2.3548200450309493

func square(x float64) float64 { return x * x }

// A shape draws one cluster total, in ADU.
type shape func(*rand.Rand) float64

func gaussian(mean, sigma float64) shape {
	return func(r *rand.Rand) float64 { return mean + sigma*r.NormFloat64() }
}

func flat(lo, hi float64) shape {
	return func(r *rand.Rand) float64 { return lo + (hi-lo)*r.Float64() }
}

func falling(threshold, length float64) shape {
	return func(r *rand.Rand) float64 { return threshold + length*r.ExpFloat64() }
}

// mix draws from other with that probability, and else from main.
func mix(main shape, share float64, other shape) shape {
	return func(r *rand.Rand) float64 {
		if r.Float64() < share {
			return other(r)
		}
		return main(r)
	}
}

// copper has Kβ, pile-up, and a plateau of photons that lost part of their charge.
func copper(r *rand.Rand) float64 {
	lines := mix(gaussian(1200, 135), 0.12, gaussian(1328, 135))
	plateau := gaussian(flat(300, 1200)(r), 135)
	return mix(mix(lines, 0.1, gaussian(2400, 150)), 0.15, plateau)(r)
}

// copperFWHM solves copper's density for its half maximum.
func copperFWHM() float64 {
	normal := func(x, mean float64) float64 {
		return math.Exp(-square((x-mean)/135)/2) / (135 * math.Sqrt(2*math.Pi))
	}
	density := make([]float64, 20000) // at every 0.1 ADU
	for i := range density {
		x := float64(i) / 10
		density[i] = 0.85 * 0.9 * (0.88*normal(x, 1200) + 0.12*normal(x, 1328))
		density[i] += 0.15 / 900 * (math.Erf((1200-x)/135/math.Sqrt2) - math.Erf((300-x)/135/math.Sqrt2)) / 2
	}
	half := slices.Max(density) / 2
	return float64(len(slices.DeleteFunc(density, func(d float64) bool { return d < half }))) / 10
}

func draw(s shape, n int, seed uint64) []float64 {
	r, totals := rand.New(rand.NewPCG(seed, 1)), make([]float64, n)
	for i := range totals {
		totals[i] = s(r)
	}
	return totals
}

func count(totals []float64, bins int, lo, hi float64) []uint64 {
	counts := make([]uint64, bins)
	for _, total := range totals {
		if total >= lo && total < hi {
			counts[int((total-lo)/(hi-lo)*float64(bins))]++
		}
	}
	return counts
}

func measure(t *testing.T, totals []float64, bins int, lo, hi float64) Line {
	t.Helper()
	l, ok := Main(count(totals, bins, lo, hi), lo, hi)
	if !ok {
		t.Fatalf("no line in %d totals", len(totals))
	}
	return l
}

func TestAccuracy(t *testing.T) {
	const seeds = 8
	line, truth := gaussian(1200, 135), Line{1200, 135 * sigmaToFWHM}
	for _, c := range []struct {
		name          string
		shape         shape
		photons, bins int
		lo, hi        float64
		want, errors  Line // the errors are the largest rms, relative
	}{
		{"Gaussian", line, 1e5, 2048, 0, 8192, truth, Line{0.004, 0.01}},
		{"copper", copper, 1.3e5, 2048, 0, 8192, Line{1207, copperFWHM()}, Line{0.004, 0.01}},
		{"keV", gaussian(17.44, 0.4), 1e5, 2048, 0, 40.96, Line{17.44, 0.4 * sigmaToFWHM}, Line{0.0003, 0.01}},
		{"few counts", line, 1000, 2048, 0, 8192, truth, Line{0.008, 0.07}},
		{"very few", mix(line, 0.05, flat(0, 8192)), 200, 2048, 0, 8192, truth, Line{0.015, 0.13}},
		{"fine bins", line, 1e4, 1 << 20, 0, 8192, truth, Line{0.007, 0.03}},
		{"coarse bins", line, 1e5, 64, 0, 8192, truth, Line{0.004, 0.015}},
		{"narrow", gaussian(3001, 6), 1e5, 2048, 0, 8192, Line{3001, 6 * sigmaToFWHM}, Line{0.0001, 0.012}},
		{"axis below 0", mix(line, 0.5, gaussian(0, 45)), 2e5, 500, -500, 2000, truth, Line{0.004, 0.01}},
		{"tight axis", line, 1e5, 100, 990, 1410, truth, Line{0.004, 0.02}},
		{"taller noise", mix(line, 0.5, gaussian(300, 60)), 2e5, 2048, 0, 8192, truth, Line{0.004, 0.01}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var position, fwhm float64
			for seed := range uint64(seeds) {
				l := measure(t, draw(c.shape, c.photons, seed), c.bins, c.lo, c.hi)
				position += square(l.Position/c.want.Position-1) / seeds
				fwhm += square(l.FWHM/c.want.FWHM-1) / seeds
			}
			position, fwhm = math.Sqrt(position), math.Sqrt(fwhm)
			if !(position <= c.errors.Position && fwhm <= c.errors.FWHM) {
				t.Errorf("the position is off by %.4f and the FWHM by %.4f, want at most %+v", position, fwhm, c.errors)
			}
		})
	}
}

// Without noise, what is left is the error of the method.
func TestSmoothingDoesNotWiden(t *testing.T) {
	for _, photons := range []float64{2e4, 1e6, 1e15} {
		counts := make([]uint64, 512)
		for i := range counts {
			share := (math.Erf((float64(i+1)-300.3)/9/math.Sqrt2) - math.Erf((float64(i)-300.3)/9/math.Sqrt2)) / 2
			counts[i] = uint64(math.Round(photons * share))
		}
		l, _ := Main(counts, 0, 512)
		if math.Abs(l.Position-300.3) > 0.01 || math.Abs(l.FWHM/(9*sigmaToFWHM)-1) > 0.003 {
			t.Errorf("%g photons: %+v, want 300.3 and %.3f", photons, l, 9*sigmaToFWHM)
		}
	}
}

// A gain calibration is judged by such a pair of widths.
func TestTheSamePhotonsCompareClosely(t *testing.T) {
	for seed := range uint64(5) {
		totals := draw(copper, 1e5, seed)
		before := measure(t, totals, 2048, 0, 8192)
		gain := gaussian(149.3, 0.5)
		for i, g := range draw(gain, len(totals), 100+seed) {
			totals[i] /= g
		}
		after := measure(t, totals, 2048, 0, 40.96)
		if ratio := after.FWHM * 149.3 / before.FWHM; math.Abs(ratio-1) > 0.004 {
			t.Errorf("seed %d: the widths differ by a factor of %.4f", seed, ratio)
		}
	}
}

// With enough counts the position is the peak that a gain calibration scales to the line's energy.
func TestPositionIsThePlainMeanShift(t *testing.T) {
	counts := count(draw(mix(copper, 0.4, gaussian(2600, 135)), 3e5, 1), 2048, 0, 8192)
	var want, best float64
	for i, n := range counts {
		if e := float64(4*i + 2); float64(n)*e > best {
			want, best = e, float64(n)*e
		}
	}
	for range 200 {
		var weights, moment float64
		for i, n := range counts {
			e := float64(4*i + 2)
			weight := float64(n) * max(1-square((e-want)/(0.06*want)), 0)
			weights += weight
			moment += weight * e
		}
		want = moment / weights
	}
	if l, _ := Main(counts, 0, 8192); math.Abs(l.Position-want) > 1e-4 || math.Abs(want-2600) > 10 {
		t.Errorf("the position is %v, want %v", l.Position, want)
	}
}

// Stored clusters have whole totals, so bins finer than 1 ADU make a comb.
func TestWholeTotalsInFineBins(t *testing.T) {
	for _, top := range []float64{1e3, 1e6, 1e8} {
		for _, bins := range []int{5000, 1 << 14, 1 << 20} {
			counts := make([]uint64, bins)
			for adu := range 2400 {
				counts[adu*bins/8192] += uint64(top * math.Exp(-square(float64(adu-1200)/135)/2))
			}
			l, _ := Main(counts, 0, 8192)
			if math.Abs(l.Position-1200) > 2 || math.Abs(l.FWHM/(135*sigmaToFWHM)-1) > 0.01 {
				t.Errorf("a top of %g in %d bins: %+v", top, bins, l)
			}
		}
	}
}

func TestALineInOneBin(t *testing.T) {
	counts := make([]uint64, 2048)
	counts[300] = math.MaxUint64
	if l, ok := Main(counts, 0, 8192); !ok || l != (Line{1202, 4}) {
		t.Errorf("%+v, %v; want the middle and the width of the bin", l, ok)
	}
}

func TestNoLine(t *testing.T) {
	for name, c := range map[string]struct {
		shape   shape
		photons []int
	}{
		"too few counts":    {copper, []int{0, 1, 5, 30}},
		"flat":              {flat(0, 8192), []int{100, 300, 1000, 1e5}},
		"falling":           {falling(0, 500), []int{100, 1000, 1e5}},
		"above a threshold": {falling(400, 300), []int{1e4, 1e5}},
		"at the upper end":  {gaussian(8100, 135), []int{1000, 1e5}},
		"at the lower end":  {gaussian(60, 135), []int{1000, 1e5}},
	} {
		for _, photons := range c.photons {
			for seed := range uint64(10) {
				if l, ok := Main(count(draw(c.shape, photons, seed), 2048, 0, 8192), 0, 8192); ok {
					t.Errorf("%s, %d photons, seed %d: found %+v", name, photons, seed, l)
				}
			}
		}
	}
	counts := count(draw(copper, 1e4, 1), 2048, 0, 8192)
	for _, axis := range [][2]float64{{0, 0}, {1, 0}, {-8192, 0}, {0, math.Inf(1)}, {math.NaN(), 1}} {
		if l, ok := Main(counts, axis[0], axis[1]); ok {
			t.Errorf("found %+v on the axis %v", l, axis)
		}
	}
	if _, ok := Main(nil, 0, 1); ok {
		t.Error("found a line in no bins")
	}
}

func TestAnyLineLiesOnItsAxis(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bin := rapid.OneOf(rapid.Just[uint64](0), rapid.Uint64Max(300), rapid.Uint64())
		counts := rapid.SliceOfN(bin, 0, 200).Draw(t, "counts")
		lo := rapid.Float64Range(-1e3, 1e9).Draw(t, "lo")
		hi := lo + rapid.Float64Range(0, 1e9).Draw(t, "span")
		l, ok := Main(counts, lo, hi)
		if ok && !(l.Position >= lo && l.Position <= hi && l.FWHM > 0 && l.FWHM <= hi-lo) {
			t.Fatalf("%+v on the axis %v:%v", l, lo, hi)
		}
	})
}

func BenchmarkMain(b *testing.B) {
	for name, bins := range map[string]int{"default": 2048, "finest": 1 << 20} {
		counts := count(draw(copper, 1e6, 1), bins, 0, 8192)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				Main(counts, 0, 8192)
			}
		})
	}
}
