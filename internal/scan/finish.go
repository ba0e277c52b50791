package scan

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
)

// A Summary tells of a scan. Its JSON has the keys below, and those of the sums as in a merge. All are stable.
type Summary struct {
	Finished bool `json:"finished"` // no run has failed
	// Skipped and Failed count runs. Frames and Clusters are those of all that are finished.
	Skipped  int             `json:"skipped_runs"`
	Failed   int             `json:"failed_runs"`
	Frames   int             `json:"frames"`
	Clusters int             `json:"clusters"`
	Seconds  float64         `json:"seconds"`
	Outputs  []string        `json:"outputs"`
	Warnings []frame.Warning `json:"warnings"`
	Runs     []Outcome       `json:"runs"`

	Sums []*result.Result `json:"-"`

	converted bool // and not searched
}

// runSummary is what a scan reads of a run's summary.
type runSummary struct {
	Frames, Clusters int
	Warnings         []frame.Warning
}

func (o Outcome) read() (s runSummary) {
	_ = json.Unmarshal(o.Summary, &s) // a run that failed has none
	return s
}

// Finish writes the sums and the table of the runs that One has done.
func Finish(ctx context.Context, spec *Spec, dir string, outcomes []Outcome) (*Summary, error) {
	table, err := output.Create(filepath.Join(dir, tableFile), true)
	if err != nil {
		return nil, err
	}
	defer table.Abort()
	entries := make([]Entry, len(outcomes))
	for i, o := range outcomes {
		entries[i].Run = o.Run
		entries[i].describe(spec.Reading)
	}
	return finish(ctx, spec, dir, table, entries, outcomes, time.Now())
}

func finish(ctx context.Context, spec *Spec, dir string, table *output.File, entries []Entry, outcomes []Outcome, started time.Time) (*Summary, error) {
	s := &Summary{Runs: outcomes, Warnings: runWarnings(outcomes), converted: spec.Correction != nil}
	var folders []string
	for _, o := range outcomes {
		if o.Error != "" {
			s.Failed++
			continue
		}
		if o.Skipped {
			s.Skipped++
		}
		run := o.read()
		s.Frames += run.Frames
		s.Clusters += run.Clusters
		folders = append(folders, o.Folder)
	}
	s.Finished = s.Failed == 0

	// The table is written also if the sums cannot be, since it says which runs differ.
	errSums := s.add(ctx, spec, dir, folders)
	if err := table.Fill(func(w io.Writer) error { return writeTable(w, entries, outcomes) }); err != nil {
		return nil, err
	}
	if errors.Is(errSums, context.Canceled) {
		return nil, report.CutShort(errSums, "the runs are finished, and the same command adds them")
	}
	if errSums != nil {
		return nil, fmt.Errorf("the runs cannot be added: %w", errSums)
	}
	s.Outputs = append(s.Outputs, filepath.Join(dir, tableFile))
	s.Seconds = time.Since(started).Seconds()
	return s, nil
}

// add writes the sums over the runs in these folders.
func (s *Summary) add(ctx context.Context, spec *Spec, dir string, folders []string) error {
	if len(folders) == 0 {
		return nil
	}
	ofRuns := s.Warnings
	for _, kind := range spec.summed() {
		parts := make([]string, len(folders))
		for i, folder := range folders {
			parts[i] = filepath.Join(folder, kind.ScanFile)
		}
		merged, err := job.Merge(ctx, parts, filepath.Join(dir, kind.ScanFile), true, job.Hooks{})
		if err != nil {
			return err
		}
		s.Sums = append(s.Sums, merged.Sum)
		s.Outputs = append(s.Outputs, merged.Outputs...)
		for _, w := range merged.Warnings {
			// A sum repeats the warnings of its parts. It may saturate where they did too, and then says how much.
			told := slices.ContainsFunc(ofRuns, func(other frame.Warning) bool { return other.Code == w.Code })
			if !told || w.Code == "saturated_counts" {
				s.Warnings = append(s.Warnings, w)
			}
		}
	}
	return nil
}

// runWarnings has one warning for each code, since hundreds of runs may share it, and one for each run that failed.
func runWarnings(outcomes []Outcome) []frame.Warning {
	var firsts []frame.Warning
	warnings := []frame.Warning{}
	runs := map[string][]string{} // by code
	for _, o := range outcomes {
		if o.Error != "" {
			warnings = append(warnings, report.Warningf("failed_run", "%s failed, and is not in the sums: %s", o.Run, o.Error))
		}
		for _, w := range o.read().Warnings {
			if runs[w.Code] == nil {
				firsts = append(firsts, w)
			}
			runs[w.Code] = slices.Compact(append(runs[w.Code], o.Run))
		}
	}
	for _, w := range firsts {
		named := runs[w.Code]
		if len(named) > 1 {
			w.Message += fmt.Sprintf("; %d of the %d runs have this warning, as %s shows", len(named), len(outcomes), tableFile)
		}
		warnings = append(warnings, report.Warningf(w.Code, "%s: %s", named[0], w.Message))
	}
	return warnings
}

// MarshalJSON implements json.Marshaler.
func (s *Summary) MarshalJSON() ([]byte, error) {
	type fields Summary // which has no MarshalJSON
	keys := map[string]any{}
	for _, sum := range s.Sums {
		if sum.Kind.Describe != nil {
			described, _ := sum.Kind.Describe(sum)
			maps.Copy(keys, described)
		}
	}
	return report.JoinJSON((*fields)(s), keys)
}

// Lines returns the summary for people.
func (s *Summary) Lines() (lines report.Lines) {
	done := "searched"
	if s.converted {
		done = "converted"
	}
	lines.Add("runs", "%d %s, %d finished before, %d failed",
		len(s.Runs)-s.Skipped-s.Failed, done, s.Skipped, s.Failed)
	lines.Add("frames", "%d", s.Frames)
	lines.AddIf(!s.converted, "clusters", "%d", s.Clusters)
	for _, sum := range s.Sums {
		if sum.Kind.Describe != nil {
			_, described := sum.Kind.Describe(sum)
			lines = append(lines, slices.DeleteFunc(described, func(line [2]string) bool { return line[0] == "frames" })...)
		}
	}
	lines.Add("time", "%.2f s", s.Seconds)
	lines.AddOutputs(s.Outputs)
	return lines
}
