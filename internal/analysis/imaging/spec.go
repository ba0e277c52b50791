// Package imaging is the analysis that turns clusters into photons: it scales them by a gain map, selects them, and
// places them within their pixels. Package photon does the arithmetic.
//
// It works on records, so frames and the .clust file made from them give equal results. When it works at all, the
// spectrum and the hit map are its own, and not the finder's.
package imaging

import (
	"fmt"
	"image"
	"math"

	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

const (
	defaultZoom = 8
	maxZoom     = 64
	maxWindows  = 16
)

// Spec is the settings. If all are zero and none of its results is asked for, the analysis has no work.
type Spec struct {
	Gain      string       // a map in ADU/keV
	MoreGains []string     // the files of further modules
	Windows   [][2]float64 // of energy: in keV with a gain map, and otherwise in ADU
	ROI       image.Rectangle
	Isolated  bool
	Eta       string // the tables that place a photon within its pixel
	Zoom      int

	// Search has the axis of the spectrum.
	Search *search.Spec
	// Always has it work whatever the settings are, as for stored clusters, of which nothing else makes a spectrum.
	Always bool
	// Slices keeps a hit map for each slice of the spectrum, for Imager.EnergyImage.
	Slices bool
}

// Settings implements analysis.Spec.
func (s *Spec) Settings() setting.List {
	return setting.List{
		setting.New("gain", setting.Files(&s.Gain, &s.MoreGains, "G"), "a gain map in ADU/keV, or a .bin file for each module; the spectrum and --energy are then in keV"),
		setting.New("energy", setting.Ranges(&s.Windows),
			"keep only the clusters in this energy window (the spectrum still shows all); may "+
				"repeat"),
		setting.New("roi", setting.Region(&s.ROI), "keep the clusters whose centre is in these columns and rows"),
		setting.New("isolated", setting.Switch(&s.Isolated),
			"keep only the clusters that share no pixel with another"),
		setting.New("eta", setting.File(&s.Eta, "ETA.npz"),
			"interpolate each photon's position with these eta tables, and use their energy "+
				"windows"),
		setting.New("zoom", setting.Int(&s.Zoom, 1, maxZoom),
			"divide each pixel into N×N bins in the image (default 8 with --eta)"),
	}
}

// Kinds implements analysis.Spec.
func (*Spec) Kinds() []*result.Kind { return []*result.Kind{Image, Photons, Eta} }

// Replaces implements analysis.Replacer.
func (*Spec) Replaces() []*result.Kind { return []*result.Kind{search.Spectrum, search.HitMap} }

// Reads implements analysis.Reader.
func (s *Spec) Reads() map[setting.Name]string {
	paths := setting.Numbered("gain", s.Gain, s.MoreGains)
	paths["eta"] = s.Eta
	return paths
}

// Implies implements analysis.Spec.
func (s *Spec) Implies(kind *result.Kind) bool {
	return kind == Image && (s.Eta != "" || s.Zoom > 0 || len(s.Windows) > 0)
}

// Check implements analysis.Spec.
func (s *Spec) Check(analysis.Asked) error {
	energy := setting.Name("energy")
	switch {
	case s.Zoom < 0 || s.Zoom > maxZoom:
		return setting.Usagef("%v is %d: want 1 to %d", setting.Name("zoom"), s.Zoom, maxZoom)
	case s.Zoom > 1 && s.Eta == "":
		return setting.Usagef("%v needs %v, whose tables place a photon within its pixel; make them from a flat field with eta",
			setting.Name("zoom"), setting.Name("eta"))
	case len(s.Windows) > maxWindows:
		return setting.Usagef("%v is given %d times, and the most is %d", energy, len(s.Windows), maxWindows)
	case s.ROI != image.Rectangle{} && (s.ROI.Empty() || s.ROI.Min.X < 0 || s.ROI.Min.Y < 0):
		return setting.Usagef("%v is %s, which holds no pixel", setting.Name("roi"), regionText(s.ROI))
	}
	for i, w := range s.Windows {
		if math.IsInf(w[0], 0) || math.IsInf(w[1], 0) {
			return setting.Usagef("%v is %v:%v, and its ends must be finite", energy, w[0], w[1])
		}
		if !(float32(w[0]) < float32(w[1])) {
			return setting.Usagef("%v %v:%v holds no energy", energy, w[0], w[1])
		}
		for _, other := range s.Windows[:i] {
			if w[0] < other[1] && other[0] < w[1] {
				return setting.Usagef("%v %v:%v and %v:%v overlap, and a photon has one window", energy, other[0], other[1], w[0], w[1])
			}
		}
	}
	return nil
}

func regionText(r image.Rectangle) string {
	return fmt.Sprintf("%d:%d,%d:%d", r.Min.X, r.Max.X, r.Min.Y, r.Max.Y)
}

// Takes implements analysis.Spec. Unless the photons are listed, no record crosses the link.
func (s *Spec) Takes(asked analysis.Asked) analysis.Input {
	selects := s.ROI != image.Rectangle{} || s.Isolated
	switch {
	case asked(Photons) || s.Search.KeepIncomplete: // the finder's own sums would have the clusters at lost rows
		return analysis.DeviceRecords | analysis.HostRecords
	case s.Always || s.Gain != "" || selects || s.Implies(Image) || asked(Image) || asked(Eta):
		return analysis.DeviceRecords
	}
	return analysis.Nothing
}
