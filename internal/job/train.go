package job

import (
	"context"
	"slices"
	"time"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/pedestal"
)

// A TrainSpec is the settings of the job that only trains a pedestal, checks it and saves it.
type TrainSpec struct{ Spec }

// NewTrain returns the default spec.
func NewTrain() *TrainSpec { return &TrainSpec{*newSpec(Analyses{})} }

// Settings describes it for the front ends.
func (s *TrainSpec) Settings() setting.List {
	return slices.Concat(
		setting.List{
			s.Outputs.Setting("output", search.Pedestal, "write the mean, the variance and the noise, for --pedestal"),
			s.Outputs.Setting("write_mask", search.Mask,
				"write a mask of the dead, noisy and already masked pixels, for --mask"),
			ForceSetting(&s.Force),
		},
		s.Training.Settings().Only("pedestal_window", "mask", "high_gain", "common_mode", "lit_darks", "negative"), s.Reading.Settings(), s.Computing.Settings().Only("threads"))
}

// Trained tells of a training. The keys of its JSON are stable.
type Trained struct {
	Frames          int               `json:"frames"`
	SkippedFrames   int               `json:"skipped_frames"`
	Rows            int               `json:"rows"`
	Cols            int               `json:"cols"`
	Seconds         float64           `json:"seconds"`
	FramesPerSecond float64           `json:"frames_per_second"`
	Outputs         []string          `json:"outputs"`
	Source          frame.SourceStats `json:"source"`
	Stats           pedestal.Stats    `json:"stats"`
	Warnings        []frame.Warning   `json:"warnings"`

	// Results are the pedestal and the mask.
	Results map[*result.Kind]*result.Result `json:"-"`
}

// Train trains a pedestal on the dark runs of those names. With no outputs it only checks them.
func Train(ctx context.Context, spec *TrainSpec, names []string, hooks Hooks) (*Trained, error) {
	spec.Dark, spec.MoreDarks = names[0], names[1:]
	d := darks{spec: &spec.Spec, hooks: &hooks}
	defer d.close()
	if err := d.openRuns(ctx, spec.Reading); err != nil {
		return nil, err
	}
	if _, err := d.fit(d.runs.info); err != nil {
		return nil, err
	}
	inputs := slices.Concat(names, d.runs.paths(), []string{spec.Mask})
	if err := output.CheckNames(spec.Outputs.Files(), inputs); err != nil {
		return nil, err
	}
	var files Files
	defer files.Abort()
	if err := files.Create(spec.Outputs, spec.Force); err != nil {
		return nil, err
	}

	started := time.Now()
	if err := d.trainOnRun(ctx); err != nil {
		return nil, err
	}
	if d.fitted.Detector == "" && d.codes.Forced() {
		hooks.Note("the darks name no detector, and are taken for JUNGFRAU's, since some are in forced gain")
		files.Abort()
		spec.Detector = detector.Jungfrau
		return Train(ctx, spec, names, hooks)
	}
	took := time.Since(started)
	results := map[*result.Kind]*result.Result{
		search.Pedestal: search.PedestalResult(d.pedestal),
		search.Mask:     search.MaskResult(d.pedestal.BadPixels(), d.fitted),
	}
	written, err := files.Write(results)
	if err != nil {
		return nil, err
	}
	counts, stats := *d.runs.stats(), d.pedestal.Stats()
	frames := stats.Frames + stats.GainFrames[1] + stats.GainFrames[2]
	return &Trained{
		Frames: frames, SkippedFrames: report.Skipped(counts) + stats.PaddedFrames, Rows: d.fitted.Rows, Cols: d.fitted.Cols,
		Seconds: took.Seconds(), FramesPerSecond: report.PerSecond(frames, took),
		Outputs: written, Source: counts, Stats: stats, Results: results,
		Warnings: report.JoinWarnings(counts.Warnings, d.maskWarnings, d.trainingWarnings, stats.Warnings),
	}, nil
}

// Lines returns the summary for people.
func (t *Trained) Lines() (lines report.Lines) {
	lines.Add("frames", "%d used, %d skipped", t.Frames, t.SkippedFrames)
	lines.Add("noise", "%.1f ADU, the median of %d×%d pixels", t.Stats.MedianNoise, t.Rows, t.Cols)
	lines.Add("bad pixels", "%d dead, %d noisy", t.Stats.DeadPixels, t.Stats.NoisyPixels)
	if frames := t.Stats.GainFrames; frames[0] > 0 {
		lines.Add("gains", "%d frames in G0, %d in G1, %d in G2; %d pixels in the wrong gain",
			frames[0], frames[1], frames[2], t.Stats.WrongGainPixels)
	}
	lines.AddIf(t.Stats.CommonModeShape != "", "common mode", "%.1f ADU rms, by %s", t.Stats.CommonMode, t.Stats.CommonModeShape)
	lines.Add("rate", "%.0f frames/s: %.2f s", t.FramesPerSecond, t.Seconds)
	lines.AddOutputs(t.Outputs)
	return lines
}
