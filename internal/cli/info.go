package cli

import (
	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
)

func newInfoCommand() *cobra.Command {
	var spec job.InfoSpec
	cmd := newCommand("info FILE", "Describe a run or a .clust file", []string{"FILE"},
		func(cmd *cobra.Command, c *console, args []string) error {
			d, err := job.Describe(cmd.Context(), &spec, args[0], job.Hooks{})
			if err != nil {
				return err
			}
			return c.report(d.Summary, d.Lines, d.Warnings)
		})
	addSettings(cmd, spec.Settings())
	return cmd
}
