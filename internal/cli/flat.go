package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/flat"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/setting"
)

// A flatJob is flat.Calibrate or flat.Eta.
type flatJob func(context.Context, *flat.Spec, []string, job.Hooks) (*flat.Summary, error)

func newFlatCommand(use, short string, spec *flat.Spec, do flatJob) *cobra.Command {
	cmd := newCommand(use, short, nil, func(cmd *cobra.Command, c *console, runs []string) error {
		if len(spec.Outputs) == 0 {
			return setting.Usagef("there is nothing to write: give -o")
		}
		hooks, done := c.hooks(&spec.Job.Computing)
		defer done()
		summary, err := do(cmd.Context(), spec, runs, hooks)
		if err != nil {
			return err
		}
		return c.report(summary, summary.Lines(), summary.Warnings)
	})
	cmd.Args = cobra.ArbitraryArgs
	return cmd
}

const aboutFlats = "FLAT is a run of frames, with one of --dark, --dark-frames and --pedestal, or a .clust file, with none."

func newCalibrateCommand() *cobra.Command {
	spec := flat.NewSpec()
	cmd := newFlatCommand("calibrate FLAT... --line KEV|ELEMENT -o GAIN.npz",
		"Measure each pixel's gain in ADU/keV, from a flat field of one energy",
		spec, flat.Calibrate)
	cmd.Long = `Measure each pixel's gain in ADU/keV. That takes a flat field: even light with no
sample, with one dominant line, and some hundred photons in each pixel.

` + aboutFlats
	cmd.Example = "  photonflow calibrate flat_master_0.json --dark dark_master_0.json --line Cu -o gain.npz --plot gain.png"
	addSettings(cmd, spec.CalibrateSettings())
	return cmd
}

func newEtaCommand() *cobra.Command {
	spec := flat.NewSpec()
	cmd := newFlatCommand("eta FLAT... -o ETA.npz",
		"Make the tables for sub-pixel interpolation, from a flat field", spec, flat.Eta)
	cmd.Long = `Make the eta tables, with which find places a photon within its pixel from the
charge that it shares with the neighbours. That takes a flat field: even light with no sample,
at the energies of the data.

` + aboutFlats
	cmd.Example = "  photonflow eta flat_master_0.json --dark dark_master_0.json --gain gain.npz --energy 6:10 -o eta.npz"
	addSettings(cmd, spec.EtaSettings())
	return cmd
}
