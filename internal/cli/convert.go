package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
)

type convertJob struct {
	source  sourceFlags
	compute computeFlags
	masks   []string
	force   bool
}

type convertSummary struct {
	Finished        bool              `json:"finished"`
	Frames          int               `json:"frames"`
	SkippedFrames   int               `json:"skipped_frames"`
	Rows            int               `json:"rows"`
	Cols            int               `json:"cols"`
	DType           frame.DType       `json:"dtype"`
	Seconds         float64           `json:"seconds"`
	FramesPerSecond float64           `json:"frames_per_second"`
	Outputs         []string          `json:"outputs"`
	Source          frame.SourceStats `json:"source"`
	Warnings        []frame.Warning   `json:"warnings"`
}

func newConvertCommand() *cobra.Command {
	var j convertJob
	cmd := newCommand("convert DATA OUT.npy", "Write the complete frames of a run, assembled, as find sees them", []string{"DATA", "OUT.npy"},
		func(cmd *cobra.Command, c *console, args []string) error {
			return j.run(cmd.Context(), c, args[0], args[1])
		})
	fs := cmd.Flags()
	fs.Var(outputsValue(&j.masks, "M.npy", ".npy"), "write-mask", "write the pixels that were not read out, for --mask")
	addForce(fs, &j.force)
	j.source.add(fs)
	j.compute.addThreads(fs)
	return cmd
}

func (j convertJob) run(ctx context.Context, c *console, from, to string) error {
	if err := checkExtension(to, ".npy"); err != nil {
		return usagef("cannot write %s: %w", to, err)
	}
	run, err := j.source.open(from, j.compute.threads)
	if err != nil {
		return err
	}
	defer run.Close()
	info := run.Info()
	if err := checkOutputs(append([]string{to}, j.masks...), []string{from}); err != nil {
		return err
	}
	file, err := createNpy(to, j.force, info.DType, info.Rows, info.Cols)
	if err != nil {
		return err
	}
	out := results{force: j.force, items: []result{{to, file.File, func(io.Writer, string) error { return nil }}}}
	defer out.abort()
	if err := out.add(j.masks, func(w io.Writer, _ string) error { return writeMask(w, nil, info.Mask, info) }); err != nil {
		return err
	}

	started := time.Now()
	stop := copyFrames(ctx, c, "convert", j.compute, run, func(s frame.Stack) error { return file.append(s.Len(), s.Bytes()) })
	if stop != nil && (!errors.Is(stop, context.Canceled) || file.shape[0] == 0) {
		return stop
	}
	if err := errors.Join(file.seal(), out.fill()); err != nil {
		return err
	}
	s := convertSummary{Finished: stop == nil, Frames: file.shape[0], Rows: info.Rows, Cols: info.Cols, DType: info.DType, Source: run.Stats()}
	if s.Outputs, err = out.commit(s.Finished); err != nil {
		return err
	}
	took := time.Since(started)
	s.SkippedFrames, s.Seconds, s.FramesPerSecond = skipped(s.Source), took.Seconds(), perSecond(s.Frames, took)
	s.Warnings = joinWarnings(s.Source.Warnings)
	if len(j.masks) == 0 && slices.ContainsFunc(info.Mask, func(m uint8) bool { return m != 0 }) {
		s.Warnings = append(s.Warnings, frame.Warning{Code: "unread_pixels", Message: from +
			": some pixels were not read out, which a .npy file cannot mark; save them (--write-mask) and give that mask to find"})
	}
	var l lines
	l.add("frames", "%d of %dx%d %v, %d skipped", s.Frames, s.Rows, s.Cols, s.DType, s.SkippedFrames)
	l.add("rate", "%.0f frames/s: %.2f s", s.FramesPerSecond, s.Seconds)
	l.addOutputs(s.Outputs)
	if err := c.report(s, l, s.Warnings); err != nil || s.Finished {
		return err
	}
	return stoppedError{fmt.Sprintf("%s holds the first %d frames", s.Outputs[0], s.Frames)}
}

// copyFrames gives all of src to write, in host memory.
func copyFrames(ctx context.Context, c *console, name string, compute computeFlags, src frame.Source, write pipeline.Func) error {
	pipe, err := compute.newPipeline(device.CPU(), src.Info(), c)
	if err != nil {
		return err
	}
	defer pipe.Close()
	defer c.startBar(name, src.Info().Frames, src.Stats())()
	return pipe.Run(ctx, src, write)
}
