package cli

import (
	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
)

func newHistCommand() *cobra.Command {
	spec := job.NewHist()
	cmd := newCommand("hist DATA -o OUT.npy --bins N", "Fill a histogram for each pixel of a run", []string{"DATA"},
		func(cmd *cobra.Command, c *console, args []string) error {
			for _, name := range []string{"n-sigma", "epoch", "pedestal-window"} {
				if !spec.HasPedestal() && cmd.Flags().Changed(name) {
					c.note("--%s has no effect without --dark, --dark-frames or --pedestal: the values are raw", name)
				}
			}
			return runJob(cmd.Context(), c, spec, args[0])
		})
	cmd.Long = "Fill a histogram for each pixel of a run: of its raw values, or with --dark, --dark-frames or --pedestal of the\n" +
		"values less a pedestal, which is tracked unless --epoch is 0. The counts are the same on every device.\n" +
		"DATA may be ring://NAME."
	cmd.Example = "  photonflow hist data_master_0.json --dark dark_master_0.json -o run.npy --bins 1000 --range -200:1800"
	addSettings(cmd, spec.OutputSettings(), spec.Settings())
	return cmd
}
