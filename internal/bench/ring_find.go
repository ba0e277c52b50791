package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/ring"
)

// ringIntoFinder times a lossless ring of MOENCH frames, already on the device, into find in another process.
func ringIntoFinder(ctx context.Context, setup Setup, opt RingOptions) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	const stack = 512
	dev, slots := setup.Device, (opt.FindFrames+stack-1)/stack
	dir, err := os.MkdirTemp("", "photonflow-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	pedestalFile := filepath.Join(dir, "pedestal.npz")
	frames, err := simulateResident(ctx, setup, stack, pedestalFile)
	if err != nil {
		return err
	}
	defer frames.Release()
	stream, err := streamOn(dev)
	if err != nil {
		return err
	}
	defer stream.Close()
	shape := frames.Shape()
	e, err := ring.NewExporter(dev, ring.Spec{Name: ringName(), Height: shape[1], Width: shape[2], DType: frame.Uint16, Stack: stack}, ring.Policy{Mode: ring.Lossless})
	if err != nil {
		return err
	}
	defer e.Abort()
	finder, err := startChild(ctx, opt.Child(ctx, "find", "ring://"+e.Spec().Name, "--pedestal", pedestalFile,
		"--spectrum", filepath.Join(dir, "spectrum.csv"), "--device", dev.Info().ID, "--json"))
	if err == nil {
		err = finder.attach(e)
	}
	send := func(n int) (err error) {
		for ; n > 0 && err == nil; n-- {
			err = e.Export(ctx, frames, stream, ring.Meta{})
		}
		return errors.Join(err, e.Drain(ctx))
	}
	if err == nil {
		err = send(1) // the finder has started up once it has taken this
	}
	if err != nil {
		return err
	}
	start := time.Now()
	if err := send(slots); err != nil {
		return err
	}
	rate := float64(slots*stack) / time.Since(start).Seconds()
	var summary struct{ Frames, Clusters int }
	if err := errors.Join(e.Close(), finder.result(&summary)); err != nil {
		return err
	}
	if summary.Frames != (slots+1)*stack {
		return fmt.Errorf("find searched %d frames of %d", summary.Frames, (slots+1)*stack)
	}
	perFrame := float64(summary.Clusters) / float64(summary.Frames)
	fmt.Fprintf(setup.Out, "\nlossless ring into find, %d×%d, %d a slot: %.0f frames/s over %d frames, %.1f clusters a frame\n",
		shape[1], shape[2], stack, rate, slots*stack, perFrame)
	return setup.writeCSV("ring_find.csv", table([]row{{"stack", stack, "n_frames", slots * stack, "fps", rate, "clusters_per_frame", perFrame}}))
}

// simulateResident returns n frames in the device's memory, and saves their pedestal.
func simulateResident(ctx context.Context, setup Setup, n int, pedestalFile string) (frame.Array, error) {
	sim, err := detector.NewSimulator(detector.DefaultSimulation())
	if err != nil {
		return frame.Array{}, err
	}
	data := sim.DataSource(n)
	ped, err := train(ctx, sim.DarkSource(1000), data.Info())
	if err == nil {
		err = output.WriteFile(pedestalFile, false, ped.Save)
	}
	if err != nil {
		return frame.Array{}, err
	}
	frames, err := load(ctx, setup.Device, data, n)
	if err != nil {
		return frame.Array{}, err
	}
	defer frames.Release()
	return frames.To(setup.Device)
}
