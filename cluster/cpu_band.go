package cluster

import (
	"math"

	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/track"
)

// A cpuBand is some rows of the frame. One thread at a time works on it.
type cpuBand struct {
	top, rows   int
	from, to    int // in a plane
	word, words int // of a frame's centres
	probes      []cpuProbe
	padding     []int32 // the padding detector's probes

	narrowBand // empty if the engine has no narrow search

	narrow  bool // the narrow search suits its cuts
	room    int  // frames that its short sums can hold; 0 if its search is yet to be chosen
	pending int  // frames in those sums
}

type cpuProbe struct {
	index int // in probes.Pixels
	at    int // in a plane
}

// A cpuStep is the search of one span. It has all that later steps change in the engine, since they
// may be queued before it runs.
type cpuStep struct {
	track.Span
	level, next *levelPlane // of its epoch, and of the next if it closes that
	lap         []uint64    // for the quiet counts, if it ends a lap
	nSigma      float64
	recut       bool // t and u are stale
}

// searchBand takes a band through a step. It reads the levels of the two bands beside it.
func (j *cpuJob) searchBand(worker, band int, step *cpuStep) {
	e, w := j.e, &j.workers[worker]
	b := &e.bands[band]
	e.aim(w, b, step.level, step.next)
	w.epoch.nSigma = step.nSigma
	if step.recut {
		e.drain(w, b)
		e.kernels.cuts(&w.epoch)
		b.room = 0
	}
	if b.room == 0 {
		e.prepare(w, b)
	}
	w.prefetched, w.doubts = 0, 0
	for i := step.From; i < step.To; {
		n := 1
		if b.narrow {
			n = j.sift(w, b, i, min(step.To-i, b.room-b.pending))
		}
		for k := range n {
			j.parts[band*len(j.frames)+i+k] = j.searchFrame(worker, band, i+k, k)
		}
		i += n
		b.pending += n
		// Where pixels have no noise they are all at their cut, and would all need the exact test.
		slow := b.narrow && w.doubts > e.mostDoubts
		if b.pending == b.room || slow {
			e.drain(w, b)
		}
		if slow {
			b.narrow, b.room = false, cpuPackedFrames
		}
	}
	if step.Closes || step.Lap {
		e.drain(w, b)
	}
	if step.Lap {
		e.widen(b)
		copy(step.lap[b.from:b.to], w.epoch.quiet)
		b.room = 0 // so that it is chosen again, even if no epoch ever ends
	}
	if !step.Closes {
		return
	}
	b.room = 0
	if e.TrackNoise {
		e.kernels.foldNoise(&w.epoch)
		e.kernels.cuts(&w.epoch)
	} else {
		e.kernels.fold(&w.epoch)
	}
}

// aim points a worker's arguments at a band's part of the planes.
func (e *cpuEngine) aim(w *cpuWorker, b *cpuBand, level, next *levelPlane) {
	from, to := b.from, b.to
	s := &w.epoch
	s.window, s.size = e.PedestalWindow, e.Size
	s.level, s.next = level.levels[e.origin():][from:to], next.levels[e.origin():][from:to]
	s.packed, s.quiet = e.packed[from:to], e.quiet[from:to]
	s.count, s.sum = e.count[from:to], e.sum[from:to]
	s.mean, s.variance = e.mean[from:to], e.variance[from:to]
	s.t, s.u = e.t[from:to], e.u[from:to]
	if e.TrackNoise {
		s.squares = e.squares[from:to]
	}

	m := &w.mark
	m.rows = b.rows + e.Size - 1
	m.level = level.levels[cpuLanes+from:][:m.rows*e.stride]
	m.t, m.u, m.packed, m.squares = s.t, s.u, s.packed, s.squares

	n := &w.narrow
	n.rows, n.cols, n.stride = b.rows, e.cols, e.stride
	n.rawSkip, n.place, n.placeSkip = e.cols-e.stride, b.top<<16, 1<<16-e.stride
	n.strips, n.pixels, n.words = e.stride/blockPixels, e.pixels(), b.words
	n.level, n.narrowBand = e.corner(level, b), b.narrowBand
	n.t, n.u, n.count, n.sum = s.t, s.u, s.count, s.sum
}

// corner returns the levels from the corner of the window of a band's first pixel.
func (e *cpuEngine) corner(level *levelPlane, b *cpuBand) []int32 {
	return level.levels[cpuLanes+b.from-e.Size/2:]
}

// prepare chooses a band's search for new levels or cuts. Its short sums are empty.
func (e *cpuEngine) prepare(w *cpuWorker, b *cpuBand) {
	b.narrow, b.room = false, cpuPackedFrames
	if e.narrow == nil {
		return
	}
	if largest := e.narrow.prepare(&w.narrow); largest <= narrowLimit {
		b.narrow, b.room = true, narrowFrames(largest)
	}
}

