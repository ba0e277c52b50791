package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/transfer"
)

func newConvertCommand() *cobra.Command {
	var spec transfer.ConvertSpec
	var reading job.Reading
	var computing job.Computing
	cmd := newCommand("convert DATA OUT.npy|OUT.h5",
		"Copy the complete frames of a run to a .npy or HDF5 file, with their raw values",
		[]string{"DATA", "OUT"},
		func(cmd *cobra.Command, c *console, args []string) error {
			spec.Reading = reading.Options(computing.Threads)
			spec.Reading.Observer = c.observer()
			s, err := transfer.Convert(cmd.Context(), spec, args[0], args[1])
			if s == nil {
				return err
			}
			return cmp.Or(c.report(s, s.Lines(), s.Warnings), err)
		})
	addSettings(cmd, spec.Settings(), setting.List{job.ForceSetting(&spec.Force)},
		reading.Settings().Without("detector"), computing.Settings().Only("threads"))
	return cmd
}
