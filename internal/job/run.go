package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/pedestal"
)

// ErrNoFrames matches the error of a run that had no frame to work on.
var ErrNoFrames = errors.New("no frames")

type noFramesError struct{ error }

func (e noFramesError) Unwrap() error      { return e.error }
func (noFramesError) Is(target error) bool { return target == ErrNoFrames }

// Run does the job on the source of that name, and writes these outputs, which have the kinds of the spec's. If ctx
// ends after some frames were done, it returns no error: the outputs are marked unfinished, and the summary says why.
func (r *Runner) Run(ctx context.Context, name string, outputs Outputs) (*Summary, error) {
	begun := cmp.Or(r.opened, time.Now())
	if source.IsRing(name) {
		if err := r.spec.CheckOnce(name); err != nil {
			return nil, err
		}
		if err := r.anticipate(ctx, name, outputs); err != nil {
			return nil, err
		}
	}
	opt := r.spec.Options(r.spec.Threads)
	opt.Observer = r.hooks.Observer
	opt.Salvage = r.spec.Search != nil && r.spec.Search.KeepIncomplete
	opt.Forced = r.spec.allGains()
	darkFrames := 0
	if !r.darks.pinned && r.spec.DarkFrames > 0 {
		darkFrames, opt.From = r.spec.DarkFrames, 0
	}
	data, err := r.openData(ctx, name, opt)
	if err != nil {
		return nil, err
	}
	defer data.Close()
	defer r.darks.stopTraining()
	run, err := r.Begin(ctx, data, outputs, Start{DarkFrames: darkFrames, trainMeanwhile: true})
	if err != nil {
		return nil, err
	}
	defer run.Close()
	run.begun = begun
	if r.spec.TrainsOnData() && !r.darks.pinned {
		if err := r.darks.trainOnStart(ctx, name, data.End()); err != nil {
			return nil, err
		}
	}
	if err := run.train(ctx); err != nil {
		return nil, err
	}
	if err := run.Start(ctx); err != nil {
		return nil, err
	}
	if err := run.Feed(ctx, run.Frames(), Taps{}); err != nil {
		return nil, err
	}
	if data.Traits().Transient {
		_ = data.Close() // a ring's writer need not wait for our outputs
	}
	return run.Finish()
}

func (r *Runner) openData(ctx context.Context, name string, opt source.Options) (source.Sequence, error) {
	if r.spec.stored {
		return r.openStored(name, opt)
	}
	return r.hooks.Sources.Open(ctx, name, opt)
}

// anticipate does all that is slow, or can be refused, before the wait for a ring's writer. Once we have attached, the
// writer waits for us, or overwrites what we have not taken.
func (r *Runner) anticipate(ctx context.Context, ring string, outputs Outputs) error {
	if err := output.CheckNames(outputs.Files(), r.inputFiles()); err != nil {
		return err
	}
	if err := output.CheckWritable(outputs.Files(), r.spec.Force); err != nil {
		return err
	}
	if _, err := r.Device(); err != nil || r.darks.runs == nil {
		return err
	}
	info, open := source.PeekRing(ring)
	if !open {
		info, _ = r.Expected()
	}
	if err := r.fit(info); err != nil {
		return err
	}
	return r.darks.trainOnRun(ctx)
}

// A Run is one source under way. Its steps are Start, Feed any number of times, and Finish. Close follows in any case.
type Run struct {
	runner  *Runner
	data    source.Sequence
	frames  frame.Source // those still to come
	known   analysis.Run
	outputs Outputs
	files   resultFiles

	darkFrames            int
	begun, started, ended time.Time
	stop                  error // what cut the run short
}

// Start says what a caller knows of a run before it begins.
type Start struct {
	// DarkFrames is how many frames at the start of the source are for the pedestal.
	DarkFrames int
	// Settings are recorded in the sidecars.
	Settings map[string]any

	trainMeanwhile bool // the caller will wait for the training, or stop it
}

