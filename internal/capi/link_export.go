package capi

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/cuda"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/ring"
)

// maxBorrowed bounds each cache of an exporter.
const maxBorrowed = 256

// A linkExporter remembers the memory and the streams that it was given, since asking the driver about them would
// take much of an export's time.
type linkExporter struct {
	ring *ring.Exporter
	dev  *device.Device
	life context.Context // ends the waits of other threads at the close
	end  context.CancelFunc

	turn    chan struct{} // a mutex whose wait can be given up, over the ring's calls and what follows
	sources map[sourceRange]frame.Array
	streams map[uintptr]*device.Stream
	numbers []uint64
}

type sourceRange struct {
	address uintptr
	size    int
}

// RawFrames are frames in memory that Python names by its address.
type RawFrames struct {
	Address    uintptr
	Size       int
	Stream     uintptr
	First      int64 // the number of the first; if negative, the ring counts them
	SourceTime uint64
	StreamID   uint32
}

// What Export came to.
const (
	exportPublished = iota
	exportSkipped
	exportUndone
)

var impatient = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

// Export is "link.export_raw" without JSON, a goroutine or a wait for a slot. If it returns exportUndone, nothing was
// published, and that operation does the waiting or names the error.
func Export(exporter uint64, f RawFrames) int32 {
	x, err := lookup[*linkExporter](handle(exporter))
	if err != nil {
		return exportUndone
	}
	select {
	case x.turn <- struct{}{}:
	default:
		return exportUndone
	}
	err = x.exportRaw(impatient, f)
	<-x.turn
	switch {
	case err == nil:
		return exportPublished
	case errors.Is(err, ring.ErrBarrier):
		return exportSkipped
	}
	return exportUndone
}

func (x *linkExporter) exportRaw(ctx context.Context, f RawFrames) (err error) {
	// On the host nobody can be asked whether an address is good.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("cannot read %d bytes at %#x: %v", f.Size, f.Address, p)
		}
	}()
	if x.life.Err() != nil {
		return errExporterClosed
	}
	frames, err := x.source(sourceRange{f.Address, f.Size})
	if err != nil {
		return err
	}
	stream, err := x.stream(&f.Stream)
	if err != nil {
		return err
	}
	meta := ring.Meta{SourceTime: f.SourceTime, StreamID: f.StreamID}
	if s := x.ring.Spec(); f.First >= 0 {
		meta.Numbers = x.numbers[:min(f.Size/(s.Height*s.Width*s.Channels*s.DType.Size()), s.Stack)]
		for i := range meta.Numbers {
			meta.Numbers[i] = uint64(f.First) + uint64(i)
		}
	}
	return x.ring.Export(ctx, frames, stream, meta)
}

func (x *linkExporter) source(s sourceRange) (a frame.Array, err error) {
	if a, ok := x.sources[s]; ok {
		return a, nil
	}
	var buf *device.Buffer
	switch {
	case s.address == 0 || s.size < 1:
		return a, fmt.Errorf("%d bytes at %#x are no frame", s.size, s.address)
	case x.dev.IsGPU():
		if buf, err = x.dev.Borrow(s.address, s.size, nil); err != nil {
			return a, err
		}
	default:
		buf = device.Wrap(unsafe.Slice((*byte)(cuda.Pointer(s.address)), s.size))
	}
	if a, err = frame.FromBuffer(buf, 0, frame.Uint8, s.size); err != nil {
		buf.Release()
		return a, err
	}
	if len(x.sources) == maxBorrowed {
		x.forgetSources()
	}
	x.sources[s] = a
	return a, nil
}

func (x *linkExporter) forgetSources() {
	for _, a := range x.sources {
		a.Release()
	}
	clear(x.sources)
}

func (x *linkExporter) stream(id *uintptr) (s *device.Stream, err error) {
	if id == nil || !x.dev.IsGPU() {
		return nil, nil
	}
	if s = x.streams[*id]; s != nil {
		return s, nil
	}
	if s, err = borrowStream(x.dev, *id); err != nil {
		return nil, err
	}
	if len(x.streams) == maxBorrowed {
		x.forgetStreams()
	}
	x.streams[*id] = s
	return s, nil
}

func (x *linkExporter) forgetStreams() {
	for _, s := range x.streams {
		_ = s.Close()
	}
	clear(x.streams)
}

// borrowStream puts the legacy default stream for a thread's own, which it waits for: our threads are not Python's.
func borrowStream(dev *device.Device, id uintptr) (*device.Stream, error) {
	const legacy, perThread = 1, 2
	if id == perThread {
		id = legacy
	}
	return dev.BorrowStream(id)
}

var errExporterClosed = errors.New("the exporter is closed")

