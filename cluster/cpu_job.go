package cluster

import (
	"math"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

// cpuGatherFrames is the most frames in one task of a gather. They share a band's levels while those are cached.
const cpuGatherFrames = 64

type cpuJob struct {
	hostBatch
	e       *cpuEngine
	workers []cpuWorker
	planes  int // that it has added to the engine's

	data      []uint16
	held      []*levelPlane
	levels    []*levelPlane // for each frame
	centres   []uint64      // for each frame, a bit for each pixel of each band
	parts     []summary     // for each band, of each frame
	starts    []int         // of the records of each frame's each band, and their end
	frames    []summary
	saturated int
}

// cpuWorker is one thread's scratch memory.
type cpuWorker struct {
	mark      markArgs
	gather    gatherArgs
	epoch     epochArgs
	list      []uint32
	edge      []uint16
	saturated int
	_         [cpuLine]byte // keeps the next worker off this cache line
}

func (e *cpuEngine) newJob() (job, error) {
	var mem cpuMemory
	j := &cpuJob{e: e, workers: make([]cpuWorker, e.workers)}
	for i := range j.workers {
		w := &j.workers[i]
		w.mark = markArgs{
			size: e.Size, cols: e.cols, stride: e.stride, extras: e.Spectrum || e.GainBits || e.TrackNoise,
			ring:  zeroed[int32](&mem, (e.Size-1)*e.stride),
			peaks: zeroed[int32](&mem, e.stride+2*cpuLanes), sums: zeroed[int32](&mem, e.stride+2*cpuLanes),
			totals: zeroed[int32](&mem, e.tallest*e.stride),
		}
		w.gather = gatherArgs{size: e.Size, cols: e.cols, stride: e.stride, dtype: e.DType, inverse: stage.Ceil(1<<40, e.stride)}
		w.list = zeroed[uint32](&mem, e.tallest*e.cols+listSlack)
		w.edge = zeroed[uint16](&mem, e.reach(e.tallest))
	}
	return j, mem.err
}

// reach is how many pixels the kernels may read for a band, from the corner of its first pixel's window.
func (e *cpuEngine) reach(rows int) int { return (rows+e.Size-1)*e.cols + 2*cpuLanes }

func (j *cpuJob) reserve(frames, spans int) error {
	e := j.e
	if e.epoch() == 0 {
		spans = 1
	}
	for ; j.planes < spans; j.planes++ {
		if err := e.addPlane(); err != nil {
			return err
		}
	}
	if err := j.reserveCure(e.config, frames); err != nil {
		return err
	}
	if j.starts != nil && frames <= len(j.levels) {
		return nil
	}
	var mem cpuMemory
	centres, parts := zeroed[uint64](&mem, frames*e.words), zeroed[summary](&mem, frames*len(e.bands))
	starts, summaries := zeroed[int](&mem, frames*len(e.bands)+1), zeroed[summary](&mem, frames)
	if mem.err == nil {
		j.centres, j.parts, j.starts, j.frames, j.levels = centres, parts, starts, summaries, make([]*levelPlane, frames)
	}
	return mem.err
}

// pixels returns what the kernels read for a band of frame i, from the corner of its first pixel's window. Whatever
// lies outside the frame is ignored, so it only has to be there: at the ends of the batch the rest is copied.
func (j *cpuJob) pixels(w *cpuWorker, b *cpuBand, i int) (pixels []uint16, ahead int) {
	e := j.e
	from, n := i*e.pixels()+(b.top-e.Size/2)*e.cols-e.Size/2, e.reach(b.rows)
	if from < 0 || from+n > len(j.data) {
		copy(w.edge[max(-from, 0):n], j.data[max(from, 0):])
		return w.edge[:n], 0
	}
	if from+n+e.pixels() <= len(j.data) {
		ahead = e.pixels()
	}
	return j.data[from : from+n], ahead
}

func (j *cpuJob) bits(b *cpuBand, i int) []uint64 { return j.centres[i*j.e.words+b.word:][:b.words] }

func (j *cpuJob) search(frames frame.Array, spans []track.Span, nSigma float64) error {
	e := j.e
	given := raw.As[uint16](frames.Bytes())
	j.data = j.begin(e.config, given)
	defer j.beside.Wait() // after a panic too, since the caller then lets go of the frames
	j.frames = j.frames[:len(j.data)/e.pixels()]
	for _, level := range j.held {
		level.users--
	}
	j.held = j.held[:0]

	// A band needs its neighbours' levels, so all of them finish a span before any starts the next.
	var span track.Span
	do := func(worker, band int) { j.searchBand(worker, band, span, nSigma) }
	for _, span = range spans {
		e.level.users++
		j.held = append(j.held, e.level)
		for i := span.From; i < span.To; i++ {
			j.levels[i] = e.level
		}
		j.openSpan(e.config, &e.hostCure, given, span, e.levels())
		if span.Closes {
			e.nextPlane()
		}
		if span.Lap {
			e.laps[0], e.laps[1] = e.laps[1], e.laps[0]
		}
		e.spread(span.To-span.From, len(e.bands), do)
		e.nSigma, e.pending = nSigma, (e.pending+span.To-span.From)%cpuPackedFrames
		if span.Closes || span.Lap {
			e.pending = 0
		}
		if span.Closes && e.corrector != nil {
			e.corrector.EndEpoch(e.mean, e.variance, e.levels())
		}
	}

	for i := range j.frames {
		j.frames[i] = summary{}
		for band := range e.bands {
			part, at := &j.parts[band*len(j.frames)+i], i*len(e.bands)+band
			j.frames[i].merge(part)
			j.starts[at+1] = j.starts[at] + int(part.clusters)
		}
	}
	return j.end()
}

func (j *cpuJob) searchBand(worker, band int, span track.Span, nSigma float64) {
	e, w := j.e, &j.workers[worker]
	b, level := &e.bands[band], j.levels[span.From]
	w.epoch = e.state(b, level)
	if w.epoch.nSigma = nSigma; nSigma != e.nSigma {
		e.kernels.cuts(&w.epoch)
	}
	a := &w.mark
	a.rows = b.rows + e.Size - 1
	a.level = level.levels[cpuLanes+b.from:][:a.rows*e.stride]
	a.t, a.u, a.packed, a.squares = w.epoch.t, w.epoch.u, w.epoch.packed, w.epoch.squares
	for i := span.From; i < span.To; i++ {
		j.parts[band*len(j.frames)+i] = j.searchFrame(worker, b, i)
		if (e.pending+i-span.From+1)%cpuPackedFrames == 0 {
			e.kernels.drain(&w.epoch)
		}
	}
	if span.Closes || span.Lap {
		e.kernels.drain(&w.epoch)
	}
	if span.Lap {
		copy(e.laps[1][b.from:b.to], w.epoch.quiet)
	}
	if !span.Closes {
		return
	}
	if e.TrackNoise {
		e.kernels.foldNoise(&w.epoch)
		e.kernels.cuts(&w.epoch)
	} else {
		e.kernels.fold(&w.epoch)
	}
}

// searchFrame does all that needs one band of frame i, while it is in the cache.
func (j *cpuJob) searchFrame(worker int, b *cpuBand, i int) (s summary) {
	e, w := j.e, &j.workers[worker]
	pixels, ahead := j.pixels(w, b, i)
	bits, a := j.bits(b, i), &w.mark
	a.raw, a.ahead, a.centres = pixels[e.Size/2:], ahead, raw.Bytes(bits)
	if switched := e.kernels.mark(a); e.GainBits {
		s.switched = int32(switched)
	}

	centres, hits := w.list[:e.kernels.list(w.list, bits)], e.hits[b.from:b.to]
	s.clusters = int32(len(centres))
	for _, centre := range centres {
		hits[centre]++
	}
	if e.Spectrum {
		spectrum := e.spectra[worker]
		for _, centre := range centres {
			spectrum[e.spectrumSlot(a.totals[centre])]++
		}
	}

	whole := j.data[i*e.pixels():][:e.pixels()]
	for _, p := range b.probes {
		s.Add(e.probes, p.index, valueAbove(whole[e.probes.Pixels[p.index]], w.epoch.level[p.at-b.from]))
	}
	for _, pixel := range b.padding {
		if whole[pixel] == math.MaxUint16 {
			if e.probes.Padding.Padded(whole) {
				s.padded = 1
			}
			break
		}
	}
	return s
}

// merge adds what another band of the same frame has shown.
func (s *summary) merge(part *summary) {
	s.clusters += part.clusters
	s.padded |= part.padded
	s.switched += part.switched
	s.Join(&part.Reading)
}

func (j *cpuJob) summaries() ([]summary, error) { return j.frames, nil }

func (j *cpuJob) gather(from, to int, dst *device.Buffer) error {
	e, out := j.e, dst.Bytes()
	bands, record := len(e.bands), e.format.RecordSize()
	origin, groups := j.starts[from*bands], stage.Ceil(to-from, cpuGatherFrames)
	e.spread(to-from, groups*bands, func(worker, task int) {
		w, band, first := &j.workers[worker], task%bands, from+task/bands*cpuGatherFrames
		for i := first; i < min(first+cpuGatherFrames, to); i++ {
			if start, end := j.starts[i*bands+band], j.starts[i*bands+band+1]; start < end {
				j.gatherFrame(w, &e.bands[band], i, out[(start-origin)*record:(end-origin)*record])
			}
		}
	})
	j.saturated = 0
	for i := range j.workers {
		j.saturated += j.workers[i].saturated
		j.workers[i].saturated = 0
	}
	return nil
}

func (j *cpuJob) gatherFrame(w *cpuWorker, b *cpuBand, i int, dst []byte) {
	e, a := j.e, &w.gather
	a.top, a.dst = b.top, dst
	a.raw, a.ahead = j.pixels(w, b, i)
	a.level = j.levels[i].levels[cpuLanes+b.from-e.Size/2:]
	a.centres = w.list[:e.kernels.list(w.list, j.bits(b, i))]
	w.saturated += e.kernels.gather(a)
}

func (j *cpuJob) gathered() (int, *device.Buffer, error) { return j.saturated, nil, nil }

func (j *cpuJob) close() {}
