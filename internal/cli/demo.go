package cli

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

const demoDir = "photonflow-demo"

func newDemoCommand() *cobra.Command {
	sim := defaultSimulateJob()
	sim.darks, sim.frames = 500, 1000
	cmd := newCommand("demo", "Simulate a run, find its photons and draw their spectrum in "+demoDir+"/", nil,
		func(cmd *cobra.Command, c *console, _ []string) error { return runDemo(cmd.Context(), c, sim) })
	cmd.Flags().Var(intValue(&sim.frames, 1, 1_000_000), "frames", "frames to simulate and search; each takes 0.4 MB of temporary space")
	sim.compute.addDevice(cmd.Flags())
	return cmd
}

func runDemo(ctx context.Context, c *console, sim simulateJob) error {
	if err := os.MkdirAll(demoDir, 0o777); err != nil {
		return cannotWrite(demoDir, err)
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
