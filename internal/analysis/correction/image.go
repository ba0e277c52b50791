package correction

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/plot"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/tiff"
)

const imageName = "sum"

// Image is the sum of the converted frames: int64 if those are integers, and else float64. It has the marks of its type.
var Image = &result.Kind{
	Name: imageName, Noun: "sum of frames", Small: true, ScanFile: "sum.npy",
	Setting: "image", Form: "SUM.npy|SUM.tif|SUM.png", Help: "write the sum of the converted frames",
	Formats: map[string]result.WriteFunc{".npy": result.WriteNpy, ".tif": writeTIFF, ".tiff": writeTIFF, ".png": drawImage},
	Sidecar: result.WriteDescription, Read: readImage, Describe: describeImage, Compare: analysis.CompareMasks,
	MustAgree: []string{"unit", "photon_energy", "layout", "double_pixels"},
}

// imageOf takes sums that have NaN for a bad pixel and +Inf for a saturated one.
func imageOf(sums []float64, frames frame.DType, rows, cols int) *result.Result {
	if frames == frame.Float32 {
		return result.Of(Image, sums, result.PixelAxes(rows, cols)...)
	}
	return result.Of(Image, marked[int64](sums, math.MinInt64, math.MaxInt64), result.PixelAxes(rows, cols)...)
}

func marked[T int32 | int64](sums []float64, bad, saturated T) []T {
	values := make([]T, len(sums))
	for i, x := range sums {
		switch {
		case math.IsNaN(x):
			values[i] = bad
		case math.IsInf(x, 1):
			values[i] = saturated
		default:
			values[i] = T(x)
		}
	}
	return values
}

// Sums returns the values of a result of the kind Image, with NaN for a bad pixel and +Inf for a saturated one.
func Sums(r *result.Result) ([]float64, error) {
	if r.DType == frame.Float64 {
		return result.Data[float64](r)
	}
	counts, err := result.Data[int64](r)
	sums := make([]float64, len(counts))
	for i, n := range counts {
		switch n {
		case math.MinInt64:
			sums[i] = math.NaN()
		case math.MaxInt64:
			sums[i] = math.Inf(1)
		default:
			sums[i] = float64(n)
		}
	}
	return sums, err
}

// describe adds to a result how it was made.
func (c *Corrector) describe(r *result.Result) *result.Result {
	run := c.run
	r.Label, r.Frames = c.spec.unit(), uint64(c.frames.Load())
	r.Title = fmt.Sprintf("%s: the sum of %d frames", run.ShortName(), r.Frames)
	own := c.final.Load()
	if own == nil { // the run goes on, and so does the change of what is known of it
		return r
	}
	r.Settings, r.Inputs, r.Stretches = run.ClusterSettings(), run.Inputs, []result.Stretch{run.Stretch}
	r.Unfinished, r.Warnings = run.Unfinished, report.JoinWarnings(run.Warnings, *own)
	return r
}

// writeTIFF writes 32-bit samples where they do, since most viewers open no others.
func writeTIFF(w io.Writer, r *result.Result) error {
	sums, err := Sums(r)
	if err != nil {
		return err
	}
	tooLarge := func(x float64) bool { return math.Abs(x) >= math.MaxInt32 && !math.IsInf(x, 1) }
	var samples frame.Array
	switch {
	case r.DType == frame.Float64:
		rounded := make([]float32, len(sums))
		for i, x := range sums {
			rounded[i] = float32(x)
		}
		samples, err = frame.Of(rounded, r.Shape()...)
	case slices.ContainsFunc(sums, tooLarge):
		samples, err = r.Array()
	default:
		samples, err = frame.Of(marked[int32](sums, math.MinInt32, math.MaxInt32), r.Shape()...)
	}
	if err != nil {
		return err
	}
	return tiff.Write(w, samples)
}

func drawImage(w io.Writer, r *result.Result) error {
	sums, err := Sums(r)
	if err != nil {
		return err
	}
	shown := slices.Clone(sums)
	for i, x := range shown {
		if math.IsInf(x, 1) {
			shown[i] = math.NaN()
		}
	}
	return plot.Image(w, r.Title, r.Label, shown, r.Axes[0].Bins, r.Axes[1].Bins)
}

// readImage knows a sum by its sidecar.
func readImage(f *result.File) (*result.Result, error) {
	const mostBytes = 16 << 20
	shape, dtype := f.Header.Shape, f.Header.DType
	if len(shape) != 2 || dtype != frame.Int64 && dtype != frame.Float64 {
		return nil, nil
	}
	sidecar := f.Path + output.SidecarSuffix
	text, err := input.ReadText(sidecar, mostBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	r, err := result.ParseDescription(text, imageName)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", sidecar, err)
	}
	if r == nil {
		return nil, nil
	}
	r.DType, r.Axes = dtype, result.PixelAxes(shape[0], shape[1])
	r.Label, _ = r.Settings["unit"].(string)
	r.Values, err = f.Values()
	return r, err
}

func describeImage(r *result.Result) (map[string]any, report.Lines) {
	sums, err := Sums(r)
	if err != nil {
		return nil, nil
	}
	var total float64
	var bad, saturated int
	for _, x := range sums {
		switch {
		case math.IsNaN(x):
			bad++
		case math.IsInf(x, 1):
			saturated++
		default:
			total += x
		}
	}
	var lines report.Lines
	lines.Add("sum", "%.0f %s; %d pixels are bad or gaps, and %d saturated", total, r.Label, bad, saturated)
	keys := map[string]any{"shape": r.Shape(), "unit": r.Label, "total": total, "bad_pixels": bad, "saturated_pixels": saturated}
	return map[string]any{imageName: keys}, lines
}
