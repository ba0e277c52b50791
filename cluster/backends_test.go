package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/raw"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomMask(r *rand.Rand, pixels int) []uint8 {
	mask, share := make([]uint8, pixels), pick(r, 2, 30)
	for i := 1; i < pixels; i++ {
		if r.IntN(share) == 0 {
			mask[i] = uint8(1 + r.IntN(255))
		}
	}
	return mask
}

func TestKernelsEqualTheReference(t *testing.T) {
	cases := 96
	if testing.Short() {
		cases = 16
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for seed := range cases {
			r := rand.New(rand.NewPCG(uint64(seed), 2))
			rows, cols := pick(r, 1, 2, 3, 4, 5, 9, 16, 23), pick(r, 1, 2, 3, 4, 7, 8, 20, 33, 116, 120, 124)
			s := roughScene(uint64(seed), rows, cols, 1+r.IntN(min(150, 60000/(rows*cols))))
			opt := cluster.Options{
				Size: sizes[seed%4], DType: dtypes[seed/4%4], NSigma: pick(r, 0, 0, 3, 0.5, 1e9),
				PedestalWindow: pick(r, 0, 64), Epoch: pick(r, 0, 1, 2, 7, 64, cluster.NoTracking),
				TrackNoise: r.IntN(3) == 0, GainBits: r.IntN(2) == 0,
				Spectrum: true, SpectrumBins: pick(r, 0, 1, 5000), SpectrumRange: pick(r, [2]float64{}, [2]float64{100.1, 977}),
				Threads: pick(r, 1, 2, 5), Streams: pick(r, 1, 2, 3, 4, 8), InFlight: pick(r, 1, 2, 4), Batch: pick(r, 0, 1, 5, 64),
				Timing: r.IntN(4) == 0,
			}
			if r.IntN(2) == 0 {
				opt.Mask = randomMask(r, s.pixels())
			}
			t.Run(fmt.Sprintf("%d_%dx%d", seed, rows, cols), func(t *testing.T) {
				same(t, s.run(t, dev, opt, r.IntN(10), 0, r.IntN(70)), s.want(t, opt))
			})
		}
	})
}

func TestDetectorShapesEqualTheReference(t *testing.T) {
	for _, c := range []struct{ rows, cols, frames, size int }{
		{400, 400, 5, 3}, {400, 400, 3, 9}, {1536, 1024, 2, 3}, {3, 32767, 3, 5}, {32767, 4, 3, 7}, {401, 399, 3, 3},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := roughScene(7, c.rows, c.cols, c.frames)
			opt := cluster.Options{Size: c.size, Epoch: 2, Spectrum: true, GainBits: true}
			want := s.want(t, opt)
			gputest.Each(t, func(t *testing.T, dev *device.Device) { same(t, s.run(t, dev, opt), want) })
		})
	}
}

// The longest epoch, with every sample quiet and as large as can be, fills the packed sums.
func TestKernelLongestEpoch(t *testing.T) {
	s := flatScene(5, 8, 2100)
	for i := range s.data {
		s.data[i] = 65535 - uint16(i%3)
	}
	for _, opt := range []cluster.Options{{Epoch: 1024}, {Epoch: 1024, TrackNoise: true}, {Epoch: cluster.NoTracking}} {
		opt.PedestalWindow, opt.NSigma = 2000, 1e300
		want := s.want(t, opt)
		gputest.Each(t, func(t *testing.T, dev *device.Device) { same(t, s.run(t, dev, opt, 3), want) })
	}
}

// One batch has many epochs and several laps. The pixel that goes bad shows which laps were kept.
func TestKernelLongBatch(t *testing.T) {
	s := roughScene(11, 9, 44, 1600)
	for f := 1000; f < s.frames(); f++ {
		*s.at(f, 2, 1) = 0
	}
	for _, opt := range []cluster.Options{{Epoch: 64}, {Epoch: 48, Size: 9, TrackNoise: true}} {
		opt.Batch = s.frames()
		want := s.want(t, opt)
		gputest.Each(t, func(t *testing.T, dev *device.Device) { same(t, s.run(t, dev, opt, 5), want) })
	}
}

