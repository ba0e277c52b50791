package cli

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/bench"
	"github.com/photonflow/photonflow/internal/setting"
)

func newBenchLiveCommand() *cobra.Command {
	opt := bench.LiveOptions{Detector: detector.Moench, Simulation: detector.DefaultSimulation(), Scratch: "/dev/shm", Child: self}
	if _, err := os.Stat(opt.Scratch); err != nil {
		opt.Scratch = os.TempDir()
	}
	var rows, cols int
	cmd := newBenchmark("live", "Measure the rate that live holds, with its clusters written and its page read", "live",
		func(cmd *cobra.Command, setup bench.Setup, _ []string) error {
			sim := &opt.Simulation
			if opt.Detector == detector.Jungfrau {
				sim.Rows, sim.Cols = 512, 1024
			}
			sim.Rows, sim.Cols = cmp.Or(rows, sim.Rows), cmp.Or(cols, sim.Cols)
			if opt.Rate > 0 {
				opt.Seconds = cmp.Or(opt.Seconds, 60)
			}
			opt.Seconds = cmp.Or(opt.Seconds, 3)
			return bench.Live(cmd.Context(), setup, opt)
		})
	fs := cmd.Flags()
	fs.Var(setting.Choice(&opt.Detector, detector.Moench, detector.Jungfrau), "detector", "whose frames are simulated")
	fs.Var(setting.Positive(&opt.Rate), "rate", "frames a second (default a search for the highest that is held)")
	fs.Var(setting.Positive(&opt.Seconds), "seconds", "length of a run (default 60 with --rate, else 3 for each step)")
	fs.Var(setting.Shape(&rows, &cols), "shape", "shape of the frames (default the detector's)")
	fs.Var(setting.Positive(&opt.Simulation.Occupancy), "occupancy", "photons in a pixel of a frame")
	fs.StringVar(&opt.Scratch, "scratch", opt.Scratch, "the `DIR` in which the clusters are written, and freed as they come")
	return cmd
}
