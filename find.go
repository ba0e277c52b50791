// Package photonflow finds the photons in a run of X-ray detector frames, in one call. Find, Calibrate, Eta and
// Correct do what the commands of those names do, with the same results and the same warnings.
//
// The packages below it are the steps of that job, for programs that put them together in another way.
package photonflow

import (
	"context"
	"errors"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/clusterfile"
	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/pedestal"
)

// Result is what Find has found.
type Result struct {
	Rows, Cols int
	// Clusters is how many passed the cuts. Stats.Clusters is how many were found.
	Clusters int
	// Spectrum is in keV if there is a gain map, and otherwise in ADU. Line is its main line, or nil if it has none.
	Spectrum cluster.Spectrum
	Line     *Line
	HitMap   []uint64 // how often each pixel was a centre, row by row
	// Image is set if Eta, Zoom or Energy is. It is uint32 of shape (Rows·Zoom, Cols·Zoom), with a leading axis if there
	// are several windows.
	Image frame.Array

	// Pedestal is the tracked one at the end, from which a next run can go on. Stats are those of the search. A .clust
	// file gives neither.
	Pedestal *pedestal.Pedestal
	Stats    cluster.Stats
	// Source counts the frames, also those that were skipped or lost.
	Source frame.SourceStats
	// Warnings are all the signs that the result may be wrong. Clean data gives none.
	Warnings []frame.Warning
}

// A Line is a peak of a spectrum, in the spectrum's unit.
type Line struct{ Position, FWHM float64 }

// Find trains a pedestal, searches the data, and checks both. If the data is a .clust file, it selects and counts the
// stored clusters instead.
//
// If ctx ends, or a ring's writer is lost, after some frames were searched, it returns their result together with that
// error. Output then holds them, and is marked unfinished.
func Find(ctx context.Context, data Input, opt Options) (*Result, error) {
	spec := job.NewFind()
	hooks := opt.fill(spec)
	name := data.name("data", hooks)
	if name == "" {
		return nil, errors.New("photonflow: no data is given")
	}
	if err := checkPedestal(spec, name); err != nil {
		return nil, err
	}
	if data.source != nil && spec.TrainsOnData() {
		return nil, errors.New("photonflow: Frames can be read only once, so LitDarks needs DarkFrames too")
	}
	spec.Keep = true
	if !spec.Stored() {
		spec.Wanted = []*result.Kind{search.Pedestal}
	}
	add(spec.Outputs, clusterfile.Clusters, opt.Output)
	add(spec.Outputs, imaging.Photons, opt.Photons)
	add(spec.Outputs, result.All, opt.Results)
	summary, results, err := job.Do(ctx, spec, name, hooks)
	if err != nil {
		return nil, err
	}
	found := &Result{Clusters: summary.Clusters, Stats: summary.Stats(), Source: summary.Source, Warnings: summary.Warnings}
	for _, r := range results {
		if err := found.take(r); err != nil {
			return nil, err
		}
	}
	return found, summary.Stop
}

func (found *Result) take(r *result.Result) (err error) {
	switch r.Kind {
	case search.Spectrum:
		found.Spectrum, err = search.SpectrumOf(r)
		found.Line = (*Line)(search.MainLine(r))
	case search.HitMap:
		found.Rows, found.Cols = r.Axes[0].Bins, r.Axes[1].Bins
		found.HitMap, err = result.Data[uint64](r)
	case search.Pedestal:
		found.Pedestal = search.PedestalOf(r)
	case imaging.Image:
		found.Image, err = r.Array()
	}
	return err
}
