package nexus

import (
	"fmt"
	"math"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/setting"
)

// Spec describes a file of frames.
type Spec struct {
	DType      frame.DType
	Rows, Cols int
	// Detector is "Jungfrau" or "Moench", which gives the size of a pixel, or any other name, or "".
	Detector string
	// GainSetting is JUNGFRAU's, or "" if it is not known.
	GainSetting string
	Unit        string // of the values, such as "photons", "keV" or "ADU"
	// Mask is nil, or has NeXus's bits for each pixel.
	Mask []uint32
	// Marked says that the type's minimum and maximum, or NaN and +Inf, mark bad and saturated pixels.
	Marked bool

	PhotonEnergy float64     // in keV; 0 if it is not known
	Distance     float64     // from the sample, in mm; 0 if it is not known
	BeamCenter   *[2]float64 // x and y, in pixels from the frame's corner; nil if it is not known

	Threads int  // that pack; 0 is all cores
	Force   bool // it may replace a file
}

// NeXus's bits of a mask. DIALS ignores a pixel that has any bit.
const (
	MaskGap   = 1 << 0 // a pixel with no sensor, or that was not read out
	MaskDead  = 1 << 1
	MaskNoisy = 1 << 4
	MaskUser  = 1 << 8
)

// A sensor has lengths in metres. No run records its thickness, so this is the usual one.
type sensor struct{ pixel, thickness float64 }

var sensors = map[string]sensor{"jungfrau": {75e-6, 320e-6}, "moench": {25e-6, 300e-6}}

func (s *Spec) sensor() (sensor, bool) {
	known, ok := sensors[strings.ToLower(s.Detector)]
	return known, ok
}

// maxFrameBytes keeps a packed frame well under the 4 GiB that a chunk can hold.
const maxFrameBytes = 1 << 30

