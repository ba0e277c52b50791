package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
)

func newFindCommand() *cobra.Command {
	spec := job.NewFind()
	cmd := newCommand("find DATA (--dark DARK | --dark-frames N | --pedestal P.npz)", "Find photon clusters in a run", []string{"DATA"},
		func(cmd *cobra.Command, c *console, args []string) error {
			return runJob(cmd.Context(), c, spec, args[0])
		})
	cmd.Long = "Find photon clusters in a run: an slsReceiver master or data file, a JUNGFRAU .dat file, a .npy or HDF5 file, or ring://NAME.\n" +
		"DATA may also be a .clust file, with no pedestal, to select and bin its clusters again.\n" +
		"The output flags may repeat. The results are the same on every device."
	cmd.Example = "  photonflow find data_master_0.json --dark dark_master_0.json -o run.clust --spectrum run.png"
	addSettings(cmd, spec.OutputSettings(), spec.Settings())
	return cmd
}

// runJob does a job on one run, and prints its summary.
func runJob(ctx context.Context, c *console, spec *job.Spec, data string) error {
	hooks, done := c.hooks(&spec.Computing)
	defer done()
	summary, _, err := job.Do(ctx, spec, data, hooks)
	if err != nil {
		return err
	}
	return c.reportJob(summary)
}

// reportJob prints a job's summary. It returns an error if the run was cut short.
func (c *console) reportJob(summary *job.Summary) error {
	if err := c.report(summary, summary.Lines(), summary.Warnings); err != nil || summary.Finished {
		return err
	}
	return report.CutShort(summary.Stop, "the outputs hold the first %d frames, and are marked unfinished", summary.Frames)
}
