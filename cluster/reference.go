package cluster

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

// reference is the finder as docs/algorithm.md states it, with no regard for speed.
type reference struct {
	*config
	hostCure
	probes         *monitor.Probes
	mean, variance []float64
	k, s1          []int32
	s2             []int64
	total          sums
	lap            []uint64 // total.quiet when the last lap ended
}

// sums are the planes that count.
type sums struct{ hits, quiet, earlier, spectrum []uint64 }

func newSums(c *config) sums {
	image := func() []uint64 { return make([]uint64, c.pixels()) }
	return sums{hits: image(), quiet: image(), earlier: image(), spectrum: make([]uint64, c.spectrum.Bins+2)}
}

func newReference(c *config) *reference {
	return &reference{config: c, hostCure: newHostCure(c), total: newSums(c), lap: make([]uint64, c.pixels())}
}

func (e *reference) name() string { return "reference" }

func (e *reference) restart(mean, variance []float64, p *monitor.Probes) error {
	e.mean, e.variance, e.probes = slices.Clone(mean), slices.Clone(variance), p
	e.k, e.s1, e.s2 = make([]int32, len(mean)), make([]int32, len(mean)), make([]int64, len(mean))
	e.restartCure(variance, p)
	return nil
}

func (e *reference) snapshot(p plane, dst []byte) (func() error, error) {
	copy(dst, map[plane][]byte{
		hitsPlane: raw.Bytes(e.total.hits), quietPlane: raw.Bytes(e.total.quiet), earlierPlane: raw.Bytes(e.total.earlier),
		spectrumPlane: raw.Bytes(e.total.spectrum), meanPlane: raw.Bytes(e.mean), variancePlane: raw.Bytes(e.variance),
		curePlane: e.cureCounts(),
	}[p])
	return copied, nil
}

func (e *reference) resetSums() error {
	e.total = newSums(e.config)
	clear(e.lap)
	e.resetCure()
	return nil
}

func (e *reference) newJob() (job, error) { return &referenceJob{e: e}, nil }

func (e *reference) close() {}

// A referenceCluster has its window in fixed point.
type referenceCluster struct {
	x, y   int
	window []int32
}

func (e *reference) searchFrame(pixels []uint16, nSigma float64) (found []referenceCluster, s summary) {
	v := make([]int32, len(pixels))
	for i, p := range pixels {
		if e.masked(i) {
			continue
		}
		v[i] = int32(p)*track.Scale - track.Level(e.mean[i])
		if e.GainBits && p&track.GainBits != 0 {
			s.switched++
		}
	}
	window := make([]int32, e.Size*e.Size)
	for i := range pixels {
		if e.masked(i) {
			continue
		}
		x, y := i%e.cols, i/e.cols
		e.window(window, v, x, y)
		peak, total := slices.Max(window), int32(0)
		for _, w := range window {
			total += w
		}
		t, u := track.Cuts(e.variance[i], nSigma, e.Size)
		lit := peak > t || total > u
		switch {
		case lit && v[i] == peak:
			found = append(found, referenceCluster{x, y, slices.Clone(window)})
			e.total.hits[i]++
			if e.Spectrum {
				e.total.spectrum[e.spectrumSlot(total)]++
			}
		case !lit && v[i] >= -t:
			d := int32(pixels[i]) - track.Base(e.mean[i])
			e.k[i]++
			e.s1[i] += d
			e.s2[i] += int64(d) * int64(d)
			e.total.quiet[i]++
		}
	}
	s.clusters = int32(len(found))
	if e.probes.Padding.Padded(pixels) {
		s.padded = 1
	}
	for i, pixel := range e.probes.Pixels {
		s.Add(e.probes, i, v[pixel])
	}
	return found, s
}

// window fills dst with the values around (x, y), and 0 outside the frame.
func (e *reference) window(dst, v []int32, x, y int) {
	dst = dst[:0]
	half := e.Size / 2
	for row := y - half; row <= y+half; row++ {
		for col := x - half; col <= x+half; col++ {
			if row < 0 || row >= e.rows || col < 0 || col >= e.cols {
				dst = append(dst, 0)
			} else {
				dst = append(dst, v[row*e.cols+col])
			}
		}
	}
}

func (e *reference) fold() {
	for i := range e.mean {
		mean, variance := track.Fold(e.mean[i], e.variance[i], e.k[i], e.s1[i], e.s2[i], e.PedestalWindow)
		e.mean[i] = mean
		if e.TrackNoise {
			e.variance[i] = variance
		}
		e.k[i], e.s1[i], e.s2[i] = 0, 0, 0
	}
	if e.corrector != nil {
		e.corrector.EndEpoch(e.mean, e.variance, steady.LevelsOf(e.mean, e.cols))
	}
}

type referenceJob struct {
	hostBatch
	e         *reference
	found     [][]referenceCluster
	frames    []summary
	saturated int
}

func (j *referenceJob) reserve(frames, _ int) error { return j.reserveCure(j.e.config, frames) }

func (j *referenceJob) search(frames frame.Array, spans []track.Span, nSigma float64) error {
	given, n := raw.As[uint16](frames.Bytes()), j.e.pixels()
	data := j.begin(j.e.config, given)
	j.found, j.frames = nil, nil
	for _, span := range spans {
		j.openSpan(j.e.config, &j.e.hostCure, given, span, steady.LevelsOf(j.e.mean, j.e.cols))
		for i := span.From; i < span.To; i++ {
			found, s := j.e.searchFrame(data[i*n:(i+1)*n], nSigma)
			j.found, j.frames = append(j.found, found), append(j.frames, s)
		}
		if span.Closes {
			j.e.fold()
		}
		if span.Lap {
			j.e.total.earlier, j.e.lap = j.e.lap, slices.Clone(j.e.total.quiet)
		}
	}
	return j.end()
}

func (j *referenceJob) summaries() ([]summary, error) { return j.frames, nil }

func (j *referenceJob) gather(from, to int, dst *device.Buffer) error {
	le, out := binary.LittleEndian, dst.Bytes()[:0]
	j.saturated = 0
	for _, c := range slices.Concat(j.found[from:to]...) {
		out = le.AppendUint16(le.AppendUint16(out, uint16(c.x)), uint16(c.y))
		if j.e.DType == frame.Float64 {
			out = le.AppendUint32(out, 0)
		}
		for _, v := range c.window {
			adu := float64(v) / track.Scale
			switch whole := math.Round(adu); j.e.DType {
			case frame.Int16:
				held := min(max(whole, math.MinInt16), math.MaxInt16)
				if held != whole {
					j.saturated++
				}
				out = le.AppendUint16(out, uint16(int16(held)))
			case frame.Int32:
				out = le.AppendUint32(out, uint32(int32(whole)))
			case frame.Float32:
				out = le.AppendUint32(out, math.Float32bits(float32(adu)))
			default:
				out = le.AppendUint64(out, math.Float64bits(adu))
			}
		}
	}
	return nil
}

func (j *referenceJob) gathered() (int, *device.Buffer, error) { return j.saturated, nil, nil }

func (j *referenceJob) close() {}
