package device

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/internal/cuda"
)

// A handle is an object of the driver. It keeps its device open.
type handle struct {
	dev     *Device
	id      uintptr
	destroy func(uintptr) error // nil if borrowed
	closed  atomic.Bool
}

func (h *handle) open(d *Device, create func() (uintptr, error), destroy func(uintptr) error) (err error) {
	if err := d.join(); err != nil {
		return err
	}
	if h.id, err = create(); err != nil {
		d.leave()
		return err
	}
	h.dev, h.destroy = d, destroy
	return nil
}

var errClosed = fmt.Errorf("device: stream, event or module %w", ErrReleased)

func (h *handle) check() error {
	if h.dev == nil || h.closed.Load() {
		return errClosed
	}
	return nil
}

func (h *handle) close() error {
	if h.dev == nil || h.closed.Swap(true) {
		return nil
	}
	defer h.dev.leave()
	if h.destroy == nil {
		return nil
	}
	return h.destroy(h.id)
}

// Stream is a queue of work on a GPU, done in order.
type Stream struct{ handle }

// NewStream makes a stream that does not wait for CUDA's default one.
func (d *Device) NewStream() (*Stream, error) { return d.newStream(d.ctx.NewStream) }

// NewPriorityStream is NewStream for kernels whose blocks go ahead of those that wait on ordinary streams.
func (d *Device) NewPriorityStream() (*Stream, error) { return d.newStream(d.ctx.NewPriorityStream) }

func (d *Device) newStream(create func() (uintptr, error)) (*Stream, error) {
	s := new(Stream)
	if err := s.open(d, create, d.ctx.DestroyStream); err != nil {
		return nil, err
	}
	return s, nil
}

// BorrowStream wraps another library's CUstream; 0 is the default stream. Close leaves it open.
func (d *Device) BorrowStream(id uintptr) (*Stream, error) {
	s := new(Stream)
	if err := s.open(d, func() (uintptr, error) { return id, nil }, nil); err != nil {
		return nil, err
	}
	return s, nil
}

// ID returns the CUstream, for another library.
func (s *Stream) ID() uintptr { return s.id }

// Record makes e stand for the work queued so far.
func (s *Stream) Record(e *Event) error {
	if e == nil {
		return errors.New("device: no event to record")
	}
	if err := errors.Join(s.check(), e.check()); err != nil {
		return err
	}
	return s.dev.ctx.Record(e.id, s.id)
}

// After makes later work wait for e, as last recorded, without blocking the caller. A nil event is no wait.
func (s *Stream) After(e *Event) error {
	if e == nil {
		return nil
	}
	if err := errors.Join(s.check(), e.check()); err != nil {
		return err
	}
	return s.dev.ctx.WaitEvent(s.id, e.id)
}

// Synchronize blocks until the queued work is done. To be able to give up, record an event and wait for that.
func (s *Stream) Synchronize() error {
	if err := s.check(); err != nil {
		return err
	}
	return s.dev.ctx.SynchronizeStream(s.id)
}

// Close gives up the stream, which may be nil. Work already queued still runs.
func (s *Stream) Close() error {
	if s == nil {
		return nil
	}
	return s.close()
}

// Event is a point in a stream. One that is nil, or was never recorded, counts as done.
type Event struct{ handle }

// NewEvent makes an event that orders work.
func (d *Device) NewEvent() (*Event, error) { return d.newEvent(cuda.EventDisableTiming) }

// NewTimingEvent makes an event that also keeps the time, for Since. It costs more to record.
func (d *Device) NewTimingEvent() (*Event, error) { return d.newEvent(0) }

func (d *Device) newEvent(flags uintptr) (*Event, error) {
	e := new(Event)
	if err := e.open(d, func() (uintptr, error) { return d.ctx.NewEvent(flags) }, d.ctx.DestroyEvent); err != nil {
		return nil, err
	}
	return e, nil
}

// Done reports whether the work before e has finished.
func (e *Event) Done() (bool, error) {
	if e == nil {
		return true, nil
	}
	if err := e.check(); err != nil {
		return false, err
	}
	return e.dev.ctx.QueryEvent(e.id)
}

// Wait blocks until e is done or ctx ends.
func (e *Event) Wait(ctx context.Context) error {
	if e != nil && ctx.Done() == nil {
		if err := e.check(); err != nil {
			return err
		}
		return e.dev.ctx.SynchronizeEvent(e.id)
	}
	// The driver's wait cannot be interrupted, so this one polls: hard while a batch may still be running, as
	// the driver would, then gently.
	const eager, nap = 5 * time.Millisecond, 200 * time.Microsecond
	for start := time.Now(); ; {
		if done, err := e.Done(); done || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if time.Since(start) < eager {
			runtime.Gosched()
		} else {
			time.Sleep(nap)
		}
	}
}

// Since returns the GPU time from start to e. Both are timing events, and done.
func (e *Event) Since(start *Event) (time.Duration, error) {
	if e == nil || start == nil {
		return 0, errors.New("device: no event to time")
	}
	if err := errors.Join(e.check(), start.check()); err != nil {
		return 0, err
	}
	return e.dev.ctx.Elapsed(start.id, e.id)
}

// Close gives up the event, which may be nil.
func (e *Event) Close() error {
	if e == nil {
		return nil
	}
	return e.close()
}

// Timing is how long each step of some work was busy with some frames. The steps overlap.
type Timing struct {
	Frames                   int
	Upload, Kernel, Download time.Duration
}
