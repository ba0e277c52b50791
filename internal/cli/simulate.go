package cli

import (
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/simulate"
	"github.com/photonflow/photonflow/internal/track"
)

func newSimulateCommand() *cobra.Command {
	spec := simulate.NewSpec()
	var computing job.Computing
	cmd := newCommand("simulate DIR", "Write a simulated dark run and data run, with the true photons", []string{"DIR"},
		func(cmd *cobra.Command, c *console, args []string) error {
			spec.Threads = computing.Threads
			given := func(name setting.Name) bool { return cmd.Flags().Changed(name.Flag()) }
			if err := spec.CheckGiven(given); err != nil {
				return err
			}
			if spec.GainSwitching && !given("darks") {
				spec.Darks = simulate.SwitchingFrames
			}
			if spec.GainSwitching && !given("frames") {
				spec.Frames = simulate.SwitchingFrames
			}
			s, err := simulate.Write(cmd.Context(), spec, args[0], c.observer())
			if err != nil {
				return err
			}
			var l report.Lines
			darks, gains := []string{s.Dark}, s.Gain
			if s.Switching != nil {
				darks, gains = s.DarkRuns, strings.Join(s.GainFiles, " ")
			}
			for _, dark := range darks {
				l.Add("dark", "%s: %d frames of %dx%d", dark, s.Darks, s.Rows, s.Cols)
			}
			if s.Flat != "" {
				l.Add("flat", "%s: %d frames", s.Flat, s.Flats)
			}
			l.Add("data", "%s: %d frames", s.Data, s.Frames)
			l.Add("truth", "%s: %d photons", s.Truth, s.Photons)
			if gains != "" {
				l.Add("gain", "%s: the true gains, in ADU/keV", gains)
			}
			l.Add("time", "%.2f s", s.Seconds)
			return c.report(s, l, nil)
		})
	fs := cmd.Flags()
	fs.Var(setting.Choice(&spec.Detector, detector.Moench, detector.Jungfrau), "detector",
		"the detector to simulate")
	fs.Var(setting.Choice(&spec.Format, "raw", "npy"), "format", "slsReceiver files, or .npy")
	fs.Var(setting.Int(&spec.Rows, 1, track.MaxSide), "rows", "rows in a frame (default 400, or 512 for jungfrau)")
	fs.Var(setting.Int(&spec.Cols, 1, track.MaxSide), "cols", "columns in a frame (default 400, or 1024 for jungfrau)")
	fs.Var(setting.Int(&spec.Darks, 1, math.MaxInt), "darks", "frames in the dark run; with gain switching 200, in each gain")
	fs.Var(setting.Int(&spec.Frames, 1, math.MaxInt), "frames", "frames in the data run; with gain switching 200")
	fs.Var(setting.Int(&spec.Flats, 0, math.MaxInt), "flats", "frames in a flat run, which has no sample")
	fs.Float64Var(&spec.Occupancy, "occupancy", spec.Occupancy, "mean photons in a pixel and frame")
	fs.Float64Var(&spec.Drift, "drift", spec.Drift, "amplitude of the pedestal's slow drift, in ADU")
	fs.Uint64Var(&spec.Seed, "seed", spec.Seed, "the same seed gives the same frames")
	addSettings(cmd, spec.Settings(), spec.FileSettings(), setting.List{job.ForceSetting(&spec.Force)})
	addSettings(cmd, computing.Settings().Only("threads"))
	return cmd
}
