package capi

import (
	"fmt"
	"sync/atomic"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/track"
)

type finder struct {
	*cluster.Finder
	dev        *device.Device
	rows, cols int
	inFlight   int
	threads    int
	turn       chan struct{} // held for a step of a feed
	onDevice   bool          // the records stay on a GPU
	leftover   atomic.Pointer[leftover]
}

// frames numbers the array "frames", and checks it against the finder.
func (f *finder) frames(r request, first uint64) (frame.Stack, error) {
	s, err := frame.NewStack(r.arrays["frames"], first)
	if err != nil {
		return s, err
	}
	return s, s.Check(frame.Uint16, f.rows, f.cols)
}

type finderSettings struct {
	cluster.Options
	Device     deviceName
	Rows, Cols int
	OnDevice   bool
}

// roomOnHost refuses at once what would be allocated bit by bit, until the system ended the interpreter.
func roomOnHost(what string, bytes float64) error {
	return memory.Check(int(min(bytes, 1<<62)), "%s", what)
}

// roomToTrack is roomOnHost for the least that a tracked pedestal takes.
func roomToTrack(dev *device.Device, rows, cols int) error {
	if err := track.CheckShape(rows, cols); err != nil {
		return err
	}
	bytesPerPixel := 96.0
	if dev.IsGPU() {
		bytesPerPixel = 24
	}
	return roomOnHost(fmt.Sprintf("frames of %d×%d pixels", rows, cols), bytesPerPixel*float64(rows*cols))
}

func (f *finder) reserve(frames, clusters int) error {
	if !f.dev.IsGPU() {
		bytesPerPixel := 1.0 / 8 // a bit for a centre, and an int32 level for each epoch
		if epoch := f.Options().Epoch; epoch > 0 {
			bytesPerPixel += 4 / float64(epoch)
		}
		bytes := bytesPerPixel * float64(f.rows*f.cols*f.inFlight) * float64(frames)
		if err := roomOnHost(fmt.Sprintf("batches of %d frames", frames), bytes); err != nil {
			return err
		}
	}
	return f.Reserve(frames, clusters)
}

func newFinder(r request, a finderSettings) (any, error) {
	dev, err := a.Device.open()
	if err == nil {
		err = roomToTrack(dev, a.Rows, a.Cols)
	}
	if err != nil {
		return nil, err
	}
	if mask, ok := r.arrays["mask"]; ok {
		a.Mask = append([]uint8{}, mask.Bytes()...)
	}
	if a.OnDevice {
		a.Records = cluster.OnDevice
	}
	f, err := cluster.NewFinder(dev, a.Rows, a.Cols, a.Options)
	if err != nil {
		return nil, err
	}
	if err := f.SetNSigma(a.NSigma); err != nil { // the options would take 0 for the default
		_ = f.Close()
		return nil, err
	}
	made := &finder{
		Finder: f, dev: dev, rows: a.Rows, cols: a.Cols, inFlight: f.Options().InFlight, threads: a.Threads,
		turn: make(chan struct{}, 1), onDevice: a.OnDevice,
	}
	return map[string]any{
		"finder": owned(made, func() { _ = f.Close() }),
		"device": dev.Info().ID,
	}, nil
}

// pedestal returns the mean or the noise, as trained or as tracked.
func (f *finder) pedestal(tracked, noise bool) ([]float64, error) {
	switch {
	case tracked && noise:
		_, values, err := f.Tracked()
		return values, err
	case tracked:
		values, _, err := f.Tracked()
		return values, err
	case noise:
		return f.Pedestal().Noise()
	}
	return f.Pedestal().Mean()
}

func init() {
	type args struct {
		Finder           ref[*finder]
		Frames, Clusters int
		NSigma           float64
		Tracked, Noise   bool
	}
	slow("finder.new", newFinder)
	slow("finder.train", func(r request, a args) (any, error) {
		darks, err := a.Finder.v.frames(r, 0)
		if err != nil {
			return nil, err
		}
		return nil, a.Finder.v.Train(r, darks)
	})
	slow("finder.clear_pedestal", func(_ request, a args) (any, error) { return nil, a.Finder.v.ClearPedestal() })
	slow("finder.pedestal", func(_ request, a args) (any, error) {
		f := a.Finder.v
		values, err := f.pedestal(a.Tracked, a.Noise)
		if err != nil {
			return nil, err
		}
		return giveSlice(values, f.rows, f.cols)
	})
	slow("finder.stats", func(_ request, a args) (any, error) {
		s, err := a.Finder.v.Stats()
		return map[string]any{"stats": s, "warnings": s.Warnings}, err
	})
	slow("finder.reserve", func(_ request, a args) (any, error) { return nil, a.Finder.v.reserve(a.Frames, a.Clusters) })
	slow("finder.pin", func(r request, a args) (any, error) { return pin(a.Finder.v.dev, r.arrays["array"]) })
	slow("finder.reset_timing", func(_ request, a args) (any, error) { return nil, a.Finder.v.ResetTiming() })
	slow("finder.timing", func(_ request, a args) (any, error) {
		t, err := a.Finder.v.Timing()
		return []float64{float64(t.Frames), t.Kernel.Seconds()}, err
	})
	quick("finder.set_n_sigma", func(_ request, a args) (any, error) { return nil, a.Finder.v.SetNSigma(a.NSigma) })
	quick("finder.set_chunk", func(_ request, a args) (any, error) { return nil, a.Finder.v.SetBatch(a.Frames) })
	quick("finder.chunk", func(_ request, a args) (any, error) { return a.Finder.v.BatchFor(frame.Stack{}), nil })
}
