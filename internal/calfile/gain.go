// Package calfile reads the gain files of PSI, SwissFEL and photonflow, and the pedestals that other programs write.
package calfile

import (
	"fmt"
	"io"
	"slices"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/geometry"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/tiff"
)

// GainVersion is the format version of the gain map that calibrate writes.
const GainVersion = 1

const modulePixels = geometry.ModuleRows * geometry.ModuleCols

// Arrays stand in for the files of those names.
type Arrays = map[string]frame.Array

// Gains are G0, G1 and G2 in ADU/keV. The last two are nil for a map of one plane.
type Gains = [3][]float64

// A gainFile has the planes of one file that hold for a gain setting.
type gainFile struct {
	name       string
	shape      []int // as it is stored
	rows, cols int
	planes     Gains
}

// ReadGains returns the gains for frames like those of info. If those are an ROI, the files are
// either for it or for the whole detector.
func ReadGains(names []string, inMemory Arrays, info frame.Info) (Gains, error) {
	crop := info.Crop
	if crop == (frame.Crop{}) {
		return assemble(names, inMemory, info)
	}
	ofModules := len(names) > 1 || slices.Contains(moduleFormats, setting.Extension(names[0]))
	if !ofModules || geometry.WholeModules(info) {
		if gains, err := assemble(names, inMemory, info); err == nil {
			return gains, nil
		}
	}
	whole := info
	whole.Rows, whole.Cols = crop.DetectorRows, crop.DetectorCols
	whole.Name = fmt.Sprintf("the detector of %s, whose ROI is %d×%d,", info.Name, info.Rows, info.Cols)
	gains, err := assemble(names, inMemory, whole)
	if err != nil {
		return Gains{}, err
	}
	for stage, plane := range gains {
		gains[stage] = nil
		for row := 0; plane != nil && row < info.Rows; row++ {
			gains[stage] = append(gains[stage], plane[(crop.Row+row)*whole.Cols+crop.Col:][:info.Cols]...)
		}
	}
	return gains, nil
}

// moduleFormats are the extensions of files that hold whole JUNGFRAU modules.
var moduleFormats = []string{".bin", ".h5"}

// assemble reads one file that has the shape of the frames. Or else the files hold their modules in
// order, each stacked by rows.
func assemble(names []string, inMemory Arrays, info frame.Info) (gains Gains, err error) {
	modules := geometry.Modules(info.Rows, info.Cols)
	found := 0
	for _, name := range names {
		file, err := readGainFile(name, inMemory, info)
		switch {
		case err != nil:
			return gains, err
		case len(names) == 1 && file.rows == info.Rows && file.cols == info.Cols:
			return file.planes, nil
		case modules == nil || file.cols != geometry.ModuleCols || file.rows%geometry.ModuleRows != 0:
			return gains, fmt.Errorf("the gain map %s has the shape %v, and %s has %d×%d pixels",
				name, file.shape, info.Name, info.Rows, info.Cols)
		case found > 0 && (file.planes[1] == nil) != (gains[1] == nil):
			return gains, fmt.Errorf("of the gain maps %s and %s, only one has G1 and G2", names[0], name)
		}
		for stage, plane := range file.planes {
			if plane != nil && gains[stage] == nil {
				gains[stage] = make([]float64, info.Rows*info.Cols)
			}
			for row := range len(plane) / geometry.ModuleCols {
				if module := found + row/geometry.ModuleRows; module < len(modules) {
					at := modules[module].Min
					to := gains[stage][(at.Y+row%geometry.ModuleRows)*info.Cols+at.X:]
					copy(to[:geometry.ModuleCols], plane[row*geometry.ModuleCols:])
				}
			}
		}
		found += file.rows / geometry.ModuleRows
	}
	if found != len(modules) {
		return gains, setting.Errorf("%s has %d modules, and %v has gains for %d; give one file for each, in their order",
			info.Name, len(modules), setting.Name("gain"), found)
	}
	return gains, nil
}

// HasStages reports whether a gain file has more planes than one, as only JUNGFRAU's have. It reads no values.
func HasStages(name string, inMemory Arrays) bool {
	shape := inMemory[name].Shape()
	switch extension := setting.Extension(name); {
	case slices.Contains(moduleFormats, extension):
		return true
	case extension == ".npy":
		if stored, err := npy.ReadShape(name); err == nil { // ReadGains tells of a fault
			shape = stored
		}
	}
	return len(shape) == 3 && shape[0] > 1
}

