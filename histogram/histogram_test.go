package histogram_test

import (
	"errors"
	"image"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/pedestal"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func second[T any](_ T, err error) error { return err }

func open(t testing.TB, dev *device.Device, rows, cols int, opt histogram.Options) *histogram.Histogram {
	t.Helper()
	h, err := histogram.New(dev, rows, cols, opt)
	ok(t, err)
	t.Cleanup(func() { ok(t, h.Close()) })
	return h
}

func eachBackend(t *testing.T, f func(t *testing.T, dev *device.Device, reference bool)) {
	t.Run("reference", func(t *testing.T) { f(t, device.CPU(), true) })
	gputest.Each(t, func(t *testing.T, dev *device.Device) { f(t, dev, false) })
}

// onePixel returns the values as frames of one pixel.
func onePixel[T frame.Element](values ...T) frame.Array {
	return must(frame.Of(values, len(values), 1, 1))
}

func wantCounts(t *testing.T, h *histogram.Histogram, counts []uint64, outside histogram.Outside) {
	t.Helper()
	if got := must(h.Pixel(0, 0)); !slices.Equal(got, counts) {
		t.Errorf("counts %v, want %v", got, counts)
	}
	if got := must(h.Outside()); got != outside {
		t.Errorf("outside %+v, want %+v", got, outside)
	}
}

func TestKernelEdgesAndOddValues(t *testing.T) {
	inf := math.Inf(1)
	values := []float64{-2, -1, 0, math.Copysign(0, -1), 1, 1.5, 2, -2.5, -inf, inf, math.NaN(), 1e30, -1e30}
	single := []float32{math.Nextafter32(2, 0), math.Nextafter32(-2, -3)}
	for _, v := range values {
		single = append(single, float32(v))
	}
	values = append(values, math.Nextafter(2, 0), math.Nextafter(-2, -3))
	eachBackend(t, func(t *testing.T, dev *device.Device, reference bool) {
		for _, a := range []frame.Array{onePixel(values...), onePixel(single...)} {
			h := open(t, dev, 1, 1, histogram.Options{Bins: 4, Range: [2]float64{-2, 2}, DType: a.DType(), Reference: reference})
			ok(t, h.Fill(a))
			wantCounts(t, h, []uint64{1, 1, 2, 3}, histogram.Outside{Below: 4, Above: 3, NaN: 1})
			if !slices.Equal(h.Edges(), []float64{-2, -1, 0, 1, 2}) || !slices.Equal(h.Centers(), []float64{-1.5, -0.5, 0.5, 1.5}) {
				t.Errorf("edges %v and centres %v", h.Edges(), h.Centers())
			}
		}
	})
}

func TestKernelSaturates(t *testing.T) {
	frames := onePixel(append(slices.Repeat([]uint16{0}, 140_000), 1, 9)...)
	eachBackend(t, func(t *testing.T, dev *device.Device, reference bool) {
		for countType, want := range map[frame.DType]uint64{frame.Uint8: 255, frame.Uint16: 65535, frame.Uint32: 140_000, frame.Uint64: 140_000} {
			h := open(t, dev, 1, 1, histogram.Options{Bins: 2, Range: [2]float64{0, 2}, CountType: countType, Batch: 200_000, Reference: reference})
			ok(t, h.Fill(frames))
			wantCounts(t, h, []uint64{want, 1}, histogram.Outside{Above: 1})
		}
	})
}

// Merging two histograms into each other grows the counts like Fibonacci's numbers, up to any limit.
func TestKernelWideCountsSaturate(t *testing.T) {
	eachBackend(t, func(t *testing.T, dev *device.Device, reference bool) {
		for countType, most := range map[frame.DType]uint64{frame.Uint32: math.MaxUint32, frame.Uint64: math.MaxUint64} {
			opt := histogram.Options{Bins: 8, Range: [2]float64{0, 8}, CountType: countType}
			other := open(t, device.CPU(), 1, 1, opt)
			opt.Reference = reference
			h := open(t, dev, 1, 1, opt)
			ok(t, h.Fill(onePixel[uint16](0)))
			for range 50 {
				ok(t, errors.Join(other.Merge(h), h.Merge(other)))
			}
			ok(t, h.Fill(onePixel[uint16](0, 0, 1)))
			wantCounts(t, h, []uint64{most, 1, 0, 0, 0, 0, 0, 0}, histogram.Outside{})
		}
	})
}

func TestKernelTracks(t *testing.T) {
	ped := must(pedestal.FromArrays([]float64{1000}, []float64{100}, 1, 1, 1000, pedestal.Options{Window: 16}))
	// Three samples are quiet: the two at the cut, one of them outside the range, and 1016. The mean moves by 1.
	frames := onePixel[uint16](1030, 970, 1031, 1016, 1010)
	eachBackend(t, func(t *testing.T, dev *device.Device, reference bool) {
		for epoch, want := range map[int][]uint64{4: {1, 1, 0, 2}, histogram.NoTracking: {0, 2, 0, 2}} {
			h := open(t, dev, 1, 1, histogram.Options{Bins: 4, Range: [2]float64{0, 40}, Pedestal: ped, Epoch: epoch, Reference: reference})
			ok(t, h.Fill(frames))
			wantCounts(t, h, want, histogram.Outside{Below: 1})
			if mean, noise, err := h.Tracked(); err != nil || mean[0] != 1000+float64(want[0]) || noise[0] != 10 {
				t.Errorf("epoch %d: mean %v, noise %v, error %v", epoch, mean, noise, err)
			}
		}
	})
}

// ramp has 3×5 pixels, of which pixel i gets the value i, i times.
func ramp(t *testing.T, dev *device.Device) *histogram.Histogram {
	h := open(t, dev, 3, 5, histogram.Options{Bins: 15, Range: [2]float64{0, 15}, CountType: frame.Uint16, Timing: true})
	data := make([]uint16, 15) // reused: ordinary memory is free once Fill returns
	for f := range 14 {
		for i := range data {
			if data[i] = 99; f < i {
				data[i] = uint16(i)
			}
		}
		ok(t, h.Fill(must(frame.Of(data, 3, 5))))
	}
	return h
}

func TestReadouts(t *testing.T) {
	want, sum := make([]uint16, 15*15), make([]uint64, 15)
	for i := range 15 {
		want[i*15+i], sum[i] = uint16(i), uint64(i)
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		h := ramp(t, dev)
		for _, dst := range []frame.Array{{}, must(frame.NewHost(dev, frame.Uint16, 3, 5, 15)), must(frame.New(dev, frame.Uint16, 3, 5, 15))} {
			got := must(must(h.Values(dst)).To(device.CPU()))
			if !slices.Equal(must(frame.Data[uint16](got)), want) || !slices.Equal(got.Shape(), []int{3, 5, 15}) {
				t.Errorf("values into %v differ", dst)
			}
			dst.Release()
		}
		region := must(h.Region(frame.Array{}, image.Rect(2, 1, 4, 3)))
		if !slices.Equal(must(frame.Data[uint16](region)), slices.Concat(want[7*15:9*15], want[12*15:14*15])) {
			t.Error("the region differs")
		}
		if got := must(h.Sum()); !slices.Equal(got, sum) || must(h.Pixel(3, 1))[8] != 8 || h.Frames() != 14 {
			t.Errorf("sum %v from %d frames", got, h.Frames())
		}
		if timing := must(h.Timing()); timing.Frames != 14 || timing.Kernel <= 0 || timing.Download <= 0 || (timing.Upload > 0) != dev.IsGPU() {
			t.Errorf("timing %+v", timing)
		}

		ok(t, h.Merge(ramp(t, dev)))
		if got := must(h.Outside()); must(h.Sum())[14] != 28 || got.Above != 2*(14*15-105) || h.Frames() != 28 {
			t.Errorf("after a merge: %+v from %d frames", got, h.Frames())
		}
		ok(t, errors.Join(h.Fill(must(frame.Of(make([]uint16, 15), 3, 5))), h.Reset()))
		if slices.Max(must(h.Sum())) != 0 || must(h.Outside()) != (histogram.Outside{}) || h.Frames() != 0 {
			t.Error("a reset left something")
		}
	})
}

