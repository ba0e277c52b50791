package imaging

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"math"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/photon"
	"github.com/photonflow/photonflow/internal/result"
)

// Imager is the analysis: an analysis.Selector, and the analysis.Streamer of the list of photons.
type Imager struct {
	env    *analysis.Env
	spec   *Spec
	opt    photon.Options
	engine *photon.Engine

	unit              string
	windows           [][2]float64 // in the user's order
	planes            []int        // the engine's index of each
	zoom              int
	gainHash, etaHash string
	gainMasked        int             // pixels whose gain is 0 or NaN
	flatPhotons       []uint64        // in the table of each window
	inherited         []frame.Warning // from the flat field

	run     *analysis.Run
	earlier Earlier
	frames  int
	lists   photonLists
	photons []photon.Photon // of the last batch
	kept    []byte          // its records that passed the cuts

	mu    sync.Mutex
	final map[*result.Kind]*result.Result // from Finish to the next Start
}

// Describe implements analysis.Describer. With no cut and no gain it adds nothing, since the clusters are then all there.
func (m *Imager) Describe(run *analysis.Run) (err error) {
	if m.earlier, err = readEarlier(run.Search); err != nil {
		return fmt.Errorf("the sidecar of %s: %w", run.Name, err)
	}
	if m.selects() || m.gainHash != noHash {
		run.Search["cuts"] = append(slices.Clip(m.earlier), m.cut())
	}
	return nil
}

// Earlier returns the cuts that the run's clusters had been through, if they are stored.
func (m *Imager) Earlier() Earlier { return m.earlier }

// cut returns the one that m makes.
func (m *Imager) cut() cut {
	c := cut{
		Unit: m.unit, GainHash: m.gainHash, Energy: append([][2]float64{}, m.windows...), Isolated: m.spec.Isolated,
		MaskedPixels: bytes.Count(m.opt.Ignored, []byte{1}),
	}
	if r := m.spec.ROI; r != (image.Rectangle{}) {
		c.ROI = &[4]int{r.Min.X, r.Max.X, r.Min.Y, r.Max.Y}
	}
	return c
}

// selection returns the settings that the variable of that name lists. They are plain values, as if read from JSON,
// since that is how results are compared.
func (m *Imager) selection() (settings map[string]any) {
	c := m.cut()
	text, _ := json.Marshal(map[string]any{ // Check has refused what JSON cannot hold
		"unit": c.Unit, "gain_hash": c.GainHash, "energy": c.Energy, "roi": c.ROI, "isolated": c.Isolated,
		"size": m.env.Format.Size, "earlier_cuts": m.earlier.beyond(c),
	})
	_ = json.Unmarshal(text, &settings)
	return settings
}

// selects reports whether any cluster can be removed.
func (m *Imager) selects() bool {
	o := m.opt
	return o.Ignored != nil || o.ROI != image.Rectangle{} || o.Isolated || len(o.Windows) > 0
}

// Start implements analysis.Analysis.
func (m *Imager) Start(_ context.Context, run *analysis.Run) error {
	m.run, m.frames = run, 0
	m.setFinal(nil)
	return m.engine.Reset()
}

func (m *Imager) setFinal(results map[*result.Kind]*result.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.final = results
}

// Select implements analysis.Selector.
func (m *Imager) Select(batch *cluster.Batch, pass bool) (*cluster.Batch, error) {
	records, err := batch.DeviceRecords()
	if err != nil {
		return nil, err
	}
	filter := pass && m.selects()
	var photons []photon.Photon
	if filter || m.lists.open() {
		m.photons = slices.Grow(m.photons[:0], batch.Total())
		photons = m.photons[:batch.Total()]
	}
	if err := m.engine.Add(records, batch.Counts(), photons); err != nil {
		return nil, fmt.Errorf("%s: %w", m.run.Name, err)
	}
	m.frames += batch.Len()
	if err := m.lists.write(batch, photons); err != nil || !filter {
		return batch, err
	}
	return m.filter(batch, photons)
}

// filter returns the clusters that passed the cuts. Their records are valid until the next call.
func (m *Imager) filter(batch *cluster.Batch, photons []photon.Photon) (*cluster.Batch, error) {
	all, err := batch.Records()
	if err != nil {
		return nil, err
	}
	records, size := all.Bytes(), batch.Format().RecordSize()
	counts, kept := batch.Counts(), slices.Grow(m.kept[:0], len(records))
	first := 0
	for f, n := range counts {
		for i := first; i < first+n; i++ {
			if photons[i].Window < 0 {
				counts[f]--
			} else {
				kept = append(kept, records[i*size:][:size]...)
			}
		}
		first += n
	}
	m.kept = kept
	array, err := frame.Of(kept, len(kept)/size, size)
	if err != nil {
		return nil, err
	}
	return cluster.NewBatch(batch.Format(), batch.Numbers(), counts, array)
}

// EnergyImage returns the centres of all clusters since ClearEnergyImages whose energy is within a window. That is
// first moved to the nearest edges of the slices. Any goroutine may call it.
func (m *Imager) EnergyImage(window [2]float64) (*result.Result, error) {
	bounds, slices := m.opt.SpectrumRange, m.opt.Slices
	width := (bounds[1] - bounds[0]) / float64(slices)
	edge := func(energy float64) int {
		return int(min(max(math.Round((energy-bounds[0])/width), 0), float64(slices)))
	}
	from := min(edge(window[0]), slices-1)
	to := max(edge(window[1]), from+1)
	hits, err := m.engine.SliceSum(from, to)
	r := search.HitMapResult(hits, m.env.Info)
	r.Windows = [][2]float64{{bounds[0] + float64(from)*width, bounds[0] + float64(to)*width}}
	return r, err
}

// ClearEnergyImages may be called from any goroutine.
func (m *Imager) ClearEnergyImages() error { return m.engine.ResetSlices() }

// Close implements analysis.Analysis.
func (m *Imager) Close() {
	m.Abort()
	_ = m.engine.Close()
}
