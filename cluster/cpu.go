package cluster

import (
	"slices"

	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
)

const (
	// cpuBandPixels keeps a band's state, about 24 bytes a pixel, in a core's own cache.
	cpuBandPixels = 8 << 10
	// narrowBandPixels is fewer, so that a strip of the band stays in the first cache.
	narrowBandPixels = 5632
	// An engine needs about cpuStateBytes for a pixel, with two planes of levels. The narrow
	// search adds narrowStateBytes.
	cpuStateBytes, narrowStateBytes = 77, 19
	// cpuGrain is the least number of samples that is worth waking a thread for.
	cpuGrain = 32 << 10
	// cpuCrewGrains is the least number of grains in a batch that is searched in the background.
	cpuCrewGrains = 32
	// narrowEpoch is the shortest epoch that repays the narrow search's work at its start.
	narrowEpoch = 4
	// cpuLine is the bytes in a cache line.
	cpuLine = 64
)

// cpuEngine cuts the frame into bands of rows. A thread takes one band through all the frames of a span, so that the
// band's state stays in its cache.
//
// In the planes of state, pixel (x, y) is at y·stride + x. A row ends with at least Size/2 ignored pixels, which
// stand for what is outside the frame on both sides.
type cpuEngine struct {
	*config
	hostCure
	kernels    cpuKernels
	narrow     *narrowKernels // nil if they do not suit the options
	crew       *parallel.Crew // has a lane for each band
	stride     int
	bands      []cpuBand
	tallest    int // band, in rows
	words      int // of a frame's centres
	workers    int
	grain      int
	mostDoubts int // marks in a band that are no centres, above which 32 bits are quicker

	probes *monitor.Probes
	spare  []byte // for more planes
	planes []*levelPlane
	level  *levelPlane // of the open epoch
	nSigma float64     // that t and u were made for; 0 if they are stale

	undrained bool        // frames have been searched since drainAll
	drainers  []cpuWorker // its scratch

	mean, variance []float64
	t, u           []int32
	packed         []uint32
	count, sum     []int32
	squares        []uint64 // nil unless TrackNoise
	hits, quiet    []uint64
	laps           [2][]uint64 // quiet when the last two laps ended, the earlier first
	spectra        [][]uint64  // one for each worker
}

// A levelPlane has the levels of one epoch, with ignored pixels all around. The jobs that searched with it keep it
// for their gathers.
type levelPlane struct {
	levels []int32
	users  int
}

func newCPU(c *config, kernels cpuKernels) (engine, error) {
	e := &cpuEngine{config: c, hostCure: newHostCure(c), kernels: kernels, grain: cpuGrain}
	lanes := cpuLanes
	if kernels.narrow != nil && !c.TrackNoise && (c.epoch() == 0 || c.epoch() >= narrowEpoch) {
		e.narrow, lanes = kernels.narrow, blockPixels
	}
	e.stride = stage.Ceil(c.cols+c.Size/2, lanes) * lanes
	e.cutBands()
	e.mostDoubts = e.tallest * e.cols / 16
	e.crew = parallel.NewCrew(e.workers, len(e.bands))
	e.drainers = make([]cpuWorker, e.workers)

	var mem cpuMemory
	n := c.rows * e.stride
	perPixel := cpuStateBytes
	if e.narrow != nil {
		perPixel += narrowStateBytes
	}
	mem.spare = zeroed[byte](&mem, n*perPixel)
	for i := 0; e.narrow != nil && i < len(e.bands); i++ {
		e.bands[i].narrowBand = e.newNarrowBand(&mem, &e.bands[i])
	}
	e.mean, e.variance = zeroed[float64](&mem, n), zeroed[float64](&mem, n)
	e.t, e.u = zeroed[int32](&mem, n), zeroed[int32](&mem, n)
	e.packed, e.count, e.sum = zeroed[uint32](&mem, n), zeroed[int32](&mem, n), zeroed[int32](&mem, n)
	e.hits, e.quiet = zeroed[uint64](&mem, n), zeroed[uint64](&mem, n)
	e.laps = [2][]uint64{zeroed[uint64](&mem, n), zeroed[uint64](&mem, n)}
	if c.TrackNoise {
		e.squares = zeroed[uint64](&mem, n)
	}
	for c.Spectrum && len(e.spectra) < e.workers {
		e.spectra = append(e.spectra, zeroed[uint64](&mem, c.spectrum.Bins+2))
	}
	if mem.err != nil {
		return nil, mem.err
	}
	e.spare = mem.spare
	return e, e.addPlane()
}

// cutBands gives each thread the same number of nearly equal bands. A band is taller than the halo,
// so that a window reaches no further than the next one.
func (e *cpuEngine) cutBands() {
	pixels := cpuBandPixels
	if e.narrow != nil {
		pixels = narrowBandPixels
	}
	rows := max(pixels/e.stride, 3*e.Size) // or the halo would be much of the work
	most := max(e.rows/(e.Size/2+1), 1)
	e.workers = min(e.Threads, most)
	e.bands = make([]cpuBand, min(stage.Ceil(stage.Ceil(e.rows, rows), e.workers)*e.workers, most))
	for i := range e.bands {
		top, end := i*e.rows/len(e.bands), (i+1)*e.rows/len(e.bands)
		b := cpuBand{top: top, rows: end - top, from: top * e.stride, to: end * e.stride, word: e.words}
		b.words = stage.Ceil(b.to-b.from, 64)
		e.bands[i], e.words, e.tallest = b, e.words+b.words, max(e.tallest, b.rows)
	}
}

