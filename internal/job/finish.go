package job

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/source"
)

// Finish writes the outputs, also of a run that was cut short, and returns the summary.
func (run *Run) Finish() (*Summary, error) {
	r := run.runner
	for f := range each[analysis.Flusher](r) {
		if err := f.Flush(); err != nil {
			return nil, err
		}
		run.ended = time.Now()
	}
	run.Stop(run.data.Broken())
	run.conclude()
	s := run.newSummary()
	for _, a := range r.analyses {
		run.known.ClusterWarnings = s.Warnings
		told, err := a.Finish()
		if err != nil {
			return nil, err
		}
		s.add(told)
	}
	if s.Frames == 0 {
		return nil, run.noFrames()
	}
	s.Warnings = append(s.Warnings, run.warnOfShortRun(s.Frames)...)
	run.known.ClusterWarnings = s.Warnings
	if s.searched || s.converted {
		s.Keys["settings"] = run.known.ClusterSettings()
	}
	if err := run.write(s); err != nil {
		return nil, err
	}
	if r.spec.Carry {
		if err := run.carry(); err != nil {
			return nil, err
		}
	}
	s.setTimes(run)
	return s, nil
}

// conclude makes final what the analyses know of the run.
func (run *Run) conclude() {
	r, known := run.runner, &run.known
	first, end := r.spec.From, run.data.End()
	if end < 0 {
		end = run.data.Tell()
	}
	run.Record("frame_range", [2]int{first, end})
	file, stored := run.data.(*source.Clusters)
	known.Unfinished = run.stop != nil || stored && file.Unfinished()
	known.Stretch = run.stretch(max(first, run.darkFrames))
	if dark := r.darks.runs.stats(); dark != nil {
		known.Warnings = report.JoinWarnings(dark.Warnings, r.darks.trainingWarnings)
	}
	known.Warnings = report.JoinWarnings(known.Warnings, run.frames.Stats().Warnings)
}

// stretch identifies the frames that the results hold, from a position on.
func (run *Run) stretch(first int) result.Stretch {
	s := result.Stretch{Data: run.known.Name, FrameRange: [2]int{first, run.data.Tell()}}
	when := run.started
	if traits := run.data.Traits(); len(traits.Files) > 0 {
		s.Data = input.Canonical(cmp.Or(traits.Master, s.Data))
		if info, err := os.Stat(input.FileOf(s.Data)); err == nil {
			when = info.ModTime()
		}
	}
	s.Time = when.UTC().Format(time.RFC3339Nano)
	return s
}

// write fills all the files before it gives any its final name.
func (run *Run) write(s *Summary) error {
	r := run.runner
	var kinds []*result.Kind
	for _, a := range r.analyses {
		for _, kind := range a.kinds {
			wanted := len(run.outputs[kind]) > 0 || r.spec.gathered(kind) || r.spec.asked(kind) && kind.Describe != nil
			if !wanted || kind.Streamed() {
				continue
			}
			made, err := a.Result(kind)
			if err != nil {
				return err
			}
			if kind.Saturates && slices.Contains(r.spec.Wanted, kind) { // it outlasts its analysis
				if err := made.Load(); err != nil {
					return err
				}
			}
			run.files.results[kind] = made
			kinds = append(kinds, kind)
		}
	}
	if err := run.gather(s); err != nil {
		return err
	}
	if err := run.files.fill(); err != nil {
		return err
	}
	for streamer := range each[analysis.Streamer](r) {
		names, own, err := streamer.Commit(&run.known)
		if err != nil {
			return err
		}
		s.Outputs = append(s.Outputs, names...)
		s.Warnings = report.JoinWarnings(s.Warnings, own)
	}
	for _, kind := range kinds {
		s.addResult(run.files.results[kind])
	}
	names, err := run.files.commit(s.Finished)
	s.Outputs = append(s.Outputs, names...)
	return err
}

// carry has the next run start from the pedestal that this one has reached.
func (run *Run) carry() (err error) {
	reached := run.files.results[search.Pedestal]
	if reached == nil {
		if reached, err = run.runner.Result(search.Pedestal); err != nil {
			return err
		}
	}
	return run.runner.SetPedestal(search.PedestalOf(reached))
}

// warnOfShortRun tells of a run that hands on its pedestal unchanged, since the pedestal moves only when an epoch ends.
func (run *Run) warnOfShortRun(frames int) []frame.Warning {
	r := run.runner
	if !r.spec.Carry || run.stop != nil {
		return nil
	}
	epoch := r.Finder().Options().Epoch
	if frames >= epoch {
		return nil
	}
	return []frame.Warning{report.Warningf("short_run",
		"its %d frames are less than an epoch of %d, so the carried pedestal does not follow a drift; give an --epoch that divides the runs",
		frames, epoch)}
}
