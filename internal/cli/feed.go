package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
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

// A feed takes the frames of DATA to a device, for any consumers.
type feed struct {
	in     *inputs
	frames frame.Source // those still to come
	ring   *ringData    // nil for a file
	dev    *device.Device
	pipe   *pipeline.Pipeline

	begun, started, ended time.Time
	stop                  error // what cut the run short: the end of the context, or the loss of a ring's writer
}

// open refuses outputs that would replace an input, or one of the other files that the command reads.
func (f *feed) open(ctx context.Context, flags feedFlags, c *console, outputs []string, others ...string) (err error) {
	f.begun, flags.pedestal.host = time.Now(), c.host
	if name, ok := strings.CutPrefix(flags.data, ringScheme); ok {
		return f.openRing(ctx, name, flags, c, outputs, others)
	}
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
	if r := f.ring; r != nil {
		_ = r.Close() // its writer need not wait for our outputs
		if r.first.After(f.started) {
			f.started = r.first
		}
		if r.lost != nil {
			f.stop = r.lost
		}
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
	case f.ring != nil:
		return cmp.Or(f.ring.lost, fmt.Errorf("%s: the writer closed it before any frame came to work on", f.frames.Info().Name))
	case f.in.darkFrames > 0:
		return fmt.Errorf("%s: all frames after the dark ones were skipped", f.frames.Info().Name)
	}
	return fmt.Errorf("%s: all frames were skipped", f.frames.Info().Name)
}

func (f *feed) close() {
	if f.pipe != nil {
		f.pipe.Close()
	}
	if f.in != nil {
		f.in.close()
	}
	if f.dev != nil {
		_ = f.dev.Close()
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

	stop error
}

func (f *feed) summary(frames int, backend string, threads int) feedSummary {
	source, dev := f.frames.Stats(), f.dev.Info()
	s := feedSummary{
		Finished: f.stop == nil, Frames: frames, SkippedFrames: skipped(source),
		StartupSeconds: f.started.Sub(f.begun).Seconds(), FramesPerSecond: perSecond(frames, f.ended.Sub(f.started)),
		Device: dev.ID, DeviceName: dev.Name, Backend: backend, Threads: threads, Batch: f.pipe.Batch(),
		Outputs: []string{}, Source: source, Warnings: f.warnings(), stop: f.stop,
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
	l.addIf(s.Source.Dropped > 0, "dropped", "%d frames", s.Source.Dropped)
	l.add("rate", "%.0f frames/s: %.2f s, after %.2f s of start-up", s.FramesPerSecond, seconds, s.StartupSeconds)
	l.add("back end", "%s on %s (%s)", s.Backend, s.Device, s.DeviceName)
	l.addOutputs(s.Outputs)
	if err := c.report(whole, l, s.Warnings); err != nil || s.Finished {
		return err
	}
	return cutShort(s.stop, "the outputs hold the first %d frames, and are marked unfinished", s.Frames)
}