func readGainFile(name string, inMemory Arrays, info frame.Info) (gainFile, error) {
	array, err := readGainArray(name, inMemory)
	if err != nil {
		return gainFile{}, err
	}
	file := gainFile{name: name, shape: array.Shape()}
	planes, err := planesOf("the gain map "+name, array, 1, 3, 4, 6)
	if err != nil {
		return file, err
	}
	file.rows, file.cols = file.shape[len(file.shape)-2], file.shape[len(file.shape)-1]
	copy(file.planes[:], planes)
	if info.GainSetting != detector.HighGain || len(planes) == 1 {
		return file, nil
	}
	// SwissFEL fills a file of three planes out to six with copies.
	if len(planes) == 3 || setting.Extension(name) == ".h5" && slices.Equal(planes[0], planes[3]) {
		return file, fmt.Errorf("%s was taken in high gain, and the gain map %s has no HG0; give one that has it as its fourth plane",
			info.Name, name)
	}
	copy(file.planes[:], planes[3:])
	return file, nil
}

// planesOf returns those of an image or a stack of images, whose count must be one of these.
func planesOf(what string, array frame.Array, counts ...int) ([][]float64, error) {
	shape := array.Shape()
	if len(shape) == 2 {
		shape = []int{1, shape[0], shape[1]}
	}
	if len(shape) != 3 || array.Size() == 0 || !slices.Contains(counts, shape[0]) {
		return nil, wrongShape(what, array.Shape())
	}
	if err := memory.CheckArray(8*array.Size(), "the values of %s", what); err != nil {
		return nil, err
	}
	values, isReal := npy.Floats(array)
	if !isReal {
		return nil, fmt.Errorf("%s is %v; save it as float32 or float64", what, array.DType())
	}
	return slices.Collect(slices.Chunk(values, shape[1]*shape[2])), nil
}

func wrongShape(what string, shape []int) error {
	return fmt.Errorf("%s has the shape %v: want (rows, cols), or (3, rows, cols) for "+
		"JUNGFRAU's gains", what, shape)
}

// readPlanes reads a .npy file, unless it is a whole run.
func readPlanes(what, path string) (frame.Array, error) {
	const mostPlanes = 6
	shape, err := npy.ReadShape(path)
	if err != nil {
		return frame.Array{}, err
	}
	if len(shape) > 3 || len(shape) == 3 && shape[0] > mostPlanes {
		return frame.Array{}, wrongShape(what, shape)
	}
	return npy.ReadFile(path)
}

func readGainArray(name string, inMemory Arrays) (frame.Array, error) {
	if array, found := inMemory[name]; found {
		return array, nil
	}
	switch setting.Extension(name) {
	case ".npy":
		return readPlanes("the gain map "+name, name)
	case ".tif", ".tiff":
		return tiff.ReadFile(name)
	case ".npz":
		return readGainArchive(name)
	case ".bin":
		return readModule(name)
	case ".h5":
		return hdf5.ReadArray(name, "/gains")
	}
	return frame.Array{}, fmt.Errorf("the name of the gain map %s must end in .npz, .npy, .tif, .bin or .h5", name)
}

// readModule reads PSI's file of one module, which has only planes of little-endian float64.
func readModule(path string) (frame.Array, error) {
	file, size, err := input.Open(path)
	if err != nil {
		return frame.Array{}, err
	}
	defer file.Close()
	const planeBytes = 8 * modulePixels
	if !slices.Contains([]int64{3 * planeBytes, 4 * planeBytes, 6 * planeBytes}, size) {
		return frame.Array{}, fmt.Errorf("%s has %d bytes, and a module's gain file has %d, %d or %d",
			path, size, 3*planeBytes, 4*planeBytes, 6*planeBytes)
	}
	values := make([]float64, size/8)
	if _, err := io.ReadFull(file, raw.Bytes(values)); err != nil {
		return frame.Array{}, fmt.Errorf("%s: %w", path, err)
	}
	return frame.Of(values, int(size/planeBytes), geometry.ModuleRows, geometry.ModuleCols)
}

func readGainArchive(path string) (frame.Array, error) {
	arrays, err := npy.ReadZip(path, "gain", "format_version")
	if err != nil {
		return frame.Array{}, err
	}
	if version, _ := npy.Floats(arrays["format_version"]); len(version) == 1 && version[0] > GainVersion {
		return frame.Array{}, fmt.Errorf("%s: format version %v is newer than %d, which this photonflow reads; update it",
			path, version[0], GainVersion)
	}
	gain, found := arrays["gain"]
	if !found {
		return frame.Array{}, fmt.Errorf(`%s has no array named "gain"`, path)
	}
	return gain, nil
}
