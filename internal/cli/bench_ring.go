package cli

import (
	"context"
	"math"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/bench"
	"github.com/photonflow/photonflow/internal/setting"
)

// self returns the command that runs this program again.
func self(ctx context.Context, args ...string) *exec.Cmd {
	path, err := os.Executable()
	cmd := exec.CommandContext(ctx, path, args...)
	if err != nil {
		cmd.Err = err
	}
	return cmd
}

func newBenchRingCommand() *cobra.Command {
	opt := bench.RingOptions{Frames: 300, Warmup: 30, Width: 1280, Height: 720, Period: 4 * time.Millisecond, Child: self}
	cmd := newBenchmark("ring", "Measure exports to a ring, and how soon another process has them", "ring",
		func(cmd *cobra.Command, setup bench.Setup, _ []string) error {
			if !cmd.Flags().Changed("find-frames") {
				if opt.FindFrames = 4096; setup.Device.IsGPU() {
					opt.FindFrames = 512_000
				}
			}
			return bench.Ring(cmd.Context(), setup, opt)
		})
	fs := cmd.Flags()
	fs.Var(setting.Int(&opt.Frames, 1, 10_000_000), "frames", "timed exports")
	fs.Var(setting.Int(&opt.Warmup, 0, 10_000_000), "warmup", "exports before those")
	fs.Var(setting.Int(&opt.Width, 1, 16384), "width", "of a frame")
	fs.Var(setting.Int(&opt.Height, 1, 16384), "height", "of a frame")
	fs.Var(setting.Duration(&opt.Period, true), "period", "between the frames of a paced run")
	fs.Var(setting.Int(&opt.FindFrames, 0, math.MaxInt32), "find-frames", "frames sent to find in another process (default 512000 on a GPU, 4096 on the CPU)")
	fs.BoolVar(&opt.NoReader, "no-demo-consumer", false, "leave out the runs that have a second process")
	fs.BoolFunc("force-fake", "the same as --device cpu", func(string) error { return fs.Set("device", "cpu") })
	return cmd
}

func newRingReaderCommand() *cobra.Command {
	var spin bool
	cmd := &cobra.Command{Use: "ring-reader NAME DEVICE", Hidden: true, Args: positional("NAME", "DEVICE")}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dev, err := device.Open(args[1])
		if err != nil {
			return err
		}
		defer dev.Close()
		return bench.RingReader(cmd.Context(), dev, args[0], spin, cmd.OutOrStdout())
	}
	cmd.Flags().BoolVar(&spin, "spin", false, "keep a core busy between frames")
	return cmd
}
