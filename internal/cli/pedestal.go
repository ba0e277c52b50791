package cli

import (
	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
)

func newPedestalCommand() *cobra.Command {
	spec := job.NewTrain()
	cmd := newCommand("pedestal DARK -o P.npz", "Train a pedestal on a dark run, check it and save it", []string{"DARK"},
		func(cmd *cobra.Command, c *console, args []string) error {
			trained, err := job.Train(cmd.Context(), spec, args[0], job.Hooks{Observer: c.observer()})
			if err != nil {
				return err
			}
			return c.report(trained, trained.Lines(), trained.Warnings)
		})
	addSettings(cmd, spec.Settings())
	return cmd
}
