package cli

import (
	"context"
	"errors"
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
}

// A streamError spoils one acquisition of a stream, which can go on to the next.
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
}

func (a acquisition) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	frames, err := a.Source.Read(ctx, into)
	if _, streamed := a.Source.(*detector.Acquisition); streamed && err != nil {
		err = streamError{err}
	}
	return frames, err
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
		return 0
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
		return acquisition{a, strings.ToValidUTF8(name[:min(len(name), longest)], "\ufffd"), a.FileIndex()}, nil
	}
	if _, err := awaitRing(ctx, f.ring, c); err != nil {
		return acquisition{}, err
	}
	src, err := ring.OpenSource(ctx, dev, f.ring)
	if err != nil {
		return acquisition{}, err
	}
	f.attached.Store(true)
	return acquisition{src, f.ring, src.Ring().Session}, nil
}

func (f *liveFeed) finish(a acquisition) {
	f.attached.Store(false)
	_ = a.Close()
}

func (f *liveFeed) close() {
	if f.stream != nil {
		_ = f.stream.Close()
	}
}
