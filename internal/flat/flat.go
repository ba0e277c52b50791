// Package flat has the jobs that learn from flat fields: Calibrate makes a gain map, and Eta the tables that place a
// photon within its pixel. Both take any number of runs, of frames or of stored clusters.
package flat

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

// A Spec is the settings of either job.
type Spec struct {
	// Job finds the clusters. It has no outputs of its own.
	Job     *job.Spec
	Outputs job.Outputs
	// Line is the energy of the flat field's main line in keV, for Calibrate.
	Line float64
}

// NewSpec returns the defaults.
func NewSpec() *Spec { return &Spec{Job: job.NewFind(), Outputs: job.Outputs{}} }

// searchSettings returns those of the job that a flat field has a use for, less some more.
func (s *Spec) searchSettings(without ...setting.Name) setting.List {
	return s.Job.Settings().Without("spectrum_bins", "spectrum_range", "hist_bins", "hist_range", "eta", "zoom").Without(without...)
}

// A Summary tells of either job. Its JSON has the keys below, and those that the job adds. All are stable.
type Summary struct {
	// Frames and Clusters are those of all the runs, counted once.
	Frames   int             `json:"frames"`
	Clusters int             `json:"clusters"`
	Seconds  float64         `json:"seconds"`
	Device   string          `json:"device"`
	Inputs   []string        `json:"inputs"`
	Outputs  []string        `json:"outputs"`
	Warnings []frame.Warning `json:"warnings"`

	Keys    map[string]any                  `json:"-"`
	Results map[*result.Kind]*result.Result `json:"-"`
	lines   report.Lines
}

// MarshalJSON implements json.Marshaler.
func (s *Summary) MarshalJSON() ([]byte, error) {
	type fields Summary // which has no MarshalJSON
	return report.JoinJSON((*fields)(s), s.Keys)
}

// Lines returns the summary for people.
func (s *Summary) Lines() (lines report.Lines) {
	lines.Add("frames", "%d, with %d clusters", s.Frames, s.Clusters)
	lines = append(lines, s.lines...)
	lines.Add("time", "%.2f s on %s", s.Seconds, s.Device)
	lines.AddOutputs(s.Outputs)
	return lines
}

// A field is the runs of a flat field, open to be gone through.
type field struct {
	Summary
	runner   *job.Runner
	files    job.Files
	started  time.Time
	passes   int            // that are over
	settings map[string]any // with which the clusters were found
	cuts     imaging.Cuts
}

// open also creates the outputs, so that a bad name is refused before the long work.
func open(ctx context.Context, spec *Spec, runs []string, hooks job.Hooks) (*field, error) {
	f := &field{Summary: Summary{Inputs: runs, Warnings: []frame.Warning{}}, started: time.Now()}
	if err := checkRuns(spec, runs); err != nil {
		return nil, err
	}
	var err error
	if f.runner, err = job.Open(ctx, spec.Job, hooks); err != nil {
		return nil, err
	}
	if err := f.files.Create(spec.Outputs, spec.Job.Force); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func checkRuns(spec *Spec, runs []string) error {
	if len(runs) == 0 {
		return setting.Usagef("FLAT is missing")
	}
	for i, run := range runs {
		if at := slices.IndexFunc(runs[:i], func(other string) bool { return output.SameFile(run, other) }); at >= 0 {
			return setting.Usagef("%s and %s are the same run, which would count twice", runs[at], run)
		}
		if _, err := os.Stat(run); source.HoldsClusters(run) && err != nil {
			return err
		}
	}
	if err := spec.Job.TakeData(runs...); err != nil {
		return err
	}
	inputs := slices.AppendSeq(slices.Clone(runs), maps.Values(spec.Job.Reads()))
	shape := detector.Options{Rows: spec.Job.Rows, Cols: spec.Job.Cols}
	for _, run := range slices.Concat([]string{spec.Job.Dark}, spec.Job.MoreDarks, runs) {
		files, _ := detector.Describe(run, shape) // its opening reports
		inputs = append(append(inputs, files.Master), files.Files...)
	}
	return output.CheckNames(spec.Outputs.Files(), inputs)
}

// pass goes through all the runs, and calls after, which may be nil, at the end of each.
func (f *field) pass(ctx context.Context, after func(run string) error) error {
	for _, run := range f.Inputs {
		s, err := f.runner.Run(ctx, run, nil)
		if err != nil {
			return err
		}
		if s.Stop != nil { // a table or a map of a part of the field is not what was asked for
			return s.Stop
		}
		if f.passes == 0 {
			f.count(run, s)
		}
		if after == nil {
			continue
		}
		if err := after(run); err != nil {
			return err
		}
	}
	f.passes++
	return nil
}

func (f *field) count(run string, s *job.Summary) {
	f.Frames += s.Frames
	f.Clusters += s.Clusters
	f.Device = s.Device
	f.settings, _ = s.Keys["settings"].(map[string]any)
	cuts, _ := s.Keys["cuts"].(imaging.Cuts)
	f.cuts = f.cuts.Plus(cuts)
	named := slices.Clone(s.Warnings)
	for i := range named {
		if len(f.Inputs) > 1 {
			named[i].Message = run + ": " + named[i].Message
		}
	}
	f.Warnings = monitor.AddNew(f.Warnings, named)
}

// finish writes the results.
func (f *field) finish(results map[*result.Kind]*result.Result) (_ *Summary, err error) {
	if f.Outputs, err = f.files.Write(results); err != nil {
		return nil, err
	}
	f.Results, f.Seconds = results, time.Since(f.started).Seconds()
	return &f.Summary, nil
}

func (f *field) close() {
	f.files.Abort()
	f.runner.Close()
}