// spread runs n tasks, which cover that many frames, on as many workers as that is worth.
func (e *cpuEngine) spread(frames, n int, do func(worker, task int)) {
	parallel.For(min(e.workers, 1+frames*e.pixels()/e.grain), n, do)
}

// suitsCrew reports whether a batch of that many frames is searched in the background. A cure needs
// all bands to stop at each epoch, and timing needs the search to end within its call.
func (e *cpuEngine) suitsCrew(frames int) bool {
	large := frames*e.pixels() >= cpuCrewGrains*e.grain
	return large && e.workers > 1 && e.corrector == nil && !e.Timing
}

// origin is the index of pixel (0, 0) in a level plane.
func (e *cpuEngine) origin() int { return e.Size/2*e.stride + cpuLanes }

func (e *cpuEngine) levels(p *levelPlane) steady.Levels {
	return steady.Levels{Values: p.levels[e.origin():], Stride: e.stride}
}

func (e *cpuEngine) addPlane() error {
	mem := cpuMemory{spare: e.spare}
	levels := zeroed[int32](&mem, e.rows*e.stride+2*e.origin())
	if mem.err != nil {
		return mem.err
	}
	e.spare = mem.spare
	for i := range levels {
		levels[i] = cpuIgnored
	}
	e.planes = append(e.planes, &levelPlane{levels: levels})
	return nil
}

// nextPlane makes a plane that no job needs the current one. There always is one: each job has added as many as it
// can hold.
func (e *cpuEngine) nextPlane() {
	e.level = e.planes[slices.IndexFunc(e.planes, func(p *levelPlane) bool { return p.users == 0 })]
}

func (e *cpuEngine) name() string {
	if e.narrow != nil {
		return e.narrow.name
	}
	return e.kernels.name
}

func (e *cpuEngine) restart(mean, variance []float64, p *monitor.Probes) error {
	e.drainAll() // the quiet counts outlive the epoch
	clear(e.count)
	clear(e.sum)
	clear(e.squares)
	e.nextPlane()
	e.probes, e.nSigma = p, 0
	e.restartCure(variance, p)
	e.spread(1, len(e.bands), func(_, band int) {
		b := &e.bands[band]
		for y := b.top; y < b.top+b.rows; y++ {
			means := mean[y*e.cols:][:e.cols]
			copy(e.mean[y*e.stride:], means)
			copy(e.variance[y*e.stride:], variance[y*e.cols:][:e.cols])
			levels := e.level.levels[e.origin()+y*e.stride:][:e.cols]
			for x, m := range means {
				if !e.masked(y*e.cols + x) {
					levels[x] = track.Level(m)
				}
			}
		}
	})
	next, padding := 0, p.Padding.Probes()
	for i := range e.bands {
		b := &e.bands[i]
		end := int32((b.top + b.rows) * e.cols)
		for b.probes = nil; next < len(p.Pixels) && p.Pixels[next] < end; next++ {
			pixel := int(p.Pixels[next])
			b.probes = append(b.probes, cpuProbe{next, pixel/e.cols*e.stride + pixel%e.cols})
		}
		n, _ := slices.BinarySearch(padding, end)
		b.padding, padding = padding[:n], padding[n:]
	}
	return nil
}

// drainAll brings all planes up to date. It needs the crew to have finished.
func (e *cpuEngine) drainAll() {
	if !e.undrained {
		return
	}
	e.undrained = false
	e.spread(1, len(e.bands), func(worker, band int) {
		w, b := &e.drainers[worker], &e.bands[band]
		e.aim(w, b, e.level, e.level)
		e.drain(w, b)
		e.widen(b)
	})
}

func (e *cpuEngine) snapshot(p plane, dst []byte) (func() error, error) {
	if err := e.crew.Wait(); err != nil {
		return nil, err
	}
	switch p {
	case hitsPlane:
		e.drainAll()
		e.unpad(dst, raw.Bytes(e.hits))
	case quietPlane:
		e.drainAll()
		e.unpad(dst, raw.Bytes(e.quiet))
	case earlierPlane:
		e.unpad(dst, raw.Bytes(e.laps[0]))
	case meanPlane:
		e.unpad(dst, raw.Bytes(e.mean))
	case variancePlane:
		e.unpad(dst, raw.Bytes(e.variance))
	case curePlane:
		copy(dst, e.cureCounts())
	case spectrumPlane:
		sum := raw.As[uint64](dst)
		clear(sum)
		for _, spectrum := range e.spectra {
			for i, n := range spectrum {
				sum[i] += n
			}
		}
	}
	return copied, nil
}

// unpad copies the frame's pixels out of a plane. The search waits meanwhile, so its threads share the work.
func (e *cpuEngine) unpad(dst, padded []byte) {
	rowBytes, strideBytes := 8*e.cols, 8*e.stride
	e.spread(1, len(e.bands), func(_, band int) {
		b := &e.bands[band]
		for y := b.top; y < b.top+b.rows; y++ {
			copy(dst[y*rowBytes:][:rowBytes], padded[y*strideBytes:])
		}
	})
}

func (e *cpuEngine) resetSums() error {
	e.drainAll()
	e.resetCure()
	clear(e.hits)
	clear(e.quiet)
	clear(e.laps[0])
	clear(e.laps[1])
	for _, spectrum := range e.spectra {
		clear(spectrum)
	}
	return nil
}

func (e *cpuEngine) close() {}