func TestFillsHoldTheirFramesNoLongerThanNeeded(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		h := open(t, dev, 4, 8, histogram.Options{Bins: 1, Range: [2]float64{0, 65536}, Batch: 10})
		var returned atomic.Int32
		for i := range 40 {
			n := 1 + i%9
			buf := must([]func(int) (*device.Buffer, error){dev.Alloc, dev.AllocHost}[i%2](n * 64))
			loan := must(buf.Slice(0, buf.Len(), func() { returned.Add(1) }))
			buf.Release()
			ok(t, h.Fill(must(frame.FromBuffer(loan, 0, frame.Uint16, n, 4, 8))))
			loan.Release()
		}
		ok(t, h.Flush())
		if returned.Load() != 40 || must(h.Sum())[0] != uint64(32*h.Frames()) {
			t.Errorf("%d of 40 loans came back, and %v values of %d frames were counted", returned.Load(), must(h.Sum()), h.Frames())
		}
	})
}

func TestRefusals(t *testing.T) {
	ped := must(pedestal.FromArrays([]float64{1, 1}, []float64{1, 1}, 1, 2, 100, pedestal.Options{}))
	unit := [2]float64{0, 1}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		create := func(opt histogram.Options) error { return second(histogram.New(dev, 1, 2, opt)) }
		h := open(t, dev, 1, 2, histogram.Options{Bins: 3, Range: unit})
		tooLarge := second(histogram.New(dev, 32767, 32767, histogram.Options{Bins: 65536, Range: unit}))
		for want, err := range map[string]error{
			"0 bins":              create(histogram.Options{Range: unit}),
			"65537 bins":          create(histogram.Options{Bins: 65537, Range: unit}),
			"range 0:0":           create(histogram.Options{Bins: 1}),
			"as a float32":        create(histogram.Options{Bins: 1, Range: [2]float64{1, 1 + 1e-12}}),
			"too wide":            create(histogram.Options{Bins: 1, Range: [2]float64{0, math.Inf(1)}}),
			"frames of type int8": create(histogram.Options{Bins: 1, Range: unit, DType: frame.Int8}),
			"counts of type":      create(histogram.Options{Bins: 1, Range: unit, CountType: frame.Float32}),
			"mask: 1 pixels":      create(histogram.Options{Bins: 1, Range: unit, Mask: []uint8{0}}),
			"uint16 frames only":  create(histogram.Options{Bins: 1, Range: unit, Pedestal: ped, DType: frame.Float32}),
			"epoch 2000":          create(histogram.Options{Bins: 1, Range: unit, Pedestal: ped, Epoch: 2000}),
			"dark":                create(histogram.Options{Bins: 1, Range: unit, Pedestal: must(pedestal.New(1, 2, pedestal.Options{}))}),
			"pedestal has 1×2":    second(histogram.New(dev, 2, 1, histogram.Options{Bins: 1, Range: unit, Pedestal: ped})),
			"need 262128.00 GiB":  tooLarge,
			"got float32":         h.Fill(must(frame.Of(make([]float32, 2), 1, 2))),
			"got uint16 [2 1]":    h.Fill(must(frame.Of(make([]uint16, 2), 2, 1))),
			"none given":          h.Fill(frame.Array{}),
			"got room for":        second(h.Values(must(frame.Of(make([]uint32, 6), 6)))),
			"columns 2:3":         second(h.Pixel(2, 0)),
			"without Options":     h.SetPedestal(ped),
			"3 uint32 bins over":  h.Merge(open(t, dev, 1, 2, histogram.Options{Bins: 3, Range: [2]float64{0, 2}})),
			"another histogram":   h.Merge(h),
		} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
		ok(t, h.Close())
		if !errors.Is(tooLarge, device.ErrOutOfMemory) || !errors.Is(h.Flush(), device.ErrReleased) {
			t.Error("an error lacks its cause")
		}
	})
}
