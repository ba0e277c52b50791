// Package clusterfile is the analysis that writes the clusters to .clust files.
package clusterfile

import (
	"context"
	"errors"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// Clusters is its result, which exists only as files.
var Clusters = &result.Kind{
	Name: "clusters", Noun: "cluster file", ScanFile: "clusters.clust", ScanSwitch: "clusters", StreamsSidecar: true,
	Setting: "output", Form: "OUT.clust", Help: "write the clusters, and OUT.clust.json beside them",
}

// Spec has no settings: the search decides the layout of the records.
type Spec struct{}

// Settings implements analysis.Spec.
func (Spec) Settings() setting.List { return nil }

// Kinds implements analysis.Spec.
func (Spec) Kinds() []*result.Kind { return []*result.Kind{Clusters} }

// Check implements analysis.Spec.
func (Spec) Check(analysis.Asked) error { return nil }

// Implies implements analysis.Spec. Cluster files are large, so they must be asked for.
func (Spec) Implies(*result.Kind) bool { return false }

// Takes implements analysis.Spec. With no file to write, no record crosses the link.
func (Spec) Takes(asked analysis.Asked) analysis.Input {
	if asked(Clusters) {
		return analysis.HostRecords
	}
	return analysis.Nothing
}

// Open implements analysis.Spec.
func (Spec) Open(env *analysis.Env) (analysis.Analysis, error) { return &files{force: env.Force}, nil }

// files is an analysis.ClusterAnalysis and an analysis.Streamer.
type files struct {
	force   bool
	paths   []string
	writers []*cluster.Writer
}

func (f *files) Create(paths []string, run *analysis.Run) error {
	f.paths, f.writers = paths, nil
	opt := cluster.WriterOptions{Origin: cluster.Origin{Settings: run.ClusterSettings(), Inputs: run.Inputs}, Force: f.force}
	for _, path := range paths {
		w, err := cluster.Create(path, run.Format, opt)
		if err != nil {
			return err
		}
		f.writers = append(f.writers, w)
	}
	return nil
}

func (f *files) Take(batch *cluster.Batch) error {
	for _, w := range f.writers {
		if err := w.WriteView(batch); err != nil {
			return err
		}
	}
	return nil
}

func (f *files) Update(run *analysis.Run) error {
	for _, w := range f.writers {
		if err := w.SetSettings(run.ClusterSettings()); err != nil {
			return err
		}
	}
	return nil
}

func (f *files) Commit(run *analysis.Run) (names []string, own []frame.Warning, err error) {
	if err := f.Update(run); err != nil {
		return nil, nil, err
	}
	for i, w := range f.writers {
		if err := w.Commit(!run.Unfinished, run.ClusterWarnings...); err != nil {
			return nil, nil, err
		}
		names = append(names, Clusters.Files(f.paths[i])...)
		own = report.JoinWarnings(own, w.Warnings())
	}
	return names, own, nil
}

func (f *files) Abort() {
	for _, w := range f.writers {
		_ = w.Close()
	}
	f.writers = nil
}

func (*files) Start(context.Context, *analysis.Run) error { return nil }
func (*files) Finish() (analysis.Report, error)           { return analysis.Report{}, nil }
func (f *files) Close()                                   { f.Abort() }

func (*files) Result(*result.Kind) (*result.Result, error) {
	return nil, errors.New("the clusters are in their files, and not in memory")
}
