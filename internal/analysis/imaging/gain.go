package imaging

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/tiff"
)

// GainVersion is the format version of the gain map that calibrate writes.
const GainVersion = 1

// noHash stands in a result's settings for a gain map or tables that were not given.
const noHash = "none"

func hash(data []byte) string {
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:16])
}

// hashGain is the same for a map that was saved again as float32.
func hashGain(gain []float64) string {
	rounded := make([]float32, len(gain))
	for i, g := range gain {
		if g > 0 {
			rounded[i] = float32(g)
		}
	}
	return hash(raw.Bytes(rounded))
}

// readGain returns a gain for each pixel of frames like those of info. It is 0 or NaN for a pixel that has none.
func readGain(name string, inMemory map[string]frame.Array, info frame.Info) ([]float64, error) {
	array, err := readGainArray(name, inMemory)
	if err != nil {
		return nil, err
	}
	shape := array.Shape()
	if len(shape) == 3 && shape[0] == 1 {
		shape = shape[1:]
	}
	if !slices.Equal(shape, []int{info.Rows, info.Cols}) {
		return nil, fmt.Errorf("the gain map %s has the shape %v, and %s has %d×%d pixels", name, array.Shape(), info.Name, info.Rows, info.Cols)
	}
	gain, isReal := npy.Floats(array)
	if !isReal {
		return nil, fmt.Errorf("the gain map %s is %v; save it as float32 or float64", name, array.DType())
	}
	for i, g := range gain {
		if g < 0 || g > math.MaxFloat32 || g > 0 && math.IsInf(float64(float32(1/g)), 0) {
			return nil, fmt.Errorf("the gain map %s has %v at row %d, column %d: want ADU/keV above 0, or 0 or NaN to mask the pixel",
				name, g, i/info.Cols, i%info.Cols)
		}
	}
	if !slices.ContainsFunc(gain, func(g float64) bool { return g > 0 }) {
		return nil, fmt.Errorf("the gain map %s has only 0 and NaN, which mask every pixel", name)
	}
	return gain, nil
}

func readGainArray(name string, inMemory map[string]frame.Array) (frame.Array, error) {
	if array, found := inMemory[name]; found {
		return array, nil
	}
	switch setting.Extension(name) {
	case ".npy":
		return npy.ReadImage(name, "gain map")
	case ".tif", ".tiff":
		return tiff.ReadFile(name)
	case ".npz":
		return readGainArchive(name)
	}
	return frame.Array{}, fmt.Errorf("the name of the gain map %s must end in .npz, .npy or .tif", name)
}

func readGainArchive(path string) (frame.Array, error) {
	arrays, err := npy.ReadZip(path, "gain", "format_version")
	if err != nil {
		return frame.Array{}, err
	}
	if version, _ := npy.Floats(arrays["format_version"]); len(version) == 1 && version[0] > GainVersion {
		return frame.Array{}, fmt.Errorf("%s: format version %v is newer than %d, which this photonflow reads; update it", path, version[0], GainVersion)
	}
	gain, found := arrays["gain"]
	if !found {
		return frame.Array{}, fmt.Errorf(`%s has no array named "gain"`, path)
	}
	return gain, nil
}
