package pipeline_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/pipeline"
)

// A saboteur is a source and a consumer, and panics on its third pass through one step.
type saboteur struct {
	*spy
	step   string
	passes atomic.Int32
}

func (s *saboteur) pass(step string) {
	if step == s.step && s.passes.Add(1) == 3 {
		panic("boom in " + step)
	}
}

func (s *saboteur) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	s.pass("read")
	frames, err := s.spy.Read(ctx, into)
	if err != nil {
		return frames, err
	}
	defer frames.Release()
	watched, err := frames.Buffer().Slice(frames.Offset(), frames.ByteSize(), func() { s.pass("release") })
	if err != nil {
		return frame.Stack{}, err
	}
	array, err := frame.FromBuffer(watched, 0, frames.DType(), frames.Shape()...)
	return frame.Stack{Array: array, Numbers: frames.Numbers}, err
}

func (s *saboteur) Stats() frame.SourceStats {
	s.pass("stats")
	return s.spy.Stats()
}

func (s *saboteur) Submit(frame.Stack) (func() error, error) {
	s.pass("submit")
	return func() error {
		s.pass("finish")
		return nil
	}, nil
}

func TestPanicIsTheErrorOfTheRun(t *testing.T) {
	s := newScene(t, cluster.Options{})
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for _, step := range []string{"read", "stats", "submit", "finish", "release", "progress"} {
			for _, threads := range []int{1, 2} {
				src := &saboteur{spy: s.source()}
				opt := pipeline.Options{Batch: 5, Threads: threads}
				opt.Progress = func(frame.SourceStats) { src.pass("progress") }
				p, f := s.start(t, dev, src.spy, opt, true) // it checks in the end that every buffer came back
				src.step = step                             // only now, since training reports progress too

				written := 0
				err := p.Run(t.Context(), src, src, pipeline.Clusters{Finder: f, Write: s.compare(&written)})
				if err == nil || !strings.HasPrefix(err.Error(), "internal error: boom in "+step+"\n") {
					t.Fatalf("a panic in %s on %d threads gave %v", step, threads, err)
				}
				stats, err := f.Stats()
				ok(t, err)
				if written != stats.Frames || written < 10 || written == frames {
					t.Errorf("%s on %d threads: %d searched, %d written", step, threads, stats.Frames, written)
				}
				// No ticket was left behind, so the finder still has all its room.
				ok(t, p.Run(t.Context(), src.spy, pipeline.Clusters{Finder: f}))
			}
		}
	})
}
