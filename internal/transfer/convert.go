package transfer

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/nexus"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

// ConvertSpec is the settings of Convert.
type ConvertSpec struct {
	KeepForcedGain bool
	Reading        source.Options
	Masks          []string // files for the pixels that were not read out
	Force          bool
	Sources        source.Opener // stand in for files
}

// Settings describes those of its own for the front ends.
func (s *ConvertSpec) Settings() setting.List {
	add := func(path string) { s.Masks = append(s.Masks, path) }
	return setting.List{
		setting.New("write_mask", setting.Outputs(add, "M.npy", ".npy"),
			"write a mask of the pixels that were not read out, for --mask"),
		setting.New("keep_forced_gain", setting.Switch(&s.KeepForcedGain),
			"write JUNGFRAU's frames of forced G1 and G2 too, as the darks of correct need"),
	}
}

// Converted tells of a conversion. The keys of its JSON are stable.
type Converted struct {
	Finished        bool              `json:"finished"`
	Frames          int               `json:"frames"`
	SkippedFrames   int               `json:"skipped_frames"`
	Rows            int               `json:"rows"`
	Cols            int               `json:"cols"`
	DType           frame.DType       `json:"dtype"`
	Seconds         float64           `json:"seconds"`
	FramesPerSecond float64           `json:"frames_per_second"`
	Outputs         []string          `json:"outputs"`
	Source          frame.SourceStats `json:"source"`
	Warnings        []frame.Warning   `json:"warnings"`
}

// Convert writes the complete frames of a run, assembled, to a .npy file or a NeXus file.
func Convert(ctx context.Context, spec ConvertSpec, from, to string) (*Converted, error) {
	spec.Reading.Forced = spec.KeepForcedGain
	if err := setting.CheckExtension(to, append([]string{".npy"}, nexus.Extensions...)...); err != nil {
		return nil, setting.Usagef("cannot write %s: %w", to, err)
	}
	if source.IsRing(from) {
		return nil, setting.Usagef("%s is a ring; ring recv saves its frames", from)
	}
	run, err := spec.Sources.Open(ctx, from, spec.Reading)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	info := run.Info()
	inputs := append(run.Traits().Paths(), from)
	if err := output.CheckNames(append([]string{to}, spec.Masks...), inputs); err != nil {
		return nil, err
	}
	file, err := createStackFile(to, info, spec)
	if err != nil {
		return nil, err
	}
	defer file.Abort()
	files := output.Set{Force: spec.Force}
	defer files.Abort()
	writeMask := func(w io.Writer, _ string) error { return result.WriteNpy(w, search.MaskResult(nil, info)) }
	if err := files.Add(spec.Masks, writeMask); err != nil {
		return nil, err
	}

	started := time.Now()
	step := spec.Reading.Observer.Begin("convert", info.Frames, run.Stats())
	opt := pipeline.Options{Threads: spec.Reading.Threads, Lent: run.Traits().Lends}
	stop := Copy(ctx, device.CPU(), run, opt, step, file.Append)
	if stop != nil && (!errors.Is(stop, context.Canceled) || file.Len() == 0) {
		return nil, stop
	}
	if err := files.Fill(); err != nil {
		return nil, err
	}
	s := &Converted{Finished: stop == nil, Frames: file.Len(), Rows: info.Rows, Cols: info.Cols, DType: info.DType, Source: run.Stats()}
	s.Warnings = report.JoinWarnings(s.Source.Warnings)
	settings := map[string]any{"data": from, "frame_range": [2]int{spec.Reading.From, run.Tell()}}
	name, err := file.Commit(s.Finished, settings, s.Warnings)
	if err != nil {
		return nil, err
	}
	masks, err := files.End(s.Finished)
	if err != nil {
		return nil, err
	}
	s.Outputs = append([]string{name}, masks...)
	took := time.Since(started)
	s.SkippedFrames = report.Skipped(s.Source)
	s.Seconds, s.FramesPerSecond = took.Seconds(), report.PerSecond(s.Frames, took)
	if len(spec.Masks) == 0 && isNpy(to) {
		s.Warnings = append(s.Warnings, warnOfUnread(info, "a .npy file", "--write-mask")...)
	}
	if isNpy(to) {
		s.Warnings = append(s.Warnings, warnOfHighGain(info, "a .npy file")...)
	}
	if !s.Finished {
		return s, report.CutShort(stop, "%s holds the first %d frames", s.Outputs[0], s.Frames)
	}
	return s, nil
}

// Lines returns the summary for people.
func (s *Converted) Lines() (lines report.Lines) {
	lines.Add("frames", "%d of %dx%d %v, %d skipped", s.Frames, s.Rows, s.Cols, s.DType, s.SkippedFrames)
	lines.Add("rate", "%.0f frames/s: %.2f s", s.FramesPerSecond, s.Seconds)
	lines.AddOutputs(s.Outputs)
	return lines
}
