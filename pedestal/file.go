package pedestal

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
)

const formatVersion = 1

// Save writes a NumPy .npz archive. It has the float64 arrays mean, variance and noise, of shape (rows, cols); the
// int64 scalars format_version, frames, window, padded_frames, forced_gain_frames and tail_pixels; and the float64
// scalar common_mode. The last four are as in Stats. If the detector is known, the uint8 array detector has its name.
func (p *Pedestal) Save(w io.Writer) error {
	f := p.findings()
	arrays := map[string]frame.Array{
		"format_version":     npy.Scalar[int64](formatVersion),
		"frames":             npy.Scalar(int64(p.Frames())),
		"window":             npy.Scalar(int64(p.window)),
		"padded_frames":      npy.Scalar(int64(f.padded)),
		"forced_gain_frames": npy.Scalar(int64(f.forced)),
		"tail_pixels":        npy.Scalar(int64(f.tail)),
		"common_mode":        npy.Scalar(f.commonMode),
	}
	if p.uncounted {
		arrays["frames"] = npy.Scalar[int64](0)
	}
	if p.detector != "" {
		arrays["detector"], _ = frame.Of([]byte(p.detector), len(p.detector)) // the bytes always fill that shape
	}
	getters := map[string]func() ([]float64, error){"mean": p.Mean, "variance": p.Variance, "noise": p.Noise}
	if p.mean != nil { // they need no copy
		getters["mean"] = func() ([]float64, error) { return p.mean, nil }
		getters["variance"] = func() ([]float64, error) { return p.variance, nil }
	}
	for name, get := range getters {
		values, err := get()
		if err != nil {
			return err
		}
		if arrays[name], err = frame.Of(values, p.rows, p.cols); err != nil {
			return err
		}
	}
	return npy.WriteZip(w, arrays)
}

// Load reads what Save wrote, and gives the same warnings. It also reads any .npz archive with an array mean and
// either variance or noise, of integers or floats. A window of 0 or an empty detector in opt means the file's.
// Further training goes on as after FromArrays.
func Load(path string, opt Options) (*Pedestal, error) {
	arrays, err := npy.ReadZip(path, "format_version", "mean", "variance", "noise",
		"frames", "window", "padded_frames", "forced_gain_frames", "tail_pixels", "common_mode")
	if err != nil {
		return nil, prefix(err)
	}
	if opt.Detector == "" {
		opt.Detector = readDetector(path)
	}
	p, err := (&archive{arrays: arrays}).pedestal(opt)
	if err != nil {
		return nil, fmt.Errorf("pedestal: %s: %w", path, err)
	}
	return p, nil
}

// readDetector returns "" unless the archive has a name as Save writes it. A user's own archive may have anything else
// under that key, which is no error.
func readDetector(path string) string {
	const longest = 64
	arrays, err := npy.ReadZip(path, "detector")
	letters := arrays["detector"]
	if err != nil || letters.DType() != frame.Uint8 || len(letters.Shape()) != 1 || letters.Size() > longest {
		return ""
	}
	return string(letters.Bytes())
}

// An archive gives its arrays as numbers, and keeps the first error.
type archive struct {
	arrays map[string]frame.Array
	err    error
}

func (a *archive) pedestal(opt Options) (*Pedestal, error) {
	if v := a.count("format_version"); v > formatVersion {
		return nil, fmt.Errorf("format version %d is newer than %d, which this photonflow reads; update it", v, formatVersion)
	}
	shape := a.arrays["mean"].Shape()
	mean, variance, noise := a.image("mean", shape), a.image("variance", shape), a.image("noise", shape)
	frames, window := a.count("frames"), a.count("window")
	prior := findings{a.count("padded_frames"), a.count("forced_gain_frames"), a.count("tail_pixels"), a.number("common_mode")}
	switch {
	case a.err != nil:
		return nil, a.err
	case mean == nil || variance == nil && noise == nil:
		return nil, errors.New(`it needs an array named "mean", and one named "variance" or "noise"`)
	}
	rows, cols := shape[0], shape[1]
	derive := variance == nil
	if derive {
		variance = make([]float64, len(noise))
	}
	for i, x := range noise {
		switch {
		case !(x >= 0) || math.IsInf(x, 0):
			return nil, fmt.Errorf("noise %v at row %d, column %d: must be finite and not negative", x, i/cols, i%cols)
		case derive:
			variance[i] = x * x
		case math.Abs(x*x-variance[i]) > 1e-4*x*x:
			// Someone has changed one of them, and only they know which.
			return nil, fmt.Errorf("noise %v at row %d, column %d is not the root of variance %v; keep only the array that is right",
				x, i/cols, i%cols, variance[i])
		}
	}
	if opt.Window == 0 {
		opt.Window = window
	}
	p, err := fromArrays(mean, variance, rows, cols, frames, opt)
	if err != nil {
		return nil, err
	}
	p.prior = prior
	return p, nil
}

func (a *archive) fail(format string, args ...any) {
	if a.err == nil {
		a.err = fmt.Errorf(format, args...)
	}
}

// image returns nil for an array that is absent.
func (a *archive) image(name string, shape []int) []float64 {
	array, ok := a.arrays[name]
	switch {
	case !ok || a.arrays["mean"].Err() != nil:
	case len(array.Shape()) != 2 || array.Size() == 0:
		a.fail("%s has the shape %v, not (rows, cols)", name, array.Shape())
	case !slices.Equal(array.Shape(), shape):
		a.fail("%s has the shape %v, and mean has %v", name, array.Shape(), shape)
	default:
		return a.floats(name)
	}
	return nil
}

// number returns 0 for a scalar that is absent.
func (a *archive) number(name string) float64 {
	if _, ok := a.arrays[name]; !ok {
		return 0
	}
	x := a.floats(name)
	if len(x) != 1 || !(x[0] >= 0 && x[0] <= 1<<53) {
		a.fail("%s must be one finite number, not negative", name)
		return 0
	}
	return x[0]
}

func (a *archive) count(name string) int {
	x := a.number(name)
	if x != math.Floor(x) {
		a.fail("%s is %v, not a whole number", name, x)
	}
	return int(x)
}

func (a *archive) floats(name string) []float64 {
	values, ok := npy.Floats(a.arrays[name])
	if !ok {
		a.fail("%s is %v; save it as float64", name, a.arrays[name].DType())
	}
	return values
}
