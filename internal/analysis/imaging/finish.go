package imaging

import (
	"errors"
	"fmt"
	"image"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/photon"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
)

// Cuts counts the clusters that each cut removed. One that several would remove counts for the first. Its keys are stable.
type Cuts struct {
	Found       uint64 `json:"found"`
	Masked      uint64 `json:"masked"` // the centre has no gain, or is masked
	ROI         uint64 `json:"roi"`
	Overlapping uint64 `json:"isolated"`
	Energy      uint64 `json:"energy"`
	Kept        uint64 `json:"kept"`
	// OffSensor were kept, and lie beyond the sensor's edge, so no image has them.
	OffSensor uint64 `json:"off_sensor"`
	// GainMasked counts pixels: those whose gain is 0 or NaN.
	GainMasked int `json:"gain_masked_pixels"`
}

// CutsOf returns an engine's counts under the summary's names.
func CutsOf(n photon.Counts) Cuts {
	return Cuts{n.Clusters, n.Ignored, n.OutsideROI, n.Overlapping, n.OutsideWindows, n.Kept, n.OffSensor, 0}
}

// Plus returns the counts of two runs with the same settings.
func (c Cuts) Plus(more Cuts) Cuts {
	return Cuts{
		c.Found + more.Found, c.Masked + more.Masked, c.ROI + more.ROI, c.Overlapping + more.Overlapping,
		c.Energy + more.Energy, c.Kept + more.Kept, c.OffSensor + more.OffSensor, more.GainMasked,
	}
}

// Finish implements analysis.Analysis.
func (m *Imager) Finish() (analysis.Report, error) {
	n, err := m.engine.Counts()
	if err != nil {
		return analysis.Report{}, err
	}
	cuts := CutsOf(n)
	cuts.GainMasked = m.gainMasked
	final := map[*result.Kind]*result.Result{}
	for _, kind := range []*result.Kind{search.Spectrum, search.HitMap, Image, Eta} {
		if !m.env.Asked(kind) {
			continue
		}
		if final[kind], err = m.read(kind); err != nil {
			return analysis.Report{}, err
		}
		final[kind].Title = m.run.Title(int(cuts.Kept), m.frames)
	}
	if spectrum := final[search.Spectrum]; spectrum != nil {
		spectrum.Title = m.run.Title(int(cuts.Kept+cuts.Energy), m.frames)
	}
	warnings := slices.Concat(m.inherited, m.warnOfEarlier(), m.warnOfScale(cuts, final[search.Spectrum]),
		m.warnOfCuts(cuts), m.warnOfTables(cuts, final[Image]))
	for _, kind := range []*result.Kind{Image, Eta} {
		if r := final[kind]; r != nil {
			m.complete(r, warnings)
		}
	}
	m.setFinal(final)
	return analysis.Report{
		Frames: m.frames, Backend: m.engine.Backend(), Threads: m.opt.Threads, Clusters: new(int(cuts.Kept)),
		Keys: map[string]any{"cuts": cuts}, Lines: m.Lines(cuts), Warnings: warnings,
	}, nil
}

// complete adds what a stored result records of its run.
func (m *Imager) complete(r *result.Result, own []frame.Warning) {
	run := m.run
	r.Settings = run.ClusterSettings()
	maps.Copy(r.Settings, m.selection())
	if !m.env.Stored || m.env.Info.Mask != nil {
		r.Settings["mask_hash"] = analysis.MaskHash(m.env.Info.Mask)
	}
	if r.Kind != Eta {
		r.Settings["zoom"], r.Settings["eta_hash"] = m.zoom, m.etaHash
	}
	r.Frames, r.Inputs, r.Stretches = uint64(m.frames), run.Inputs, []result.Stretch{run.Stretch}
	r.Unfinished, r.Warnings = run.Unfinished, report.JoinWarnings(run.ClusterWarnings, own)
}

// Lines tells people of the cuts that m makes, which have these counts.
func (m *Imager) Lines(cuts Cuts) (lines report.Lines) {
	var removed []string
	add := func(applies bool, n uint64, why string) {
		if applies {
			removed = append(removed, fmt.Sprintf("%d %s", n, why))
		}
	}
	add(m.opt.Ignored != nil, cuts.Masked, "on masked pixels")
	add(m.opt.ROI != image.Rectangle{}, cuts.ROI, "outside the region")
	add(m.opt.Isolated, cuts.Overlapping, "not isolated")
	add(len(m.windows) > 0, cuts.Energy, "in no window of energy")
	lines.AddIf(len(m.earlier) > 0, "cut before", "to %v", m.earlier)
	lines.AddIf(removed != nil, "removed", "of %d found: %s", cuts.Found, strings.Join(removed, ", "))
	lines.AddIf(cuts.GainMasked > 0, "gain map", "masks %d pixels, whose gain is 0 or NaN", cuts.GainMasked)
	lines.AddIf(cuts.OffSensor > 0, "off the sensor", "%d photons, which are in no image", cuts.OffSensor)
	return lines
}

