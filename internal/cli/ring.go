package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/ring"
)

func newRingCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ring", Short: "Pass frames between processes, on a GPU or through shared memory", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return usagef("give one of send, recv, info and list") },
	}
	cmd.AddCommand(newRingSendCommand(), newRingRecvCommand(),
		newCommand("info NAME", "Describe a ring, without attaching to it", []string{"NAME"}, describeRing),
		newCommand("list", "List the rings that this user can open", nil, listRings))
	return cmd
}

// ringName takes a name also as find spells it.
func ringName(arg string) string { return strings.TrimPrefix(arg, ringScheme) }

func ringForm(s ring.Spec) string {
	return fmt.Sprintf("%d×%d×%d %v", s.Height, s.Width, s.Channels, s.DType)
}

func ringPlace(onGPU bool) string {
	if onGPU {
		return "on a GPU"
	}
	return "in host memory"
}

func describeRing(_ *cobra.Command, c *console, args []string) error {
	r, err := ring.Describe(ringName(args[0]))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no ring %s", ringName(args[0]))
	} else if err != nil {
		return err
	}
	var l lines
	l.add("name", "%s", r.Name)
	l.add("state", "%s, session %d", r.State, r.Session)
	l.add("protocol", "%s", r.Protocol)
	l.add("mode", "%v", r.Mode)
	l.add("frames", "%d of %s", r.Frames, ringForm(r.Spec))
	l.add("slots", "%d, in stacks of %d, %s", r.Slots, r.Stack, ringPlace(r.OnGPU))
	l.addIf(r.GPU != "", "GPU", "%s", r.GPU)
	l.addIf(r.Detector != "", "detector", "%s", r.Detector)
	l.addIf(r.Stock, "writer", "cuda-link or TouchDesigner")
	l.addIf(r.PID != 0, "process", "%d", r.PID)
	l.addIf(!r.Stock, "readers", "%d", r.Importers)
	return c.report(r, l, nil)
}

func listRings(_ *cobra.Command, c *console, _ []string) error {
	rings, err := ring.List()
	if err != nil {
		return err
	}
	var l lines
	for _, r := range rings {
		l.add(r.Name, "%s, %s, %v, %d frames of %s %s", r.State, r.Protocol, r.Mode, r.Frames, ringForm(r.Spec), ringPlace(r.OnGPU))
	}
	if len(rings) == 0 && !c.json {
		c.note("there are no rings")
	}
	return c.report(map[string]any{"rings": append([]ring.Info{}, rings...)}, l, nil)
}
