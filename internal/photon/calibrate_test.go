package photon

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/photonflow/photonflow/device"
)

func TestPeakFindsTheStrongestLine(t *testing.T) {
	counts := make([]uint64, 2048)
	for bin := range counts {
		line := func(at, height float64) float64 {
			z := (4*float64(bin) + 2 - at) / 40
			return height * math.Exp(-z*z/2)
		}
		counts[bin] = uint64(line(100, 5e6) + line(1201, 1e6) + line(2402, 1e5)) // noise, the line and its pile-up
	}
	for _, axis := range [][3]float64{{0, 8192, 1201}, {0, 8192.0 / 150, 1201.0 / 150}, {-40, 8152, 1161}} {
		if peak, found := Peak(counts, axis[0], axis[1]); !found || math.Abs(peak/axis[2]-1) > 1e-4 {
			t.Errorf("over %v:%v the peak is %v, %v, want %v", axis[0], axis[1], peak, found, axis[2])
		}
	}
	if peak, found := Peak([]uint64{0, 3, 0, 0}, 0, 8); !found || peak != 3 {
		t.Errorf("one bin gives %v, %v", peak, found)
	}
	for _, counts := range [][]uint64{nil, {0, 0}, {7, 0}} {
		if peak, found := Peak(counts, -1, 1); found {
			t.Errorf("%v has a peak at %v", counts, peak)
		}
	}
}

// loneMoments has pixels that keep all their charge.
func loneMoments(rows, cols int, totals ...int64) *Moments {
	m := &Moments{Rows: rows, Cols: cols}
	for _, total := range totals {
		m.Pixels = append(m.Pixels, PixelMoments{LeastPhotons, [3][3]int64{1: {1: total * LeastPhotons * momentScale}}})
	}
	return m
}

func TestEqualiseComparesPixelsThatLackTheSameNeighbours(t *testing.T) {
	m := loneMoments(1, 7, 100, 200, 600, 400, 50, -50, 50)
	m.Pixels[4].N--
	next, live := m.Equalise([]float64{1, 1, 1, 1, 3, 4, 0})
	equal(t, "factors", next, []float64{2.5, 2, 400.0 / 600, 0.625, 3, 4, 0})
	equal(t, "live", live, []bool{true, true, true, true, false, false, false})
	equal(t, "photons", m.Photons(), []int64{30, 30, 30, 30, 29, 30, 30})
}

func TestEqualiseKeepsFactorsFiniteAndPositive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := seeded(rapid.Uint64().Draw(t, "seed"))
		m := loneMoments(4, 5, make([]int64, 20)...)
		factor := make([]float64, len(m.Pixels))
		for i := range factor {
			factor[i] = oneOf(r, 1, 1, 1, 1, 1, 1, 0.5, 0, 1e-300, 1e300, math.Inf(1), math.NaN())
			for cell := range 9 {
				m.Pixels[i].S[cell/3][cell%3] = oneOf[int64](r, 0, 1, 1e5, 1e6, 1e6, -1e6, 1e8, math.MaxInt64)
			}
		}
		next, live := m.Equalise(factor)
		for i := range next {
			if live[i] && !(next[i] > 0 && finite(next[i])) {
				t.Fatalf("live pixel %d went from %v to %v", i, factor[i], next[i])
			}
			if !live[i] && math.Float64bits(next[i]) != math.Float64bits(factor[i]) {
				t.Fatalf("pixel %d is not live, and went from %v to %v", i, factor[i], next[i])
			}
		}
	})
}

func TestCalibrationFindsTheGains(t *testing.T) {
	const side, photons = 12, 500
	r, s := seeded(1), &scene{format: usual}
	gains := randomFactors(r, side*side)
	for i := range side * side * photons {
		x, y := i%side, i/side%side
		values := cloud(r, 3, r.Float64()-0.5, r.Float64()-0.5, 19)
		for k := range values {
			values[k] *= float64(gains[min(max(y+k/3-1, 0), side-1)*side+min(max(x+k%3-1, 0), side-1)])
		}
		s.add(x, y, values...)
	}
	factor := slices.Repeat([]float64{1}, side*side)
	for range 2 {
		opt := Options{Rows: side, Cols: side, Format: usual, Windows: [][2]float32{{900, 1500}}, Moments: true}
		for _, f := range factor {
			opt.Factor = append(opt.Factor, float32(f))
		}
		e := form{dev: device.CPU()}.open(t, opt)
		photonsOf(t, e, s)
		factor, _ = must(e.Moments()).Equalise(factor)
	}
	var n, sum, squares float64
	for i, f := range factor {
		if x, y := i%side, i/side; min(x, y) >= 2 && max(x, y) < side-2 {
			corrected := f * float64(gains[i])
			n, sum, squares = n+1, sum+corrected, squares+corrected*corrected
		}
	}
	if spread := math.Sqrt(squares*n/(sum*sum) - 1); spread > 0.008 {
		t.Errorf("a spread of 4 %% became %.2f %%", 100*spread)
	}
}
