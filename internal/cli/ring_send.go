package cli

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/transfer"
	"github.com/photonflow/photonflow/ring"
)

func newRingSendCommand() *cobra.Command {
	spec := transfer.SendSpec{Ring: ring.Spec{Slots: 3, Stack: 1}, Policy: ring.Policy{Protocol: ring.V05}}
	var reading job.Reading
	var computing job.Computing
	cmd := newCommand("send DATA NAME", "Write the frames of a run to a ring", []string{"DATA", "NAME"},
		func(cmd *cobra.Command, c *console, args []string) error {
			spec.Ring.Name = source.RingName(args[1])
			if spec.Policy.Mode == ring.Lossless && !cmd.Flags().Changed("readers") {
				spec.Readers = 1
			}
			spec.Reading = reading.Options(computing.Threads)
			spec.Reading.Observer = c.observer()
			spec.OpenDevice = func() (*device.Device, error) { return c.openDevice(computing.Device) }
			s, err := transfer.Send(cmd.Context(), spec, args[0])
			if s == nil {
				return err
			}
			return cmp.Or(c.report(s, s.Lines(), s.Warnings), err)
		})
	cmd.Example = "  photonflow ring send data_master_0.json frames --mode lossless --stack 512"
	fs := cmd.Flags()
	fs.Var(setting.Choice(&spec.Policy.Mode, ring.Latest, ring.Lossless), "mode", "overwrite what a slow reader has not taken, or wait for it")
	fs.Var(setting.Int(&spec.Readers, 0, ring.MaxImporters), "readers", "wait for this many readers before the first frame (default 1 if lossless, else 0)")
	fs.Var(setting.Choice(&spec.Policy.Protocol, ring.V05, ring.V06), "protocol", "the wire format of cuda-link 1.x, or of 2.x")
	fs.Var(setting.Int(&spec.Ring.Slots, 1, ring.MaxSlots), "slots", "slots in the ring")
	fs.Var(setting.Int(&spec.Ring.Stack, 1, ring.MaxStack), "stack",
		"frames in a slot of the ring; cuda-link's own readers see them as one tall frame")
	fs.Var(setting.Positive(&spec.Rate), "rate", "frames a second (default as fast as they go)")
	fs.Var(setting.Text(&spec.Policy.Group, "GROUP"), "group",
		"let this group of users read the ring too: a name or a number")
	addSettings(cmd, reading.Settings().Without("detector"), computing.Settings().Without("batch"))
	cmd.Flags().BoolVar(&spec.Int32, "int32", false,
		"send a .npy file of int32 as it is, and not as raw uint16; stock peers refuse such a ring")
	return cmd
}
