package track

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestRounding(t *testing.T) {
	for mean, want := range map[float64][2]int32{
		0: {0, 0}, 0.5: {128, 1}, 2.5: {640, 3}, 2.499: {640, 2}, 1.0 / 512: {1, 0}, 65535: {65535 * 256, 65535},
	} {
		if got := [2]int32{Level(mean), Base(mean)}; got != want {
			t.Errorf("mean %v: level and base %v, want %v", mean, got, want)
		}
	}
}

func TestCuts(t *testing.T) {
	const most = math.MaxInt32
	for _, c := range []struct {
		variance, nSigma float64
		size             int
		t, u             int32
	}{{0, 5, 3, 0, 0}, {4, 5, 3, 2560, 7680}, {2, 1, 9, 362, 3258}, {1, 1 << 22, 3, 1 << 30, most}, {4, math.MaxFloat64, 3, most, most}} {
		if gotT, gotU := Cuts(c.variance, c.nSigma, c.size); gotT != c.t || gotU != c.u {
			t.Errorf("%+v: got %d and %d", c, gotT, gotU)
		}
	}
}

// Folding k samples replaces k/N of the first and the second moment by theirs.
func TestFoldMovesTheMoments(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		window := 2 + rng.IntN(2000)
		k := rng.IntN(min(window, 64) + 1)
		mean, variance := 500+5000*rng.Float64(), 3000*rng.Float64()
		kept := 1 - float64(k)/float64(window)
		first, second := kept*mean, kept*(variance+mean*mean)
		var s1, s2 int64
		for range k {
			x := math.Round(mean + 50*rng.NormFloat64())
			first, second = first+x/float64(window), second+x*x/float64(window)
			d := int64(x) - int64(Base(mean))
			s1, s2 = s1+d, s2+d*d
		}
		m, v := Fold(mean, variance, int32(k), int32(s1), s2, window)
		if math.Abs(m-first) > 1e-9 || math.Abs(v-(second-first*first)) > 1e-5 || FoldMean(mean, int32(k), int32(s1), window) != m {
			t.Fatalf("mean %v and variance %v, want %v and %v", m, v, first, second-first*first)
		}
	}
}

func TestVarianceNeverTurnsNegative(t *testing.T) {
	for i := range 1000 {
		// A whole window of equal samples has no variance, and rounding falls on either side of that.
		if _, v := Fold(100+float64(i)/2001, 7.3, 3, 3*11, 3*11*11, 3); v < 0 || v > 1e-9 {
			t.Fatalf("variance %v", v)
		}
	}
}

func TestLimits(t *testing.T) {
	for window, want := range map[int]int{2: 1, 15: 1, 16: 2, 511: 63, 1000: 64} {
		if got := DefaultEpoch(window); got != want {
			t.Errorf("window %d: epoch %d, want %d", window, got, want)
		}
	}
	for i, err := range []error{CheckShape(1, 32767), CheckEpoch(0, 2), CheckEpoch(2, 2), CheckEpoch(1024, 40000), CheckNSigma(1e-9)} {
		if err != nil {
			t.Errorf("good case %d: %v", i, err)
		}
	}
	for i, err := range []error{
		CheckShape(0, 1), CheckShape(1, 32768), CheckEpoch(-1, 2), CheckEpoch(3, 2), CheckEpoch(1025, 40000),
		CheckNSigma(0), CheckNSigma(math.NaN()), CheckNSigma(math.Inf(1)),
	} {
		if err == nil {
			t.Errorf("bad case %d is accepted", i)
		}
	}
}
