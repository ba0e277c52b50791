package cluster_test

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/pedestal"
)

func simulated(side, frames int, occupancy float64) scene {
	set := detector.DefaultSimulation()
	set.Rows, set.Cols, set.Occupancy, set.Drift = side, side, occupancy, 0
	sim := must(detector.NewSimulator(set))
	s := scene{side, side, make([]uint16, 1000*side*side), make([]uint16, frames*side*side)}
	must(0, sim.Dark(s.dark, 0))
	must(0, sim.Data(s.data, 0))
	return s
}

func codes(s cluster.Stats) (all []string) {
	for _, w := range s.Warnings {
		all = append(all, w.Code)
	}
	return all
}

func TestCleanDataGivesNoWarning(t *testing.T) {
	for _, c := range []struct {
		side, frames int
		occupancy    float64
	}{{32, 20000, 0.0156}, {64, 1, 0.0156}, {64, 40, 0.0156}, {64, 500, 0.0015}, {4, 3000, 0.0156}, {32, 2000, 0.03}} {
		s := simulated(c.side, c.frames, c.occupancy)
		for _, opt := range []cluster.Options{{}, {Size: 9}, {Epoch: cluster.NoTracking}, {NSigma: 3}} {
			if got := s.run(t, device.CPU(), opt).Stats; len(got.Warnings) > 0 {
				t.Errorf("%+v, size %d, epoch %d: %v", c, opt.Size, opt.Epoch, got.Warnings)
			}
		}
	}
}

var cleanScene = sync.OnceValue(func() scene { return simulated(48, 2200, 0.0156) })

// shifted returns the clean scene with something added to its data. Its noise is 45 ADU.
func shifted(by func(frame, pixel int) float64) scene {
	s := cleanScene()
	s.data = slices.Clone(s.data)
	for i := range s.data {
		s.data[i] = uint16(math.Round(float64(s.data[i]) + by(i/s.pixels(), i%s.pixels())))
	}
	return s
}

func when(cond bool, adu float64) float64 {
	if cond {
		return adu
	}
	return 0
}

func TestWarnings(t *testing.T) {
	for i, c := range []struct {
		want string
		opt  cluster.Options
		by   func(frame, pixel int) float64
	}{
		{"dark_mismatch", cluster.Options{}, func(_, _ int) float64 { return 35 }},
		{"dark_mismatch", cluster.Options{}, func(_, _ int) float64 { return -35 }},
		{"dark_mismatch", cluster.Options{}, func(_, _ int) float64 { return 2000 }},
		{"dark_mismatch", cluster.Options{}, func(_, p int) float64 { return 200 * math.Sin(float64(p)) }},
		{"lost_lock", cluster.Options{}, func(f, _ int) float64 { return when(f > 1000, 150) }},
		{"lost_lock", cluster.Options{}, func(f, _ int) float64 { return when(f > 1000, -400) }},
		{"lost_lock", cluster.Options{Epoch: cluster.NoTracking}, func(f, _ int) float64 { return float64(f) / 20 }},
		{"large_drift", cluster.Options{PedestalWindow: 100}, func(f, _ int) float64 { return float64(f) / 8 }},
		{"few_quiet_samples", cluster.Options{Size: 9, NSigma: 1.5}, func(_, _ int) float64 { return 0 }},
		{"common_mode", cluster.Options{}, func(f, _ int) float64 { return 17 * math.Sin(float64(f)) }},
		{"", cluster.Options{}, func(f, _ int) float64 { return 4 * math.Sin(float64(f)) }},
		{"always_firing_pixels", cluster.Options{}, func(_, p int) float64 { return when(p == 500, 2000) }},
		{"always_firing_pixels", cluster.Options{}, func(f, p int) float64 { return when(p == 500 && f > 1500, 1000) }},
		{"never_quiet_pixels", cluster.Options{}, func(f, p int) float64 { return when(p < 400 && f > 1500, 300) }},
		{"never_quiet_pixels", cluster.Options{Epoch: cluster.NoTracking}, func(f, p int) float64 { return when(p == 9 && f > 1500, -1000) }},
		{"noise_mismatch", cluster.Options{}, func(f, p int) float64 { return 80 * math.Sin(float64(f*p)) }},
		{"never_quiet_pixels", cluster.Options{}, func(_, p int) float64 { return when(p == 500, -2000) }},
	} {
		t.Run(fmt.Sprint(i, c.want), func(t *testing.T) {
			got := shifted(c.by).run(t, device.CPU(), c.opt).Stats
			if !slices.Contains(codes(got), c.want) && (c.want != "" || len(got.Warnings) > 0) {
				t.Errorf("got %v from %.2f quiet, offset %.1f, common mode %.1f", got.Warnings, got.QuietShare, got.Offset, got.CommonMode)
			}
		})
	}
}

func TestDarksNoisierThanTheData(t *testing.T) {
	s := cleanScene()
	f := s.finder(t, device.CPU(), cluster.Options{})
	mean, variance := must(f.Pedestal().Mean()), must(f.Pedestal().Variance())
	for i := range variance {
		variance[i] *= 4
	}
	ok(t, f.SetPedestal(must(pedestal.FromArrays(mean, variance, s.rows, s.cols, 1000, pedestal.Options{}))))
	must(f.Find(t.Context(), s.stack()))
	if got := codes(must(f.Stats())); !slices.Equal(got, []string{"noise_mismatch"}) {
		t.Errorf("got %v", got)
	}
}

func TestForcedGainDarksAreLeftOut(t *testing.T) {
	s := cleanScene()
	want := s.run(t, device.CPU(), cluster.Options{GainBits: true})
	s.dark = append(slices.Repeat([]uint16{0x4000 | 15000}, s.pixels()), s.dark...)
	got := s.run(t, device.CPU(), cluster.Options{GainBits: true})
	if !slices.Equal(codes(got.Stats), []string{"forced_gain_darks"}) || !slices.Equal(got.HitMap, want.HitMap) {
		t.Errorf("got %v, or other clusters", got.Stats.Warnings)
	}
}

func TestMaskOfBadPixelsCuresTheWarnings(t *testing.T) {
	s := shifted(func(_, p int) float64 { return when(p == 500, 2000) + when(p == 900, -2000) })
	want := make([]uint8, s.pixels())
	want[500], want[900] = pedestal.AlwaysFiring, pedestal.NeverQuiet
	if got := s.run(t, device.CPU(), cluster.Options{}).Stats.BadPixels; !slices.Equal(got, want) {
		t.Fatalf("bad pixels differ at %d", firstDifference(got, want))
	}
	if got := s.run(t, device.CPU(), cluster.Options{Mask: want}).Stats; len(got.Warnings) > 0 {
		t.Errorf("with the mask: %v", got.Warnings)
	}
}
