package job

import (
	"slices"

	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/nexus"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/result"
)

// gathered reports whether a result goes into the files of result.All. Those have all that the
// settings imply, and all that has a file of its own, unless it is streamed.
func (s *Spec) gathered(kind *result.Kind) bool {
	if len(s.Outputs[result.All]) == 0 || kind.Streamed() || s.stored && kind == search.Mask {
		return false
	}
	return len(s.Outputs[kind]) > 0 || slices.Contains(s.Implied(), kind)
}

// checkGathering refuses files of result.All where they cannot be written.
func (s *Spec) checkGathering() error {
	if paths := s.Outputs[result.All]; len(paths) > 0 {
		return nexus.Check(paths[0])
	}
	return nil
}

// createGathering makes the files of result.All. They say whether their run was finished, so they
// get their final names as files with a sidecar do.
func (f *resultFiles) createGathering(paths []string, force bool) error {
	for _, path := range paths {
		file, err := output.Create(path, force)
		if err != nil {
			return err
		}
		f.described.Adopt(path, file)
		f.gathering = append(f.gathering, file)
	}
	return nil
}

// gather fills the files of result.All from the results that the run has set.
func (run *Run) gather(s *Summary) error {
	for _, out := range run.files.gathering {
		if err := run.gatherIn(out, s); err != nil {
			return output.CannotWrite(out.Path(), err)
		}
	}
	return nil
}

func (run *Run) gatherIn(out *output.File, s *Summary) error {
	spec := run.runner.spec
	file, err := nexus.NewResults(out, spec.Threads)
	if err != nil {
		return err
	}
	defer file.Discard()
	record := nexus.Record{
		Finished: s.Finished, Frames: s.Frames, Inputs: s.Inputs, Warnings: s.Warnings,
	}
	record.Settings, _ = s.Keys["settings"].(map[string]any)
	for _, kind := range spec.Kinds() {
		made := run.files.results[kind]
		if made == nil || !spec.gathered(kind) {
			continue
		}
		if err := made.AddTo(file); err != nil {
			return err
		}
		record.Warnings = monitor.AddNew(slices.Clip(record.Warnings), made.Warnings)
	}
	return file.Close(record)
}
