// Package demo shows photonflow on simulated frames, with no detector and no files of the user's.
package demo

import (
	"context"
	"os"
	"path/filepath"

	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/simulate"
)

// Dir gets the outputs.
const Dir = "photonflow-demo"

const darks = 500

// A Spec is the settings of either demo.
type Spec struct {
	job.Computing
	Frames int // of 400×400 pixels
}

// Run draws the spectrum of a whole MOENCH, and then the picture of the bars. The summary is that of the first search.
func Run(ctx context.Context, spec Spec, hooks job.Hooks) (*job.Summary, error) {
	if err := os.MkdirAll(Dir, 0o777); err != nil {
		return nil, output.CannotWrite(Dir, err)
	}
	hooks.OnNote = once(hooks.Observer)
	summary, err := inScratch(func(scratch string) (*job.Summary, error) { return spectrum(ctx, spec, hooks, scratch) })
	if err != nil || !summary.Finished {
		return summary, err
	}
	picture, err := inScratch(func(scratch string) (string, error) { return bars(ctx, spec, hooks, scratch) })
	summary.Outputs = append(summary.Outputs, picture)
	return summary, err
}

// once drops a note that was made before, since each job says which device it falls back to.
func once(observer report.Observer) func(format string, args ...any) {
	made := map[string]bool{}
	return func(format string, args ...any) {
		if !made[format] {
			observer.Note(format, args...)
		}
		made[format] = true
	}
}

// inScratch gives do a temporary folder.
func inScratch[T any](do func(scratch string) (T, error)) (none T, _ error) {
	scratch, err := os.MkdirTemp("", "photonflow-demo-")
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(scratch)
	return do(scratch)
}

func spectrum(ctx context.Context, spec Spec, hooks job.Hooks, scratch string) (*job.Summary, error) {
	sim := simulate.NewSpec()
	sim.Darks, sim.Frames, sim.Threads = darks, spec.Frames, spec.Threads
	hooks.Note("simulating %d dark frames and %d frames of copper fluorescence on a MOENCH, 400×400 pixels", sim.Darks, sim.Frames)
	run, err := simulate.Write(ctx, sim, scratch, hooks.Observer)
	if err != nil {
		return nil, err
	}
	find := job.NewFind()
	find.Dark, find.Computing, find.Force = run.Dark, spec.Computing, true
	find.Outputs[search.Spectrum] = []string{filepath.Join(Dir, "spectrum.png"), filepath.Join(Dir, "spectrum.csv")}
	find.Outputs[search.HitMap] = []string{filepath.Join(Dir, "hitmap.png")}
	summary, _, err := job.Do(ctx, find, run.Data, hooks)
	return summary, err
}