func (s *Spec) check() error {
	finite := func(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
	size, err := frame.ByteSize(s.DType, s.Rows, s.Cols)
	_, known := s.sensor()
	switch {
	case !hdf5.CanWrite(s.DType):
		return fmt.Errorf("frames of %v cannot go into HDF5", s.DType)
	case err != nil || size == 0 || size > maxFrameBytes:
		return fmt.Errorf("a frame has %d×%d pixels: want 1 pixel to 1 GiB", s.Rows, s.Cols)
	case s.Mask != nil && len(s.Mask) != s.Rows*s.Cols:
		return fmt.Errorf("the mask has %d pixels, and a frame %d×%d", len(s.Mask), s.Rows, s.Cols)
	case s.PhotonEnergy < 0 || !finite(s.PhotonEnergy):
		return fmt.Errorf("the photon energy is %v keV", s.PhotonEnergy)
	case s.Distance < 0 || !finite(s.Distance):
		return fmt.Errorf("the distance is %v mm", s.Distance)
	case s.BeamCenter != nil && !(finite(s.BeamCenter[0]) && finite(s.BeamCenter[1])):
		return fmt.Errorf("the beam centre is %v", *s.BeamCenter)
	case s.BeamCenter != nil && !known:
		return setting.Usagef("a beam centre needs the size of a pixel; give %v",
			setting.Name("detector"))
	}
	return nil
}

const (
	detectorPath = "/entry/instrument/detector"
	modulePath   = detectorPath + "/module"
	distancePath = detectorPath + "/transformations/distance"
)

// keVAngstrom is Planck's constant times the speed of light.
const keVAngstrom = 12.398419843320026

func units(unit string) hdf5.Attrs { return hdf5.Attrs{"units": unit} }

// describe writes all of NXmx but the frames. What the spec does not know is left out.
func (s *Spec) describe(f *file) error {
	f.Attach("/entry", hdf5.Attrs{"default": "data"})
	f.Write("/entry/definition", "NXmx", nil)
	f.Group("/entry/data", hdf5.Attrs{
		"NX_class": "NXdata", "signal": "data",
		"axes": []string{"frame_number", ".", "."}, "frame_number_indices": 0,
	})
	f.group("/entry/sample", "NXsample")
	f.group("/entry/instrument", "NXinstrument")
	f.group("/entry/instrument/beam", "NXbeam")
	if s.PhotonEnergy > 0 {
		f.Write("/entry/instrument/beam/incident_energy", s.PhotonEnergy, units("keV"))
		wavelength := keVAngstrom / s.PhotonEnergy
		f.Write("/entry/instrument/beam/incident_wavelength", wavelength, units("angstrom"))
	}
	f.group(detectorPath, "NXdetector")
	if s.Detector != "" {
		f.Write(detectorPath+"/description", s.Detector, nil)
	}
	if s.GainSetting != "" {
		f.Write(detectorPath+"/gain_setting", s.GainSetting, nil)
	}
	s.describeRange(f)
	if err := s.describeGeometry(f); err != nil || s.Mask == nil {
		return err
	}
	pieces := func(yield func([]byte) error) error { return yield(raw.Bytes(s.Mask)) }
	mask := Array{DType: frame.Uint32, Shape: []int{s.Rows, s.Cols}, Pieces: pieces}
	return f.array(detectorPath+"/pixel_mask", mask, s.Threads, nil)
}

// describeRange gives the values that can be trusted: those one step inside the marks.
func (s *Spec) describeRange(f *file) {
	bits := 8 * s.DType.Size()
	if s.DType == frame.Uint32 { // DIALS refuses this type without it
		f.Write(detectorPath+"/bit_depth_readout", bits, nil)
	}
	if !s.Marked {
		return
	}
	switch s.DType {
	case frame.Int8, frame.Int16, frame.Int32, frame.Int64:
		most := int64(math.MaxInt64) >> (64 - bits)
		f.Write(detectorPath+"/underload_value", -most, nil)
		f.Write(detectorPath+"/saturation_value", most-1, nil)
	case frame.Uint8, frame.Uint16, frame.Uint32, frame.Uint64:
		f.Write(detectorPath+"/underload_value", 1, nil)
		f.Write(detectorPath+"/saturation_value", uint64(math.MaxUint64)>>(64-bits)-1, nil)
	}
}

// describeGeometry has the frame as one flat module that faces the beam. The beam runs along z, and
// columns and rows run against x and y.
func (s *Spec) describeGeometry(f *file) error {
	translation := func(name string, metres float64, x, y, z float64, dependsOn string) {
		f.Write(name, metres, hdf5.Attrs{
			"units": "m", "transformation_type": "translation",
			"vector": []float64{x, y, z}, "depends_on": dependsOn,
		})
	}
	if s.Distance > 0 {
		f.Write(detectorPath+"/distance", s.Distance/1000, units("m"))
		f.Write(detectorPath+"/depends_on", distancePath, nil)
		f.group(detectorPath+"/transformations", "NXtransformations")
		translation(distancePath, s.Distance/1000, 0, 0, 1, ".")
	}
	sensor, known := s.sensor()
	if !known {
		return f.Err()
	}
	f.Write(detectorPath+"/sensor_material", "Si", nil)
	f.Write(detectorPath+"/sensor_thickness", sensor.thickness, units("m"))
	f.Write(detectorPath+"/x_pixel_size", sensor.pixel, units("m"))
	f.Write(detectorPath+"/y_pixel_size", sensor.pixel, units("m"))
	if s.BeamCenter == nil {
		return f.Err()
	}
	x, y := s.BeamCenter[0], s.BeamCenter[1]
	f.Write(detectorPath+"/beam_center_x", x, units("pixel"))
	f.Write(detectorPath+"/beam_center_y", y, units("pixel"))
	if s.Distance == 0 {
		return f.Err()
	}

	f.group(modulePath, "NXdetector_module")
	origin, _ := frame.Of([]int32{0, 0}, 2)
	size, _ := frame.Of([]int32{int32(s.Rows), int32(s.Cols)}, 2)
	f.Write(modulePath+"/data_origin", origin, nil)
	f.Write(modulePath+"/data_size", size, nil)
	offset := modulePath + "/module_offset"
	if length := math.Hypot(x, y); length > 0 {
		translation(offset, length*sensor.pixel, x/length, y/length, 0, distancePath)
	} else {
		translation(offset, 0, 1, 0, 0, distancePath)
	}
	translation(modulePath+"/fast_pixel_direction", sensor.pixel, -1, 0, 0, offset)
	translation(modulePath+"/slow_pixel_direction", sensor.pixel, 0, -1, 0, offset)
	return f.Err()
}
