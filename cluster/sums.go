package cluster

import (
	"errors"

	"github.com/photonflow/photonflow/internal/axis"
)

// Spectrum counts clusters by their total, in equal bins over [Lo, Hi) ADU.
type Spectrum struct {
	Lo, Hi       float64
	Counts       []uint64
	Below, Above uint64 // clusters outside the range
}

// Edges returns the len(Counts)+1 edges of the bins.
func (s Spectrum) Edges() []float64 {
	return axis.Axis[float64]{Bins: len(s.Counts), Lo: s.Lo, Hi: s.Hi}.Edges()
}

// Spectrum returns the spectrum of all frames submitted since ResetSums. It needs Options.Spectrum. A cluster's
// total is taken before its values are rounded, so the record type makes no difference.
func (f *Finder) Spectrum() (Spectrum, error) {
	if !f.cfg.Spectrum {
		return Spectrum{}, errors.New("cluster: the finder was made without Options.Spectrum")
	}
	a := f.cfg.spectrum
	var s snapshot
	counts := want[uint64](&s, spectrumPlane, a.Bins+2)
	if err := f.take(&s); err != nil {
		return Spectrum{}, err
	}
	return Spectrum{a.Lo, a.Hi, counts[:a.Bins:a.Bins], counts[a.Bins], counts[a.Bins+1]}, nil
}

// HitMap returns for each pixel how often it was a centre, in all frames submitted since ResetSums.
func (f *Finder) HitMap() ([]uint64, error) {
	var s snapshot
	hits := want[uint64](&s, hitsPlane, f.cfg.pixels())
	if err := f.take(&s); err != nil {
		return nil, err
	}
	return hits, nil
}

// ResetSums clears the spectrum, the hit map and the statistics. Tracking goes on.
func (f *Finder) ResetSums() error {
	return f.whenIdle(func() error {
		f.monitor.reset()
		f.clock.Frames = 0
		return f.engine.resetSums()
	})
}
