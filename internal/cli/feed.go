package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
)

// feedFlags are the part of a command line that find and hist have in common.
type feedFlags struct {
	data     string
	source   sourceFlags
	pedestal pedestalFlags
	compute  computeFlags
	force    bool
}

// A feed takes the frames of DATA to a device, for any consumers. That DATA is a file is known to inputs alone.
type feed struct {
	in     *inputs
	frames frame.Source // those still to come
	dev    *device.Device
	pipe   *pipeline.Pipeline

	begun, started, ended time.Time
	stop                  error // the end of the context, if that is what ended the run
}

// open refuses outputs that would replace an input, or one of the other files that the command reads.
func (f *feed) open(flags feedFlags, c *console, outputs []string, others ...string) (err error) {
	f.begun = time.Now()
	if f.in, err = openInputs(flags.data, flags.source, flags.pedestal, flags.compute.threads); err != nil {
		return err
	}
	f.frames = f.in.data
	if err := checkOutputs(outputs, append(f.in.paths(), others...)); err != nil {
		return err
	}
	if f.dev, err = flags.compute.openDevice(c); err != nil {
		return err
	}
	f.pipe, err = flags.compute.newPipeline(f.dev, f.frames.Info(), c)
	return err
}

// peek returns the next n frames, or as many as there are, and leaves them for run.
func (f *feed) peek(ctx context.Context, n int) (first frame.Stack, err error) {
	if first, f.frames, err = f.pipe.Peek(ctx, f.frames, n); err == nil {
		err = f.checkCount(first.Len())
	}
	return first, err
}

// run returns no error if ctx ends: what was done until then is still to be written.
func (f *feed) run(ctx context.Context, c *console, name string, consumers ...pipeline.Consumer) error {
	stopBar := c.startBar(name, f.in.remaining(), f.frames.Stats())
	defer stopBar()
	f.started = time.Now()
	err := f.pipe.Run(ctx, f.frames, consumers...)
	if f.ended = time.Now(); errors.Is(err, context.Canceled) {
		f.stop, err = err, nil
	}
	return err
}

// checkCount refuses a result made of no frames.
func (f *feed) checkCount(frames int) error {
	switch {
	case frames > 0:
		return nil
	case f.stop != nil:
		return f.stop
	case f.in.darkFrames > 0:
		return fmt.Errorf("%s: all frames after the dark ones were skipped", f.frames.Info().Name)
	}
	return fmt.Errorf("%s: all frames were skipped", f.frames.Info().Name)
}

func (f *feed) close() {
	if f.pipe != nil {
		f.pipe.Close()
	}
	if f.dev != nil {
		_ = f.dev.Close()
	}
	if f.in != nil {
		f.in.close()
	}
}

// feedSummary is the JSON that find and hist have in common. Its keys are stable.
type feedSummary struct {
	Finished      bool `json:"finished"`
	Frames        int  `json:"frames"`
	SkippedFrames int  `json:"skipped_frames"`

	StartupSeconds  float64 `json:"startup_seconds"`
	FinishSeconds   float64 `json:"finish_seconds"`
	FramesPerSecond float64 `json:"frames_per_second"`

	Device     string `json:"device"`
	DeviceName string `json:"device_name"`
	Fallback   string `json:"fallback,omitempty"`
	Backend    string `json:"backend"`
	Threads    int    `json:"threads"`
	Batch      int    `json:"batch"`

	Outputs    []string           `json:"outputs"`
	Source     frame.SourceStats  `json:"source"`
	DarkSource *frame.SourceStats `json:"dark_source,omitempty"`
	Warnings   []frame.Warning    `json:"warnings"`
}

func (f *feed) summary(frames int, backend string, threads int) feedSummary {
	source, dev := f.frames.Stats(), f.dev.Info()
	s := feedSummary{
		Finished: f.stop == nil, Frames: frames, SkippedFrames: skipped(source),
		StartupSeconds: f.started.Sub(f.begun).Seconds(), FramesPerSecond: perSecond(frames, f.ended.Sub(f.started)),
		Device: dev.ID, DeviceName: dev.Name, Backend: backend, Threads: threads, Batch: f.pipe.Batch(),
		Outputs: []string{}, Source: source, Warnings: f.warnings(),
	}
	if err := f.dev.Fallback(); err != nil {
		s.Fallback = err.Error()
	}
	if f.in.darkRun != nil {
		s.DarkSource = new(f.in.darkRun.Stats())
	}
	return s
}

// warnings are those of reading.
func (f *feed) warnings() []frame.Warning {
	if f.in.darkRun == nil {
		return joinWarnings(f.frames.Stats().Warnings)
	}
	return joinWarnings(f.in.darkRun.Stats().Warnings, f.frames.Stats().Warnings)
}

// report prints the whole summary, of which s is a part, and tells of a run that was stopped.
func (s *feedSummary) report(c *console, whole any, l lines, seconds float64) error {
	l.add("rate", "%.0f frames/s: %.2f s, after %.2f s of start-up", s.FramesPerSecond, seconds, s.StartupSeconds)
	l.add("back end", "%s on %s (%s)", s.Backend, s.Device, s.DeviceName)
	l.addOutputs(s.Outputs)
	if err := c.report(whole, l, s.Warnings); err != nil || s.Finished {
		return err
	}
	return stoppedError{fmt.Sprintf("the outputs hold the first %d frames, and are marked unfinished", s.Frames)}
}
