package cli

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/pedestal"
)

type pedestalJob struct {
	source         sourceFlags
	pedestal       pedestalFlags
	compute        computeFlags
	outputs, masks []string
	force          bool
}

type pedestalSummary struct {
	Frames          int               `json:"frames"`
	SkippedFrames   int               `json:"skipped_frames"`
	Rows            int               `json:"rows"`
	Cols            int               `json:"cols"`
	Seconds         float64           `json:"seconds"`
	FramesPerSecond float64           `json:"frames_per_second"`
	Outputs         []string          `json:"outputs"`
	Source          frame.SourceStats `json:"source"`
	Stats           pedestal.Stats    `json:"stats"`
	Warnings        []frame.Warning   `json:"warnings"`
}

func newPedestalCommand() *cobra.Command {
	var j pedestalJob
	cmd := newCommand("pedestal DARK -o P.npz", "Train a pedestal on a dark run, check it and save it", []string{"DARK"},
		func(cmd *cobra.Command, c *console, args []string) error { return j.run(cmd.Context(), c, args[0]) })
	fs := cmd.Flags()
	fs.VarP(outputsValue(&j.outputs, "P.npz", ".npz"), "output", "o", "write the mean, the variance and the noise, for --pedestal")
	fs.Var(outputsValue(&j.masks, "M.npy", ".npy"), "write-mask", "write the dead and noisy pixels and those already masked, for --mask")
	addForce(fs, &j.force)
	j.pedestal.addTraining(fs)
	j.source.add(fs)
	j.compute.addThreads(fs)
	return cmd
}

func (j pedestalJob) run(ctx context.Context, c *console, path string) error {
	if len(j.outputs)+len(j.masks) == 0 {
		return usagef("there is nothing to write: give -o P.npz")
	}
	in, err := openInputs(path, j.source, j.pedestal, j.compute.threads)
	if err != nil {
		return err
	}
	defer in.close()
	info, ped := in.data.Info(), in.pedestal
	if err := checkOutputs(slices.Concat(j.outputs, j.masks), in.paths()); err != nil {
		return err
	}
	out := results{force: j.force}
	defer out.abort()
	if err := errors.Join(
		out.add(j.outputs, func(w io.Writer, _ string) error { return ped.Save(w) }),
		out.add(j.masks, func(w io.Writer, _ string) error { return writeMask(w, ped.BadPixels(), in.merged, info) }),
	); err != nil {
		return err
	}
	pipe, err := j.compute.newPipeline(device.CPU(), info, c)
	if err != nil {
		return err
	}
	defer pipe.Close()

	started := time.Now()
	if err := in.trainOn(ctx, pipe, c, in.data, pipeline.All); err != nil {
		return err
	}
	took := time.Since(started)
	if err := out.fill(); err != nil {
		return err
	}
	s := pedestalSummary{Rows: info.Rows, Cols: info.Cols, Seconds: took.Seconds(), Source: in.data.Stats(), Stats: ped.Stats()}
	s.Frames, s.SkippedFrames = s.Stats.Frames, skipped(s.Source)+s.Stats.PaddedFrames
	s.FramesPerSecond, s.Warnings = perSecond(s.Frames, took), joinWarnings(s.Source.Warnings, s.Stats.Warnings)
	if s.Outputs, err = out.commit(true); err != nil {
		return err
	}
	var l lines
	l.add("frames", "%d used, %d skipped", s.Frames, s.SkippedFrames)
	l.add("noise", "%.1f ADU, the median of %d×%d pixels", s.Stats.MedianNoise, s.Rows, s.Cols)
	l.add("bad pixels", "%d dead, %d noisy", s.Stats.DeadPixels, s.Stats.NoisyPixels)
	l.add("rate", "%.0f frames/s: %.2f s", s.FramesPerSecond, s.Seconds)
	l.addOutputs(s.Outputs)
	return c.report(s, l, s.Warnings)
}
