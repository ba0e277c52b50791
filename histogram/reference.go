package histogram

import (
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/track"
)

// reference is the histogram as docs/histogram.md states it, with no regard for speed.
type reference struct {
	*config
	counts         []byte
	outside        Outside
	mean, variance []float64
	k, s1          []int32
	phase          int
}

func (e *reference) name() string { return "reference" }

func (e *reference) restart(mean, variance []float64) error {
	e.mean, e.variance = slices.Clone(mean), slices.Clone(variance)
	e.k, e.s1, e.phase = make([]int32, len(mean)), make([]int32, len(mean)), 0
	return nil
}

func (e *reference) fill(frames frame.Array, nSigma float64) error {
	for data := range slices.Chunk(frames.Bytes(), e.frameBytes()) {
		for i := range e.pixels() {
			switch {
			case e.masked(i):
			case e.DType == frame.Float64:
				e.enter(i, e.axis64.Bin(raw.As[float64](data)[i]))
			case e.DType == frame.Float32:
				e.enter(i, e.axis32.Bin(raw.As[float32](data)[i]))
			case e.subtract:
				e.enter(i, e.axis32.Bin(e.lessPedestal(i, raw.As[uint16](data)[i], nSigma)))
			default:
				e.enter(i, e.axis32.Bin(float32(raw.As[uint16](data)[i])))
			}
		}
		if e.phase++; e.phase == e.epoch() {
			for i := range e.mean {
				e.mean[i] = track.FoldMean(e.mean[i], e.k[i], e.s1[i], e.PedestalWindow)
				e.k[i], e.s1[i] = 0, 0
			}
			e.phase = 0
		}
	}
	return nil
}

func (e *reference) lessPedestal(i int, sample uint16, nSigma float64) float32 {
	v := int32(sample)*track.Scale - track.Level(e.mean[i])
	if t, _ := track.Cuts(e.variance[i], nSigma, 1); -t <= v && v <= t {
		e.k[i]++
		e.s1[i] += int32(sample) - track.Base(e.mean[i])
	}
	return float32(v) / track.Scale
}

func (e *reference) enter(pixel, bin int) {
	switch bin {
	case axis.Below:
		e.outside.Below++
	case axis.Above:
		e.outside.Above++
	case axis.NaN:
		e.outside.NaN++
	default:
		// A little-endian increment of any width, which stops at all ones.
		size := e.CountType.Size()
		counter := e.counts[(pixel*e.Bins+bin)*size:][:size]
		if i := slices.IndexFunc(counter, func(b byte) bool { return b != 0xFF }); i >= 0 {
			clear(counter[:i])
			counter[i]++
		}
	}
}

func (e *reference) tracked() ([]float64, error) { return slices.Clone(e.mean), nil }

func (e *reference) takeOutside() (o Outside, _ error) {
	o, e.outside = e.outside, Outside{}
	return o, nil
}

func (e *reference) close() {}
