package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/transfer"
)

func newRingRecvCommand() *cobra.Command {
	var spec transfer.ReceiveSpec
	deviceName := "auto"
	cmd := newCommand("recv NAME [-o OUT.npy]", "Read a ring until its writer closes it", []string{"NAME"},
		func(cmd *cobra.Command, c *console, args []string) error {
			spec.Observer = c.observer()
			spec.OpenDevice = func() (*device.Device, error) { return c.openDevice(deviceName) }
			s, err := transfer.Receive(cmd.Context(), spec, source.RingName(args[0]))
			if s == nil {
				return err
			}
			return cmp.Or(c.report(s, s.Lines(), s.Warnings), err)
		})
	addSettings(cmd, setting.List{
		setting.New("output", outputsValue(&spec.Outputs, "OUT.npy", ".npy"), "write the frames"),
		job.ForceSetting(&spec.Force),
		setting.New("device", setting.Text(&deviceName, "auto|cpu|cuda[:N]"), "the GPU that the ring is on"),
	})
	return cmd
}
