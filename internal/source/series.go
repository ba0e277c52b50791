package source

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/ring"
)

// A Series gives the acquisitions of a receiver's stream, or the sessions of a ring, one after another. Connected and
// Refused may be called from any goroutine.
type Series struct {
	stream   *detector.Stream // nil for a ring
	ring     string
	observer report.Observer
	attached atomic.Bool
	passed   atomic.Int64 // frames of the ring's refused sessions
}

// Subscribe opens tcp://HOST:PORT or ring://NAME. From then on a stream's frames do not wait.
func Subscribe(address string, opt detector.StreamOptions, observer report.Observer) (*Series, error) {
	if IsRing(address) {
		return &Series{ring: RingName(address), observer: observer}, nil
	}
	stream, err := detector.Subscribe(address, opt)
	if err != nil {
		return nil, err
	}
	return &Series{stream: stream, observer: observer}, nil
}

// SeriesTraits returns those that the acquisitions at this address will have.
func SeriesTraits(address string) Traits { return Traits{Lends: IsRing(address), Transient: true} }

// A Refusal spoils one acquisition, and the series can go on to the next.
type Refusal struct{ Cause error }

func (r Refusal) Error() string { return r.Cause.Error() }
func (r Refusal) Unwrap() error { return r.Cause }

// An Acquisition is one Sequence of a series.
type Acquisition struct {
	forward
	FileName  string // the receiver's, or the ring's name: untrusted text
	FileIndex uint64

	series   *Series
	early    int // frames that a ring had carried before we attached
	warnings []frame.Warning
}

// Next waits for an acquisition. The caller closes it.
func (s *Series) Next(ctx context.Context, dev *device.Device) (*Acquisition, error) {
	if s.stream == nil {
		return s.nextSession(ctx, dev)
	}
	src, err := s.stream.Next(ctx)
	if err != nil {
		return nil, Refusal{err}
	}
	const longest = 4096
	name := src.FileName()
	a := &Acquisition{FileName: strings.ToValidUTF8(name[:min(len(name), longest)], "\ufffd"), FileIndex: src.FileIndex(), series: s}
	a.src, a.info, a.traits = src, src.Info(), SeriesTraits(StreamScheme)
	a.breaksOff = func(error) bool { return true }
	return a, nil
}

func (s *Series) nextSession(ctx context.Context, dev *device.Device) (*Acquisition, error) {
	before, err := AwaitRing(ctx, s.ring, s.observer)
	if err != nil {
		return nil, err
	}
	src, err := ring.OpenSource(ctx, dev, s.ring)
	if err != nil {
		return nil, err
	}
	s.attached.Store(true)
	a := &Acquisition{FileName: s.ring, FileIndex: src.Ring().Session, series: s, early: earlyFrames(before, src.Ring())}
	a.src, a.info, a.traits = src, src.Info(), SeriesTraits(RingScheme)
	a.breaksOff = writerLost
	return a, nil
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

// SetMask replaces the mask before the first Read, for the reason given.
func (a *Acquisition) SetMask(mask []uint8, why frame.Warning) {
	a.info.Mask, a.warnings = mask, append(a.warnings, why)
}

// Stats counts a ring's early frames as missing.
func (a *Acquisition) Stats() frame.SourceStats {
	stats := a.src.Stats()
	stats.Warnings = append(stats.Warnings, a.warnings...)
	if a.early > 0 {
		stats.Missing += a.early
		stats.Warnings = slices.DeleteFunc(stats.Warnings, func(w frame.Warning) bool {
			return w.Code == "joined_late" // the next says so
		})
		stats.Warnings = append(stats.Warnings, report.Warningf("missing_frames",
			"%s had carried %d frames before live attached; have its writer wait for a reader (ring send --readers 1)", a.info.Name, a.early))
	}
	return stats
}

// Refuse goes through the frames of a ring's session, which would otherwise be the next one again, and whose writer
// may be waiting for us. A stream does so by itself.
func (a *Acquisition) Refuse(ctx context.Context) error {
	s := a.series
	if s.stream != nil {
		return nil
	}
	before := s.passed.Load()
	slot, err := frame.Of([]uint8{}, ring.MaxStack, 0, 0) // a ring looks only at the length
	for err == nil {
		var frames frame.Stack
		frames, err = a.Read(ctx, slot)
		frames.Release()
		stats := a.Stats()
		s.passed.Store(before + int64(stats.Delivered+stats.Dropped+stats.Missing))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// Close ends the acquisition, and leaves the series open.
func (a *Acquisition) Close() error {
	a.series.attached.Store(false)
	if session, isRing := a.src.(*ring.Source); isRing && a.wantsMore() {
		session.Abort()
	}
	return a.src.Close()
}

// Connected reports whether frames could come now.
func (s *Series) Connected() bool {
	return s.attached.Load() || s.stream != nil && s.stream.Connected()
}

// Refused returns how many frames came in acquisitions that were not searched.
func (s *Series) Refused() int {
	if s.stream == nil {
		return int(s.passed.Load())
	}
	return s.stream.Passed()
}

// Close unsubscribes.
func (s *Series) Close() {
	if s.stream != nil {
		_ = s.stream.Close()
	}
}
