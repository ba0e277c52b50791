package live

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/raw"
)

var _ page.Engine = (*Engine)(nil)

// Status implements page.Engine.
func (e *Engine) Status() page.Status {
	e.mu.Lock()
	s, src := e.status, e.source
	e.mu.Unlock()
	s.Frames.Refused = uint64(e.opt.Refused())
	if s.Connected = e.opt.Connected(); src != nil {
		account := src.Stats()
		addLosses(&s.Frames, account)
		s.Warnings = slices.Concat(account.Warnings, s.Warnings)
	}
	return s
}

// maps are the tracked pedestal and its noise at one time, with NaN at masked pixels. They never change.
type maps struct {
	rows, cols    int
	levels, noise []float32
}

func (e *Engine) readMaps() error {
	mean, noise, err := e.finder.Tracked()
	if err == nil {
		e.maps.Store(&maps{e.info.Rows, e.info.Cols, masked(mean, e.mask), masked(noise, e.mask)})
	}
	return err
}

func masked[T float64 | uint64](values []T, mask []uint8) []float32 {
	out := make([]float32, len(values))
	for i, v := range values {
		if out[i] = float32(v); mask != nil && mask[i] != 0 {
			out[i] = float32(math.NaN())
		}
	}
	return out
}

// startSurveys follows the pedestal and the finder's warnings, at a pace that costs the finder next to nothing.
func (e *Engine) startSurveys() (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		tick := time.NewTicker(time.Second)
		defer tick.Stop()
		for seen := e.Status().Frames.Processed; ; {
			select {
			case <-quit:
				return
			case <-tick.C:
			}
			if now := e.Status().Frames.Processed; now != seen {
				seen = now
				e.survey()
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

// survey leaves a failure of the finder for the search to report.
func (e *Engine) survey() {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if stats, err := e.finder.Stats(); err == nil && e.readMaps() == nil {
		e.update(func(s *page.Status) { s.Warnings = stats.Warnings })
	}
}

// latest is the last frame of a batch.
type latest struct {
	raw      *device.Buffer
	number   uint64
	centres  [][2]uint16
	maps     *maps // nil until there is a frame
	clusters int   // in the whole batch
}

// mark takes the centres of a view's last frame.
func (l *latest) mark(v *cluster.View) error {
	c, err := v.Frame(v.Len() - 1)
	if err != nil {
		return err
	}
	l.number, l.centres, l.clusters = c.Number, l.centres[:0], l.clusters+v.Total()
	for i := range c.Len() {
		x, y := c.XY(i)
		l.centres = append(l.centres, [2]uint16{uint16(x), uint16(y)})
	}
	return nil
}

// show counts a batch whose clusters are written, and keeps its last frame.
func (e *Engine) show(frames frame.Stack) error {
	e.spare.maps = e.maps.Load()
	if err := e.pixels.last(e.spare.raw, frames); err != nil {
		return err
	}
	if err := e.fillProbes(frames, e.spare.maps); err != nil {
		return err
	}
	e.update(func(s *page.Status) {
		s.Frames.Processed += uint64(frames.Len())
		s.Clusters += uint64(e.spare.clusters)
		e.spare, e.latest = e.latest, e.spare
	})
	e.spare.clusters = 0
	return nil
}

// Frame implements page.Engine.
func (e *Engine) Frame(context.Context) (page.Frame, error) {
	e.mu.Lock()
	l := e.latest
	if l.maps == nil {
		e.mu.Unlock()
		return page.Frame{}, page.ErrNoData
	}
	pixels, centres := slices.Clone(raw.As[uint16](l.raw.Bytes())), slices.Clone(l.centres)
	e.mu.Unlock()
	values := make([]float32, len(pixels))
	for i, v := range pixels {
		values[i] = float32(v) - l.maps.levels[i]
	}
	return page.Frame{Image: page.Image{Rows: l.maps.rows, Cols: l.maps.cols, Values: values}, Number: l.number, Centres: centres}, nil
}

// NoiseMap implements page.Engine.
func (e *Engine) NoiseMap() (page.Image, error) {
	m := e.maps.Load()
	if m == nil {
		return page.Image{}, page.ErrNoData
	}
	return page.Image{Rows: m.rows, Cols: m.cols, Values: m.noise}, nil
}

// sums are counts that may wrap around: an offset below zero takes back what was counted before a reset.
type sums struct{ hits, spectrum []uint64 }

func addTo(dst, src []uint64) []uint64 {
	if dst == nil {
		return src
	}
	for i, n := range src {
		dst[i] += n
	}
	return dst
}

func (s *sums) add(more sums) {
	s.hits, s.spectrum = addTo(s.hits, more.hits), addTo(s.spectrum, more.spectrum)
}

// flat has the counts outside the range after the others.
func flat(s cluster.Spectrum) []uint64 { return slices.Concat(s.Counts, []uint64{s.Below, s.Above}) }

func (e *Engine) finderSums() (sums, error) {
	hits, err := e.finder.HitMap()
	if err != nil {
		return sums{}, err
	}
	spectrum, err := e.finder.Spectrum()
	return sums{hits, flat(spectrum)}, err
}

// Spectrum implements page.Engine.
func (e *Engine) Spectrum() (cluster.Spectrum, error) {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if e.finder == nil {
		return cluster.Spectrum{}, page.ErrNoData
	}
	s, err := e.finder.Spectrum()
	if err != nil {
		return s, err
	}
	n, all := len(s.Counts), addTo(flat(s), e.offset.spectrum)
	s.Counts, s.Below, s.Above = all[:n], all[n], all[n+1]
	return s, nil
}

// HitMap implements page.Engine.
func (e *Engine) HitMap() (page.Image, error) {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if e.finder == nil {
		return page.Image{}, page.ErrNoData
	}
	hits, err := e.finder.HitMap()
	if err != nil {
		return page.Image{}, err
	}
	return page.Image{Rows: e.info.Rows, Cols: e.info.Cols, Values: masked(addTo(hits, e.offset.hits), e.mask)}, nil
}

// ResetSums implements page.Engine. The finder's own sums go into the acquisition's files, and stay as they are.
func (e *Engine) ResetSums() error {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if e.finder == nil {
		return nil
	}
	now, err := e.finderSums()
	if err != nil {
		return fmt.Errorf("the sums could not be reset: %w", err)
	}
	for _, counts := range [][]uint64{now.hits, now.spectrum} {
		for i, n := range counts {
			counts[i] = -n
		}
	}
	e.offset, e.hist = now, nil
	e.update(func(*page.Status) {
		for _, p := range e.probes {
			clear(p.counts[:])
		}
	})
	return nil
}
