package pedestal

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/steady"
)

// A pedestal that needs a cure has a version of its own, so that a program without the cures refuses it.
const plainVersion, formatVersion = 1, 2

// Save writes a NumPy .npz archive. It has the float64 arrays mean, variance and noise, of shape (rows, cols); the
// int64 scalars format_version, frames, window, padded_frames, forced_gain_frames and tail_pixels; and the float64
// scalar common_mode. The last four are as in Stats. docs/outputs.md lists the arrays that only some pedestals have.
func (p *Pedestal) Save(w io.Writer) error {
	arrays, err := p.Archive()
	if err != nil {
		return err
	}
	return npy.WriteZip(w, arrays)
}

// Archive returns the arrays that Save writes, by name. They may share the pedestal's memory.
func (p *Pedestal) Archive() (map[string]frame.Array, error) {
	p = p.settled()
	f := p.findings()
	arrays := map[string]frame.Array{
		"format_version":     npy.Scalar[int64](plainVersion),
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
	for name, text := range map[string]string{"detector": p.detector, "common_mode_shape": f.shape, "gain_setting": p.gainSetting} {
		if text != "" {
			arrays[name], _ = frame.Of([]byte(text), len(text)) // the bytes always fill that shape
		}
	}
	counts := map[string]int{"blank_frames": f.blank, "seldom_dark_pixels": f.seldomDark}
	if p.commonMode != [2]int{} {
		counts["format_version"], counts["corrected_rows"], counts["corrected_cols"] = formatVersion, p.commonMode[0], p.commonMode[1]
	}
	if p.negative {
		counts["format_version"], counts["negative"] = formatVersion, 1
	}
	for name, count := range counts {
		if count != 0 {
			arrays[name] = npy.Scalar(int64(count))
		}
	}
	getters := map[string]func() ([]float64, error){"mean": p.Mean, "variance": p.Variance, "noise": p.Noise}
	if p.mean != nil { // they need no copy
		getters["mean"] = func() ([]float64, error) { return p.mean, nil }
		getters["variance"] = func() ([]float64, error) { return p.variance, nil }
	}
	for name, get := range getters {
		values, err := get()
		if err != nil {
			return nil, err
		}
		if arrays[name], err = frame.Of(values, p.rows, p.cols); err != nil {
			return nil, err
		}
	}
	return arrays, p.saveGains(arrays)
}

// Load reads what Save wrote, and gives the same warnings. It also reads any .npz archive with an array mean and
// either variance or noise, of integers or floats. A window of 0 or an empty name in opt means the file's. The
// cures are always the file's. Further training goes on as after FromArrays.
func Load(path string, opt Options) (*Pedestal, error) {
	arrays, err := npy.ReadZip(path, "format_version", "mean", "variance", "noise",
		"frames", "window", "padded_frames", "forced_gain_frames", "tail_pixels", "common_mode",
		"blank_frames", "seldom_dark_pixels", "corrected_rows", "corrected_cols", "negative",
		"means", "wrong_gain", "gain_frames")
	if err != nil {
		return nil, prefix(err)
	}
	// A user's own archive may have anything under these keys, which is no error.
	for _, key := range []string{"detector", "gain_setting", "common_mode_shape"} {
		if named, err := npy.ReadZip(path, key); err == nil {
			maps.Copy(arrays, named)
		}
	}
	p, err := fromArchive(arrays, opt)
	if err != nil {
		return nil, fmt.Errorf("pedestal: %s: %w", path, err)
	}
	return p, nil
}

// FromArchive is Load for arrays on the host, such as those of Archive. The pedestal may share
// their memory.
func FromArchive(arrays map[string]frame.Array, opt Options) (*Pedestal, error) {
	p, err := fromArchive(arrays, opt)
	return p, prefix(err)
}

func fromArchive(arrays map[string]frame.Array, opt Options) (*Pedestal, error) {
	opt.Detector = cmp.Or(opt.Detector, nameIn(arrays["detector"]))
	opt.GainSetting = cmp.Or(opt.GainSetting, nameIn(arrays["gain_setting"]))
	p, err := (&archive{arrays: arrays}).pedestal(opt)
	if err != nil {
		return nil, err
	}
	if shape := nameIn(arrays["common_mode_shape"]); steady.Shape(shape).Check() == nil {
		p.prior.shape = shape
	}
	return p, nil
}

// nameIn returns "" unless the array is a name as Save writes it.
func nameIn(letters frame.Array) string {
	const longest = 64
	if letters.DType() != frame.Uint8 || len(letters.Shape()) != 1 || letters.Size() > longest {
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
	version := a.count("format_version")
	if version > formatVersion {
		return nil, fmt.Errorf("format version %d is newer than %d, which this photonflow reads; update it", version, formatVersion)
	}
	opt.CommonMode, opt.Negative = [2]int{}, false
	if version > plainVersion { // a user's own archive may have other uses for these names
		opt.CommonMode, opt.Negative = [2]int{a.count("corrected_rows"), a.count("corrected_cols")}, a.count("negative") != 0
	}
	shape := a.arrays["mean"].Shape()
	const bytesPerPixel = 64 // the three images as float64, the checks, and a user's copy
	if err := memory.Check(bytesPerPixel*a.arrays["mean"].Size(), "its arrays"); err != nil {
		return nil, err
	}
	mean, variance, noise := a.image("mean", shape), a.image("variance", shape), a.image("noise", shape)
	frames, window := a.count("frames"), a.count("window")
	prior := findings{
		padded: a.count("padded_frames"), forced: a.count("forced_gain_frames"), blank: a.count("blank_frames"),
		tail: a.count("tail_pixels"), seldomDark: a.count("seldom_dark_pixels"), commonMode: a.number("common_mode"),
	}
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
	p.prior, p.known = prior, a.gains(rows, cols)
	return p, a.err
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
