package demo

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"path/filepath"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/flat"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/simulate"
)

const copperKeV = 8.04

// copperWindow has the line, and neither the noise nor two photons in one cluster.
var copperWindow = [][2]float64{{6, 10}}

// bars goes the whole way, from raw frames to an image, and returns the name of its picture.
func bars(ctx context.Context, spec Spec, hooks job.Hooks, scratch string) (string, error) {
	// A small sensor gets many photons in each pixel, in about as many bytes as the large one had.
	const side, framesForOne, leastFrames, mostFrames = 32, 150, 5000, 300_000
	sim := simulate.NewSpec()
	sim.Rows, sim.Cols, sim.Darks, sim.Threads = side, side, darks, spec.Threads
	sim.Frames = min(max(framesForOne*spec.Frames, leastFrames), mostFrames)
	sim.Flats = sim.Frames / 2
	sim.Sample, sim.GainSpread = detector.SampleBars, 0.04
	hooks.Note("simulating a flat field and fine bars on %d×%[1]d pixels, to calibrate them and place each photon within its pixel", side)
	run, err := simulate.Write(ctx, sim, scratch, hooks.Observer)
	if err != nil {
		return "", err
	}
	newJob := func() *job.Spec {
		find := job.NewFind()
		find.Dark, find.Computing = run.Dark, spec.Computing
		return find
	}

	gain, eta := filepath.Join(scratch, "gains.npz"), filepath.Join(scratch, "eta.npz")
	calibration := &flat.Spec{Job: newJob(), Line: copperKeV, Outputs: job.Outputs{flat.Gain: {gain}}}
	if _, err := flat.Calibrate(ctx, calibration, []string{run.Flat}, hooks); err != nil {
		return "", err
	}
	if err := writeTables(ctx, newJob(), run.Flat, gain, eta, hooks); err != nil {
		return "", err
	}
	find := newJob()
	find.Imaging.Gain, find.Imaging.Eta, find.Keep = gain, eta, true
	summary, results, err := job.Do(ctx, find, run.Data, hooks)
	if err != nil {
		return "", err
	}
	if !summary.Finished {
		return "", summary.Stop
	}
	path := filepath.Join(Dir, "bars.png")
	return path, output.WriteFile(path, true, func(w io.Writer) error { return drawBars(w, results, sim.BarsArea()) })
}

// writeTables makes the eta tables of a flat field of copper.
func writeTables(ctx context.Context, find *job.Spec, run, gain, eta string, hooks job.Hooks) error {
	find.Imaging.Gain, find.Imaging.Windows = gain, copperWindow
	_, err := flat.Eta(ctx, &flat.Spec{Job: find, Outputs: job.Outputs{imaging.Eta: {eta}}}, []string{run}, hooks)
	return err
}

func drawBars(w io.Writer, results []*result.Result, area image.Rectangle) error {
	var panels [2]plot.Panel
	var errs [2]error
	for _, r := range results {
		switch r.Kind {
		case search.HitMap:
			panels[0], errs[0] = crop[uint64](r, area)
			panels[0].Title = "At pixel size"
		case imaging.Image:
			panels[1], errs[1] = crop[uint32](r, area)
			panels[1].Title = fmt.Sprintf("The same photons, interpolated at zoom %d", panels[1].Zoom)
		}
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	return plot.Panels(w, "Simulated bars with periods of 2, 1, ½ and ¼ pixel", panels[:]...)
}

// crop returns the part of an image that lies on these pixels of the detector.
func crop[T uint32 | uint64](r *result.Result, area image.Rectangle) (plot.Panel, error) {
	counts, err := result.Data[T](r)
	if err != nil {
		return plot.Panel{}, err
	}
	cols := r.Axes[1].Bins
	zoom := cols / int(r.Axes[1].Hi)
	p := plot.Panel{Label: "photons", Rows: area.Dy() * zoom, Cols: area.Dx() * zoom, Zoom: zoom, Left: float64(area.Min.X), Top: float64(area.Min.Y)}
	for y := range p.Rows {
		for _, n := range counts[(area.Min.Y*zoom+y)*cols+area.Min.X*zoom:][:p.Cols] {
			p.Values = append(p.Values, float64(n))
		}
	}
	return p, nil
}
