package cli

import (
	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/setting"
)

func newMergeCommand() *cobra.Command {
	var outputs []string
	var force bool
	cmd := newCommand("merge -o OUT IN...", "Add histograms, spectra, hit maps, images or eta tables", nil, func(cmd *cobra.Command, c *console, inputs []string) error {
		switch {
		case len(outputs) != 1:
			return setting.Usagef("give -o OUT, once")
		case len(inputs) == 0:
			return setting.Usagef("IN is missing")
		}
		merged, err := job.Merge(cmd.Context(), inputs, outputs[0], force, job.Hooks{})
		if err != nil {
			return err
		}
		return c.report(merged, merged.Lines(), merged.Warnings)
	})
	cmd.Args = cobra.ArbitraryArgs
	cmd.Long = "Add pixel histograms (.npy with .npy.json), spectra (.csv), hit maps (.npy), images (.npy or .tif with .json)\n" +
		"or eta tables (.npz) that have the same axes, shape and settings."
	cmd.Example = "  photonflow merge -o all.npy run1.npy run2.npy"
	addSettings(cmd, setting.List{
		setting.New("output", outputsValue(&outputs, "OUT", ".npy", ".csv", ".npz", ".tif", ".tiff"), "write the sum, in the format of the inputs"),
		job.ForceSetting(&force),
	})
	return cmd
}
