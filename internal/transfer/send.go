package transfer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/ring"
)

// SendSpec is the settings of Send.
type SendSpec struct {
	// Int32 sends a .npy file of that type as it is. Otherwise it holds raw frames, for uint16.
	Int32   bool
	Reading source.Options
	Ring    ring.Spec // the form of the frames comes from the run
	Policy  ring.Policy
	Readers int     // to wait for before the first frame
	Rate    float64 // frames a second; 0 is as fast as they go
	// OpenDevice returns the device of the ring, which Send closes.
	OpenDevice func() (*device.Device, error)
}

// Sent tells of a Send. The keys of its JSON are stable.
type Sent struct {
	Finished      bool `json:"finished"`
	Frames        int  `json:"frames"`
	SkippedFrames int  `json:"skipped_frames"`
	PausedFrames  int  `json:"paused_frames"`
	UntakenFrames int  `json:"untaken_frames"` // of Frames, by any reader of a lossless ring
	ring.Spec
	Mode            ring.Mode         `json:"mode"`
	Protocol        ring.Protocol     `json:"protocol"`
	Device          string            `json:"device"`
	Seconds         float64           `json:"seconds"`
	FramesPerSecond float64           `json:"frames_per_second"`
	Source          frame.SourceStats `json:"source"`
	Warnings        []frame.Warning   `json:"warnings"`
}

// openFrames returns the frames with each pixel's channels side by side in a row.
func openFrames(path string, spec SendSpec) (_ frame.Source, channels int, err error) {
	images, err := openImages(path, spec.Reading, spec.Int32)
	switch {
	case err != nil:
		return nil, 0, err
	case images != nil && (!spec.Int32 || images.info.DType == frame.Int32):
		return images, images.channels, nil
	case spec.Int32:
		if images != nil {
			_ = images.Close()
		}
		return nil, 0, fmt.Errorf("%s is not a .npy file of int32 frames, which --int32 is for", path)
	}
	run, err := source.OpenFile(path, spec.Reading)
	return run, 1, err
}

// Send writes the frames of a run to a ring.
func Send(ctx context.Context, spec SendSpec, path string) (*Sent, error) {
	src, channels, err := openFrames(path, spec)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	info, form, observer := src.Info(), spec.Ring, spec.Reading.Observer
	form.Height, form.Width, form.Channels = info.Rows, info.Cols/channels, channels
	form.DType, form.Detector = info.DType, info.Detector
	dev, err := spec.OpenDevice()
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	// A batch is whole stacks, so that the slots go out full.
	batch := form.Stack * max(stage.BatchFrames(info.Rows*info.Cols*info.DType.Size())/form.Stack, 1)
	pipe, err := pipeline.New(dev, info, pipeline.Options{Batch: batch, Threads: spec.Reading.Threads})
	if err != nil {
		return nil, err
	}
	defer pipe.Close()
	exporter, err := ring.NewExporter(dev, form, spec.Policy)
	if err != nil {
		return nil, err
	}
	defer exporter.Abort() // unless it was closed: readers must not take a part of the run for all of it
	if spec.Readers > 0 {
		observer.Note("ring %s is waiting for readers: %d", form.Name, spec.Readers)
		if err := exporter.WaitForImporters(ctx, spec.Readers); err != nil {
			return nil, report.CutShort(err, "no frame was sent")
		}
	}

	s := &sender{exporter: exporter, rate: spec.Rate, started: time.Now()}
	s.Sent = Sent{Spec: exporter.Spec(), Mode: spec.Policy.Mode, Protocol: spec.Policy.Protocol, Device: dev.Info().ID}
	step := observer.Begin("send", info.Frames, src.Stats())
	pipe.OnProgress(step.Advance)
	stop := pipe.Run(ctx, src, pipeline.Func(func(frames frame.Stack) error { return s.export(ctx, frames) }))
	step.End()
	return s.finish(src, stop)
}

// A sender is a Send under way.
type sender struct {
	Sent
	exporter *ring.Exporter
	rate     float64
	started  time.Time
}

// export sends a batch, a stack at a time, and counts it.
func (s *sender) export(ctx context.Context, frames frame.Stack) error {
	for from := 0; from < frames.Len(); from += s.Stack {
		stack, err := frames.Slice(from, min(from+s.Stack, frames.Len()))
		if err != nil {
			return err
		}
		if err := s.pace(ctx); err != nil {
			return err
		}
		switch err := s.exporter.Export(ctx, stack.Array, nil, ring.Meta{Numbers: stack.Numbers}); {
		case errors.Is(err, ring.ErrBarrier):
			s.PausedFrames += stack.Len()
		case err != nil:
			return err
		default:
			s.Frames += stack.Len()
		}
	}
	return nil
}

// pace waits until the next frame is due.
func (s *sender) pace(ctx context.Context) error {
	if s.rate > 0 {
		const longest = 1e9 // seconds, which a Duration still holds
		due := time.Duration(min(float64(s.Frames+s.PausedFrames)/s.rate, longest) * float64(time.Second))
		if early := due - time.Since(s.started); early > 0 {
			select {
			case <-time.After(early):
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

func (s *sender) finish(src frame.Source, stop error) (*Sent, error) {
	info := src.Info()
	s.Source = src.Stats()
	s.SkippedFrames = report.Skipped(s.Source)
	interrupted := errors.Is(stop, context.Canceled)
	// A signal that comes after the last frame stops nothing.
	s.Finished = stop == nil || interrupted && s.Frames+s.PausedFrames+s.SkippedFrames == info.Frames
	var lost error
	switch {
	case s.Finished:
		lost = s.exporter.Close()
		if lost != nil && !errors.Is(lost, ring.ErrImporterLost) {
			return nil, lost
		}
	case !interrupted:
		return nil, report.CutShort(stop, "%d frames were sent", s.Frames)
	}
	took := time.Since(s.started)
	s.Seconds, s.FramesPerSecond = took.Seconds(), report.PerSecond(s.Frames, took)
	s.Warnings = report.JoinWarnings(s.Source.Warnings, warnOfUnread(info, "a ring", "convert --write-mask"))
	s.Warnings = append(s.Warnings, warnOfHighGain(info, "a ring")...)
	if s.PausedFrames > 0 {
		s.Warnings = append(s.Warnings, report.Warningf("paused_frames",
			"%d frames were left out while TouchDesigner asked for a pause; send again, or in lossless mode", s.PausedFrames))
	}
	s.UntakenFrames = s.exporter.Stats().Untaken
	if lost != nil {
		s.Finished = false
		return &s.Sent, lost
	}
	if s.UntakenFrames > 0 {
		s.Warnings = append(s.Warnings, report.Warningf("untaken_frames",
			"no reader took %d of the %d frames: they were sent while none was attached",
			s.UntakenFrames, s.Frames))
	}
	if !s.Finished {
		return &s.Sent, report.CutShort(stop, "%d frames were sent, and the readers are told that the run is unfinished", s.Frames)
	}
	return &s.Sent, nil
}

// Lines returns the summary for people.
func (s *Sent) Lines() (lines report.Lines) {
	lines.Add("frames", "%d of %s sent, %d skipped", s.Frames, Form(s.Spec), s.SkippedFrames)
	lines.AddIf(s.UntakenFrames > 0, "not taken", "%d frames", s.UntakenFrames)
	lines.Add("ring", "%s on %s: %v, %s, %d slots, in stacks of %d", s.Name, s.Device, s.Mode, s.Protocol, s.Slots, s.Stack)
	lines.Add("rate", "%.0f frames/s: %.2f s", s.FramesPerSecond, s.Seconds)
	return lines
}
