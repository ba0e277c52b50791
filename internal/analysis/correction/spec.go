// Package correction is the analysis that converts raw frames to keV or photons. It writes the frames, and sums them
// into an image. docs/conversion.md says what it computes.
package correction

import (
	"cmp"
	"maps"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/gains"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// The layouts that need no file.
const (
	RawLayout  = "raw"
	GapsLayout = "gaps"
)

// The ways to treat a double pixel.
const (
	Keep  = "keep"
	Mask  = "mask"
	Split = "split"
)

// MaxSum bounds Spec.Sum.
const MaxSum = 1_000_000

// maxPhotonEnergy, in keV, refuses an energy that was given in eV, which would round all counts to 0.
const maxPhotonEnergy = 1000

// Spec is the settings of the conversion. A zero is the default.
type Spec struct {
	Gain      string
	MoreGains []string // the files of further modules
	// PhotonEnergy, in keV, makes the output photons.
	PhotonEnergy float64
	DType        frame.DType
	Sum          int
	Layout       string // one of the two above, or a file
	DoublePixels string

	// These are only recorded.
	Distance   float64 // in mm
	BeamCenter *[2]float64
}

// Settings implements analysis.Spec.
func (s *Spec) Settings() setting.List {
	return setting.List{
		setting.New("gain", setting.Files(&s.Gain, &s.MoreGains, "G"),
			"the gains in ADU/keV: a .bin file for each module, SwissFEL's .h5, or a .npy of one or three planes"),
		setting.New("photon_energy", setting.Positive(&s.PhotonEnergy),
			"the energy of one photon, in keV; the output is then in photons"),
		setting.New("dtype", setting.Choice(&s.DType, frame.Int16, frame.Int32, frame.Float32),
			"type of the values (default float32 for keV, and int32 for photons)"),
		setting.New("sum", setting.Int(&s.Sum, 1, MaxSum),
			"write the sum of every N frames as one frame"),
		setting.New("layout", setting.File(&s.Layout, "raw|gaps|LAYOUT.json"),
			"arrange the pixels as they are read out, with the gaps between chips and modules, or"+
				" by a file (default gaps for whole JUNGFRAU modules, and else raw)"),
		setting.New("double_pixels", setting.Choice(&s.DoublePixels, Keep, Mask, Split),
			"what becomes of the large pixels between chips (default split, or keep in the raw layout)"),
		setting.New("distance", setting.Positive(&s.Distance), "from the sample to the detector, in mm, for the HDF5 file"),
		setting.New("beam_center", setting.Point(&s.BeamCenter), "column and row of the beam in the output, for the HDF5 file"),
	}
}

// Kinds implements analysis.Spec.
func (*Spec) Kinds() []*result.Kind { return []*result.Kind{Frames, Image} }

func (s *Spec) layoutFile() string {
	if s.Layout == RawLayout || s.Layout == GapsLayout {
		return ""
	}
	return s.Layout
}

// Reads implements analysis.Reader.
func (s *Spec) Reads() map[setting.Name]string {
	paths := map[setting.Name]string{}
	if file := s.layoutFile(); file != "" { // otherwise it is a setting like any other
		paths["layout"] = file
	}
	maps.Copy(paths, setting.Numbered("gain", s.Gain, s.MoreGains))
	return paths
}

// Check implements analysis.Spec.
func (s *Spec) Check(analysis.Asked) error {
	energy, layout, doubles := setting.Name("photon_energy"), setting.Name("layout"), setting.Name("double_pixels")
	switch {
	case s.Gain == "":
		return setting.Usagef("give %v", setting.Name("gain"))
	case s.PhotonEnergy != 0 && !(s.PhotonEnergy >= gains.MinUnit && s.PhotonEnergy <= maxPhotonEnergy):
		return setting.Usagef("%v is %v: want keV, from %v to %v", energy, s.PhotonEnergy, gains.MinUnit, maxPhotonEnergy)
	case s.dtype() != frame.Float32 && s.PhotonEnergy == 0:
		return setting.Usagef("%v %v needs %v; an energy of 1 gives whole keV", setting.Name("dtype"), s.DType, energy)
	case s.Sum < 0 || s.Sum > MaxSum:
		return setting.Usagef("%v is %d: want 1 to %d", setting.Name("sum"), s.Sum, MaxSum)
	case s.layoutFile() != "" && setting.Extension(s.Layout) != ".json":
		return setting.Usagef("%v is %q: want raw, gaps or a .json file", layout, s.Layout)
	case s.DoublePixels != "" && s.DoublePixels != Keep && s.DoublePixels != Mask && s.DoublePixels != Split:
		return setting.Usagef("%v is %q: want keep, mask or split", doubles, s.DoublePixels)
	case s.Layout == RawLayout && s.DoublePixels == Split:
		return setting.Usagef("%v raw has no room for %v split", layout, doubles)
	}
	return nil
}

// Implies implements analysis.Spec. The frames are large, so they must be asked for.
func (*Spec) Implies(kind *result.Kind) bool { return kind == Image }

// Takes implements analysis.Spec. It works also with no output, since its summary checks the calibration.
func (*Spec) Takes(analysis.Asked) analysis.Input { return analysis.Frames }

func (s *Spec) dtype() frame.DType {
	if s.PhotonEnergy == 0 {
		return cmp.Or(s.DType, frame.Float32)
	}
	return cmp.Or(s.DType, frame.Int32)
}

func (s *Spec) unit() string {
	if s.PhotonEnergy == 0 {
		return "keV"
	}
	return "photons"
}
