package cli

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/output"
)

const demoDir = "photonflow-demo"

func newDemoCommand() *cobra.Command {
	sim := defaultSimulateJob()
	sim.darks, sim.frames = 500, 1000
	var showLive bool
	cmd := newCommand("demo", "Simulate a run, find its photons and draw their spectrum in "+demoDir+"/", nil,
		func(cmd *cobra.Command, c *console, _ []string) error {
			if !showLive {
				return runDemo(cmd.Context(), c, sim)
			}
			if !cmd.Flags().Changed("frames") {
				sim.frames = math.MaxInt32
			}
			return runLiveDemo(cmd.Context(), c, sim)
		})
	cmd.Flags().BoolVar(&showLive, "live", false, "stream the frames to live instead, until Ctrl-C, and print its page's address")
	cmd.Flags().Var(intValue(&sim.frames, 1, 1_000_000), "frames", "frames to simulate and search; each takes 0.4 MB of temporary space")
	sim.compute.addDevice(cmd.Flags())
	return cmd
}

func runDemo(ctx context.Context, c *console, sim simulateJob) error {
	if err := os.MkdirAll(demoDir, 0o777); err != nil {
		return output.CannotWrite(demoDir, err)
	}
	scratch, err := os.MkdirTemp("", "photonflow-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	c.note("simulating %d dark frames and %d frames of copper fluorescence on a MOENCH, 400×400 pixels", sim.darks, sim.frames)
	run, err := sim.run(ctx, c, scratch)
	if err != nil {
		return err
	}
	find := findJob{
		feedFlags: feedFlags{data: run.Data, pedestal: pedestalFlags{dark: run.Dark}, compute: sim.compute, force: true},
		finder:    defaultFinderFlags(),
		spectra:   []string{filepath.Join(demoDir, "spectrum.png"), filepath.Join(demoDir, "spectrum.csv")},
		hitMaps:   []string{filepath.Join(demoDir, "hitmap.png")},
	}
	return find.runAndReport(ctx, c)
}

// runLiveDemo plays a detector that takes its darks, and then opens the shutter.
func runLiveDemo(ctx context.Context, c *console, job simulateJob) error {
	const rate = 100
	set := detector.DefaultSimulation()
	set.Threads = job.compute.threads
	sim, err := detector.NewSimulator(set)
	if err != nil {
		return err
	}
	publisher, err := detector.Listen("127.0.0.1:0", sim.DarkSource(job.darks))
	if err != nil {
		return err
	}
	defer publisher.Close()
	c.note("streaming %d dark frames, and then copper fluorescence on a MOENCH at %d frames/s; Ctrl-C ends it", job.darks, rate)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replayed := make(chan error, 1)
	go func() {
		err := publisher.Replay(ctx, sim.DarkSource(job.darks), detector.ReplayOptions{FileName: "demo_dark"})
		if err == nil {
			err = publisher.Replay(ctx, sim.DataSource(job.frames), detector.ReplayOptions{Rate: rate, Wait: true, FileName: "demo_copper", FileIndex: 1})
		}
		if replayed <- err; err != nil {
			cancel()
		}
	}()
	j := defaultLiveJob()
	j.data, j.stream, j.listen, j.acquisitions = publisher.Address(), publisher.StreamOptions(), "127.0.0.1:0", 1
	j.pedestal.darkFrames, j.compute = job.darks, job.compute
	err = j.runAndReport(ctx, c)
	cancel()
	if failure := <-replayed; err == nil && !errors.Is(failure, context.Canceled) {
		return failure
	}
	return err
}
