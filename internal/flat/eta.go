package flat

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// EtaSettings describes the spec of Eta for the front ends.
func (s *Spec) EtaSettings() setting.List {
	list := append(setting.List{
		s.Outputs.Setting("output", imaging.Eta, "write the tables, for --eta"),
		s.Outputs.Setting("plot", imaging.EtaPicture, imaging.EtaPicture.Help),
	}, s.searchSettings()...)
	list.Lookup("energy").Help = "make a table of the clusters in this window of energy; may repeat (default one table of all)"
	return list
}

// Eta makes a table for each window of energy. Its result is of the kind imaging.Eta.
func Eta(ctx context.Context, spec *Spec, runs []string, hooks job.Hooks) (*Summary, error) {
	spec.Job.Wanted = []*result.Kind{imaging.Eta}
	f, err := open(ctx, spec, runs, hooks)
	if err != nil {
		return nil, err
	}
	defer f.close()
	var sum, spectra result.Sum
	var inputs map[string]string
	var unfinished bool
	err = f.pass(ctx, func(run string) error {
		counted, errCounted := f.runner.Result(imaging.Eta)
		spectrum, errSpectrum := f.runner.Result(search.Spectrum)
		if err := errors.Join(errCounted, errSpectrum); err != nil {
			return err
		}
		part := *counted
		unfinished = unfinished || part.Unfinished
		part.Path, part.Warnings, part.Unfinished = run, nil, false // the field has the warnings already
		inputs = maps.Clone(part.Inputs)
		return errors.Join(sum.Add(&part), spectra.Add(spectrum))
	})
	if err != nil {
		return nil, err
	}
	tables := sum.Result(ctx)
	if empty := slices.Index(imaging.FlatPhotons(tables), 0); empty >= 0 {
		return nil, emptyTableError(tables, empty)
	}
	f.Warnings = report.JoinWarnings(f.Warnings, tables.Warnings, imaging.WarnOfTables(tables))
	delete(inputs, "data") // the sources name them all
	tables.Warnings, tables.Inputs, tables.Merged, tables.Unfinished = f.Warnings, inputs, nil, unfinished
	tables.Title = fmt.Sprintf("%d photons of %d frames", f.Clusters, f.Frames)
	f.Keys, f.lines = map[string]any{"cuts": f.cuts}, f.runner.Imager().Lines(f.cuts)
	spectrum := spectra.Result(ctx)
	spectrum.Merged = nil // it is told as that of one run
	for _, r := range []*result.Result{spectrum, tables} {
		keys, lines := r.Kind.Describe(r)
		maps.Copy(f.Keys, keys)
		f.lines = append(f.lines, lines...)
	}
	return f.finish(map[*result.Kind]*result.Result{imaging.Eta: tables, imaging.EtaPicture: tables})
}

func emptyTableError(tables *result.Result, window int) error {
	if len(tables.Windows) == 0 {
		return errors.New("the flat field has no photon to make a table of")
	}
	w := tables.Windows[window]
	return setting.Errorf("the flat field has no photon in the window %v:%v; %v is in %v here", w[0], w[1], setting.Name("energy"), tables.Settings["unit"])
}
