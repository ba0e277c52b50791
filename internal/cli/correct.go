package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/setting"
)

func newCorrectCommand() *cobra.Command {
	spec := job.NewCorrect()
	cmd := newCommand("correct DATA (--dark DARK... | --pedestal P.npz) --gain G...",
		"Convert raw frames to keV or photons, and write them or their sum", []string{"DATA"},
		func(cmd *cobra.Command, c *console, args []string) error {
			return runJob(cmd.Context(), c, spec, args[0])
		})
	cmd.Long = "Convert raw frames to keV, or with --photon-energy to photons: JUNGFRAU's with its three gains, and MOENCH's with one.\n" +
		"Bad pixels get the least value of the type, or NaN, and saturated ones the greatest, or +Inf.\n" +
		"DATA may be ring://NAME. The results are the same on every device."
	cmd.Example = "  photonflow correct data_master_0.json --dark g0_master_0.json g1_master_0.json g2_master_0.json \\\n" +
		"      --gain M0.bin M1.bin --photon-energy 12.4 -o run.h5 --image sum.png"
	addSettings(cmd, spec.OutputSettings(), spec.Settings())
	return cmd
}

// addCorrectFlag adds the flag by which commands has chosen the command's job already.
func addCorrectFlag(cmd *cobra.Command) {
	const given = "true"
	value := setting.Func("bool", func(text string) error {
		if text != given {
			return errors.New("it takes no value")
		}
		return nil
	}, nil).WithDefault("false")
	help := "convert the frames as correct does, with its flags, and do not search them"
	cmd.Flags().VarPF(value, "correct", "", help).NoOptDefVal = given
}
