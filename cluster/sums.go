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

func (f *Finder) sums() (s sums, err error) {
	err = f.whenIdle(func() error {
		if err = f.fault(); err == nil {
			s, err = f.engine.sums()
		}
		return err
	})
	return s, err
}

// Spectrum returns the spectrum of all frames submitted since ResetSums. It needs Options.Spectrum. A cluster's
// total is taken before its values are rounded, so the record type makes no difference.
func (f *Finder) Spectrum() (Spectrum, error) {
	if !f.cfg.Spectrum {
		return Spectrum{}, errors.New("cluster: the finder was made without Options.Spectrum")
	}
	s, err := f.sums()
	if err != nil {
		return Spectrum{}, err
	}
	a := f.cfg.spectrum
	return Spectrum{a.Lo, a.Hi, s.spectrum[:a.Bins:a.Bins], s.spectrum[a.Bins], s.spectrum[a.Bins+1]}, nil
}

// HitMap returns for each pixel how often it was a centre, in all frames submitted since ResetSums.
func (f *Finder) HitMap() ([]uint64, error) {
	s, err := f.sums()
	return s.hits, err
}

// ResetSums clears the spectrum, the hit map and the statistics. Tracking goes on.
func (f *Finder) ResetSums() error {
	return f.whenIdle(func() error {
		f.monitor.reset()
		f.clock.Frames = 0
		return f.engine.resetSums()
	})
}