// inTurn runs a call of the ring. Its result is nil if the barrier is up.
func (x *linkExporter) inTurn(ctx context.Context, run func(context.Context) (any, error)) (value any, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(x.life, cancel)()
	select {
	case x.turn <- struct{}{}:
		defer func() { <-x.turn }()
		if err = x.life.Err(); err == nil {
			value, err = run(ctx)
		}
	case <-ctx.Done():
		err = ctx.Err()
	}
	switch {
	case errors.Is(err, ring.ErrBarrier):
		return nil, nil
	case err != nil && x.life.Err() != nil:
		return nil, errExporterClosed
	}
	return value, err
}

func (x *linkExporter) close(abort bool) (err error) {
	x.end()
	x.turn <- struct{}{}
	defer func() { <-x.turn }()
	if abort {
		x.ring.Abort()
	} else {
		err = x.ring.Close()
	}
	x.forgetSources()
	x.forgetStreams()
	return err
}

type exporterSettings struct {
	Device                           deviceName
	Spec                             ring.Spec
	Protocol                         ring.Protocol
	Group                            string
	Timeout                          time.Duration
	Lossless, Block, Profile, Pauses bool
}

func openExporter(_ request, a exporterSettings) (any, error) {
	dev, err := a.Device.open()
	if err != nil {
		return nil, err
	}
	policy := ring.Policy{Protocol: a.Protocol, Timeout: a.Timeout, Blocking: a.Block, Timing: a.Profile, IgnoreBarrier: !a.Pauses}
	policy.Group = a.Group
	if a.Lossless {
		policy.Mode = ring.Lossless
	}
	e, err := ring.NewExporter(dev, a.Spec, policy)
	if err != nil {
		return nil, err
	}
	x := &linkExporter{
		ring: e, dev: dev, turn: make(chan struct{}, 1), numbers: make([]uint64, e.Spec().Stack),
		sources: map[sourceRange]frame.Array{}, streams: map[uintptr]*device.Stream{},
	}
	x.life, x.end = context.WithCancel(context.Background())
	return owned(x, func() {
		if x.life.Err() == nil {
			_ = x.close(true)
		}
	}), nil
}

// exporterCall has the arguments of all the operations on an exporter.
type exporterCall struct {
	Exporter ref[*linkExporter]
	Raw      RawFrames
	Meta     ring.Meta
	Stream   *uintptr
	Count    int
	Wait     *time.Duration
	Abort    bool
}

func exporterOperation(name string, run func(request, *linkExporter, exporterCall) (any, error)) {
	slow(name, func(r request, a exporterCall) (any, error) {
		return a.Exporter.v.inTurn(r, func(ctx context.Context) (any, error) {
			return run(request{ctx, r.arrays}, a.Exporter.v, a)
		})
	})
}

func init() {
	quick("link.open_exporter", openExporter)
	quick("link.exporter_stats", func(_ request, a exporterCall) (any, error) { return a.Exporter.v.ring.Stats(), nil })
	exporterOperation("link.export_raw", func(r request, x *linkExporter, a exporterCall) (any, error) {
		return true, x.exportRaw(r, a.Raw)
	})
	// With no stream the copy is over at the return, and so is the loan.
	exporterOperation("link.export", func(r request, x *linkExporter, a exporterCall) (any, error) {
		return true, x.ring.Export(r, r.arrays["frames"], nil, a.Meta)
	})
	exporterOperation("link.acquire", func(r request, x *linkExporter, a exporterCall) (any, error) {
		stream, err := x.stream(a.Stream)
		if err != nil {
			return nil, err
		}
		slot, err := x.ring.Acquire(r, stream)
		if err == nil {
			err = slot.Retain()
		}
		if err != nil {
			return nil, err
		}
		return give(slot), nil
	})
	exporterOperation("link.publish", func(_ request, x *linkExporter, a exporterCall) (any, error) {
		return true, x.ring.Publish(a.Count, a.Meta)
	})
	exporterOperation("link.wait_for_importers", func(r request, x *linkExporter, a exporterCall) (any, error) {
		ctx := r.Context
		if a.Wait != nil {
			var cancel func()
			ctx, cancel = context.WithTimeout(ctx, *a.Wait)
			defer cancel()
		}
		if err := x.ring.WaitForImporters(ctx, a.Count); !errors.Is(err, context.DeadlineExceeded) {
			return true, err
		}
		return false, nil
	})
	// The ring's drain cannot be interrupted, so after Ctrl-C it goes on by itself.
	slow("link.close_exporter", func(r request, a exporterCall) (any, error) {
		done := make(chan error, 1)
		go func() {
			done <- fault.Catch(func() error { return a.Exporter.v.close(a.Abort) })
		}()
		select {
		case err := <-done:
			return nil, err
		case <-r.Done():
			return nil, r.Err()
		}
	})
}
