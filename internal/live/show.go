package live

import (
	"context"
	"slices"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/raw"
)

var _ page.Engine = (*engine)(nil)

// Status implements page.Engine.
func (e *engine) Status() page.Status {
	e.mu.Lock()
	s, src, lasting := e.status, e.source, slices.Concat(e.ofRetake, e.ofPedestal)
	e.mu.Unlock()
	s.Frames.Refused = uint64(e.series.Refused())
	s.Connected = e.series.Connected()
	if src != nil {
		account := src.Stats()
		addLosses(&s.Frames, account)
		s.Read = account.Delivered
		s.Warnings = slices.Concat(account.Warnings, s.Warnings)
	}
	// What a retake has mended stays in the acquisition's sidecar, but is no longer in force.
	s.Warnings = slices.DeleteFunc(monitor.AddNew(lasting, s.Warnings), monitor.IsEarlier)
	return s
}

// latest is the last frame of a batch.
type latest struct {
	raw     *device.Buffer
	number  uint64
	centres [][2]uint16
	maps    *pedestalMaps // nil until there is a frame

	frames, clusters int // of the whole batch, as far as it was written
}

// mark counts clusters that are written, and takes the centres of their last frame.
func (l *latest) mark(v *cluster.Batch) error {
	c, err := v.Frame(v.Len() - 1)
	if err != nil {
		return err
	}
	l.number, l.centres = c.Number, l.centres[:0]
	l.frames += v.Len()
	l.clusters += v.Total()
	for i := range c.Len() {
		x, y := c.XY(i)
		l.centres = append(l.centres, [2]uint16{uint16(x), uint16(y)})
	}
	return nil
}

// show counts what was written of a batch, and keeps its last frame.
// It gets the batches after a failed one too.
func (e *engine) show(frames frame.Stack) error {
	e.spare.maps = e.maps.Load()
	if err := e.pixels.last(e.spare.raw, frames); err != nil {
		return err
	}
	if err := pipeline.EachWhole(frames, func(whole frame.Stack) error { return e.fillProbes(whole, e.spare.maps) }); err != nil {
		return err
	}
	e.update(func(s *page.Status) {
		s.Frames.Processed += uint64(e.spare.frames)
		s.Clusters += uint64(e.spare.clusters)
		if e.spare.frames == frames.Len() {
			e.spare, e.latest = e.latest, e.spare
		}
	})
	e.spare.frames, e.spare.clusters = 0, 0
	return nil
}

// Frame implements page.Engine.
func (e *engine) Frame(context.Context) (page.Frame, error) {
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
		values[i] = l.maps.seen(v) - l.maps.levels.Values[i]
	}
	return page.Frame{Image: page.Image{Rows: l.maps.levels.Rows, Cols: l.maps.levels.Cols, Values: values}, Number: l.number, Centres: centres}, nil
}

// NoiseMap implements page.Engine.
func (e *engine) NoiseMap() (page.Image, error) {
	m := e.maps.Load()
	if m == nil {
		return page.Image{}, page.ErrNoData
	}
	return m.noise, nil
}
