package live

import (
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/page"
)

// The axis of a probe in ADU. Its edges lie between integers.
const (
	probeLo    = -512.5
	probeWidth = 4
	probeBins  = 2048
	maxProbes  = 8
)

// A probe is the histogram of one pixel, from when it was first asked for.
type probe struct {
	pixel  int
	counts [1 + probeBins + 1]uint64 // the ends have the values outside the range
	values [pickFrames]uint16
}

func (e *engine) fillProbes(frames frame.Stack, m *pedestalMaps) error {
	if !e.isWatched() { // the levels are not kept fresh then
		return nil
	}
	var room [maxProbes]*probe
	e.mu.Lock()
	probes := append(room[:0], e.probes...)
	e.mu.Unlock()
	for _, p := range probes {
		level := float64(m.levels.Values[p.pixel])
		for first := 0; first < frames.Len() && !math.IsNaN(level); first += pickFrames {
			values := p.values[:min(pickFrames, frames.Len()-first)]
			if err := e.pixels.pick(values, frames, first, p.pixel); err != nil {
				return err
			}
			e.mu.Lock()
			for _, v := range values {
				bin := int(math.Floor((float64(m.seen(v)) - level - probeLo) / probeWidth))
				p.counts[min(max(1+bin, 0), probeBins+1)]++
			}
			e.mu.Unlock()
		}
	}
	return nil
}

// Pixel implements page.Engine. The acquisition's histogram answers, if there is one and the sums were not reset
// since it began. Otherwise the pixel is counted from now on, for as long as it is among the last few asked for.
func (e *engine) Pixel(x, y int) (cluster.Spectrum, error) {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	switch {
	case !e.ready:
		return cluster.Spectrum{}, page.ErrNoData
	case x < 0 || y < 0 || x >= e.info.Cols || y >= e.info.Rows:
		return cluster.Spectrum{}, fmt.Errorf("column %d, row %d is outside the frame of %d×%d pixels", x, y, e.info.Rows, e.info.Cols)
	}
	counts := e.probeCounts(y*e.info.Cols + x)
	if e.showsHist {
		if histogram, filled, err := e.runner.Pixel(x, y); filled {
			return histogram, err
		}
	}
	return cluster.Spectrum{
		Lo: probeLo, Hi: probeLo + probeWidth*probeBins, Counts: counts[1 : 1+probeBins], Below: counts[0], Above: counts[1+probeBins],
	}, nil
}

func (e *engine) probeCounts(pixel int) []uint64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	var p *probe
	if i := slices.IndexFunc(e.probes, func(p *probe) bool { return p.pixel == pixel }); i >= 0 {
		p = e.probes[i]
		e.probes = slices.Delete(e.probes, i, i+1)
	} else {
		p = &probe{pixel: pixel}
	}
	e.probes = slices.Insert(e.probes[:min(len(e.probes), maxProbes-1)], 0, p)
	return slices.Clone(p.counts[:])
}