// drain empties a band's short sums into the wider ones.
func (e *cpuEngine) drain(w *cpuWorker, b *cpuBand) {
	switch {
	case b.pending == 0:
	case b.narrow:
		e.narrow.drain(&w.narrow)
	default:
		e.kernels.drain(&w.epoch)
	}
	b.pending = 0
}

// widen brings a band's part of the hit map and of the quiet counts up to its last drain.
func (e *cpuEngine) widen(b *cpuBand) {
	if e.narrow != nil {
		e.narrow.widen(e.hits[b.from:b.to], b.newHits)
		e.narrow.widen(e.quiet[b.from:b.to], b.newQuiet)
	}
}

// searchFrame does all that needs one band of frame i, while it is in the cache. In a narrow
// band, k frames came before it in the last sift.
func (j *cpuJob) searchFrame(worker, band, i, k int) (s summary) {
	e, w := j.e, &j.workers[worker]
	b := &e.bands[band]
	j.saved[band].starts[i] = notSaved
	var totals []int32
	if b.narrow {
		totals = j.confirm(w, band, i, k, &s)
	} else {
		totals = j.searchWide(w, b, i, &s)
	}
	if e.Spectrum {
		spectrum := e.spectra[worker]
		for _, total := range totals {
			spectrum[e.spectrumSlot(total)]++
		}
	}

	whole := j.data[i*e.pixels():][:e.pixels()]
	for _, p := range b.probes {
		word := whole[e.probes.Pixels[p.index]]
		s.Add(e.probes, p.index, valueAbove(word, w.epoch.level[p.at-b.from]))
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

// searchWide searches in 32-bit lanes. With Options.Spectrum it returns the centres' totals.
func (j *cpuJob) searchWide(w *cpuWorker, b *cpuBand, i int, s *summary) (totals []int32) {
	e := j.e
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
	if !e.Spectrum {
		return nil
	}
	for k, centre := range centres {
		a.totals[k] = a.totals[centre] // centres rise, so this overwrites none that is to come
	}
	return a.totals[:len(centres)]
}

// sift begins the narrow search of frames from i on, and returns how many it took, up to most.
func (j *cpuJob) sift(w *cpuWorker, b *cpuBand, i, most int) int {
	e, a := j.e, &w.narrow
	from, reach := j.extent(b, i)
	if from < 0 || from+reach > len(j.data) {
		a.frames = 1 // at the ends of the batch, where the pixels are a copy
		w.sifted, _ = j.pixels(w, b, i)
	} else {
		a.frames = min(most, siftFrames, 1+(len(j.data)-from-reach)/e.pixels())
		w.sifted = j.data[from:]
		for k := max(w.prefetched-i, 0); k < a.frames; k++ {
			e.narrow.prefetch(w.sifted[k*e.pixels():][:reach])
		}
	}
	a.ahead = 0
	if len(w.sifted) > reach && a.frames < most {
		a.ahead, w.prefetched = a.frames*e.pixels(), i+2*a.frames
	}
	a.raw, a.marks = w.sifted, w.marks[:a.frames*b.words]
	for k := range a.frames {
		a.marks[(k+1)*b.words-1] = 0 // the band may end within it
	}
	e.narrow.sift(a)
	return a.frames
}

// confirm ends the narrow search of a frame, and returns the centres' totals. It saves their windows
// if there is room. Otherwise it leaves their bits, as searchWide does.
func (j *cpuJob) confirm(w *cpuWorker, band, i, k int, s *summary) (totals []int32) {
	e, a := j.e, &w.narrow
	b, saved := &e.bands[band], &j.saved[band]
	a.raw, a.marks = w.sifted[k*e.pixels():], w.marks[k*b.words:][:b.words]
	if e.GainBits {
		s.switched = int32(e.narrow.switched(a))
	}

	a.listed = w.list[:e.kernels.list(w.list, a.marks)]
	if len(a.listed) == 0 {
		return nil
	}
	a.windows, a.step = saved.windows[saved.used:], 4*windowWords
	fits := len(a.listed)*windowWords < len(a.windows)
	if !fits {
		a.windows, a.step = w.window[:], 0
	}
	n := e.narrow.confirm(a)
	s.clusters, w.doubts = int32(n), len(a.listed)-n
	if fits {
		saved.starts[i] = int32(saved.used)
		saved.used += n * windowWords
	} else if e.Records != Nowhere {
		copy(j.bits(b, i), a.marks)
	}
	return a.totals[:min(n, len(a.totals))]
}