func (m *Imager) warnOfEarlier() []frame.Warning {
	warnings := m.earlier.warnOfMissing(m.run.Name, m.cut())
	if m.spec.Isolated {
		warnings = append(warnings, m.earlier.WarnOfIsolation(m.run.Name)...)
	}
	return warnings
}

// warnOfScale tells of energies that miss the default spectrum, as those of a gain map in another unit do.
func (m *Imager) warnOfScale(cuts Cuts, spectrum *result.Result) []frame.Warning {
	if spectrum == nil || m.spec.Search.SpectrumRange != [2]float64{} {
		return nil
	}
	outside, all := spectrum.Below+spectrum.Above, cuts.Kept+cuts.Energy
	if outside < leastClusters || outside <= all/2 {
		return nil
	}
	remedy := "give a wider --spectrum-range"
	if m.env.Stored {
		remedy = "check --dtype if the file has no sidecar, or " + remedy
	}
	if m.gainHash != noHash {
		remedy = "check that the gain map is in ADU/keV, or " + remedy
	}
	return []frame.Warning{report.Warningf("outside_spectrum", "%d of %d clusters have an energy outside %s; %s",
		outside, all, m.windowText(m.opt.SpectrumRange), remedy)}
}

// leastClusters is how many it takes to judge their energies.
const leastClusters = 100

// warnOfCuts tells of windows that miss the spectrum, as those in the wrong unit do.
func (m *Imager) warnOfCuts(cuts Cuts) []frame.Warning {
	const leastShare = 1e-3
	if cuts.Energy < leastClusters || float64(cuts.Kept) > leastShare*float64(cuts.Energy) {
		return nil
	}
	return []frame.Warning{report.Warningf("empty_windows",
		"only %d of %d clusters are in a window of energy; --energy is in %s here, so check it against the spectrum",
		cuts.Kept, cuts.Kept+cuts.Energy, m.unit)}
}

// warnOfTables tells of a table whose ripple would show: it is large, or above the noise of its window's image.
func (m *Imager) warnOfTables(cuts Cuts, made *result.Result) []frame.Warning {
	if made == nil {
		return nil
	}
	counts, _ := result.Data[uint32](made)
	rows, cols, _ := plane(made)
	lit := rows * cols
	if roi := m.spec.ROI; !roi.Empty() {
		lit = roi.Dx() * roi.Dy() * m.zoom * m.zoom
	}
	for i, flat := range m.flatPhotons {
		photons := cuts.Kept
		if len(m.flatPhotons) > 1 {
			photons = sum(counts[i*rows*cols:][:rows*cols])
		}
		noise := math.Sqrt(float64(lit) / float64(max(photons, 1)))
		if warnings := warnOfRipple(flat, m.zoom, min(mostRipple, noise)); warnings != nil {
			return warnings
		}
	}
	return nil
}

// Result implements analysis.Analysis. After Finish, the caller must not change the values.
func (m *Imager) Result(kind *result.Kind) (*result.Result, error) {
	m.mu.Lock()
	final := m.final[kind]
	m.mu.Unlock()
	if final != nil {
		return final, nil
	}
	return m.read(kind)
}

func (m *Imager) read(kind *result.Kind) (r *result.Result, err error) {
	info := m.env.Info
	switch kind {
	case search.Spectrum:
		spectrum, failure := m.engine.Spectrum()
		r, err = search.SpectrumResult(spectrum, m.unit), failure
	case search.HitMap:
		hits, failure := m.engine.HitMap()
		r, err = search.HitMapResult(hits, info), failure
	case Image:
		counts, failure := m.engine.Image()
		r, err = result.Of(Image, inGivenOrder(counts, m.planes), imageAxes(len(m.windows), info.Rows, info.Cols, m.zoom)...), failure
		r.Label = "photons"
	case Eta:
		counts, failure := m.engine.Offsets()
		r, err = result.Of(Eta, inGivenOrder(counts, m.planes), etaAxes(max(len(m.windows), 1))...), failure
	default:
		return nil, errors.New("the photons are in their files, and not in memory")
	}
	r.Windows = m.windows
	return r, err
}
