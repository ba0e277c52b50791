package cli

import (
	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
)

func newPedestalCommand() *cobra.Command {
	spec := job.NewTrain()
	cmd := newCommand("pedestal DARK... [-o P.npz]",
		"Measure each pixel's pedestal and noise on dark runs, and check them", nil,
		func(cmd *cobra.Command, c *console, args []string) error {
			trained, err := job.Train(cmd.Context(), spec, args, job.Hooks{Observer: c.observer()})
			if err != nil {
				return err
			}
			return c.report(trained, trained.Lines(), trained.Warnings)
		})
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		return positional("DARK")(cmd, args[:min(len(args), 1)])
	}
	cmd.Long = `Measure each pixel's pedestal (its level in the dark) and its noise, and warn of
anything wrong with the dark runs. With -o the result is saved for --pedestal; with no output,
nothing is written.

For JUNGFRAU it measures all three gains. Give a run in each, or one run in which the gain was
switched by hand, or one that was taken in pedestalmode.`
	cmd.Example = "  photonflow pedestal dark_master_0.json -o pedestal.npz"
	addSettings(cmd, spec.Settings())
	return cmd
}
