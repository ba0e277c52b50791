package pixelhist

import (
	"fmt"
	"image"
	"io"
	"maps"
	"slices"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/stage"
)

// Finish implements analysis.Analysis.
func (h *Filler) Finish() (analysis.Report, error) {
	filled := h.histogram.Load()
	stats, err := filled.Stats()
	if err != nil {
		return analysis.Report{}, err
	}
	r, err := h.counts()
	if err != nil {
		return analysis.Report{}, err
	}
	unmasked := r.Axes[0].Bins * r.Axes[1].Bins
	for _, m := range h.opt.Mask {
		unmasked -= int(min(m, 1))
	}
	own := slices.Concat(stats.Warnings, outsideWarning(r.Outside, float64(max(r.Frames, 1))*float64(unmasked)), warnOfLeftOut(filled.Frames(), h.submitted))
	r.Settings, r.Inputs, r.Stretches = h.settings(), h.run.Inputs, []result.Stretch{h.run.Stretch}
	r.Unfinished, r.Warnings = h.run.Unfinished, report.JoinWarnings(h.run.Warnings, own)
	h.final = r

	// Its warnings go with the result, whose sidecar they are for.
	told := analysis.Report{
		Frames: filled.Frames(), Backend: filled.Backend(), Threads: h.opt.Threads,
		Keys: map[string]any{"stats": stats, "settings": r.Settings},
	}
	told.Lines.AddIf(h.spec.Alone, "pedestal", "%v", r.Settings["pedestal"])
	return told, nil
}

// settings are those of the sidecar.
func (h *Filler) settings() map[string]any {
	opt := h.histogram.Load().Options()
	settings := maps.Clone(h.run.Settings)
	settings["frame_dtype"] = opt.DType
	settings["mask_hash"] = analysis.MaskHash(opt.Mask)
	if h.run.Pedestal == nil {
		settings["pedestal"] = "none"
		delete(settings, "dark_frames")
		return settings
	}
	settings["pedestal"] = "tracked"
	if opt.Epoch == histogram.NoTracking {
		settings["pedestal"] = "fixed"
	}
	settings["n_sigma"] = opt.NSigma
	settings["epoch"] = max(opt.Epoch, 0)
	settings["pedestal_window"] = opt.PedestalWindow
	if retakes := retakesOf(h.run.Changes); retakes != nil {
		settings["changes"] = retakes
	}
	return settings
}

// retakesOf returns the changes that hold for a histogram, whose n-sigma is not the finder's.
func retakesOf(changes []analysis.Change) (retakes []analysis.Change) {
	for _, c := range changes {
		c.NSigma = 0
		if c.DarkFrames > 0 || c.DiscardedDarks > 0 {
			retakes = append(retakes, c)
		}
	}
	return retakes
}

func outsideWarning(o result.Outside, values float64) []frame.Warning {
	const large = 0.1
	below, above, nan := float64(o.Below)/values, float64(o.Above)/values, float64(o.NaN)/values
	if below+above+nan <= large {
		return nil
	}
	return []frame.Warning{{Code: "outside_range", Message: fmt.Sprintf(
		"%.1f %% of the values are in no bin of the histogram: %.1f %% below its range, %.1f %% above and %.1f %% NaN; check the range and the pedestal",
		100*(below+above+nan), 100*below, 100*above, 100*nan)}}
}

// Result implements analysis.Analysis. The counts are read from the device when they are written.
func (h *Filler) Result(kind *result.Kind) (*result.Result, error) {
	if kind == PixelSum {
		return h.sum()
	}
	if h.final != nil {
		return h.final, nil
	}
	return h.counts()
}

func (h *Filler) counts() (*result.Result, error) {
	filled := h.histogram.Load()
	values, err := newAxis(h.opt.DType, h.opt.Bins, h.opt.Range)
	if err != nil {
		return nil, err
	}
	outside, err := filled.Outside()
	return &result.Result{
		Kind: Histogram, Label: "values", DType: h.opt.CountType, Frames: uint64(filled.Frames()), Outside: result.Outside(outside),
		Axes: append(result.PixelAxes(h.env.Info.Rows, h.env.Info.Cols), values), Values: rowPieces{h.env.Device, filled},
	}, err
}

// rowPieces reads a histogram's counts, a piece of a row at a time.
type rowPieces struct {
	dev    *device.Device
	filled *histogram.Histogram
}

func (p rowPieces) Pieces(yield func([]byte) error) error {
	rows, cols, bins := p.filled.Shape()
	countType := p.filled.Options().CountType
	width := min(cols, stage.BatchBytes/(bins*countType.Size()))
	room, err := frame.NewHost(p.dev, countType, width, bins)
	if err != nil {
		return err
	}
	defer room.Release()
	for y := range rows {
		for x := 0; x < cols; x += width {
			n := min(width, cols-x)
			piece, err := frame.FromBuffer(room.Buffer(), room.Offset(), countType, 1, n, bins)
			if err != nil {
				return err
			}
			if _, err := p.filled.Region(piece, image.Rect(x, y, x+n, y+1)); err != nil {
				return err
			}
			if err := yield(piece.Bytes()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *Filler) sum() (*result.Result, error) {
	values, err := newAxis(h.opt.DType, h.opt.Bins, h.opt.Range)
	if err != nil {
		return nil, err
	}
	if h.run.Pedestal != nil {
		values.Label += " less the pedestal"
	}
	filled := h.histogram.Load()
	counts, err := filled.Sum()
	r := result.Of(PixelSum, counts, values)
	r.Label = "values"
	r.Title = fmt.Sprintf("%s: all pixels of %d frames", h.run.ShortName(), filled.Frames())
	return r, err
}

func drawSum(w io.Writer, r *result.Result) error {
	counts, err := result.Data[uint64](r)
	if err != nil {
		return err
	}
	a := r.Axes[0]
	edges := axis.Axis[float64]{Bins: a.Bins, Lo: a.Lo, Hi: a.Hi}.Edges()
	return plot.Histogram(w, r.Title, fmt.Sprintf("%s (%s)", a.Label, a.Unit), "Values", edges, counts)
}
