package pedestal_test

import (
	"math"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/pedestal"
)

func codes(p *pedestal.Pedestal) (codes []string) {
	for _, w := range p.Stats().Warnings {
		codes = append(codes, w.Code)
	}
	return codes
}

func TestCleanDarksRaiseNoAlarm(t *testing.T) {
	for _, shape := range [][2]int{{1, 1}, {1, 2}, {3, 3}, {4, 5}, {9, 7}, {100, 100}} {
		for _, frames := range []int{2, 3, 10, 99, 100, 500} {
			var want []string
			if frames < 100 {
				want = []string{"few_darks"}
			}
			for seed := range max(1, min(30, 2000/(shape[0]*shape[1]))) {
				r := run{rows: shape[0], cols: shape[1], frames: frames, seed: uint64(seed)}
				if frames < 10 && shape[0] < 4 { // the median of a few such noises says nothing
					continue
				}
				data := r.data()
				for _, window := range []int{0, 2, 20} {
					if got := codes(r.train(t, data, pedestal.Options{Window: window})); !slices.Equal(got, want) {
						t.Errorf("%+v, window %d: warnings %v", r, window, got)
					}
				}
			}
		}
	}
}

func TestPhotonsInTheDarks(t *testing.T) {
	for _, r := range []run{
		{rows: 30, cols: 30, frames: 1000, occupancy: 1e-4},
		{rows: 80, cols: 80, frames: 100, occupancy: 1e-4},
		{rows: 10, cols: 10, frames: 1500, occupancy: 2e-3},
		{rows: 10, cols: 10, frames: 1000, occupancy: 0.05},
		{rows: 50, cols: 50, frames: 10, occupancy: 0.02},
	} {
		if got := codes(r.train(t, r.data(), pedestal.Options{})); !slices.Contains(got, "photons_in_darks") || slices.Contains(got, "common_mode") {
			t.Errorf("%+v: warnings %v", r, got)
		}
	}
}

func TestCommonMode(t *testing.T) {
	for size, want := range map[float64][]string{4: nil, 6: {"common_mode"}, 11: {"common_mode"}, 200: {"common_mode"}} {
		r := run{rows: 30, cols: 30, frames: 1000, commonMode: size}
		p := r.train(t, r.data(), pedestal.Options{})
		same(t, want, codes(p))
		if got := p.Stats().CommonMode; math.Abs(got/size-1) > 0.1 {
			t.Errorf("a common mode of %v is measured as %v", size, got)
		}
	}
}

func TestBadPixels(t *testing.T) {
	r := run{rows: 5, cols: 5, frames: 200}
	data := r.data()
	for f := range r.frames {
		data[25*f+3], data[25*f+4], data[25*f+9] = 0, uint16(900+f%2), uint16(f%2*9000)
	}
	want := make([]uint8, 25)
	want[3], want[4], want[9] = pedestal.Dead, pedestal.Dead, pedestal.Noisy
	p := r.train(t, data, pedestal.Options{})
	same(t, want, p.BadPixels())
	same(t, []string{"dead_pixels", "noisy_pixels"}, codes(p))
	if s := p.Stats(); s.DeadPixels != 2 || s.NoisyPixels != 1 || math.Abs(s.MedianNoise-45) > 4 {
		t.Errorf("%+v", s)
	}

	masked := r.train(t, data, pedestal.Options{Mask: want})
	same(t, []any{make([]uint8, 25), []string(nil), moments(p)}, []any{masked.BadPixels(), codes(masked), moments(masked)})
	same(t, []string(nil), codes(r.train(t, data, pedestal.Options{Mask: slices.Repeat([]uint8{1}, 25)})))
}
