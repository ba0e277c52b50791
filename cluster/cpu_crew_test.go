package cluster

import (
	"errors"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
)

// Bands drift apart over many short epochs and a lap's end, and single frames come in between.
func TestCPUBatchesInTheBackground(t *testing.T) {
	for _, opt := range []Options{
		{Threads: 16, Epoch: 4}, {Threads: 3, Epoch: 50}, {Threads: 7, Epoch: 1, TrackNoise: true},
		{Threads: 16, Epoch: 5, Size: 9},
	} {
		s := newCPUScene(7, 33, 9, cpuUsualPixel)
		opt.Spectrum = true
		c := newCPUTrio(t, s, opt)
		for _, f := range c.finders[1:] {
			f.engine.(*cpuEngine).grain = 33 * 9 / 16 // from 2 frames on
		}
		c.search(s.frames(190), s.frames(1), s.frames(170), s.frames(2))
		c.each(func(f *Finder) error { return f.SetNSigma(4) })
		c.search(s.frames(1), s.frames(100), s.frames(60))
		for i, want := range []bool{false, true, true} {
			if c.finders[1].slots[i].job.(*cpuJob).inBackground() != want {
				t.Errorf("batch %d: in the background is not %v", i, want)
			}
		}
		c.same("statistics", func(f *Finder) (any, error) { return f.Stats() })
		c.finish()
	}
}

// A hit map that is read during the search holds whole batches.
func TestCPUSumsBesideTheBackground(t *testing.T) {
	const batch, batches = 8, 40
	s := newCPUScene(8, 30, 20, cpuUsualPixel)
	s.photons = 0
	data := s.frames(batch * batches)
	for i := range data {
		if pixel := i % len(s.mean); pixel == 25 || pixel == 570 {
			data[i] += 1000
		}
	}
	stack, err := frame.StackOf(data, s.rows, s.cols, 0)
	cpuMust(t, err)
	f := s.finder(t, Options{Threads: 5, Batch: batch, Epoch: 6}, true)
	f.engine.(*cpuEngine).grain = 1
	var search sync.WaitGroup
	search.Go(func() {
		if _, err := f.Find(t.Context(), stack); err != nil {
			t.Error(err)
		}
	})
	for seen := uint64(0); seen < batch*batches && !t.Failed(); {
		hits, err := f.HitMap()
		cpuMust(t, err)
		if seen = hits[25]; seen%batch != 0 || hits[570] != seen {
			t.Errorf("the first band has %d hits and the last %d", seen, hits[570])
		}
	}
	search.Wait()
	cpuMust(t, f.Close())
}

func TestCPUPanicInTheBackground(t *testing.T) {
	for name, spoil := range map[string]func(*cpuKernels){
		"search": func(k *cpuKernels) { k.fold = func(*epochArgs) { panic("boom") } },
		"gather": func(k *cpuKernels) { k.gather = func(*gatherArgs) int { panic("boom") } },
	} {
		s := newCPUScene(9, 30, 20, cpuUsualPixel)
		stack, err := frame.StackOf(s.frames(40), s.rows, s.cols, 0)
		cpuMust(t, err)
		f := s.finder(t, Options{Threads: 4, Batch: 5, Epoch: 6}, true)
		e := f.engine.(*cpuEngine)
		e.grain = 1
		spoil(&e.kernels)
		_, err = f.Find(t.Context(), stack)
		if p, ok := errors.AsType[*fault.Panic](err); !ok || p.Value != "boom" {
			t.Errorf("a panic in the %s gave %v", name, err)
		}
		cpuMust(t, f.Close())
	}
}
