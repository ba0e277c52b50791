package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/ring"
)

// A liveFeed gives the acquisitions of a stream, or the sessions of a ring.
type liveFeed struct {
	stream   *detector.Stream // nil for a ring
	ring     string
	attached atomic.Bool
	passed   atomic.Int64 // frames of the ring's refused sessions
}

// A streamError spoils one acquisition, and the feed can go on to the next.
type streamError struct{ error }

func (e streamError) Unwrap() error { return e.error }

// brokenOff reports whether a source ended its acquisition with this error, and may have another.
func brokenOff(err error) bool {
	return errors.Is(err, ring.ErrExporterLost) || errors.As(err, new(streamError)) && !errors.Is(err, context.Canceled)
}

// An acquisition is a Sequence that can only go on.
type acquisition struct {
	frame.Source
	name  string // the receiver's: untrusted text
	index uint64
	early int // frames that a ring had carried before we attached
}

func (a acquisition) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	frames, err := a.Source.Read(ctx, into)
	if _, streamed := a.Source.(*detector.Acquisition); streamed && err != nil {
		err = streamError{err}
	}
	return frames, err
}

func (a acquisition) Stats() frame.SourceStats {
	s := a.Source.Stats()
	if s.Missing += a.early; a.early > 0 {
		s.Warnings = append(s.Warnings, frame.Warning{Code: "missing_frames", Message: fmt.Sprintf(
			"%s had carried %d frames before live attached; have its writer wait for a reader (ring send --readers 1)", a.Info().Name, a.early)})
	}
	return s
}

func (a acquisition) Tell() int {
	s := a.Stats()
	return s.Delivered + skipped(s)
}

func (acquisition) Seek(int) error { return errors.ErrUnsupported }

func (f *liveFeed) open(address string, opt detector.StreamOptions) (err error) {
	if name, ok := strings.CutPrefix(address, ringScheme); ok {
		f.ring = name
		return nil
	}
	f.stream, err = detector.Subscribe(address, opt)
	return err
}

func (f *liveFeed) connected() bool {
	return f.attached.Load() || f.stream != nil && f.stream.Connected()
}

func (f *liveFeed) refused() int {
	if f.stream == nil {
		return int(f.passed.Load())
	}
	return f.stream.Passed()
}

func (f *liveFeed) next(ctx context.Context, dev *device.Device, c *console) (acquisition, error) {
	if f.stream != nil {
		a, err := f.stream.Next(ctx)
		if err != nil {
			return acquisition{}, streamError{err}
		}
		const longest = 4096
		name := a.FileName()
		return acquisition{Source: a, name: strings.ToValidUTF8(name[:min(len(name), longest)], "\ufffd"), index: a.FileIndex()}, nil
	}
	before, err := awaitRing(ctx, f.ring, c)
	if err != nil {
		return acquisition{}, err
	}
	src, err := ring.OpenSource(ctx, dev, f.ring)
	if err != nil {
		return acquisition{}, err
	}
	f.attached.Store(true)
	return acquisition{Source: src, name: f.ring, index: src.Ring().Session, early: earlyFrames(before, src.Ring())}, nil
}

// earlyFrames returns how many frames a reader has missed for certain, from the ring before and after it attached.
func earlyFrames(before, after ring.Info) int {
	switch {
	case before.Session != after.Session || before.PID != after.PID || before.Frames > after.Frames:
		return 0 // another session, which may have the same number: they start again after a clean close
	case before.Mode == ring.Latest: // as a stock writer's always is; the newest slot still comes
		return max(int(before.Frames)-before.Stack, 0)
	}
	return int(before.Frames)
}

// pass goes through a refused session of a ring, which would otherwise be the next one again, and whose writer may
// be waiting for us. A stream does so by itself.
func (f *liveFeed) pass(ctx context.Context, a acquisition) error {
	if f.stream != nil {
		return nil
	}
	slot, err := frame.Of([]uint8{}, ring.MaxStack, 0, 0) // a ring looks only at the length
	for before := f.passed.Load(); err == nil; {
		var frames frame.Stack
		frames, err = a.Read(ctx, slot)
		frames.Release()
		s := a.Stats()
		f.passed.Store(before + int64(s.Delivered+s.Dropped+s.Missing))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) || brokenOff(err) {
		return nil
	}
	return err
}

func (f *liveFeed) finish(a acquisition) {
	if f.attached.Store(false); a.Source != nil {
		_ = a.Close()
	}
}

func (f *liveFeed) close() {
	if f.stream != nil {
		_ = f.stream.Close()
	}
}
