package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

// unsettle gives a scene's data a common mode by row and by frame, steps that reach both ends of the range, and
// pixels that jump.
func (s scene) unsettle(r *rand.Rand) {
	jumps := map[int]int{}
	for f := range s.frames() {
		if r.IntN(4) == 0 {
			jumps[r.IntN(s.pixels())] = pick(r, 90, -200, 1100)
		}
		shift := r.IntN(9)
		if r.IntN(25) == 0 {
			shift = pick(r, 300, -4100, 13000, 40000, 70000)
		}
		for y := range s.rows {
			own := shift + r.IntN(5)
			for x := range s.cols {
				word := s.at(f, x, y)
				*word = uint16(min(max(int(*word)+own+jumps[y*s.cols+x], 0), 65535))
			}
		}
	}
}

func TestKernelCuresEqualTheReference(t *testing.T) {
	cases := 60
	if testing.Short() {
		cases = 12
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		relocks, blind := 0, 0
		for seed := range cases {
			r := rand.New(rand.NewPCG(uint64(seed), 3))
			rows, cols := pick(r, 4, 5, 16, 31, 61), pick(r, 4, 7, 20, 33, 64, 91)
			s := roughScene(uint64(seed), rows, cols, 1+r.IntN(min(300, 200000/(rows*cols))))
			s.unsettle(r)
			opt := cluster.Options{
				Size: sizes[seed%4], DType: dtypes[seed/4%4], Epoch: pick(r, 0, 16, 20, 50), Spectrum: true,
				TrackNoise: r.IntN(4) == 0, GainBits: r.IntN(3) == 0, Negative: r.IntN(3) == 0, Relock: r.IntN(3) > 0, LitDarks: r.IntN(4) == 0,
				CommonMode: pick(r, [2]int{}, [2]int{999, 999}, [2]int{1, cols}, [2]int{rows, 1}, [2]int{4, 4}, [2]int{30, 25}, [2]int{7, 40}),
				Threads:    pick(r, 1, 2, 5), Streams: pick(r, 1, 2, 4), InFlight: pick(r, 1, 2, 4), Batch: pick(r, 0, 1, 5, 64),
			}
			if block := opt.CommonMode; min(block[0], rows)*min(block[1], cols) < 16 {
				opt.CommonMode = [2]int{}
			}
			if !opt.Relock {
				opt.Epoch = pick(r, opt.Epoch, 1, 3, cluster.NoTracking)
			}
			if r.IntN(2) == 0 {
				opt.Mask = randomMask(r, s.pixels())
			}
			t.Run(fmt.Sprintf("%d_%dx%d", seed, rows, cols), func(t *testing.T) {
				want := s.want(t, opt)
				same(t, s.run(t, dev, opt, r.IntN(10), 0, r.IntN(70)), want)
				relocks += want.Stats.Relocks
				blind += want.Stats.BlindBlocks
			})
		}
		if relocks == 0 || blind == 0 {
			t.Errorf("the cases have %d relocks and %d blind blocks, and must have both", relocks, blind)
		}
	})
}

func TestCuresOfDetectorShapesEqualTheReference(t *testing.T) {
	for _, c := range []struct {
		rows, cols, frames int
		block              [2]int
	}{
		{400, 400, 18, [2]int{200, 25}}, {512, 1024, 5, [2]int{256, 64}}, {3, 9001, 17, [2]int{1, 9001}},
		{2500, 6, 17, [2]int{2500, 1}}, {12, 12, 2100, [2]int{12, 12}},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := roughScene(7, c.rows, c.cols, c.frames)
			s.unsettle(rand.New(rand.NewPCG(7, 4)))
			opt := cluster.Options{CommonMode: c.block, Relock: true, Epoch: 16, Spectrum: true}
			if c.frames > 1000 { // more frames in one call than the GPU's scratch memory serves at once
				opt.Epoch, opt.Batch = 500, c.frames
			}
			want := s.want(t, opt)
			gputest.Each(t, func(t *testing.T, dev *device.Device) { same(t, s.run(t, dev, opt), want) })
		})
	}
}

func BenchmarkCures(b *testing.B) {
	s := simulated(400, 256, 0.0156)
	for name, opt := range map[string]cluster.Options{
		"none": {}, "adc": {CommonMode: [2]int{200, 25}, Relock: true}, "rows": {CommonMode: [2]int{1, 400}}, "negative": {Negative: true},
	} {
		b.Run(name, func(b *testing.B) {
			opt.Threads = 1
			f := s.finder(b, device.CPU(), opt)
			for b.Loop() {
				for _, err := range f.Views(b.Context(), s.stack()) {
					ok(b, err)
				}
			}
			b.ReportMetric(float64(b.N*s.frames())/b.Elapsed().Seconds(), "frames/s")
		})
	}
}
