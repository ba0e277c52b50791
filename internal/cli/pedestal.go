package cli

import (
	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
)

func newPedestalCommand() *cobra.Command {
	spec := job.NewTrain()
	cmd := newCommand("pedestal DARK... [-o P.npz]", "Train a pedestal on dark runs, check it and save it", nil,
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
	cmd.Long = "Train a pedestal on dark runs, and check it. With -o it is saved.\n" +
		"For JUNGFRAU it learns all three gains: from three runs, from one that was switched by hand, or from pedestalmode."
	addSettings(cmd, spec.Settings())
	return cmd
}
