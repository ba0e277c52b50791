package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
)

func newFindCommand() *cobra.Command {
	spec := job.NewFind()
	cmd := newCommand("find DATA (--dark DARK | --dark-frames N | --pedestal P.npz)",
		"Find single photons as clusters, and make their spectrum and image", []string{"DATA"},
		func(cmd *cobra.Command, c *console, args []string) error {
			return runJob(cmd.Context(), c, spec, args[0])
		})
	cmd.Long = `Find single photons in a run. Each is a cluster: a square of pixels around one
that rises above its pedestal. The cluster's sum is the photon's energy. This needs a low flux,
at which most pixels are dark; at a higher one, use correct.

DATA and DARK are each an slsReceiver master or data file, an HDF5 file, a JUNGFRAU .dat file or
a .npy file. DATA may also be ring://NAME, or a .clust file, whose clusters are then selected
and binned again with no pedestal.

The output flags may repeat. The results are the same on the CPU and on a GPU.`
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