// Begin gets ready for the frames of data, and creates the outputs, so that a bad name is refused before the long work.
func (r *Runner) Begin(ctx context.Context, data source.Sequence, outputs Outputs, start Start) (*Run, error) {
	run := &Run{runner: r, data: data, outputs: outputs, darkFrames: start.DarkFrames, begun: time.Now()}
	r.opened = time.Time{}
	info, traits := data.Info(), data.Traits()
	if err := r.fit(info); err != nil {
		return nil, err
	}
	inputs := append(append(r.inputFiles(), info.Name), traits.Paths()...)
	if err := output.CheckNames(outputs.Files(), inputs); err != nil {
		return nil, err
	}
	if start.trainMeanwhile && r.spec.Threads != 1 { // opening a GPU takes longer than most training
		r.darks.trainMeanwhile(ctx)
	}
	dev, err := r.Device()
	if err != nil {
		return nil, err
	}
	if traits.Transient {
		if err := r.darks.trainOnRun(ctx); err != nil {
			return nil, err
		}
	}
	if err := data.Join(ctx, dev); err != nil {
		return nil, err
	}
	if _, err := r.build(traits, r.recordFormat(data)); err != nil {
		return nil, err
	}
	run.frames = warned{r.darks.filled(r.darks.watched(data)), r.darks.warnings()}
	if err := run.describe(start.Settings); err != nil {
		return nil, err
	}
	if err := run.create(); err != nil {
		run.Close()
		return nil, err
	}
	return run, nil
}

// describe sets what the analyses know of the run at its start.
func (run *Run) describe(settings map[string]any) error {
	r, name := run.runner, run.data.Info().Name
	run.known = analysis.Run{Name: name, Peek: run.peek, Inputs: map[string]string{"data": name}, Settings: map[string]any{}}
	for role, path := range r.spec.Reads() {
		run.known.Inputs[string(role)] = path
	}
	delete(run.known.Inputs, "range_from") // the sidecar has the axis itself
	maps.Copy(run.known.Settings, settings)
	run.Record("dark_frames", run.darkFrames)
	run.Record("frame_range", [2]int{r.spec.From, run.data.End()})
	if r.spec.Carry {
		run.Record("carry_pedestal", true)
	}
	run.recordCures()
	run.known.Format, run.known.Search = r.format, map[string]any{}
	if file, stored := run.data.(*source.Clusters); stored {
		info, found := file.Info(), run.known.Search
		maps.Copy(found, file.Settings())
		maps.Copy(found, map[string]any{"size": r.format.Size, "dtype": r.format.DType, "rows": info.Rows, "cols": info.Cols})
		delete(found, "frame_range") // this run has its own, of positions in the file
	}
	for d := range each[analysis.Describer](r) {
		if err := d.Describe(&run.known); err != nil {
			return err
		}
	}
	return nil
}

func (run *Run) create() error {
	r := run.runner
	var written []*result.Kind
	for _, a := range r.analyses {
		for _, kind := range a.kinds {
			if !kind.Streamed() {
				written = append(written, kind)
			} else if err := a.Analysis.(analysis.Streamer).Create(run.outputs[kind], &run.known); err != nil {
				return err
			}
		}
	}
	return run.files.create(written, run.outputs, r.spec.Force)
}

// train makes the pedestal ready, and leaves the data at the first frame to work on.
func (run *Run) train(ctx context.Context) error {
	r := run.runner
	if run.darkFrames == 0 {
		return r.darks.trainOnRun(ctx)
	}
	if err := r.darks.train(ctx, r.pipe, run.frames, run.darkFrames); err != nil {
		return err
	}
	first, length := max(r.spec.From, run.data.Tell()), run.data.Info().Frames
	switch {
	case length >= 0 && first >= length:
		return fmt.Errorf("%s: no frame is left to search after the %d dark frames: the search would start at %d of %d",
			run.known.Name, run.darkFrames, first, length)
	case first > run.data.Tell():
		return run.data.Seek(first)
	}
	return nil
}

// Start clears the analyses, and has them start from the runner's pedestal.
func (run *Run) Start(ctx context.Context) error {
	run.known.Pedestal = run.runner.Pedestal()
	for _, a := range run.runner.analyses {
		if err := a.Start(ctx, &run.known); err != nil {
			return err
		}
	}
	return nil
}

func (run *Run) peek(ctx context.Context, n int) (frame.Stack, error) {
	first, rest, err := run.runner.pipe.Peek(ctx, run.frames, n)
	if err != nil {
		return frame.Stack{}, err
	}
	run.frames = rest
	if first.Len() == 0 {
		return frame.Stack{}, run.noFrames()
	}
	return first, nil
}

