package photonflow

import (
	"context"
	"errors"
	"image"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/flat"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
)

// Calibration is what Calibrate has found. Its arrays have a value for each pixel, row by row.
type Calibration struct {
	Rows, Cols int
	Gain       []float64 // in ADU/keV
	Photons    []int64   // in the line
	// Calibrated is false for a pixel with too few photons, which has the common gain.
	Calibrated []bool
	// The line's FWHM in keV, with one gain for all pixels and with the map. It is 0 if the spectrum shows no line.
	FWHMBefore, FWHMAfter float64
	Warnings              []frame.Warning
}

// Calibrate finds each pixel's gain from the runs of a flat field, whose main line is at that many keV. It reads the
// runs four times, so they are paths. Output, if set, gets the map for Options.Gain.
func Calibrate(ctx context.Context, flats []string, lineKeV float64, opt Options) (*Calibration, error) {
	if opt.Gain != "" || len(opt.Energy) > 0 || opt.ROI != (image.Rectangle{}) {
		return nil, errors.New("photonflow: Calibrate takes no Gain, Energy or ROI")
	}
	spec, hooks, err := opt.forFlats(flats, flat.Gain)
	if err != nil {
		return nil, err
	}
	spec.Line = lineKeV
	summary, err := flat.Calibrate(ctx, spec, flats, hooks)
	if err != nil {
		return nil, err
	}
	gain, told := summary.Results[flat.Gain], summary.Keys["gain"].(flat.GainSummary)
	arrays, err := flat.Gain.Archive(gain)
	if err != nil {
		return nil, err
	}
	c := &Calibration{
		Rows: gain.Axes[0].Bins, Cols: gain.Axes[1].Bins, FWHMBefore: told.FWHMBefore, FWHMAfter: told.FWHMAfter, Warnings: summary.Warnings,
	}
	var errs [3]error
	c.Gain, errs[0] = frame.Data[float64](arrays["gain"])
	c.Photons, errs[1] = frame.Data[int64](arrays["photons"])
	c.Calibrated, errs[2] = frame.Data[bool](arrays["calibrated"])
	return c, errors.Join(errs[:]...)
}

// EtaTables tells of the tables that Eta has written.
type EtaTables struct {
	Photons  []uint64 // in each window's table
	Warnings []frame.Warning
}

// Eta makes the tables that place a photon within its pixel, from the runs of a flat field, and writes them to
// Output, for Options.Eta. There is one for each window of Energy, or else one for all energies.
func Eta(ctx context.Context, flats []string, opt Options) (*EtaTables, error) {
	if opt.Output == "" {
		return nil, errors.New("photonflow: Eta needs an Output")
	}
	spec, hooks, err := opt.forFlats(flats, imaging.Eta)
	if err != nil {
		return nil, err
	}
	summary, err := flat.Eta(ctx, spec, flats, hooks)
	if err != nil {
		return nil, err
	}
	return &EtaTables{Photons: imaging.FlatPhotons(summary.Results[imaging.Eta]), Warnings: summary.Warnings}, nil
}

// forFlats returns the spec of a job on flat fields, whose Output is of that kind.
func (opt Options) forFlats(flats []string, output *result.Kind) (*flat.Spec, job.Hooks, error) {
	spec := flat.NewSpec()
	hooks := opt.fill(spec.Job)
	if opt.Eta != "" || opt.Zoom != 0 || opt.Photons != "" || opt.OnClusters != nil {
		return nil, hooks, errors.New("photonflow: Eta, Zoom, Photons and OnClusters are options of Find alone")
	}
	add(spec.Outputs, output, opt.Output)
	return spec, hooks, checkPedestal(spec.Job, flats...)
}
