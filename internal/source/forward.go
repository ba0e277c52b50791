package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/ring"
)

// forward makes a Sequence of a source that can only go on. Its positions count the frames that the source has had.
type forward struct {
	info   frame.Info
	traits Traits
	// breaksOff, if set, reports whether an error of the source ends its frames, and leaves those before it valid.
	breaksOff func(error) bool

	mu        sync.Mutex // guards the rest. It is not held during a read, so that Stats never waits for a frame
	src       frame.Source
	position  int
	from, to  int // a to of 0 is the source's end
	delivered int
	ended     bool
	broken    error
}

// Forward opens any source, which then belongs to the caller still: closing the sequence leaves it open.
func Forward(src frame.Source) OpenFunc {
	return func(from, to int) (Sequence, error) {
		f := &forward{info: src.Info(), src: src, from: from, to: to}
		f.breaksOff = func(err error) bool { return errors.Is(err, ring.ErrExporterLost) }
		if left := f.info.Frames; left >= 0 && (to == 0 || to > left) {
			f.to = left
		}
		return f, nil
	}
}

func (f *forward) Info() frame.Info                         { return f.info }
func (f *forward) Traits() Traits                           { return f.traits }
func (*forward) Join(context.Context, *device.Device) error { return nil }
func (*forward) Close() error                               { return nil }

func (f *forward) Tell() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(f.position, f.from)
}

func (f *forward) Seek(position int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if position < f.position {
		return fmt.Errorf("%s cannot be read a second time", f.info.Name)
	}
	f.from = position
	return nil
}

func (f *forward) End() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.ended:
		return max(f.position, f.from)
	case f.to > 0:
		return f.to
	}
	return -1
}

// wantsMore reports whether reading has yet to reach the source's end, or the last frame wanted.
func (f *forward) wantsMore() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.ended && (f.to == 0 || f.position < f.to)
}

func (f *forward) Broken() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.broken
}

// Stats leaves the frames before the first wanted position out of those delivered.
func (f *forward) Stats() (stats frame.SourceStats) {
	f.mu.Lock()
	src, delivered := f.src, f.delivered
	f.mu.Unlock()
	if src != nil {
		stats = src.Stats()
	}
	stats.Delivered = delivered
	return stats
}

func (f *forward) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	for {
		src, n, wanted := f.plan(into.Shape()[0])
		if n == 0 {
			return frame.Stack{}, io.EOF
		}
		room, err := into.Slice(0, n)
		if err != nil {
			return frame.Stack{}, err
		}
		skippedBefore := report.Skipped(src.Stats())
		frames, err := src.Read(ctx, room)
		skipped := report.Skipped(src.Stats()) - skippedBefore
		if err := f.count(frames.Len(), skipped, wanted, err); err != nil {
			return frame.Stack{}, err
		}
		if wanted {
			return frames, nil
		}
		frames.Release()
	}
}

// plan returns how many frames to read next, which is 0 at the end, and whether they are wanted or passed over.
func (f *forward) plan(room int) (src frame.Source, n int, wanted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.ended || f.to > 0 && f.position >= f.to:
		f.ended = true
		return nil, 0, false
	case f.position < f.from:
		return f.src, min(room, f.from-f.position), false
	case f.to > 0:
		return f.src, min(room, f.to-f.position), true
	}
	return f.src, room, true
}

// count books the outcome of a read, and returns the error for the caller.
func (f *forward) count(frames, skipped int, wanted bool, err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.position += frames + skipped
	if wanted {
		f.delivered += frames
	}
	switch {
	case err == nil || errors.Is(err, context.Canceled):
	case errors.Is(err, io.EOF):
		f.ended = true
	case f.breaksOff != nil && f.breaksOff(err):
		f.ended, f.broken = true, err
		return io.EOF
	}
	return err
}
