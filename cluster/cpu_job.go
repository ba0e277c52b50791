package cluster

import (
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
)

type cpuJob struct {
	hostBatch
	e       *cpuEngine
	workers []cpuWorker
	planes  int // that it has added to the engine's

	data    []uint16
	steps   []cpuStep
	levels  []*levelPlane  // for each frame
	centres []uint64       // for each frame, a bit for each pixel of each band
	saved   []savedWindows // for each band
	parts   []summary      // for each band, of each frame
	starts  []int          // of the records of each frame's each band, and their end
	frames  []summary

	// The crew's work on the batch. Both are nil if it was searched in the foreground.
	searching, gathering *parallel.Work
}

// cpuWorker is one thread's scratch memory.
type cpuWorker struct {
	mark       markArgs
	narrow     narrowArgs
	gather     gatherArgs
	epoch      epochArgs
	list       []uint32
	edge       []uint16
	sifted     []uint16               // the frames of the last sift
	marks      []uint64               // of the same
	prefetched int                    // the frames before this one have been asked for
	doubts     int                    // marks of the last frame that were no centres
	window     [windowWords + 1]int32 // for those that are not saved
	saturated  int
	_          [cpuLine]byte // keeps the next worker off this cache line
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
		inverse := stage.Ceil(1<<40, e.stride)
		w.gather = gatherArgs{
			size: e.Size, cols: e.cols, stride: e.stride, dtype: e.DType, inverse: inverse,
		}
		if e.narrow != nil {
			w.narrow.inverse = inverse
			if e.Spectrum {
				w.narrow.totals = w.mark.totals
			}
			w.narrow.carry = zeroed[[blockPixels]int16](&mem, siftFrames*(e.tallest+2))
			w.marks = zeroed[uint64](&mem, siftFrames*stage.Ceil(e.tallest*e.stride, 64))
		}
		w.list = zeroed[uint32](&mem, e.tallest*e.stride+listSlack)
		w.edge = zeroed[uint16](&mem, e.reach(e.tallest))
	}
	return j, mem.err
}

// reach is how many pixels the kernels may read for a band, from the corner of its first pixel's window.
func (e *cpuEngine) reach(rows int) int {
	return (rows+e.Size-2)*e.cols + e.stride + 2*cpuLanes
}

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
	saved := e.newSaved(&mem, frames)
	if mem.err == nil {
		j.centres, j.saved, j.parts, j.starts, j.frames = centres, saved, parts, starts, summaries
		j.levels = make([]*levelPlane, frames)
	}
	return mem.err
}

// extent returns where in the batch the kernels start to read a band of frame i, and how far.
func (j *cpuJob) extent(b *cpuBand, i int) (from, n int) {
	e := j.e
	return i*e.pixels() + (b.top-e.Size/2)*e.cols - e.Size/2, e.reach(b.rows)
}

// pixels returns what the kernels read for a band of frame i, from the corner of its first pixel's window. Whatever
// lies outside the frame is ignored, so it only has to be there: at the ends of the batch the rest is copied.
func (j *cpuJob) pixels(w *cpuWorker, b *cpuBand, i int) (pixels []uint16, ahead int) {
	e := j.e
	from, n := j.extent(b, i)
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

// search only queues its work if the batch suits the crew.
func (j *cpuJob) search(frames frame.Array, spans []track.Span, nSigma float64) error {
	e := j.e
	given := raw.As[uint16](frames.Bytes())
	j.data = j.begin(e.config, given)
	j.frames = j.frames[:len(j.data)/e.pixels()]
	for i := range j.steps {
		j.steps[i].level.users--
	}
	j.steps, j.searching = slices.Grow(j.steps[:0], len(spans)), nil
	for band := range j.saved {
		j.saved[band].used = 0
	}

	if e.suitsCrew(len(j.frames)) {
		for _, span := range spans {
			j.searching = e.crew.Step(j.addStep(span, nSigma))
		}
		return nil
	}
	if err := e.crew.Wait(); err != nil {
		return err
	}
	defer j.beside.Wait() // after a panic too, since the caller then lets go of the frames
	for _, span := range spans {
		j.openSpan(e.config, &e.hostCure, given, span, e.levels(e.level))
		e.spread(span.To-span.From, len(e.bands), j.addStep(span, nSigma))
		if span.Closes && e.corrector != nil {
			e.corrector.EndEpoch(e.mean, e.variance, e.levels(e.level))
		}
	}
	j.mergeParts()
	return j.end()
}

// addStep moves the engine past a span, and returns the search of a band in it.
func (j *cpuJob) addStep(span track.Span, nSigma float64) func(worker, band int) {
	e := j.e
	step := cpuStep{Span: span, level: e.level, nSigma: nSigma, recut: nSigma != e.nSigma}
	e.nSigma, e.undrained = nSigma, true
	e.level.users++
	for i := span.From; i < span.To; i++ {
		j.levels[i] = e.level
	}
	if span.Closes {
		e.nextPlane()
	}
	if span.Lap {
		e.laps[0], e.laps[1] = e.laps[1], e.laps[0]
	}
	step.next, step.lap = e.level, e.laps[1]
	j.steps = append(j.steps, step)
	kept := &j.steps[len(j.steps)-1]
	return func(worker, band int) { j.searchBand(worker, band, kept) }
}

func (j *cpuJob) inBackground() bool { return j.searching != nil }

func (j *cpuJob) summaries() ([]summary, error) {
	if j.searching == nil {
		return j.frames, nil
	}
	if err := j.searching.Wait(); err != nil {
		return nil, err
	}
	// A survey needs the levels of all bands, so it comes after the search.
	e := j.e
	defer j.beside.Wait()
	for _, step := range j.steps {
		j.openSpan(e.config, &e.hostCure, j.data, step.Span, e.levels(step.level))
	}
	j.mergeParts()
	return j.frames, j.end()
}

// mergeParts makes each frame's summary, and finds where each band's records start.
func (j *cpuJob) mergeParts() {
	bands, n := len(j.e.bands), len(j.frames)
	clear(j.frames)
	for band := range bands {
		parts := j.parts[band*n:][:n]
		for i := range parts {
			j.frames[i].merge(&parts[i])
			j.starts[i*bands+band+1] = int(parts[i].clusters)
		}
	}
	for at := range n * bands {
		j.starts[at+1] += j.starts[at]
	}
}

// merge adds what another band of the same frame has shown.
func (s *summary) merge(part *summary) {
	s.clusters += part.clusters
	s.padded |= part.padded
	s.switched += part.switched
	s.Join(&part.Reading)
}

func (j *cpuJob) close() {}
