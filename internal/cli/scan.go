package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/scan"
	"github.com/photonflow/photonflow/internal/setting"
)

func newScanCommand(jobName string) *cobra.Command {
	spec := scan.NewSpec(jobName)
	var dir string
	cmd := newCommand("scan RUN... -o DIR (--dark DARK | --dark-frames N | --pedestal P.npz)",
		"Find the photons of many runs, and write their sums and a table", nil,
		func(cmd *cobra.Command, c *console, runs []string) error {
			switch {
			case len(runs) == 0:
				return setting.Usagef("RUN is missing")
			case dir == "":
				return setting.Usagef("give -o DIR")
			}
			hooks, done := c.hooks(&spec.Computing)
			defer done()
			summary, err := scan.Run(cmd.Context(), spec, runs, dir, hooks)
			if err != nil {
				return err
			}
			if err := c.report(summary, summary.Lines(), summary.Warnings); err != nil || summary.Finished {
				return err
			}
			return fmt.Errorf("%d of %d runs failed; the same command tries those again", summary.Failed, len(summary.Runs))
		})
	cmd.Args = cobra.ArbitraryArgs
	cmd.Long = `Do what find does on many runs, in the natural order of their names: 2 comes
before 10. A RUN may be a folder, which stands for the master files in it. The dark run is left
out.

DIR gets a folder for each run, the sums of their results, and table.csv with a row for each
run. Runs that are already finished there are skipped, so the same command goes on after a stop.`
	cmd.Example = "  photonflow scan beamtime/ -o results --dark beamtime/dark_master_0.json --carry-pedestal"
	addSettings(cmd, setting.List{setting.New("output", setting.File(&dir, "DIR"), "the folder for all outputs")}, spec.Settings())
	addCorrectFlag(cmd)
	return cmd
}
