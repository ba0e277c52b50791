package cli

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/demo"
	"github.com/photonflow/photonflow/internal/live"
	"github.com/photonflow/photonflow/internal/setting"
)

func newDemoCommand() *cobra.Command {
	spec := demo.Spec{Frames: 1000}
	var showLive bool
	cmd := newCommand("demo", "Simulate runs, and draw their spectrum and a super-resolved image in "+demo.Dir+"/", nil,
		func(cmd *cobra.Command, c *console, _ []string) error {
			hooks, done := c.hooks(&spec.Computing)
			defer done()
			if !showLive {
				summary, err := demo.Run(cmd.Context(), spec, hooks)
				if err != nil {
					return err
				}
				return c.reportJob(summary)
			}
			if !cmd.Flags().Changed("frames") {
				spec.Frames = math.MaxInt32
			}
			return demo.Live(cmd.Context(), spec, hooks, func(ctx context.Context, watched *live.Spec) error {
				return runLive(ctx, c, watched, pageFlags{listen: "127.0.0.1:0"}, hooks)
			})
		})
	cmd.Flags().BoolVar(&showLive, "live", false, "stream the frames to live instead, until Ctrl-C, and print its page's address")
	cmd.Flags().Var(setting.Int(&spec.Frames, 1, 1_000_000), "frames", "frames to simulate and search; each takes 0.4 MB of temporary space")
	addSettings(cmd, spec.Settings().Without("batch"))
	return cmd
}
