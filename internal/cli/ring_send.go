package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/ring"
)

type sendJob struct {
	source  sourceFlags
	compute computeFlags
	spec    ring.Spec
	policy  ring.Policy
	readers int
	rate    float64
}

// sendSummary is the JSON of ring send. Its keys are stable.
type sendSummary struct {
	Finished      bool `json:"finished"`
	Frames        int  `json:"frames"`
	SkippedFrames int  `json:"skipped_frames"`
	PausedFrames  int  `json:"paused_frames"`
	ring.Spec
	Mode            ring.Mode         `json:"mode"`
	Protocol        ring.Protocol     `json:"protocol"`
	Device          string            `json:"device"`
	Seconds         float64           `json:"seconds"`
	FramesPerSecond float64           `json:"frames_per_second"`
	Source          frame.SourceStats `json:"source"`
	Warnings        []frame.Warning   `json:"warnings"`
}

func newRingSendCommand() *cobra.Command {
	j := sendJob{spec: ring.Spec{Slots: 3, Stack: 1}, policy: ring.Policy{Protocol: ring.V05}}
	cmd := newCommand("send DATA NAME", "Write the frames of a run to a ring", []string{"DATA", "NAME"},
		func(cmd *cobra.Command, c *console, args []string) error {
			if j.spec.Name = ringName(args[1]); j.policy.Mode == ring.Lossless && !cmd.Flags().Changed("readers") {
				j.readers = 1
			}
			return j.run(cmd.Context(), c, args[0])
		})
	cmd.Example = "  photonflow ring send data_master_0.json frames --mode lossless --stack 512"
	fs := cmd.Flags()
	fs.Var(choiceValue(&j.policy.Mode, ring.Latest, ring.Lossless), "mode", "overwrite what a slow reader has not taken, or wait for it")
	fs.Var(intValue(&j.readers, 0, ring.MaxImporters), "readers", "wait for this many readers before the first frame (default 1 if lossless, else 0)")
	fs.Var(choiceValue(&j.policy.Protocol, ring.V05, ring.V06), "protocol", "the wire format of cuda-link 1.x, or of 2.x")
	fs.Var(intValue(&j.spec.Slots, 1, ring.MaxSlots), "slots", "slots in the ring")
	fs.Var(intValue(&j.spec.Stack, 1, ring.MaxStack), "stack", "frames in a slot; a stock peer sees them as one tall frame")
	fs.Var(positiveValue(&j.rate), "rate", "frames a second (default as fast as they go)")
	j.source.add(fs)
	j.compute.addDevice(fs)
	return cmd
}

// open returns the frames with each pixel's channels side by side in a row.
func (j sendJob) open(path string) (_ frame.Source, channels int, err error) {
	images, err := openImages(path, j.source)
	switch {
	case err != nil:
		return nil, 0, err
	case images != nil:
		return images, images.channels, nil
	}
	run, err := j.source.open(path, j.compute.threads)
	return run, 1, err
}

func (j sendJob) run(ctx context.Context, c *console, path string) error {
	src, channels, err := j.open(path)
	if err != nil {
		return err
	}
	defer src.Close()
	info, spec := src.Info(), j.spec
	spec.Height, spec.Width, spec.Channels, spec.DType, spec.Detector = info.Rows, info.Cols/channels, channels, info.DType, info.Detector
	dev, err := j.compute.openDevice(c)
	if err != nil {
		return err
	}
	defer dev.Close()
	// A batch is whole stacks, so that the slots go out full.
	j.compute.batch = spec.Stack * max(stage.BatchFrames(info.Rows*info.Cols*info.DType.Size())/spec.Stack, 1)
	pipe, err := j.compute.newPipeline(dev, info, c)
	if err != nil {
		return err
	}
	defer pipe.Close()
	e, err := ring.NewExporter(dev, spec, j.policy)
	if err != nil {
		return err
	}
	defer e.Abort() // unless it was closed: readers must not take a part of the run for all of it
	if j.readers > 0 {
		c.note("ring %s is waiting for readers: %d", spec.Name, j.readers)
		if err := e.WaitForImporters(ctx, j.readers); err != nil {
			return cutShort(err, "no frame was sent")
		}
	}

	s := sendSummary{Spec: e.Spec(), Mode: j.policy.Mode, Protocol: j.policy.Protocol, Device: dev.Info().ID}
	started, stopBar := time.Now(), c.startBar("send", info.Frames, src.Stats())
	stop := pipe.Run(ctx, src, pipeline.Func(func(frames frame.Stack) error { return j.export(ctx, e, frames, started, &s) }))
	stopBar()
	s.Source = src.Stats()
	if s.SkippedFrames = skipped(s.Source); errors.Is(stop, context.Canceled) && s.Frames+s.PausedFrames+s.SkippedFrames == info.Frames {
		stop = nil // the signal came after the last frame
	}
	if s.Finished = stop == nil; s.Finished {
		if err := e.Close(); err != nil {
			return err
		}
	} else if !errors.Is(stop, context.Canceled) {
		return cutShort(stop, "%d frames were sent", s.Frames)
	}
	took := time.Since(started)
	s.Seconds, s.FramesPerSecond = took.Seconds(), perSecond(s.Frames, took)
	if err := s.report(c, info); err != nil || s.Finished {
		return err
	}
	return cutShort(stop, "%d frames were sent, and the readers are told that the run is unfinished", s.Frames)
}

// export sends a batch, a stack at a time, and counts it in s.
func (j sendJob) export(ctx context.Context, e *ring.Exporter, frames frame.Stack, started time.Time, s *sendSummary) error {
	for from := 0; from < frames.Len(); from += s.Stack {
		stack, err := frames.Slice(from, min(from+s.Stack, frames.Len()))
		if err != nil {
			return err
		}
		var early time.Duration
		if j.rate > 0 {
			const longest = 1e9 // seconds, which a Duration still holds
			early = time.Duration(min(float64(s.Frames+s.PausedFrames)/j.rate, longest)*float64(time.Second)) - time.Since(started)
		}
		if err := sleep(ctx, early); err != nil {
			return err
		}
		switch err := e.Export(ctx, stack.Array, nil, ring.Meta{Numbers: stack.Numbers}); {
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

func (s *sendSummary) report(c *console, info frame.Info) error {
	s.Warnings = joinWarnings(s.Source.Warnings)
	if slices.ContainsFunc(info.Mask, func(m uint8) bool { return m != 0 }) {
		s.Warnings = append(s.Warnings, frame.Warning{Code: "unread_pixels", Message: info.Name +
			": some pixels were not read out, which a ring cannot mark; save them (convert --write-mask) and give that mask to find"})
	}
	if s.PausedFrames > 0 {
		s.Warnings = append(s.Warnings, frame.Warning{Code: "paused_frames", Message: fmt.Sprintf(
			"%d frames were left out while TouchDesigner asked for a pause; send again, or in lossless mode", s.PausedFrames)})
	}
	var l lines
	l.add("frames", "%d of %s sent, %d skipped", s.Frames, ringForm(s.Spec), s.SkippedFrames)
	l.add("ring", "%s on %s: %v, %s, %d slots, in stacks of %d", s.Name, s.Device, s.Mode, s.Protocol, s.Slots, s.Stack)
	l.add("rate", "%.0f frames/s: %.2f s", s.FramesPerSecond, s.Seconds)
	return c.report(s, l, s.Warnings)
}
