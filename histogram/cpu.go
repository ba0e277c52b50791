package histogram

import (
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

// The counts are far larger than the caches, so a few pixels go through many frames before the next few start.
// A thread copies a tile, the same piece of each frame, since in the frames themselves those pieces would compete
// for a few cache sets. It then takes the tile a strip at a time: it lists the counters that the strip's samples
// fall on, and adds 1 to each.
const (
	cpuLanes      = 8 // pixels in a strip: no more than L1 has ways, so that any number of bins suits it
	cpuLine       = 64
	cpuTileWidth  = 256                    // bytes of each frame
	cpuTileStride = cpuTileWidth + cpuLine // an odd number of lines, which spreads a strip over all cache sets
	cpuTileFrames = 2048
	cpuJobTiles   = 8
)

type cpuEngine struct {
	*config
	kernels   cpuKernels
	counts    []byte
	live      []uint8 // for each strip, a bit for each pixel that exists and is not masked
	pedestals []stripPedestal
	variance  []float64
	cutsFor   float64 // the nSigma of the pedestals' cuts, or 0
	clock     track.Clock
	workers   []*cpuWorker

	// The frames being counted:
	frames []byte
	spans  []track.Span
}

// stripPedestal is the tracking state of one strip.
type stripPedestal struct {
	level, cut [cpuLanes]int32
	quiet, sum [cpuLanes]int32 // the number of the open epoch's quiet samples, and the sum of their raw values
	mean       [cpuLanes]float64
}

type cpuWorker struct {
	args    listArgs
	zero    stripPedestal // for raw frames
	tile    [cpuTileFrames * cpuTileStride]byte
	offsets [(cpuTileFrames + 1) * cpuLanes]uint32
}

func newCPU(c *config, counts []byte) (engine, error) {
	return newCPUWith(c, counts, fastestKernels(c)), nil
}

func newCPUWith(c *config, counts []byte, kernels cpuKernels) *cpuEngine {
	e := &cpuEngine{config: c, kernels: kernels, counts: counts, live: make([]uint8, stage.Ceil(c.pixels(), cpuLanes))}
	for i := range c.pixels() {
		if !c.masked(i) {
			e.live[i/cpuLanes] |= 1 << (i % cpuLanes)
		}
	}
	for range min(c.Threads, e.jobs()) {
		w := new(cpuWorker)
		w.args = newListArgs(c, &w.zero)
		e.workers = append(e.workers, w)
	}
	return e
}

func (e *cpuEngine) name() string { return e.kernels.name }

func (e *cpuEngine) jobs() int { return stage.Ceil(e.frameBytes(), cpuJobTiles*cpuTileWidth) }

func (e *cpuEngine) restart(mean, variance []float64) error {
	e.pedestals, e.variance = make([]stripPedestal, len(e.live)), append(e.variance[:0], variance...)
	for i, m := range mean {
		p := &e.pedestals[i/cpuLanes]
		p.mean[i%cpuLanes], p.level[i%cpuLanes] = m, track.Level(m)
	}
	e.cutsFor, e.clock = 0, track.Clock{Epoch: e.epoch()}
	return nil
}

func (e *cpuEngine) setCuts(nSigma float64) {
	for i, variance := range e.variance {
		cut, _ := track.Cuts(variance, nSigma, 1)
		if e.masked(i) {
			cut = -1 // never quiet
		}
		e.pedestals[i/cpuLanes].cut[i%cpuLanes] = cut
	}
	e.cutsFor = nSigma
}

func (e *cpuEngine) fill(frames frame.Array, nSigma float64) error {
	if nSigma != e.cutsFor {
		e.setCuts(nSigma)
	}
	data, size := frames.Bytes(), e.frameBytes()
	// Each pass walks through all the counts, so a short last one would be a waste.
	for passes := stage.Ceil(len(data)/size, cpuTileFrames); passes > 0; passes-- {
		n := len(data) / size / passes
		e.frames, data = data[:n*size], data[n*size:]
		e.spans = e.clock.Cut(e.spans[:0], n)
		parallel.For(len(e.workers), e.jobs(), e.countJob)
	}
	e.frames = nil
	return nil
}

func (e *cpuEngine) countJob(worker, job int) {
	w, size, stripBytes := e.workers[worker], e.frameBytes(), cpuLanes*e.DType.Size()
	end := min((job+1)*cpuJobTiles*cpuTileWidth, size)
	for from := job * cpuJobTiles * cpuTileWidth; from < end; from += cpuTileWidth {
		width := min(cpuTileWidth, end-from)
		if width == cpuTileWidth {
			e.kernels.gather(w.tile[:], e.frames[from:], size)
		} else {
			gatherPart(w.tile[:], e.frames[from:], size, width)
		}
		for x := 0; x < width; x += stripBytes {
			e.countStrip(w, (from+x)/stripBytes, w.tile[x:])
		}
	}
}

func (e *cpuEngine) countStrip(w *cpuWorker, strip int, samples []byte) {
	a, n := &w.args, 0
	if a.live = e.live[strip]; a.live == 0 {
		return
	}
	if e.subtract {
		a.pedestal = &e.pedestals[strip]
	}
	for _, span := range e.spans {
		a.samples, a.frames, a.offsets = samples[span.From*cpuTileStride:], span.To-span.From, w.offsets[n:]
		n += e.kernels.list(a)
		if span.Closes {
			e.kernels.fold(a.pedestal, float64(e.PedestalWindow))
		}
	}
	size := cpuLanes * e.pixelBytes()
	e.kernels.add(e.counts[strip*size:min((strip+1)*size, len(e.counts))], w.offsets[:n])
}

func (e *cpuEngine) tracked() ([]float64, error) {
	mean := make([]float64, 0, len(e.pedestals)*cpuLanes)
	for i := range e.pedestals {
		mean = append(mean, e.pedestals[i].mean[:]...)
	}
	return mean[:e.pixels()], nil
}

func (e *cpuEngine) takeOutside() (o Outside, _ error) {
	for _, w := range e.workers {
		o, w.args.outside = o.plus(w.args.outside), Outside{}
	}
	return o, nil
}

func (e *cpuEngine) close() { e.workers, e.pedestals, e.variance, e.counts = nil, nil, nil, nil }
