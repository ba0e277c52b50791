package histogram_test

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/pedestal"
)

func codes(s histogram.Stats) (codes []string) {
	for _, w := range s.Warnings {
		codes = append(codes, w.Code)
	}
	return codes
}

func TestKernelStats(t *testing.T) {
	const n, rows, cols, pixels, noise = 300, 30, 40, 30 * 40, 10
	mask := make([]uint8, pixels)
	mask[300] = 1
	ped := must(pedestal.FromArrays(slices.Repeat([]float64{1000}, pixels), slices.Repeat([]float64{noise * noise}, pixels), rows, cols, 1000, pedestal.Options{}))
	drift := func(f, _ int, v float64) float64 { return v + float64(f)/10 }
	pad := func(end int) func(int, int, float64) float64 {
		return func(f, p int, v float64) float64 {
			if f%100 == 99 && p >= 100 && p < end && p != 300 {
				return 0xFFFF - 1000
			}
			return v
		}
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for name, c := range map[string]struct {
			change          func(frame, pixel int, v float64) float64
			opt             histogram.Options
			codes           []string
			padded, misfits int
		}{
			"clean":         {func(_, _ int, v float64) float64 { return v }, histogram.Options{Pedestal: ped}, nil, 0, 0},
			"other darks":   {func(_, _ int, v float64) float64 { return v - 300 }, histogram.Options{Pedestal: ped}, []string{"dark_mismatch"}, 0, n},
			"step":          {func(f, _ int, v float64) float64 { return v + 300*float64(min(f/128, 1)) }, histogram.Options{Pedestal: ped}, []string{"lost_lock"}, 0, n - 128},
			"noise":         {func(_, _ int, v float64) float64 { return v / 2 }, histogram.Options{Pedestal: ped}, []string{"noise_mismatch"}, 0, 0},
			"common mode":   {func(f, _ int, v float64) float64 { return v + float64(f%2*8-4) }, histogram.Options{Pedestal: ped}, []string{"common_mode"}, 0, 0},
			"tracked drift": {drift, histogram.Options{Pedestal: ped, PedestalWindow: 40}, nil, 0, 0},
			"fixed drift":   {drift, histogram.Options{Pedestal: ped, Epoch: histogram.NoTracking}, []string{"lost_lock"}, 0, n - 128},
			"padded":        {pad(613), histogram.Options{Pedestal: ped}, []string{"padded_frames"}, 3, 0},
			"padded raw":    {pad(613), histogram.Options{}, []string{"padded_frames"}, 3, 0},
			"short run":     {pad(612), histogram.Options{}, nil, 0, 0},
		} {
			r, data := rand.New(rand.NewPCG(1, 2)), make([]uint16, n*pixels)
			for i := range data {
				data[i] = uint16(math.Round(1000 + c.change(i/pixels, i%pixels, noise*r.NormFloat64())))
			}
			fill := func(dev *device.Device, batch int) *histogram.Histogram {
				c.opt.Bins, c.opt.Range, c.opt.Mask, c.opt.Batch = 4, [2]float64{-50, 50}, mask, batch
				h := open(t, dev, rows, cols, c.opt)
				for part := range slices.Chunk(data, batch*pixels) {
					ok(t, h.Fill(must(frame.Of(part, len(part)/pixels, rows, cols))))
				}
				return h
			}
			h := fill(dev, 7)
			got, want := must(h.Stats()), must(fill(device.CPU(), n).Stats())
			if !reflect.DeepEqual(got, want) || !slices.Equal(codes(got), c.codes) || got.Frames != n || got.PaddedFrames != c.padded || got.MisfitFrames != c.misfits {
				t.Errorf("%s: got %+v, and in one batch on the CPU %+v", name, got, want)
			}
			sum := open(t, dev, rows, cols, c.opt)
			ok(t, sum.Merge(h))
			if got := codes(must(sum.Stats())); !slices.Equal(got, c.codes) {
				t.Errorf("%s: merged, got %v", name, got)
			}
			for _, h := range []*histogram.Histogram{h, sum} {
				ok(t, h.Reset())
				if s := must(h.Stats()); s.Frames != 0 || len(s.Warnings) != 0 {
					t.Errorf("%s: after Reset, got %+v", name, s)
				}
			}
		}
	})
}
