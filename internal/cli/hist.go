package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/plot"
)

// histJob is the command line of hist.
type histJob struct {
	feedFlags
	hist      histFlags
	rangeFrom string
	plots     []string
}

// histSummary is the JSON of hist. Its keys are stable.
type histSummary struct {
	feedSummary
	FillSeconds float64           `json:"fill_seconds"`
	Settings    map[string]any    `json:"settings"`
	Inputs      map[string]string `json:"inputs"`
	Histogram   *histContents     `json:"histogram"`
	Stats       histogram.Stats   `json:"stats"`
}

func newHistCommand() *cobra.Command {
	var j histJob
	cmd := newCommand("hist DATA -o OUT.npy --bins N", "Fill a histogram for each pixel of a run", []string{"DATA"},
		func(cmd *cobra.Command, c *console, args []string) error {
			j.data, j.pedestal.raw = args[0], j.pedestal.sources() == 0
			for _, name := range []string{"n-sigma", "epoch", "pedestal-window"} {
				if j.pedestal.raw && cmd.Flags().Changed(name) {
					c.note("--%s has no effect without --dark, --dark-frames or --pedestal: the values are raw", name)
				}
			}
			return j.run(cmd.Context(), c)
		})
	cmd.Long = "Fill a histogram for each pixel of a run: of its raw values, or with --dark, --dark-frames or --pedestal of the\n" +
		"values less a pedestal, which is tracked unless --epoch is 0. The counts are the same on every device.\n" +
		"DATA may be ring://NAME."
	cmd.Example = "  photonflow hist data_master_0.json --dark dark_master_0.json -o run.npy --bins 1000 --range -200:1800"
	fs := cmd.Flags()
	j.hist.CountType, j.hist.NSigma = frame.Uint32, 3
	fs.VarP(outputsValue(&j.hist.outputs, "OUT.npy", ".npy"), "output", "o", "write the counts, of shape (rows, cols, bins), and OUT.npy.json beside them")
	j.hist.addAxis(fs, "")
	fs.Var(inputValue(&j.rangeFrom, "OTHER.npy"), "range-from", "take the range and the bins of this histogram, so that the two can be merged")
	fs.Var(choiceValue(&j.hist.CountType, frame.Uint8, frame.Uint16, frame.Uint32, frame.Uint64), "count-type", "type of the counts, which stop at its maximum")
	fs.Var(outputsValue(&j.plots, "P.png", ".png"), "plot", "draw the sum over the pixels")
	addForce(fs, &j.force)
	j.pedestal.add(fs)
	fs.Var(positiveValue(&j.hist.NSigma), "n-sigma", "a sample within this many times its pixel's noise moves the pedestal")
	addEpoch(fs, &j.hist.Epoch)
	j.source.add(fs)
	j.compute.add(fs)
	return cmd
}

func (j histJob) check() error {
	switch {
	case len(j.hist.outputs) == 0:
		return usagef("there is nothing to write: give -o OUT.npy")
	case j.hist.Bins == 0 && j.rangeFrom == "":
		return usagef("give --bins")
	case j.hist.hasRange() && j.rangeFrom != "":
		return usagef("give --range or --range-from, and not both")
	case j.pedestal.sources() > 1:
		return usagef("give at most one of --dark, --dark-frames and --pedestal")
	}
	return nil
}

func (j histJob) run(ctx context.Context, c *console) error {
	if err := j.check(); err != nil {
		return err
	}
	var f feed
	defer f.close()
	var others []string
	if j.rangeFrom != "" {
		others = withSidecars(j.rangeFrom)
	}
	if err := f.open(ctx, j.feedFlags, c, slices.Concat(withSidecars(j.hist.outputs...), j.plots), others...); err != nil {
		return err
	}
	if err := j.copyAxis(f.frames.Info()); err != nil {
		return err
	}
	h, err := newFilling(&f, j.hist, j.force)
	if err != nil {
		return err
	}
	defer h.close()
	plots := results{force: j.force}
	defer plots.abort()
	if err := plots.add(j.plots, func(w io.Writer, _ string) error { return j.draw(w, h.engine) }); err != nil {
		return err
	}

	defer j.compute.limit(f.dev, c)()
	if err := f.in.train(ctx, f.pipe, c); err != nil {
		return err
	}
	if err := h.start(ctx, c); err != nil {
		return err
	}
	if err := f.run(ctx, c, "hist", pipeline.Counts{Histogram: h.engine}); err != nil {
		return err
	}
	if err := h.engine.Flush(); err != nil {
		return err
	}
	f.ended = time.Now() // the last frames are counted only now
	return finishHist(c, h, &plots)
}

func finishHist(c *console, h *filling, plots *results) error {
	if err := h.write(); err != nil {
		return err
	}
	if err := plots.fill(); err != nil {
		return err
	}
	f, sidecar := h.feed, &h.sidecar
	s := histSummary{
		feedSummary: f.summary(h.engine.Frames(), h.engine.Backend(), h.engine.Options().Threads),
		FillSeconds: f.ended.Sub(f.started).Seconds(), Settings: sidecar.Settings, Inputs: sidecar.Inputs, Histogram: &sidecar.histContents,
		Stats: h.stats,
	}
	counts, err := h.commit()
	if err != nil {
		return err
	}
	drawn, err := plots.commit(s.Finished)
	if err != nil {
		return err
	}
	s.Outputs, s.Warnings, s.FinishSeconds = slices.Concat(counts, drawn), sidecar.Warnings, time.Since(f.ended).Seconds()
	var l lines
	l.add("frames", "%d counted, %d skipped", s.Frames, s.SkippedFrames)
	s.Histogram.describe(&l)
	l.add("pedestal", "%v", s.Settings["pedestal"])
	return s.report(c, s, l, s.FillSeconds)
}

// copyAxis carries out --range-from.
func (j *histJob) copyAxis(data frame.Info) error {
	if j.rangeFrom == "" {
		return nil
	}
	other, err := readHistSidecar(j.rangeFrom)
	switch a := other.Axis; {
	case err != nil:
		return err
	case j.hist.Bins != 0 && j.hist.Bins != a.Bins:
		return fmt.Errorf("%s has %d bins, and --bins is %d; leave --bins out", j.rangeFrom, a.Bins, j.hist.Bins)
	case a.DType != axisType(data.DType):
		return fmt.Errorf("%s has a %v axis, and the %v frames of %s need a %v one", j.rangeFrom, a.DType, data.DType, data.Name, axisType(data.DType))
	}
	j.hist.Bins, j.hist.Range = other.Axis.Bins, [2]float64{other.Axis.Lo, other.Axis.Hi}
	return nil
}

func (j histJob) draw(w io.Writer, h *histogram.Histogram) error {
	sum, err := h.Sum()
	if err != nil {
		return err
	}
	label := "Pixel value less the pedestal (ADU)"
	if j.pedestal.raw {
		label = "Pixel value (ADU)"
	}
	title := fmt.Sprintf("%s: all pixels of %d frames", printable(filepath.Base(j.data)), h.Frames())
	return plot.Histogram(w, title, label, "Values", h.Edges(), sum)
}
