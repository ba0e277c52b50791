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

	"github.com/photonflow/photonflow/internal/analysis/clusterfile"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// A Spec is the settings of a scan. Its Force has finished runs done again, and lets it replace files that it did
// not write.
type Spec struct {
	*job.Spec
	Clusters bool // write each run's .clust file
}

// NewSpec returns the defaults of a scan with the job of that name: find or hist.
func NewSpec(name string) *Spec {
	if name == "hist" {
		return &Spec{Spec: job.NewHist()}
	}
	return &Spec{Spec: job.NewFind()}
}

// Settings describes it for the front ends.
func (s *Spec) Settings() setting.List {
	list := s.Spec.Settings()
	list.Lookup("force").Help = "do finished runs again, and replace files that no scan wrote"
	if s.Search == nil {
		return list
	}
	list.Lookup("dark_frames").Help = "train on the first N complete frames of each run, or with --carry-pedestal of the first run"
	clusters := setting.New("clusters", setting.Switch(&s.Clusters), "write the clusters of each run")
	return append(setting.List{s.CarrySetting(), clusters}, list...)
}

// check refuses settings that are wrong whatever the files hold.
func (s *Spec) check() error {
	if h := s.Histogram; !h.Alone && h.Bins == 0 && h.Range != [2]float64{} { // find would name --hist, which a scan lacks
		return setting.Usagef("%v needs %v", setting.Name("hist_range"), setting.Name("hist_bins"))
	}
	return s.forRunner().Check()
}

const pedestalFile = "pedestal.npz"

// outputs returns those of a run, in its folder.
func (s *Spec) outputs(folder string) job.Outputs {
	kinds := s.Implied()
	if s.Clusters {
		kinds = append(kinds, clusterfile.Clusters)
	}
	outputs := job.Outputs{}
	for _, kind := range kinds {
		if kind.ScanFile != "" {
			outputs[kind] = []string{filepath.Join(folder, kind.ScanFile)}
		}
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
	return slices.DeleteFunc(s.Implied(), func(kind *result.Kind) bool { return kind.ScanFile == "" || kind.Read == nil })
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
	list := s.Settings().Without("device", "threads", "batch", "force", "clusters")
	list = list.Without(slices.Collect(maps.Keys(s.Reads()))...)
	return list.Changed(NewSpec(s.Name()).Settings())
}
