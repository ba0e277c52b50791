// Package scan does one job on many runs. Each run gets a folder of outputs, and the whole gets their sums and a table.
// A run that is already finished is skipped.
//
// Run does it all in this process. To spread the runs over machines, call Plan, then One for each run anywhere, and
// then Finish.
package scan

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// A Spec is the settings of a scan. Its Force has finished runs done again, and lets it replace files that it did
// not write.
type Spec struct {
	*job.Spec
	// Switched says which results are asked for by their ScanSwitch.
	Switched map[*result.Kind]*bool
}

// NewSpec returns the defaults of a scan with the job of that name: find, hist or correct.
func NewSpec(name string) *Spec {
	s := &Spec{Spec: job.New(name), Switched: map[*result.Kind]*bool{}}
	for _, kind := range s.Kinds() {
		if kind.ScanSwitch != "" {
			s.Switched[kind] = new(false)
		}
	}
	return s
}

// Settings describes it for the front ends.
func (s *Spec) Settings() setting.List {
	list := s.Spec.Settings()
	list.Lookup("force").Help = "do finished runs again, and replace files that no scan wrote"
	switch {
	case s.Correction != nil:
		return slices.Concat(s.switches(), list)
	case s.Search == nil:
		return list
	}
	list.Lookup("dark_frames").Help =
		"take the first N complete frames of each run as its darks; with --carry-pedestal, " +
			"only those of the first run"
	return slices.Concat(setting.List{s.CarrySetting()}, s.switches(), list)
}

func (s *Spec) switches() (list setting.List) {
	for _, kind := range s.Kinds() {
		if on := s.Switched[kind]; on != nil {
			list = append(list, setting.New(kind.ScanSwitch, setting.Switch(on), "write each run's "+kind.ScanFile))
		}
	}
	return list
}

// written returns the kinds of result that each run's folder gets.
func (s *Spec) written() []*result.Kind {
	implied := s.Implied()
	return slices.DeleteFunc(s.Kinds(), func(kind *result.Kind) bool {
		on := s.Switched[kind]
		return kind.ScanFile == "" || !slices.Contains(implied, kind) && (on == nil || !*on)
	})
}

// check refuses settings that are wrong for runs of these names, whatever the files hold.
func (s *Spec) check(runs ...string) error {
	if err := s.TakeData(runs...); err != nil {
		return err
	}
	if h := s.Histogram; h != nil && !h.Alone && h.Bins == 0 && h.Range != [2]float64{} { // find would name --hist, which a scan lacks
		return setting.Usagef("%v needs %v", setting.Name("hist_range"), setting.Name("hist_bins"))
	}
	return s.forRunner().Check()
}

const pedestalFile = "pedestal.npz"

// outputs returns those of a run, in its folder.
func (s *Spec) outputs(folder string) job.Outputs {
	outputs := job.Outputs{}
	for _, kind := range s.written() {
		outputs[kind] = []string{filepath.Join(folder, kind.ScanFile)}
	}
	return outputs
}

// files returns all that a run's folder gets, beside its record.
func (s *Spec) files(folder string) []string {
	files := s.outputs(folder).Files()
	if s.Carry { // a later call may have to go on from this run
		files = append(files, filepath.Join(folder, pedestalFile))
	}
	return files
}

// summed returns the kinds of result that are added over the runs.
func (s *Spec) summed() []*result.Kind {
	return slices.DeleteFunc(s.written(), func(kind *result.Kind) bool { return kind.Read == nil })
}

// forRunner returns the job of each run. It may replace files, since a folder is claimed before anything is written in it.
func (s *Spec) forRunner() *job.Spec {
	each := *s.Spec
	each.Outputs, each.Force = s.outputs(""), true
	return &each
}

// decisive returns the settings that decide a run's results, where they are not the default. The files that they name
// are left out: those are known by their stamps, wherever they lie.
func (s *Spec) decisive() map[setting.Name]string {
	// The other switches count: with one of them, the spectrum is made of the rounded records.
	list := s.Settings().Without("device", "threads", "batch", "force", "clusters", "write_frames", "results")
	list = list.Without(slices.Collect(maps.Keys(s.Reads()))...)
	return list.Changed(NewSpec(s.Name()).Settings())
}
