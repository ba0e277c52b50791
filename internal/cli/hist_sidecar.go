package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/input"
)

const (
	sidecarSuffix     = ".json"
	histFormatVersion = 1
)

// withSidecars returns each name, followed by that of its sidecar.
func withSidecars(paths ...string) (all []string) {
	for _, path := range paths {
		all = append(all, path, path+sidecarSuffix)
	}
	return all
}

// histAxis has its ends rounded to the type of its arithmetic, so two that bin alike are equal.
type histAxis struct {
	Bins  int         `json:"bins"`
	Lo    float64     `json:"lo"`
	Hi    float64     `json:"hi"`
	DType frame.DType `json:"dtype"`
}

func axisType(frames frame.DType) frame.DType {
	if frames == frame.Float64 {
		return frame.Float64
	}
	return frame.Float32
}

func newHistAxis(frames frame.DType, bins int, r [2]float64) (histAxis, error) {
	if axisType(frames) == frame.Float64 {
		a, err := axis.New[float64](bins, r[0], r[1])
		return histAxis{bins, a.Lo, a.Hi, frame.Float64}, err
	}
	a, err := axis.New[float32](bins, r[0], r[1])
	return histAxis{bins, float64(a.Lo), float64(a.Hi), frame.Float32}, err
}

func (a histAxis) String() string {
	if a.DType == frame.Float32 {
		return fmt.Sprintf("%d bins over %v:%v in float32", a.Bins, float32(a.Lo), float32(a.Hi))
	}
	return fmt.Sprintf("%d bins over %v:%v in float64", a.Bins, a.Lo, a.Hi)
}

// histContents says what the counts of a histogram are, and what is missing from them.
type histContents struct {
	Rows      int         `json:"rows"`
	Cols      int         `json:"cols"`
	Axis      histAxis    `json:"axis"`
	CountType frame.DType `json:"count_type"`
	Frames    uint64      `json:"frames"`
	histogram.Outside
	SaturatedBins int `json:"saturated_bins"`
}

func (h *histContents) shape() []int { return []int{h.Rows, h.Cols, h.Axis.Bins} }

// canSaturate reports whether there were more frames than a bin can count.
func (h *histContents) canSaturate() bool { return h.Frames > mostCount(h.CountType) }

func (h *histContents) describe(l *lines) {
	l.add("histogram", "%d×%d pixels, %v, %v counts", h.Rows, h.Cols, h.Axis, h.CountType)
	l.add("in no bin", "%d values below the range, %d above, %d NaN", h.Below, h.Above, h.NaN)
}

// histSidecar is OUT.npy.json.
type histSidecar struct {
	FormatVersion int `json:"format_version"`
	histContents
	Settings map[string]any    `json:"settings"`
	Inputs   map[string]string `json:"inputs"`
	Sources  []histSource      `json:"sources"`
	Merged   []string          `json:"merged,omitempty"`
	Finished bool              `json:"finished"`
	Warnings []frame.Warning   `json:"warnings"`
}

func (s *histSidecar) write(w io.Writer) error {
	enc := json.NewEncoder(w)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(s)
}

// readHistSidecar takes the name of the counts.
func readHistSidecar(path string) (histSidecar, error) {
	const mostBytes = 16 << 20
	text, err := input.ReadText(path+sidecarSuffix, mostBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return histSidecar{}, fmt.Errorf("%s%s is missing, and without it the axis of %[1]s is not known", path, sidecarSuffix)
	}
	if err != nil {
		return histSidecar{}, err
	}
	s, err := parseHistSidecar(text)
	if err != nil {
		return s, fmt.Errorf("%s%s: %w", path, sidecarSuffix, err)
	}
	return s, nil
}

func parseHistSidecar(text []byte) (s histSidecar, err error) {
	// A key that is missing or null would otherwise read as 0.
	var keys map[string]any
	if err := json.Unmarshal(text, &keys); err != nil {
		return s, fmt.Errorf("not a JSON object: %w", err)
	}
	if version, ok := keys["format_version"].(float64); ok && version != histFormatVersion {
		return s, fmt.Errorf("format_version is %v, and this photonflow reads %d", version, histFormatVersion)
	}
	axisKeys, _ := keys["axis"].(map[string]any)
	if err := cmp.Or(hasKeys(keys, "format_version", "axis", "rows", "cols", "count_type", "frames", "below", "above", "nan", "finished"),
		hasKeys(axisKeys, "bins", "lo", "hi", "dtype"), json.Unmarshal(text, &s)); err != nil {
		return s, fmt.Errorf("not the sidecar of a histogram: %w", err)
	}
	switch _, isCount := countOps[s.CountType]; {
	case !isCount:
		return s, fmt.Errorf("count_type is %v: want uint8, uint16, uint32 or uint64", s.CountType)
	case s.Axis.DType != axisType(s.Axis.DType):
		return s, fmt.Errorf("the dtype of the axis is %v: want float32 or float64", s.Axis.DType)
	case s.Rows < 1 || s.Cols < 1 || s.Axis.Bins > histogram.MaxBins:
		return s, fmt.Errorf("%d×%d pixels with %d bins: want at least one pixel, and at most %d bins", s.Rows, s.Cols, s.Axis.Bins, histogram.MaxBins)
	}
	s.Axis, err = newHistAxis(s.Axis.DType, s.Axis.Bins, [2]float64{s.Axis.Lo, s.Axis.Hi})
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
