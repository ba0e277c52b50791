package histogram_test

import (
	"bytes"
	"fmt"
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

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomFrames[T uint16 | float32 | float64](r *rand.Rand, odd []T, shape ...int) frame.Array {
	data := make([]T, shape[0]*shape[1]*shape[2])
	for i := range data {
		if data[i] = T(1000 + 30*r.NormFloat64() + float64(i*40/len(data))); r.IntN(20) == 0 {
			data[i] = pick(r, odd...)
		}
	}
	return must(frame.Of(data, shape...))
}

// A trial is a random histogram, its frames, and where its settings change.
type trial struct {
	frames          frame.Array
	opt             histogram.Options
	retune, retrain int
}

func newTrial(r *rand.Rand, mode, n, rows, cols, bins int) trial {
	c := trial{retune: r.IntN(n), retrain: r.IntN(n), opt: histogram.Options{
		Bins: bins, Range: pick(r, [2]float64{900, 1100}, [2]float64{0, 65536}, [2]float64{990.3, 1001.7}),
		CountType: pick(r, frame.Uint8, frame.Uint16, frame.Uint32, frame.Uint64), Threads: pick(r, 1, 3), Batch: pick(r, 1, 7, 100, 600),
	}}
	nan, inf := math.NaN(), math.Inf(1)
	switch mode {
	case 0:
		c.frames = randomFrames(r, []float32{900, 1100, 1000, float32(nan), float32(inf), float32(-inf)}, n, rows, cols)
	case 1:
		c.frames = randomFrames(r, []float64{900, 1100, 990.3, nan, inf, -inf}, n, rows, cols)
	default:
		c.frames = randomFrames(r, []uint16{0, 65535, 900, 1100}, n, rows, cols)
	}
	c.opt.DType = c.frames.DType()
	mean, variance, mask := make([]float64, rows*cols), make([]float64, rows*cols), make([]uint8, rows*cols)
	for i := range mean {
		mean[i], variance[i], mask[i] = pick(r, 0, 65535, 1000, 990+20*r.Float64(), 990+20*r.Float64()), pick(r, 0, 900, 900, 1e9), uint8(r.IntN(8)/7*min(i, 9))
	}
	if r.IntN(2) == 0 {
		c.opt.Mask = mask
	}
	if mode > 2 {
		c.opt.Pedestal = must(pedestal.FromArrays(mean, variance, rows, cols, 100, pedestal.Options{Window: 1024}))
		c.opt.Epoch, c.opt.NSigma = pick(r, 0, 1, 3, 100, 1024, histogram.NoTracking), pick(r, 0, 1, 1e300)
		c.opt.Range = pick(r, [2]float64{-100, 100}, [2]float64{-65536, 65536}, [2]float64{-0.7, 33.1})
		if c.opt.Negative = r.IntN(4) == 0; rows*cols >= 16 && r.IntN(3) == 0 {
			c.opt.CommonMode = [2]int{rows, cols}
		}
	}
	return c
}

// run fills in pieces of random length, each from a random kind of memory.
func (c trial) run(t *testing.T, dev *device.Device, r *rand.Rand) (counts []byte, outside histogram.Outside, mean []float64, stats histogram.Stats) {
	shape := c.frames.Shape()
	h := open(t, dev, shape[1], shape[2], c.opt)
	defer h.Close()
	pinned, resident := must(frame.NewHost(dev, c.opt.DType, shape...)), must(c.frames.To(dev))
	defer pinned.Release()
	defer resident.Release()
	copy(pinned.Bytes(), c.frames.Bytes())
	for from := 0; from < shape[0]; {
		if from == c.retune {
			ok(t, h.SetNSigma(2))
		}
		if from == c.retrain && c.opt.Pedestal != nil {
			ok(t, h.SetPedestal(c.opt.Pedestal))
		}
		to := min(from+pick(r, 0, 1, 5, 64, 1000, shape[0]), shape[0])
		for _, change := range []int{c.retune, c.retrain} {
			if from < change {
				to = min(to, change)
			}
		}
		ok(t, h.Fill(must(pick(r, c.frames, pinned, resident).Slice(from, to))))
		from = to
	}
	mean, _, _ = h.Tracked()
	return must(h.Values(frame.Array{})).Bytes(), must(h.Outside()), mean, must(h.Stats())
}

func (c trial) compare(t *testing.T, dev *device.Device, r *rand.Rand) {
	counts, outside, mean, stats := c.run(t, dev, r)
	c.opt.Reference = true
	wantCounts, wantOutside, wantMean, wantStats := c.run(t, device.CPU(), r)
	if !reflect.DeepEqual(stats, wantStats) {
		t.Errorf("stats %+v, want %+v", stats, wantStats)
	}
	if !bytes.Equal(counts, wantCounts) || outside != wantOutside || !slices.Equal(mean, wantMean) {
		t.Errorf("counts equal: %v, mean equal: %v, outside %+v, want %+v", bytes.Equal(counts, wantCounts), slices.Equal(mean, wantMean), outside, wantOutside)
	}
}

func TestKernelsEqualTheReference(t *testing.T) {
	cases := 100
	if testing.Short() {
		cases = 15
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for seed := range cases {
			r := rand.New(rand.NewPCG(uint64(seed), 3))
			n, rows, cols, bins := 1+r.IntN(700), pick(r, 1, 3, 4), pick(r, 1, 11, 32), pick(r, 1, 2, 7, 8, 100, 1000, 1144, 1145, 4000, 65536)
			t.Run(fmt.Sprintf("%d_%dx%dx%d", seed, rows, cols, bins), func(t *testing.T) { newTrial(r, seed%5, n, rows, cols, bins).compare(t, dev, r) })
		}
	})
}

func TestLargeRunsEqualTheReference(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		r := rand.New(rand.NewPCG(1, 4))
		for _, c := range []trial{newTrial(r, 3, 12, 400, 400, 200), newTrial(r, 3, 150_000, 1, 3, 16)} {
			c.opt.Epoch, c.opt.Batch = 3, 0
			c.compare(t, dev, r)
		}
	})
}
