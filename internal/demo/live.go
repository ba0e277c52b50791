package demo

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/live"
	"github.com/photonflow/photonflow/internal/simulate"
)

// Live plays a detector that takes its darks, and then opens the shutter on a sample. Search runs live on its stream.
func Live(ctx context.Context, spec Spec, hooks job.Hooks, search func(context.Context, *live.Spec) error) error {
	_, err := inScratch(func(scratch string) (none struct{}, _ error) {
		const flats, zoom = 100, 4
		sim := simulate.NewSpec()
		sim.Rows, sim.Cols, sim.Darks, sim.Flats, sim.Frames, sim.Threads = 400, 400, darks, flats, 1, spec.Threads
		sim.Sample, sim.GainSpread = detector.SampleBoth, 0.04
		hooks.Note("simulating a flat field, for the tables that place each photon within its pixel")
		run, err := simulate.Write(ctx, sim, scratch, hooks.Observer)
		if err != nil {
			return none, err
		}
		// The true gains stand in for a calibration, which would need a hundred times the frames.
		find, eta := job.NewFind(), filepath.Join(scratch, "eta.npz")
		find.Dark, find.Computing = run.Dark, spec.Computing
		if err := writeTables(ctx, find, run.Flat, run.Gain, eta, hooks); err != nil {
			return none, err
		}
		watched := live.NewSpec(job.NewFind())
		watched.Imaging.Gain, watched.Imaging.Eta, watched.Imaging.Zoom = run.Gain, eta, zoom
		watched.Acquisitions, watched.DarkFrames, watched.Computing = 1, darks, spec.Computing
		watched.NoRetake = "the demo has no shutter to close, so no more darks will come"
		return none, stream(ctx, sim.Simulation, spec.Frames, hooks, func(ctx context.Context, publisher *detector.Publisher) error {
			watched.Source, watched.Stream = publisher.Address(), publisher.StreamOptions()
			return search(ctx, watched)
		})
	})
	return err
}

// stream publishes the darks and the frames while receive works.
func stream(ctx context.Context, set detector.Simulation, frames int, hooks job.Hooks, receive func(context.Context, *detector.Publisher) error) error {
	const rate = 100
	sim, err := detector.NewSimulator(set)
	if err != nil {
		return err
	}
	publisher, err := detector.Listen("127.0.0.1:0", sim.DarkSource(darks))
	if err != nil {
		return err
	}
	defer publisher.Close()
	hooks.Note("streaming %d dark frames, and then copper fluorescence behind a sample at %d frames/s; Ctrl-C ends it", darks, rate)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replayed := make(chan error, 1)
	go func() {
		err := publisher.Replay(ctx, sim.DarkSource(darks), detector.ReplayOptions{FileName: "demo_dark"})
		if err == nil {
			err = publisher.Replay(ctx, sim.DataSource(frames), detector.ReplayOptions{Rate: rate, Wait: true, FileName: "demo_copper", FileIndex: 1})
		}
		if replayed <- err; err != nil {
			cancel()
		}
	}()
	err = receive(ctx, publisher)
	cancel()
	if failure := <-replayed; err == nil && !errors.Is(failure, context.Canceled) {
		return failure
	}
	return err
}
