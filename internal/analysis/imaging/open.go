package imaging

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/photon"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/table"
)

// The default ranges of the spectrum. With 2048 bins, a bin is 4 ADU or 20 eV.
var defaultRanges = map[string][2]float64{table.ADU: {0, 8192}, table.KeV: {0, 40.96}}

// Open implements analysis.Spec.
func (s *Spec) Open(env *analysis.Env) (analysis.Analysis, error) {
	info := env.Info
	m := &Imager{env: env, spec: s, unit: table.ADU, windows: s.Windows, zoom: 1, gainHash: noHash, etaHash: noHash}
	m.opt = photon.Options{
		Rows: info.Rows, Cols: info.Cols, Format: env.Format, ROI: s.ROI, Isolated: s.Isolated,
		HitMap: env.Asked(search.HitMap), Offsets: env.Asked(Eta), Threads: env.Pipeline.Threads(),
	}
	if s.ROI != (image.Rectangle{}) && !s.ROI.In(image.Rect(0, 0, info.Cols, info.Rows)) {
		return nil, setting.Errorf("%v %s reaches beyond the %d columns and %d rows of %s",
			setting.Name("roi"), regionText(s.ROI), info.Cols, info.Rows, info.Name)
	}
	if err := m.loadGain(); err != nil {
		return nil, err
	}
	if err := m.loadEta(); err != nil {
		return nil, err
	}
	m.orderWindows()
	m.opt.SpectrumBins = cmp.Or(s.Search.SpectrumBins, search.Default().SpectrumBins)
	m.opt.SpectrumRange = cmp.Or(s.Search.SpectrumRange, defaultRanges[m.unit])
	if env.Asked(Image) {
		m.opt.Zoom = m.zoom
	}
	if s.Slices {
		const mostSlices, mostBytes = 256, 256 << 20
		m.opt.Slices = min(max(mostBytes/(4*info.Rows*info.Cols), 1), mostSlices)
	}
	var err error
	if m.engine, err = photon.New(env.Device, m.opt); err != nil {
		return nil, err
	}
	return m, nil
}

// loadGain sets the factors, and the pixels to ignore.
func (m *Imager) loadGain() error {
	info := m.env.Info
	var gain []float64
	if name := m.spec.Gain; name != "" {
		var err error
		if gain, err = readGain(append([]string{name}, m.spec.MoreGains...), m.env.Arrays, info); err != nil {
			return err
		}
		m.unit, m.gainHash = table.KeV, hashGain(gain)
	}
	var mask []uint8
	if m.env.Stored { // a search has applied it already
		mask = info.Mask
	}
	m.opt.Factor, m.opt.Ignored, m.gainMasked = Factors(gain, mask)
	return nil
}

// Factors returns what package photon takes for a gain map and a mask, either of which may be nil. It also returns
// how many pixels have no gain.
func Factors(gain []float64, mask []uint8) (factors []float32, ignored []uint8, noGain int) {
	pixels := max(len(gain), len(mask))
	if pixels == 0 {
		return nil, nil, 0
	}
	factors, ignored = make([]float32, pixels), make([]uint8, pixels)
	for i := range factors {
		switch {
		case gain != nil && !(gain[i] > 0):
			ignored[i] = 1
			noGain++
		case mask != nil && mask[i] != 0:
			ignored[i] = 1
		case gain != nil:
			factors[i] = float32(1 / gain[i])
		default:
			factors[i] = 1
		}
	}
	if !slices.Contains(ignored, 1) {
		ignored = nil
	}
	return factors, ignored, noGain
}