// noFrames says why there was no frame to work on.
func (run *Run) noFrames() error {
	cause := cmp.Or(run.stop, run.data.Broken())
	switch name := run.known.Name; {
	case cause != nil:
	case run.data.Traits().Transient:
		cause = fmt.Errorf("%s: the writer closed it before any frame came to work on", name)
	case run.runner.spec.stored:
		cause = fmt.Errorf("%s has no frame from position %d on", name, run.runner.spec.From)
	case run.darkFrames > 0:
		cause = fmt.Errorf("%s: all frames after the dark ones were skipped", name)
	default:
		cause = fmt.Errorf("%s: all frames were skipped", name)
	}
	return noFramesError{cause}
}

// Frames returns the source of the frames that are still to come.
func (run *Run) Frames() frame.Source { return run.frames }

// Taps are a caller's own consumers of each batch, before and after the analyses.
type Taps struct{ Before, After []pipeline.Consumer }

// Feed gives all of src to the analyses. Src is Frames, or a reader over it that ends early. The end of ctx is no
// error, since what was done until then is still to be written.
func (run *Run) Feed(ctx context.Context, src frame.Source, taps Taps) error {
	r := run.runner
	// The clock starts with the first frames, since a ring's or a stream's may be long in coming.
	clock := firstBatch{&run.started}
	if !run.data.Traits().Transient {
		run.started = cmp.Or(run.started, time.Now())
	}
	consumers := append([]pipeline.Consumer{clock}, taps.Before...)
	for a := range each[analysis.FrameAnalysis](r) {
		consumers = append(consumers, a)
	}
	step := r.hooks.Begin(r.spec.Name(), max(run.data.End()-run.data.Tell(), 0), src.Stats())
	defer step.End()
	if r.hooks.OnProgress != nil {
		r.pipe.OnProgress(step.Advance)
		defer r.pipe.OnProgress(nil)
	}
	var err error
	if file, stored := run.data.(*source.Clusters); stored {
		err = run.feedStored(ctx, file, step)
	} else {
		err = r.pipe.Run(ctx, src, append(consumers, taps.After...)...)
	}
	run.ended = time.Now()
	if err != nil && errors.Is(err, ctx.Err()) {
		run.Stop(err)
		return nil
	}
	return err
}

// warned is a source with some more warnings, which so reach all who show those of the frames.
type warned struct {
	frame.Source
	more []frame.Warning
}

func (w warned) Stats() frame.SourceStats {
	stats := w.Source.Stats()
	stats.Warnings = slices.Concat(stats.Warnings, w.more)
	return stats
}

// firstBatch is a consumer that sets a time when the first frames come, unless it is set.
type firstBatch struct{ at *time.Time }

func (f firstBatch) Submit(frame.Stack) (finish func() error, err error) {
	if f.at.IsZero() {
		*f.at = time.Now()
	}
	return func() error { return nil }, nil
}

// Stop marks the run as cut short by this cause.
func (run *Run) Stop(cause error) { run.stop = cmp.Or(run.stop, cause) }

// Stopped reports whether the run was cut short.
func (run *Run) Stopped() bool { return run.stop != nil }

// SetPedestal has the run go on from p, between two calls of Feed. Later runs start from it too.
func (run *Run) SetPedestal(p *pedestal.Pedestal) error {
	if err := run.runner.SetPedestal(p); err != nil {
		return err
	}
	for a := range each[analysis.FrameAnalysis](run.runner) {
		if err := a.SetPedestal(p); err != nil {
			return err
		}
	}
	return nil
}

// Record puts a setting into the run's sidecars.
func (run *Run) Record(key string, value any) { run.known.Settings[key] = value }

// RecordChanges puts the uses of the controls into the sidecars, also at once into the partial ones. It must take
// turns with the analyses, so during a Feed it is for a tap's finish.
func (run *Run) RecordChanges(changes []analysis.Change) error {
	run.known.Changes = changes
	for s := range each[analysis.Streamer](run.runner) {
		if err := s.Update(&run.known); err != nil {
			return err
		}
	}
	return nil
}

// Close removes the outputs that Finish has not committed, except for clusters that were already written.
func (run *Run) Close() {
	run.files.abort()
	for s := range each[analysis.Streamer](run.runner) {
		s.Abort()
	}
}