// With short epochs and a short window, a block that did not wait for its neighbours would see other levels.
// The finders run at once, so each has only a part of the GPU.
func TestBlocksWaitForTheirNeighbours(t *testing.T) {
	dev := gputest.Open(t)
	for i, c := range []struct{ rows, cols, size, epoch int }{
		{400, 400, 3, 4}, {400, 400, 9, 1}, {40, 1024, 5, 1}, {600, 50, 7, 3},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			s := roughScene(uint64(i), c.rows, c.cols, 60)
			opt := cluster.Options{Size: c.size, Epoch: c.epoch, PedestalWindow: 24, Batch: s.frames()}
			want := s.run(t, device.CPU(), opt)
			for range 5 {
				same(t, s.run(t, dev, opt), want)
			}
		})
	}
}

func TestKernelNoticesAPixelThatGoesBad(t *testing.T) {
	s := flatScene(4, 8, 1700)
	for f := 1000; f < s.frames(); f++ {
		*s.at(f, 2, 1) = 0
	}
	eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
		opt.Epoch = 7
		if got := s.run(t, dev, opt, 500, 30).Stats; got.NeverQuietPixels != 1 || got.BadPixels[10] == 0 {
			t.Errorf("%d pixels are never quiet: %v", got.NeverQuietPixels, got.BadPixels)
		}
	})
}

func TestKernelPaddedFrames(t *testing.T) {
	s := flatScene(40, 60, 5)
	pad := func(frame, from, n int) { copy(s.data[frame*s.pixels()+from:], slices.Repeat([]uint16{0xFFFF}, n)) }
	pad(0, 3, 511)
	pad(1, 3, 512)
	pad(2, s.pixels()-512, 512)
	pad(3, 1000, 512) // one of these is masked
	pad(4, 1000, 513)
	eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
		opt.Mask, opt.GainBits = make([]uint8, s.pixels()), true
		opt.Mask[1200] = 1
		if got := s.run(t, dev, opt).Stats; got.PaddedFrames != 3 || got.SwitchedPixels != 511+512+512+511+512 {
			t.Errorf("%d padded frames and %d switched pixels", got.PaddedFrames, got.SwitchedPixels)
		}
	})
}

func TestChangesWhileRunning(t *testing.T) {
	s := roughScene(3, 12, 40, 90)
	play := func(t *testing.T, dev *device.Device, opt cluster.Options) outcome {
		opt.Epoch, opt.Spectrum = 16, true
		f := s.finder(t, dev, opt)
		var found []cluster.Clusters
		search := func(from, to int) {
			found = append(found, must(f.Find(t.Context(), must(s.stack().Slice(from, to))))...)
		}
		search(0, 21)
		ok(t, f.SetNSigma(3))
		search(21, 40)
		ok(t, f.Train(t.Context(), must(frame.StackOf(s.dark, s.rows, s.cols, 0))))
		search(40, 61)
		ok(t, f.ResetSums())
		search(61, 90)
		return outcomeOf(f, found)
	}
	want := play(t, device.CPU(), cluster.Options{Reference: true})
	if want.Stats.Frames != 29 {
		t.Errorf("%d frames since the reset, want 29", want.Stats.Frames)
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) { same(t, play(t, dev, cluster.Options{}), want) })
}

func TestKernelInputMayLieAnywhere(t *testing.T) {
	s := roughScene(5, 10, 24, 70)
	opt := cluster.Options{Size: 5, Batch: 30, Spectrum: true, GainBits: true}
	want := s.want(t, opt)
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for name, place := range map[string]func(t *testing.T) frame.Array{
			"pinned by the caller": func(t *testing.T) frame.Array {
				t.Cleanup(must(dev.Pin(raw.Bytes(s.data))).Release)
				return s.stack().Array
			},
			"on the device": func(*testing.T) frame.Array { return must(s.stack().To(dev)) },
			"on the device, unaligned": func(t *testing.T) frame.Array {
				src := s.stack()
				buf := must(dev.Alloc(src.ByteSize() + 2))
				ok(t, device.Copy(buf, 2, src.Buffer(), 0, src.ByteSize()))
				return must(frame.FromBuffer(buf, 2, frame.Uint16, src.Shape()...))
			},
		} {
			t.Run(name, func(t *testing.T) {
				input := must(frame.NewStack(place(t), 100))
				defer input.Release()
				for _, on := range []*device.Device{dev, device.CPU()} {
					for _, opt.Records = range []cluster.Placement{cluster.OnHost, cluster.OnDevice} {
						f := s.finder(t, on, opt)
						same(t, outcomeOf(f, must(f.Find(t.Context(), input))), want)
					}
				}
			})
		}
	})
}
