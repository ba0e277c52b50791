package cluster

import (
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/stage"
)

const (
	// cpuGatherFrames is the most frames in one task of a gather. They share a band's levels while
	// those are cached.
	cpuGatherFrames = 64

	// A job has room to save one window for every savedShare pixels, and at most savedLimit windows.
	savedShare = 32
	savedLimit = 1 << 20
	notSaved   = -1
)

// savedWindows are those that the narrow search has left of one band. A gather that finds a frame's
// windows here need not read the frame again, which by then has left the cache.
type savedWindows struct {
	windows []int32
	used    int
	starts  []int32 // for each frame: in windows, or notSaved
	_       [cpuLine]byte
}

// newSaved returns the room for each band of that many frames.
func (e *cpuEngine) newSaved(mem *cpuMemory, frames int) []savedWindows {
	saved := make([]savedWindows, len(e.bands))
	var room int // for each band
	if e.narrow != nil && e.Records != Nowhere {
		room = windowWords * min(frames*e.tallest*e.cols/savedShare, savedLimit/len(saved))
	}
	windows := zeroed[int32](mem, len(saved)*room) // in one piece, which can have huge pages
	for band := 0; band < len(saved) && mem.err == nil; band++ {
		saved[band].windows = windows[band*room:][:room]
		saved[band].starts = zeroed[int32](mem, frames)
	}
	return saved
}

func (j *cpuJob) gather(from, to int, dst *device.Buffer) error {
	e, out := j.e, dst.Bytes()
	bands, record := len(e.bands), e.format.RecordSize()
	origin, tasks := j.starts[from*bands], stage.Ceil(to-from, cpuGatherFrames)*bands
	do := func(worker, task int) {
		band := bands - 1 - task%bands // the windows of the last ones are still in the cache
		w, first := &j.workers[worker], from+task/bands*cpuGatherFrames
		for i := first; i < min(first+cpuGatherFrames, to); i++ {
			if start, end := j.starts[i*bands+band], j.starts[i*bands+band+1]; start < end {
				j.gatherFrame(w, band, i, out[(start-origin)*record:(end-origin)*record])
			}
		}
	}
	for i := range j.workers {
		j.workers[i].saturated = 0
	}
	if j.searching != nil {
		j.gathering = e.crew.Errand(tasks, do)
	} else {
		e.spread(to-from, tasks, do)
	}
	return nil
}

func (j *cpuJob) gatherFrame(w *cpuWorker, band, i int, dst []byte) {
	e, a := j.e, &w.gather
	if saved := &j.saved[band]; saved.starts[i] != notSaved {
		words := int(j.parts[band*len(j.frames)+i].clusters) * windowWords
		at, ahead := i*len(e.bands)+band, 0
		if i+1 < len(j.frames) { // to the band's records in the next frame
			ahead = (j.starts[at+len(e.bands)] - j.starts[at]) * e.format.RecordSize()
		}
		w.saturated += e.narrow.convert(dst, saved.windows[saved.starts[i]:][:words], ahead)
		return
	}
	b := &e.bands[band]
	a.top, a.dst = b.top, dst
	a.raw, a.ahead = j.pixels(w, b, i)
	a.level = e.corner(j.levels[i], b)
	a.centres = w.list[:e.kernels.list(w.list, j.bits(b, i))]
	w.saturated += e.kernels.gather(a)
}

func (j *cpuJob) gathered() (saturated int, _ *device.Buffer, err error) {
	if j.gathering != nil {
		err = j.gathering.Wait()
		j.gathering = nil
	}
	for i := range j.workers {
		saturated += j.workers[i].saturated
	}
	return saturated, nil, err
}
