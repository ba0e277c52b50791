package pedestal_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
)

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func errOf[T any](_ T, err error) error { return err }

// A run is simulated dark frames, with a noise of about 45 ADU.
type run struct {
	rows, cols, frames    int
	occupancy, commonMode float64
	seed                  uint64
}

func (r run) data() []uint16 {
	rng := rand.New(rand.NewPCG(r.seed, 7))
	pixels := r.rows * r.cols
	level, noise := make([]float64, pixels), make([]float64, pixels)
	for i := range level {
		level[i], noise[i] = 4655+150*rng.NormFloat64(), 45+5*rng.NormFloat64()
	}
	data := make([]uint16, 0, r.frames*pixels)
	for range r.frames {
		offset := r.commonMode * rng.NormFloat64()
		for i := range pixels {
			x := level[i] + offset + noise[i]*rng.NormFloat64()
			if r.occupancy > 0 && rng.Float64() < r.occupancy {
				x += 400 + 800*rng.Float64()
			}
			data = append(data, uint16(math.Round(x)))
		}
	}
	return data
}

func (r run) stack(data []uint16) frame.Stack { return must(frame.StackOf(data, r.rows, r.cols, 0)) }

func (r run) train(t testing.TB, data []uint16, opt pedestal.Options) *pedestal.Pedestal {
	t.Helper()
	p := must(pedestal.New(r.rows, r.cols, opt))
	train(t, p, r.stack(data))
	return p
}

func train(t testing.TB, p *pedestal.Pedestal, s frame.Stack) {
	t.Helper()
	if err := p.Train(t.Context(), s); err != nil {
		t.Fatal(err)
	}
}

func moments(p *pedestal.Pedestal) [2][]float64 {
	return [2][]float64{must(p.Mean()), must(p.Variance())}
}

func same(t *testing.T, want, got any, opts ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, opts...); diff != "" {
		t.Fatalf("(-want +got):\n%.2000s", diff)
	}
}

// reference is the training of docs/algorithm.md, one pixel at a time.
func reference(data []uint16, pixels, window int) (out [2][]float64) {
	frames := len(data) / pixels
	n, w := int64(min(frames, window)), float64(window)
	for i := range pixels {
		var a, q int64
		for f := range int(n) {
			x := int64(data[f*pixels+i])
			a, q = a+x, q+x*x
		}
		mean, variance := float64(a)/float64(n), float64(n*q-a*a)/float64(n*n)
		for f := window; f < frames; f++ {
			base := math.Floor(mean + 0.5)
			d, fraction := float64(data[f*pixels+i])-base, mean-base
			d1 := d - fraction
			step, d2 := d1/w, float64(d*d)-float64(fraction*(d+d1))
			mean, variance = mean+step, max(variance+(d2-variance)/w-float64(step*step), 0)
		}
		out[0], out[1] = append(out[0], mean), append(out[1], variance)
	}
	return out
}

func TestAnySplitMatchesTheReference(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		rng := rand.New(rand.NewPCG(1, 2))
		for i := range 24 {
			r := run{rows: 1 + rng.IntN(70), cols: 1 + rng.IntN(70), frames: 2 + rng.IntN(40), seed: uint64(i)}
			opt := pedestal.Options{Window: 2 + rng.IntN(40), Threads: 1 + rng.IntN(4)}
			if i%6 == 0 { // more than one piece a call
				r.rows, r.frames, opt.Window = 2, 700, 300
			}
			data := r.data()
			data[0], data[len(data)-1] = 0xFFFF, 0
			all := must(frame.NewStack(must(r.stack(data).To(dev)), 0))
			p := must(pedestal.New(r.rows, r.cols, opt))
			for from := 0; from < r.frames; {
				to := from + rng.IntN(r.frames-from+1)
				train(t, p, must(all.Slice(from, to)))
				from = to
			}
			all.Release()
			same(t, reference(data, r.rows*r.cols, opt.Window), moments(p))
			same(t, r.frames, p.Frames())
			same(t, r.train(t, data, pedestal.Options{Window: opt.Window}).Stats(), p.Stats())
		}
	})
}

func TestPastTheWindowIsTheTrackersFold(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, window := range []int{2, 3, 1000, track.MaxWindow} {
		// The ends of the range, and means on either side of a tie in the rounding.
		mean := []float64{0, math.Copysign(0, -1), math.SmallestNonzeroFloat64, math.MaxUint16}
		for _, tie := range []float64{0.5, 1.5, 4654.5, 65534.5} {
			mean = append(mean, math.Nextafter(tie, 0), tie, math.Nextafter(tie, tie+1))
		}
		for range 100 {
			mean = append(mean, math.MaxUint16*rng.Float64())
		}
		mean = slices.Repeat(mean, 4)
		r, variance := run{rows: 4, cols: len(mean) / 4}, make([]float64, len(mean))
		for i := range variance {
			variance[i] = float64(i%3) * 2000 * rng.Float64()
		}
		p := must(pedestal.FromArrays(mean, variance, r.rows, r.cols, 0, pedestal.Options{Window: window}))
		for f := range 50 {
			dark := make([]uint16, len(mean))
			for i := range dark {
				base := track.Base(mean[i])
				x := [...]int32{0, math.MaxUint16, base, rng.Int32N(1 << 16)}[i/r.cols]
				dark[i] = uint16(x)
				d := x - base
				mean[i], variance[i] = track.Fold(mean[i], variance[i], 1, d, int64(d)*int64(d), window)
			}
			train(t, p, r.stack(dark))
			got := moments(p)
			for i := range dark {
				if math.Float64bits(got[0][i]) != math.Float64bits(mean[i]) || math.Float64bits(got[1][i]) != math.Float64bits(variance[i]) {
					t.Fatalf("window %d, frame %d, pixel %d: %v and %v, want %v and %v", window, f, i, got[0][i], got[1][i], mean[i], variance[i])
				}
			}
		}
	}
}

