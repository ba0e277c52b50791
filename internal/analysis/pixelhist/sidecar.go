package pixelhist

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
)

const formatVersion = 1

// axisType returns the type of the arithmetic that bins frames of a type.
func axisType(frames frame.DType) frame.DType {
	if frames == frame.Float64 {
		return frame.Float64
	}
	return frame.Float32
}

// newAxis rounds the ends to the type of the arithmetic, so that two axes that bin alike are equal.
func newAxis(frames frame.DType, bins int, r [2]float64) (result.Axis, error) {
	values := result.Axis{Name: "value", Label: "Pixel value", Unit: "ADU", Bins: bins, DType: axisType(frames)}
	if values.DType == frame.Float64 {
		a, err := axis.New[float64](bins, r[0], r[1])
		values.Lo, values.Hi = a.Lo, a.Hi
		return values, err
	}
	a, err := axis.New[float32](bins, r[0], r[1])
	values.Lo, values.Hi = float64(a.Lo), float64(a.Hi)
	return values, err
}

// contents says what the counts of a histogram are, and what is missing from them.
type contents struct {
	Rows      int         `json:"rows"`
	Cols      int         `json:"cols"`
	Axis      result.Axis `json:"axis"`
	CountType frame.DType `json:"count_type"`
	Frames    uint64      `json:"frames"`
	result.Outside
	SaturatedBins int `json:"saturated_bins"`
}

func contentsOf(r *result.Result) contents {
	return contents{
		Rows: r.Axes[0].Bins, Cols: r.Axes[1].Bins, Axis: r.Axes[2],
		CountType: r.DType, Frames: r.Frames, Outside: r.Outside, SaturatedBins: r.Saturated,
	}
}

func describe(r *result.Result) (map[string]any, report.Lines) {
	c := contentsOf(r)
	var lines report.Lines
	lines.AddIf(r.Merged != nil, "frames", "%d", c.Frames)
	lines.Add("histogram", "%d×%d pixels, %v, %v counts", c.Rows, c.Cols, c.Axis, c.CountType)
	lines.Add("in no bin", "%d values below the range, %d above, %d NaN", c.Below, c.Above, c.NaN)
	return map[string]any{"histogram": c}, lines
}

// sidecar is OUT.npy.json.
type sidecar struct {
	FormatVersion int `json:"format_version"`
	contents
	Settings map[string]any    `json:"settings"`
	Inputs   map[string]string `json:"inputs"`
	Sources  []result.Stretch  `json:"sources"`
	Merged   []string          `json:"merged,omitempty"`
	Finished bool              `json:"finished"`
	Warnings []frame.Warning   `json:"warnings"`
}

func writeSidecar(w io.Writer, r *result.Result) error {
	return report.WriteJSON(w, sidecar{
		FormatVersion: formatVersion, contents: contentsOf(r), Settings: r.Settings, Inputs: r.Inputs,
		Sources: r.Stretches, Merged: r.Merged, Finished: !r.Unfinished, Warnings: r.Warnings,
	})
}

// read takes any .npy file of three dimensions for a histogram, so that a lost sidecar is named as the cause.
func read(f *result.File) (*result.Result, error) {
	h := f.Header
	if len(h.Shape) != 3 {
		return nil, nil
	}
	s, err := readSidecar(f.Path)
	if err != nil {
		return nil, err
	}
	r := &result.Result{
		DType: s.CountType, Axes: append(result.PixelAxes(s.Rows, s.Cols), s.Axis), Outside: s.Outside, Frames: s.Frames,
		Settings: s.Settings, Inputs: s.Inputs, Stretches: s.Sources, Unfinished: !s.Finished, Warnings: s.Warnings,
	}
	if h.DType != r.DType || !slices.Equal(h.Shape, r.Shape()) {
		return nil, fmt.Errorf("%s is %v %v, and %[1]s%[4]s describes %v %v", f.Path, h.DType, h.Shape, output.SidecarSuffix, r.DType, r.Shape())
	}
	r.Values, err = f.Values()
	return r, err
}

// compare warns of two histograms that were filled in different ways.
func compare(a, b *result.Result) (warnings []frame.Warning) {
	bothHave := func(key string) bool { return a.Settings[key] != nil && b.Settings[key] != nil }
	isRaw := func(r *result.Result) bool { return r.Settings["pedestal"] == "none" }
	if bothHave("pedestal") && isRaw(a) != isRaw(b) {
		warnings = append(warnings, report.Warningf("mixed_pedestals",
			"one of %s and %s holds raw values, and the other values less a pedestal; check that both belong in the sum", a.Path, b.Path))
	}
	warnings = append(warnings, analysis.CompareCures(a, b)...)
	return append(warnings, analysis.CompareMasks(a, b)...)
}

// readSidecar takes the name of the counts.
func readSidecar(path string) (sidecar, error) {
	const mostBytes = 16 << 20
	text, err := input.ReadText(path+output.SidecarSuffix, mostBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return sidecar{}, fmt.Errorf("%s%s is missing, and without it the axis of %[1]s is not known", path, output.SidecarSuffix)
	}
	if err != nil {
		return sidecar{}, err
	}
	s, err := parseSidecar(text)
	if err != nil {
		return s, fmt.Errorf("%s%s: %w", path, output.SidecarSuffix, err)
	}
	return s, nil
}

func parseSidecar(text []byte) (s sidecar, err error) {
	// A key that is missing or null would otherwise read as 0.
	var keys map[string]any
	if err := json.Unmarshal(text, &keys); err != nil {
		return s, fmt.Errorf("not a JSON object: %w", err)
	}
	if version, ok := keys["format_version"].(float64); ok && version != formatVersion {
		return s, fmt.Errorf("format_version is %v, and this photonflow reads %d", version, formatVersion)
	}
	axisKeys, _ := keys["axis"].(map[string]any)
	if err := cmp.Or(hasKeys(keys, "format_version", "axis", "rows", "cols", "count_type", "frames", "below", "above", "nan", "finished"),
		hasKeys(axisKeys, "bins", "lo", "hi", "dtype"), json.Unmarshal(text, &s)); err != nil {
		return s, fmt.Errorf("not the sidecar of a histogram: %w", err)
	}
	switch {
	case !result.IsCount(s.CountType):
		return s, fmt.Errorf("count_type is %v: want uint8, uint16, uint32 or uint64", s.CountType)
	case s.Axis.DType != axisType(s.Axis.DType):
		return s, fmt.Errorf("the dtype of the axis is %v: want float32 or float64", s.Axis.DType)
	case s.Rows < 1 || s.Cols < 1 || s.Axis.Bins > histogram.MaxBins:
		return s, fmt.Errorf("%d×%d pixels with %d bins: want at least one pixel, and at most %d bins", s.Rows, s.Cols, s.Axis.Bins, histogram.MaxBins)
	}
	s.Axis, err = newAxis(s.Axis.DType, s.Axis.Bins, [2]float64{s.Axis.Lo, s.Axis.Hi})
	return s, err
}

func hasKeys(object map[string]any, keys ...string) error {
	for _, key := range keys {
		if object[key] == nil {
			return fmt.Errorf("%q is missing", key)
		}
	}
	return nil
}
