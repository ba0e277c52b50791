package imaging

import (
	"fmt"
	"image"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
)

// A cut is one selection of clusters. The sidecar of a .clust file lists those that its clusters have been through.
type cut struct {
	Unit         string       `json:"unit"`
	GainHash     string       `json:"gain_hash"`
	Energy       [][2]float64 `json:"energy"`
	ROI          *[4]int      `json:"roi"` // x0, x1, y0, y1
	Isolated     bool         `json:"isolated"`
	MaskedPixels int          `json:"masked_pixels"`
}

func (c cut) region() image.Rectangle { return image.Rect(c.ROI[0], c.ROI[2], c.ROI[1], c.ROI[3]) }

// keepsEnergies reports whether c keeps every energy that other does.
func (c cut) keepsEnergies(other cut) bool {
	beyond := func(w [2]float64) bool {
		return !slices.ContainsFunc(c.Energy, func(own [2]float64) bool { return own[0] <= w[0] && w[1] <= own[1] })
	}
	return len(c.Energy) == 0 || c.GainHash == other.GainHash && len(other.Energy) > 0 && !slices.ContainsFunc(other.Energy, beyond)
}

// keepsRegion reports whether c keeps every centre that other does.
func (c cut) keepsRegion(other cut) bool {
	return c.ROI == nil || other.ROI != nil && other.region().In(c.region())
}

// texts names what c has kept. It is empty if c only gave a gain map.
func (c cut) texts() (texts []string) {
	for _, w := range c.Energy {
		texts = append(texts, fmt.Sprintf("%v:%v %s", w[0], w[1], report.Printable(c.Unit)))
	}
	if c.ROI != nil {
		texts = append(texts, "the region "+regionText(c.region()))
	}
	if c.Isolated {
		texts = append(texts, "isolated clusters")
	}
	if c.MaskedPixels > 0 {
		texts = append(texts, fmt.Sprintf("all but %d masked pixels", c.MaskedPixels))
	}
	return texts
}

// Earlier are the cuts that a .clust file has been through, in their order.
type Earlier []cut

func readEarlier(settings map[string]any) (cuts Earlier, err error) {
	err = (&result.Result{Settings: settings}).Setting("cuts", &cuts)
	return slices.DeleteFunc(cuts, func(c cut) bool { return c.texts() == nil }), err
}

func (e Earlier) String() string {
	var texts []string
	for _, c := range e {
		texts = append(texts, strings.Join(c.texts(), ", "))
	}
	return strings.Join(texts, "; then to ")
}

// beyond returns the cuts that have removed clusters which the present one would keep. Masks only warn in a sum, so
// they do not count.
func (e Earlier) beyond(present cut) Earlier {
	return slices.DeleteFunc(append(Earlier{}, e...), func(c cut) bool {
		return c.keepsEnergies(present) && c.keepsRegion(present) && (present.Isolated || !c.Isolated)
	})
}

// warnOfMissing tells of a window or a region that asks for clusters which are no longer in the file.
func (e Earlier) warnOfMissing(name string, present cut) []frame.Warning {
	lacks := func(c cut) bool {
		return len(present.Energy) > 0 && !c.keepsEnergies(present) || present.ROI != nil && !c.keepsRegion(present)
	}
	if !slices.ContainsFunc(e, lacks) {
		return nil
	}
	return []frame.Warning{report.Warningf("cut_before",
		"%s was cut before, to %v, so it may lack photons of this --energy or --roi; start from the frames, or from all their clusters", name, e)}
}

// WarnOfIsolation is for a selection of isolated clusters, which needs all their neighbours.
func (e Earlier) WarnOfIsolation(name string) []frame.Warning {
	if len(e) == 0 || e[0].Isolated {
		return nil
	}
	return []frame.Warning{report.Warningf("lost_neighbours",
		"%s was cut before, to %v, so --isolated keeps the clusters whose neighbours were removed; give it in the first cut", name, e)}
}

// WarnOfWindows is for a calibration, which needs both sides of each pixel's line.
func (e Earlier) WarnOfWindows(name string) []frame.Warning {
	if !slices.ContainsFunc(e, func(c cut) bool { return len(c.Energy) > 0 }) {
		return nil
	}
	return []frame.Warning{report.Warningf("cut_before",
		"%s was cut before, to %v, which can trim the line and hide the spread of the gains; calibrate on all the clusters", name, e)}
}
