package cli

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/internal/transfer"
	"github.com/photonflow/photonflow/ring"
)

func newRingCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ring", Args: cobra.NoArgs,
		Short: "Pass frames between processes, through a ring buffer in GPU or shared memory",
		RunE:  func(*cobra.Command, []string) error { return setting.Usagef("give one of send, recv, info and list") },
	}
	cmd.AddCommand(newRingSendCommand(), newRingRecvCommand(),
		newCommand("info NAME", "Describe a ring, without attaching to it", []string{"NAME"}, describeRing),
		newCommand("list", "List the rings that this user can open", nil, listRings))
	return cmd
}

func ringPlace(onGPU bool) string {
	if onGPU {
		return "on a GPU"
	}
	return "in host memory"
}

func describeRing(_ *cobra.Command, c *console, args []string) error {
	r, err := ring.Describe(source.RingName(args[0]))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no ring %s", source.RingName(args[0]))
	} else if err != nil {
		return err
	}
	var l report.Lines
	l.Add("name", "%s", r.Name)
	l.Add("state", "%s, session %d", r.State, r.Session)
	l.Add("protocol", "%s", r.Protocol)
	l.Add("mode", "%v", r.Mode)
	l.Add("frames", "%d of %s", r.Frames, transfer.Form(r.Spec))
	l.Add("slots", "%d, in stacks of %d, %s", r.Slots, r.Stack, ringPlace(r.OnGPU))
	l.AddIf(r.GPU != "", "GPU", "%s", r.GPU)
	l.AddIf(r.Detector != "", "detector", "%s", r.Detector)
	l.AddIf(r.Stock, "writer", "cuda-link or TouchDesigner")
	l.AddIf(r.PID != 0, "process", "%d", r.PID)
	l.AddIf(!r.Stock, "readers", "%d", r.Importers)
	return c.report(r, l, nil)
}

func listRings(_ *cobra.Command, c *console, _ []string) error {
	rings, err := ring.List()
	if err != nil {
		return err
	}
	var l report.Lines
	for _, r := range rings {
		l.Add(r.Name, "%s, %s, %v, %d frames of %s %s", r.State, r.Protocol, r.Mode, r.Frames, transfer.Form(r.Spec), ringPlace(r.OnGPU))
	}
	if len(rings) == 0 && !c.json {
		c.note("there are no rings")
	}
	return c.report(map[string]any{"rings": append([]ring.Info{}, rings...)}, l, nil)
}