// loadEta takes the tables of the windows that are given, or else all that the file has.
func (m *Imager) loadEta() error {
	name := m.spec.Eta
	if name == "" {
		return nil
	}
	eta, err := openEta(name, m.env.Arrays)
	if err != nil {
		return err
	}
	if err := m.checkEta(name, eta); err != nil {
		return err
	}
	if len(m.windows) == 0 {
		m.windows = eta.Windows
	}
	counts, err := result.Data[uint64](eta)
	if err != nil {
		return err
	}
	for i := range max(len(m.windows), 1) {
		k := 0
		if len(m.windows) > 0 {
			k = slices.Index(eta.Windows, m.windows[i])
		}
		if k < 0 {
			return setting.Errorf("%s has %s, and %v is %s; leave that out, or make tables for it",
				name, m.windowsText(eta.Windows), setting.Name("energy"), m.windowText(m.windows[i]))
		}
		offsets := counts[k*offsetBins:][:offsetBins]
		made, err := photon.NewTable(offsets)
		if err != nil {
			return fmt.Errorf("%s, window %d: %w", name, k+1, err)
		}
		m.opt.Tables = append(m.opt.Tables, made)
		m.flatPhotons = append(m.flatPhotons, sum(offsets))
	}
	m.zoom, m.etaHash = cmp.Or(m.spec.Zoom, defaultZoom), hash(raw.Bytes(counts))
	for _, w := range eta.Warnings {
		if w.Code != fewFlatPhotons { // which is judged again, for this zoom
			m.inherited = append(m.inherited, report.Warningf(w.Code, "%s: %s", name, w.Message))
		}
	}
	return nil
}

// checkEta refuses tables that were made of other values than those that they would place.
func (m *Imager) checkEta(name string, eta *result.Result) error {
	var gainHash string
	var size int
	if err := errors.Join(eta.Setting("gain_hash", &gainHash), eta.Setting("size", &size)); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	gain := setting.Name("gain")
	switch {
	case gainHash == m.gainHash:
	case gainHash == noHash:
		return setting.Errorf("%s was made with no gain map; leave %v out, or make the tables again with it", name, gain)
	case m.gainHash == noHash:
		return setting.Errorf("%s was made with a gain map; give that one as %v", name, gain)
	default:
		return fmt.Errorf("%s was made with another gain map than %s; give that one, or make the tables again", name, m.spec.Gain)
	}
	if len(eta.Windows) > 0 && size != m.env.Format.Size {
		return fmt.Errorf("the windows of %s are for clusters of %d×%[2]d, and these have %d×%[3]d; make the tables again", name, size, m.env.Format.Size)
	}
	return nil
}

func (m *Imager) windowText(w [2]float64) string { return fmt.Sprintf("%v:%v %s", w[0], w[1], m.unit) }

func (m *Imager) windowsText(windows [][2]float64) string {
	if len(windows) == 0 {
		return "one table for all energies"
	}
	var texts []string
	for _, w := range windows {
		texts = append(texts, m.windowText(w))
	}
	return "tables for " + strings.Join(texts, " and ")
}

// orderWindows gives the engine the windows in rising order, and keeps the user's order for the results.
func (m *Imager) orderWindows() {
	rising := slices.SortedFunc(slices.Values(m.windows), func(a, b [2]float64) int { return cmp.Compare(a[0], b[0]) })
	tables := slices.Clone(m.opt.Tables)
	for i, w := range m.windows {
		k := slices.Index(rising, w)
		m.planes = append(m.planes, k)
		if tables != nil {
			m.opt.Tables[k] = tables[i]
		}
	}
	for _, w := range rising {
		m.opt.Windows = append(m.opt.Windows, [2]float32{float32(w[0]), float32(w[1])})
	}
}

// inGivenOrder takes an array with a plane for each of the engine's windows. It works in place, since the engine has
// checked the memory for one copy.
func inGivenOrder[T any](values []T, planes []int) []T {
	if slices.IsSorted(planes) {
		return values
	}
	size := len(values) / len(planes)
	held := slices.Sorted(slices.Values(planes)) // the engine's plane that each place now has
	for i, k := range planes {
		j := slices.Index(held, k)
		held[i], held[j] = held[j], held[i]
		a, b := values[i*size:][:size], values[j*size:][:size]
		for n := range a {
			a[n], b[n] = b[n], a[n]
		}
	}
	return values
}

func sum[T uint32 | uint64](counts []T) (total uint64) {
	for _, n := range counts {
		total += uint64(n)
	}
	return total
}
