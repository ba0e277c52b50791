package cli

import (
	"context"
	"fmt"
	"image"
	"io"
	"maps"
	"slices"

	"github.com/spf13/pflag"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

// histFlags are the settings of a pixel histogram, and where it is written.
type histFlags struct {
	histogram.Options
	outputs []string
}

func (f *histFlags) addAxis(fs *pflag.FlagSet, prefix string) {
	fs.Var(intValue(&f.Bins, 1, histogram.MaxBins), prefix+"bins", "bins for each pixel")
	fs.Var(rangeValue(&f.Range), prefix+"range", "range of the bins, in ADU (default taken from the first frames)")
}

func (f histFlags) hasRange() bool { return f.Range != [2]float64{} }

// A filling is a pixel histogram on its way from a feed to its files. The steps are newFilling, start once the
// pedestal is trained, the feed's run, write and commit.
type filling struct {
	histFlags
	feed    *feed
	engine  *histogram.Histogram
	files   results
	sidecar histSidecar
	stats   histogram.Stats
	// settings are the caller's own, for the sidecar.
	settings map[string]any
}

// newFilling refuses all that it can before the long work.
func newFilling(f *feed, flags histFlags, force bool) (*filling, error) {
	h := &filling{histFlags: flags, feed: f, files: results{force: force}, settings: map[string]any{}}
	h.DType, h.Mask, h.Threads = f.frames.Info().DType, f.in.merged, f.pipe.Threads()
	if err := h.check(); err != nil {
		return nil, err
	}
	for _, path := range h.outputs {
		err := h.files.add([]string{path}, func(w io.Writer, _ string) error { return h.writeCounts(w) })
		if err == nil {
			err = h.files.add([]string{path + sidecarSuffix}, func(w io.Writer, _ string) error { return h.sidecar.write(w) })
		}
		if err != nil {
			h.close()
			return nil, err
		}
	}
	return h, nil
}

func (h *filling) check() error {
	info, ped := h.feed.frames.Info(), h.feed.in.pedestal
	if !slices.Contains([]frame.DType{frame.Uint16, frame.Float32, frame.Float64}, h.DType) {
		return fmt.Errorf("%s: the frames are %v, and a histogram takes uint16, float32 or float64", info.Name, h.DType)
	}
	if h.hasRange() {
		if _, err := newHistAxis(h.DType, h.Bins, h.Range); err != nil {
			return err
		}
	}
	if ped != nil && h.Epoch > 0 {
		if err := track.CheckEpoch(h.Epoch, ped.Window()); err != nil {
			return err
		}
	}
	// The histogram cannot be made before its pedestal and its range are known. Where memory may be short, a
	// stand-in of the same size finds out.
	const spare = 1 << 30
	if free, err := h.feed.dev.FreeMemory(); err == nil && info.Rows*info.Cols*h.Bins*h.CountType.Size()+spare < free {
		return nil
	}
	trial, err := histogram.New(h.feed.dev, info.Rows, info.Cols,
		histogram.Options{Bins: h.Bins, Range: [2]float64{0, 1}, DType: h.DType, CountType: h.CountType, Threads: h.Threads})
	if err != nil {
		return err
	}
	return trial.Close()
}

func (h *filling) start(ctx context.Context, c *console) (err error) {
	info := h.feed.frames.Info()
	if h.Pedestal = h.feed.in.pedestal; !h.hasRange() {
		first, err := h.feed.peek(ctx, rangeFrames(info))
		if err != nil {
			return err
		}
		if h.Range, err = guessRange(first, h.Options); err != nil {
			return fmt.Errorf("%s: no range can be taken from the first %d frames, so give one: %w", info.Name, first.Len(), err)
		}
		c.note("the histogram's range is %v:%v, from the first %d frames", h.Range[0], h.Range[1], first.Len())
	}
	h.engine, err = histogram.New(h.feed.dev, info.Rows, info.Cols, h.Options)
	return err
}

// write fills the files, under their partial names.
func (h *filling) write() error {
	f, opt := h.feed, h.engine.Options()
	if err := f.checkCount(h.engine.Frames()); err != nil {
		return err
	}
	rows, cols, bins := h.engine.Shape()
	axis, err := newHistAxis(opt.DType, bins, opt.Range)
	if err != nil {
		return err
	}
	outside, err := h.engine.Outside()
	if err != nil {
		return err
	}
	if h.stats, err = h.engine.Stats(); err != nil {
		return err
	}
	h.sidecar = histSidecar{
		FormatVersion: histFormatVersion,
		histContents:  histContents{Rows: rows, Cols: cols, Axis: axis, CountType: opt.CountType, Frames: uint64(h.engine.Frames()), Outside: outside},
		Settings:      map[string]any{"pedestal": "none", "frame_dtype": opt.DType, "frame_range": f.in.frameRange(), "mask_hash": maskHash(opt.Mask)},
		Inputs:        f.in.names(), Finished: f.stop == nil, Warnings: joinWarnings(f.warnings(), h.stats.Warnings),
		Sources: []histSource{newHistSource(f, h.engine.Frames())},
	}
	s := &h.sidecar
	maps.Copy(s.Settings, h.settings)
	if h.Pedestal != nil {
		s.Settings["pedestal"], s.Settings["n_sigma"], s.Settings["epoch"] = "tracked", opt.NSigma, max(opt.Epoch, 0)
		s.Settings["pedestal_window"], s.Settings["dark_frames"] = opt.PedestalWindow, f.in.darkFrames
		if opt.Epoch == histogram.NoTracking {
			s.Settings["pedestal"] = "fixed"
		}
	}
	masked := len(slices.DeleteFunc(opt.Mask, func(m uint8) bool { return m == 0 }))
	s.Warnings = joinWarnings(s.Warnings, outsideWarning(outside, float64(s.Frames)*float64(rows*cols-masked)))
	return h.files.fill()
}

func outsideWarning(o histogram.Outside, values float64) []frame.Warning {
	const large = 0.1
	below, above, nan := float64(o.Below)/values, float64(o.Above)/values, float64(o.NaN)/values
	if below+above+nan <= large {
		return nil
	}
	return []frame.Warning{{Code: "outside_range", Message: fmt.Sprintf(
		"%.1f %% of the values are in no bin of the histogram: %.1f %% below its range, %.1f %% above and %.1f %% NaN; check the range and the pedestal",
		100*(below+above+nan), 100*below, 100*above, 100*nan)}}
}

// writeCounts holds a piece of a row at a time, and tells the sidecar of saturation.
func (h *filling) writeCounts(w io.Writer) error {
	s := &h.sidecar
	if err := npy.WriteHeader(w, s.CountType, s.shape()...); err != nil {
		return err
	}
	width := min(s.Cols, stage.BatchBytes/(s.Axis.Bins*s.CountType.Size()))
	room, err := frame.NewHost(h.feed.dev, s.CountType, width, s.Axis.Bins)
	if err != nil {
		return err
	}
	defer room.Release()
	saturated := 0
	for y := range s.Rows {
		for x := 0; x < s.Cols; x += width {
			n := min(width, s.Cols-x)
			piece, err := frame.FromBuffer(room.Buffer(), room.Offset(), s.CountType, 1, n, s.Axis.Bins)
			if err == nil {
				_, err = h.engine.Region(piece, image.Rect(x, y, x+n, y+1))
			}
			if err == nil {
				_, err = w.Write(piece.Bytes())
			}
			if err != nil {
				return err
			}
			if s.canSaturate() {
				saturated += countOps[s.CountType].full(piece.Bytes())
			}
		}
	}
	s.SaturatedBins, s.Warnings = saturated, joinWarnings(s.Warnings, saturationWarning(saturated, s.CountType))
	return nil
}

// commit gives the files their final names also after a signal, since the sidecar then says so.
func (h *filling) commit() ([]string, error) { return h.files.commit(true) }

func (h *filling) close() {
	h.files.abort()
	if h.engine != nil {
		_ = h.engine.Close()
	}
}
