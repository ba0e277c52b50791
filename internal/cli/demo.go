package cli

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/live"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/simulate"
)

const demoDir = "photonflow-demo"

func newDemoCommand() *cobra.Command {
	sim := simulate.NewSpec()
	var computing job.Computing
	sim.Darks, sim.Frames = 500, 1000
	var showLive bool
	cmd := newCommand("demo", "Simulate a run, find its photons and draw their spectrum in "+demoDir+"/", nil,
		func(cmd *cobra.Command, c *console, _ []string) error {
			sim.Threads = computing.Threads
			if !showLive {
				return runDemo(cmd.Context(), c, sim, computing)
			}
			if !cmd.Flags().Changed("frames") {
				sim.Frames = math.MaxInt32
			}
			return runLiveDemo(cmd.Context(), c, sim, computing)
		})
	cmd.Flags().BoolVar(&showLive, "live", false, "stream the frames to live instead, until Ctrl-C, and print its page's address")
	cmd.Flags().Var(setting.Int(&sim.Frames, 1, 1_000_000), "frames", "frames to simulate and search; each takes 0.4 MB of temporary space")
	addSettings(cmd, computing.Settings().Without("batch"))
	return cmd
}

func runDemo(ctx context.Context, c *console, sim simulate.Spec, computing job.Computing) error {
	if err := os.MkdirAll(demoDir, 0o777); err != nil {
		return output.CannotWrite(demoDir, err)
	}
	scratch, err := os.MkdirTemp("", "photonflow-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	c.note("simulating %d dark frames and %d frames of copper fluorescence on a MOENCH, 400×400 pixels", sim.Darks, sim.Frames)
	run, err := simulate.Write(ctx, sim, scratch, c.observer())
	if err != nil {
		return err
	}
	spec := job.NewFind()
	spec.Dark, spec.Computing, spec.Force = run.Dark, computing, true
	spec.Outputs[search.Spectrum] = []string{filepath.Join(demoDir, "spectrum.png"), filepath.Join(demoDir, "spectrum.csv")}
	spec.Outputs[search.HitMap] = []string{filepath.Join(demoDir, "hitmap.png")}
	return runJob(ctx, c, spec, run.Data)
}

// runLiveDemo plays a detector that takes its darks, and then opens the shutter.
func runLiveDemo(ctx context.Context, c *console, played simulate.Spec, computing job.Computing) error {
	const rate = 100
	set := detector.DefaultSimulation()
	set.Threads = computing.Threads
	sim, err := detector.NewSimulator(set)
	if err != nil {
		return err
	}
	publisher, err := detector.Listen("127.0.0.1:0", sim.DarkSource(played.Darks))
	if err != nil {
		return err
	}
	defer publisher.Close()
	c.note("streaming %d dark frames, and then copper fluorescence on a MOENCH at %d frames/s; Ctrl-C ends it", played.Darks, rate)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	replayed := make(chan error, 1)
	go func() {
		err := publisher.Replay(ctx, sim.DarkSource(played.Darks), detector.ReplayOptions{FileName: "demo_dark"})
		if err == nil {
			err = publisher.Replay(ctx, sim.DataSource(played.Frames), detector.ReplayOptions{Rate: rate, Wait: true, FileName: "demo_copper", FileIndex: 1})
		}
		if replayed <- err; err != nil {
			cancel()
		}
	}()
	spec := live.NewSpec()
	spec.Source, spec.Stream, spec.Acquisitions = publisher.Address(), publisher.StreamOptions(), 1
	spec.DarkFrames, spec.Computing = played.Darks, computing
	err = runLive(ctx, c, spec, pageFlags{listen: "127.0.0.1:0"})
	cancel()
	if failure := <-replayed; err == nil && !errors.Is(failure, context.Canceled) {
		return failure
	}
	return err
}