func TestLargestSumsAreExact(t *testing.T) {
	r := run{rows: 1, cols: 2}
	p := r.train(t, slices.Repeat([]uint16{65535, 0, 65535, 65535}, 20000), pedestal.Options{Window: 40000})
	same(t, [2][]float64{{65535, 32767.5}, {0, 32767.5 * 32767.5}}, moments(p))
}

func TestPaddedFramesAreLeftOut(t *testing.T) {
	r := run{rows: 30, cols: 30, frames: 102}
	data := r.data()
	copy(data[900+100:], slices.Repeat([]uint16{0xFFFF}, 512))
	p := r.train(t, data, pedestal.Options{Window: 50})
	same(t, reference(slices.Concat(data[:900], data[1800:]), 900, 50), moments(p))
	same(t, []any{101, 1, []string{"padded_darks"}}, []any{p.Frames(), p.Stats().PaddedFrames, codes(p)})

	mask := make([]uint8, 900)
	mask[300] = 1
	same(t, reference(data, 900, 50), moments(r.train(t, data, pedestal.Options{Window: 50, Mask: mask})))
}

func TestCloneAndClear(t *testing.T) {
	r := run{rows: 2, cols: 3, frames: 20}
	data := r.data()
	for _, window := range []int{5, 100} {
		p := r.train(t, data[:60], pedestal.Options{Window: window})
		clone := p.Clone()
		train(t, clone, r.stack(data[60:]))
		same(t, reference(data[:60], 6, window), moments(p))
		same(t, reference(data, 6, window), moments(clone))
		p.Clear()
		train(t, p, r.stack(data[60:]))
		must(p.Mean())[0] = -1
		same(t, reference(data[60:], 6, window), moments(p))
	}
}

func TestTrainingGoesOnFromArrays(t *testing.T) {
	r := run{rows: 2, cols: 3, frames: 40}
	data := r.data()
	start := reference(data[:60], 6, 30)
	p := must(pedestal.FromArrays(start[0], start[1], 2, 3, 10, pedestal.Options{Window: 30}))
	train(t, p, r.stack(data[60:]))
	same(t, reference(data, 6, 30), moments(p), cmpopts.EquateApprox(1e-10, 0))
	same(t, 40, p.Frames())

	// Without a count, the arrays stand for a full window.
	p = must(pedestal.FromArrays(start[0], start[1], 2, 3, 0, pedestal.Options{Window: 10}))
	train(t, p, r.stack(data[60:]))
	same(t, reference(data, 6, 10), moments(p))
}

func TestRefusals(t *testing.T) {
	var none pedestal.Options
	r := run{rows: 1, cols: 2}
	one := r.train(t, []uint16{1, 2}, none)
	arrays := func(mean, variance float64, frames int) error {
		return errOf(pedestal.FromArrays([]float64{1, mean}, []float64{1, variance}, 1, 2, frames, none))
	}
	for want, err := range map[string]error{
		"0×2 pixels":                  errOf(pedestal.New(0, 2, none)),
		"window 1:":                   errOf(pedestal.New(1, 2, pedestal.Options{Window: 1})),
		"window 40001":                errOf(pedestal.New(1, 2, pedestal.Options{Window: 40001})),
		"mask has 3":                  errOf(pedestal.New(1, 2, pedestal.Options{Mask: make([]uint8, 3)})),
		"it has 1":                    errOf(one.Noise()),
		"it has none":                 errOf(r.train(t, nil, none).Mean()),
		"2 of the 2 given":            errOf(run{rows: 1, cols: 512}.train(t, slices.Repeat([]uint16{0xFFFF}, 1024), none).Mean()),
		"frames of 1×2":               one.Train(t.Context(), must(frame.StackOf([]uint16{1, 2}, 2, 1, 0))),
		"got float32":                 one.Train(t.Context(), must(frame.StackOf([]float32{1, 2}, 1, 2, 0))),
		"0 means":                     errOf(pedestal.FromArrays(nil, nil, 1, 2, 2, none)),
		"mean NaN at row 0, column 1": arrays(math.NaN(), 1, 2),
		"mean 65536":                  arrays(65536, 1, 2),
		"variance -1":                 arrays(1, -1, 2),
		"variance +Inf":               arrays(1, math.Inf(1), 2),
		"1 dark frames":               arrays(1, 1, 1),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := one.Train(ctx, r.stack([]uint16{1, 2})); !errors.Is(err, context.Canceled) || one.Frames() != 1 {
		t.Errorf("cancelled: error %v, %d frames", err, one.Frames())
	}
}

func BenchmarkTrain(b *testing.B) {
	r := run{rows: 400, cols: 400, frames: 100}
	darks := r.stack(slices.Repeat(r.data(), 10))
	for b.Loop() {
		train(b, must(pedestal.New(400, 400, pedestal.Options{})), darks)
	}
}

func BenchmarkTrainPastTheWindow(b *testing.B) {
	r := run{rows: 400, cols: 400, frames: 100}
	data := r.data()
	p, darks := r.train(b, data, pedestal.Options{Window: 100, Threads: 1}), r.stack(slices.Repeat(data, 10))
	for b.Loop() {
		train(b, p, darks)
	}
}
